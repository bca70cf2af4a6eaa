//! Turns a stage's expression into the operations of a statement, inlining and simplifying on the way.

use crate::error::ScheduleRule;
use crate::state::{Location, State};
use crate::{Access, Affine, Atom, AtomKind, BinaryOp, BufferId, DType, Expr, LoadId, Nest, Op, Scalar, StageId};
use crate::{Value, ValueId};
use smallvec::SmallVec;

/// The most operations in a nest. Inlining a chain of stencils multiplies them without bound.
const MAX_VALUES: usize = 20_000;
/// Larger integers are left to wrapping arithmetic at run time.
const MAX_INDEX: i128 = 1 << 56;

/// An integer stays a sum of counters for as long as it can, so that bounds and strides are known.
enum Term {
    Index(Affine),
    Value(ValueId),
}

pub(crate) struct Statement<'a, 'n> {
    state: &'a State<'a>,
    nest: &'n mut Nest,
    /// Elements already read or inlined in this statement.
    known: SmallVec<[(StageId, Known); 8]>,
}

enum Known {
    Loaded(LoadId, ValueId),
    Inlined(Vec<Affine>, ValueId),
}

impl<'a, 'n> Statement<'a, 'n> {
    pub fn new(state: &'a State<'a>, nest: &'n mut Nest) -> Self {
        Self { state, nest, known: SmallVec::new() }
    }

    /// The value of `expr` when its axes are `axes`.
    pub fn value(&mut self, expr: &Expr, axes: &[Affine]) -> Result<ValueId, ScheduleRule> {
        let term = self.term(expr, axes)?;
        Ok(self.materialize(term))
    }

    fn push(&mut self, op: Op, dtype: DType, depends: u64) -> ValueId {
        self.nest.values.push(Value { op, dtype, depends });
        ValueId(self.nest.values.len() - 1)
    }

    fn derived(&mut self, op: Op, dtype: DType, operands: &[ValueId]) -> Term {
        let depends = operands.iter().fold(0, |depths, &operand| depths | self.nest[operand].depends);
        Term::Value(self.push(op, dtype, depends))
    }

    fn truth(&mut self, value: bool) -> Term {
        Term::Value(self.push(Op::Literal(Scalar::Bool(value)), DType::Bool, 0))
    }

    fn known_truth(&self, value: ValueId) -> Option<bool> {
        match self.nest[value].op {
            Op::Literal(Scalar::Bool(truth)) => Some(truth),
            _ => None,
        }
    }

    fn materialize(&mut self, term: Term) -> ValueId {
        match term {
            Term::Value(value) => value,
            Term::Index(index) => {
                let depends = self.nest.atoms.depends(&index);
                let op = index.as_constant().map_or(Op::Index(index), |value| Op::Literal(Scalar::I64(value)));
                self.push(op, DType::I64, depends)
            }
        }
    }

    fn term(&mut self, expr: &Expr, axes: &[Affine]) -> Result<Term, ScheduleRule> {
        Ok(match expr {
            Expr::Float(value) => Term::Value(self.push(Op::Literal(Scalar::F32(value.get())), DType::F32, 0)),
            Expr::Double(value) => Term::Value(self.push(Op::Literal(Scalar::F64(value.get())), DType::F64, 0)),
            Expr::Bool(value) => self.truth(*value),
            Expr::Int(value) => Term::Index((*value).into()),
            Expr::Size(size) => Term::Index(self.nest.atoms.size(*size)),
            Expr::Axis(axis) => Term::Index(axes[*axis].clone()),
            Expr::Load(stage, indices) => Term::Value(self.load(*stage, indices, axes)?),
            Expr::Unary(op, a) => {
                let a = self.value(a, axes)?;
                self.derived(Op::Unary(*op, a), self.nest[a].dtype, &[a])
            }
            Expr::Binary(op, a, b) => {
                let a = self.term(a, axes)?;
                let b = self.term(b, axes)?;
                self.binary(*op, a, b)
            }
            Expr::Select(condition, then, otherwise) => {
                let condition = self.value(condition, axes)?;
                if let Some(truth) = self.known_truth(condition) {
                    return self.term(if truth { then } else { otherwise }, axes);
                }
                let a = self.value(then, axes)?;
                let b = self.value(otherwise, axes)?;
                self.derived(Op::Select(condition, a, b), self.nest[a].dtype, &[condition, a, b])
            }
            Expr::Cast(dtype, a) => {
                let a = self.value(a, axes)?;
                match self.nest[a].op {
                    _ if self.nest[a].dtype == *dtype => Term::Value(a),
                    Op::Literal(value) => Term::Value(self.push(Op::Literal(value.cast(*dtype)), *dtype, 0)),
                    _ => self.derived(Op::Cast(a), *dtype, &[a]),
                }
            }
        })
    }

    fn binary(&mut self, op: BinaryOp, a: Term, b: Term) -> Term {
        if let (Term::Index(a), Term::Index(b)) = (&a, &b)
            && let Some(term) = self.index_arithmetic(op, a, b)
        {
            return term;
        }
        let a = self.materialize(a);
        let b = self.materialize(b);
        if matches!(op, BinaryOp::And | BinaryOp::Or) {
            for (one, other) in [(a, b), (b, a)] {
                if let Some(truth) = self.known_truth(one) {
                    return Term::Value(if truth == (op == BinaryOp::And) { other } else { one });
                }
            }
        }
        let dtype = op.result(self.nest[a].dtype).expect("the stages have been checked");
        if let (BinaryOp::Mul, &Op::Literal(a), &Op::Literal(b)) = (op, &self.nest[a].op, &self.nest[b].op) {
            return Term::Value(self.push(Op::Literal(a.binary(op, b)), dtype, 0));
        }
        self.derived(Op::Binary(op, a, b), dtype, &[a, b])
    }

    fn index_arithmetic(&mut self, op: BinaryOp, a: &Affine, b: &Affine) -> Option<Term> {
        let size = |sum: &Affine| {
            let (low, high) = self.nest.atoms.range(sum);
            i128::from(low).abs().max(i128::from(high).abs())
        };
        let left = size(a);
        let right = size(b);
        if left.max(right) > MAX_INDEX || (op == BinaryOp::Mul && left * right > MAX_INDEX) {
            return None;
        }
        Some(Term::Index(match (op, a.as_constant(), b.as_constant()) {
            (BinaryOp::Add, ..) => a.clone().plus(b, 1),
            (BinaryOp::Sub, ..) => a.clone().plus(b, -1),
            (BinaryOp::Mul, Some(factor), _) => Affine::default().plus(b, factor),
            (BinaryOp::Mul, _, Some(factor)) => Affine::default().plus(a, factor),
            (BinaryOp::Div, _, Some(divisor @ 1..)) => self.nest.atoms.divide(a, divisor).0,
            (BinaryOp::Mod, _, Some(divisor @ 1..)) => self.nest.atoms.divide(a, divisor).1,
            (BinaryOp::Mul | BinaryOp::Div | BinaryOp::Mod, ..) => {
                let least = i64::from(op != BinaryOp::Mul);
                let size = self.nest.atoms.as_size(b).filter(|size| size.varies() && *size >= least)?;
                self.nest.atoms.sized(op, a, size)
            }
            (BinaryOp::Lt | BinaryOp::Le, ..) => {
                let mut slack = b.clone().plus(a, -1);
                slack.constant -= i64::from(op == BinaryOp::Lt);
                let (low, high) = self.nest.atoms.range(&slack);
                let depends = self.nest.atoms.depends(&slack);
                return Some(if low >= 0 || high < 0 {
                    self.truth(low >= 0)
                } else {
                    Term::Value(self.push(Op::NonNegative(slack), DType::Bool, depends))
                });
            }
            _ => return None,
        }))
    }

    fn load(&mut self, id: StageId, written: &[Expr], axes: &[Affine]) -> Result<ValueId, ScheduleRule> {
        if self.nest.values.len() > MAX_VALUES {
            return Err(ScheduleRule::TooManyOperations(MAX_VALUES));
        }
        let stage = &self.state.stages[id.0];
        let mut indices = Vec::with_capacity(written.len());
        for (axis, index) in written.iter().enumerate() {
            let extent = stage.def.extent(axis);
            indices.push(match self.term(index, axes)? {
                Term::Index(sum) if is_plain(index) => sum,
                Term::Index(sum) if matches!(self.nest.atoms.range(&sum), (0.., high) if extent > high) => sum,
                unbounded => {
                    let value = self.materialize(unbounded);
                    let depends = self.nest[value].depends;
                    let last = extent - 1;
                    self.nest.atoms.intern(Atom {
                        kind: AtomKind::Data(value),
                        min: 0,
                        max: last.most(),
                        last,
                        depends,
                    })
                }
            });
        }
        let seen = self.known.iter().filter(|known| known.0 == id).find_map(|(_, known)| match known {
            Known::Loaded(load, value) => (self.nest[*load].indices == indices).then_some(*value),
            Known::Inlined(at, value) => (*at == indices).then_some(*value),
        });
        if let Some(value) = seen {
            return Ok(value);
        }
        if let Some(body) = stage.def.body().filter(|_| stage.location == Location::Inline) {
            let value = self.value(body, &indices)?;
            self.known.push((id, Known::Inlined(indices, value)));
            return Ok(value);
        }
        let load = LoadId(self.nest.loads.len());
        let depends = indices.iter().fold(0, |depths, index| depths | self.nest.atoms.depends(index));
        self.nest.loads.push(Access { buffer: BufferId(id.0), indices, offset: Affine::default() });
        let value = self.push(Op::Load(load), stage.def.dtype, depends);
        self.known.push((id, Known::Loaded(load, value)));
        Ok(value)
    }
}

/// Whether the index is one that its author keeps in range. A `Select` that folds away must still be clamped.
fn is_plain(index: &Expr) -> bool {
    !index.any(&|node| matches!(node, Expr::Select(..)))
}
