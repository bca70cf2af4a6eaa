//! Whole networks at a few points of a warm run, timed in turns with the best known.

use super::judge::{Verdict, median};
use super::trace::Trace;
use foresee_graph::Network;
use foresee_jobs::parts::build_library;
use foresee_jobs::{Error, Event, TuneOptions, TunedNetwork, tune};
use foresee_measure::{LocalMeasurer, Scratch};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Instant;

const LEAST_TURNS: usize = 5;

/// Each figure but the times is a library's latency over that of the best known, as the median of turns.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Libraries {
    /// The library of the fastest kernels that any run found.
    pub best_known_ms: f64,
    /// The library of the default schedules.
    pub untuned: f64,
    /// The library of `tune --trials 0`.
    pub no_trials: f64,
    /// The library of the warm run, had it been given only `early_seconds` with its final build.
    pub early: f64,
    /// A third of the study's time.
    pub early_seconds: f64,
}

/// The best known library stays in `folder`, and the others are temporary.
pub(super) fn time(
    network: &Network,
    folder: &Path,
    mut options: TuneOptions,
    warm: &Trace,
    verdict: &Verdict,
    measurer: &mut LocalMeasurer,
    report: &mut dyn FnMut(Event),
) -> Result<Libraries, Error> {
    let scratch = Scratch::new()?;
    let best = folder.join("best-known");
    let [untuned, early, no_trials] = ["untuned", "early", "no-trials"].map(|name| scratch.path().join(name));
    let time = options.time.unwrap_or_default();
    options.trials = Some(0);
    let guessed = tune(network, &no_trials, &options, &false.into(), report)?;
    let early_seconds = time.as_secs_f64() / 3.0;
    for (out, schedules) in [
        (&best, verdict.best_known()),
        (&untuned, verdict.schedules(warm, -1.0)),
        (&early, verdict.schedules(warm, early_seconds - guessed.time.build)),
    ] {
        build_library(network, schedules, out, measurer, report)?;
    }

    let mut libraries = Vec::new();
    for out in [&best, &untuned, &early, &no_trials] {
        libraries.push(TunedNetwork::open(out, None)?);
    }
    let started = Instant::now();
    let mut turns = Vec::new();
    while turns.len() < LEAST_TURNS || started.elapsed() < time / 6 {
        let turn = libraries.iter_mut().map(|library| Ok(library.bench(1)?[0].as_secs_f64().max(1e-9) * 1e3));
        turns.push(turn.collect::<Result<Vec<f64>, Error>>()?);
    }
    let over_turns = |of: &dyn Fn(&Vec<f64>) -> f64| median(&turns.iter().map(of).collect::<Vec<_>>()).unwrap_or(0.0);
    let [untuned, early, no_trials] = [1, 2, 3].map(|n| over_turns(&|turn| turn[n] / turn[0]));
    Ok(Libraries { best_known_ms: over_turns(&|turn| turn[0]), untuned, no_trials, early, early_seconds })
}
