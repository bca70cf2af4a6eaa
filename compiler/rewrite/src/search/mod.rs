//! Rewriting a whole network, a region at a time.
//!
//! `import` and `export` go between ONNX and a graph, whose `node`s lie in an `arena`. `region` cuts a part out, and
//! `backtrack` searches it by `matching` rules, under a quick `estimate`. What it finds stays only if the whole
//! network, fused and priced task by task, gains too.

mod arena;
mod backtrack;
mod estimate;
mod export;
mod import;
mod matching;
mod node;
mod region;

use self::arena::{Arena, moved};
use self::backtrack::{Finalist, LEAST_GAIN, backtrack};
use self::estimate::{Estimator, work};
use self::import::{ModelGraph, Origin};
use self::matching::Substitution;
use self::node::{Id, Operator};
use self::region::{Readers, Region};
use crate::rules::Rule;
use crate::{Prices, RewriteError};
use foresee_graph::operators::Model;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Stands for a longer time, which could overflow an `Instant`. It is half a year.
const MAX_TIME: Duration = Duration::from_secs(1 << 24);
/// One region may take the time divided by this, so that the heaviest do not use it all.
const TIME_SHARES: u32 = 12;

/// How to search.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SearchOptions {
    /// A graph is searched on from if it costs less than this many times the best so far. At 1 the search is greedy.
    pub alpha: f64,
    /// The search ends with what it has after so long.
    pub time: Duration,
    /// Whether to merge operators even where the prices promise no gain, for measuring to decide.
    pub hopeful: bool,
}

impl Default for SearchOptions {
    fn default() -> Self {
        Self { alpha: 1.05, time: Duration::from_secs(40), hopeful: true }
    }
}

/// A rule in the direction in which it was applied, or a change of layout.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Applied {
    /// The rule's text, or what the change of layout does.
    pub rule: String,
    /// How often it was applied.
    pub count: usize,
}

/// The cheapest network that a search found.
#[non_exhaustive]
pub struct Found {
    /// The network, with its new weights folded.
    pub model: Model,
    /// What was done, in the order of first use; nothing if `model` is the original.
    pub applied: Vec<Applied>,
    /// The price of the original, in seconds.
    pub before: f64,
    /// The price of `model`, in seconds.
    pub after: f64,
}

/// What came of searching one kind of region.
struct Searched {
    arena: Arena,
    price: f64,
    finalists: Vec<Finalist>,
}

/// The region around the heaviest operator that is not `settled` yet.
fn next_region(
    ModelGraph { arena, roots, .. }: &ModelGraph,
    settled: &HashSet<u64>,
    done: &mut HashSet<Id>,
) -> Option<Region> {
    let nodes = arena.reach(roots);
    let is_seed = |&id: &Id| {
        !arena[id].is_constant
            && (arena[id].operator.is_anchor()
                || matches!(arena[id].operator, Operator::Concat(_) | Operator::Transpose))
    };
    let mut seeds: Vec<Id> = nodes.iter().copied().filter(is_seed).filter(|id| !done.contains(id)).collect();
    seeds.sort_by_cached_key(|&id| std::cmp::Reverse(work(arena, &[id]) as u64));
    let readers = Readers::new(arena, roots, &nodes);
    seeds.into_iter().find_map(|seed| {
        let region = readers.region(seed).filter(|region| !settled.contains(&region.signature));
        done.extend(region.is_none().then_some(seed));
        region
    })
}

/// `whole` with the finalist in place of `region`.
fn edited(whole: &ModelGraph, region: &Region, source: &Arena, finalist: &Finalist) -> Option<ModelGraph> {
    let mut arena = whole.arena.clone();
    let replaced = region.graft(source, &finalist.roots, &mut arena)?;
    let nodes = arena.reach(&whole.roots);
    let changed = arena.substitute(&nodes, &replaced)?;
    let mut labels = HashMap::new();
    // A leaf keeps its own name, even if another value turns out to equal it.
    let (leaves, others): (Vec<Id>, Vec<Id>) =
        nodes.iter().partition(|&&id| matches!(arena[id].operator, Operator::Leaf(_)));
    for id in leaves.into_iter().chain(others) {
        if let Some(label) = whole.labels.get(&id) {
            labels.entry(*changed.get(&id).unwrap_or(&id)).or_insert_with(|| label.clone());
        }
    }
    let roots = moved(&whole.roots, &changed);
    Some(ModelGraph { arena, roots, labels })
}

/// Applies `rules` and layouts to `model` wherever that lowers its price, until none does, time is up or `stop` is set.
pub fn search(
    model: &Model,
    rules: &[Rule],
    prices: &dyn Prices,
    options: SearchOptions,
    stop: &AtomicBool,
) -> Result<Found, RewriteError> {
    if !(1.0..=2.0).contains(&options.alpha) {
        return Err(RewriteError::Alpha);
    }
    let deadline = Instant::now() + options.time.min(MAX_TIME);
    let origin = Origin::of(model)?;
    let substitutions = Substitution::all(rules);
    let mut estimator = Estimator::new(prices);
    let before = prices.of_network(&model.clone().into_network()?);
    let price_of = |whole: &ModelGraph| export::export(&origin, whole).into_network().map(|it| prices.of_network(&it));
    let mut whole = origin.graph();
    let mut applied = Vec::<Applied>::new();
    let mut price = price_of(&whole)?;
    let mut searched = HashMap::<u64, Searched>::new();
    let mut settled = HashSet::new();
    let mut done = HashSet::new();
    while Instant::now() < deadline
        && !stop.load(Ordering::Relaxed)
        && let Some(region) = next_region(&whole, &settled, &mut done)
    {
        let Searched { arena, price: own, finalists } = searched.entry(region.signature).or_insert_with(|| {
            let mut arena = region.arena.clone();
            let end = deadline.min(Instant::now() + options.time / TIME_SHARES);
            let (price, finalists) =
                backtrack(&mut arena, &region.roots, &substitutions, &mut estimator, options.alpha, end);
            Searched { arena: if finalists.is_empty() { Arena::default() } else { arena }, price, finalists }
        });
        let better = finalists.iter().find_map(|finalist| {
            let edited = edited(&whole, &region, arena, finalist)?;
            let credit = if options.hopeful { finalist.credit } else { 0.0 };
            let lower = price_of(&edited).ok().filter(|&new| new < price - LEAST_GAIN * *own + credit)?;
            Some((edited, lower, finalist))
        });
        let Some((edited, lower, finalist)) = better else {
            settled.insert(region.signature);
            continue;
        };
        whole = edited;
        price = lower;
        for rule in &finalist.moves {
            match applied.iter_mut().find(|known| known.rule == *rule) {
                Some(known) => known.count += 1,
                None => applied.push(Applied { rule: rule.clone(), count: 1 }),
            }
        }
    }
    if applied.is_empty() {
        return Ok(Found { model: model.clone(), applied: Vec::new(), before, after: before });
    }
    let prefix = export::prefix_for(&origin);
    let model = export::export(&origin, &whole).folded(|name| name.starts_with(&prefix))?;
    Ok(Found { model, applied, before, after: price })
}
