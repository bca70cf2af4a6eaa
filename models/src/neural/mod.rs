//! Neural cost models.
//!
//! A [`Network`] is plain numbers, so a bundle can be cloned, compared and saved without a device. `architecture` says
//! what is computed from them, in the terms of `algebra`, and `matrix` computes that for scoring. `batch` lays programs
//! out, `file` reads and writes safetensors, and `shapley` splits a score among the columns.
//!
//! `learner` trains, with the steps of `adam`. Its gradients come from `traced` on the CPU, from `tape` and `player` on
//! an NVIDIA GPU, and from burn on a Vulkan device.

mod adam;
mod algebra;
mod architecture;
mod batch;
mod file;
mod learner;
mod matrix;
#[cfg(any(test, feature = "vulkan"))]
mod on_burn;
mod player;
mod shapley;
mod tape;
mod traced;

use std::sync::Arc;

use foresee_featurize::Features;
use rand::Rng;
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

pub(crate) use architecture::Architecture;
use batch::{Batch, Scaling};
pub(crate) use learner::{Learner, List, NetworkTrainer};
use matrix::Matrix;

/// Programs that are scored together: enough to fill a matrix product, and few enough to stay in the cache.
const BLOCK: usize = 128;

/// Gives the families one more row of zeros, which serves for every other family.
fn with_spare_family(mut parameters: Vec<Matrix>) -> impl Iterator<Item = Matrix> {
    if let Some(Matrix { shape, values }) = parameters.last_mut() {
        shape[0] += 1;
        values.resize(shape[0] * shape[1], 0.0);
    }
    parameters.into_iter()
}

/// A trained network.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Network {
    architecture: Architecture,
    scaling: Scaling,
    /// The families that have a row of their own in the last parameter, in the order of those rows.
    families: Vec<String>,
    /// In the order of [`Architecture::parameters`].
    parameters: Vec<Matrix>,
}

impl Network {
    /// A network with random weights, whose inputs are scaled to suit `programs`.
    pub fn new<'a>(
        architecture: Architecture,
        width: usize,
        programs: impl Iterator<Item = &'a Features>,
        rng: &mut impl Rng,
    ) -> Self {
        let random = |parameter: architecture::Parameter| {
            let mut matrix = Matrix::zeros(parameter.shape);
            matrix.values.fill_with(|| parameter.reach * rng.random_range(-1.0..1.0));
            matrix
        };
        let parameters = architecture.parameters(width, 0).into_iter().map(random).collect();
        Self {
            architecture,
            scaling: Scaling::new(architecture.scaling(), architecture.inputs(), programs),
            families: Vec::new(),
            parameters,
        }
    }

    /// The outputs of its first layer.
    pub fn width(&self) -> usize {
        self.parameters[0].shape[1]
    }

    /// Adds its weights to `hash`.
    pub fn add_to_hash(&self, hash: &mut Xxh3) {
        self.parameters.iter().flat_map(|matrix| &matrix.values).for_each(|value| hash.update(&value.to_le_bytes()));
    }

    pub fn families(&self) -> &[String] {
        &self.families
    }

    fn family_rows(&mut self) -> &mut Matrix {
        self.parameters.last_mut().expect("every architecture has parameters")
    }

    /// Gives `family` a row of zeros, which changes no score, unless it has a row.
    pub fn add_family(&mut self, family: &str) {
        if self.family(family).is_none() {
            self.families.push(family.into());
            let rows = self.family_rows();
            rows.shape[0] += 1;
            rows.values.resize(rows.shape[0] * rows.shape[1], 0.0);
        }
    }

    pub fn forget_families(&mut self) {
        self.families.clear();
        let rows = self.family_rows();
        *rows = Matrix::zeros([0, rows.shape[1]]);
    }

    /// The position of the family's own row.
    pub fn family(&self, family: &str) -> Option<usize> {
        self.families.iter().position(|own| own == family)
    }

    pub fn is_finite(&self) -> bool {
        self.parameters.iter().flat_map(|matrix| &matrix.values).all(|value| value.is_finite())
    }

    /// Multiplies every score of a perceptron by `factor`.
    pub fn scale_output(&mut self, factor: f32) {
        let output = self.parameters.len() - 2;
        self.parameters[output].values.iter_mut().for_each(|value| *value *= factor);
    }

    /// Each program comes with the position of its family, if that has one.
    fn batch<'a>(&self, programs: impl Iterator<Item = (&'a Features, Option<usize>)>) -> Batch {
        let spare = self.families.len();
        Batch::new(&self.scaling, programs.map(|(features, family)| (features, family.unwrap_or(spare))))
    }

    /// A score for each program of a task in `family`.
    pub fn score(&self, family: &str, programs: &[&Features]) -> Vec<f32> {
        let family = self.family(family);
        let parameters: Vec<_> = with_spare_family(self.parameters.clone()).map(Arc::new).collect();
        let score = |block: &[&Features]| {
            let batch = self.batch(block.iter().map(|&features| (features, family)));
            Arc::unwrap_or_clone(self.architecture.forward(&parameters, batch, Arc::new)).values
        };
        programs.par_chunks(BLOCK).flat_map_iter(score).collect()
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use foresee_featurize::Definition;
    use foresee_program::{DType, DagBuilder, Isa, Machine, Schedule, Step, Task};
    use rand::SeedableRng;
    use rand_pcg::Pcg64Mcg;

    use super::*;

    /// Programs of one row and of two, and more of them than one block holds.
    pub fn programs() -> Vec<Features> {
        let mut dag = DagBuilder::default();
        let x = dag.input("x", &[4096], DType::F32);
        let y = dag.compute("y", &[4096], |i| x.at(i.to_vec()) * 2.0);
        let z = dag.compute("z", &[4096], |i| y.at(i.to_vec()) + 1.0);
        let task = Task::new("elementwise", Vec::new(), dag.finish(&[z]).unwrap());
        let program = |length: i64| {
            let mut steps = vec![Step::Split { stage: 2, iter: 0, lengths: vec![length], inner_first: true }];
            steps.extend((length % 2 == 0).then_some(Step::Inline { stage: 1 }));
            Definition::default().featurize_schedule(&task, &Schedule::direct(steps), &Machine::generic(Isa::Avx2, 1))
        };
        (2..BLOCK as i64 + 9).map(|length| program(length).unwrap()).collect()
    }

    /// One of each architecture, with two families.
    pub fn networks(programs: &[Features]) -> Vec<Network> {
        let mut rng = Pcg64Mcg::seed_from_u64(0);
        let network = |architecture| {
            let mut network =
                Network::new(architecture, Architecture::usual_width(architecture), programs.iter(), &mut rng);
            network.add_family("conv");
            network.add_family("dense");
            // Biases, heads and the trunk's output start at zero, which would hide their faults.
            for value in network.parameters.iter_mut().flat_map(|matrix| &mut matrix.values) {
                *value += rng.random_range(-0.1..0.1);
            }
            network
        };
        [Architecture::Mlp, Architecture::Trunk].map(network).into()
    }

    #[track_caller]
    pub fn assert_close(found: &[f32], expected: &[f32]) {
        let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        assert!(found.len() == expected.len() && largest > 0.0);
        for (found, expected) in found.iter().zip(expected) {
            assert!((found - expected).abs() <= 1e-3 * largest, "{found} for {expected}");
        }
    }

    #[test]
    fn scores_are_those_of_burn() {
        let programs = programs();
        let load = |matrix: Matrix| matrix.into_tensor(&Device::flex());
        for network in networks(&programs) {
            let tensors: Vec<_> = with_spare_family(network.parameters.clone()).map(load).collect();
            for family in ["dense", "unseen"] {
                let batch = network.batch(programs.iter().map(|it| (it, network.family(family))));
                let expected = Matrix::of(network.architecture.forward(&tensors, batch, load));
                assert_close(&network.score(family, &Vec::from_iter(&programs)), &expected.values);
            }
        }
    }
}
