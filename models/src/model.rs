//! The kinds of model, and the losses that they are trained under.

use serde::{Deserialize, Serialize};

/// What a bundle's pretrained part is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Model {
    /// Gradient-boosted trees for all families, and further trees for each.
    Gbdt,
    /// TenSet's perceptron on Ansor's columns: the baseline.
    Mlp,
    /// A neural trunk for all families with a head for each, which corrects each statement's estimated time.
    Trunk,
    /// The mean of `Trunk` and `Gbdt`, which err on different programs.
    #[default]
    Blend,
}

/// What training minimizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// Pairs in the wrong order, weighted by what they cost at the top of the list.
    Ranking,
    /// The squared error of the logarithm of speed, weighted towards fast programs.
    #[default]
    Regression,
}

impl std::fmt::Display for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Gbdt => "gbdt",
            Self::Mlp => "mlp",
            Self::Trunk => "trunk",
            Self::Blend => "blend",
        })
    }
}
