//! Checks of shapes and axes, and permutations of them.

use std::collections::BTreeSet;

use foresee_program::MAX_ELEMENTS;

use crate::error::{Lowered, refuse, require};

/// The most axes in a value.
pub(crate) const MAX_RANK: usize = 12;

/// The number of elements of a shape, if that is a shape that Foresee can hold.
pub(crate) fn volume(shape: &[i64]) -> Lowered<i64> {
    require!(shape.len() <= MAX_RANK, "a tensor has {} axes, and the most is {MAX_RANK}", shape.len());
    require!(shape.iter().all(|&extent| extent >= 0), "the shape {shape:?} has a negative extent");
    let product = shape.iter().try_fold(1i64, |product, &extent| product.checked_mul(extent.max(1)));
    require!(product.is_some_and(|n| n <= MAX_ELEMENTS), "the shape {shape:?} has more than {MAX_ELEMENTS} elements");
    Ok(shape.iter().product())
}

/// The shape that all of these broadcast to.
pub(crate) fn broadcast_shape(shapes: &[&[i64]]) -> Lowered<Vec<i64>> {
    let mut result = vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (known, &extent) in result.iter_mut().rev().zip(shape.iter().rev()) {
            if *known == 1 {
                *known = extent;
            } else if extent != 1 && extent != *known {
                refuse!("the shapes {shapes:?} do not broadcast together");
            }
        }
    }
    Ok(result)
}

/// `items` in this order.
pub(crate) fn permuted<T: Clone>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&k| items[k].clone()).collect()
}

/// The permutation that undoes `order`.
pub(crate) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}

/// `items` with one of them replaced.
pub(crate) fn replaced<T: Clone>(items: &[T], position: usize, item: T) -> Vec<T> {
    let mut items = items.to_vec();
    items[position] = item;
    items
}

/// An axis of a tensor of this rank, which may be counted from the end.
pub(crate) fn axis_in(axis: i64, rank: usize) -> Lowered<usize> {
    let signed = rank as i64;
    require!((-signed..signed).contains(&axis), "axis {axis} is out of range for {rank} axes");
    Ok(axis.rem_euclid(signed) as usize)
}

/// Distinct axes of a tensor of this rank, in the order given.
pub(crate) fn axes_in(axes: &[i64], rank: usize) -> Lowered<Vec<usize>> {
    let found = axes.iter().map(|&axis| axis_in(axis, rank)).collect::<Lowered<Vec<_>>>()?;
    require!(found.iter().collect::<BTreeSet<_>>().len() == found.len(), "the axes {axes:?} repeat");
    Ok(found)
}

/// The distinct axes among `axes`, which may repeat, in ascending order.
pub(crate) fn axis_set(axes: &[i64], rank: usize) -> Lowered<Vec<usize>> {
    Ok(Vec::from_iter(axes.iter().map(|&axis| axis_in(axis, rank)).collect::<Lowered<BTreeSet<_>>>()?))
}
