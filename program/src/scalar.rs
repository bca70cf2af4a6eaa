//! What each operation means on single values.

use crate::{BinaryOp, DType, ReduceOp, UnaryOp};

/// One element of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "one for each DType")]
pub enum Scalar {
    F32(f32),
    I64(i64),
    Bool(bool),
}

impl Scalar {
    /// The value that a reduction starts from.
    pub fn identity(op: ReduceOp, dtype: DType) -> Self {
        let start = match op {
            ReduceOp::Sum => 0.0,
            ReduceOp::Product => 1.0,
            ReduceOp::Max => f32::NEG_INFINITY,
            ReduceOp::Min => f32::INFINITY,
        };
        Self::F32(start).cast(dtype)
    }

    /// The value converted to a float.
    pub fn to_f32(self) -> f32 {
        match self {
            Self::F32(value) => value,
            Self::I64(value) => value as f32,
            Self::Bool(value) => f32::from(value),
        }
    }

    /// The value converted to an integer.
    pub fn to_i64(self) -> i64 {
        match self {
            Self::F32(value) => value as i64,
            Self::I64(value) => value,
            Self::Bool(value) => i64::from(value),
        }
    }

    /// Whether the value is not zero.
    pub fn to_bool(self) -> bool {
        self.to_f32() != 0.0
    }

    /// The value converted to `dtype`.
    pub fn cast(self, dtype: DType) -> Self {
        match dtype {
            DType::F32 => Self::F32(self.to_f32()),
            DType::I64 => Self::I64(self.to_i64()),
            DType::Bool => Self::Bool(self.to_bool()),
        }
    }

    /// Applies `op`.
    pub fn unary(self, op: UnaryOp) -> Self {
        let x = f64::from(self.to_f32());
        Self::F32(match (op, self) {
            (UnaryOp::Not, _) => return Self::Bool(!self.to_bool()),
            (UnaryOp::Neg, Self::I64(value)) => return Self::I64(value.wrapping_neg()),
            (UnaryOp::Abs, Self::I64(value)) => return Self::I64(value.wrapping_abs()),
            (UnaryOp::Neg, _) => -x,
            (UnaryOp::Abs, _) => x.abs(),
            (UnaryOp::Exp, _) => x.exp(),
            (UnaryOp::Log, _) => x.ln(),
            (UnaryOp::Sqrt, _) => x.sqrt(),
            (UnaryOp::Erf, _) => libm::erf(x),
            (UnaryOp::Tanh, _) => x.tanh(),
            (UnaryOp::Floor, _) => x.floor(),
            (UnaryOp::Ceil, _) => x.ceil(),
            (UnaryOp::Round, _) => x.round_ties_even(),
            (UnaryOp::Sin, _) => x.sin(),
            (UnaryOp::Cos, _) => x.cos(),
            (UnaryOp::Tan, _) => x.tan(),
            (UnaryOp::Asin, _) => x.asin(),
            (UnaryOp::Acos, _) => x.acos(),
            (UnaryOp::Atan, _) => x.atan(),
            (UnaryOp::Sinh, _) => x.sinh(),
            (UnaryOp::Cosh, _) => x.cosh(),
            (UnaryOp::Asinh, _) => x.asinh(),
            (UnaryOp::Acosh, _) => x.acosh(),
            (UnaryOp::Atanh, _) => x.atanh(),
            (UnaryOp::Log1p, _) => x.ln_1p(),
            (UnaryOp::Expm1, _) => x.exp_m1(),
        } as f32)
    }

    /// Applies `op` to this value and `other`, which has the same type.
    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        match self {
            Self::F32(a) => float_binary(op, a, other.to_f32()),
            _ => integer_binary(op, self.to_i64(), other.to_i64()),
        }
    }
}

fn float_binary(op: BinaryOp, a: f32, b: f32) -> Scalar {
    Scalar::F32(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Mod => a % b,
        BinaryOp::Min | BinaryOp::Max if a.is_nan() || b.is_nan() => f32::NAN,
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        BinaryOp::Pow => a.powf(b),
        _ => return Scalar::Bool(test(op, a, b)),
    })
}

fn integer_binary(op: BinaryOp, a: i64, b: i64) -> Scalar {
    let rounds_down = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    Scalar::I64(match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div | BinaryOp::Mod if b == 0 => 0,
        BinaryOp::Div => a.wrapping_div(b) - i64::from(rounds_down()),
        BinaryOp::Mod => a.wrapping_rem(b) + if rounds_down() { b } else { 0 },
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        _ => return Scalar::Bool(test(op, a, b)),
    })
}

fn test<T: PartialOrd + Default>(op: BinaryOp, a: T, b: T) -> bool {
    match op {
        BinaryOp::Lt => a < b,
        BinaryOp::Le => a <= b,
        BinaryOp::Eq => a == b,
        BinaryOp::And => a != T::default() && b != T::default(),
        BinaryOp::Or => a != T::default() || b != T::default(),
        _ => a != b,
    }
}
