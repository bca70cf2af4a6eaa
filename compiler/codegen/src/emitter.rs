//! The state of emitting one kernel, and its index arithmetic.

use crate::gpu::Device;
use crate::unit::Helper;
use crate::values::Operand;
use crate::writer::Writer;
use foresee_program::{Access, Affine, AtomId, AtomKind, DType, Machine, Nest, ValueId};
use std::collections::{BTreeSet, HashMap};

/// An integer as C text plus a constant. Keeping them apart lets the statements of a tile share one pointer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linear {
    pub variable: String,
    pub constant: i64,
}

impl Linear {
    pub fn named(name: String) -> Self {
        Self { variable: name, constant: 0 }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.variable.is_empty().then_some(self.constant)
    }

    pub fn add_scaled(&mut self, Self { variable, constant }: &Self, factor: i64) {
        self.constant += constant * factor;
        if !variable.is_empty() {
            let plus = if self.variable.is_empty() { "" } else { " + " };
            let scale = if factor == 1 { String::new() } else { format!("{factor} * ") };
            self.variable += &format!("{plus}{scale}{variable}");
        }
    }
}

impl From<i64> for Linear {
    fn from(constant: i64) -> Self {
        Self { variable: String::new(), constant }
    }
}

impl std::fmt::Display for Linear {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.variable.as_str(), self.constant) {
            ("", constant) => write!(f, "{constant}"),
            (variable, 0) => write!(f, "({variable})"),
            (variable, constant) => write!(f, "({variable} + {constant})"),
        }
    }
}

pub(crate) fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::I64 => "fs_int",
        DType::Bool => "fs_bool",
    }
}

pub(crate) struct Emitter<'a> {
    pub nest: &'a Nest,
    pub machine: &'a Machine,
    pub device: Option<Device>,
    pub out: Writer,
    pub helpers: BTreeSet<Helper>,
    /// What the counter at each depth stands for: a C variable, or in unrolled code a number.
    pub counters: Vec<Linear>,
    /// Values computed since a counter last changed, by their width.
    pub computed: HashMap<(ValueId, i64), Operand>,
}

impl<'a> Emitter<'a> {
    pub fn new(nest: &'a Nest, machine: &'a Machine) -> Self {
        let counters = vec![Linear::default(); 64];
        let (out, helpers, computed) = (Writer::default(), BTreeSet::new(), HashMap::new());
        Self { nest, machine, device: None, out, helpers, counters, computed }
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

    pub fn linear(&mut self, sum: &Affine) -> Linear {
        let mut result = Linear::from(sum.constant);
        for &(atom, factor) in sum.terms() {
            result.add_scaled(&self.atom(atom), factor);
        }
        result
    }

    fn atom(&mut self, id: AtomId) -> Linear {
        let nest = self.nest;
        let atom = &nest.atoms[id];
        let expression = match &atom.kind {
            AtomKind::Loop => return self.counters[self.depth(id)].clone(),
            AtomKind::Div(inner, divisor) | AtomKind::Mod(inner, divisor) => {
                let (is_quotient, value) = (matches!(atom.kind, AtomKind::Div(..)), self.linear(inner));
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
            AtomKind::Data(value) => {
                let (index, last) = (self.value(*value, None).text, atom.max);
                format!("{index} < 0 ? 0 : {index} > {last} ? {last} : {index}")
            }
        };
        Linear::named(self.out.temporary(self.index_type(), expression))
    }

    /// A pointer, and the element's constant distance from it.
    pub fn address(&mut self, access: &Access) -> (String, i64) {
        let Linear { variable, constant } = self.linear(&access.offset);
        let base = format!("b{}", access.buffer.0);
        if variable.is_empty() {
            return (base, constant);
        }
        let pointer = format!("{} *", c_type(self.nest[access.buffer].dtype));
        (self.out.temporary(&pointer, format!("{base} + ({variable})")), constant)
    }
}
