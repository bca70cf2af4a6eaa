//! From text to rules.

use super::op::Op;
use super::rule::Rule;
use super::term::{Sort, Term};
use crate::error::{RewriteError, SyntaxError};
use std::collections::{BTreeSet, HashMap};

/// Terms are read by recursion, so the length of a line bounds the depth of the stack.
const MAX_LINE: usize = 1000;

/// The operators by their names.
type Names = HashMap<String, Op>;

impl Rule {
    /// A rule for each line that is not empty or a comment; or several, if the line has the parameters `A`, `B` or `W`.
    pub fn read_all(text: &str) -> Result<Vec<Self>, RewriteError> {
        let names: Names = Op::all().into_iter().map(|op| (op.to_string(), op)).collect();
        let mut rules = Vec::new();
        // Some editors start a user's file with a byte order mark.
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            rules.extend(read_line(text, &names).map_err(|cause| RewriteError::Syntax { line, cause })?);
        }
        Ok(rules)
    }
}

fn read_line(line: &str, names: &Names) -> Result<Vec<Rule>, SyntaxError> {
    let text = line.split('#').next().unwrap_or_default().trim();
    if text.len() > MAX_LINE {
        return Err(SyntaxError::TooLong { most: MAX_LINE });
    }
    instances(text).iter().filter(|text| !text.is_empty()).map(|text| read_rule(text, names)).collect()
}

/// `text` with each axis for `A`, the other one for `B`, and each window for `W`.
fn instances(text: &str) -> BTreeSet<String> {
    let on_axes = [("0", "1"), ("1", "0")].map(|(a, b)| text.replace('A', a).replace('B', b));
    on_axes.iter().flat_map(|text| ["any", "same"].map(|window| text.replace('W', window))).collect()
}

fn read_rule(text: &str, names: &Names) -> Result<Rule, SyntaxError> {
    let (left, right) = text.split_once('=').ok_or(SyntaxError::NoEqualsSign)?;
    let side = |text: &str| text.split(',').map(|output| read_output(output, names)).collect::<Result<Vec<_>, _>>();
    let sides = [side(left)?, side(right)?];
    if sides[0].len() == sides[1].len() { Ok(Rule { sides }) } else { Err(SyntaxError::UnequalOutputs) }
}

fn read_output(text: &str, names: &Names) -> Result<Term, SyntaxError> {
    let spaced = text.replace('(', " ( ").replace(')', " ) ");
    let mut words = spaced.split_whitespace();
    let term = read_term(&mut words, names)?;
    words.next().map_or(Ok(term), |word| Err(SyntaxError::TrailingWord { word: word.into() }))
}

fn read_term<'a>(words: &mut impl Iterator<Item = &'a str>, names: &Names) -> Result<Term, SyntaxError> {
    match words.next().ok_or(SyntaxError::MissingTerm)? {
        "(" => {
            let name = words.next().unwrap_or_default();
            let &op = names.get(name).ok_or_else(|| SyntaxError::UnknownOperator { name: name.into() })?;
            let operands = (0..op.arity()).map(|_| read_term(words, names)).collect::<Result<_, _>>()?;
            match words.next() {
                Some(")") => Ok(Term::Apply(op, operands)),
                _ => Err(SyntaxError::OperandCount { operator: name.into(), operands: op.arity() }),
            }
        }
        word => match word.as_bytes() {
            &[letter] if Sort::of(letter).is_some() => Ok(Term::Variable(letter)),
            _ => Err(SyntaxError::NotATerm { word: word.into() }),
        },
    }
}
