//! Which tasks share a cost model.

use crate::Task;
use serde::{Deserialize, Serialize};

/// A way to sort tasks into families.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FamilyRule {
    /// By core operator: `conv`, `dense`, `softmax`.
    #[default]
    CoreOp,
    /// By the fused operators in order: `Conv+Add+Relu`.
    OpSequence,
    /// By the number of fused operators: `3_ops`.
    OpCount,
    /// One family, `all`.
    Single,
    /// A family for each task, named by its key.
    PerTask,
}

/// A name that is not one of the family rules.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown family rule {0:?}; the rules are {names}", names = FamilyRule::ALL.map(FamilyRule::name).join(", "))]
pub struct UnknownRule(String);

impl FamilyRule {
    /// Every rule.
    pub const ALL: [FamilyRule; 5] = [Self::CoreOp, Self::OpSequence, Self::OpCount, Self::Single, Self::PerTask];

    /// The name of the family that `task` belongs to.
    pub fn family(&self, task: &Task) -> String {
        match self {
            Self::CoreOp => task.core().to_owned(),
            Self::OpSequence => task.ops().join("+"),
            Self::OpCount => format!("{}_ops", task.ops().len()),
            Self::Single => "all".to_owned(),
            Self::PerTask => task.key().to_string(),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::CoreOp => "core-op",
            Self::OpSequence => "op-sequence",
            Self::OpCount => "op-count",
            Self::Single => "single",
            Self::PerTask => "per-task",
        }
    }
}

impl std::fmt::Display for FamilyRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for FamilyRule {
    type Err = UnknownRule;

    fn from_str(text: &str) -> Result<Self, UnknownRule> {
        Self::ALL.into_iter().find(|rule| rule.name() == text).ok_or_else(|| UnknownRule(text.to_owned()))
    }
}
