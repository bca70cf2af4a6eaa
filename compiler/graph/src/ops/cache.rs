//! A decoder's cache: an input that gains a few rows, and goes out again.
//!
//! Joining the two would copy the whole cache at every step. So both ports may have spare rows after those in use. A
//! caller who gives each the same room passes one buffer for both, and only the new rows are written.

use foresee_program::{Dimension, Size};

use crate::Routine;
use crate::error::Lowered;
use crate::ir::{Definition, Graph, Value};
use crate::shapes::replaced;

/// A cache by the names of its ports.
pub(crate) struct Growing {
    pub input: String,
    pub output: String,
    pub axis: usize,
    /// Its rows before a step, and after it.
    pub rows: [Size; 2],
}

impl Growing {
    /// Whether joining `past` and `new` along `axis` can be a cache beside `others`, which must have the same rows.
    pub fn fits(graph: &Graph, [past, new]: [&Value; 2], axis: usize, others: &[Growing]) -> bool {
        matches!(graph[past.node].definition, Definition::Input)
            && past.dtype == new.dtype
            && past.rank() == new.rank()
            && replaced(&past.shape, axis, 0) == replaced(&new.shape, axis, 0)
            && past.shape[axis].varies()
            && new.elements() > 0
            && others.iter().all(|other| other.rows == [past.shape[axis], past.shape[axis] + new.shape[axis]])
    }

    /// Adds the step. The spare rows are the two values after those of the network's `dimensions`.
    pub fn append(&self, graph: &mut Graph, [past, new]: [&Value; 2], dimensions: usize) -> Lowered<Value> {
        let axis = self.axis;
        let spare = |position: usize| Dimension { position, name: "spare".into(), min: 0, max: self.rows[1].most() };
        let pitches = [0, 1].map(|side| self.rows[side] + spare(dimensions + side));
        let routine = Routine::Append {
            dtype: past.dtype,
            outer: past.shape[..axis].iter().product(),
            past: self.rows[0],
            new: new.shape[axis],
            inner: past.shape[axis + 1..].iter().product(),
            pitches,
        };
        graph.routine(routine, &[past, new], &replaced(&past.shape, axis, pitches[1]))?.slice(axis, 0, self.rows[1], 1)
    }
}
