//! What each kind of network computes.

use foresee_featurize::Features;

use super::algebra::Algebra;
use super::batch::{Batch, ScalingMethod};
use super::matrix::Matrix;
use crate::Model;
use crate::loss::SHARPNESS;

const MLP_WIDTH: usize = 256;
/// Twice this ranks no better, and scores at half the speed.
const TRUNK_WIDTH: usize = 96;
/// A family's head learns at this share of the pace of the shared one, since it sees few tasks.
const HEAD_PACE: f32 = 0.3;
/// The most that the trunk may change the logarithm of a statement's time.
const MAX_CORRECTION: f32 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Architecture {
    /// TenSet's: two layers for each row, the sum over the rows, and two residual layers. Flags tell it the family.
    Mlp,
    /// Two layers for each row, and a third that also sees the whole program. A shared head plus the family's own then
    /// say by what factor the statement's estimated time is off, and the program takes the sum of the corrected times.
    Trunk,
}

/// One matrix of a network.
pub(super) struct Parameter {
    pub name: String,
    pub shape: [usize; 2],
    /// It starts with values up to this far from zero.
    pub reach: f32,
}

impl Architecture {
    pub fn of(model: Model) -> Option<Self> {
        match model {
            Model::Gbdt => None,
            Model::Mlp => Some(Self::Mlp),
            Model::Trunk | Model::Blend => Some(Self::Trunk),
        }
    }

    /// How many of a row's columns it reads, from the first.
    pub(super) fn inputs(self) -> usize {
        match self {
            Self::Mlp => Features::ANSOR_WIDTH,
            Self::Trunk => Features::WIDTH,
        }
    }

    pub(super) fn scaling(self) -> ScalingMethod {
        match self {
            Self::Mlp => ScalingMethod::ByLargest,
            Self::Trunk => ScalingMethod::Standardized,
        }
    }

    /// The outputs of its first layer, unless training is told otherwise.
    pub fn usual_width(self) -> usize {
        match self {
            Self::Mlp => MLP_WIDTH,
            Self::Trunk => TRUNK_WIDTH,
        }
    }

    /// Each layer's weights and bias, then the output's weights, and last a row for each of `families`. The first layer
    /// has `wide` outputs.
    pub(super) fn parameters(self, wide: usize, families: usize) -> Vec<Parameter> {
        let narrow = wide.div_ceil(2);
        let (layers, width) = match self {
            Self::Mlp => ([vec![[self.inputs(), wide]], vec![[wide; 2]; 3]].concat(), wide),
            Self::Trunk => (vec![[self.inputs(), wide], [wide, narrow], [narrow; 2], [narrow; 2]], narrow),
        };
        let parameter = |name: String, shape, reach| Parameter { name, shape, reach };
        let layer = |(n, shape @ [inputs, outputs]): (usize, [usize; 2])| {
            let reach = 1.0 / (inputs as f32).sqrt();
            [
                parameter(format!("layer{n}.weight"), shape, reach),
                parameter(format!("layer{n}.bias"), [1, outputs], 0.0),
            ]
        };
        let reach = match self {
            Self::Mlp => 1.0 / (width as f32).sqrt(),
            // It starts out as the analytic estimate.
            Self::Trunk => 0.0,
        };
        let ends =
            [parameter("output".into(), [width, 1], reach), parameter("families".into(), [families, width], 0.0)];
        layers.into_iter().enumerate().flat_map(layer).chain(ends).collect()
    }

    /// A column with the score of each program of `batch`. `load` puts a matrix where the parameters are.
    pub(super) fn forward<T: Algebra>(self, parameters: &[T], batch: Batch, load: impl Fn(Matrix) -> T) -> T {
        let layer = |n: usize, x: &T| x.clone().product(parameters[2 * n].clone()).plus(parameters[2 * n + 1].clone());
        let [.., output, families] = parameters else { unreachable!("every architecture ends in these two") };
        let output = output.clone();
        let families = families.clone().rows_at(&batch.families);
        let programs = batch.log_efficiencies.shape[0];
        let sum_by_program = |x: T| x.summed_at(&batch.owners, programs);
        let inputs = load(batch.rows);
        match self {
            Self::Mlp => {
                let rows = layer(0, &inputs).plus(families).relu();
                let x = sum_by_program(layer(1, &rows).relu());
                let x = layer(2, &x).relu().plus(x);
                let x = layer(3, &x).relu().plus(x);
                x.product(output).scaled(1.0 / SHARPNESS)
            }
            Self::Trunk => {
                let shares = load(batch.shares);
                let rows = layer(1, &layer(0, &inputs).relu()).relu();
                let program = layer(2, &sum_by_program(rows.clone().times(shares.clone())));
                let rows = layer(3, &rows).plus(program.rows_at(&batch.owners)).relu().plus(rows);
                let own = rows.clone().times(families).row_sums().scaled(HEAD_PACE);
                let times = rows.product(output).plus(own).limited(MAX_CORRECTION).exponential().times(shares);
                load(batch.log_efficiencies).plus(sum_by_program(times).logarithm().scaled(-1.0))
            }
        }
    }
}
