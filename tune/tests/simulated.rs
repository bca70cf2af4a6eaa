//! The tuner's decisions, on a simulated machine whose timings follow a formula.

use foresee_dataset::{Dataset, DatasetWriter, Measurement, Origin, Record, Toolchain};
use foresee_featurize::Features;
use foresee_graph::Network;
use foresee_measure::{Batch, MeasureError, Measurer};
use foresee_models::{Bundle, CostModel, Group};
use foresee_program::{FamilyRule, Isa, Machine, Schedule, Task, lower};
use foresee_space::Space;
use foresee_tune::{Budget, Objective, Round, Source, StopReason, Strategy, Tuner};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

/// Likes three accumulators best, which no default schedule and no roofline estimate would guess.
struct Simulated(Machine, Toolchain);

impl Simulated {
    fn seconds(&self, task: &Task, schedule: &Schedule) -> f64 {
        let nest = lower(task, schedule).unwrap();
        let tiles = (0..nest.blocks.len())
            .filter_map(|n| foresee_program::Plan::new(&nest, foresee_program::BlockId(n), &self.0).tile);
        let accumulators = tiles.map(|tile| tile.accumulators).max().unwrap_or(100) as f64;
        task.flops() * 1e-10 * (1.0 + 2.0 * (accumulators / 3.0).ln().abs())
    }
}

impl Measurer for Simulated {
    fn machine(&self) -> &Machine {
        &self.0
    }

    fn toolchain(&self) -> &Toolchain {
        &self.1
    }

    fn measure(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        let mut best = batch.best.map_or(0.0, |best| self.seconds(batch.task, best));
        let mut measure = |schedule| {
            let seconds = self.seconds(batch.task, schedule);
            let versus_best = (seconds < best).then(|| seconds / std::mem::replace(&mut best, seconds));
            Measurement { timings: vec![Duration::from_secs_f64(seconds)], versus_best, ..Measurement::default() }
        };
        Ok(batch.candidates.iter().map(&mut measure).collect())
    }
}

/// Runs everything ten times slower in the batches that `is_slow` names by their number, and notes who won in those.
struct Unsteady {
    steady: Simulated,
    is_slow: fn(usize) -> bool,
    batches: usize,
    slow_winners: Vec<Schedule>,
    /// Whether the slowest candidate of a slow batch wins it.
    misleads: bool,
}

impl Measurer for Unsteady {
    fn machine(&self) -> &Machine {
        self.steady.machine()
    }

    fn toolchain(&self) -> &Toolchain {
        self.steady.toolchain()
    }

    fn measure(&mut self, batch: &Batch<'_>) -> Result<Vec<Measurement>, MeasureError> {
        let mut all = self.steady.measure(batch)?;
        self.batches += 1;
        if (self.is_slow)(self.batches) {
            all.iter_mut().for_each(|it| it.timings[0] *= 10);
            if self.misleads {
                all.iter_mut().for_each(|it| it.versus_best = None);
                all.iter_mut().max_by_key(|it| it.timings[0]).unwrap().versus_best = Some(0.9);
            }
            let winners = batch.candidates.iter().zip(&all).filter(|it| it.1.versus_best.is_some());
            self.slow_winners.extend(winners.map(|it| it.0.clone()));
        }
        Ok(all)
    }
}

fn simulated() -> Simulated {
    Simulated(Machine::generic(Isa::Avx2, 2), Toolchain { compiler: "simulated".into(), codegen: 0 })
}

fn network(name: &str) -> Network {
    Network::open(name, &[("size".to_owned(), 32)].into()).unwrap()
}

/// Leaves the ranking to the roofline estimate.
struct Untrained;

impl CostModel for Untrained {
    fn score(&self, _: &Task, _: &[Schedule], _: &[Features]) -> Option<Vec<f32>> {
        None
    }

    fn fine_tune(&mut self, _: &str, _: &[Group]) {}
}

fn learner() -> Bundle {
    Bundle::scratch(FamilyRule::CoreOp, &Machine::generic(Isa::Avx2, 2))
}

fn run(
    networks: &[&Network],
    model: impl CostModel,
    strategy: Strategy,
    objective: Objective,
    trials: impl Into<Option<usize>>,
) -> (StopReason, Vec<Round>) {
    let (reason, rounds, _) = run_on(&mut simulated(), networks, model, strategy, objective, trials.into());
    (reason, rounds)
}

fn run_on(
    measurer: &mut dyn Measurer,
    networks: &[&Network],
    mut model: impl CostModel,
    strategy: Strategy,
    objective: Objective,
    trials: Option<usize>,
) -> (StopReason, Vec<Round>, Vec<Record>) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = DatasetWriter::open(folder.path(), false).unwrap();
    let mut tuner = Tuner::new(networks, FamilyRule::CoreOp, measurer, &mut model, &mut writer, 1).unwrap();
    let budget = Budget { trials, deadline: None };
    let mut rounds = Vec::new();
    let reason =
        tuner.run(strategy, objective, budget, &false.into(), &mut |round| rounds.push(round.clone())).unwrap();
    (reason, rounds, Dataset::open(folder.path()).unwrap().records().to_vec())
}

#[test]
fn foresee_follows_each_round_with_a_smaller_one_for_a_sibling_and_learns() {
    let network = network("resnet18");
    let cores: HashMap<_, _> = network.tasks.iter().map(|task| (task.key(), task.core())).collect();
    let (reason, rounds) = run(&[&network], learner(), Strategy::Foresee { p: 0.5 }, Objective::TotalLatency, 384);
    assert_eq!((reason, rounds.last().unwrap().trials), (StopReason::Trials, 384));
    let (opening, later) = rounds.split_at(cores.len());
    assert!(opening.iter().all(|round| round.measured <= 4 && !round.foreseen));
    assert!(later.iter().filter(|round| round.foreseen).count() > 10);
    for pair in later[..later.len() - 1].windows(2).filter(|pair| pair[1].foreseen) {
        assert!(!pair[0].foreseen && pair[0].task != pair[1].task && cores[&pair[0].task] == cores[&pair[1].task]);
        assert_eq!((pair[0].measured, pair[1].measured), (4, 2));
    }
    let (_, blind) = run(&[&network], Untrained, Strategy::Foresee { p: 0.5 }, Objective::TotalLatency, 384);
    let [learnt, blind] = [rounds, blind].map(|rounds| rounds.last().unwrap().estimate.unwrap());
    assert!(learnt < blind.mul_f64(0.9), "{learnt:?} with learning, {blind:?} without");
}

#[test]
fn ansor_spends_nothing_more_on_a_network_that_meets_its_target() {
    let easy = network("resnet18");
    let hard = network("dcgan");
    let targets = Objective::Targets(vec![Duration::from_secs(100), Duration::from_nanos(1)]);
    let opening = easy.tasks.len() + hard.tasks.len();
    let (reason, rounds) = run(&[&easy, &hard], learner(), Strategy::Ansor, targets, 4 * opening + 24);
    assert_eq!(reason, StopReason::Trials);
    assert!(
        rounds[opening..].iter().all(|round| !round.foreseen && hard.tasks.iter().any(|task| task.key() == round.task))
    );
}

#[test]
fn without_a_budget_tuning_goes_on_while_it_gains_and_then_stops() {
    let network = network("dcgan");
    let (reason, rounds) = run(&[&network], learner(), Strategy::default(), Objective::TotalLatency, None);
    let last = rounds.last().unwrap();
    let halfway = rounds.iter().find(|round| round.trials >= last.trials / 2).unwrap();
    assert_eq!(reason, StopReason::Converged);
    assert!(last.estimate.unwrap() > halfway.estimate.unwrap().mul_f64(0.98));
    assert!(last.estimate < rounds.iter().find_map(|round| round.estimate));
}

#[test]
fn schedules_stored_for_other_sizes_are_among_the_first_candidates() {
    let machine = Machine::generic(Isa::Avx2, 2);
    let network = network("resnet18");
    let simulated = simulated();
    let mut bundle = learner();
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    for task in &Network::open("resnet18", &[("size".to_owned(), 96)].into()).unwrap().tasks {
        let space = Space::new(task, &machine);
        let drawn = (0..200).map(|_| space.schedule(&space.sample(&mut rng))).filter(|it| lower(task, it).is_ok());
        let best = drawn.min_by(|a, b| simulated.seconds(task, a).total_cmp(&simulated.seconds(task, b))).unwrap();
        bundle.store(task, &machine, &best, 0.5);
    }
    let opened = |bundle| {
        let (_, rounds) = run(&[&network], bundle, Strategy::Ansor, Objective::TotalLatency, 4 * network.tasks.len());
        rounds.last().unwrap().estimate.unwrap()
    };
    let warm = opened(bundle);
    let cold = opened(learner());
    assert!(warm < cold.mul_f64(0.8), "{warm:?} with stored schedules, {cold:?} without");
}

#[test]
fn what_one_task_finds_is_tried_on_the_others_once_there_are_stored_schedules() {
    let machine = Machine::generic(Isa::Avx2, 2);
    let network = network("resnet18");
    let spaces: HashMap<_, _> = network.tasks.iter().map(|task| (task.key(), Space::new(task, &machine))).collect();
    // The records that are another task's best of the time, fitted to their own.
    let borrowed = |bundle| {
        let (_, _, records) =
            run_on(&mut simulated(), &[&network], bundle, Strategy::Ansor, Objective::TotalLatency, Some(240));
        let mut bests = HashMap::new();
        let is_borrowed = |record: &&Record| {
            let own = &spaces[&record.task];
            if record.won() {
                bests.extend(own.genome(&record.schedule).map(|genome| (record.task, genome)));
            }
            let others = bests.iter().filter(|(task, _)| **task != record.task);
            others
                .filter_map(|(task, best)| own.adapt(&spaces[task], best))
                .any(|it| own.schedule(&it) == record.schedule)
        };
        records.iter().filter(is_borrowed).count()
    };
    let mut bundle = learner();
    let task = network.tasks.iter().find(|task| task.core() == "conv").unwrap();
    bundle.store(task, &machine, spaces[&task.key()].default_schedule(), 1.0);
    let with = borrowed(bundle);
    let without = borrowed(learner());
    assert!(with >= without + 10, "{with} with stored schedules, {without} without");
}

/// Tunes dcgan, and gives the winners of the slow batches with all records.
fn moody_run(is_slow: fn(usize) -> bool, misleads: bool) -> (Vec<Schedule>, Vec<Record>) {
    let mut measurer = Unsteady { steady: simulated(), is_slow, batches: 0, slow_winners: Vec::new(), misleads };
    let (_, rounds, records) =
        run_on(&mut measurer, &[&network("dcgan")], learner(), Strategy::Ansor, Objective::TotalLatency, Some(96));
    let distinct: HashSet<_> = records.iter().map(|record| (record.task, &record.schedule)).collect();
    assert_eq!([records.len(), distinct.len(), rounds.iter().map(|round| round.measured).sum()], [96; 3]);
    (measurer.slow_winners, records)
}

#[test]
fn a_win_on_a_disturbed_machine_counts_only_if_it_repeats() {
    let (false_winners, records) = moody_run(|batch| batch == 8, true);
    let again = records.iter().find(|record| record.schedule == false_winners[0]).unwrap();
    assert!(!again.won());

    let (winners, records) = moody_run(|batch| batch >= 8, false);
    assert!(records.iter().any(|record| record.won() && winners.contains(&record.schedule)));
}

#[test]
fn a_plain_search_starts_from_random_programs_in_whole_rounds() {
    let network = network("dcgan");
    let tasks = network.tasks.len();
    let folder = tempfile::tempdir().unwrap();
    let mut writer = DatasetWriter::open(folder.path(), false).unwrap();
    let (mut measurer, mut model) = (simulated(), learner().with_rule(FamilyRule::PerTask));
    let mut tuner = Tuner::new(&[&network], FamilyRule::PerTask, &mut measurer, &mut model, &mut writer, 1).unwrap();
    tuner.search_plainly(8);
    let budget = Budget { trials: Some(8 * (tasks + 2)), deadline: None };
    let whole_round = &mut |round: &Round| assert_eq!(round.measured, 8);
    tuner.run(Strategy::Ansor, Objective::TotalLatency, budget, &false.into(), whole_round).unwrap();
    let results = tuner.results();

    let dataset = Dataset::open(folder.path()).unwrap();
    let (opening, later) = dataset.records().split_at(8 * tasks);
    assert!(opening.iter().all(|record| record.origin == Origin::Random));
    assert!(later.len() == 16 && later.iter().all(|record| record.origin == Origin::Search));
    for task in &network.tasks {
        let least = dataset.records_of(task.key()).filter_map(Record::seconds).reduce(f64::min).unwrap();
        assert!((measurer.seconds(task, &results[&task.key()].best) - least).abs() < 1e-8);
    }
}

/// Believes that every program but the default is faster by a share of its own.
struct AnythingElse(Machine, f32);

impl CostModel for AnythingElse {
    fn score(&self, task: &Task, schedules: &[Schedule], _: &[Features]) -> Option<Vec<f32>> {
        let space = Space::new(task, &self.0);
        Some(schedules.iter().map(|it| if it == space.default_schedule() { 0.0 } else { self.1 }).collect())
    }

    fn fine_tune(&mut self, _: &str, _: &[Group]) {}
}

#[test]
fn with_no_trials_the_default_gives_way_only_to_a_clear_gain() {
    let network = network("dcgan");
    for (gain, is_kept) in [(0.05, true), (0.1, false)] {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = DatasetWriter::open(folder.path(), false).unwrap();
        let mut measurer = simulated();
        let mut model = AnythingElse(measurer.0.clone(), gain);
        let tuner = Tuner::new(&[&network], FamilyRule::CoreOp, &mut measurer, &mut model, &mut writer, 1).unwrap();
        assert!(tuner.results().values().all(|result| (result.source == Some(Source::Default)) == is_kept), "{gain}");
    }
}
