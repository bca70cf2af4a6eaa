//! A loop nest as readable text.

use crate::{Access, Affine, Annotation, AtomKind, BlockId, Nest, Op, Place, Scalar, Storage, ValueId};
use std::fmt::{Display, Formatter, Result};

/// Shared operands are written at each use, so a deep statement is cut off.
const MAX_PRINTED_DEPTH: usize = 12;

impl Display for Nest {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.blocks_at(None).try_for_each(|block| self.write_block(f, block))
    }
}

impl Nest {
    fn write_block(&self, f: &mut Formatter<'_>, id: BlockId) -> Result {
        let block = &self[id];
        let line = |f: &mut Formatter<'_>, depth: usize, text: String| writeln!(f, "{:1$}{text}", "", depth * 2);
        let buffer = &self[block.store.buffer];
        if matches!(buffer.storage, Storage::Local | Storage::Cooperative | Storage::Shared) {
            line(f, block.depth, format!("allocate {}{:?}", buffer.name, buffer.shape))?;
        }
        for (n, l) in block.loops.iter().enumerate() {
            let kind = match l.annotation {
                Annotation::Serial if l.reduce => "reduce".into(),
                Annotation::Serial => "for".into(),
                other => format!("{other:?}").to_lowercase(),
            };
            line(f, block.depth + n, format!("{kind} i{} < {}", block.depth + n, l.extent))?;
            self.blocks_at(Some(Place { block: id, loops: n + 1 })).try_for_each(|inner| self.write_block(f, inner))?;
        }
        let assign = match block.reduce.map(|op| op.combiner()) {
            Some(op) => format!("{}=", op.symbol()),
            None => "=".into(),
        };
        let guards: String = block.guards.iter().map(|guard| format!(" if {} >= 0", self.sum(&guard.slack))).collect();
        let statement = format!("{} {assign} {}{guards}", self.element(&block.store), self.text(block.value, 0));
        line(f, block.depth + block.loops.len(), statement)
    }

    pub(crate) fn sum(&self, sum: &Affine) -> String {
        let term = |&(atom, factor): &(_, i64)| {
            let name = match &self.atoms[atom].kind {
                AtomKind::Loop => format!("i{}", self.atoms[atom].depends.trailing_zeros()),
                AtomKind::Div(inner, divisor) => format!("(({}) / {divisor})", self.sum(inner)),
                AtomKind::Mod(inner, divisor) => format!("(({}) % {divisor})", self.sum(inner)),
                AtomKind::Size(size) => format!("({size})"),
                AtomKind::Sized(op, inner, size) => format!("(({}) {} ({size}))", self.sum(inner), op.symbol()),
                AtomKind::Data(value) => format!("clamp({})", self.text(*value, 0)),
            };
            match factor {
                1 => name,
                -1 => format!("-{name}"),
                _ => format!("{factor}*{name}"),
            }
        };
        let constant = (sum.constant != 0 || sum.terms().is_empty()).then(|| sum.constant.to_string());
        sum.terms().iter().map(term).chain(constant).collect::<Vec<_>>().join(" + ").replace("+ -", "- ")
    }

    pub(crate) fn element(&self, access: &Access) -> String {
        let buffer = &self[access.buffer];
        let indices: Vec<_> = access.indices.iter().map(|index| self.sum(index)).collect();
        format!("{}{}[{}]", buffer.name, if buffer.packing.is_some() { ".packed" } else { "" }, indices.join(", "))
    }

    fn text(&self, value: ValueId, depth: usize) -> String {
        if depth > MAX_PRINTED_DEPTH {
            return "...".into();
        }
        let of = |operand: &ValueId| self.text(*operand, depth + 1);
        match &self[value].op {
            Op::Literal(Scalar::F32(value)) => format!("{value:?}"),
            Op::Literal(Scalar::F64(value)) => format!("{value:?}"),
            Op::Literal(Scalar::I64(value)) => value.to_string(),
            Op::Literal(Scalar::Bool(value)) => value.to_string(),
            Op::Literal(other) => other.to_f64().to_string(),
            Op::Index(index) => format!("({})", self.sum(index)),
            Op::NonNegative(slack) => format!("({} >= 0)", self.sum(slack)),
            Op::Load(load) => self.element(&self[*load]),
            Op::Unary(op, a) => format!("{}({})", format!("{op:?}").to_lowercase(), of(a)),
            Op::Binary(op, a, b) if op.symbol().starts_with(char::is_alphabetic) => {
                format!("{}({}, {})", op.symbol(), of(a), of(b))
            }
            Op::Binary(op, a, b) => format!("({} {} {})", of(a), op.symbol(), of(b)),
            Op::Select(condition, a, b) => format!("({} ? {} : {})", of(condition), of(a), of(b)),
            Op::Cast(a) => format!("{}({})", self[value].dtype, of(a)),
        }
    }
}
