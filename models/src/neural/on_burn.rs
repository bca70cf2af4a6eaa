//! Networks on burn, which trains them on Vulkan devices. Tests compare the CPU's own scores and gradients with it.

use burn::tensor::{Device, IndexingUpdateOp, Int, Tensor, TensorData, activation};

use super::algebra::Algebra;
use super::architecture::Architecture;
use super::batch::Batch;
use super::matrix::Matrix;

impl Matrix {
    pub fn into_tensor(self, device: &Device) -> Tensor<2> {
        Tensor::from_data(TensorData::new(self.values, self.shape), device)
    }

    pub fn of(tensor: Tensor<2>) -> Self {
        Self { shape: tensor.dims(), values: tensor.into_data().iter().collect() }
    }
}

/// The gradient of each of `parameters`, where `slopes` gives the loss's gradient for the scores of `batch`.
pub(super) fn gradients(
    device: &Device,
    architecture: Architecture,
    parameters: Vec<Matrix>,
    batch: Batch,
    slopes: impl FnOnce(&[f32]) -> Matrix,
) -> Vec<Matrix> {
    let device = device.clone().autodiff();
    let leaves: Vec<Tensor<2>> = parameters.into_iter().map(|it| it.into_tensor(&device).require_grad()).collect();
    let scores = architecture.forward(&leaves, batch, |matrix| matrix.into_tensor(&device));

    // The losses are shared with the trees and give slopes, so burn differentiates a sum that has those slopes.
    let slopes = slopes(&Matrix::of(scores.clone()).values);
    let gradients = (scores * slopes.into_tensor(&device)).sum().backward();
    let of = |leaf: &Tensor<2>| leaf.grad(&gradients).map_or_else(|| Matrix::zeros(leaf.dims()), Matrix::of);
    leaves.iter().map(of).collect()
}

fn indices(positions: &[usize], beside: &Tensor<2>) -> Tensor<1, Int> {
    let values: Vec<i64> = positions.iter().map(|&position| position as i64).collect();
    Tensor::from_data(TensorData::new(values, [positions.len()]), &beside.device())
}

impl Algebra for Tensor<2> {
    fn product(self, other: Self) -> Self {
        self.matmul(other)
    }

    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn times(self, other: Self) -> Self {
        self * other
    }

    fn scaled(self, factor: f32) -> Self {
        self * factor
    }

    fn relu(self) -> Self {
        activation::relu(self)
    }

    fn limited(self, limit: f32) -> Self {
        self.clamp(-limit, limit)
    }

    fn exponential(self) -> Self {
        self.exp()
    }

    fn logarithm(self) -> Self {
        self.log()
    }

    fn row_sums(self) -> Self {
        self.sum_dim(1)
    }

    fn rows_at(self, positions: &[usize]) -> Self {
        let positions = indices(positions, &self);
        self.select(0, positions)
    }

    fn summed_at(self, positions: &[usize], count: usize) -> Self {
        let sums = Tensor::zeros([count, self.dims()[1]], &self.device());
        sums.select_assign(0, indices(positions, &self), self, IndexingUpdateOp::Add)
    }
}
