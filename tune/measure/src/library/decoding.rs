//! Steps of a decoder, whose caches stay where they are from one to the next.

use super::{Library, Runs, output_for, start_of};
use crate::MeasureError;
use foresee_codegen::{PortInfo, Ports};
use foresee_graph::{Cache, Signature};
use foresee_program::{Size, Tensor, View};
use std::ffi::c_void;
use std::ptr::{null, null_mut};

/// What a decoder has kept of its earlier steps. It starts empty.
#[derive(Debug, Default)]
pub struct Caches {
    /// The rows in use.
    rows: i64,
    /// Each cache with all its room, and its memory. Words, so that every element type is aligned.
    buffers: Vec<(PortInfo, Vec<u64>)>,
}

impl Caches {
    /// How many positions they hold.
    pub fn rows(&self) -> i64 {
        self.rows
    }

    /// `values` with their rows for the dimension that is the caches' length.
    pub fn continued(&self, signature: &Signature, mut values: Vec<i64>) -> Vec<i64> {
        let past = signature.caches.first().map(|cache| signature.inputs[cache.input][cache.axis]);
        for (dimension, value) in signature.dimensions.iter().zip(&mut values) {
            if Some(Size::from(dimension.clone())) == past {
                *value = self.rows;
            }
        }
        values
    }

    /// The value of each dimension when the other inputs are these, with `None` in the place of each cache.
    pub fn values(&self, ports: &Ports, inputs: &[Option<View<'_>>]) -> Vec<i64> {
        let values = ports.values_of(&Vec::from_iter(inputs.iter().map(|it| it.map(|it| it.shape))));
        ports.ranges.as_ref().map_or(Vec::new(), |signature| self.continued(signature, values))
    }
}

impl Library {
    /// Runs on `inputs`, which have `None` in the place of each cache, and adds the new rows to `held`. It gives the
    /// outputs that are no caches. After a failure, `held` has the rows that it had.
    pub fn step(&mut self, inputs: &[Option<View<'_>>], held: &mut Caches) -> Result<Vec<Tensor>, MeasureError> {
        let caches = self.ports.ranges.as_ref().map(|it| it.caches.clone()).unwrap_or_default();
        let first = caches.first().ok_or(MeasureError::NoCaches)?;
        let room = self.ports.outputs[first.output].shape[first.axis];
        let ports = self.resize(&held.values(&self.ports, inputs), room)?;

        let is_given = (0..ports.inputs.len()).map(|n| !self.ports.is_cache(n));
        if !is_given.eq(inputs.iter().map(Option::is_some)) {
            return Err(self.failed("a step takes every input but the caches".into()));
        }
        let others = ports.inputs.iter().zip(inputs).filter_map(|(port, input)| input.and(Some(port)));
        self.check(&Vec::from_iter(inputs.iter().flatten().copied()), &Vec::from_iter(others))?;
        let with_room = |cache: &Cache| {
            let mut port = ports.inputs[cache.input].clone();
            port.shape[cache.axis] = room;
            port
        };
        let fits = held.buffers.iter().map(|buffer| buffer.0.clone()).eq(caches.iter().map(with_room));
        if ports.inputs[first.input].shape[first.axis] != held.rows || (held.rows > 0 && !fits) {
            return Err(MeasureError::OtherCaches);
        }
        if !fits {
            let allocate = |port: PortInfo| (port.clone(), vec![0; port.bytes().div_ceil(8)]);
            held.buffers = caches.iter().map(with_room).map(allocate).collect();
        }

        let mut sources = Vec::from_iter(inputs.iter().map(|input| input.as_ref().map_or(null(), start_of)));
        let mut targets: Vec<*mut c_void> = vec![null_mut(); ports.outputs.len()];
        for (cache, (_, words)) in caches.iter().zip(&mut held.buffers) {
            targets[cache.output] = words.as_mut_ptr().cast();
            sources[cache.input] = targets[cache.output];
        }
        let mut outputs = Vec::new();
        for (port, target) in ports.outputs.iter().zip(&mut targets).filter(|(_, target)| target.is_null()) {
            let (output, start) = output_for(port);
            outputs.push(output);
            *target = start;
        }
        // SAFETY: each cache has the room that was set, and every other buffer the size that the library states.
        let outputs = Runs { outputs, ..unsafe { self.call(&sources, &targets, 1) }? }.checked()?;
        held.rows = ports.outputs[first.output].shape[first.axis];
        Ok(outputs)
    }
}
