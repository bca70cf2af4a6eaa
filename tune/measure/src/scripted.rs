//! Tests of how often kernels run and which one wins, under a clock that follows a script.

use crate::MeasureError;
use crate::clock::Clock;
use crate::timing::{Baseline, BatchTimer, Timed};
use crate::winners::{compare_with_best, winner};
use crate::worker::Attempt;
use foresee_dataset::{Failure, FailureKind};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use std::time::Duration;

/// A kernel, and the milliseconds that it takes when nothing disturbs it. From 1 ms up, a pass has three turns.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Kernel(&'static str, f64);

const DEFAULT: Kernel = Kernel("default", 4.0);
const BEST: Kernel = Kernel("best", 2.0);
const REFERENCE: Kernel = Kernel("reference", 1.0);

/// A candidate's run 0 is its check. Then come its pass beside the default, and its first against the best.
const FIRST_PASS: std::ops::Range<usize> = 1..4;
const FIRST_PASS_AGAINST_BEST: std::ops::Range<usize> = 4..7;

/// What a script knows of a run.
struct Run {
    kernel: Kernel,
    /// The earlier runs of this kernel, and of all.
    own: usize,
    all: usize,
    /// Whether it is the first of a turn.
    goes_first: bool,
}

/// `script` gives the factor by which each run differs from its kernel's usual time. With infinity, it times out.
struct Scripted<F> {
    script: F,
    runs: Vec<Kernel>,
}

fn scripted<F: FnMut(Run) -> f64>(script: F) -> Scripted<F> {
    Scripted { script, runs: Vec::new() }
}

impl<F: FnMut(Run) -> f64> Scripted<F> {
    fn runs_of(&self, kernel: Kernel) -> usize {
        self.runs.iter().filter(|&&other| other == kernel).count()
    }

    fn run(&mut self, kernel: Kernel, goes_first: bool) -> Result<Duration, Failure> {
        let run = Run { kernel, own: self.runs_of(kernel), all: self.runs.len(), goes_first };
        self.runs.push(kernel);
        let time = Duration::try_from_secs_f64(kernel.1 * (self.script)(run) / 1e3);
        time.map_err(|_| Failure { kind: FailureKind::Timeout, detail: "as scripted".into() })
    }

    /// Checks and times `candidates` as a measurer does. Unless it is `collecting`, they then meet `BEST`.
    fn measure(&mut self, candidates: &[Kernel], collecting: bool) -> Vec<Timed<Kernel>> {
        let time = self.run(DEFAULT, true).unwrap();
        let baseline = Baseline { job: &DEFAULT, time, deadline: Duration::MAX };
        let mut timer = BatchTimer::start(self, &baseline, collecting).unwrap();
        for &kernel in candidates {
            let checked = timer.clock.run(kernel, true).map(|time| (kernel, time));
            timer.add(checked).unwrap();
        }
        let timed = timer.finish().unwrap();
        if collecting { timed } else { compare_with_best(self, &baseline, timed, BEST).unwrap() }
    }

    fn winner(&mut self, candidates: &[Kernel]) -> Option<Kernel> {
        winner(&self.measure(candidates, false)).map(|n| candidates[n])
    }
}

impl<F: FnMut(Run) -> f64> Clock for Scripted<F> {
    type Job = Kernel;

    fn time(&mut self, jobs: &[&Kernel], rounds: usize, _: Duration) -> Attempt<Vec<Duration>> {
        let places = (0..jobs.len()).cycle().take(rounds * jobs.len());
        Ok(places.map(|place| self.run(*jobs[place], place == 0)).collect())
    }

    fn reference(&mut self) -> Result<Duration, MeasureError> {
        self.run(REFERENCE, true).map_err(MeasureError::Worker)
    }

    fn distance(&mut self) -> Result<Duration, MeasureError> {
        Ok(Duration::ZERO)
    }

    fn distance_boundary(&self) -> Option<Duration> {
        None
    }
}

fn steady(_: Run) -> f64 {
    1.0
}

/// Every run is off by up to 3%.
fn noisy(seed: u64) -> impl FnMut(Run) -> f64 {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    move |_| rng.random_range(0.97..1.03)
}

/// These `runs` of `kernel` are off by `factor`.
fn disturbed(kernel: Kernel, runs: std::ops::Range<usize>, factor: f64) -> impl FnMut(Run) -> f64 {
    move |run| if run.kernel == kernel && runs.contains(&run.own) { factor } else { 1.0 }
}

#[test]
fn a_clearly_faster_challenger_wins_wherever_it_stands() {
    let fast = Kernel("fast", 1.2);
    let mut candidates = [fast, Kernel("better than the best", 1.7), Kernel("worse", 2.5)];
    for seed in 0..60 {
        candidates.rotate_left(1);
        assert_eq!(scripted(noisy(seed)).winner(&candidates), Some(fast), "seed {seed}");
    }
}

#[test]
fn a_narrow_win_counts_but_takes_more_runs_than_a_clear_one() {
    let [clear, narrow] = [1.2, 1.98].map(|ms| {
        let challenger = Kernel("challenger", ms);
        let mut clock = scripted(steady);
        assert_eq!(clock.winner(&[challenger]), Some(challenger));
        clock.runs_of(challenger)
    });
    assert_eq!(clear, FIRST_PASS_AGAINST_BEST.end);
    assert!(narrow > 2 * clear, "{narrow}");
}

#[test]
fn a_later_challenger_must_beat_the_new_best() {
    let first = Kernel("first", 1.5);
    assert_eq!(scripted(steady).winner(&[first, Kernel("second", 1.51)]), Some(first));
}

#[test]
fn an_equal_challenger_does_not_win_by_a_lead_that_does_not_repeat() {
    let equal = Kernel("equal", BEST.1);
    assert_eq!(scripted(steady).winner(&[equal]), None);
    assert_eq!(scripted(disturbed(equal, FIRST_PASS_AGAINST_BEST, 0.9)).winner(&[equal]), None);
    assert_eq!(scripted(|run| if run.goes_first { 0.98 } else { 1.0 }).winner(&[equal]), None);
}

#[test]
fn noise_seldom_crowns_an_equal_challenger_and_never_a_slower_one() {
    let wins = |ms: f64| (0..400).filter_map(|seed| scripted(noisy(seed)).winner(&[Kernel("challenger", ms)])).count();
    // One comparison would be won half of the time.
    assert!(wins(BEST.1) < 400 / 3, "{}", wins(BEST.1));
    assert_eq!(wins(BEST.1 * 1.04), 0);
}

#[test]
fn a_lucky_timing_crowns_nothing() {
    let close = Kernel("close enough to meet the best", 2.04);
    for run in 0..FIRST_PASS_AGAINST_BEST.end {
        assert_eq!(scripted(disturbed(close, run..run + 1, 0.5)).winner(&[close]), None, "run {run}");
    }
    let slower = Kernel("slower", 3.0);
    let timed = scripted(disturbed(slower, FIRST_PASS, 0.5)).measure(&[slower], false);
    assert!(timed[0].measurement.versus_best.is_some_and(|ratio| (ratio - 1.5).abs() < 1e-3));
}

#[test]
fn a_lucky_pass_does_not_become_a_label() {
    let lucky = Kernel("lucky", 3.0);
    let timed = scripted(disturbed(lucky, FIRST_PASS, 0.5)).measure(&[lucky, Kernel("other", 5.0)], true);
    let measurement = &timed[0].measurement;
    assert!((measurement.versus_default.unwrap() - lucky.1 / DEFAULT.1).abs() < 1e-3);
    assert!(measurement.timings.iter().all(|time| *time > Duration::from_millis(2)), "{measurement:?}");
}

#[test]
fn a_clearly_slow_candidate_gets_one_run() {
    let slow = Kernel("slow", 100.0);
    for collecting in [false, true] {
        let mut clock = scripted(steady);
        let timed = clock.measure(&[slow], collecting);
        assert_eq!(clock.runs_of(slow), 1);
        assert!((timed[0].measurement.versus_default.unwrap() - slow.1 / DEFAULT.1).abs() < 1e-3);
    }
}

#[test]
fn a_stall_in_its_first_run_does_not_cost_a_candidate_its_win() {
    let fast = Kernel("fast", 1.5);
    assert_eq!(scripted(disturbed(fast, 0..1, 8.0)).winner(&[fast]), Some(fast));
}

#[test]
fn a_drifting_machine_does_not_change_the_winner() {
    let fast = Kernel("fast", 1.6);
    // The drift from one candidate to the next is larger than what separates them.
    let mut candidates = [fast, Kernel("second", 1.68), Kernel("third", 1.7), Kernel("fourth", 1.72)];
    for drift in [0.99f64, 1.01] {
        for _ in 0..candidates.len() {
            candidates.rotate_left(1);
            let winner = scripted(|run| drift.powi(run.all as i32)).winner(&candidates);
            assert_eq!(winner, Some(fast), "{drift} over {candidates:?}");
        }
    }
}

#[test]
fn a_batch_is_timed_again_if_the_machine_has_changed_its_speed() {
    let candidate = Kernel("candidate", 3.0);
    let mut has_recovered = false;
    let mut clock = scripted(|run| {
        has_recovered |= run.kernel == REFERENCE && run.own > 0;
        if has_recovered { 1.0 } else { 2.0 }
    });
    let latency = clock.measure(&[candidate], false)[0].measurement.latency().unwrap();
    assert!((latency.as_secs_f64() * 1e3 - candidate.1).abs() < 1e-3, "{latency:?}");
}

#[test]
fn a_challenger_that_fails_against_the_best_is_a_failure() {
    let fast = Kernel("fast", 1.2);
    let timed = scripted(disturbed(fast, FIRST_PASS_AGAINST_BEST, f64::INFINITY)).measure(&[fast], false);
    assert_eq!(winner(&timed), None);
    assert!(timed[0].measurement.failure.is_some());
}
