//! How the stages of a training went.

use serde::{Deserialize, Serialize};

/// The merit of a model after some epochs or trees: the normalized discounted gain of its order, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CurvePoint {
    /// The epochs or trees so far.
    pub step: usize,
    /// On a sample of the tasks that it learns from.
    pub training: f32,
    /// On the validation tasks, if there are any.
    pub validation: Option<f32>,
}

/// One stage of a training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LearningCurve {
    /// What was trained, such as `trees of conv`.
    pub stage: String,
    /// The family, if the stage was for one alone.
    pub family: Option<String>,
    /// From the start on.
    pub points: Vec<CurvePoint>,
    /// The step whose model was kept.
    pub kept: usize,
}

impl LearningCurve {
    pub(super) fn new(stage: &str) -> Self {
        Self { stage: stage.into(), family: None, points: Vec::new(), kept: 0 }
    }

    pub(super) fn add(&mut self, step: usize, training: Option<f64>, validation: Option<f64>) {
        let validation = validation.map(|merit| merit as f32);
        self.points.extend(training.map(|merit| CurvePoint { step, training: merit as f32, validation }));
    }
}
