//! A rule, and the directions in which it applies.

use super::term::{Term, listed, variables};
use std::fmt::{Display, Formatter};

/// Two graphs whose outputs are equal, in order, wherever both have shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Rule {
    /// The outputs of each graph, of which the two have equally many.
    pub sides: [Vec<Term>; 2],
}

impl Rule {
    /// The ways in which it can be applied: from a side that computes something, to one with no other variables.
    pub fn directions(&self) -> impl Iterator<Item = (&[Term], &[Term])> {
        let [left, right] = &self.sides;
        [(&left[..], &right[..]), (right, left)].into_iter().filter(|(from, to)| {
            from.iter().all(|term| matches!(term, Term::Apply(..)))
                && variables(to).iter().all(|letter| variables(from).contains(letter))
        })
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} = {}", listed(&self.sides[0]), listed(&self.sides[1]))
    }
}
