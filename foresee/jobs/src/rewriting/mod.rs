//! Rewriting a network's graph: search by prices, measure the winner, and keep it if it is faster.

mod confirm;
mod evidence;
mod price_model;
mod prices;
mod tuning;

pub use price_model::{PriceErrors, PriceModel};
pub use tuning::tune_rewritten;

use self::confirm::{Judge, Race};
use self::prices::TaskPrices;
use crate::locate::open_dataset;
use crate::{CommandFiles, Error, Event, Target};
use foresee_graph::operators::Model;
use foresee_graph::{Bindings, Network};
use foresee_measure::{Measurer, Scratch};
use foresee_program::{Machine, Tensor};
use foresee_rewrite::rules::{Rule, SHIPPED};
use foresee_rewrite::{Applied, Prices, SearchOptions, search};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

const PRICES: &str = include_str!("../../../../pretrained/prices.json");
/// A rewritten network must take at most this share of the original's time, or noise alone would have it kept.
const FASTER: f64 = 0.99;
/// The two searches, each with its share of the time for confirming. The second finds fewer tasks that are new.
const SEARCHES: [(&str, f64); 2] = [("searching by predicted prices", 0.7), ("searching with what was measured", 0.3)];
/// Stands for a longer time, which could overflow an `Instant`. It is half a year.
const MAX_TIME: Duration = Duration::from_secs(1 << 24);

/// What `network` is predicted to take on `machine` once it is tuned.
pub(crate) fn predicted_seconds(network: &Network, machine: &Machine) -> Result<f64, Error> {
    Ok(TaskPrices::new(&PriceModel::from_json(PRICES)?, &crate::pretrained()?, machine).of_network(network))
}

/// How to rewrite.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RewriteOptions {
    /// α, and the time for searching. There are two searches, the second with what measuring the first one's winner
    /// showed.
    pub search: SearchOptions,
    /// The time for tuning the tasks in which the winner differs, to confirm it.
    pub confirm_time: Duration,
    /// Earlier output folders or datasets, whose records on this machine replace predictions.
    pub experience: Vec<PathBuf>,
    /// Inputs that become constants, as in [`Bindings`].
    pub constants: BTreeMap<String, Tensor>,
    /// Keeps the first search's winner even if it measures no faster.
    pub force: bool,
    /// Which CPU threads and vectors to measure with.
    pub target: Target,
    /// Seeds the tuning.
    pub seed: u64,
}

impl Default for RewriteOptions {
    fn default() -> Self {
        let search = SearchOptions::default();
        let confirm_time = Duration::from_secs(40);
        let target = Target::default();
        Self { search, confirm_time, experience: Vec::new(), constants: BTreeMap::new(), force: false, target, seed: 0 }
    }
}

/// What rewriting achieved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RewriteReport {
    /// The rules and layouts that the result has; none if it is the original.
    pub applied: Vec<Applied>,
    /// The rules and layouts that the first search chose, by prediction.
    pub proposed: Vec<Applied>,
    /// The original's measured latency, after a short tuning of the tasks that would change.
    pub before_ms: f64,
    /// The result's latency, timed in turns with the original.
    pub after_ms: f64,
    /// The original's predicted latency once tuned.
    pub predicted_before_ms: f64,
    /// The predicted latency of the first search's winner.
    pub predicted_after_ms: f64,
    /// The relative distance between the two's outputs on random inputs.
    pub error: f64,
    /// The time spent on searching.
    pub search_seconds: f64,
    /// The time that it all took.
    pub seconds: f64,
}

/// Rewrites an ONNX file or a built-in network, and writes the result to the ONNX file `output` with its dimensions
/// fixed. Setting `stop` ends the searches and the tuning early.
pub fn rewrite(
    network: &str,
    dims: &BTreeMap<String, i64>,
    output: &Path,
    options: &RewriteOptions,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<RewriteReport, Error> {
    let started = Instant::now();
    let mut bindings = Bindings::from(dims.clone());
    bindings.constants = options.constants.clone();
    let model = Model::open(network, &bindings)?;
    CommandFiles::default().reads_all(model.files()?).reads_all(&options.experience).writes_file(output).check()?;
    let records = Scratch::new()?;
    let (model, outcome) = choose(model, options, records.path(), true, stop, report)?;
    model.save(output)?;
    Ok(RewriteReport { seconds: started.elapsed().as_secs_f64(), ..outcome })
}

/// The faster of `model` and what the search makes of it. Measurements go into a dataset at `records`. An original that
/// stays for lack of a rival is timed only if `always_time`.
fn choose(
    model: Model,
    options: &RewriteOptions,
    records: &Path,
    always_time: bool,
    stop: &AtomicBool,
    report: &mut dyn FnMut(Event),
) -> Result<(Model, RewriteReport), Error> {
    if options.target.api.is_some() {
        return Err(Error::Request("rewriting has prices only for CPUs".into()));
    }
    let original = model.clone().into_network()?;
    original.notices.iter().for_each(|notice| report(Event::Notice(notice.clone())));
    original.check_weights()?;
    let measurer = options.target.measurer(options.seed)?;
    let bundle = crate::pretrained()?;
    let price_model = PriceModel::from_json(PRICES)?;
    let machine = measurer.machine().clone();
    let mut prices = TaskPrices::new(&price_model, &bundle, &machine);
    for path in &options.experience {
        if prices.learn_from(&open_dataset(path)?) == 0 {
            report(Event::Notice(format!("{} has tuned no task on this machine", path.display())));
        }
    }
    let mut judge = Judge::new(measurer, bundle.clone(), records, options.seed, stop)?;
    let rules = Rule::read_all(SHIPPED)?;
    let mut each = options.search;
    let mut outcome = RewriteReport::default();
    each.time /= 2;
    if original.has_other_floats() {
        report(Event::Notice("only float32 networks are rewritten, so this one stays as it is".into()));
        each.time = Duration::ZERO;
    }

    let mut rivals = Vec::new();
    for (stage, share) in SEARCHES {
        report(Event::Stage(stage.into()));
        let searching = Instant::now();
        let found = search(&model, &rules, &prices, each, stop)?;
        outcome.search_seconds += searching.elapsed().as_secs_f64();
        if rivals.is_empty() {
            outcome.predicted_before_ms = found.before * 1e3;
            outcome.predicted_after_ms = found.after * 1e3;
            outcome.proposed = found.applied.clone();
        }
        if found.applied.is_empty() {
            break;
        }
        report(Event::Stage("tuning the tasks that differ".into()));
        let network = found.model.clone().into_network()?;
        let time = if options.force { options.confirm_time } else { options.confirm_time.mul_f64(share) };
        judge.measure(&original, &network, time.min(MAX_TIME), &mut prices)?;
        rivals.push((found, network));
        each.hopeful = false;
        if options.force {
            break;
        }
    }
    let winner = rivals.into_iter().min_by(|a, b| prices.of_network(&a.1).total_cmp(&prices.of_network(&b.1)));
    if winner.is_none() && !always_time {
        return Ok((model, outcome));
    }
    report(Event::Building);
    let race @ Race { before, after, error } = judge.race(&original, winner.as_ref().map(|winner| &winner.1))?;
    outcome.before_ms = before.as_secs_f64() * 1e3;
    outcome.after_ms = before.as_secs_f64() * 1e3;
    let Some((found, _)) = winner else { return Ok((model, outcome)) };
    let fault = match race.agrees() {
        true if options.force || after <= before.mul_f64(FASTER) => {
            let after_ms = after.as_secs_f64() * 1e3;
            return Ok((found.model, RewriteReport { applied: found.applied, after_ms, error, ..outcome }));
        }
        true => format!("takes {after:.2?} against {before:.2?}"),
        false => format!("differs from the original by {error:.1e} on random inputs"),
    };
    report(Event::Notice(format!("the rewritten network {fault}, so the original stays")));
    Ok((model, outcome))
}
