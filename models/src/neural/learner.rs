//! Gradient steps on a network.

use std::sync::Arc;

use foresee_featurize::Features;
use rayon::prelude::*;

use super::adam::AdamW;
use super::batch::Batch;
use super::matrix::Matrix;
use super::player::Player;
use super::tape::Tape;
use super::traced::Trace;
use super::{Network, with_spare_family};
use crate::cuda::{Cuda, Result};
use crate::loss::{Criterion, SHARPNESS, Slope};

/// The longest gradient that is followed in full.
const MAX_NORM: f32 = 0.5;
/// The parts of a step on the CPU. It is not the number of threads, so that every machine adds up the same numbers.
const PARTS: usize = 4;

/// Programs of one group, which are compared with each other in a step.
pub(crate) struct List<'a> {
    /// The position of their family in the network, or `None` to train the model of all families alone.
    pub family: Option<usize>,
    pub programs: Vec<&'a Features>,
    /// What other layers add to the network's scores.
    pub offsets: Vec<f32>,
    pub labels: Vec<f32>,
}

/// What finds a network's gradients. The parameters are few, so they stay on the CPU, and the optimizer with them.
#[derive(Clone)]
pub(crate) enum NetworkTrainer {
    Cpu,
    Cuda(Cuda),
    #[cfg(feature = "vulkan")]
    Burn(burn::tensor::Device),
}

/// A network in training.
pub(crate) struct Learner {
    network: Network,
    criterion: Criterion,
    trainer: NetworkTrainer,
    /// The memory on an NVIDIA GPU, between steps.
    player: Option<Player>,
    /// One for each parameter.
    optimizers: Vec<AdamW>,
}

impl Learner {
    /// `network` must have at least one family.
    pub fn new(network: &Network, criterion: Criterion, weight_decay: f32, trainer: &NetworkTrainer) -> Self {
        let optimizers = network.parameters.iter().map(|parameter| AdamW::new(parameter, weight_decay)).collect();
        Self { network: network.clone(), criterion, trainer: trainer.clone(), player: None, optimizers }
    }

    /// The network as it is now.
    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn step(&mut self, lists: &[List], learning_rate: f64) -> Result<()> {
        let mut gradients = self.gradients(lists)?;
        let squares = gradients.iter().flat_map(|it| &it.values).map(|value| value * value);
        let clipping = (MAX_NORM / squares.sum::<f32>().sqrt()).min(1.0);
        gradients.iter_mut().flat_map(|it| &mut it.values).for_each(|value| *value *= clipping);
        for ((parameter, gradient), optimizer) in
            self.network.parameters.iter_mut().zip(&gradients).zip(&mut self.optimizers)
        {
            optimizer.step(parameter, gradient, learning_rate as f32);
        }
        Ok(())
    }

    fn gradients(&mut self, lists: &[List]) -> Result<Vec<Matrix>> {
        let programs = lists.iter().map(|list| list.programs.len()).sum();
        let parameters: Vec<Matrix> = with_spare_family(self.network.parameters.clone()).collect();
        let mut gradients = match &self.trainer {
            NetworkTrainer::Cpu => self.gradients_on_cpu(parameters, lists, programs),
            NetworkTrainer::Cuda(gpu) => {
                let mut player = self.player.take().map_or_else(|| Player::new(gpu), Ok)?;
                let gradients = self.gradients_by_tape(&mut player, parameters, lists, programs)?;
                self.player = Some(player);
                gradients
            }
            #[cfg(feature = "vulkan")]
            NetworkTrainer::Burn(device) => {
                let slopes = |scores: &[f32]| self.slopes(lists, scores, programs);
                super::on_burn::gradients(device, self.network.architecture, parameters, self.batch(lists), slopes)
            }
        };
        // The spare family learns nothing.
        for (gradient, parameter) in gradients.iter_mut().zip(&self.network.parameters) {
            gradient.values.truncate(parameter.values.len());
            gradient.shape = parameter.shape;
        }
        Ok(gradients)
    }

    fn batch(&self, lists: &[List]) -> Batch {
        let programs = lists.iter().flat_map(|list| list.programs.iter().map(|&features| (features, list.family)));
        self.network.batch(programs)
    }

    /// Lists are never compared with each other, so threads can take some each.
    fn gradients_on_cpu(&self, parameters: Vec<Matrix>, lists: &[List], programs: usize) -> Vec<Matrix> {
        let parameters: Vec<Arc<Matrix>> = parameters.into_iter().map(Arc::new).collect();
        let of_part = |part: &[List]| {
            let trace = Trace::default();
            let traced: Vec<_> = parameters.iter().map(|it| trace.parameter(Arc::clone(it))).collect();
            let scores = self.network.architecture.forward(&traced, self.batch(part), |it| trace.constant(it));
            trace.gradients(&scores, self.slopes(part, &scores.value.values, programs), &traced)
        };
        let parts: Vec<_> = lists.par_chunks(lists.len().div_ceil(PARTS).max(1)).map(of_part).collect();
        let add = |mut sums: Vec<Matrix>, part: Vec<Matrix>| {
            for (sum, more) in sums.iter_mut().zip(part) {
                sum.values.iter_mut().zip(more.values).for_each(|(sum, more)| *sum += more);
            }
            sums
        };
        parts.into_iter().reduce(add).unwrap_or_default()
    }

    fn gradients_by_tape(
        &self,
        player: &mut Player,
        parameters: Vec<Matrix>,
        lists: &[List],
        programs: usize,
    ) -> Result<Vec<Matrix>> {
        let tape = Tape::default();
        let parameters: Vec<_> = parameters.into_iter().map(|matrix| tape.input(matrix, true)).collect();
        let scores = self.network.architecture.forward(&parameters, self.batch(lists), |it| tape.input(it, false)).slot;
        let slots: Vec<_> = parameters.iter().map(|parameter| parameter.slot).collect();
        let recording = tape.0.take();

        let slopes = self.slopes(lists, &player.forward(&recording, scores)?, programs);
        player.backward(&recording, (scores, &slopes.values), &slots)
    }

    /// The loss's gradient for each score of `lists`, which are part of a step of so many `programs`.
    fn slopes(&self, lists: &[List], scores: &[f32], programs: usize) -> Matrix {
        let mut all = Vec::with_capacity(scores.len());
        let mut rest = scores.iter();
        for list in lists {
            let own: Vec<f32> = list.offsets.iter().zip(&mut rest).map(|(offset, score)| offset + score).collect();
            let mut slopes = vec![Slope::default(); own.len()];
            self.criterion.slopes(&own, &list.labels, &mut slopes);
            all.extend(slopes.iter().map(|slope| slope.gradient * SHARPNESS / programs as f32));
        }
        Matrix { shape: [all.len(), 1], values: all }
    }
}

#[cfg(test)]
mod tests {
    use super::super::on_burn;
    use super::super::tests::{assert_close, networks, programs};
    use super::*;
    use burn::optim::{AdamWConfig, Optimizer};
    use burn::tensor::Device;

    #[test]
    fn gradients_are_those_of_burn() {
        let programs = programs();
        // More lists than parts, of a family of its own and of none.
        let list = |(part, n): (&[Features], usize)| List {
            family: [Some(1), None][n % 2],
            programs: programs[n * 20..][..part.len()].iter().collect(),
            offsets: vec![0.1; part.len()],
            labels: (0..part.len()).map(|rank| -0.1 * rank as f32).collect(),
        };
        let lists: Vec<List> = programs.chunks(20).zip(0..).map(list).collect();
        for network in networks(&programs) {
            let mut learner = Learner::new(&network, Criterion::Regression, 0.0, &NetworkTrainer::Cpu);
            let found = learner.gradients(&lists).unwrap();
            let parameters = with_spare_family(network.parameters.clone()).collect();
            let slopes = |scores: &[f32]| learner.slopes(&lists, scores, programs.len());
            let expected =
                on_burn::gradients(&Device::flex(), network.architecture, parameters, learner.batch(&lists), slopes);
            for (found, expected) in found.iter().zip(&expected) {
                assert_close(&found.values, &expected.values[..found.values.len()]);
            }
        }
    }

    #[test]
    fn steps_are_those_of_burns_optimizer() {
        let device = Device::flex();
        let row = |values: [f32; 3]| Matrix { shape: [1, 3], values: values.into() };
        let mut parameter = row([0.5, -1.0, 0.0]);
        let mut own = AdamW::new(&parameter, 0.1);
        let theirs = AdamWConfig::new().with_weight_decay(0.1).with_epsilon(1e-8).build();
        let mut tensor = parameter.clone().into_tensor(&device);
        let mut state = None;
        for gradient in [[0.3, -0.2, 0.0], [-0.1, -0.4, 1e-3], [0.2, 0.5, 2.0]].map(row) {
            own.step(&mut parameter, &gradient, 0.05);
            (tensor, state) = theirs.step(0.05, tensor, gradient.into_tensor(&device), state);
            assert_close(&parameter.values, &Matrix::of(tensor.clone()).values);
        }
    }
}
