//! What each instruction set can do on whole vectors. Anything else runs in a lane loop.

use crate::{BinaryOp, DType, Isa, UnaryOp};

/// The vector instructions of one instruction set.
#[derive(Debug)]
pub(crate) struct VectorRules {
    /// The types that are loaded, stored and computed on as vectors.
    elements: &'static [DType],
    unary: &'static [UnaryOp],
    /// A comparison gives a mask.
    binary: &'static [BinaryOp],
}

/// What the vector extensions of GCC and Clang give on every processor, with the functions of `vectors.h` and
/// `narrow.h`. Every type rides in lanes of 32 bits.
const PORTABLE: VectorRules = {
    use BinaryOp::{Add, ByteDot, Div, Eq, Le, Lt, Max, Min, Mul, Ne, Nibble, Pair, PairDot, Sub};
    use UnaryOp::{Abs, Erf, Exp, Neg, Round, Tanh, ToBfloat, ToHalf};
    VectorRules {
        elements: &[DType::F32, DType::U8, DType::F16, DType::BF16, DType::I32],
        unary: &[Neg, Abs, Exp, Erf, Tanh, Round, ToHalf, ToBfloat],
        binary: &[Add, Sub, Mul, Div, Min, Max, Lt, Le, Eq, Ne, ByteDot, Pair, PairDot, Nibble],
    }
};

impl VectorRules {
    /// A GPU's vectors only copy.
    pub const GPU: &Self = &Self { elements: &[DType::F32], unary: &[], binary: &[] };

    pub fn of(isa: Isa) -> &'static Self {
        match isa {
            Isa::Baseline | Isa::Avx2 | Isa::Avx512 | Isa::Neon => &PORTABLE,
        }
    }

    pub fn holds(&self, element: DType) -> bool {
        self.elements.contains(&element)
    }

    /// A float may not fit a word, and a byte always does.
    pub fn has_conversion(&self, from: DType, to: DType) -> bool {
        self.holds(from) && self.holds(to) && (to != DType::I32 || from == DType::U8)
    }

    pub fn has_unary(&self, op: UnaryOp, operand: DType) -> bool {
        self.holds(operand) && self.unary.contains(&op)
    }

    pub fn has_binary(&self, op: BinaryOp, operands: DType) -> bool {
        self.holds(operands) && self.binary.contains(&op)
    }
}
