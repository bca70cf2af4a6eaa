//! A cost model that a user writes in Rust.

use crate::support::Place;
use foresee::{CostModel, Dataset, Event, FamilyRule, Features, Group, Network, Ranker, Schedule, Task, TuneOptions};
use std::sync::{Arc, RwLock};

/// Gives what its function makes of the number of programs.
struct Scripted(fn(usize) -> Vec<f32>);

impl CostModel for Scripted {
    fn score(&self, _: &Task, _: &[Schedule], features: &[Features]) -> Option<Vec<f32>> {
        Some(self.0(features.len()))
    }

    fn fine_tune(&mut self, _: &str, _: &[Group]) {}
}

/// The number of rounds.
fn tune(place: &Place, model: Scripted) -> Result<usize, foresee::Error> {
    let network = Network::open(place.path("mlp.onnx").to_str().unwrap(), &Default::default())?;
    let model = Arc::new(RwLock::new(model));
    let mut options = TuneOptions::default();
    options.cost_model = Arc::clone(&model).into();
    options.trials = Some(8);
    options.overwrite = true;
    let mut rounds = 0;
    foresee::tune(&network, &place.path("out"), &options, &false.into(), &mut |event| {
        assert!(model.try_write().is_ok(), "the model is locked during {event:?}");
        rounds += usize::from(matches!(event, Event::Round(_)));
    })?;
    Ok(rounds)
}

#[test]
fn a_model_tunes_and_is_evaluated_unless_its_scores_cannot_rank() {
    let place = Place::new();
    let indifferent = || Scripted(|count| vec![0.0; count]);
    assert!(tune(&place, indifferent()).unwrap() > 0);
    let dataset = Dataset::open(place.path("out/records")).unwrap();
    let evaluate =
        |model: &Scripted| foresee::evaluate(Ranker::new(model, FamilyRule::CoreOp), &dataset, &Default::default());
    assert_eq!(evaluate(&indifferent()).unwrap().all.bundle.pairwise, 0.5);

    let faulty =
        [(Scripted(|count| vec![f32::NAN; count]), "must be finite"), (Scripted(|_| Vec::new()), "gave 0 scores")];
    for (model, cause) in faulty {
        assert!(evaluate(&model).unwrap_err().to_string().contains(cause));
        assert!(tune(&place, model).unwrap_err().to_string().contains(cause));
    }
}
