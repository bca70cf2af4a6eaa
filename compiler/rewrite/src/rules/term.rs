//! Terms: operators applied to variables.

use super::op::Op;
use std::fmt::{Display, Formatter};

/// What a variable stands for when a rule is tested, by its letter. A proof holds for any tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Sort {
    /// Rows by columns.
    Matrix,
    /// Batch, channels, height and width.
    Image,
    /// The weights of a convolution in one group.
    Kernel,
    /// The weights of a convolution in several groups.
    GroupedKernel,
    /// A single number.
    Number,
}

impl Sort {
    const ALL: [Self; 5] = [Self::Matrix, Self::Image, Self::Kernel, Self::GroupedKernel, Self::Number];

    /// The letters that name variables of this sort.
    pub fn letters(self) -> &'static [u8] {
        match self {
            Self::Matrix => b"abcd",
            Self::Image => b"xyz",
            Self::Kernel => b"klmn",
            Self::GroupedKernel => b"gh",
            Self::Number => b"st",
        }
    }

    /// The sort of the variable `letter`, if that names one.
    pub fn of(letter: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|sort| sort.letters().contains(&letter))
    }
}

/// One output of a graph, written as a tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Term {
    /// An input, by its letter.
    Variable(u8),
    /// An operator, with as many operands as it takes.
    Apply(Op, Vec<Term>),
}

impl Term {
    /// This term and all inside it, outermost first.
    fn visit<'a>(&'a self, each: &mut impl FnMut(&'a Term)) {
        each(self);
        if let Self::Apply(_, operands) = self {
            operands.iter().for_each(|operand| operand.visit(each));
        }
    }

    /// With each outermost part for which `replacement` has one replaced, and the operands of sums and products sorted.
    pub fn replaced(&self, replacement: &impl Fn(&Term) -> Option<Term>) -> Term {
        replacement(self).unwrap_or_else(|| match self {
            Self::Variable(_) => self.clone(),
            Self::Apply(op, operands) => {
                Self::sorted(*op, operands.iter().map(|it| it.replaced(replacement)).collect())
            }
        })
    }

    /// `op` on `operands`, which are sorted if their order does not matter, so that equal terms compare equal.
    pub fn sorted(op: Op, mut operands: Vec<Term>) -> Term {
        if op.commutes() {
            operands.sort();
        }
        Self::Apply(op, operands)
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Variable(letter) => write!(f, "{}", char::from(*letter)),
            Self::Apply(op, operands) => {
                write!(f, "({op}{})", operands.iter().map(|operand| format!(" {operand}")).collect::<String>())
            }
        }
    }
}

/// The distinct parts of `terms`, outermost first.
pub fn parts(terms: &[Term]) -> Vec<&Term> {
    let mut found: Vec<&Term> = Vec::new();
    terms.iter().for_each(|term| term.visit(&mut |part| found.extend((!found.contains(&part)).then_some(part))));
    found
}

/// The letters of the distinct variables of `terms`.
pub fn variables(terms: &[Term]) -> Vec<u8> {
    parts(terms).into_iter().filter_map(|part| if let Term::Variable(it) = part { Some(*it) } else { None }).collect()
}

/// The operator of each distinct part of `terms`.
pub fn operators(terms: &[Term]) -> impl Iterator<Item = Op> {
    parts(terms).into_iter().filter_map(|part| if let Term::Apply(op, _) = part { Some(*op) } else { None })
}

/// The text of one side of a rule.
pub fn listed(terms: &[Term]) -> String {
    terms.iter().map(Term::to_string).collect::<Vec<_>>().join(", ")
}
