//! Selects that are decided for a whole vector at once.

use crate::emitter::{Emitter, Linear};
use crate::values::{Lanes, Operand, type_at};
use foresee_program::{Affine, ValueId};

impl Emitter<'_> {
    /// Evaluates only the side that is taken, since the other may read out of bounds.
    pub fn branch(&mut self, condition: &str, sides: [ValueId; 2], lanes: Option<Lanes>) -> Operand {
        let (result, width) = (self.out.fresh('t'), lanes.map_or(1, |lanes| lanes.width));
        self.out.line(format!("{} {result};", type_at(self.nest[sides[0]].dtype, width)));
        for (head, side) in [format!("if ({condition})"), "else".into()].into_iter().zip(sides) {
            self.scoped(head, |this| {
                let value = this.value(side, lanes).widened(width);
                this.out.line(format!("{result} = {value};"));
            });
        }
        Operand::new(result, width)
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
        let result = self.out.fresh('t');
        self.out.line(format!("v{} {result};", lanes.width));
        let heads = [format!("if ({least} >= 0)"), format!("else if ({most} < 0)"), "else".into()];
        for (n, head) in heads.into_iter().enumerate() {
            self.scoped(head, |this| {
                let value = match sides.get(n) {
                    Some(&side) => whole(this, side),
                    None => this.lane_by_lane(id, lanes),
                };
                this.out.line(format!("{result} = {};", value.text));
            });
        }
        Operand::new(result, lanes.width)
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
