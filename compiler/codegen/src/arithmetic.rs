//! Operations on numbers as C expressions.

use crate::emitter::Emitter;
use crate::phase::Helper;
use crate::text::{Known, Operand};
use foresee_program::{BinaryOp, DType, ReduceOp, Scalar, UnaryOp};

/// Whether `c/vectors.h` defines it.
fn is_own_function(op: UnaryOp) -> bool {
    matches!(op, UnaryOp::Exp | UnaryOp::Erf | UnaryOp::Tanh | UnaryOp::ToHalf | UnaryOp::ToBfloat)
}

impl Emitter<'_> {
    fn integer_helper(&mut self, call: String) -> String {
        self.helpers.insert(Helper::Integers);
        call
    }

    /// A call of the C library's function on floats of this type.
    fn math(&self, name: &str, arguments: &str, dtype: DType) -> String {
        match (self.device.is_some(), dtype) {
            (true, DType::F64) => format!("{name}({arguments})"),
            (true, _) => format!("FS_MATH({name})({arguments})"),
            (false, DType::F64) => format!("__builtin_{name}({arguments})"),
            (false, _) => format!("__builtin_{name}f({arguments})"),
        }
    }

    pub fn unary(&mut self, op: UnaryOp, a: &str, dtype: DType, width: i64) -> String {
        let name = format!("{op:?}").to_lowercase();
        match (op, dtype) {
            (UnaryOp::Not, _) => format!("{}{a}", if width == 1 { '!' } else { '~' }),
            (UnaryOp::Neg, DType::I64) => format!("FS_WRAP(0, -, {a})"),
            (UnaryOp::Abs, DType::I64) => format!("{a} < 0 ? FS_WRAP(0, -, {a}) : {a}"),
            (UnaryOp::Neg, _) => format!("-{a}"),
            // Clears the sign bit of each lane.
            (UnaryOp::Abs, _) if width > 1 => format!("(v{width})((m{width}){a} & 0x7fffffff)"),
            (UnaryOp::Abs, _) => self.math("fabs", a, dtype),
            (UnaryOp::Round, _) if width > 1 => {
                self.define_narrow(&name, width);
                format!("fs_round{width}({a})")
            }
            (UnaryOp::Round, _) => self.math("rint", a, dtype),
            (UnaryOp::ToHalf | UnaryOp::ToBfloat, _) if self.device.is_some() => format!("fs_{name}({a})"),
            (_, DType::F32) if self.device.is_none() && is_own_function(op) => {
                // A single value goes through the narrowest vector, so that it gets the bits that it would in a lane.
                self.helpers.insert(Helper::Function(name.to_uppercase(), width.max(4)));
                if width == 1 { format!("fs_{name}4(FS_SPLAT(4, {a}))[0]") } else { format!("fs_{name}{width}({a})") }
            }
            _ => self.math(&name, a, dtype),
        }
    }

    /// `op` on operands of type `dtype`, at the wider of their widths.
    pub fn binary(&mut self, op: BinaryOp, a: &Operand, b: &Operand, dtype: DType) -> String {
        let width = a.width.max(b.width);
        let symbol = op.symbol();
        let x = &a.text;
        let y = &b.text;
        match (op, dtype) {
            (BinaryOp::Min | BinaryOp::Max, _) => {
                // `kept` wins unless `other` is beyond it, so a NaN in `kept` survives at no cost.
                let (kept, other) = if a.known == Known::Nothing { (a, b) } else { (b, a) };
                let k = kept.widened(width);
                let o = other.widened(width);
                let beyond = if op == BinaryOp::Min { '<' } else { '>' };
                let other_is_nan = other.known == Known::Nothing && dtype.is_float();
                let test = if other_is_nan {
                    format!("({o} {beyond} {k}) | ({o} != {o})")
                } else {
                    format!("{o} {beyond} {k}")
                };
                if width == 1 {
                    format!("({test}) ? {o} : {k}")
                } else if other_is_nan && width == 16 && dtype == DType::F32 {
                    format!("FS_EXTREME16(\"{}\", {beyond}, {o}, {k})", if op == BinaryOp::Max { "max" } else { "min" })
                } else {
                    format!("FS_BLEND({width}, {test}, {o}, {k})")
                }
            }
            (BinaryOp::ByteDot, _) => self.dot(op, &Operand::literal(Scalar::I32(0)), [a, b]),
            (BinaryOp::PairDot, _) => self.dot(op, &Operand::literal(Scalar::F32(-0.0)), [a, b]),
            (BinaryOp::Pair | BinaryOp::Nibble, _) => {
                self.define_narrow(symbol, width);
                format!("fs_{symbol}{width}({}, {})", a.widened(width), b.widened(width))
            }
            (BinaryOp::And, _) => format!("{x} & {y}"),
            (BinaryOp::Or, _) => format!("{x} | {y}"),
            (BinaryOp::Pow, DType::I64) => self.integer_helper(format!("fs_pow({x}, {y})")),
            (BinaryOp::Pow, _) => self.math("pow", &format!("{x}, {y}"), dtype),
            (BinaryOp::UnsignedDiv, _) => format!("{y} == 0 ? 0 : FS_WRAP({x}, /, {y})"),
            (BinaryOp::Mod, DType::F32 | DType::F64) => self.math("fmod", &format!("{x}, {y}"), dtype),
            (BinaryOp::Mod, _) => self.integer_helper(format!("fs_mod({x}, {y})")),
            (BinaryOp::Div, DType::I64) => self.integer_helper(format!("fs_div({x}, {y})")),
            (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, DType::I64) => format!("FS_WRAP({x}, {symbol}, {y})"),
            _ => format!("{x} {symbol} {y}"),
        }
    }

    /// Combines `term` with the variable or element `total`.
    pub fn fold(&mut self, op: ReduceOp, dtype: DType, total: &Operand, term: &Operand) {
        if term.known != Known::Absent || op != ReduceOp::Sum {
            let combined = self.binary(op.combiner(), total, term, dtype);
            self.out.line(format!("{} = {combined};", total.text));
        }
    }
}
