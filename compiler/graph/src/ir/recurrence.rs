//! Windows on a buffer, and steps that are repeated over them.
//!
//! A view's offset is part of the task that reads it. A window's offset is part of the call, so all the steps of a
//! recurrence share their tasks. Each state has a history with a row for each step, and one more for its initial value:
//! a step reads one row and writes the next, and nothing is copied.

use foresee_program::{DType, Size};

use super::formula::{Formula, Index, NodeId};
use super::graph::{Definition, Graph};
use super::value::Value;
use crate::error::{Lowered, require};
use crate::network::{MAX_STEPS, WINDOW_ALIGNMENT, Window};
use crate::shapes::volume;

/// The distance between rows of so many elements.
fn pitch(elements: Size) -> Size {
    elements.div_ceil(WINDOW_ALIGNMENT) * WINDOW_ALIGNMENT
}

/// The row `first` of `whole` at the first step, and one row on at each of the next.
fn moving_row(whole: NodeId, elements: Size, first: Size, backwards: bool) -> Window<NodeId, Size> {
    let pitch = pitch(elements);
    Window { whole, offset: first * pitch, stride: if backwards { -pitch } else { pitch } }
}

impl Graph {
    /// Memory that no task writes whole.
    pub fn space(&mut self, shape: &[Size], dtype: DType) -> Lowered<Value> {
        volume(shape)?;
        Ok(self.push(shape, dtype, Definition::Space))
    }

    /// The view `value`, on a window that starts where it does.
    pub fn window_around(&mut self, value: &Value) -> Value {
        let (low, high) = value.index.range();
        let offset = low / WINDOW_ALIGNMENT * WINDOW_ALIGNMENT;
        let elements = high + 1 - offset;
        let whole = &self[value.node];
        let is_part = value.elements() > 0 && value.index.is_inside(whole.elements()) && elements < whole.elements();
        if !is_part || whole.constant().is_some() || value.varies() || value.index.strides(value.rank()).is_none() {
            return value.clone();
        }
        let window = Definition::Window(Window { whole: value.node, offset, stride: 0.into() }, vec![value.node]);
        let node = self.push(&[elements], value.dtype, window).node;
        Value { node, index: value.index.clone() - offset, ..value.clone() }
    }

    /// A node that a task writes, with the elements of `value` in order, and that is no older than `oldest`.
    fn own_node(&mut self, value: &Value, oldest: NodeId) -> Lowered<NodeId> {
        let is_free = self[value.node].compute().is_some() && !self.placed.contains_key(&value.node);
        if is_free && value.node >= oldest && self.is_whole(value) { Ok(value.node) } else { self.written_copy(value) }
    }

    /// `[steps, ..]` as a node whose rows lie a [`pitch`] apart.
    fn in_rows(&mut self, sequence: &Value) -> Lowered<NodeId> {
        let steps = sequence.shape[0];
        let width = sequence.elements() / steps;
        if pitch(width) == width {
            return self.own_node(sequence, NodeId(0));
        }
        let rows = sequence.reshape(&[steps, width])?;
        let padded = self.generate("rows", &[steps, pitch(width)], |axes| {
            let element = rows.at(&[axes[0].clone(), axes[1].guarded(width)]);
            Formula::inside(&axes[1], width).select(element, Formula::number(rows.dtype, 0.0))
        })?;
        self.own_node(&padded, NodeId(0))
    }

    /// Repeats `step` along the first axis of `sequences`, and gives each state after every step, as `[steps, ..]` in
    /// the order of the sequences. `step` takes one element of each sequence and the states, and gives the next states.
    /// It may add no routine.
    pub fn recur(
        &mut self,
        sequences: &[Value],
        initial: &[Value],
        backwards: bool,
        step: impl FnOnce(&mut Graph, &[Value], &[Value]) -> Lowered<Vec<Value>>,
    ) -> Lowered<Vec<Value>> {
        let steps = sequences[0].shape[0];
        require!(steps <= MAX_STEPS, "it has {steps} steps, and the most is {MAX_STEPS}");
        // The rows of a history that the first step reads and writes.
        let (first_read, first_written) = if backwards { (steps, steps - 1) } else { (0.into(), 1.into()) };
        let wholes = sequences.iter().map(|sequence| self.in_rows(sequence)).collect::<Lowered<Vec<_>>>()?;
        let mut histories = Vec::new();
        let mut writers = Vec::new();
        for state in initial {
            let history = self.space(&[steps + 1, pitch(state.elements())], state.dtype)?.node;
            let writer = self.written_copy(state)?;
            self.placed.insert(
                writer,
                Window { stride: 0.into(), ..moving_row(history, state.elements(), first_read, false) },
            );
            histories.push(history);
            writers.push(writer);
        }

        let start = NodeId(self.nodes.len());
        let first_element = if backwards { steps - 1 } else { 0.into() };
        let element = |(sequence, &whole): (&Value, &NodeId)| {
            let window = moving_row(whole, sequence.elements() / steps, first_element, backwards);
            self.push(&sequence.shape[1..], sequence.dtype, Definition::Window(window, vec![whole]))
        };
        let elements: Vec<Value> = sequences.iter().zip(&wholes).map(element).collect();
        let previous = |(state, &history): (&Value, &NodeId)| {
            let window = moving_row(history, state.elements(), first_read, backwards);
            self.push(&state.shape, state.dtype, Definition::Window(window, Vec::new()))
        };
        let previous: Vec<Value> = initial.iter().zip(&histories).map(previous).collect();
        let next = step(self, &elements, &previous)?;
        for ((next, state), &history) in next.iter().zip(initial).zip(&histories) {
            require!(next.dtype == state.dtype, "a state is {} at first, and then {}", state.dtype, next.dtype);
            let writer = self.own_node(next, start)?;
            self.placed.insert(writer, moving_row(history, state.elements(), first_written, backwards));
            writers.push(writer);
        }
        self.repeats.push((start..NodeId(self.nodes.len()), steps));

        let result = |(state, &history): (&Value, &NodeId)| {
            let pitch = pitch(state.elements());
            let window = Window { whole: history, offset: if backwards { 0.into() } else { pitch }, stride: 0.into() };
            // Each state feeds the others, so one is as good as all.
            let rows = self.push(&[steps, pitch], state.dtype, Definition::Window(window, writers.clone()));
            let shape = [&[steps], &state.shape[..]].concat();
            rows.view(&shape, |axes| vec![axes[0].clone(), Index::flat(&axes[1..], &state.shape)])
        };
        initial.iter().zip(&histories).map(result).collect()
    }
}
