//! A statement's value as scalar or vector C.

use crate::emitter::{Emitter, Linear, c_type};
use crate::unit::Helper;
use foresee_program::{Access, AtomId, BinaryOp, DType, Op, ReduceOp, Scalar, Storage, UnaryOp, ValueId};

/// Consecutive iterations of one loop, done at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lanes {
    pub counter: AtomId,
    pub width: i64,
}

impl Lanes {
    /// `None` for a single iteration.
    pub fn of(counter: AtomId, width: i64) -> Option<Self> {
        (width > 1).then_some(Self { counter, width })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Known {
    Nothing,
    /// A literal other than NaN.
    Number,
    /// A table's zero, or a product with it. Transforms such as Winograd's mean it as an absent term.
    Absent,
}

/// A C name or literal.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub text: String,
    pub width: i64,
    pub known: Known,
}

impl Operand {
    pub fn new(text: String, width: i64) -> Self {
        Self { text, width, known: Known::Nothing }
    }

    pub fn literal(value: Scalar) -> Self {
        let text = match value {
            Scalar::F32(value) if value.is_nan() => return Self::new("FS_NAN".into(), 1),
            Scalar::F32(value) if value.is_infinite() => if value > 0.0 { "FS_INF" } else { "(-FS_INF)" }.into(),
            Scalar::F32(value) if value.is_sign_negative() => format!("({value:?}f)"),
            Scalar::F32(value) => format!("{value:?}f"),
            Scalar::F64(value) if !value.is_finite() => {
                let narrow = Self::literal(Scalar::F32(value as f32));
                return Self { text: format!("((double){})", narrow.text), ..narrow };
            }
            Scalar::F64(value) => format!("({value:?})"),
            Scalar::I64(i64::MIN) => "(-FS_INT_MAX - 1)".into(),
            Scalar::I64(value) => format!("((fs_int){value})"),
            Scalar::Bool(value) => u8::from(value).to_string(),
        };
        Self { text, width: 1, known: Known::Number }
    }

    /// The text at `width`, with a scalar repeated if need be.
    pub fn widened(&self, width: i64) -> String {
        if self.width == width { self.text.clone() } else { format!("FS_SPLAT({width}, {})", self.text) }
    }
}

pub(crate) fn type_at(dtype: DType, width: i64) -> String {
    match dtype {
        _ if width == 1 => c_type(dtype).into(),
        DType::Bool => format!("m{width}"),
        _ => format!("v{width}"),
    }
}

/// Whether `c/vectors.h` defines it.
fn is_own_function(op: UnaryOp) -> bool {
    matches!(op, UnaryOp::Exp | UnaryOp::Erf | UnaryOp::Tanh | UnaryOp::ToHalf | UnaryOp::ToBfloat)
}

impl Emitter<'_> {
    /// The value for each of `lanes`: a vector, or a scalar if they all agree.
    pub fn value(&mut self, id: ValueId, lanes: Option<Lanes>) -> Operand {
        let lanes = lanes.filter(|lanes| self.varies(id, *lanes));
        let key = (id, lanes.map_or(1, |lanes| lanes.width));
        if let Some(known) = self.computed.get(&key) {
            return known.clone();
        }
        let operand = match lanes {
            Some(lanes) if !self.has_vector_form(id, lanes) => self.lane_by_lane(id, lanes),
            _ => self.operation(id, lanes),
        };
        self.computed.insert(key, operand.clone());
        operand
    }

    fn varies(&self, id: ValueId, lanes: Lanes) -> bool {
        self.nest[id].depends & self.nest.atoms[lanes.counter].depends != 0
    }

    /// Vectors hold floats, or the outcome of comparing them.
    fn has_vector_form(&self, id: ValueId, lanes: Lanes) -> bool {
        let (nest, is_float) = (self.nest, self.nest[id].dtype == DType::F32);
        let is_mask = |operand: &ValueId| self.varies(*operand, lanes) && self.has_vector_form(*operand, lanes);
        match &nest[id].op {
            Op::Load(load) => is_float && nest.atoms.stride(&nest[*load].offset, lanes.counter).is_some(),
            Op::Unary(UnaryOp::Not, a) => is_mask(a),
            Op::Unary(op, _) => is_float && (matches!(op, UnaryOp::Neg | UnaryOp::Abs) || is_own_function(*op)),
            Op::Binary(BinaryOp::And | BinaryOp::Or, a, b) => is_mask(a) && is_mask(b),
            Op::Binary(op, a, _) => nest[*a].dtype == DType::F32 && !matches!(op, BinaryOp::Mod | BinaryOp::Pow),
            Op::Select(condition, ..) => {
                let is_boundary = nest.boundary(&nest[*condition], lanes.counter).is_some();
                is_float && (!self.varies(*condition, lanes) || is_mask(condition) || is_boundary)
            }
            _ => false,
        }
    }

    pub fn lane_by_lane(&mut self, id: ValueId, Lanes { counter, width }: Lanes) -> Operand {
        let (vector, lane, computed) = (self.out.fresh('t'), self.out.fresh('l'), self.computed.clone());
        let first = self.linear(&counter.into());
        self.out.line(format!("v{width} {vector} = {{0}};"));
        self.scoped(format!("for (int {lane} = 0; {lane} < {width}; {lane}++)"), |this| {
            let at = this.out.temporary("fs_int", format!("{first} + {lane}"));
            let before = this.bind(counter, Linear::named(at));
            let element = this.value(id, None).text;
            this.out.line(format!("{vector}[{lane}] = {element};"));
            this.bind(counter, before);
        });
        self.computed = computed;
        Operand::new(vector, width)
    }

    fn operation(&mut self, id: ValueId, lanes: Option<Lanes>) -> Operand {
        let nest = self.nest;
        let (dtype, mut width) = (nest[id].dtype, lanes.map_or(1, |lanes| lanes.width));
        let expression = match &nest[id].op {
            Op::Literal(value) => return Operand::literal(*value),
            Op::Index(index) => format!("(fs_int){}", self.linear(index)),
            Op::NonNegative(slack) => format!("{} >= 0", self.linear(slack)),
            Op::Load(load) => {
                let access = &nest[*load];
                if let (Storage::Table(table), None) = (&nest[access.buffer].storage, lanes)
                    && let Some(at) = self.linear(&access.offset).as_constant()
                    && let Some(entry) = table.get(at as usize)
                {
                    let literal = Operand::literal(Scalar::F32(entry.get()));
                    return if entry.get() == 0.0 { Operand { known: Known::Absent, ..literal } } else { literal };
                }
                self.read(access, lanes)
            }
            Op::Unary(op, a) => {
                let a = self.value(*a, lanes).widened(width);
                self.unary(*op, &a, dtype, width)
            }
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) if dtype.is_float() => {
                let a = self.rounded(*a, lanes);
                let b = self.rounded(*b, lanes);
                width = a.width.max(b.width);
                self.binary(*op, &a, &b, dtype)
            }
            Op::Binary(op, a, b) => {
                let (operands, a) = (nest[*a].dtype, self.value(*a, lanes));
                if *op == BinaryOp::Mul && a.known == Known::Absent {
                    return a;
                }
                let b = self.value(*b, lanes);
                if *op == BinaryOp::Mul && b.known == Known::Absent {
                    return b;
                }
                width = a.width.max(b.width);
                self.binary(*op, &a, &b, operands)
            }
            Op::Select(condition, a, b) => {
                if let Some(lanes) = lanes
                    && let Some((slack, stride)) = nest.boundary(&nest[*condition], lanes.counter)
                {
                    return self.either_side(id, (slack, stride), [*a, *b], lanes);
                }
                let condition = self.value(*condition, lanes);
                if condition.width == 1 {
                    return self.branch(&condition.text, [*a, *b], lanes);
                }
                let (a, b) = (self.value(*a, lanes).widened(width), self.value(*b, lanes).widened(width));
                format!("FS_BLEND({width}, {}, {a}, {b})", condition.text)
            }
            Op::Cast(a) => match (self.value(*a, None).text, nest[*a].dtype, dtype) {
                (a, _, DType::Bool) => format!("{a} != 0"),
                (a, from, DType::I64) if from.is_float() => format!("FS_TO_INT({a})"),
                (a, ..) => format!("({}){a}", c_type(dtype)),
            },
        };
        Operand::new(self.out.temporary(&type_at(dtype, width), expression), width)
    }

    /// The value as an operand of a sum or a difference. A compiler fuses a product into the sum in some copies of a
    /// statement and not in others, such as a loop's tail, and equal inputs would then give unequal results. Adding
    /// zero uses up the fusion, and costs no instruction. Only the terms of reductions are left to fuse.
    fn rounded(&mut self, id: ValueId, lanes: Option<Lanes>) -> Operand {
        let value = self.value(id, lanes);
        if value.known != Known::Nothing || !self.may_be_product(id) {
            return value;
        }
        let c_type = type_at(self.nest[id].dtype, value.width);
        Operand::new(self.out.temporary(&c_type, format!("{} + 0.0f", value.text)), value.width)
    }

    fn may_be_product(&self, id: ValueId) -> bool {
        match self.nest[id].op {
            Op::Binary(BinaryOp::Mul, ..) => true,
            Op::Unary(UnaryOp::Neg, a) => self.may_be_product(a),
            // Unrolling may decide a choice.
            Op::Select(_, a, b) => self.may_be_product(a) || self.may_be_product(b),
            _ => false,
        }
    }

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

    fn unary(&mut self, op: UnaryOp, a: &str, dtype: DType, width: i64) -> String {
        let name = format!("{op:?}").to_lowercase();
        match (op, dtype) {
            (UnaryOp::Not, _) => format!("{}{a}", if width == 1 { '!' } else { '~' }),
            (UnaryOp::Neg, DType::I64) => format!("FS_WRAP(0, -, {a})"),
            (UnaryOp::Abs, DType::I64) => format!("{a} < 0 ? FS_WRAP(0, -, {a}) : {a}"),
            (UnaryOp::Neg, _) => format!("-{a}"),
            (UnaryOp::Abs, _) if width > 1 => format!("(v{width})((m{width}){a} & 0x7fffffff)"),
            (UnaryOp::Abs, _) => self.math("fabs", a, dtype),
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
        let (width, symbol, x, y) = (a.width.max(b.width), op.symbol(), &a.text, &b.text);
        match (op, dtype) {
            (BinaryOp::Min | BinaryOp::Max, _) => {
                // `kept` wins unless `other` is beyond it, so a NaN in `kept` survives at no cost.
                let (kept, other) = if a.known == Known::Nothing { (a, b) } else { (b, a) };
                let (k, o, beyond) =
                    (kept.widened(width), other.widened(width), if op == BinaryOp::Min { '<' } else { '>' });
                let other_is_nan = other.known == Known::Nothing && dtype.is_float();
                let test = if other_is_nan {
                    format!("({o} {beyond} {k}) | ({o} != {o})")
                } else {
                    format!("{o} {beyond} {k}")
                };
                if width == 1 {
                    format!("({test}) ? {o} : {k}")
                } else {
                    format!("FS_BLEND({width}, {test}, {o}, {k})")
                }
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

    fn lane_stride(&self, access: &Access, lanes: Lanes) -> Option<i64> {
        self.nest.atoms.stride(&access.offset, lanes.counter)
    }

    /// Each lane's element as a C lvalue.
    fn elements(&mut self, access: &Access, Lanes { counter, width }: Lanes) -> Vec<String> {
        let computed = std::mem::take(&mut self.computed);
        let first = self.linear(&counter.into());
        let mut element = |lane| {
            self.bind(counter, Linear { constant: first.constant + lane, ..first.clone() });
            self.read(access, None)
        };
        let elements = (0..width).map(&mut element).collect();
        self.bind(counter, first);
        self.computed = computed;
        elements
    }

    /// An expression for the elements of `access`.
    pub fn read(&mut self, access: &Access, lanes: Option<Lanes>) -> String {
        match lanes {
            Some(lanes) if self.lane_stride(access, lanes) != Some(1) => {
                format!("(v{}){{{}}}", lanes.width, self.elements(access, lanes).join(", "))
            }
            _ if self.device.is_some() => format!("b{}[{}]", access.buffer.0, self.position(access)),
            _ => match (self.address(access), lanes) {
                ((pointer, at), Some(Lanes { width, .. })) => format!("*(v{width} *)({pointer} + {at})"),
                ((pointer, at), None) => format!("{pointer}[{at}]"),
            },
        }
    }

    pub fn write(&mut self, access: &Access, lanes: Option<Lanes>, value: &Operand) {
        match lanes {
            Some(lanes) if self.lane_stride(access, lanes) != Some(1) => {
                for (lane, element) in self.elements(access, lanes).into_iter().enumerate() {
                    let pick = if value.width == 1 { String::new() } else { format!("[{lane}]") };
                    self.out.line(format!("{element} = {}{pick};", value.text));
                }
            }
            _ => {
                let target = self.read(access, lanes);
                self.out.line(format!("{target} = {};", value.widened(lanes.map_or(1, |lanes| lanes.width))));
            }
        }
    }
}
