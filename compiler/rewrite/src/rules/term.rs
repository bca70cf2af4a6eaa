//! The operators that rules are written in, and their text.

use crate::RewriteError;
use std::fmt::{Display, Formatter};

/// How a kernel or a pool slides over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Window {
    /// Any strides, padding and dilation, but the same wherever one rule says so.
    Any,
    /// A square of odd size, centred on every position. For a pool it is 3 by 3, and the padding counts.
    Same,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Op {
    Add,
    Mul,
    /// By a single number.
    Scale,
    Relu,
    Transpose,
    MatMul,
    Conv(Window),
    /// In two or more groups, each with as many outputs as inputs.
    Grouped(Window),
    Average(Window),
    Maximum(Window),
    Concat(u8),
    /// The two outputs of a split, which cuts where the last concatenation along its axis joined.
    First(u8),
    Second(u8),
    /// A kernel with a ring of zeros around it.
    Enlarge,
    /// A grouped kernel for half as many groups, with zeros between those that it joins.
    Widen,
    Ones,
    Identity,
    PoolKernel,
    UnitKernel,
}

impl Op {
    pub fn all() -> Vec<Self> {
        use Op::*;
        let plain = [Add, Mul, Scale, Relu, Transpose, MatMul, Enlarge, Widen, Ones, Identity, PoolKernel, UnitKernel];
        let sliding = [Window::Any, Window::Same].map(|it| [Conv(it), Grouped(it), Average(it), Maximum(it)]);
        [&plain, sliding.as_flattened(), [0, 1].map(|it| [Concat(it), First(it), Second(it)]).as_flattened()].concat()
    }

    pub fn arity(self) -> usize {
        match self {
            Self::Ones | Self::Identity | Self::PoolKernel | Self::UnitKernel => 0,
            Self::Add | Self::Mul | Self::Scale | Self::MatMul | Self::Conv(_) | Self::Grouped(_) | Self::Concat(_) => {
                2
            }
            _ => 1,
        }
    }

    pub fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Mul)
    }

    pub fn window(self) -> Option<Window> {
        let (Self::Conv(it) | Self::Grouped(it) | Self::Average(it) | Self::Maximum(it)) = self else { return None };
        Some(it)
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        let name = format!("{self:?}").replace("Kernel", "-kernel").replace('(', ".").replace(')', "");
        f.write_str(&name.to_lowercase())
    }
}

/// What a variable stands for when a rule is tested, by its letter. A proof holds for any tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Sort {
    Matrix,
    Image,
    Kernel,
    GroupedKernel,
    Number,
}

impl Sort {
    pub const ALL: [Self; 5] = [Self::Matrix, Self::Image, Self::Kernel, Self::GroupedKernel, Self::Number];

    pub fn letters(self) -> &'static [u8] {
        [&b"abcd"[..], b"xyz", b"klmn", b"gh", b"st"][self as usize]
    }

    pub fn of(letter: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|sort| sort.letters().contains(&letter))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Term {
    Variable(u8),
    Apply(Op, Vec<Term>),
}

impl Term {
    /// This term and all inside it, outermost first.
    pub fn visit<'a>(&'a self, each: &mut impl FnMut(&'a Term)) {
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
pub(crate) fn parts(terms: &[Term]) -> Vec<&Term> {
    let mut found: Vec<&Term> = Vec::new();
    terms.iter().for_each(|term| term.visit(&mut |part| found.extend((!found.contains(&part)).then_some(part))));
    found
}

pub(crate) fn variables(terms: &[Term]) -> Vec<u8> {
    parts(terms).into_iter().filter_map(|part| if let Term::Variable(it) = part { Some(*it) } else { None }).collect()
}

pub(crate) fn operators(terms: &[Term]) -> impl Iterator<Item = Op> {
    parts(terms).into_iter().filter_map(|part| if let Term::Apply(op, _) = part { Some(*op) } else { None })
}

/// Two graphs whose outputs are equal, in order, wherever both have shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Rule {
    pub(crate) sides: [Vec<Term>; 2],
}

pub(crate) fn listed(terms: &[Term]) -> String {
    terms.iter().map(Term::to_string).collect::<Vec<_>>().join(", ")
}

impl Display for Rule {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} = {}", listed(&self.sides[0]), listed(&self.sides[1]))
    }
}

const MAX_LINE: usize = 1000;

fn read_term<'a>(words: &mut impl Iterator<Item = &'a str>, known: &[(String, Op)]) -> Result<Term, String> {
    match words.next().ok_or("a term is missing")? {
        "(" => {
            let name = words.next().unwrap_or_default();
            let &(_, op) = known.iter().find(|it| it.0 == name).ok_or_else(|| format!("{name:?} is no operator"))?;
            let operands = (0..op.arity()).map(|_| read_term(words, known)).collect::<Result<_, _>>()?;
            let is_closed = words.next() == Some(")");
            is_closed.then_some(Term::Apply(op, operands)).ok_or_else(|| format!("{op} takes {} operands", op.arity()))
        }
        word => match word.as_bytes() {
            &[letter] if Sort::of(letter).is_some() => Ok(Term::Variable(letter)),
            _ => Err(format!("{word:?} stands where a variable or a term must")),
        },
    }
}

impl Rule {
    fn read(line: &str, known: &[(String, Op)]) -> Result<Self, String> {
        let term = |text: &str| {
            let spaced = text.replace('(', " ( ").replace(')', " ) ");
            let mut words = spaced.split_whitespace();
            let term = read_term(&mut words, known)?;
            words.next().map_or(Ok(term), |extra| Err(format!("{extra:?} follows a whole term")))
        };
        let (left, right) = line.split_once('=').ok_or("it has no =")?;
        let [left, right] = [left, right].map(|side| side.split(',').map(term).collect::<Result<Vec<_>, _>>());
        let sides = [left?, right?];
        if sides[0].len() == sides[1].len() { Ok(Self { sides }) } else { Err("its sides have unequal outputs".into()) }
    }

    /// One for each line that is not empty or a comment; or several, if the line has the parameters `A`, `B` or `W`.
    pub fn read_all(text: &str) -> Result<Vec<Self>, RewriteError> {
        let known: Vec<_> = Op::all().into_iter().map(|op| (op.to_string(), op)).collect();
        let mut rules = Vec::new();
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (line, text) in (1..).zip(lines) {
            let text = text.split('#').next().unwrap_or_default().trim();
            if text.len() > MAX_LINE {
                return Err(RewriteError::Syntax { line, cause: format!("it is longer than {MAX_LINE} bytes") });
            }
            let on_axes = [("0", "1"), ("1", "0")].map(|(a, b)| text.replace('A', a).replace('B', b));
            let mut forms: Vec<_> = on_axes.iter().flat_map(|it| ["any", "same"].map(|w| it.replace('W', w))).collect();
            forms.sort();
            forms.dedup();
            for form in forms.iter().filter(|form| !form.is_empty()) {
                rules.push(Self::read(form, &known).map_err(|cause| RewriteError::Syntax { line, cause })?);
            }
        }
        Ok(rules)
    }

    /// The ways in which it can be applied: from a side that computes something, to one with no other variables.
    pub(crate) fn directions(&self) -> impl Iterator<Item = (&[Term], &[Term])> {
        let [left, right] = &self.sides;
        [(&left[..], &right[..]), (right, left)].into_iter().filter(|(from, to)| {
            from.iter().all(|term| matches!(term, Term::Apply(..)))
                && variables(to).iter().all(|letter| variables(from).contains(letter))
        })
    }
}
