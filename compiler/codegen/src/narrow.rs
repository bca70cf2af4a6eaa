//! Narrow numbers and words as C: their conversions, loads and stores, and their dot products.
//!
//! In a register a narrow number is the float32 of the same value, so widening one costs nothing. Its load and its store
//! do the work. `c/words.h` and `c/narrow.h` define the functions.

use crate::emitter::Emitter;
use crate::phase::Helper;
use crate::text::{Operand, c_type};
use foresee_program::{BinaryOp, DType, Extension, UnaryOp};

/// What the macros for an extension end in.
pub(crate) fn macro_name(extension: Extension) -> String {
    format!("{extension:?}").to_uppercase()
}

impl Emitter<'_> {
    /// Has the macro `FS_NAME` define its functions at this width. Those for one value are always there.
    pub fn define_narrow(&mut self, name: &str, width: i64) {
        self.helpers.insert(Helper::Narrow);
        self.helpers.extend((width > 1).then(|| Helper::Function(name.to_uppercase(), width)));
    }

    /// `value`, of the type `from`, as one of `to`.
    pub fn convert(&mut self, value: &Operand, from: DType, to: DType) -> String {
        let Operand { text, width, .. } = value;
        let width = *width;
        let signed = if from == DType::I32 { format!("(int){text}") } else { text.clone() };
        let is_float = from.is_float() || from.is_narrow();
        let float = match from {
            DType::I32 if width > 1 => format!("FS_FLOATS({width}, {text})"),
            _ if width > 1 => text.clone(),
            _ => format!("(float){signed}"),
        };
        match to {
            DType::Bool => format!("{text} != 0"),
            DType::I64 if is_float => format!("FS_TO_INT({text})"),
            DType::I32 if width > 1 => format!("FS_INTS({width}, {text})"),
            DType::I32 if is_float => format!("(unsigned)(FS_TO_INT({text}))"),
            DType::I64 | DType::I32 | DType::F64 => format!("({}){signed}", c_type(to)),
            DType::F32 => float,
            DType::F16 => self.unary(UnaryOp::ToHalf, &float, DType::F32, width),
            DType::BF16 => self.unary(UnaryOp::ToBfloat, &float, DType::F32, width),
            DType::U8 => {
                self.define_narrow("tobyte", width);
                format!("fs_tobyte{width}({float})")
            }
        }
    }

    /// The value of so many elements of `dtype` in memory, from the lvalue `first` on.
    pub fn load_narrow(&mut self, first: &str, dtype: DType, width: i64) -> String {
        self.define_narrow(&dtype.to_string(), width);
        match dtype {
            _ if width > 1 => format!("fs_load_{dtype}_{width}(&{first})"),
            DType::F16 => format!("fs_from_half({first})"),
            DType::BF16 => format!("fs_from_bfloat({first})"),
            _ => format!("(float){first}"),
        }
    }

    pub fn store_narrow(&mut self, first: &str, dtype: DType, width: i64, value: &str) {
        self.define_narrow(&dtype.to_string(), width);
        self.out.line(match dtype {
            _ if width > 1 => format!("fs_store_{dtype}_{width}(&{first}, {value});"),
            DType::F16 => format!("{first} = fs_half_bits({value});"),
            DType::BF16 => format!("{first} = fs_bfloat_bits({value});"),
            _ => format!("{first} = (unsigned char){value};"),
        });
    }

    /// `sum` plus the dot product `op` of two words, with the best instruction that the machine has.
    pub fn dot(&mut self, op: BinaryOp, sum: &Operand, operands: [&Operand; 2]) -> String {
        let width = operands.iter().fold(sum.width, |width, operand| width.max(operand.width));
        let wanted: &[Extension] = match op {
            BinaryOp::ByteDot => &[Extension::Avx512Vnni, Extension::AvxVnni, Extension::DotProd],
            _ => &[Extension::Avx512Bf16],
        };
        let extension = wanted.iter().copied().find(|&extension| width > 1 && self.machine.uses(extension));
        let suffix = extension.map_or(String::new(), |extension| format!("_{}", macro_name(extension)));
        self.helpers.extend(extension.map(Helper::Extension));
        self.define_narrow(&format!("{}{suffix}", op.symbol()), width);
        let [a, b] = operands.map(|operand| operand.widened(width));
        format!("fs_{}{width}({}, {a}, {b})", op.symbol(), sum.widened(width))
    }
}
