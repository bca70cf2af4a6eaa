//! The value of one element of a node.
//!
//! This mirrors `foresee_program::Expr`, except that a load has one flat [`Index`]. A tensor therefore has no
//! shape of its own until a task is emitted, and each task gets the shape that suits its reads.
//!
//! A formula loads at an index, and an index may hold a formula, as in a gather. So both are defined here.

mod index;

use std::sync::Arc;

use foresee_program::{BinaryOp, DType, Scalar, Size, UnaryOp};

/// A node's position in its graph. Nodes read only earlier nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub usize);

/// A sum of scaled atoms and an offset, largest scale first.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Index {
    pub terms: Vec<(Atom, Size)>,
    pub offset: Size,
}

/// A part of an index that is never negative.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Atom {
    Axis {
        id: usize,
        extent: Size,
    },
    Div(Arc<Index>, Size),
    Mod(Arc<Index>, Size),
    /// An integer that a guard or a clamp keeps in `0..extent` wherever it is evaluated.
    Within(Arc<Formula>, Size),
}

/// An expression over a node's axes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Formula {
    Literal(Scalar),
    /// A float that takes the width of the others in its node.
    Number(f64),
    Index(Index),
    Load(NodeId, Index),
    Unary(UnaryOp, Arc<Formula>),
    Binary(BinaryOp, Arc<Formula>, Arc<Formula>),
    Select(Arc<Formula>, Arc<Formula>, Arc<Formula>),
    Cast(DType, Arc<Formula>),
}

macro_rules! binary_methods {
    ($($method:ident $op:ident),*) => {$(
        pub fn $method(self, other: impl Into<Formula>) -> Formula {
            self.binary(BinaryOp::$op, other)
        }
    )*};
}

impl Formula {
    binary_methods!(min Min, max Max, pow Pow, lt Lt, le Le, equals Eq, differs Ne, or Or);

    /// The literal of this type nearest to `value`.
    pub fn number(dtype: DType, value: f32) -> Formula {
        Formula::Literal(Scalar::F32(value).cast(dtype))
    }

    /// A count as a float of this type.
    pub fn count(dtype: DType, count: Size) -> Formula {
        count.fixed().map_or_else(|| Formula::from(count).cast(dtype), |number| (number as f64).into())
    }

    pub fn word(value: i32) -> Formula {
        Formula::Literal(Scalar::I32(value))
    }

    /// Whether `index` is in `0..extent`, testing only the ends that it can pass.
    pub fn inside(index: &Index, extent: impl Into<Size>) -> Formula {
        let extent = extent.into();
        let (low, high) = index.range();
        if high < 0 || low >= extent || extent == 0 {
            return false.into();
        }
        let above = if low >= 0 { true.into() } else { Formula::from(0).le(index) };
        above.and(if high < extent { true.into() } else { Formula::from(index).lt(extent) })
    }

    pub fn all(conditions: impl IntoIterator<Item = Formula>) -> Formula {
        conditions.into_iter().fold(true.into(), Formula::and)
    }

    pub fn unary(self, op: UnaryOp) -> Formula {
        Formula::Unary(op, Arc::new(self))
    }

    pub fn binary(self, op: BinaryOp, other: impl Into<Formula>) -> Formula {
        Formula::Binary(op, Arc::new(self), Arc::new(other.into()))
    }

    pub fn and(self, other: Formula) -> Formula {
        match (self, other) {
            (Formula::Literal(Scalar::Bool(true)), other) | (other, Formula::Literal(Scalar::Bool(true))) => other,
            (a, b) => a.binary(BinaryOp::And, b),
        }
    }

    pub fn select(self, then: impl Into<Formula>, otherwise: impl Into<Formula>) -> Formula {
        match self {
            Formula::Literal(Scalar::Bool(true)) => then.into(),
            Formula::Literal(Scalar::Bool(false)) => otherwise.into(),
            condition => Formula::Select(Arc::new(condition), Arc::new(then.into()), Arc::new(otherwise.into())),
        }
    }

    pub fn cast(self, dtype: DType) -> Formula {
        Formula::Cast(dtype, Arc::new(self))
    }

    /// The quotient of two integers as ONNX has it, rounded towards zero. `/` rounds down.
    pub fn truncated_quotient(&self, divisor: &Formula) -> Formula {
        let signs_differ = self.clone().lt(0).differs(divisor.clone().lt(0));
        self / divisor + signs_differ.and((self % divisor).differs(0)).cast(DType::I64)
    }

    /// Calls `visit` on this formula and every part of it, those inside indices too.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Formula)) {
        fn walk_index<'a>(index: &'a Index, visit: &mut impl FnMut(&'a Formula)) {
            for (atom, _) in &index.terms {
                match atom {
                    Atom::Axis { .. } => {}
                    Atom::Div(inner, _) | Atom::Mod(inner, _) => walk_index(inner, visit),
                    Atom::Within(formula, _) => formula.walk(visit),
                }
            }
        }
        visit(self);
        match self {
            Formula::Literal(_) | Formula::Number(_) => {}
            Formula::Index(index) | Formula::Load(_, index) => walk_index(index, visit),
            Formula::Unary(_, a) | Formula::Cast(_, a) => a.walk(visit),
            Formula::Binary(_, a, b) => [a, b].into_iter().for_each(|part| part.walk(visit)),
            Formula::Select(c, a, b) => [c, a, b].into_iter().for_each(|part| part.walk(visit)),
        }
    }

    /// Every load, in order, repeats included.
    pub fn loads(&self) -> Vec<(NodeId, &Index)> {
        let mut loads = Vec::new();
        self.walk(&mut |part| {
            if let Formula::Load(node, index) = part {
                loads.push((*node, index));
            }
        });
        loads
    }

    /// Whether it reads a size that varies.
    pub fn varies(&self) -> bool {
        let mut found = false;
        self.walk(&mut |part| {
            found |= matches!(part, Formula::Index(index) | Formula::Load(_, index) if index.varies())
        });
        found
    }

    pub fn uses(&self, axis: usize) -> bool {
        let mut found = false;
        self.walk(&mut |part| {
            if let Formula::Index(index) | Formula::Load(_, index) = part {
                found |= index.terms.iter().any(|(atom, _)| !matches!(atom, Atom::Within(..)) && atom.uses(axis));
            }
        });
        found
    }

    /// A bound on the depth of the expression that this becomes.
    pub fn depth(&self) -> usize {
        1 + match self {
            Formula::Literal(_) | Formula::Number(_) => 0,
            Formula::Index(index) | Formula::Load(_, index) => index.depth(),
            Formula::Unary(_, a) | Formula::Cast(_, a) => a.depth(),
            Formula::Binary(_, a, b) => a.depth().max(b.depth()),
            Formula::Select(c, a, b) => c.depth().max(a.depth()).max(b.depth()),
        }
    }

    /// Rebuilds the formula with each outermost index and load passed through `change`.
    pub fn map_leaves(&self, change: &impl Fn(&Formula) -> Formula) -> Formula {
        match self {
            Formula::Literal(_) | Formula::Number(_) | Formula::Index(_) | Formula::Load(..) => change(self),
            Formula::Unary(op, a) => a.map_leaves(change).unary(*op),
            Formula::Binary(op, a, b) => a.map_leaves(change).binary(*op, b.map_leaves(change)),
            Formula::Select(c, a, b) => c.map_leaves(change).select(a.map_leaves(change), b.map_leaves(change)),
            Formula::Cast(dtype, a) => a.map_leaves(change).cast(*dtype),
        }
    }

    /// Replaces axis `k` with `axes[k]`.
    pub fn substitute(&self, axes: &[Index]) -> Formula {
        self.map_leaves(&|leaf| match leaf {
            Formula::Index(index) => Formula::Index(index.substitute(axes)),
            Formula::Load(node, index) => Formula::Load(*node, index.substitute(axes)),
            other => other.clone(),
        })
    }
}

macro_rules! conversions {
    ($($from:ty => $convert:expr),*) => {$(
        impl From<$from> for Formula {
            fn from(value: $from) -> Formula {
                $convert(value)
            }
        }
    )*};
}
conversions!(
    f32 => |value: f32| Formula::Number(value.into()),
    f64 => Formula::Number,
    i64 => |value| Formula::Literal(Scalar::I64(value)),
    bool => |value| Formula::Literal(Scalar::Bool(value)),
    Size => |size: Size| size.fixed().map_or_else(|| Formula::Index(size.into()), Formula::from),
    Index => Formula::Index,
    &Index => |index: &Index| Formula::Index(index.clone()),
    &Formula => Formula::clone
);

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<T: Into<Formula>> std::ops::$trait<T> for Formula {
            type Output = Formula;
            fn $method(self, other: T) -> Formula {
                self.binary(BinaryOp::$op, other)
            }
        }
        impl<T: Into<Formula>> std::ops::$trait<T> for &Formula {
            type Output = Formula;
            fn $method(self, other: T) -> Formula {
                self.clone().binary(BinaryOp::$op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Mod);
