//! The AdamW optimizer of Loshchilov and Hutter.

use super::matrix::Matrix;

/// How much of their past the running means of the gradient, and of its square, keep at each step.
const MEAN_DECAY: f32 = 0.9;
const SQUARE_DECAY: f32 = 0.999;
const EPSILON: f32 = 1e-8;

/// The optimizer of one parameter.
pub(super) struct AdamW {
    weight_decay: f32,
    steps: i32,
    means: Vec<f32>,
    squares: Vec<f32>,
}

impl AdamW {
    pub fn new(parameter: &Matrix, weight_decay: f32) -> Self {
        let zeros = vec![0.0; parameter.values.len()];
        Self { weight_decay, steps: 0, means: zeros.clone(), squares: zeros }
    }

    pub fn step(&mut self, parameter: &mut Matrix, gradient: &Matrix, learning_rate: f32) {
        self.steps += 1;
        // The means start at zero, and dividing by these undoes that.
        let mean_weight = 1.0 - MEAN_DECAY.powi(self.steps);
        let square_weight = 1.0 - SQUARE_DECAY.powi(self.steps);
        let kept = 1.0 - learning_rate * self.weight_decay;
        let moments = self.means.iter_mut().zip(&mut self.squares);
        for ((value, gradient), (mean, square)) in parameter.values.iter_mut().zip(&gradient.values).zip(moments) {
            *mean = without_denormal(MEAN_DECAY * *mean + (1.0 - MEAN_DECAY) * gradient);
            *square = without_denormal(SQUARE_DECAY * *square + (1.0 - SQUARE_DECAY) * gradient * gradient);
            let change = *mean / mean_weight / ((*square / square_weight).sqrt() + EPSILON);
            *value = kept * *value - learning_rate * change;
        }
    }
}

/// The means of a dead unit decay into denormal floats, on which some processors are a hundred times slower.
fn without_denormal(value: f32) -> f32 {
    if value.abs() < 1e-30 { 0.0 } else { value }
}
