//! What a training is asked to do.

use std::collections::BTreeMap;

use foresee_dataset::Dataset;
use foresee_program::FamilyRule;
use serde_json::{Value, json};

use crate::error::{ModelError, Result};
use crate::{Bundle, Device, Loss, Model};

/// The deepest trees whose Shapley values are exact.
const MAX_DEPTH: usize = 12;
const MAX_WIDTH: usize = 4096;

/// The tasks that a training watches, and does not fit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Validation {
    /// This share of each core operator's layers, below 1, with their twins. A last short stretch learns from them too.
    Share(f64),
    /// The tasks of these networks, with their twins. They are never learnt from.
    Networks(Vec<String>),
    /// The programs of another dataset. They are never learnt from, even if the training's dataset has them too.
    Dataset(Box<Dataset>),
}

impl Default for Validation {
    fn default() -> Self {
        Self::Share(0.125)
    }
}

/// What to train, on what, and from where.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TrainOptions {
    /// By default that of `init`, or else [`Model::default`].
    pub model: Option<Model>,
    /// What training minimizes: by default regression, or for [`Model::Mlp`] ranking, as in TenSet.
    pub loss: Option<Loss>,
    /// How tasks are sorted into families; by default as in `init`, or else by core operator.
    pub rule: Option<FamilyRule>,
    /// Networks that the bundle must not see, as [`HoldOut`] defines it.
    pub hold_out: Vec<String>,
    /// Sizes for held-out files that do not open at the usual ones.
    pub dims: BTreeMap<String, i64>,
    /// Machines, named as in `machine`, whose processors the bundle must not see at any vector width or thread count.
    pub hold_out_machines: Vec<String>,
    /// A bundle to continue from, as when adapting it to another machine.
    pub init: Option<Bundle>,
    /// The machine whose records are used: the start of its key, part of its description, or `all`. It may be left out
    /// if one has over twice the records of any other.
    pub machine: Option<String>,
    /// Trains on this share of each task's programs.
    pub sample: Option<f64>,
    /// The most records to read, drawn evenly from the tasks; by default 500,000.
    pub max_records: Option<usize>,
    /// The most epochs of a network, or trees of a layer.
    pub rounds: Option<usize>,
    /// The depth of trees, from 1 to 12; by default 6, and 5 for a family's own.
    pub depth: Option<usize>,
    /// The share of its best step that each tree takes; by default 0.08.
    pub tree_rate: Option<f64>,
    /// The network's highest learning rate; by default 0.002, for [`Model::Mlp`] 0.0007, and 30% of that with `init`.
    pub network_rate: Option<f64>,
    /// The outputs of the network's first layer, up to 4,096; by default 96, and for [`Model::Mlp`] 256.
    pub width: Option<usize>,
    /// The tasks that decide when training stops.
    pub validation: Validation,
    /// What trains it.
    pub device: Device,
    /// On the CPU, the same data, options and seed give the same bundle.
    pub seed: u64,
}

impl TrainOptions {
    /// Fails if a setting is out of its range, or would have no effect on a bundle like `initial`.
    pub(super) fn check(&self, initial: &Bundle) -> Result<()> {
        if let Some(share) = self.sample.filter(|&share| !(share > 0.0 && share <= 1.0)) {
            return Err(ModelError::BadShare(share));
        }
        if let Validation::Share(given) = self.validation
            && !(0.0..1.0).contains(&given)
        {
            return Err(ModelError::BadSetting { name: "validation share", range: "at least 0 and below 1", given });
        }
        let model = initial.model;
        let trees = ("trees", matches!(model, Model::Gbdt | Model::Blend));
        let network = ("network", model != Model::Gbdt);
        let settings = [
            ("depth", self.depth.map(|depth| depth as f64), MAX_DEPTH as f64, "from 1 to 12", trees),
            ("tree rate", self.tree_rate, 1.0, "above 0 and at most 1", trees),
            ("network rate", self.network_rate, 1.0, "above 0 and at most 1", network),
            ("width", self.width.map(|width| width as f64), MAX_WIDTH as f64, "from 1 to 4096", network),
        ];
        for (name, given, most, range, (part, has_part)) in settings {
            match given {
                Some(_) if !has_part => return Err(ModelError::IdleSetting { name, part, model }),
                Some(given) if !(given > 0.0 && given <= most) => {
                    return Err(ModelError::BadSetting { name, range, given });
                }
                _ => {}
            }
        }
        match initial.network.as_ref().map(|network| network.width()).zip(self.width) {
            Some((initial, wanted)) if initial != wanted => Err(ModelError::WidthMismatch { initial, wanted }),
            _ => Ok(()),
        }
    }

    /// The options as [`Provenance`](crate::Provenance) keeps them. What the defaults came to is taken from `bundle`.
    pub(super) fn recorded(&self, bundle: &Bundle) -> BTreeMap<String, Value> {
        let machine = self.machine.clone().filter(|name| name == "all").unwrap_or(bundle.machine.key().0);
        let validation = match &self.validation {
            Validation::Share(share) => json!(share),
            Validation::Networks(names) => json!(names),
            Validation::Dataset(dataset) => json!({"dataset": dataset.hash()}),
        };
        let options = [
            ("model", json!(bundle.model)),
            ("loss", json!(self.loss)),
            ("families", json!(bundle.rule.to_string())),
            ("hold_out", json!(self.hold_out)),
            ("dims", json!(self.dims)),
            ("hold_out_machine", json!(self.hold_out_machines)),
            ("machine", json!(machine)),
            ("sample", json!(self.sample)),
            ("max_records", json!(self.max_records)),
            ("rounds", json!(self.rounds)),
            ("depth", json!(self.depth)),
            ("tree_rate", json!(self.tree_rate)),
            ("network_rate", json!(self.network_rate)),
            ("width", json!(self.width)),
            ("validation", validation),
            ("device", json!(self.device.to_string())),
        ];
        let is_given = |value: &Value| ![json!(null), json!([]), json!({})].contains(value);
        options.into_iter().filter(|(_, value)| is_given(value)).map(|(name, value)| (name.into(), value)).collect()
    }
}
