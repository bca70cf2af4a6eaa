//! Gradient steps on a network.

use burn::optim::{AdamW, AdamWConfig, AdamWState, Optimizer};
use burn::tensor::{Device, Tensor};
use foresee_featurize::Features;
use rayon::prelude::*;

use super::batch::Batch;
use super::player::Player;
use super::tape::Tape;
use super::{Matrix, Network, with_spare_family};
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

/// What finds a network's gradients.
#[derive(Clone)]
pub(crate) enum NetworkTrainer {
    Burn(Device),
    /// The parameters are few, so they stay on the CPU, and the optimizer with them.
    Cuda(Cuda),
}

/// A network in training.
pub(crate) struct Learner {
    initial: Network,
    criterion: Criterion,
    /// Where the parameters are.
    device: Device,
    player: Option<Player>,
    parameters: Vec<Tensor<2>>,
    optimizer: AdamW,
    moments: Vec<Option<AdamWState<2>>>,
}

impl Learner {
    /// `network` must have at least one family.
    pub fn new(network: &Network, criterion: Criterion, weight_decay: f32, trainer: &NetworkTrainer) -> Result<Self> {
        let (device, player) = match trainer {
            NetworkTrainer::Burn(device) => (device.clone(), None),
            NetworkTrainer::Cuda(gpu) => (Device::flex(), Some(Player::new(gpu)?)),
        };
        let parameters: Vec<_> = network.parameters.iter().map(|matrix| matrix.clone().into_tensor(&device)).collect();
        let optimizer = AdamWConfig::new().with_weight_decay(weight_decay).with_epsilon(1e-8).build();
        let moments = vec![None; parameters.len()];
        Ok(Self { initial: network.clone(), criterion, device, player, parameters, optimizer, moments })
    }

    fn matrices(&self) -> Vec<Matrix> {
        self.parameters.iter().cloned().map(Matrix::of).collect()
    }

    /// The network as it is now.
    pub fn network(&self) -> Network {
        Network { parameters: self.matrices(), ..self.initial.clone() }
    }

    pub fn step(&mut self, lists: &[List], learning_rate: f64) -> Result<()> {
        let programs = lists.iter().map(|list| list.programs.len()).sum();
        let mut player = self.player.take();
        let gradients = match &mut player {
            Some(player) => self.gradients_by_tape(player, lists, programs)?,
            None if self.device == Device::flex() => self.gradients_in_parts(lists, programs),
            None => self.gradients_by_burn(lists, programs),
        };
        self.player = player;
        let norm = gradients.iter().map(|it| it.clone().square().sum().into_scalar::<f32>()).sum::<f32>().sqrt();

        let parameters = std::mem::take(&mut self.parameters);
        for ((parameter, gradient), moments) in parameters.into_iter().zip(gradients).zip(&mut self.moments) {
            let clipped = gradient * (MAX_NORM / norm).min(1.0);
            let (parameter, next) = self.optimizer.step(learning_rate, parameter, clipped, moments.take());
            self.parameters.push(parameter);
            *moments = next;
        }
        Ok(())
    }

    fn batch(&self, lists: &[List]) -> Batch {
        let programs = lists.iter().flat_map(|list| list.programs.iter().map(|&features| (features, list.family)));
        Batch::new(&self.initial, programs)
    }

    /// Lists are never compared with each other, so threads can take some each. That spreads all of the work, where
    /// burn's own threads would spread only the largest products.
    fn gradients_in_parts(&self, lists: &[List], programs: usize) -> Vec<Tensor<2>> {
        let parts = lists.par_chunks(lists.len().div_ceil(PARTS).max(1));
        let parts: Vec<_> = parts.map(|part| self.gradients_by_burn(part, programs)).collect();
        let add = |sums: Vec<Tensor<2>>, part: Vec<Tensor<2>>| sums.into_iter().zip(part).map(|(a, b)| a + b).collect();
        parts.into_iter().reduce(add).unwrap_or_default()
    }

    /// The gradients that `lists` add to a step of so many `programs`.
    fn gradients_by_burn(&self, lists: &[List], programs: usize) -> Vec<Tensor<2>> {
        let device = self.device.clone().autodiff();
        let leaves: Vec<Tensor<2>> = self.parameters.iter().map(|it| it.clone().autodiff().require_grad()).collect();
        let mut inputs = leaves.clone();
        if let Some(families) = inputs.pop() {
            let others = Tensor::zeros([1, families.dims()[1]], &device);
            inputs.push(Tensor::cat(vec![families, others], 0));
        }
        let scores =
            self.initial.architecture.forward(&inputs, self.batch(lists), |matrix| matrix.into_tensor(&device));

        // The losses are shared with the trees and give slopes, so burn differentiates a sum that has those slopes.
        let slopes = self.slopes(lists, &Matrix::of(scores.clone()).values, programs);
        let gradients = (scores * slopes.into_tensor(&device)).sum().backward();
        let gradient = |(leaf, own): (&Tensor<2>, &Tensor<2>)| leaf.grad(&gradients).unwrap_or(own.zeros_like());
        leaves.iter().zip(&self.parameters).map(gradient).collect()
    }

    fn gradients_by_tape(&self, player: &mut Player, lists: &[List], programs: usize) -> Result<Vec<Tensor<2>>> {
        let tape = Tape::default();
        let parameters: Vec<_> = with_spare_family(self.matrices()).map(|matrix| tape.input(matrix, true)).collect();
        let scores =
            self.initial.architecture.forward(&parameters, self.batch(lists), |matrix| tape.input(matrix, false)).slot;
        let slots: Vec<_> = parameters.iter().map(|parameter| parameter.slot).collect();
        let recording = tape.0.take();

        let slopes = self.slopes(lists, &player.forward(&recording, scores)?, programs);
        let gradients = player.backward(&recording, (scores, &slopes.values), &slots)?;
        // The shapes differ only by the spare family, which learns nothing.
        let fitted = |(mut gradient, own): (Matrix, &Matrix)| {
            gradient.values.truncate(own.values.len());
            Matrix { shape: own.shape, ..gradient }.into_tensor(&self.device)
        };
        Ok(gradients.into_iter().zip(&self.initial.parameters).map(fitted).collect())
    }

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
