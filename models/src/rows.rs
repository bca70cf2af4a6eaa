//! Family models over the feature rows of another compiler.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{ContentError, ModelError, Result};
use crate::gbdt::{BoostParams, Gbdt, Packs};
use crate::loss::labels;
use crate::packed::{pack, unpack};

const FORMAT: &str = "foresee-row-models";
const VERSION: u64 = 1;

/// The measured programs of one task on one machine.
#[derive(Clone, Debug)]
pub struct RowGroup<'a> {
    /// The task's family.
    pub family: &'a str,
    /// Each program's rows, laid end to end, and its time unless it failed.
    pub programs: Vec<(&'a [f32], Option<f64>)>,
}

/// Trees for all families, further trees for each, and for each the trees that are fitted while tuning.
#[derive(Clone, Debug, PartialEq)]
pub struct RowModels {
    schema: String,
    width: usize,
    shared: Gbdt,
    own: BTreeMap<String, Gbdt>,
    online: BTreeMap<String, Gbdt>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: String,
    version: u64,
    schema: String,
    width: usize,
    /// Trees are in XGBoost's JSON, as in a bundle.
    shared: String,
    families: BTreeMap<String, String>,
}

impl RowModels {
    /// Models that have learnt nothing, for rows of `width` columns. `schema` names what the columns mean.
    pub fn new(schema: &str, width: usize) -> Result<Self> {
        if !(1..=usize::from(u16::MAX)).contains(&width) {
            return Err(ModelError::BadRows(format!("a row must have from 1 to {} columns, not {width}", u16::MAX)));
        }
        Ok(Self {
            schema: schema.into(),
            width,
            shared: Gbdt::new(width),
            own: BTreeMap::new(),
            online: BTreeMap::new(),
        })
    }

    /// The columns of a row.
    pub fn width(&self) -> usize {
        self.width
    }

    fn check<'a>(&self, mut programs: impl Iterator<Item = &'a [f32]>) -> Result<()> {
        programs.try_for_each(|rows| match rows.iter().find(|value| !value.is_finite()) {
            Some(value) => Err(ModelError::BadRows(format!("a row holds {value}"))),
            None if rows.len().is_multiple_of(self.width) => Ok(()),
            None => Err(ModelError::BadRows(format!("{} values are not rows of {} columns", rows.len(), self.width))),
        })
    }

    fn sum(&self, family: &str, programs: &[&[f32]]) -> Vec<f32> {
        let mut scores = vec![0.0; programs.len()];
        self.layers(family).for_each(|trees| trees.add_to(programs, &mut scores));
        scores
    }

    fn layers(&self, family: &str) -> impl Iterator<Item = &Gbdt> {
        let layers = [Some(&self.shared), self.own.get(family), self.online.get(family)];
        layers.into_iter().flatten().filter(|trees| !trees.is_empty())
    }

    /// The logarithm of each program's speed, up to a constant for its task. `None` means that nothing has been learnt
    /// that could serve this family.
    pub fn score(&self, family: &str, programs: &[&[f32]]) -> Result<Option<Vec<f32>>> {
        self.check(programs.iter().copied())?;
        Ok(self.layers(family).next().map(|_| self.sum(family, programs)))
    }

    /// Trees for what the models now get wrong, unless no group has two different results.
    fn fit<'a>(&self, groups: impl Iterator<Item = &'a RowGroup<'a>>, params: &BoostParams) -> Option<Gbdt> {
        let label = |group: &'a RowGroup| {
            let (programs, seconds): (Vec<_>, Vec<_>) =
                group.programs.iter().filter(|it| !it.0.is_empty()).copied().unzip();
            let labels = labels(&seconds).filter(|labels| labels.iter().any(|label| *label < 0.0))?;
            Some((self.sum(group.family, &programs), programs, labels))
        };
        let labelled: Vec<_> = groups.filter_map(label).collect();
        let packs: Vec<Packs> = (labelled.iter())
            .map(|(scores, programs, labels)| Packs { programs: programs.clone(), scores: scores.clone(), labels })
            .collect();
        (!packs.is_empty()).then(|| Gbdt::boost(self.width, &packs, params, &mut |_| true))
    }

    /// Adds what `groups` teach to the trees of all families, and then to each family's own.
    pub fn pretrain(&mut self, groups: &[RowGroup], seed: u64) -> Result<()> {
        self.check(groups.iter().flat_map(|group| &group.programs).map(|program| program.0))?;
        let params = BoostParams { rounds: 300, min_leaf_weight: 1.0, seed, ..BoostParams::default() };
        let shared = self.fit(groups.iter(), &params).ok_or(ModelError::NoData("train on"))?;
        self.shared.absorb(shared);
        let mut families: BTreeMap<&str, Vec<&RowGroup>> = BTreeMap::new();
        groups.iter().for_each(|group| families.entry(group.family).or_default().push(group));
        for (family, groups) in families {
            if let Some(trees) = self.fit(groups.into_iter(), &BoostParams { rounds: 40, depth: 5, ..params.clone() }) {
                self.own.entry(family.into()).or_insert_with(|| Gbdt::new(self.width)).absorb(trees);
            }
        }
        Ok(())
    }

    /// Fits the online trees of `family` afresh to those of `groups` that belong to it, which should hold everything
    /// that this run has measured.
    pub fn fine_tune(&mut self, family: &str, groups: &[RowGroup]) -> Result<()> {
        self.check(groups.iter().flat_map(|group| &group.programs).map(|program| program.0))?;
        self.online.remove(family);
        let learning_rate = if self.layers(family).next().is_some() { 0.08 } else { 0.15 };
        let params = BoostParams {
            rounds: 80,
            depth: 5,
            learning_rate,
            l2: 2.0,
            min_leaf_weight: 0.5,
            ..BoostParams::default()
        };
        let trees = self.fit(groups.iter().filter(|group| group.family == family), &params);
        self.online.extend(trees.map(|trees| (family.into(), trees)));
        Ok(())
    }

    /// Replaces the file `path` in one step. The online trees are stored as part of each family's own.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let mut families = self.own.clone();
        for (family, trees) in &self.online {
            families.entry(family.clone()).or_insert_with(|| Gbdt::new(self.width)).absorb(trees.clone());
        }
        let text = |trees: &Gbdt| trees.to_xgboost_json(&[]).map(|json| String::from_utf8_lossy(&json).into_owned());
        let write = || -> std::io::Result<()> {
            let families = families.iter().map(|(name, trees)| Ok((name.clone(), text(trees)?)));
            let stored = Stored {
                format: FORMAT.into(),
                version: VERSION,
                schema: self.schema.clone(),
                width: self.width,
                shared: text(&self.shared)?,
                families: families.collect::<serde_json::Result<_>>()?,
            };
            foresee_dataset::replace_file(path, &pack(&stored)?)
        };
        write().map_err(ModelError::io("write", path))
    }

    /// Reads what [`save`](Self::save) wrote for the same schema and width.
    pub fn load(path: impl AsRef<Path>, schema: &str, width: usize) -> Result<Self> {
        let path = path.as_ref();
        let corrupt = |cause: ContentError| ModelError::corrupt(path, cause);
        let stored: Value = unpack(&fs::read(path).map_err(ModelError::io("read", path))?).map_err(corrupt)?;
        match stored["version"].as_u64().filter(|_| stored["format"] == FORMAT) {
            Some(VERSION) => {}
            Some(found @ VERSION..) => {
                return Err(ModelError::NewerFormat { path: path.into(), found, supported: VERSION });
            }
            _ => return Err(ModelError::corrupt(path, "it does not hold models of feature rows")),
        }
        let stored: Stored = serde_json::from_value(stored).map_err(|error| corrupt(error.into()))?;
        if (stored.schema.as_str(), stored.width) != (schema, width) {
            let found = format!("{} ({} columns)", stored.schema, stored.width);
            return Err(ModelError::FeatureMismatch {
                path: path.into(),
                found,
                expected: format!("{schema} ({width} columns)"),
            });
        }
        let trees = |text: &String| {
            let mut trees = Gbdt::from_xgboost_json(text.as_bytes(), width).map_err(corrupt)?;
            // Nothing explains these models, and they carry no rows to count.
            trees.fill_evidence(&[]);
            Ok::<_, ModelError>(trees)
        };
        let own = stored.families.iter().map(|(name, text)| Ok((name.clone(), trees(text)?))).collect::<Result<_>>()?;
        Ok(Self { shared: trees(&stored.shared)?, own, ..Self::new(schema, width)? })
    }
}
