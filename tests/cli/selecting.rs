//! `dataset select`.

use crate::onnx::assert_mentions;
use crate::support::Place;
use foresee_dataset::{Dataset, Origin};

fn with_data() -> Place {
    let place = Place::new();
    place.json("dataset build mlp.onnx conv.onnx --per-task 8 -o data");
    place.json("dataset repeat data --fastest 1 --sample 2");
    place
}

#[test]
fn a_selection_and_its_rest_are_the_whole_and_share_no_program() {
    let place = with_data();
    let open = |name: &str| Dataset::open(place.path(name)).unwrap();
    let summary = place.json("dataset select data --share 0.75 --rest test -o train");
    let [whole, train, test] = ["data", "train", "test"].map(open);
    assert_eq!([&summary["records"], &summary["rest"]["records"]], [train.records().len(), test.records().len()]);
    assert_eq!(train.records().len() + test.records().len(), whole.records().len());
    for task in whole.tasks() {
        let programs = |it: &Dataset| foresee_dataset::programs(&Vec::from_iter(it.records_of(task.key()))).len();
        assert_eq!(programs(&train), (programs(&whole) as f64 * 0.75).round() as usize);
        assert_eq!(programs(&train) + programs(&test), programs(&whole));
    }
    place.json("dataset merge train test -o again");
    assert_eq!(open("again").networks(), whole.networks());
    assert_eq!(place.json("dataset merge data -o again")["added"], 0);

    place.json("dataset select data --share 0.75 -o same");
    place.json("dataset select data --share 0.75 --seed 1 -o other");
    assert!(open("same").records() == train.records() && open("other").records() != train.records());
}

#[test]
fn filters_combine_and_mistakes_write_nothing() {
    let place = with_data();
    let summary = place.json("dataset select data --network mlp --family dense --origin default -o few");
    let few = Dataset::open(place.path("few")).unwrap();
    let is_wanted =
        |it: &foresee_dataset::Record| it.origin == Origin::Default && few.task(it.task).unwrap().core() == "dense";
    assert!(!few.records().is_empty() && few.records().iter().all(is_wanted));
    // The network stays whole, though only one of its tasks has records.
    assert_eq!((few.networks().len(), few.tasks().len(), summary["tasks"].as_u64()), (1, 2, Some(1)));

    for (arguments, cause) in [
        ("--family dence -o new", "it has: "),
        ("--network typo -o new", "no network called"),
        ("--machine power9 -o new", "no machine"),
        ("--share 1.5 -o new", "at most 1"),
        ("--network mlp --family conv -o new", "no record fits"),
        ("--rest new -o new", "choose another place"),
        ("--rest few -o new", "--overwrite"),
        ("--overwrite -o data", "choose another place"),
    ] {
        assert_mentions(place.refusal(&format!("dataset select data {arguments}")), &[cause]);
        assert!(!place.path("new").exists(), "{arguments}");
    }
    place.json("dataset select data --hold-out mlp -o others");
    assert_eq!(
        place.json("dataset info others")["by_network"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["conv"]
    );
    let files = || std::fs::read_dir(place.path("few/tasks")).unwrap().count();
    let before = files();
    place.refusal("dataset select data --overwrite --rest mlp.onnx/rest -o few");
    assert_eq!((Dataset::open(place.path("few")).unwrap().records(), files()), (few.records(), before));
    place.refusal("dataset select data --rest mlp.onnx/rest -o second");
    place.json("dataset select data -o second");
    place.json("tune mlp.onnx --trials 0 -o out");
    assert_mentions(place.refusal("dataset select data --overwrite -o out/records"), &["records of a tuning"]);
    let all = place.json("dataset select data --overwrite -o few");
    assert_eq!(all["records"], place.json("dataset info data")["records"]);
}
