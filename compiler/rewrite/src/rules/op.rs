//! The operators that rules are written in.

use std::fmt::{Display, Formatter};

/// How a kernel or a pool slides over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Window {
    /// Any strides, padding and dilation, but the same wherever one rule says so.
    Any,
    /// A square of odd size, centred on every position. For a pool it is 3 by 3, and the padding counts.
    Same,
}

/// An operator of the rules. An axis is 0 or 1.
///
/// Terms sort by the order of these variants, so changing it changes the text of generated rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Op {
    /// The sum of two tensors of one shape.
    Add,
    /// The elementwise product of two tensors of one shape.
    Mul,
    /// A tensor times a single number.
    Scale,
    /// Zero in place of each negative element.
    Relu,
    /// A matrix with its axes swapped.
    Transpose,
    /// The product of two matrices.
    MatMul,
    /// A convolution in one group.
    Conv(Window),
    /// A convolution in two or more groups, each with as many outputs as inputs.
    Grouped(Window),
    /// An average pool.
    Average(Window),
    /// A maximum pool.
    Maximum(Window),
    /// Two tensors joined along an axis.
    Concat(u8),
    /// The first output of a split, which cuts where the last concatenation along its axis joined.
    First(u8),
    /// The second output of a split.
    Second(u8),
    /// A kernel with a ring of zeros around it.
    Enlarge,
    /// A grouped kernel for half as many groups, with zeros between those that it joins.
    Widen,
    /// A matrix of ones.
    Ones,
    /// The identity matrix.
    Identity,
    /// The grouped 3 by 3 kernel that averages.
    PoolKernel,
    /// The grouped 3 by 3 kernel that copies.
    UnitKernel,
}

impl Op {
    /// Every operator, with each window and each axis.
    pub fn all() -> Vec<Self> {
        use Op::*;
        let plain = [Add, Mul, Scale, Relu, Transpose, MatMul, Enlarge, Widen, Ones, Identity, PoolKernel, UnitKernel];
        let sliding = [Window::Any, Window::Same].map(|it| [Conv(it), Grouped(it), Average(it), Maximum(it)]);
        let along_axes = [0, 1].map(|it| [Concat(it), First(it), Second(it)]);
        [&plain, sliding.as_flattened(), along_axes.as_flattened()].concat()
    }

    /// The number of its operands.
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Ones | Identity | PoolKernel | UnitKernel => 0,
            Relu | Transpose | Average(_) | Maximum(_) | First(_) | Second(_) | Enlarge | Widen => 1,
            Add | Mul | Scale | MatMul | Conv(_) | Grouped(_) | Concat(_) => 2,
        }
    }

    /// Whether its two operands may change places.
    pub fn commutes(self) -> bool {
        matches!(self, Self::Add | Self::Mul)
    }

    /// The window of a convolution or a pool.
    pub fn window(self) -> Option<Window> {
        let (Self::Conv(it) | Self::Grouped(it) | Self::Average(it) | Self::Maximum(it)) = self else { return None };
        Some(it)
    }

    /// Whether it takes or gives only images and kernels.
    pub fn is_for_images(self) -> bool {
        self.window().is_some() || matches!(self, Self::Enlarge | Self::Widen | Self::PoolKernel | Self::UnitKernel)
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Any => "any",
            Self::Same => "same",
        })
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Add => f.write_str("add"),
            Self::Mul => f.write_str("mul"),
            Self::Scale => f.write_str("scale"),
            Self::Relu => f.write_str("relu"),
            Self::Transpose => f.write_str("transpose"),
            Self::MatMul => f.write_str("matmul"),
            Self::Conv(window) => write!(f, "conv.{window}"),
            Self::Grouped(window) => write!(f, "grouped.{window}"),
            Self::Average(window) => write!(f, "average.{window}"),
            Self::Maximum(window) => write!(f, "maximum.{window}"),
            Self::Concat(axis) => write!(f, "concat.{axis}"),
            Self::First(axis) => write!(f, "first.{axis}"),
            Self::Second(axis) => write!(f, "second.{axis}"),
            Self::Enlarge => f.write_str("enlarge"),
            Self::Widen => f.write_str("widen"),
            Self::Ones => f.write_str("ones"),
            Self::Identity => f.write_str("identity"),
            Self::PoolKernel => f.write_str("pool-kernel"),
            Self::UnitKernel => f.write_str("unit-kernel"),
        }
    }
}
