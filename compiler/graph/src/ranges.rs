//! How a network changes with the dimensions that were given ranges.

use foresee_program::{Dimension, Size};
use serde::{Deserialize, Serialize};

use crate::{Network, Routine, TensorId, Window};

/// The most dimensions that may have ranges.
pub(crate) const MAX_RANGES: usize = 8;

/// An input and an output that hold the keys or the values of a decoder, before and after a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cache {
    /// The position among the inputs.
    pub input: usize,
    /// The position among the outputs.
    pub output: usize,
    /// The axis along which it grows.
    pub axis: usize,
}

/// A size that follows from the dimensions, and that the user gave a range too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// The size.
    pub size: Size,
    /// Its least value.
    pub min: i64,
    /// Its greatest value.
    pub max: i64,
}

/// What a caller must know of the sizes that a library takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// What each run chooses. Two more values may follow theirs: the spare rows of the caches that come in, and of
    /// those that go out.
    pub dimensions: Vec<Dimension>,
    /// What those values must meet together.
    pub limits: Vec<Limit>,
    /// The shape of each input.
    pub inputs: Vec<Vec<Size>>,
    /// The shape of each output.
    pub outputs: Vec<Vec<Size>>,
    /// The caches, which all have the same rows.
    pub caches: Vec<Cache>,
}

/// The formula of each number in a [`Network`] that is no task's. The lists are in the network's order.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    /// The dimensions and the ports.
    pub signature: Signature,
    /// What the dimensions are in the network as it stands.
    pub values: Vec<i64>,
    /// The elements of each tensor.
    pub elements: Vec<Size>,
    /// Where each tensor lies, if that is inside another.
    pub windows: Vec<Option<Window<TensorId, Size>>>,
    /// How often each repeat runs.
    pub repeats: Vec<Size>,
    /// Each routine.
    pub routines: Vec<Routine<Size>>,
}

impl Limit {
    /// Whether it is met when the dimensions have these `values`.
    pub fn holds_at(&self, values: &[i64]) -> bool {
        (self.min..=self.max).contains(&self.size.at(values))
    }
}

impl Signature {
    /// Whether a run may have these `values`.
    pub fn allows(&self, values: &[i64]) -> bool {
        values.len() == self.dimensions.len() && self.conditions().all(|it| it.holds_at(values))
    }

    /// All that a run must meet: the range of each dimension, and then the limits.
    pub fn conditions(&self) -> impl Iterator<Item = Limit> {
        let of_dimension = |it: &Dimension| Limit { size: it.clone().into(), min: it.min, max: it.max };
        self.dimensions.iter().map(of_dimension).chain(self.limits.iter().cloned())
    }
}

impl Network {
    /// The network when its dimensions have these `values`, which its [`Signature`] must allow.
    #[must_use]
    pub fn at(&self, values: &[i64]) -> Self {
        let mut network = self.clone();
        network.resize(values);
        if network.ranges.is_some() {
            network.tasks.iter_mut().for_each(|task| *task = task.at(values));
            network.guards.values_mut().for_each(|guard| guard.task = guard.task.at(values));
        }
        network
    }

    /// Works out all numbers but those of the tasks.
    pub(crate) fn resize(&mut self, values: &[i64]) {
        let Some(ranges) = &mut self.ranges else { return };
        ranges.values = values.to_vec();
        let Signature { dimensions, inputs, outputs, .. } = &ranges.signature;
        self.dims.extend(dimensions.iter().zip(values).map(|(dimension, &value)| (dimension.name.clone(), value)));
        for (port, shape) in self.inputs.iter_mut().zip(inputs).chain(self.outputs.iter_mut().zip(outputs)) {
            port.shape = shape.iter().map(|extent| extent.at(values)).collect();
        }
        for ((tensor, elements), window) in self.tensors.iter_mut().zip(&ranges.elements).zip(&ranges.windows) {
            tensor.elements = elements.at(values);
            tensor.window =
                window.map(|it| Window { whole: it.whole, offset: it.offset.at(values), stride: it.stride.at(values) });
        }
        self.repeats.iter_mut().zip(&ranges.repeats).for_each(|(repeat, times)| repeat.times = times.at(values));
        self.routines.iter_mut().zip(&ranges.routines).for_each(|(call, routine)| call.routine = routine.at(values));
    }

    /// Its formulas, which are all numbers if it has no ranges.
    pub fn formulas(&self) -> Ranges {
        if let Some(ranges) = &self.ranges {
            return ranges.clone();
        }
        let shapes = |ports: &[crate::Port]| ports.iter().map(|port| crate::shapes::sized(&port.shape)).collect();
        let window = |it: Window| Window { whole: it.whole, offset: it.offset.into(), stride: it.stride.into() };
        Ranges {
            signature: Signature {
                inputs: shapes(&self.inputs),
                outputs: shapes(&self.outputs),
                ..Signature::default()
            },
            values: Vec::new(),
            elements: self.tensors.iter().map(|tensor| tensor.elements.into()).collect(),
            windows: self.tensors.iter().map(|tensor| tensor.window.map(window)).collect(),
            repeats: self.repeats.iter().map(|repeat| repeat.times.into()).collect(),
            routines: self.routines.iter().map(|call| call.routine.map(Size::from)).collect(),
        }
    }
}
