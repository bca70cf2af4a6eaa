//! Values: what an operator sees as a tensor, which is a view of some node's buffer.

use foresee_program::{DType, Scalar, Size};

use super::formula::{Formula, Index, NodeId};
use crate::error::{Lowered, require};
use crate::shapes::{MAX_RANK, broadcast_shape, inverse, permuted, replaced, shape, volume};

/// A tensor in ONNX's layout, as a map from its axes to positions in a node.
///
/// Layout is nothing more than this map: a convolution writes a node with channels last, and hands on a value
/// whose second axis has stride 1. Transposes, slices, broadcasts and reshapes only change the map.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Value {
    pub node: NodeId,
    pub dtype: DType,
    pub shape: Vec<Size>,
    pub index: Index,
    /// Every element, if the node is one known number.
    pub literal: Option<Scalar>,
}

impl Value {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn elements(&self) -> Size {
        self.shape.iter().product()
    }

    /// Whether its shape, or where its elements lie, depends on the sizes of a run.
    pub fn varies(&self) -> bool {
        self.shape.iter().any(|extent| extent.varies()) || self.index.varies()
    }

    /// The element at these indices, one for each axis.
    pub fn at(&self, indices: &[Index]) -> Formula {
        self.literal.map_or_else(|| Formula::Load(self.node, self.index.substitute(indices)), Formula::Literal)
    }

    /// This value, read from memory even if it is one known number. Tasks that differ only in it are then one task.
    pub fn into_parameter(self) -> Value {
        Value { literal: None, ..self }
    }

    /// Whether it is one known float that has axes, as a layer's weights do. One without them is a setting.
    pub fn is_single_weight(&self) -> bool {
        self.literal.is_some() && self.dtype.is_float() && self.rank() > 0 && self.elements() == 1
    }

    /// This value as a layer's weights. Even a single one stays out of the code, so that it can be retrained and repacked.
    pub fn as_weight(&self) -> Value {
        if self.is_single_weight() { self.clone().into_parameter() } else { self.clone() }
    }

    /// The element for these indices of a larger shape that this value broadcasts to.
    pub fn broadcast_at(&self, indices: &[Index]) -> Formula {
        // An axis of extent 1 appears in no index, so what is substituted for it does not matter.
        self.at(&indices[indices.len() - self.rank()..])
    }

    /// A view of this shape, whose element at some axes is this value's at `indices` of them.
    pub fn view(&self, shape: &[Size], indices: impl FnOnce(&[Index]) -> Vec<Index>) -> Lowered<Value> {
        let index = if volume(shape)? == 0 {
            Index::from(0)
        } else {
            require!(self.elements() != 0, "the empty tensor {:?} has no elements to give {shape:?}", self.shape);
            self.index.substitute(&indices(&Index::axes(0, shape)))
        };
        Ok(Value { shape: shape.to_vec(), index, ..self.clone() })
    }

    /// Axis `k` of the result is this value's axis `order[k]`.
    pub fn permute(&self, order: &[usize]) -> Lowered<Value> {
        self.view(&permuted(&self.shape, order), |axes| permuted(axes, &inverse(order)))
    }

    pub fn reshape(&self, shape: &[Size]) -> Lowered<Value> {
        require!(volume(shape)? == self.elements(), "cannot reshape {:?} to {shape:?}", self.shape);
        self.view(shape, |axes| Index::flat(axes, shape).digits(&self.shape))
    }

    /// This value with its last axis cut in two, if that rids its index of divisions.
    pub fn unmerged(&self) -> Lowered<Value> {
        let is_affine = |value: &Value| value.index.nesting() == 0;
        let Some((&Size::Fixed(last), outer)) =
            self.shape.split_last().filter(|_| !is_affine(self) && self.rank() < MAX_RANK - 1)
        else {
            return Ok(self.clone());
        };
        for factor in (2..=last.isqrt()).filter(|factor| last % factor == 0).flat_map(|n| [n, last / n]) {
            let cut = self.reshape(&[outer, &shape![factor, last / factor]].concat())?;
            if is_affine(&cut) {
                return Ok(cut);
            }
        }
        Ok(self.clone())
    }

    pub fn broadcast(&self, shape: &[Size]) -> Lowered<Value> {
        require!(broadcast_shape(&[&self.shape, shape])? == shape, "cannot broadcast {:?} to {shape:?}", self.shape);
        self.view(shape, |axes| axes[shape.len() - self.rank()..].to_vec())
    }

    /// `count` elements along `axis`, from `start` in steps of `step`; the caller keeps them in range.
    pub fn slice(&self, axis: usize, start: impl Into<Size>, count: impl Into<Size>, step: i64) -> Lowered<Value> {
        let start: Size = start.into();
        let count: Size = count.into();
        let shape = replaced(&self.shape, axis, count);
        self.view(&shape, |axes| replaced(axes, axis, axes[axis].clone() * step + start))
    }

    /// The first element along each of `axes`, which keep extent 1.
    pub fn first_along(&self, axes: impl IntoIterator<Item = usize>) -> Lowered<Value> {
        axes.into_iter().try_fold(self.clone(), |value, axis| value.slice(axis, 0, 1, 1))
    }

    /// This vector as a tensor of this rank that varies along `axis`.
    pub fn along(&self, axis: usize, rank: usize) -> Lowered<Value> {
        self.reshape(&replaced(&vec![Size::from(1); rank], axis, self.elements()))
    }

    /// The axes from outermost to innermost in memory. Those that do not move through memory keep their place.
    pub fn order(&self) -> Vec<usize> {
        let stride = |axis: usize| {
            let terms = self.index.terms.iter().filter(|(atom, _)| atom.uses(axis));
            terms.map(|(_, scale)| scale.abs().most()).max()
        };
        let places: Vec<usize> = (0..self.rank()).filter(|&axis| stride(axis).is_some()).collect();
        let mut moving = places.clone();
        moving.sort_by_key(|&axis| std::cmp::Reverse(stride(axis)));
        let mut order: Vec<usize> = (0..self.rank()).collect();
        places.iter().zip(moving).for_each(|(&place, axis)| order[place] = axis);
        order
    }

    /// Whether the elements lie one after another in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.literal.is_none() && self.index.terms == Index::identity(&self.shape).terms
    }
}
