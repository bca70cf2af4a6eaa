//! An invented machine that the analytic estimate gets wrong, and bundles that were trained on it.

use std::sync::LazyLock;
use std::time::Duration;

pub use foresee_dataset::NoCompiler;
use foresee_dataset::{Dataset, DatasetWriter, FailureKind, Measurement, Origin, Record, StoredNetwork, Toolchain};
use foresee_featurize::{Definition, Features};
use foresee_models::{Bundle, EvalOptions, Evaluation, Group, Model, ModelError, Sample, TrainOptions, train};
use foresee_program::{Annotation, DType, DagBuilder, Isa, Machine, ReduceOp, Schedule, Step, Task};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use tempfile::tempdir;

pub fn machine() -> Machine {
    Machine::generic(Isa::Avx2, 1)
}

pub fn matmul(core: &str, rows: i64, terms: i64) -> Task {
    let mut dag = DagBuilder::default();
    let x = dag.input("x", &[rows, terms], DType::F32);
    let w = dag.constant("w", &[terms, 96], DType::F32);
    let y = dag.reduce("y", &[rows, 96], ReduceOp::Sum, &[terms], |i, k| {
        x.at([i[0].clone(), k[0].clone()]) * w.at([k[0].clone(), i[1].clone()])
    });
    Task::new(core, vec!["MatMul".into()], dag.finish(&[y]).unwrap())
}

/// Rows and columns of each register tile.
pub fn tiles() -> impl Iterator<Item = (i64, i64)> {
    [1, 2, 3, 4, 6, 8].into_iter().flat_map(|rows| [4, 8, 16, 24, 32].map(|columns| (rows, columns)))
}

pub fn schedule((rows, columns): (i64, i64)) -> Schedule {
    let split = |iter, length| Step::Split { stage: 2, iter, lengths: vec![length], inner_first: true };
    let reorder = Step::Reorder { stage: 2, order: vec![0, 2, 4, 1, 3] };
    let vectorize = Step::Annotate { stage: 2, iter: 4, annotation: Annotation::Vectorize };
    Schedule::direct(vec![split(1, columns), split(0, rows), reorder, vectorize])
}

/// Tiles slow down with their distance from a favourite, and the largest crashes.
pub fn seconds(tile: (i64, i64), favourite: (i64, i64)) -> Option<f64> {
    let distance = |a: i64, b: i64| (a as f64 / b as f64).log2().abs();
    (tile != (8, 32)).then(|| 1e-3 * (1.0 + distance(tile.0, favourite.0) + distance(tile.1, favourite.1)))
}

pub const DENSE_FAVOURITE: (i64, i64) = (2, 8);
pub const CONV_FAVOURITE: (i64, i64) = (1, 32);

pub fn fill(
    writer: &mut DatasetWriter,
    machine: &Machine,
    name: &str,
    sizes: &[(i64, i64)],
    dense_favourite: (i64, i64),
) {
    let mut rng = Pcg64Mcg::seed_from_u64(sizes.len() as u64);
    let tasks = sizes.iter().flat_map(|&(rows, terms)| [matmul("dense", rows, terms), matmul("conv", rows, terms * 9)]);
    let tasks: Vec<Task> = tasks.collect();
    writer.add_machine(machine).unwrap();
    let network = StoredNetwork::new(name, tasks.iter().map(|task| (task.key(), 1)).collect());
    writer.add_tasks(network, &tasks).unwrap();
    let record = |(task, tile): (&Task, (i64, i64))| Record {
        task: task.key(),
        schedule: schedule(tile),
        machine: machine.key(),
        toolchain: Toolchain { compiler: "cc".into(), codegen: 1 },
        origin: if tile.0 <= 2 { Origin::Search } else { Origin::Random },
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

pub fn dataset(more: impl FnOnce(&mut DatasetWriter)) -> Dataset {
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

pub static DATASET: LazyLock<Dataset> = LazyLock::new(|| dataset(|_| ()));
pub const MODELS: [Model; 4] = [Model::Gbdt, Model::Trunk, Model::Blend, Model::Mlp];
/// One for each of `MODELS`.
pub static PRETRAINED: LazyLock<[Bundle; MODELS.len()]> =
    LazyLock::new(|| MODELS.map(|model| holding_out_new(model, |_| ())));

pub fn trained(dataset: &Dataset, set: impl FnOnce(&mut TrainOptions)) -> Result<Bundle, ModelError> {
    let mut options = TrainOptions::default();
    set(&mut options);
    train(dataset, &options, &NoCompiler, &mut |_| ())
}

pub fn holding_out_new(model: Model, set: impl FnOnce(&mut TrainOptions)) -> Bundle {
    let set = |options: &mut TrainOptions| {
        options.model = Some(model);
        options.hold_out = vec!["new".into()];
        options.rounds = (model != Model::Gbdt).then_some(60);
        set(options);
    };
    trained(&DATASET, set).unwrap()
}

pub fn evaluate(bundle: &Bundle, dataset: &Dataset, options: &EvalOptions) -> Result<Evaluation, ModelError> {
    foresee_models::evaluate(bundle.into(), None, dataset, options, &NoCompiler, &mut |_| Ok(()))
}

pub fn on(network: &str) -> EvalOptions {
    let mut options = EvalOptions::default();
    options.networks = vec![network.into()];
    options
}

pub fn features(task: &Task) -> Vec<Features> {
    tiles().map(|tile| Definition::default().featurize_schedule(task, &schedule(tile), &machine()).unwrap()).collect()
}

pub fn scores(bundle: &Bundle, task: &Task) -> Option<Vec<f32>> {
    bundle.score(task, &features(task))
}

pub fn first_choice(bundle: &Bundle, task: &Task) -> Option<(i64, i64)> {
    tiles().zip(scores(bundle, task)?).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(tile, _)| tile)
}

/// Fine-tunes on the tiles at `positions`, which take the times that `seconds` gives.
pub fn fine_tune_on(
    bundle: &mut Bundle,
    task: &Task,
    positions: impl Iterator<Item = usize>,
    seconds: impl Fn((i64, i64)) -> Option<f64>,
) {
    let features = features(task);
    let tiles: Vec<_> = tiles().map(|tile| (tile, schedule(tile))).collect();
    let sample = |n: usize| Sample { schedule: &tiles[n].1, features: &features[n], seconds: seconds(tiles[n].0) };
    bundle.fine_tune(task.core(), &[Group { task, machine: &machine(), samples: positions.map(sample).collect() }]);
}

pub fn fine_tune(bundle: &mut Bundle, task: &Task, favourite: (i64, i64)) {
    let count = tiles().count();
    fine_tune_on(bundle, task, (0..count).cycle().take(3 * count), |tile| seconds(tile, favourite));
}
