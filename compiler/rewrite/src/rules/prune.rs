//! From sets of equal graphs to the few rules that connect them.

use super::term::{Op, Rule, Sort, Term, Window, operators, parts, variables};
use rayon::prelude::*;
use std::collections::HashMap;

/// Graphs with equal outputs, each with its number of operators, the smallest first.
pub(super) type Class = Vec<(u8, Vec<Term>)>;

fn anonymous(term: &Term) -> Term {
    term.replaced(&|part| {
        let Term::Variable(letter) = part else { return None };
        Sort::of(*letter).map(|sort| Term::Variable(sort.letters()[0]))
    })
}

/// The variables of `term` in an order that does not depend on their names, but for ties.
fn meet_variables(term: &Term, met: &mut Vec<u8>) {
    match term {
        Term::Variable(letter) => met.extend((!met.contains(letter)).then_some(letter)),
        Term::Apply(op, operands) => {
            let mut operands: Vec<&Term> = operands.iter().collect();
            if op.commutes() {
                operands.sort_by_cached_key(|operand| anonymous(operand));
            }
            operands.into_iter().for_each(|operand| meet_variables(operand, met));
        }
    }
}

/// `graphs` with their variables named in the order in which they are met.
pub(super) fn renamed(graphs: &[&[Term]]) -> Vec<Vec<Term>> {
    let mut order: Vec<usize> = (0..graphs[0].len()).collect();
    order.sort_by_cached_key(|&output| graphs.iter().map(|graph| anonymous(&graph[output])).collect::<Vec<_>>());
    let mut met = Vec::new();
    graphs.iter().for_each(|graph| order.iter().for_each(|&output| meet_variables(&graph[output], &mut met)));
    let rename = |part: &Term| {
        let Term::Variable(letter) = part else { return None };
        let sort = Sort::of(*letter)?;
        let position = met.iter().filter(|&&it| Sort::of(it) == Some(sort)).position(|it| it == letter)?;
        Some(Term::Variable(sort.letters()[position]))
    };
    graphs.iter().map(|graph| order.iter().map(|&output| graph[output].replaced(&rename)).collect()).collect()
}

type Bindings<'a> = Vec<(u8, &'a Term)>;

/// Whether the operators agree, which is quick to tell and rules out nearly all.
fn resembles(pattern: &Term, term: &Term) -> bool {
    match (pattern, term) {
        (Term::Variable(_), _) => true,
        (Term::Apply(wanted, patterns), Term::Apply(op, operands)) if wanted == op => (0..=usize::from(op.commutes()))
            .any(|swapped| {
                patterns.iter().enumerate().all(|(at, pattern)| resembles(pattern, &operands[at ^ swapped]))
            }),
        _ => false,
    }
}

/// Every way in which `bindings` can be extended so that `pattern` is `term`.
fn unify<'a>(pattern: &Term, term: &'a Term, mut bindings: Bindings<'a>) -> Vec<Bindings<'a>> {
    match (pattern, term) {
        (Term::Variable(letter), _) => {
            let bound = bindings.iter().find(|it| it.0 == *letter).map(|it| it.1);
            bindings.extend(bound.is_none().then_some((*letter, term)));
            Vec::from_iter(bound.is_none_or(|bound| bound == term).then_some(bindings))
        }
        (Term::Apply(wanted, patterns), Term::Apply(op, operands)) if wanted == op => {
            let in_order = |swapped: usize| {
                (0..patterns.len()).fold(vec![bindings.clone()], |ways, at| {
                    ways.into_iter().flat_map(|way| unify(&patterns[at], &operands[at ^ swapped], way)).collect()
                })
            };
            (0..=usize::from(op.commutes())).flat_map(in_order).collect()
        }
        _ => Vec::new(),
    }
}

fn centred(term: &Term) -> Term {
    let Term::Apply(op, operands) = term else { return term.clone() };
    let op = match op {
        Op::Conv(_) => Op::Conv(Window::Same),
        Op::Grouped(_) => Op::Grouped(Window::Same),
        Op::Average(_) => Op::Average(Window::Same),
        Op::Maximum(_) => Op::Maximum(Window::Same),
        _ => *op,
    };
    Term::sorted(op, operands.iter().map(centred).collect())
}

/// The directions of the rules so far, by the operator of their first output.
#[derive(Default)]
struct Steps(HashMap<Op, Vec<[Vec<Term>; 2]>>);

impl Steps {
    fn add(&mut self, rule: &Rule) {
        // What holds under any window holds under a centred one.
        let centred = Some(Rule { sides: rule.sides.clone().map(|side| side.iter().map(centred).collect()) });
        for (from, to) in
            std::iter::once(rule).chain(centred.iter().filter(|it| *it != rule)).flat_map(Rule::directions)
        {
            // A step that grows a graph much is met from its other end, at a fraction of the cost.
            if let Term::Apply(op, _) = from[0]
                && operators(to).count() <= operators(from).count() + 1
            {
                self.0.entry(op).or_default().push([from.to_vec(), to.to_vec()]);
            }
        }
    }

    /// What one application of a rule, anywhere in `graph`, makes of it.
    fn from(&self, graph: &[Term]) -> Vec<Vec<Term>> {
        let parts = parts(graph);
        let mut results = Vec::new();
        for &part in &parts {
            let Term::Apply(op, _) = part else { continue };
            for [from, to] in self.0.get(op).into_iter().flatten().filter(|step| resembles(&step[0][0], part)) {
                let mut ways: Vec<_> =
                    unify(&from[0], part, Vec::new()).into_iter().map(|it| (vec![part], it)).collect();
                for pattern in &from[1..] {
                    let pairs = ways.iter().flat_map(|way| parts.iter().map(move |&other| (way, other)));
                    ways = (pairs.flat_map(|((roots, bindings), other)| {
                        let found = unify(pattern, other, bindings.clone()).into_iter();
                        found.map(move |bindings| ([roots, &[other][..]].concat(), bindings))
                    }))
                    .collect();
                }
                for (roots, bindings) in ways {
                    let bound =
                        |it: &Term| bindings.iter().find(|pair| *it == Term::Variable(pair.0)).map(|it| it.1.clone());
                    let new = |it: &Term| roots.iter().position(|root| *root == it).map(|at| to[at].replaced(&bound));
                    results.push(graph.iter().map(|output| output.replaced(&new)).collect());
                }
            }
        }
        results
    }
}

/// Which members of a class are joined by a chain of members. A link of a chain is one step, or a step from each end to
/// the same graph.
struct Links<'a> {
    class: &'a [(u8, Vec<Term>)],
    /// For each graph, the first member that was it or led to it.
    reached: HashMap<Vec<Term>, usize>,
    /// For each member, an earlier one that it is joined to, or itself.
    elders: Vec<usize>,
}

impl<'a> Links<'a> {
    fn new(class: &'a [(u8, Vec<Term>)], steps: &Steps) -> Self {
        let reached = class.iter().map(|member| member.1.clone()).zip(0..).collect();
        let mut links = Self { class, reached, elders: (0..class.len()).collect() };
        links.add(steps);
        links
    }

    fn eldest(&self, mut member: usize) -> usize {
        while self.elders[member] != member {
            member = self.elders[member];
        }
        member
    }

    fn add(&mut self, steps: &Steps) {
        for (member, (_, graph)) in self.class.iter().enumerate() {
            for result in steps.from(graph) {
                let other = *self.reached.entry(result).or_insert(member);
                let one = self.eldest(member);
                let other = self.eldest(other);
                self.elders[one.max(other)] = one.min(other);
            }
        }
    }

    fn is_stranger(&self, member: usize) -> bool {
        member > 0 && self.elders[member] == member
    }
}

/// A pair that differs only inside a common subgraph, or only after one, is a smaller or more general rule applied in that
/// place. So pairs are taken from the smallest and most general, and one is kept if the rules before it do not join it.
pub(super) fn connect(classes: &[Class], limit: u8) -> Vec<Rule> {
    let mut steps = Steps::default();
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
        for wave in grown.chunks(256) {
            let linked: Vec<Links<'_>> = wave.par_iter().map(|class| Links::new(class, &steps)).collect();
            let mut recent = Steps::default();
            for mut links in linked {
                let class = links.class;
                if (0..class.len()).any(|member| links.is_stranger(member)) {
                    links.add(&recent);
                }
                for member in 0..class.len() {
                    if !links.is_stranger(member) {
                        continue;
                    }
                    let rule = Rule { sides: renamed(&[&class[0].1, &class[member].1]).try_into().unwrap_or_default() };
                    if rule.directions().next().is_some() {
                        let mut own = Steps::default();
                        [&mut steps, &mut recent, &mut own].into_iter().for_each(|steps| steps.add(&rule));
                        links.add(&own);
                        rules.push(rule);
                    }
                }
            }
        }
    }
    // A rule on few inputs may be a case of a larger one that came later.
    let is_case = |rule: &Rule| {
        let mut others = Steps::default();
        let kin = rules.iter().filter(|it| *it != rule && it.sides[0].len() == rule.sides[0].len());
        kin.filter(|it| it.sides.iter().any(|side| rule.sides.iter().any(|own| resembles(&side[0], &own[0]))))
            .for_each(|it| others.add(it));
        rule.directions().any(|(from, to)| others.from(from).iter().any(|result| result == to))
    };
    rules.par_iter().filter(|rule| !is_case(rule)).cloned().collect()
}
