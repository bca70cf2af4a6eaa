//! Gradient steps on a network.

use burn::optim::{AdamW, AdamWConfig, AdamWState, Optimizer};
use burn::tensor::{Device, Tensor};
use foresee_featurize::Features;

use super::batch::Batch;
use super::{Matrix, Network};
use crate::loss::{Criterion, SHARPNESS, Slope};

/// The longest gradient that is followed in full.
const MAX_NORM: f32 = 0.5;

/// Programs of one group, which are compared with each other in a step.
pub(crate) struct List<'a> {
    /// The position of their family in the network, or `None` to train the model of all families alone.
    pub family: Option<usize>,
    pub programs: Vec<&'a Features>,
    /// What other layers add to the network's scores.
    pub offsets: Vec<f32>,
    pub labels: Vec<f32>,
}

/// A network in training.
pub(crate) struct Learner {
    initial: Network,
    criterion: Criterion,
    device: Device,
    parameters: Vec<Tensor<2>>,
    optimizer: AdamW,
    moments: Vec<Option<AdamWState<2>>>,
}

impl Learner {
    /// `network` must have at least one family.
    pub fn new(network: &Network, criterion: Criterion, weight_decay: f32, device: Device) -> Self {
        let parameters: Vec<_> = network.parameters.iter().map(|matrix| matrix.clone().into_tensor(&device)).collect();
        let optimizer = AdamWConfig::new().with_weight_decay(weight_decay).with_epsilon(1e-8).build();
        let moments = vec![None; parameters.len()];
        Self { initial: network.clone(), criterion, device: device.autodiff(), parameters, optimizer, moments }
    }

    /// The network as it is now.
    pub fn network(&self) -> Network {
        Network { parameters: self.parameters.iter().cloned().map(Matrix::of).collect(), ..self.initial.clone() }
    }

    pub fn step(&mut self, lists: &[List], learning_rate: f64) {
        let leaves: Vec<Tensor<2>> = self.parameters.iter().map(|it| it.clone().autodiff().require_grad()).collect();
        let mut inputs = leaves.clone();
        if let Some(families) = inputs.pop() {
            let others = Tensor::zeros([1, families.dims()[1]], &self.device);
            inputs.push(Tensor::cat(vec![families, others], 0));
        }
        let programs = lists.iter().flat_map(|list| list.programs.iter().map(|&features| (features, list.family)));
        let scores = self.initial.architecture.forward(&inputs, Batch::new(&self.initial, programs, &self.device));

        // The losses are shared with the trees and give slopes, so burn differentiates a sum that has those slopes.
        let slopes = self.slopes(lists, &Matrix::of(scores.clone()).values);
        let gradients = (scores * slopes.into_tensor(&self.device)).sum().backward();
        let gradient = |(leaf, own): (&Tensor<2>, &Tensor<2>)| leaf.grad(&gradients).unwrap_or(own.zeros_like());
        let gradients: Vec<Tensor<2>> = leaves.iter().zip(&self.parameters).map(gradient).collect();
        let norm = gradients.iter().map(|it| it.clone().square().sum().into_scalar::<f32>()).sum::<f32>().sqrt();
        drop((leaves, inputs));

        let parameters = std::mem::take(&mut self.parameters);
        for ((parameter, gradient), moments) in parameters.into_iter().zip(gradients).zip(&mut self.moments) {
            let clipped = gradient * (MAX_NORM / norm).min(1.0);
            let (parameter, next) = self.optimizer.step(learning_rate, parameter, clipped, moments.take());
            self.parameters.push(parameter);
            *moments = next;
        }
    }

    fn slopes(&self, lists: &[List], scores: &[f32]) -> Matrix {
        let (mut all, mut rest) = (Vec::with_capacity(scores.len()), scores.iter());
        for list in lists {
            let own: Vec<f32> = list.offsets.iter().zip(&mut rest).map(|(offset, score)| offset + score).collect();
            let mut slopes = vec![Slope::default(); own.len()];
            self.criterion.slopes(&own, &list.labels, &mut slopes);
            all.extend(slopes.iter().map(|slope| slope.gradient * SHARPNESS / scores.len() as f32));
        }
        Matrix { shape: [all.len(), 1], values: all }
    }
}
