//! Selects that are decided for a whole vector at once.

use crate::emitter::{Emitter, Lanes};
use crate::text::{Linear, Operand, type_at};
use foresee_program::{Boundary, DType, InstructionId};

impl Emitter<'_> {
    /// Evaluates only the side that is taken, since the other may read out of bounds.
    pub fn branch(&mut self, condition: &str, sides: [InstructionId; 2], lanes: Option<Lanes>) -> Operand {
        let dtype = self.code[sides[0]].ty.element;
        let width = Lanes::width(lanes);
        self.cases(dtype, width, [format!("if ({condition})"), "else".into()], |this, n| this.value(sides[n], lanes))
    }

    /// Takes apart only a vector that lies across the boundary.
    pub fn either_side(&mut self, boundary: Boundary<'_>, lanes: Lanes) -> Operand {
        let Boundary { slack, stride, sides, across, alignment } = boundary;
        let first = self.linear(slack);
        let to_last = stride * (lanes.width - 1);
        let [least, most] =
            [to_last.min(0), to_last.max(0)].map(|moved| Linear { constant: first.constant + moved, ..first.clone() });
        let dtype = self.code[across].ty.element;
        let whole = |this: &mut Self, side| {
            Operand::new(this.value(side, Some(lanes)).widened(lanes.width), dtype, lanes.width)
        };
        match (least.as_constant(), most.as_constant()) {
            (Some(0..), _) => return whole(self, sides[0]),
            (_, Some(..0)) => return whole(self, sides[1]),
            (Some(_), _) => return self.value(across, Some(lanes)),
            _ if alignment % lanes.width == 0 => {
                return self.branch(&format!("{least} >= 0"), sides, Some(lanes));
            }
            _ => {}
        }
        let heads = [format!("if ({least} >= 0)"), format!("else if ({most} < 0)"), "else".into()];
        self.cases(dtype, lanes.width, heads, |this, n| match sides.get(n) {
            Some(&side) => this.value(side, Some(lanes)),
            None => this.value(across, Some(lanes)),
        })
    }

    /// A variable that is set under each of `heads` to the value of the case with that number.
    fn cases<const N: usize>(
        &mut self,
        dtype: DType,
        width: i64,
        heads: [String; N],
        case: impl Fn(&mut Self, usize) -> Operand,
    ) -> Operand {
        let result = self.out.fresh('t');
        self.out.line(format!("{} {result};", type_at(dtype, width)));
        for (n, head) in heads.into_iter().enumerate() {
            self.scoped(head, |this| {
                let value = case(this, n).widened(width);
                this.out.line(format!("{result} = {value};"));
            });
        }
        Operand::new(result, dtype, width)
    }
}
