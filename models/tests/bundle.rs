//! Training, fine-tuning, scoring and storing, on an invented machine that the analytic estimate gets wrong.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use foresee_dataset::{Dataset, DatasetWriter, Origin, Record, StoredNetwork};
use foresee_featurize::{Features, featurize_schedule};
use foresee_graph::FamilyRule;
use foresee_measure::{FailureKind, Measurement, Toolchain};
use foresee_models::{Bundle, EvalOptions, Group, ModelError, Sample, TrainOptions, evaluate, train};
use foresee_program::{Annotation, DType, DagBuilder, Isa, Machine, ReduceOp, Schedule, Step, Task};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use tempfile::tempdir;

fn machine() -> Machine {
    Machine::generic(Isa::Avx2, 1)
}

fn matmul(core: &str, rows: i64, terms: i64) -> Task {
    let mut dag = DagBuilder::default();
    let (x, w) = (dag.input("x", &[rows, terms], DType::F32), dag.constant("w", &[terms, 96], DType::F32));
    let y = dag.reduce("y", &[rows, 96], ReduceOp::Sum, &[terms], |i, k| {
        x.at([i[0].clone(), k[0].clone()]) * w.at([k[0].clone(), i[1].clone()])
    });
    Task::new(core, vec!["MatMul".into()], dag.finish(&[y]).unwrap())
}

/// Rows and columns of each register tile.
fn tiles() -> impl Iterator<Item = (i64, i64)> {
    [1, 2, 3, 4, 6, 8].into_iter().flat_map(|rows| [4, 8, 16, 24, 32].map(|columns| (rows, columns)))
}

fn schedule((rows, columns): (i64, i64)) -> Schedule {
    let split = |iter, length| Step::Split { stage: 2, iter, lengths: vec![length], inner_first: true };
    let reorder = Step::Reorder { stage: 2, order: vec![0, 2, 4, 1, 3] };
    let vectorize = Step::Annotate { stage: 2, iter: 4, annotation: Annotation::Vectorize };
    Schedule::direct(vec![split(1, columns), split(0, rows), reorder, vectorize])
}

/// Tiles slow down with their distance from a favourite, and the largest crashes.
fn seconds(tile: (i64, i64), favourite: (i64, i64)) -> Option<f64> {
    let distance = |a: i64, b: i64| (a as f64 / b as f64).log2().abs();
    (tile != (8, 32)).then(|| 1e-3 * (1.0 + distance(tile.0, favourite.0) + distance(tile.1, favourite.1)))
}

const DENSE_FAVOURITE: (i64, i64) = (2, 8);
const CONV_FAVOURITE: (i64, i64) = (1, 32);

fn fill(writer: &mut DatasetWriter, machine: &Machine, name: &str, sizes: &[(i64, i64)], dense_favourite: (i64, i64)) {
    let mut rng = Pcg64Mcg::seed_from_u64(sizes.len() as u64);
    let tasks = sizes.iter().flat_map(|&(rows, terms)| [matmul("dense", rows, terms), matmul("conv", rows, terms * 9)]);
    let tasks: Vec<Task> = tasks.collect();
    writer.add_machine(machine).unwrap();
    let network = StoredNetwork { name: name.into(), tasks: tasks.iter().map(|task| (task.key(), 1)).collect() };
    writer.add_tasks(network, &tasks).unwrap();
    let record = |(task, tile): (&Task, _)| Record {
        task: task.key(),
        schedule: schedule(tile),
        machine: machine.key(),
        toolchain: Toolchain { compiler: "cc".into(), codegen: 1 },
        origin: Origin::Random,
        measurement: match seconds(tile, if task.core() == "dense" { dense_favourite } else { CONV_FAVOURITE }) {
            Some(seconds) => {
                let timings = vec![Duration::from_secs_f64(seconds * rng.random_range(1.0..1.1))];
                Measurement { timings, ..Measurement::default() }
            }
            None => Measurement::failed(FailureKind::Crash, "SIGSEGV"),
        },
    };
    writer.append(tasks.iter().flat_map(|task| tiles().map(move |tile| (task, tile))).map(record).collect()).unwrap();
}

fn dataset(more: impl FnOnce(&mut DatasetWriter)) -> Dataset {
    let folder = tempdir().unwrap();
    let mut writer = DatasetWriter::open(folder.path(), false).unwrap();
    fill(
        &mut writer,
        &machine(),
        "seen",
        &[(24, 32), (48, 96), (96, 48), (192, 128), (72, 256), (120, 64)],
        DENSE_FAVOURITE,
    );
    fill(&mut writer, &machine(), "new", &[(144, 80), (120, 64)], DENSE_FAVOURITE);
    more(&mut writer);
    writer.dataset().clone()
}

static DATASET: LazyLock<Dataset> = LazyLock::new(|| dataset(|_| ()));
static PRETRAINED: LazyLock<Bundle> = LazyLock::new(|| train(&DATASET, &holding_out_new()).unwrap());

fn holding_out_new() -> TrainOptions {
    TrainOptions { hold_out: vec!["new".into()], ..TrainOptions::default() }
}

fn on(network: &str) -> EvalOptions {
    EvalOptions { network: Some(network.into()), ..EvalOptions::default() }
}

fn features(task: &Task) -> Vec<Features> {
    tiles().map(|tile| featurize_schedule(task, &schedule(tile), &machine()).unwrap()).collect()
}

fn scores(bundle: &Bundle, task: &Task) -> Option<Vec<f32>> {
    bundle.score(task, &tiles().map(schedule).collect::<Vec<_>>(), &features(task))
}

fn first_choice(bundle: &Bundle, task: &Task) -> Option<(i64, i64)> {
    tiles().zip(scores(bundle, task)?).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(tile, _)| tile)
}

fn fine_tune(bundle: &mut Bundle, task: &Task, favourite: (i64, i64)) {
    let features = features(task);
    let samples =
        features.iter().zip(tiles()).map(|(features, tile)| Sample { features, seconds: seconds(tile, favourite) });
    bundle.fine_tune(task.core(), &[Group { task, samples: samples.collect::<Vec<_>>().repeat(3) }]);
}

#[test]
fn a_held_out_network_is_ranked_better_than_by_the_estimate() {
    let evaluation = evaluate(&PRETRAINED, &DATASET, &on("new")).unwrap();
    assert!(evaluation.top1 > 0.9 && evaluation.pairwise > 0.8, "{evaluation:?}");
    assert!(evaluation.roofline.top1 < 0.7 && evaluation.random.pairwise == 0.5, "{evaluation:?}");
    assert_eq!((evaluation.tasks, evaluation.by_family["conv"].tasks, evaluation.overlap.core_tasks), (4, 2, 0));
    assert_eq!(evaluate(&PRETRAINED, &DATASET, &on("seen")).unwrap().overlap.tasks, 10);
    assert_eq!((PRETRAINED.training().records, PRETRAINED.validation().unwrap().tasks), (300, 2));
}

#[test]
fn the_same_seed_gives_the_same_bundle_on_any_threads() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    assert!(pool.install(|| train(&DATASET, &holding_out_new()).unwrap()) == *PRETRAINED);
}

#[test]
fn an_unseen_family_falls_back_on_the_model_of_all() {
    assert_eq!(first_choice(&PRETRAINED, &matmul("other", 48, 40)), Some(DENSE_FAVOURITE));
}

#[test]
fn fine_tuning_overrules_the_base_for_its_family_only_and_does_not_pile_up() {
    let (dense, conv) = (matmul("dense", 48, 40), matmul("conv", 48, 900));
    let mut bundle = PRETRAINED.clone();
    fine_tune(&mut bundle, &dense, (6, 24));
    assert_eq!(first_choice(&bundle, &dense), Some((6, 24)));
    assert_eq!(scores(&bundle, &conv), scores(&PRETRAINED, &conv));

    let mut direct = PRETRAINED.clone();
    [&mut bundle, &mut direct].into_iter().for_each(|bundle| fine_tune(bundle, &dense, (3, 16)));
    assert!(bundle == direct);
}

#[test]
fn a_scratch_bundle_scores_only_what_it_has_learnt_and_keeps_it_for_the_next_network() {
    let (task, next) = (matmul("dense", 48, 40), matmul("dense", 96, 56));
    let mut bundle = Bundle::scratch(FamilyRule::CoreOp, &machine());
    let features = features(&task);
    let failures = features.iter().map(|features| Sample { features, seconds: None }).collect();
    bundle.fine_tune("dense", &[Group { task: &task, samples: failures }]);
    assert_eq!(scores(&bundle, &task), None);
    assert!(matches!(evaluate(&bundle, &DATASET, &on("new")), Err(ModelError::Untrained(_))));

    fine_tune(&mut bundle, &task, (2, 8));
    assert_eq!((first_choice(&bundle, &task), scores(&bundle, &matmul("conv", 48, 41))), (Some((2, 8)), None));
    let samples = features[..2].iter().map(|features| Sample { features, seconds: Some(1.0) }).collect();
    bundle.fine_tune("dense", &[Group { task: &next, samples }]);
    assert_eq!(first_choice(&bundle, &task), Some((2, 8)));
}

#[test]
fn several_machines_need_a_choice_and_a_bundle_adapts_to_another() {
    let other = Machine::generic(Isa::Neon, 1);
    let dataset = dataset(|writer| fill(writer, &other, "small", &[(24, 40), (48, 72), (96, 24)], (4, 16)));
    let error = train(&dataset, &TrainOptions::default()).unwrap_err().to_string();
    assert!(error.contains(&other.key().0) && error.contains("AVX2"), "{error}");
    let choose = |name: &str| TrainOptions {
        machine: Some(name.into()),
        init: Some(PRETRAINED.clone()),
        ..TrainOptions::default()
    };
    assert!(matches!(train(&dataset, &choose("power9")), Err(ModelError::UnknownMachine { .. })));
    let other_rule = TrainOptions { rule: FamilyRule::Single, ..choose("neon") };
    assert!(matches!(train(&dataset, &other_rule), Err(ModelError::RuleMismatch { .. })));

    let adapted = train(&dataset, &choose("neon")).unwrap();
    assert_eq!((adapted.machine(), adapted.training().records), (&other, 480));
    let options = EvalOptions { machine: Some(other.key().0), ..on("small") };
    let [before, after] = [&*PRETRAINED, &adapted].map(|bundle| evaluate(bundle, &dataset, &options).unwrap().pairwise);
    assert!(after > before + 0.1, "{before} to {after}");
}

#[test]
fn nothing_to_train_on_is_an_error() {
    let options = TrainOptions { hold_out: vec!["seen".into(), "new".into()], ..TrainOptions::default() };
    assert!(matches!(train(&DATASET, &options), Err(ModelError::NoData(_))));
    assert!(matches!(train(&Dataset::default(), &TrainOptions::default()), Err(ModelError::NoData(_))));
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn saving_keeps_the_online_trees_and_replaces_an_older_bundle() {
    let (folder, mut bundle) = (tempdir().unwrap(), PRETRAINED.clone());
    fine_tune(&mut bundle, &matmul("dense", 48, 40), (6, 24));
    bundle.save(folder.path()).unwrap();
    assert!(Bundle::load(folder.path()).unwrap() == bundle);

    let scratch = Bundle::scratch(FamilyRule::PerTask, &machine());
    scratch.save(folder.path()).unwrap();
    assert_eq!((Bundle::load(folder.path()).unwrap(), names(folder.path())), (scratch, vec!["manifest.json".into()]));
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    for (name, content) in
        [("notes.txt", "mine"), ("manifest.json", "{\"format\": \"other\"}"), ("manifest.json", "mine")]
    {
        let folder = tempdir().unwrap();
        fs::write(folder.path().join(name), content).unwrap();
        assert!(PRETRAINED.save(folder.path()).unwrap_err().to_string().contains(name));
        assert_eq!(
            (names(folder.path()).len(), fs::read_to_string(folder.path().join(name)).unwrap()),
            (1, content.into())
        );
    }
}

#[test]
fn damage_is_reported_with_the_file_and_the_cause() {
    type Damage = fn(String) -> String;
    let cases: [(usize, &str, Damage); 5] = [
        (0, "truncated", |text| text[..200].into()),
        (0, "newer format", |text| text.replacen("\"version\": 1", "\"version\": 2", 1)),
        (0, "train it again", |text| text.replace("lanes_used", "lanes")),
        (1, "truncated", |text| text[..200].into()),
        (1, "checksum", |text| text.replacen('1', "2", 1)),
    ];
    let (folder, mut bundle) = (tempdir().unwrap(), Bundle::scratch(FamilyRule::CoreOp, &machine()));
    fine_tune(&mut bundle, &matmul("dense", 48, 40), (2, 8));
    for (file, cause, damage) in cases {
        bundle.save(folder.path()).unwrap();
        let name = &names(folder.path())[file];
        let path = folder.path().join(name);
        fs::write(&path, damage(fs::read_to_string(&path).unwrap())).unwrap();
        let error = Bundle::load(folder.path()).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{cause}: {error}");
    }
    assert!(matches!(Bundle::load(folder.path().join("absent")), Err(ModelError::NotABundle { .. })));
}
