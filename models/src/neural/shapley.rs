//! What each column adds to a network's score: its Shapley value, estimated from a few random orders.

use std::iter::repeat_n;
use std::sync::Arc;

use foresee_featurize::Features;
use rand::Rng;
use rand::seq::SliceRandom;

use super::{Network, with_spare_family};

impl Network {
    /// Adds each column's part of the program's score to `contributions`, and gives the rest: the score with every input
    /// at zero, which for a trunk is a column's mean. The parts add up exactly, whatever the number of `orders`.
    pub fn contribute(
        &self,
        family: &str,
        program: &Features,
        orders: usize,
        rng: &mut impl Rng,
        contributions: &mut [f64],
    ) -> f64 {
        let family = self.family(family);
        let parameters: Vec<_> = with_spare_family(self.parameters.clone()).map(Arc::new).collect();
        let width = self.architecture.inputs();
        let inputs = self.batch([(program, family)].into_iter()).rows.values;
        let mut all_columns: Vec<usize> = (0..width).collect();
        let mut rest = 0.0;
        for number in 0..orders {
            // An order and its reverse err in opposite ways.
            if number % 2 == 0 {
                all_columns.shuffle(rng)
            } else {
                all_columns.reverse()
            }
            let is_set = |&column: &usize| inputs.chunks(width).any(|row| row[column] != 0.0);
            let order: Vec<usize> = all_columns.iter().copied().filter(is_set).collect();
            // Copy n of the program knows the first n columns of the order.
            let mut batch = self.batch(repeat_n((program, family), order.len() + 1));
            for (known, copy) in batch.rows.values.chunks_mut(inputs.len()).enumerate() {
                copy.chunks_mut(width).for_each(|row| order[known..].iter().for_each(|&column| row[column] = 0.0));
            }
            let scores = &self.architecture.forward(&parameters, batch, Arc::new).values;
            for (&column, pair) in order.iter().zip(scores.windows(2)) {
                contributions[column] += (f64::from(pair[1]) - f64::from(pair[0])) / orders as f64;
            }
            rest += f64::from(scores[0]) / orders as f64;
        }
        rest
    }
}
