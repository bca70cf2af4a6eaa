//! Applying rules to terms, where shapes play no part.

use foresee_rewrite::rules::{Op, Rule, Term, Window, operators, parts};
use std::collections::HashMap;

/// The term that each variable of a pattern stands for.
type Bindings<'a> = Vec<(u8, &'a Term)>;

/// Whether the operators agree, which is quick to tell and rules out nearly all.
pub(super) fn resembles(pattern: &Term, term: &Term) -> bool {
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
            // With `swapped` at 1, `at ^ swapped` takes the two operands in the other order.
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

/// `term` with a centred window in each convolution and pool.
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
pub(super) struct Substitutions(HashMap<Op, Vec<[Vec<Term>; 2]>>);

impl Substitutions {
    pub fn add(&mut self, rule: &Rule) {
        // What holds under any window holds under a centred one.
        let centred = Some(Rule { sides: rule.sides.clone().map(|side| side.iter().map(centred).collect()) });
        for (from, to) in
            std::iter::once(rule).chain(centred.iter().filter(|it| *it != rule)).flat_map(Rule::directions)
        {
            // A substitution that grows a graph much is met from its other end, at a fraction of the cost.
            if let Term::Apply(op, _) = from[0]
                && operators(to).count() <= operators(from).count() + 1
            {
                self.0.entry(op).or_default().push([from.to_vec(), to.to_vec()]);
            }
        }
    }

    /// What one application of a rule, anywhere in `graph`, makes of it.
    pub fn apply_to(&self, graph: &[Term]) -> Vec<Vec<Term>> {
        let parts = parts(graph);
        let mut results = Vec::new();
        for &part in &parts {
            let Term::Apply(op, _) = part else { continue };
            for [from, to] in self.0.get(op).into_iter().flatten().filter(|[from, _]| resembles(&from[0], part)) {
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
