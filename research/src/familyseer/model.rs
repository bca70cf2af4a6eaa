//! Ansor's cost model, once for each family: trees over its own columns, which start from nothing.

use foresee_featurize::Features;
use foresee_models::{CostModel, Group, ModelError, RowGroup, RowModels};
use foresee_program::{FamilyRule, Schedule, Task};

pub(super) struct AnsorModel {
    rule: FamilyRule,
    trees: RowModels,
    error: Option<ModelError>,
}

impl AnsorModel {
    pub fn new(rule: FamilyRule) -> Result<Self, ModelError> {
        Ok(Self { rule, trees: RowModels::new("ansor", Features::ANSOR_WIDTH)?, error: None })
    }
}

fn ansor_rows(features: &Features) -> Vec<f32> {
    features.rows().flat_map(|row| &row[..Features::ANSOR_WIDTH]).copied().collect()
}

impl CostModel for AnsorModel {
    fn score(&self, task: &Task, _schedules: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        let rows: Vec<Vec<f32>> = features.iter().map(ansor_rows).collect();
        self.trees.score(&self.rule.family(task), &Vec::from_iter(rows.iter().map(Vec::as_slice))).ok()?
    }

    fn fine_tune(&mut self, family: &str, groups: &[Group]) {
        let measured = |group: &Group| group.samples.iter().map(|it| (ansor_rows(it.features), it.seconds)).collect();
        let measured: Vec<Vec<(Vec<f32>, Option<f64>)>> = groups.iter().map(measured).collect();
        let groups: Vec<RowGroup> = (measured.iter())
            .map(|own| RowGroup { family, programs: own.iter().map(|(rows, seconds)| (&rows[..], *seconds)).collect() })
            .collect();
        self.error = self.trees.fine_tune(family, &groups).err();
    }

    fn take_error(&mut self) -> Option<ModelError> {
        self.error.take()
    }
}
