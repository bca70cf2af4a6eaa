//! Finding rules: enumerate, fingerprint, test, prune and prove.

use super::enumerate::{Domain, Graph, MAX_OPERATORS};
use super::error::RulesError;
use super::prover::Prover;
use super::prune::{Class, connect};
use super::rename::renamed;
use foresee_rewrite::rules::Rule;
use rand::Rng;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// The keys of millions of sets would fill the memory, and most are repeats.
const RENAMED_AT_ONCE: usize = 1 << 16;

/// What is left after each stage. A set of n equal graphs counts as n - 1 pairs.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// The graphs that were enumerated.
    pub graphs: usize,
    /// Pairs with equal outputs on integers.
    pub fingerprinted: usize,
    /// Pairs that agree on random floats too.
    pub tested: usize,
    /// Pairs that are not another with its inputs renamed.
    pub renamed: usize,
    /// Pairs that do not follow from a smaller one.
    pub pruned: usize,
    /// Rules that hold at other shapes too, and that Z3 proves.
    pub proved: usize,
}

/// The graphs of one fingerprint, parted where their outputs on floats differ.
fn tested(domain: &Domain, graphs: &[(u64, Graph)]) -> Vec<Vec<Graph>> {
    let inputs = domain.draw(|rng| rng.random_range(-1.0..1.0), graphs[0].0);
    // One draw gives a single number only one sign.
    let mut mirrored = inputs.clone();
    mirrored.iter_mut().flat_map(|input| &mut input.elements).for_each(|element| *element *= -1.3);
    let mut sets: Vec<(Vec<_>, Vec<Graph>)> = Vec::new();
    for (_, graph) in graphs {
        let outputs = [domain.outputs(graph, &inputs), domain.outputs(graph, &mirrored)].concat();
        let is_same =
            |known: &[_]| known.len() == outputs.len() && outputs.iter().zip(known).all(|(a, b)| a.is_close_to(b));
        match sets.iter_mut().find(|set| is_same(&set.0)) {
            Some(set) => set.1.push(*graph),
            None => sets.push((outputs, vec![*graph])),
        }
    }
    sets.into_iter().map(|set| set.1).filter(|set| set.len() > 1).collect()
}

/// The proved rules between graphs of up to `operators` operators. `progress` hears of the counts as they grow.
pub fn generate(
    operators: usize,
    prover: &mut Prover,
    progress: &mut dyn FnMut(&Counts),
) -> Result<(Vec<Rule>, Counts), RulesError> {
    if !(1..=MAX_OPERATORS).contains(&operators) {
        return Err(RulesError::OperatorCount { most: MAX_OPERATORS });
    }
    let mut counts = Counts::default();
    let mut classes = Vec::<Class>::new();
    for domain in Domain::both() {
        let graphs = domain.enumerate(operators);
        let alike: Vec<_> = graphs.chunk_by(|a, b| a.0 == b.0).filter(|set| set.len() > 1).collect();
        counts.graphs += graphs.len();
        counts.fingerprinted += alike.iter().map(|set| set.len() - 1).sum::<usize>();
        progress(&counts);
        let sets: Vec<Vec<Graph>> = alike.par_iter().flat_map_iter(|set| tested(&domain, set)).collect();
        counts.tested += sets.iter().map(|set| set.len() - 1).sum::<usize>();
        let mut distinct = BTreeMap::new();
        for wave in sets.chunks(RENAMED_AT_ONCE) {
            let key = |set: &Vec<Graph>| {
                let smallest = set.iter().take_while(|graph| graph.operators == set[0].operators);
                (smallest.map(|graph| renamed(&[&domain.terms(graph)])).min(), set.len())
            };
            for (key, set) in wave.par_iter().map(key).collect::<Vec<_>>().into_iter().zip(wave) {
                distinct.entry(key).or_insert(set);
            }
        }
        counts.renamed += distinct.values().map(|set| set.len() - 1).sum::<usize>();
        classes
            .extend(distinct.into_values().map(|set| set.iter().map(|it| (it.operators, domain.terms(it))).collect()));
        progress(&counts);
    }
    let candidates = connect(&classes, operators as u8);
    let mut rules = Vec::new();
    counts.pruned = candidates.len();
    for rule in candidates {
        if prover.verifies(&rule)? {
            rules.push(rule);
        }
        counts.proved = rules.len();
        progress(&counts);
    }
    Ok((rules, counts))
}
