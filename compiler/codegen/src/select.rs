//! Selects that are decided for a whole vector at once.

use crate::emitter::{Emitter, Linear};
use crate::values::{Lanes, Operand, type_at};
use foresee_program::{Affine, DType, ValueId};

impl Emitter<'_> {
    /// Evaluates only the side that is taken, since the other may read out of bounds.
    pub fn branch(&mut self, condition: &str, sides: [ValueId; 2], lanes: Option<Lanes>) -> Operand {
        let (dtype, width) = (self.nest[sides[0]].dtype, lanes.map_or(1, |lanes| lanes.width));
        self.cases(dtype, width, [format!("if ({condition})"), "else".into()], |this, n| this.value(sides[n], lanes))
    }

    /// The select `id`, whose condition tests a slack that each lane moves by `stride`. Only a vector that lies across
    /// the boundary is taken apart.
    pub fn either_side(
        &mut self,
        id: ValueId,
        (slack, stride): (&Affine, i64),
        sides: [ValueId; 2],
        lanes: Lanes,
    ) -> Operand {
        let (first, across) = (self.linear(slack), stride * (lanes.width - 1));
        let [least, most] =
            [across.min(0), across.max(0)].map(|moved| Linear { constant: first.constant + moved, ..first.clone() });
        let whole =
            |this: &mut Self, side| Operand::new(this.value(side, Some(lanes)).widened(lanes.width), lanes.width);
        match (least.as_constant(), most.as_constant()) {
            (Some(0..), _) => return whole(self, sides[0]),
            (_, Some(..0)) => return whole(self, sides[1]),
            (Some(_), _) => return self.lane_by_lane(id, lanes),
            _ if self.falls_between_vectors(slack, stride, lanes) => {
                return self.branch(&format!("{least} >= 0"), sides, Some(lanes));
            }
            _ => {}
        }
        let heads = [format!("if ({least} >= 0)"), format!("else if ({most} < 0)"), "else".into()];
        self.cases(self.nest[id].dtype, lanes.width, heads, |this, n| match sides.get(n) {
            Some(&side) => this.value(side, Some(lanes)),
            None => this.lane_by_lane(id, lanes),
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
        Operand::new(result, width)
    }

    fn falls_between_vectors(&self, slack: &Affine, stride: i64, Lanes { counter, width }: Lanes) -> bool {
        // Vectors start at multiples of their width, unless a guard moves the start of the loop.
        let mut guards = self.nest.blocks.iter().flat_map(|block| &block.guards);
        stride.abs() == 1
            && (slack.constant + i64::from(stride < 0)) % width == 0
            && slack.terms().iter().all(|&(atom, factor)| atom == counter || factor % width == 0)
            && guards.all(|guard| guard.slack.factor(counter) <= 0)
    }
}
