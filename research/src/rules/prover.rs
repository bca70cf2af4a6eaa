//! Z3, which proves rules from the properties, and the properties themselves on symbolic tensors.

use super::cases;
use super::error::{RulesError, Z3Error};
use super::tensor::Element;
use foresee_rewrite::rules::{Op, Rule, Term, listed, variables};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::rc::Rc;

/// Z3's own count of work, which unlike time gives the same answers on a slow machine.
const EFFORT: usize = 300_000;
/// The shapes at which each property is validated.
const CASES: usize = 16;

/// An expression over real numbers, in SMT-LIB.
#[derive(Clone)]
struct Symbol(Rc<str>);

impl Element for Symbol {
    fn number(value: u8) -> Self {
        Self(format!("{value}.0").into())
    }

    fn ninth() -> Self {
        Self("(/ 1.0 9.0)".into())
    }

    fn add(&self, other: &Self) -> Self {
        Self(format!("(+ {} {})", self.0, other.0).into())
    }

    fn mul(&self, other: &Self) -> Self {
        Self(format!("(* {} {})", self.0, other.0).into())
    }

    fn max(&self, other: &Self) -> Self {
        Self(format!("(larger {} {})", self.0, other.0).into())
    }
}

/// The program `z3`, or the one that `FORESEE_Z3` names, and what it may assume.
pub struct Prover {
    process: Child,
    answers: BufReader<ChildStdout>,
    properties: Vec<Rule>,
}

fn equations(rule: &Rule) -> String {
    let pairs = rule.sides[0].iter().zip(&rule.sides[1]).map(|(left, right)| format!(" (= {left} {right})"));
    format!("(and true{})", pairs.collect::<String>())
}

/// A property is used from either side, if that names all its variables.
fn axiom(property: &Rule) -> String {
    let bound: String =
        variables(&property.sides.concat()).iter().map(|&it| format!("({} T)", char::from(it))).collect();
    let patterns = property.directions().map(|(from, _)| format!(" :pattern ({})", listed(from).replace(',', "")));
    match patterns.collect::<String>() {
        patterns if bound.is_empty() || patterns.is_empty() => {
            format!("(assert (forall ({bound} (_unused T)) {}))", equations(property))
        }
        patterns => format!("(assert (forall ({bound}) (! {}{patterns})))", equations(property)),
    }
}

/// In SMT-LIB a constant has no brackets.
fn without_empty_calls(text: String) -> String {
    let constants = Op::all().into_iter().filter(|op| op.arity() == 0);
    constants.fold(text, |text, op| text.replace(&Term::Apply(op, Vec::new()).to_string(), &op.to_string()))
}

impl Prover {
    /// Starts Z3.
    pub fn new(properties: Vec<Rule>) -> Result<Self, RulesError> {
        let mut command = Command::new(std::env::var_os("FORESEE_Z3").unwrap_or("z3".into()));
        let mut process =
            command.arg("-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(Z3Error::Io)?;
        let answers = BufReader::new(process.stdout.take().ok_or(Z3Error::NoOutput)?);
        Ok(Self { process, answers, properties })
    }

    /// Whether `script`, which ends in one check, has no model.
    fn refutes(&mut self, script: &str) -> Result<bool, RulesError> {
        let input = self.process.stdin.as_mut().ok_or(Z3Error::NoInput)?;
        let mut answer = String::new();
        writeln!(input, "(reset)\n{script}").and_then(|()| self.answers.read_line(&mut answer)).map_err(Z3Error::Io)?;
        match answer.trim() {
            "unsat" => Ok(true),
            "sat" | "unknown" => Ok(false),
            other => Err(Z3Error::UnknownAnswer { answer: other.into() }.into()),
        }
    }

    /// Whether `rule` follows from the properties, for all tensors.
    pub fn proves(&mut self, rule: &Rule) -> Result<bool, RulesError> {
        let functions = Op::all().into_iter().map(|op| format!("(declare-fun {op} ({}) T)", " T".repeat(op.arity())));
        let inputs =
            variables(&rule.sides.concat()).into_iter().map(|it| format!("(declare-const {} T)", char::from(it)));
        let theory: String = functions.chain(self.properties.iter().map(axiom)).chain(inputs).collect();
        // Axioms are used only through their patterns. Searching for a model would spend the effort on false rules.
        self.refutes(&without_empty_calls(format!(
            "(set-option :rlimit {EFFORT})(set-option :smt.mbqi false)(set-option :smt.auto_config false)\
             (declare-sort T 0){theory}(assert (not {}))(check-sat)",
            equations(rule)
        )))
    }

    /// Whether `rule` is proved, and holds on floats at several shapes.
    pub fn verifies(&mut self, rule: &Rule) -> Result<bool, RulesError> {
        Ok(cases::holds_on_floats(rule) && self.proves(rule)?)
    }

    /// Whether `property` holds for all real elements, at each of some small shapes, of which there must be one.
    pub fn validates(&mut self, property: &Rule) -> Result<bool, RulesError> {
        let cases = cases::cases(property, CASES);
        for case in &cases {
            let mut script = String::from("(define-fun larger ((p Real) (q Real)) Real (ite (> p q) p q))");
            let outputs = case.outputs(property, |letter, [a, b, i, j]| {
                let name = format!("{}{a}{b}{i}{j}", char::from(letter));
                script += &format!("(declare-const {name} Real)");
                Symbol(name.into())
            });
            let pairs = outputs.iter().flat_map(|[left, right]| left.elements.iter().zip(&right.elements));
            let equal: String = pairs.map(|(a, b)| format!("(= (- {} {}) 0.0)", a.0, b.0)).collect();
            // Multiplying out settles most at once, where the solver for nonlinear arithmetic would not.
            let check =
                "(check-sat-using (try-for (then (using-params simplify :som true :som_blowup 1000000) smt) 30000))";
            if !self.refutes(&format!("{script}(assert (not (and true {equal}))){check}"))? {
                return Ok(false);
            }
        }
        Ok(!cases.is_empty())
    }
}

impl Drop for Prover {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
