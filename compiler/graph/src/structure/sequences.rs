//! Sequences and optionals. They exist only while a file is opened, as lists of tensors.

use foresee_program::Scalar;

use super::scope::Binding;
use super::walk::{Site, Walker};
use crate::error::{Lowered, refuse, require};
use crate::onnx::proto::int;
use crate::shapes::{axis_in, fixed};

/// The most tensors in a sequence. Each change copies the list.
const MAX_LENGTH: usize = 4096;

/// The first input.
pub(super) fn sequence(walker: &mut Walker, site: &Site) -> Lowered<Vec<String>> {
    match site.input(0) {
        Binding::Sequence(tensors) => Ok(tensors),
        Binding::Tensor(name) => {
            // The stand-in for a refused node is a tensor, whatever that node gives.
            walker.flat.value(&name)?;
            refuse!("input 0 is a tensor, but must be a sequence")
        }
        Binding::Absent => refuse!("input 0 is missing"),
    }
}

fn check_length(length: usize) -> Lowered<()> {
    require!(length <= MAX_LENGTH, "a sequence has {length} tensors, and the most is {MAX_LENGTH}");
    Ok(())
}

/// The input at `input` as one of the first `places` positions in a sequence of `length`. It is the last by default.
fn position(walker: &mut Walker, site: &Site, input: usize, length: usize, places: usize) -> Lowered<usize> {
    let given = site.optional_tensor(input)?.map(|name| walker.flat.scalar(&name, "its position")).transpose()?;
    let given = given.map_or(places as i64 - 1, Scalar::to_i64);
    let position = if given < 0 { given + length as i64 } else { given };
    require!((0..places as i64).contains(&position), "position {given} is out of range for {length} tensors");
    Ok(position as usize)
}

pub(super) fn construct(_: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    check_length(site.inputs.len())?;
    Ok(vec![Binding::Sequence((0..site.inputs.len()).map(|k| site.tensor(k)).collect::<Lowered<_>>()?)])
}

pub(super) fn at(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let mut tensors = sequence(walker, site)?;
    let position = position(walker, site, 1, tensors.len(), tensors.len())?;
    Ok(vec![Binding::Tensor(tensors.swap_remove(position))])
}

pub(super) fn insert(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let mut tensors = sequence(walker, site)?;
    check_length(tensors.len() + 1)?;
    let position = position(walker, site, 2, tensors.len(), tensors.len() + 1)?;
    tensors.insert(position, site.tensor(1)?);
    Ok(vec![Binding::Sequence(tensors)])
}

pub(super) fn erase(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let mut tensors = sequence(walker, site)?;
    let position = position(walker, site, 1, tensors.len(), tensors.len())?;
    tensors.remove(position);
    Ok(vec![Binding::Sequence(tensors)])
}

pub(super) fn length(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let length = sequence(walker, site)?.len();
    Ok(vec![Binding::Tensor(walker.flat.integer(length as i64))])
}

pub(super) fn concat(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let tensors = sequence(walker, site)?;
    require!(!tensors.is_empty(), "the sequence is empty");
    let Some(axis) = site.int("axis") else { refuse!("the attribute \"axis\" is missing") };
    Ok(vec![Binding::Tensor(match site.int("new_axis").unwrap_or(0) {
        0 => walker.flat.operator(&site.label, "Concat", tensors, vec![int("axis", axis)]),
        _ => walker.flat.stack(&site.label, &tensors, axis),
    })])
}

/// The size of each part of an axis of this extent.
fn part_sizes(walker: &mut Walker, site: &Site, extent: i64) -> Lowered<Vec<i64>> {
    let split = site.optional_tensor(1)?.map(|name| walker.flat.known(&name, "its split")).transpose()?;
    let each = match split {
        Some(sizes) if !sizes.shape.is_empty() => {
            let sizes: Vec<i64> = sizes.scalars().map(Scalar::to_i64).collect();
            check_length(sizes.len())?;
            let fits = sizes.iter().all(|size| (0..=extent).contains(size)) && sizes.iter().sum::<i64>() == extent;
            require!(fits, "cannot split {extent} into {sizes:?}");
            return Ok(sizes);
        }
        Some(each) => each.at(0).to_i64(),
        None => 1,
    };
    require!(each > 0, "cannot split {extent} into parts of {each}");
    let count = (extent as usize).div_ceil(each as usize);
    check_length(count)?;
    Ok((0..count as i64).map(|part| each.min(extent - part * each)).collect())
}

pub(super) fn split(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let whole = site.tensor(0)?;
    let shape = walker.flat.value(&whole)?.shape;
    let axis = axis_in(site.int("axis").unwrap_or(0), shape.len())?;
    let sizes = part_sizes(walker, site, fixed(shape[axis])?)?;
    walker.spend(sizes.len())?;
    // ONNX says that a split overrules `keepdims`. ONNX Runtime lets a single number leave it in force.
    let is_listed =
        site.optional_tensor(1)?.map(|name| walker.flat.value(&name)).transpose()?.is_some_and(|it| it.rank() > 0);
    let drops_axis = site.int("keepdims") == Some(0) && !is_listed && sizes.iter().all(|&size| size == 1);
    let mut start = 0;
    let part = |size: i64| {
        start += size;
        if drops_axis {
            return walker.flat.element(&site.label, &whole, axis, start - 1);
        }
        let bounds = [start - size, start, axis as i64].map(|number| walker.flat.integers(&[number]));
        walker.flat.operator(&site.label, "Slice", [whole.clone()].into_iter().chain(bounds).collect(), Vec::new())
    };
    Ok(vec![Binding::Sequence(sizes.into_iter().map(part).collect())])
}

pub(super) fn has_element(walker: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    let input = site.input(0);
    if let Binding::Tensor(name) = &input {
        // The stand-in for a refused node may be an empty optional.
        walker.flat.value(name)?;
    }
    Ok(vec![Binding::Tensor(walker.flat.truth(!matches!(input, Binding::Absent)))])
}

pub(super) fn element(_: &mut Walker, site: &Site) -> Lowered<Vec<Binding>> {
    require!(!matches!(site.input(0), Binding::Absent), "the optional is empty");
    Ok(vec![site.input(0)])
}
