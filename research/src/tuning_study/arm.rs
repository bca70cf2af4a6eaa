//! The ways of tuning that a study compares.

use super::Options;
use foresee_jobs::{Start, TuneOptions, WarmStart};
use foresee_program::FamilyRule;
use foresee_tune::Strategy;
use serde::{Deserialize, Serialize};

/// One way of tuning. The first four start from scratch, and the last three from a bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Arm {
    /// One model and Ansor's scheduler.
    Baseline,
    /// A model for each family, and Ansor's scheduler.
    Families,
    /// One model and foresee tuning.
    Foresee,
    /// A model for each family and foresee tuning, as in FamilySeer. It knows only the default schedules.
    Defaults,
    /// Families and foresee tuning, with the bundle's stored schedules.
    Schedules,
    /// Families and foresee tuning, with the bundle's models.
    Model,
    /// Families and foresee tuning, with the bundle's schedules and models, as `tune` does by default.
    Both,
}

impl Arm {
    /// Every arm.
    pub const ALL: [Self; 7] =
        [Self::Baseline, Self::Families, Self::Foresee, Self::Defaults, Self::Schedules, Self::Model, Self::Both];

    /// Its name in commands and files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Families => "families",
            Self::Foresee => "foresee",
            Self::Defaults => "defaults",
            Self::Schedules => "schedules",
            Self::Model => "model",
            Self::Both => "both",
        }
    }

    pub(super) fn is_warm(self) -> bool {
        self >= Self::Schedules
    }

    pub(super) fn options(self, study: &Options, seed: u64) -> TuneOptions {
        let mut tuning = TuneOptions::default();
        tuning.time = Some(study.time);
        tuning.cost_model = if self.is_warm() { study.cost_model.clone() } else { Start::Scratch };
        tuning.warm_start = match self {
            Self::Schedules => WarmStart::Schedules,
            Self::Model => WarmStart::Model,
            _ => WarmStart::Both,
        };
        tuning.strategy = if self <= Self::Families { Strategy::Ansor } else { Strategy::default() };
        tuning.families = matches!(self, Self::Baseline | Self::Foresee).then_some(FamilyRule::Single);
        tuning.target = study.target;
        tuning.seed = seed;
        tuning.overwrite = true;
        tuning
    }
}

/// A name that no [`Arm`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownArm;

impl std::fmt::Display for UnknownArm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the arms are {}", Arm::ALL.map(Arm::name).join(", "))
    }
}

impl std::error::Error for UnknownArm {}

impl std::str::FromStr for Arm {
    type Err = UnknownArm;

    fn from_str(name: &str) -> Result<Self, UnknownArm> {
        Self::ALL.into_iter().find(|arm| arm.name() == name).ok_or(UnknownArm)
    }
}
