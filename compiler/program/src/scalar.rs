//! What each operation means on single values.

use crate::{BinaryOp, DType, ReduceOp, UnaryOp};
use half::{bf16, f16};

/// One element of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "one for each DType")]
pub enum Scalar {
    F32(f32),
    F64(f64),
    I64(i64),
    Bool(bool),
    U8(u8),
    F16(f16),
    BF16(bf16),
    I32(i32),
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

    /// Its type.
    pub fn dtype(self) -> DType {
        match self {
            Self::F32(_) => DType::F32,
            Self::F64(_) => DType::F64,
            Self::I64(_) => DType::I64,
            Self::Bool(_) => DType::Bool,
            Self::U8(_) => DType::U8,
            Self::F16(_) => DType::F16,
            Self::BF16(_) => DType::BF16,
            Self::I32(_) => DType::I32,
        }
    }

    /// The value converted to a float32.
    pub fn to_f32(self) -> f32 {
        match self {
            Self::F32(value) => value,
            Self::I64(value) => value as f32,
            _ => self.to_f64() as f32,
        }
    }

    /// The value converted to a float64.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::F32(value) => value.into(),
            Self::F64(value) => value,
            Self::I64(value) => value as f64,
            Self::Bool(value) => f64::from(value),
            Self::U8(value) => value.into(),
            Self::F16(value) => value.into(),
            Self::BF16(value) => value.into(),
            Self::I32(value) => value.into(),
        }
    }

    /// The value converted to an integer.
    pub fn to_i64(self) -> i64 {
        match self {
            Self::I64(value) => value,
            _ => self.to_f64() as i64,
        }
    }

    /// Whether the value is not zero.
    pub fn to_bool(self) -> bool {
        self.to_f64() != 0.0
    }

    /// Whether it is a float that is too small to be normal, but not zero.
    pub fn is_denormal(self) -> bool {
        match self {
            Self::F32(value) => value.is_subnormal(),
            Self::F64(value) => value.is_subnormal(),
            _ => false,
        }
    }

    /// The value converted to `dtype`.
    pub fn cast(self, dtype: DType) -> Self {
        match dtype {
            DType::F32 => Self::F32(self.to_f32()),
            DType::F64 => Self::F64(self.to_f64()),
            DType::I64 => Self::I64(self.to_i64()),
            DType::Bool => Self::Bool(self.to_bool()),
            DType::U8 => Self::U8(self.to_f32() as u8),
            DType::F16 => Self::F16(f16::from_f32(self.to_f32())),
            DType::BF16 => Self::BF16(bf16::from_f32(self.to_f32())),
            DType::I32 => Self::I32(self.to_i64() as i32),
        }
    }

    /// Applies `op`.
    pub fn unary(self, op: UnaryOp) -> Self {
        let x = self.to_f64();
        let exact = match (op, self) {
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
            (UnaryOp::ToHalf, _) => f16::from_f32(self.to_f32()).to_f64(),
            (UnaryOp::ToBfloat, _) => bf16::from_f32(self.to_f32()).to_f64(),
        };
        Self::F64(exact).cast(self.dtype())
    }

    /// Applies `op` to this value and `other`, which has the same type.
    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        match self {
            Self::I32(word) => word_binary(op, word, other.to_i64() as i32),
            Self::F32(low) if op == BinaryOp::Pair => Self::I32(pair(low, other.to_f32())),
            Self::F32(_) | Self::F64(_) => float_binary(op, self.to_f64(), other.to_f64(), self.dtype()),
            _ => integer_binary(op, self.to_i64(), other.to_i64()),
        }
    }
}

/// The word of [`BinaryOp::Pair`].
pub(crate) fn pair(low: f32, high: f32) -> i32 {
    let [low, high] = [low, high].map(|value| u32::from(bf16::from_f32(value).to_bits()));
    (low | high << 16).cast_signed()
}

fn word_binary(op: BinaryOp, a: i32, b: i32) -> Scalar {
    let halves = |word: i32| [word as u16, (word >> 16) as u16].map(|bits| bf16::from_bits(bits).to_f64());
    match op {
        BinaryOp::ByteDot => {
            let products = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
            Scalar::I32(products.map(|(a, b)| i32::from(a) * i32::from(b.cast_signed())).sum())
        }
        BinaryOp::PairDot => Scalar::F32(halves(a).into_iter().zip(halves(b)).map(|(a, b)| a * b).sum::<f64>() as f32),
        BinaryOp::Nibble => Scalar::F32(((a >> (4 * (b & 7)) & 15) - 8) as f32),
        _ => integer_binary(op, a.into(), b.into()).cast(DType::I32),
    }
}

/// A float64 has over twice the digits of a float32, so rounding its result once more gives float32's own result.
fn float_binary(op: BinaryOp, a: f64, b: f64, dtype: DType) -> Scalar {
    let result = match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Mod => a % b,
        BinaryOp::Min | BinaryOp::Max if a.is_nan() || b.is_nan() => f64::NAN,
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
        BinaryOp::Pow => a.powf(b),
        _ => return Scalar::Bool(test(op, a, b)),
    };
    Scalar::F64(result).cast(dtype)
}

fn integer_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base != 1 && base != -1 {
        return 0;
    }
    // By squaring, from the exponent's highest bit down. The powers of ±1 depend only on its lowest.
    (0..64).rev().fold(1i64, |power, bit| {
        let squared = power.wrapping_mul(power);
        if exponent >> bit & 1 == 1 { squared.wrapping_mul(base) } else { squared }
    })
}

fn integer_binary(op: BinaryOp, a: i64, b: i64) -> Scalar {
    let rounds_down = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    Scalar::I64(match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Pow => integer_power(a, b),
        BinaryOp::Div | BinaryOp::UnsignedDiv | BinaryOp::Mod if b == 0 => 0,
        BinaryOp::UnsignedDiv => (a as u64 / b as u64) as i64,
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
