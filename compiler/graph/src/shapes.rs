//! Checks of shapes and axes, and permutations of them.

use std::collections::BTreeSet;

use foresee_program::{MAX_ELEMENTS, Size};

use crate::error::{Fault, Lowered, refuse, require};

/// The most axes in a value.
pub(crate) const MAX_RANK: usize = 12;

/// An array of sizes, from sizes and numbers.
macro_rules! shape {
    ($($extent:expr),*) => { [$(foresee_program::Size::from($extent)),*] };
}
pub(crate) use shape;

/// Numbers as sizes.
pub(crate) fn sized(numbers: &[i64]) -> Vec<Size> {
    numbers.iter().copied().map(Size::from).collect()
}

/// `size` as a number, where a lowering needs one.
pub(crate) fn fixed(size: Size) -> Lowered<i64> {
    size.fixed().ok_or_else(|| Fault(format!("it needs a single size where {size} varies; give that with --dim")))
}

/// Each of `sizes`, [`fixed`].
pub(crate) fn all_fixed(sizes: &[Size]) -> Lowered<Vec<i64>> {
    sizes.iter().copied().map(fixed).collect()
}

/// The number of elements of a shape, if that is a shape that Foresee can hold.
pub(crate) fn volume(shape: &[impl Into<Size> + Copy]) -> Lowered<Size> {
    let shape: Vec<Size> = shape.iter().copied().map(Into::into).collect();
    require!(shape.len() <= MAX_RANK, "a tensor has {} axes, and the most is {MAX_RANK}", shape.len());
    require!(shape.iter().all(|&extent| extent >= 0), "the shape {shape:?} has a negative extent");
    let product = shape.iter().try_fold(1i64, |product, extent| product.checked_mul(extent.most().max(1)));
    require!(product.is_some_and(|n| n <= MAX_ELEMENTS), "the shape {shape:?} has more than {MAX_ELEMENTS} elements");
    Ok(shape.iter().product())
}

/// The shape that all of these broadcast to.
pub(crate) fn broadcast_shape(shapes: &[&[Size]]) -> Lowered<Vec<Size>> {
    let mut result = vec![Size::from(1); shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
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
pub(crate) fn replaced<T: Clone>(items: &[T], position: usize, item: impl Into<T>) -> Vec<T> {
    let mut items = items.to_vec();
    items[position] = item.into();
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
