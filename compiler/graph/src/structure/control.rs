//! If, Loop, Scan and SequenceMap.

use foresee_program::Tensor;

use super::scope::Binding;
use super::sequences::sequence;
use super::walk::{Body, Site, Walker};
use crate::constant::Constant;
use crate::error::{Lowered, refuse, require};
use crate::onnx::Format;
use crate::onnx::proto::ValueInfo;
use crate::shapes::{axis_in, fixed, volume};

pub(super) fn branch(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let is_true = walker.flat.scalar(&site.tensor(0)?, "its condition")?.to_bool();
    let body = walker.body(site, if is_true { "then_branch" } else { "else_branch" })?;
    walker.run(site, &body, Vec::new())
}

fn tensor(output: Binding) -> Lowered<String> {
    let Binding::Tensor(name) = output else { refuse!("an output of its subgraph must be a tensor") };
    Ok(name)
}

/// What the passes through a body leave: its states, and for each other output the tensor of every pass.
struct Passes {
    states: Vec<Binding>,
    collected: Vec<Vec<String>>,
}

impl Passes {
    /// `outputs` counts those of the body that are states or are collected.
    fn new(states: &[Binding], outputs: usize) -> Lowered<Self> {
        require!(outputs >= states.len(), "its subgraph has too few outputs for {} states", states.len());
        Ok(Self { states: states.to_vec(), collected: vec![Vec::new(); outputs - states.len()] })
    }

    fn add(&mut self, mut outputs: Vec<Binding>) -> Lowered<()> {
        for (collected, output) in self.collected.iter_mut().zip(outputs.split_off(self.states.len())) {
            collected.push(tensor(output)?);
        }
        self.states = outputs;
        Ok(())
    }

    /// The node's outputs. `axes` has the axis along which each collected output is stacked.
    fn finish(self, walker: &mut Walker, site: &Site, body: &Body, axes: &[i64]) -> Lowered<Vec<Binding>> {
        let declared = &body.outputs[body.outputs.len() - self.collected.len()..];
        let mut outputs = self.states;
        for ((tensors, declared), &axis) in self.collected.iter().zip(declared).zip(axes) {
            outputs.push(Binding::Tensor(match tensors[..] {
                [] => walker.flat.constant(&declared.name, no_passes(declared, axis)?),
                _ => walker.flat.stack(&site.label, tensors, axis),
            }));
        }
        Ok(outputs)
    }
}

/// A collected output after no passes. It has the body's declared shape, with 0 for an extent that is not stated.
fn no_passes(output: &ValueInfo, axis: i64) -> Lowered<Constant> {
    let Some(declared) = output.r#type.as_ref().and_then(|kind| kind.tensor_type.as_ref()) else {
        refuse!("it never runs, and its subgraph does not declare the type of {:?}", output.name);
    };
    let dims = declared.shape.iter().flat_map(|shape| &shape.dim);
    let mut shape: Vec<i64> = dims.map(|dim| dim.dim_value.unwrap_or(0).max(0)).collect();
    shape.insert(axis_in(axis, shape.len() + 1)?, 0);
    volume(&shape)?;
    Ok(Constant::known(Tensor::from_bytes(&shape, Format::of(declared.elem_type.into())?.dtype, &[])))
}

/// The shape of the counter or the condition that a body takes at `position`. Each is a scalar, or a list of one.
fn counter_shape(body: &Body, position: usize) -> &'static [i64] {
    let rank = || Some(body.inputs.get(position)?.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref()?.dim.len());
    if rank().unwrap_or(0) == 0 { &[] } else { &[1] }
}

pub(super) fn unroll(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let limit = site.optional_tensor(0)?.map(|limit| walker.flat.scalar(&limit, "its trip count")).transpose()?;
    let mut condition = site.optional_tensor(1)?.unwrap_or_else(|| walker.flat.truth(true));
    let body = walker.body(site, "body")?;
    require!(!body.outputs.is_empty(), "its subgraph gives no condition");
    let mut passes = Passes::new(site.inputs.get(2..).unwrap_or_default(), body.outputs.len() - 1)?;
    for pass in 0..limit.map_or(i64::MAX, |limit| limit.to_i64()) {
        if !walker.flat.scalar(&condition, "its condition")?.to_bool() {
            break;
        }
        let counters =
            [Tensor::i64(counter_shape(&body, 0), vec![pass]), Tensor::bool(counter_shape(&body, 1), vec![true])];
        let counters = counters.map(|it| Binding::Tensor(walker.flat.constant("counter", Constant::known(it))));
        let mut outputs = walker.run(site, &body, [&counters[..], &passes.states].concat())?;
        condition = tensor(outputs.remove(0))?;
        passes.add(outputs)?;
    }
    let axes = vec![0; passes.collected.len()];
    passes.finish(walker, site, &body, &axes)
}

/// A list attribute of Scan, which is all zeros by default.
fn settings(site: &Site, name: &str, count: usize) -> Lowered<Vec<i64>> {
    let given = site.node.find(name).map(|attribute| attribute.ints.clone()).filter(|values| !values.is_empty());
    let values = given.unwrap_or(vec![0; count]);
    require!(values.len() == count, "{name} is {values:?}, but must be {count} numbers");
    Ok(values)
}

pub(super) fn scan(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    require!(
        walker.flat.model.opset >= 9,
        "the Scan of opset 8 is not supported; upgrade it with onnx.version_converter"
    );
    let count = site.int("num_scan_inputs").and_then(|count| usize::try_from(count).ok()).unwrap_or(0);
    require!((1..=site.inputs.len()).contains(&count), "num_scan_inputs is missing or out of range");
    let first = site.inputs.len() - count;
    let are_reversed = settings(site, "scan_input_directions", count)?;
    let mut scanned = Vec::new();
    let mut lengths = Vec::new();
    for (k, axis) in settings(site, "scan_input_axes", count)?.into_iter().enumerate() {
        let name = site.tensor(first + k)?;
        let shape = walker.flat.value(&name)?.shape;
        let axis = axis_in(axis, shape.len())?;
        lengths.push(fixed(shape[axis])?);
        scanned.push((name, axis, are_reversed[k] != 0));
    }
    let length = lengths[0];
    require!(lengths.iter().all(|&other| other == length), "the scanned inputs have the lengths {lengths:?}");

    let body = walker.body(site, "body")?;
    let mut passes = Passes::new(&site.inputs[..first], body.outputs.len())?;
    for pass in 0..length {
        walker.spend(count)?;
        let mut inputs = passes.states.clone();
        for (name, axis, is_reversed) in &scanned {
            let index = if *is_reversed { length - 1 - pass } else { pass };
            inputs.push(Binding::Tensor(walker.flat.element(&site.label, name, *axis, index)));
        }
        passes.add(walker.run(site, &body, inputs)?)?;
    }
    let directions = settings(site, "scan_output_directions", passes.collected.len())?;
    passes.collected.iter_mut().zip(directions).filter(|(_, it)| *it != 0).for_each(|(tensors, _)| tensors.reverse());
    let axes = settings(site, "scan_output_axes", passes.collected.len())?;
    passes.finish(walker, site, &body, &axes)
}

pub(super) fn map(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let length = sequence(walker, site)?.len();
    let body = walker.body(site, "body")?;
    let mut passes = Passes::new(&[], body.outputs.len())?;
    for pass in 0..length {
        let element = |input: &Binding| match input {
            Binding::Sequence(tensors) if tensors.len() == length => Ok(Binding::Tensor(tensors[pass].clone())),
            Binding::Sequence(_) => refuse!("its sequences differ in length"),
            other => Ok(other.clone()),
        };
        let inputs = site.inputs.iter().map(element).collect::<Lowered<_>>()?;
        passes.add(walker.run(site, &body, inputs)?)?;
    }
    Ok(passes.collected.into_iter().map(Binding::Sequence).collect())
}
