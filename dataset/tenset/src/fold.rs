//! The values of expressions that read no tensor.

use foresee_program::{Expr, Scalar, checked_elements};

/// The most points at which one expression is evaluated.
const MAX_POINTS: i64 = 1 << 12;

fn value(expr: &Expr, axes: &[i64]) -> Option<Scalar> {
    Some(match expr {
        Expr::Float(value) => Scalar::F32(value.get()),
        Expr::Double(value) => Scalar::F64(value.get()),
        Expr::Int(value) => Scalar::I64(*value),
        Expr::Bool(value) => Scalar::Bool(*value),
        Expr::Axis(axis) => Scalar::I64(*axes.get(*axis)?),
        Expr::Load(..) | Expr::Size(_) => return None,
        Expr::Unary(op, a) => value(a, axes)?.unary(*op),
        Expr::Binary(op, a, b) => value(a, axes)?.binary(*op, value(b, axes)?),
        Expr::Select(condition, a, b) => value(if value(condition, axes)?.to_bool() { a } else { b }, axes)?,
        Expr::Cast(dtype, a) => value(a, axes)?.cast(*dtype),
    })
}

/// The value at each point of `shape`, in row-major order, unless those are too many.
pub(crate) fn values(expr: &Expr, shape: &[i64]) -> Option<Vec<Scalar>> {
    let at = |mut point: i64| {
        let mut axes = shape.to_vec();
        for axis in axes.iter_mut().rev() {
            (*axis, point) = (point % *axis, point / *axis);
        }
        value(expr, &axes)
    };
    (0..checked_elements(shape).filter(|&count| count <= MAX_POINTS)?).map(at).collect()
}

/// The value, if it is the same at every point of `shape`.
pub(crate) fn constant(expr: &Expr, shape: &[i64]) -> Option<Scalar> {
    let used = |axis: usize| expr.any(&|node| *node == Expr::Axis(axis));
    let varying: Vec<i64> =
        shape.iter().enumerate().map(|(axis, &extent)| if used(axis) { extent } else { 1 }).collect();
    let values = values(expr, &varying)?;
    values.first().copied().filter(|first| values.iter().all(|other| other == first))
}
