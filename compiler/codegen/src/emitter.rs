//! The state of emitting one kernel, and its index arithmetic.

use crate::phase::{Helper, Phase};
use crate::text::{Linear, Operand, size_text};
use crate::writer::Writer;
use foresee_program::{
    Affine, AtomId, AtomKind, BinaryOp, DType, InstructionId, Loop, Machine, Nest, Size, VectorNest,
};
use std::collections::{BTreeSet, HashMap};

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

    pub fn width(lanes: Option<Self>) -> i64 {
        lanes.map_or(1, |lanes| lanes.width)
    }
}

/// What the emitter needs to know on a GPU alone.
pub(crate) struct GpuKernel {
    /// Whether every index fits 32 bits, with which a GPU reckons several times faster.
    pub narrow: bool,
    /// For each buffer, the virtual-thread loops that it has copies for.
    pub copy_loops: Vec<Vec<Loop>>,
}

pub(crate) struct Emitter<'a> {
    pub code: &'a VectorNest<'a>,
    pub nest: &'a Nest,
    pub machine: &'a Machine,
    pub device: Option<GpuKernel>,
    pub out: Writer,
    pub helpers: BTreeSet<Helper>,
    /// What the counter at each depth stands for: a C variable, or in unrolled code a number.
    pub counters: Vec<Linear>,
    /// Values computed since a counter last changed, by their width.
    pub computed: HashMap<(InstructionId, i64), Operand>,
}

impl<'a> Emitter<'a> {
    pub fn new(code: &'a VectorNest<'a>, machine: &'a Machine) -> Self {
        let has_words = code.instructions.iter().any(|instruction| instruction.ty.element == DType::I32);
        Self {
            code,
            nest: code.nest,
            machine,
            device: None,
            out: Writer::default(),
            helpers: BTreeSet::from_iter(has_words.then_some(Helper::Narrow)),
            counters: vec![Linear::default(); foresee_program::Depths::BITS as usize],
            computed: HashMap::new(),
        }
    }

    pub fn into_phase(self, chunks: impl Into<Size>) -> Phase {
        Phase { helpers: self.helpers, ..Phase::of_body(self.out.finish(), chunks) }
    }

    fn is_narrow(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.narrow)
    }

    pub fn index_type(&self) -> &'static str {
        if self.is_narrow() { "int" } else { "fs_int" }
    }

    pub fn depth(&self, counter: AtomId) -> usize {
        self.nest.atoms[counter].depends.trailing_zeros() as usize
    }

    /// Gives `counter` a new meaning and returns its old one.
    pub fn bind(&mut self, counter: AtomId, value: Linear) -> Linear {
        self.computed.clear();
        let depth = self.depth(counter);
        std::mem::replace(&mut self.counters[depth], value)
    }

    /// Writes `head`, then `body` in braces. What `body` computes is unknown after them.
    pub fn scoped(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        let before = self.computed.clone();
        self.out.open(head);
        body(self);
        self.out.close();
        self.computed = before;
    }

    /// Runs `body` where all of `slacks` are at least 0. What unrolling has decided is not tested.
    pub fn guarded(&mut self, slacks: &[&Affine], body: impl FnOnce(&mut Self)) {
        let slacks: Vec<Linear> = slacks.iter().map(|slack| self.linear(slack)).collect();
        if slacks.iter().any(|slack| slack.as_constant().is_some_and(|slack| slack < 0)) {
            return;
        }
        let tests: Vec<_> = slacks.iter().filter(|s| s.as_constant().is_none()).map(|s| format!("{s} >= 0")).collect();
        if tests.is_empty() { body(self) } else { self.scoped(format!("if ({})", tests.join(" && ")), body) }
    }

    pub fn linear(&mut self, sum: &Affine) -> Linear {
        let mut result = Linear::from(sum.constant);
        for &(atom, factor) in sum.terms() {
            result.add_scaled(&self.atom(atom), factor);
        }
        result
    }

    /// A number, or a variable that holds `size`.
    pub fn size(&mut self, size: Size) -> Linear {
        match size {
            Size::Fixed(number) => number.into(),
            _ => Linear::named(self.out.temporary("__attribute__((unused)) const fs_int", size_text(size))),
        }
    }

    fn atom(&mut self, id: AtomId) -> Linear {
        let nest = self.nest;
        let atom = &nest.atoms[id];
        let expression = match &atom.kind {
            AtomKind::Loop => return self.counters[self.depth(id)].clone(),
            AtomKind::Div(inner, divisor) | AtomKind::Mod(inner, divisor) => {
                let is_quotient = matches!(atom.kind, AtomKind::Div(..));
                let value = self.linear(inner);
                if let Some(value) = value.as_constant() {
                    return if is_quotient { value.div_euclid(*divisor) } else { value.rem_euclid(*divisor) }.into();
                }
                if nest.atoms.range(inner).0 >= 0 {
                    let unsigned = if self.is_narrow() { "unsigned" } else { "fs_unsigned" };
                    format!("({unsigned}){value} {} {divisor}", if is_quotient { '/' } else { '%' })
                } else {
                    self.helpers.insert(Helper::Integers);
                    format!("{}({value}, {divisor})", if is_quotient { "fs_div" } else { "fs_mod" })
                }
            }
            AtomKind::Size(size) => return self.size(*size),
            AtomKind::Sized(BinaryOp::Mul, inner, size) => {
                // The rows of a tile then share all but a multiple of the size, which no loop changes.
                let Linear { variable, constant } = self.linear(inner);
                let size = self.size(*size);
                let mut product = Linear::default();
                if !variable.is_empty() {
                    product = Linear::named(self.out.temporary("fs_int", format!("({variable}) * {size}")));
                }
                product.add_scaled(&size, constant);
                let sum = product.to_string();
                return if constant == 0 && variable.is_empty() { 0.into() } else { Linear::named(sum) };
            }
            AtomKind::Sized(op, inner, size) => {
                let value = self.linear(inner);
                let divisor = self.size(*size);
                let (low, high) = nest.atoms.range(inner);
                // Some processors divide 32 bits several times faster than 64.
                if low >= 0 && high.max(size.most()) <= u32::MAX.into() {
                    format!("(unsigned){value} {} (unsigned){divisor}", op.symbol())
                } else {
                    self.helpers.insert(Helper::Integers);
                    format!("{}({value}, {divisor})", if *op == BinaryOp::Div { "fs_div" } else { "fs_mod" })
                }
            }
            AtomKind::Data(value) => {
                let index = self.value(self.code.scalar(*value), None).text;
                let last = self.size(atom.last);
                format!("{index} < 0 ? 0 : {index} > {last} ? {last} : {index}")
            }
        };
        Linear::named(self.out.temporary(self.index_type(), expression))
    }
}
