//! From sets of equal graphs to the few rules that connect them.

use super::rename::renamed;
use super::unify::{Substitutions, resembles};
use foresee_rewrite::rules::{Rule, Term, Window, operators, variables};
use rayon::prelude::*;
use std::collections::HashMap;

/// So many classes are linked in parallel by the rules so far. Rules found among them are then tried one class at a
/// time.
const LINKED_AT_ONCE: usize = 256;

/// Graphs with equal outputs, each with its number of operators, the smallest first.
pub(super) type Class = Vec<(u8, Vec<Term>)>;

/// Which members of a class are joined by a chain of members. A link of a chain is one substitution, or one from each
/// end to the same graph.
struct Links<'a> {
    class: &'a [(u8, Vec<Term>)],
    /// For each graph, the first member that was it or led to it.
    reached: HashMap<Vec<Term>, usize>,
    /// For each member, an earlier one that it is joined to, or itself.
    parents: Vec<usize>,
}

impl<'a> Links<'a> {
    fn new(class: &'a [(u8, Vec<Term>)], substitutions: &Substitutions) -> Self {
        let reached = class.iter().map(|member| member.1.clone()).zip(0..).collect();
        let mut links = Self { class, reached, parents: (0..class.len()).collect() };
        links.add(substitutions);
        links
    }

    fn root(&self, mut member: usize) -> usize {
        while self.parents[member] != member {
            member = self.parents[member];
        }
        member
    }

    fn add(&mut self, substitutions: &Substitutions) {
        for (member, (_, graph)) in self.class.iter().enumerate() {
            for result in substitutions.apply_to(graph) {
                let other = *self.reached.entry(result).or_insert(member);
                let one = self.root(member);
                let other = self.root(other);
                self.parents[one.max(other)] = one.min(other);
            }
        }
    }

    /// Whether nothing joins `member` to an earlier one.
    fn is_unjoined(&self, member: usize) -> bool {
        member > 0 && self.parents[member] == member
    }
}

/// The rules that join the members of each class, as far as those have at most `limit` operators.
///
/// A pair that differs only inside a common subgraph, or only after one, is a smaller or more general rule applied in
/// that place. So pairs are taken from the smallest and most general, and one is kept if the rules before it do not
/// join it.
pub(super) fn connect(classes: &[Class], limit: u8) -> Vec<Rule> {
    let mut substitutions = Substitutions::default();
    let mut rules = Vec::new();
    let mut order: Vec<&Class> = classes.iter().collect();
    order.sort_by_cached_key(|class| {
        let centred = operators(&class[0].1).filter(|op| op.window() == Some(Window::Same)).count();
        (class[0].1.len(), class[0].0, std::cmp::Reverse(variables(&class[0].1).len()), centred)
    });
    for size in 1..=limit {
        let within = |class: &&'_ Class| class.partition_point(|member| member.0 <= size);
        let grown: Vec<_> = order.iter().map(|class| &class[..within(class)]).collect();
        let grown: Vec<_> = grown.into_iter().filter(|it| it.len() > 1 && it[it.len() - 1].0 == size).collect();
        for wave in grown.chunks(LINKED_AT_ONCE) {
            let linked: Vec<Links<'_>> = wave.par_iter().map(|class| Links::new(class, &substitutions)).collect();
            let mut recent = Substitutions::default();
            for mut links in linked {
                let class = links.class;
                if (0..class.len()).any(|member| links.is_unjoined(member)) {
                    links.add(&recent);
                }
                for member in 0..class.len() {
                    if !links.is_unjoined(member) {
                        continue;
                    }
                    let rule = Rule { sides: renamed(&[&class[0].1, &class[member].1]).try_into().unwrap_or_default() };
                    if rule.directions().next().is_some() {
                        let mut own = Substitutions::default();
                        [&mut substitutions, &mut recent, &mut own]
                            .into_iter()
                            .for_each(|substitutions| substitutions.add(&rule));
                        links.add(&own);
                        rules.push(rule);
                    }
                }
            }
        }
    }
    // A rule on few inputs may be a case of a larger one that came later.
    let is_case = |rule: &Rule| {
        let mut others = Substitutions::default();
        let kin = rules.iter().filter(|it| *it != rule && it.sides[0].len() == rule.sides[0].len());
        kin.filter(|it| it.sides.iter().any(|side| rule.sides.iter().any(|own| resembles(&side[0], &own[0]))))
            .for_each(|it| others.add(it));
        rule.directions().any(|(from, to)| others.apply_to(from).iter().any(|result| result == to))
    };
    rules.par_iter().filter(|rule| !is_case(rule)).cloned().collect()
}
