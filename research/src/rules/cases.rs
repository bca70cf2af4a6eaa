//! The small shapes at which a rule or a property is tried.

use super::form::Form;
use super::tensor::{Element, Tensor};
use foresee_rewrite::rules::{Rule, Sort, variables};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use std::collections::BTreeMap;

/// The most shapes drawn for one rule. Few draws fit a rule with many variables.
const DRAWS: usize = 40_000;
/// The shapes at which each rule must hold on floats.
const FLOAT_CASES: usize = 24;

/// A shape for each variable, and the extents of constants.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Case {
    pub forms: BTreeMap<u8, Form>,
    size: [usize; 2],
}

/// No extent is over 4. The variables of one case take theirs from few values, so that they often fit each other.
fn draw(letters: &[u8], rng: &mut Pcg64Mcg) -> Case {
    let [one, other, height, width] = [1..=4, 1..=4, 2..=4, 3..=4].map(|range| rng.random_range(range));
    let mut pick = |choices: &[usize]| choices.choose(rng).copied().unwrap_or(1);
    let mut form = |letter: u8| {
        let sort = Sort::of(letter).unwrap_or(Sort::Number);
        let [a, b] = [(); 2].map(|()| pick(&[one, other]));
        let size = pick(&[1, 3]);
        let shape = match sort {
            Sort::Matrix => [a, b, 1, 1],
            Sort::Image => [pick(&[1, 2]), b, height, width],
            Sort::Kernel => [a, b, size, size],
            Sort::GroupedKernel => [a, pick(&[1, 1, 2]), size, size],
            Sort::Number => [1; 4],
        };
        (letter, Form::new(sort, shape))
    };
    let forms = letters.iter().map(|&letter| form(letter)).collect();
    Case { forms, size: [(); 2].map(|()| pick(&[one, other])) }
}

/// Up to `count` seeded cases in which both sides of `rule` have shapes.
pub(super) fn cases(rule: &Rule, count: usize) -> Vec<Case> {
    let terms = rule.sides.concat();
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let mut cases = Vec::new();
    let letters = variables(&terms);
    for _ in 0..DRAWS {
        let case = draw(&letters, &mut rng);
        let shapes = rule.sides.each_ref().map(|side| {
            side.iter()
                .map(|term| Some(Form::of_term(term, &|it| case.forms[&it], case.size)?.shape))
                .collect::<Option<Vec<_>>>()
        });
        if shapes[0].is_some() && shapes[0] == shapes[1] && !cases.contains(&case) {
            cases.push(case);
        }
        if cases.len() == count {
            break;
        }
    }
    cases
}

impl Case {
    /// The outputs of the two sides in pairs, when `element` gives each element of each variable.
    pub fn outputs<E: Element>(
        &self,
        rule: &Rule,
        mut element: impl FnMut(u8, [usize; 4]) -> E,
    ) -> Vec<[Tensor<E>; 2]> {
        let inputs: BTreeMap<u8, Tensor<E>> =
            self.forms.iter().map(|(&letter, &form)| (letter, Tensor::new(form, |at| element(letter, at)))).collect();
        let value = |term| Tensor::of_term(term, &|letter| inputs[&letter].clone(), self.size);
        rule.sides[0]
            .iter()
            .zip(&rule.sides[1])
            .filter_map(|(left, right)| Some([value(left)?, value(right)?]))
            .collect()
    }
}

/// Whether the sides of `rule` agree on random floats at irregular shapes.
///
/// The properties say nothing of shapes, so a proof may pass through a graph that has none. This catches what that lets
/// through, and what held only because the generator's inputs are square.
pub(super) fn holds_on_floats(rule: &Rule) -> bool {
    let cases = cases(rule, FLOAT_CASES);
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let holds =
        |case: &Case| case.outputs(rule, |_, _| rng.random_range(-1.0..1.0)).iter().all(|[a, b]| a.is_close_to(b));
    !cases.is_empty() && cases.iter().all(holds)
}
