//! The elementwise stages after an operator. A log shows how many there are and what they read, but not what they
//! compute, so each is the usual operation for its place.

use foresee_program::{BinaryOp, Expr, StageId, UnaryOp};

use super::draft::Draft;
use super::outline::Role;

/// TVM gives each scalar constant a stage. So scaling has two, and GELU three constants and five operations.
const SCALE_STAGES: usize = 2;
const GELU_STAGES: usize = 8;

/// Adds all remaining stages. `operands` are inputs that came before the operator, and that nothing has read.
pub(super) fn write(draft: &mut Draft<'_>, mut value: StageId, mut operands: Vec<StageId>) -> Option<StageId> {
    while let Some(role) = draft.roles_ahead().first() {
        match role {
            Role::Input => operands.push(draft.input()?),
            Role::Reduction => return None,
            Role::Elementwise => {
                value = match operands.pop() {
                    Some(operand) => combine(draft, value, operand)?,
                    None => activate(draft, value),
                }
            }
        }
    }
    operands.is_empty().then_some(value)
}

fn combine(draft: &mut Draft<'_>, value: StageId, operand: StageId) -> Option<StageId> {
    let shape = draft.shape(value);
    let own = draft.shape(operand);
    // Shapes broadcast from their last axes.
    let first = shape.len().checked_sub(own.len())?;
    let index = |(axis, &extent): (usize, &i64)| match extent {
        _ if extent == shape[axis] => Some(Expr::Axis(axis)),
        1 => Some(Expr::Int(0)),
        _ => None,
    };
    let indices = (first..).zip(&own).map(index).collect::<Option<Vec<_>>>()?;
    // Two vectors in a row are a batch normalization's scale and shift.
    let scales = own != shape && draft.input_ahead(0) == Some(&own[..]);
    let (name, op) = if scales { ("multiply", BinaryOp::Mul) } else { ("add", BinaryOp::Add) };
    Some(draft.dag.compute(name, &shape, |i| value.at(i.to_vec()).binary(op, operand.at(indices))))
}

fn activate(draft: &mut Draft<'_>, value: StageId) -> StageId {
    match draft.roles_ahead().iter().take_while(|&&role| role == Role::Elementwise).count() {
        GELU_STAGES => gelu(draft, value),
        SCALE_STAGES.. => {
            let factor = constant(draft, 0.5);
            map(draft, "multiply", value, |x| x * factor)
        }
        _ => map(draft, "relu", value, |x| x.binary(BinaryOp::Max, 0.0_f32)),
    }
}

fn gelu(draft: &mut Draft<'_>, value: StageId) -> StageId {
    let offset = constant(draft, 0.5);
    let scale = constant(draft, std::f32::consts::FRAC_1_SQRT_2);
    let scaled = map(draft, "multiply", value, |x| x * scale);
    let erf = map(draft, "erf", scaled, |x| x.unary(UnaryOp::Erf));
    let half = constant(draft, 0.5);
    let halved = map(draft, "multiply", erf, |x| x * half);
    let gate = map(draft, "add", halved, |x| offset + x);
    let shape = draft.shape(value);
    draft.dag.compute("multiply", &shape, |i| value.at(i.to_vec()) * gate.at(i.to_vec()))
}

fn constant(draft: &mut Draft<'_>, value: f32) -> Expr {
    draft.dag.compute("constant", &[], |_| value.into()).at([])
}

pub(super) fn map(draft: &mut Draft<'_>, name: &str, value: StageId, body: impl FnOnce(Expr) -> Expr) -> StageId {
    let shape = draft.shape(value);
    draft.dag.compute(name, &shape, |i| body(value.at(i.to_vec())))
}
