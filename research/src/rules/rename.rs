//! One naming of variables, so that graphs which differ only in their names become equal.

use foresee_rewrite::rules::{Sort, Term};

/// `term` with every variable called by the first letter of its sort.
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
