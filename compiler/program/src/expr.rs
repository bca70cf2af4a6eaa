//! Tensor expressions: the value of one element of a stage.

use crate::{Scalar, Size};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The element type of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DType {
    /// 32-bit float.
    F32,
    /// 64-bit float. Its kernels use no vectors.
    F64,
    /// 64-bit signed integer; arithmetic wraps.
    I64,
    /// One byte, 0 or 1.
    Bool,
    /// A byte from 0 to 255. Like the two halves below, it is only stored, chosen and cast. No port has it.
    U8,
    /// float16.
    F16,
    /// bfloat16.
    BF16,
    /// A 32-bit word: a signed sum that wraps, or a group of narrow numbers. No port has it.
    I32,
}

impl DType {
    /// Bytes in one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::BF16 => 2,
            Self::Bool | Self::U8 => 1,
        }
    }

    /// Whether it only stores values. A float32 holds each of them exactly, and stands for it in a register.
    pub fn is_narrow(self) -> bool {
        matches!(self, Self::U8 | Self::F16 | Self::BF16)
    }

    /// Whether it is float32 or float64.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}

impl std::fmt::Display for DType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::I64 => "int64",
            Self::Bool => "bool",
            Self::U8 => "uint8",
            Self::F16 => "float16",
            Self::BF16 => "bfloat16",
            Self::I32 => "int32",
        })
    }
}

/// A stage's position in its [`Dag`](crate::Dag).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StageId(pub usize);

impl StageId {
    /// This stage's element at `indices`.
    pub fn at(self, indices: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::Load(self, indices.into_iter().collect())
    }
}

/// A float that compares and serializes by its bits, so that infinities and NaN survive JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Float(u32);

impl Float {
    /// The value.
    pub fn get(self) -> f32 {
        f32::from_bits(self.0)
    }
}

impl From<f32> for Float {
    fn from(value: f32) -> Self {
        Self(value.to_bits())
    }
}

/// A 64-bit [`Float`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Double(u64);

impl Double {
    /// The value.
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// An operation on one value. `Neg` and `Abs` take floats or integers, `Not` booleans, the others floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is the C function of that name")]
pub enum UnaryOp {
    Neg,
    Abs,
    Not,
    Exp,
    Log,
    Sqrt,
    Erf,
    Tanh,
    Floor,
    Ceil,
    /// To the nearest integer, halves to even.
    Round,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Log1p,
    Expm1,
    /// A float32 to the nearest value that float16 holds.
    ToHalf,
    /// A float32 to the nearest value that bfloat16 holds.
    ToBfloat,
}

/// An operation on two values of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the plain ones need no words")]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Integers round down, and give 0 for a zero divisor.
    Div,
    /// The quotient of two integers whose bits are read as unsigned; 0 for a zero divisor.
    UnsignedDiv,
    /// For integers the remainder of `Div` (the divisor's sign; 0 for a zero divisor); for floats C's `fmod`.
    Mod,
    /// NaN if either side is.
    Min,
    /// NaN if either side is.
    Max,
    /// For integers it wraps, and a negative exponent gives the fraction cut towards zero.
    Pow,
    Lt,
    Le,
    Eq,
    Ne,
    And,
    Or,
    /// The sum of the products of two words' bytes, which are unsigned in the first and signed in the second.
    ByteDot,
    /// Two float32s, rounded to bfloat16, as the low and the high half of a word.
    Pair,
    /// The float32 sum of the products of two such words' halves.
    PairDot,
    /// Four bits of a word, less 8, as a float32. The second word counts them from the low end, from 0 to 7.
    Nibble,
}

impl BinaryOp {
    /// The type of its result for two operands of `dtype`, if it takes those.
    pub fn result(self, dtype: DType) -> Option<DType> {
        match (self, dtype) {
            (Self::Pair, DType::F32) | (Self::ByteDot | Self::Add | Self::Sub | Self::Mul, DType::I32) => {
                Some(DType::I32)
            }
            (Self::PairDot | Self::Nibble, DType::I32) => Some(DType::F32),
            (Self::Pair | Self::ByteDot | Self::PairDot | Self::Nibble, _) => None,
            _ if dtype == DType::I32 || dtype.is_narrow() => None,
            (Self::And | Self::Or, _) => Some(dtype).filter(|&it| it == DType::Bool),
            (Self::Eq | Self::Ne, _) => Some(DType::Bool),
            (Self::UnsignedDiv, _) => Some(dtype).filter(|&it| it == DType::I64),
            (_, DType::Bool) => None,
            _ => Some(if self.is_comparison() { DType::Bool } else { dtype }),
        }
    }

    /// How many products it makes, which one instruction can add to a sum.
    pub fn products(self) -> usize {
        match self {
            Self::Mul => 1,
            Self::PairDot => 2,
            Self::ByteDot => 4,
            _ => 0,
        }
    }

    /// The operator as C writes it, or its name where C has none.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Sub => "-",
            Self::Mul => "*",
            Self::Div => "/",
            Self::UnsignedDiv => "udiv",
            Self::Mod => "%",
            Self::Min => "min",
            Self::Max => "max",
            Self::Pow => "pow",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Eq => "==",
            Self::Ne => "!=",
            Self::And => "&&",
            Self::Or => "||",
            Self::ByteDot => "byte_dot",
            Self::Pair => "pair",
            Self::PairDot => "pair_dot",
            Self::Nibble => "nibble",
        }
    }

    /// Whether this compares its operands.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Lt | Self::Le | Self::Eq | Self::Ne)
    }
}

/// The value of one element. `+ - * / %` build expressions, also with `i64` and `f32` on the right.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    /// A float literal.
    Float(Float),
    /// A float64 literal.
    Double(Double),
    /// An integer literal.
    Int(i64),
    /// A boolean literal.
    Bool(bool),
    /// The stage's n-th axis: spatial axes first, then reduction axes.
    Axis(usize),
    /// An element of an earlier stage.
    ///
    /// An index made of axes, sums, and products, quotients and remainders by literals must be in range
    /// wherever it is evaluated; a `Select` on integer conditions may see to that. Any other index
    /// (one read from data, or with `Min` or `Select` in it) is clamped into range.
    Load(StageId, Vec<Expr>),
    /// An operation on one value.
    Unary(UnaryOp, Arc<Expr>),
    /// An operation on two values.
    Binary(BinaryOp, Arc<Expr>, Arc<Expr>),
    /// Condition, then, else. Only a condition on floats may evaluate both sides.
    Select(Arc<Expr>, Arc<Expr>, Arc<Expr>),
    /// A conversion. Floats go to int64 and uint8 towards zero, saturating, and NaN to 0. A word takes the low bits of
    /// the int64.
    Cast(DType, Arc<Expr>),
    /// An integer that is the same throughout a run. In an index it counts as a literal.
    Size(Size),
}

impl Expr {
    /// Applies `op` to this value.
    pub fn unary(self, op: UnaryOp) -> Self {
        Self::Unary(op, Arc::new(self))
    }

    /// Applies `op` to this value and `other`.
    pub fn binary(self, op: BinaryOp, other: impl Into<Self>) -> Self {
        Self::Binary(op, Arc::new(self), Arc::new(other.into()))
    }

    /// `then` where this condition holds, else `otherwise`.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::Select(Arc::new(self), Arc::new(then.into()), Arc::new(otherwise.into()))
    }

    /// Converts this value.
    pub fn cast(self, dtype: DType) -> Self {
        Self::Cast(dtype, Arc::new(self))
    }

    /// Whether `low <= self < high`.
    pub fn within(self, low: i64, high: i64) -> Self {
        Self::Int(low).binary(BinaryOp::Le, self.clone()).binary(BinaryOp::And, self.binary(BinaryOp::Lt, high))
    }

    /// The direct operands, indices included.
    pub fn operands(&self) -> impl Iterator<Item = &Self> {
        let (indices, fixed): (&[Self], [Option<&Self>; 3]) = match self {
            Self::Float(_) | Self::Double(_) | Self::Int(_) | Self::Bool(_) | Self::Axis(_) | Self::Size(_) => {
                (&[], [None; 3])
            }
            Self::Load(_, indices) => (indices, [None; 3]),
            Self::Unary(_, a) | Self::Cast(_, a) => (&[], [Some(a), None, None]),
            Self::Binary(_, a, b) => (&[], [Some(a), Some(b), None]),
            Self::Select(c, a, b) => (&[], [Some(c), Some(a), Some(b)]),
        };
        indices.iter().chain(fixed.into_iter().flatten())
    }

    /// Calls `visit` on this expression and every part of it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.operands().for_each(|operand| operand.walk(visit));
    }

    /// Whether `test` holds for this expression or any part of it.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.operands().any(|operand| operand.any(test))
    }

    /// Rebuilds the expression from the leaves up, passing each rebuilt node through `change`.
    pub fn rewrite(&self, change: &mut impl FnMut(Self) -> Self) -> Self {
        let rebuilt = match self {
            Self::Float(_) | Self::Double(_) | Self::Int(_) | Self::Bool(_) | Self::Axis(_) | Self::Size(_) => {
                self.clone()
            }
            Self::Load(stage, indices) => Self::Load(*stage, indices.iter().map(|i| i.rewrite(change)).collect()),
            Self::Unary(op, a) => a.rewrite(change).unary(*op),
            Self::Binary(op, a, b) => a.rewrite(change).binary(*op, b.rewrite(change)),
            Self::Select(c, a, b) => c.rewrite(change).select(a.rewrite(change), b.rewrite(change)),
            Self::Cast(dtype, a) => a.rewrite(change).cast(*dtype),
        };
        change(rebuilt)
    }

    /// Replaces each axis by its entry in `axes`.
    pub fn substitute(&self, axes: &[Self]) -> Self {
        self.rewrite(&mut |node| match node {
            Self::Axis(axis) if axis < axes.len() => axes[axis].clone(),
            other => other,
        })
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<Size> for Expr {
    fn from(size: Size) -> Self {
        size.fixed().map_or(Self::Size(size), Self::Int)
    }
}

impl From<f32> for Expr {
    fn from(value: f32) -> Self {
        Self::Float(value.into())
    }
}

impl From<Scalar> for Expr {
    fn from(value: Scalar) -> Self {
        match value {
            Scalar::F32(value) => value.into(),
            Scalar::F64(value) => Self::Double(Double(value.to_bits())),
            Scalar::I64(value) => Self::Int(value),
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::I32(word) => Self::Int(word.into()).cast(DType::I32),
            Scalar::U8(_) | Scalar::F16(_) | Scalar::BF16(_) => Self::from(value.to_f32()).cast(value.dtype()),
        }
    }
}

macro_rules! operator {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<T: Into<Expr>> std::ops::$trait<T> for Expr {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }
    )*};
}
operator!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Mod);
