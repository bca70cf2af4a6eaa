//! Einsum, as a chain of batched matrix products.

use std::collections::BTreeMap;

use foresee_program::{ReduceOp, Size};

use super::Op;
use super::matmul::product;
use crate::error::{Lowered, refuse, require};
use crate::ir::{Core, Graph, Index, Value};
use crate::shapes::MAX_RANK;

/// A letter, or a place in the ellipsis counted so that the last place is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Ellipsis(usize),
    Letter(char),
}

/// A value whose axes have distinct labels.
struct Term {
    value: Value,
    labels: Vec<Label>,
}

/// The labels of a subscript, in which an ellipsis stands for `hidden` axes.
fn labels(subscript: &str, hidden: usize) -> Lowered<Vec<Label>> {
    let letters = |text: &str| {
        require!(text.chars().all(|c| c.is_ascii_alphabetic()), "cannot read the subscript {subscript:?}");
        Ok(text.chars().map(Label::Letter).collect::<Vec<_>>())
    };
    let Some((head, tail)) = subscript.split_once("...") else { return letters(subscript) };
    Ok([letters(head)?, (MAX_RANK - hidden..MAX_RANK).map(Label::Ellipsis).collect(), letters(tail)?].concat())
}

impl Term {
    /// A view with the axes `wanted`. A label that the value repeats takes its diagonal.
    fn select(value: &Value, labels: &[Label], wanted: Vec<Label>, extents: &BTreeMap<Label, Size>) -> Lowered<Term> {
        let shape: Vec<Size> = wanted.iter().map(|label| extents[label]).collect();
        let value = value.view(&shape, |axes| {
            let axis =
                |label| wanted.iter().position(|wanted| wanted == label).map_or(Index::from(0), |k| axes[k].clone());
            labels.iter().map(axis).collect()
        })?;
        Ok(Term { value, labels: wanted })
    }

    /// Sums away the labels that are not in `groups`, and makes one axis of each group.
    fn grouped(&self, graph: &mut Graph, groups: &[&[Label]], extents: &BTreeMap<Label, Size>) -> Lowered<Value> {
        let wanted = groups.concat();
        let summed: Vec<usize> = (0..self.labels.len()).filter(|&k| !wanted.contains(&self.labels[k])).collect();
        let value = if summed.is_empty() {
            self.value.clone()
        } else {
            graph.reduce(Core::Reduce, ReduceOp::Sum, &self.value, &summed)?
        };
        let value = Term::select(&value, &self.labels, wanted, extents)?.value;
        value
            .reshape(&groups.iter().map(|group| group.iter().map(|label| extents[label]).product()).collect::<Vec<_>>())
    }

    /// The product with `other`, summed over every label that is not `needed` later.
    fn contract(
        &self,
        graph: &mut Graph,
        other: &Term,
        needed: &[Label],
        extents: &BTreeMap<Label, Size>,
    ) -> Lowered<Term> {
        let of = |term: &Term, with: &Term, shared: bool, kept: bool| -> Vec<Label> {
            let fits = |label: &&Label| with.labels.contains(label) == shared && needed.contains(label) == kept;
            term.labels.iter().filter(fits).copied().collect()
        };
        let batch = of(self, other, true, true);
        let inner = of(self, other, true, false);
        let rows = of(self, other, false, true);
        let columns = of(other, self, false, true);
        let a = self.grouped(graph, &[&batch, &rows, &inner], extents)?;
        let b = other.grouped(graph, &[&batch, &inner, &columns], extents)?;
        let labels = [batch, rows, columns].concat();
        let shape: Vec<Size> = labels.iter().map(|label| extents[label]).collect();
        Ok(Term { value: product(graph, &a, &b, None)?.reshape(&shape)?, labels })
    }
}

pub(super) fn einsum(op: &mut Op) -> Lowered<Value> {
    let Some(equation) = op.text("equation")? else { refuse!("the equation is missing") };
    let equation = equation.replace(' ', "");
    let inputs = op.all_inputs()?;
    let (left, right) = equation.split_once("->").map_or((&equation[..], None), |(left, right)| (left, Some(right)));
    require!(left.split(',').count() == inputs.len(), "{equation:?} does not have {} operands", inputs.len());
    let mut extents = BTreeMap::new();
    let mut subscripts = Vec::new();
    for (subscript, input) in left.split(',').zip(&inputs) {
        let labels = labels(subscript, input.rank().saturating_sub(labels(subscript, 0)?.len()))?;
        require!(labels.len() == input.rank(), "{subscript:?} does not fit an operand of shape {:?}", input.shape);
        for (label, &extent) in labels.iter().zip(&input.shape) {
            let known = extents.entry(*label).or_insert(Size::from(1));
            require!(*known == 1 || extent == 1 || *known == extent, "a label is both {known} and {extent} long");
            *known = if extent == 1 { *known } else { extent };
        }
        subscripts.push(labels);
    }
    let is_hidden = |label: &Label| matches!(label, Label::Ellipsis(_));
    let is_single = |label: &Label| subscripts.iter().flatten().filter(|other| *other == label).count() == 1;
    let result = match right {
        Some(subscript) => labels(subscript, extents.keys().filter(|label| is_hidden(label)).count())?,
        None => extents.keys().copied().filter(|label| is_hidden(label) || is_single(label)).collect(),
    };
    let is_sound = |(k, label): (usize, &Label)| extents.contains_key(label) && !result[..k].contains(label);
    require!(result.iter().enumerate().all(is_sound), "the result of {equation:?} has an unknown or repeated label");
    let term = |k: usize| {
        let all = &subscripts[k];
        let distinct = (0..all.len()).filter(|&axis| !all[..axis].contains(&all[axis])).map(|axis| all[axis]);
        Term::select(&inputs[k], all, distinct.collect(), &extents)
    };
    let mut total = term(0)?;
    for k in 1..inputs.len() {
        total =
            total.contract(op.graph, &term(k)?, &[result.clone(), subscripts[k + 1..].concat()].concat(), &extents)?;
    }
    total.grouped(op.graph, &result.chunks(1).collect::<Vec<_>>(), &extents)
}
