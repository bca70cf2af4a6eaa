//! Copies of two or four floats with one load.

use super::block::GpuBlock;
use crate::emitter::Emitter;
use crate::text::{Linear, Operand};
use foresee_program::{InstructionId, Loop, Operation, Storage};

impl<'a> Emitter<'a> {
    /// All iterations of the innermost loop, whose counter stands at 0.
    pub(super) fn fetch_vector(&mut self, at: &GpuBlock<'a>, last: &Loop) {
        let vector = self.out.fresh('t');
        let store = &at.block.store;
        let width = last.extent;
        self.out.line(format!("float{width} {vector};"));
        self.assign_vector(&vector, at.statement.widest());
        let space = match self.nest[store.buffer].storage {
            _ if !self.nest.is_aligned(&store.offset, last.counter, width) => None,
            Storage::Cooperative => Some("FS_SHARED"),
            Storage::Argument(_) | Storage::Shared => Some("FS_GLOBAL"),
            _ => None,
        };
        if let Some(space) = space {
            let position = self.position(store);
            return self.out.line(format!("*({space} float{width} *)(b{} + {position}) = {vector};", store.buffer.0));
        }
        for (lane, name) in (0..width).zip(['x', 'y', 'z', 'w']) {
            self.bind(last.counter, Linear::from(lane));
            self.write(store, 1, &Operand::new(format!("{vector}.{name}"), at.dtype, 1));
        }
    }

    fn assign_vector(&mut self, vector: &str, id: InstructionId) {
        let width = self.code[id].ty.lanes;
        let value = match self.code[id].operation {
            Operation::Load(access) => {
                format!("*(FS_GLOBAL const float{width} *)(b{} + {})", access.buffer.0, self.position(access))
            }
            Operation::Branch(condition, [then, otherwise]) => {
                let condition = self.value(condition, None).text;
                self.scoped(format!("if ({condition})"), |this| this.assign_vector(vector, then));
                return self.scoped("else", |this| this.assign_vector(vector, otherwise));
            }
            Operation::Broadcast(scalar) => format!("FS_SPLAT{width}({})", self.value(scalar, None).text),
            other => unreachable!("a GPU's plan vectorizes only copies, not {other:?}"),
        };
        self.out.line(format!("{vector} = {value};"));
    }
}
