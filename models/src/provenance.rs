//! How a bundle was made, so that it can be made again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use crate::{Bundle, Model, Scores};

/// A command that changes a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Maker {
    /// `train`, which gives the same bundle again from the same inputs.
    Train,
    /// `tune`, whose timings differ from run to run.
    Tune,
}

/// How a bundle's parent and the bundle itself rank the same tasks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Adaptation {
    /// The parent's scores.
    pub before: Scores,
    /// The bundle's.
    pub after: Scores,
    /// Whether these are validation tasks, scored before it learnt from them. Without any, they are its training tasks.
    pub held_aside: bool,
    /// How many of them the parent had seen, or their twins.
    pub seen_by_parent: usize,
    /// Whether the trained models were kept. Without a clear gain on those tasks, the parent's are.
    pub models_changed: bool,
}

/// One step in the making of a bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The command.
    pub command: Maker,
    /// The version of Foresee that ran it.
    pub version: String,
    /// The [hash](foresee_dataset::Dataset::hash) of the dataset that it was trained on, if that had one.
    pub dataset: Option<String>,
    /// Its options, under the names that Python has for them. One that is left out had its default.
    pub options: BTreeMap<String, Value>,
    /// Its seed.
    pub seed: u64,
    /// The [id](Bundle::id) of the bundle that it started from.
    pub parent: Option<String>,
    /// The records that this step learnt from.
    pub records: usize,
    /// What training changed in the parent's scores.
    pub adaptation: Option<Adaptation>,
}

impl Provenance {
    pub(crate) fn new(command: Maker, parent: Option<String>, seed: u64, records: usize) -> Self {
        let version = env!("CARGO_PKG_VERSION").into();
        Self { command, version, dataset: None, options: BTreeMap::new(), seed, parent, records, adaptation: None }
    }
}

/// A bundle in a few values, as `train --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BundleSummary<'a> {
    /// Its [id](Bundle::id).
    pub id: String,
    /// Its kind.
    pub model: Model,
    /// Its families.
    pub families: Vec<&'a str>,
    /// The records that its last training learnt from.
    pub records: usize,
    /// Those, and the records of its ancestors' trainings.
    pub total_records: usize,
    /// Its scores on the validation tasks.
    pub validation: Option<Scores>,
    /// The scores before and after its last training, if that had a parent.
    #[serde(flatten)]
    pub adaptation: Option<Adaptation>,
    /// The networks that it claims to hold out.
    pub held_out: &'a [String],
    /// The processors that it claims to hold out.
    pub held_out_processors: Vec<&'a String>,
    /// Its [history](Bundle::history).
    pub history: &'a [Provenance],
}

impl Bundle {
    /// A hash of its models and stored schedules. Two bundles with the same one score and suggest alike.
    pub fn id(&self) -> String {
        let mut hash = Xxh3::new();
        hash.update(format!("{} {} {}", self.model, self.rule, self.definition.schema().version).as_bytes());
        self.network.iter().for_each(|network| network.add_to_hash(&mut hash));
        self.fallback.add_to_hash(&mut hash);
        for (name, family) in &self.families {
            hash.update(name.as_bytes());
            family.pretrained.add_to_hash(&mut hash);
            family.online.add_to_hash(&mut hash);
        }
        self.stored_schedules.add_to_hash(&mut hash);
        format!("{:016x}", hash.digest())
    }

    /// The steps that made it, the oldest first. Those of the first release left no record.
    pub fn history(&self) -> &[Provenance] {
        &self.history
    }

    /// Notes that a tuning measured so many `records`, starting from what it calls `cost_model`, whose id was `parent`. One
    /// that `resumes` is the same step as the tuning before it.
    pub fn note_tuning(&mut self, cost_model: &str, parent: Option<String>, seed: u64, records: usize, resumes: bool) {
        match self.history.last_mut().filter(|last| resumes && last.command == Maker::Tune) {
            Some(last) => last.records += records,
            None => {
                let options = BTreeMap::from([("cost_model".into(), cost_model.into())]);
                self.history.push(Provenance { options, ..Provenance::new(Maker::Tune, parent, seed, records) });
            }
        }
    }

    /// What `train` prints of it.
    pub fn summary(&self) -> BundleSummary<'_> {
        let last_training = self.history.iter().rfind(|step| step.command == Maker::Train);
        BundleSummary {
            id: self.id(),
            model: self.model,
            families: self.families().collect(),
            records: last_training.map_or(self.training.records, |step| step.records),
            total_records: self.training.records,
            validation: self.validation,
            adaptation: last_training.and_then(|step| step.adaptation),
            held_out: &self.training.held_out,
            held_out_processors: self.training.held_out_processors.iter().collect(),
            history: &self.history,
        }
    }
}
