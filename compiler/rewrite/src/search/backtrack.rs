//! TASO's cost-based backtracking, inside one region.

use super::arena::{Arena, moved};
use super::estimate::{Estimator, work};
use super::matching::{Substitution, apply};
use super::node::{Id, Operator};
use crate::rules::listed;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::time::Instant;

/// The most graphs whose neighbours are tried.
const EXPANSIONS: usize = 120;
/// The most graphs that are expanded after the last gain.
const PATIENCE: usize = 40;
/// Many graphs differ only in the order of their sums, and so many of one price are enough.
const TWINS: usize = 3;
/// Prices count as one for that if they fall into the same of so many parts of the region's.
const TWIN_LEVELS: f64 = 2e3;
/// A graph counts as a gain, and renews the patience, if it costs less than this share of the best.
const PROGRESS: f64 = 0.998;
/// A graph with this many times the multiply-adds of the first is not priced.
const MAX_WORK: f64 = 4.5;
/// A gain below this share of a region's price is within the error of the prices.
pub(super) const LEAST_GAIN: f64 = 0.015;
/// What each move must gain, as a share of the region's price.
const MOVE_COST: f64 = 0.004;
/// Merging siblings gains less than the prices' errors, so a graph with a share fewer anchors gets this times that
/// share of its region's price as credit.
const MERGE_CREDIT: f64 = 0.14;
/// The graphs that are tried in the whole network, which is lowered and priced anew for each.
const FINALISTS: usize = 3;
/// Finalists are of different prices, in so many parts of the region's. Within one part the fewest moves win.
const FINALIST_LEVELS: f64 = 300.0;

/// A graph that is cheaper than its region, and the moves that made it.
#[derive(Clone)]
pub(super) struct Finalist {
    pub roots: Vec<Id>,
    pub moves: Vec<String>,
    /// The seconds that were taken off its price for having fewer anchors.
    pub credit: f64,
}

/// What a move replaces with what, and the rule behind it, unless it only changes a layout.
type Move<'a> = (Vec<(Id, Id)>, Option<&'a Substitution<'a>>);

fn moves<'a>(arena: &mut Arena, nodes: &[Id], substitutions: &'a [Substitution<'a>]) -> Vec<Move<'a>> {
    let is_site = |id: &Id| !arena[*id].is_constant && !matches!(arena[*id].operator, Operator::Leaf(_));
    let sites: Vec<Id> = nodes.iter().copied().filter(is_site).collect();
    let mut moves: Vec<Move<'a>> = Vec::new();
    for &id in &sites {
        let other = match arena[id].operator {
            Operator::MatMul { flipped } => Operator::MatMul { flipped: !flipped },
            Operator::Conv { geometry, flipped } => Operator::Conv { geometry, flipped: !flipped },
            _ => continue,
        };
        moves.extend(arena.make(other, &arena[id].inputs.clone()).map(|new| (vec![(id, new)], None)));
    }
    for substitution in substitutions {
        moves.extend(apply(arena, &sites, substitution).into_iter().map(|replaced| (replaced, Some(substitution))));
    }
    moves
}

fn describe(arena: &Arena, (replaced, substitution): &Move<'_>) -> String {
    match (substitution, arena[replaced[0].0].operator) {
        (Some(substitution), _) => format!("{} => {}", listed(substitution.from), listed(substitution.to)),
        (None, Operator::MatMul { .. }) => "layout: a product changes between rows first and columns first".into(),
        (None, _) => "layout: a convolution changes between channels last and channels first".into(),
    }
}

/// The price of the graph `start`, and the cheapest graphs that the search reaches from it. A graph is kept for
/// expanding if it costs less than `alpha` times the best so far.
pub(super) fn backtrack(
    arena: &mut Arena,
    start: &[Id],
    substitutions: &[Substitution<'_>],
    estimator: &mut Estimator<'_>,
    alpha: f64,
    deadline: Instant,
) -> (f64, Vec<Finalist>) {
    let layouts: Vec<_> = start.iter().map(|&root| arena[root].layout).collect();
    let nodes = arena.reach(start);
    let first = estimator.of(arena, &nodes, start, &layouts);
    let most_work = MAX_WORK * work(arena, &nodes);
    let anchors = |arena: &Arena, nodes: &[Id]| {
        nodes.iter().filter(|&&id| arena[id].operator.is_anchor() && !arena[id].is_constant).count() as f64
    };
    // Merging adds concatenations and slices, so a graph may grow, and a small one by more than its own size.
    let most_nodes = 2 * nodes.len() + 16;
    let first_anchors = anchors(arena, &nodes).max(1.0);
    let mut graphs = vec![(first, Finalist { roots: start.to_vec(), moves: Vec::new(), credit: 0.0 })];
    // The bits of positive floats sort as the floats do.
    let mut queue = BinaryHeap::from([Reverse((first.to_bits(), nodes.len(), 0))]);
    let mut seen = HashSet::from([start.to_vec()]);
    let mut twins = HashMap::<i64, usize>::new();
    let mut best = first;
    let mut expanded = 0;
    let mut last_gain = 0;
    while let Some(Reverse((_, _, number))) = queue.pop() {
        let (price, graph) = graphs[number].clone();
        if price > alpha * best || expanded >= EXPANSIONS.min(last_gain + PATIENCE) {
            break;
        }
        if *twins.entry((price / first * TWIN_LEVELS) as i64).and_modify(|count| *count += 1).or_default() >= TWINS {
            continue;
        }
        expanded += 1;
        let nodes = arena.reach(&graph.roots);
        for next in moves(arena, &nodes, substitutions) {
            let roots = arena.substitute(&nodes, &next.0).map(|changed| moved(&graph.roots, &changed));
            let Some(roots) = roots.filter(|roots| Instant::now() < deadline && seen.insert(roots.clone())) else {
                continue;
            };
            let nodes = arena.reach(&roots);
            if nodes.len() > most_nodes || work(arena, &nodes) > most_work {
                continue;
            }
            let price = estimator.of(arena, &nodes, &roots, &layouts);
            let credit =
                MERGE_CREDIT * price.min(first) * (1.0 - anchors(arena, &nodes).max(1.0) / first_anchors).max(0.0);
            let price = price - credit;
            if price < PROGRESS * best {
                best = price;
                last_gain = expanded;
            }
            if price < alpha * best {
                queue.push(Reverse((price.to_bits(), nodes.len(), graphs.len())));
                graphs.push((
                    price,
                    Finalist { roots, credit, moves: [&graph.moves[..], &[describe(arena, &next)]].concat() },
                ));
            }
        }
    }
    // Among thousands of graphs some are cheap only by the prices' errors, and a long chain of moves is likelier to be
    // one.
    graphs.iter_mut().for_each(|(price, graph)| *price += MOVE_COST * first * graph.moves.len() as f64);
    graphs.retain(|graph| graph.0 < (1.0 - LEAST_GAIN) * first);
    graphs.sort_by_key(|(price, graph)| ((price / first * FINALIST_LEVELS) as i64, graph.moves.len()));
    graphs.dedup_by_key(|(price, _)| (*price / first * FINALIST_LEVELS) as i64);
    (first, graphs.into_iter().take(FINALISTS).map(|graph| graph.1).collect())
}
