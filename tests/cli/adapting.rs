//! `adapt` and `study familyseer`.

use crate::onnx::assert_mentions;
use crate::support::Place;

#[test]
fn an_adapted_bundle_is_scored_on_programs_that_it_did_not_learn_from_and_tunes() {
    let place = Place::with_longer_kernels();
    // With records at hand, the result does not depend on how many the time allows.
    let built = place.json("dataset build mlp.onnx conv.onnx --per-task 24 -o data");
    let adapted = place.json("adapt mlp.onnx conv.onnx --time 1ms --records data -o mine");
    assert_eq!(adapted["records"], built["records"]);
    assert!(adapted["machine"]["probes"]["arithmetic_gflops"].as_f64() > Some(0.0), "{adapted}");
    let bundle = foresee::open_bundle(&place.path("mine")).unwrap();
    let step = bundle.history().last().unwrap();
    assert_eq!(step.parent, Some(foresee::pretrained().unwrap().id()));
    let scored = adapted["after"]["records"].as_u64().unwrap();
    assert!(scored > 0 && step.records as u64 + scored <= built["records"].as_u64().unwrap(), "{adapted}");
    assert_eq!(adapted["before"]["records"], scored);
    assert!(adapted["models_changed"] == true || adapted["before"] == adapted["after"], "{adapted}");
    assert!(bundle.stored_tasks().filter(|(_, machine)| *machine == bundle.machine()).count() >= 3);
    assert_eq!(place.json("tune conv.onnx --trials 0 --cost-model mine -o out")["cost_model"], "mine");

    for (arguments, cause) in [
        ("--time 1ms -o none", "more --time"),
        ("wide.onnx --time 1ms --records data -o none", "0 records"),
        ("conv.onnx --time 1ms --records data --init mine -o none", "more --time"),
        ("--dim n=3 -o none", "need a network"),
        ("--init mine -o mine", "another place"),
        ("--records none/data -o none", "another place"),
        ("-o mlp.onnx/none", "mlp.onnx/none"),
        ("typo.onnx -o none", "typo.onnx"),
    ] {
        assert_mentions(place.refusal(&format!("adapt {arguments}")), &[cause]);
        assert!(!place.path("none").exists(), "{arguments}");
    }
}

#[test]
fn the_familyseer_study_spends_its_trials_without_defaults_and_resumes() {
    let place = Place::new();
    let command = "study familyseer mlp.onnx --per-task 4 --seeds 1 -o study";
    let summary = place.json(command);
    assert_eq!(summary["methods"][0]["final_speed"][0], 1.0);
    for run in summary["seeds"][0]["runs"].as_array().unwrap() {
        // Both tasks have had their only round, and until then the network had no latency.
        assert!(run["curve"].as_array().unwrap().len() == 1 && run["curve"][0]["trials"] == 8, "{run}");
    }
    let files = place.snapshot("study");
    place.json(command);
    assert!(place.snapshot("study") == files);
    assert_mentions(place.refusal("study familyseer mlp.onnx --per-task 5 --seeds 1 -o study"), &["another folder"]);
}
