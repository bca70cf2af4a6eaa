//! Copies of two or four floats with one load.

use super::loops::Bound;
use crate::emitter::{Emitter, Linear};
use crate::values::Operand;
use foresee_program::{Loop, Op, Storage, ValueId};

impl<'a> Emitter<'a> {
    /// All iterations of the innermost loop, whose counter stands at 0.
    pub(super) fn fetch_vector(&mut self, at: &Bound<'a>, last: &Loop) {
        let (vector, store, width) = (self.out.fresh('t'), &at.block.store, last.extent);
        self.out.line(format!("float{width} {vector};"));
        self.assign_vector(&vector, at.block.value, last);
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
            self.write(store, None, &Operand::new(format!("{vector}.{name}"), 1));
        }
    }

    fn assign_vector(&mut self, vector: &str, id: ValueId, last: &Loop) {
        let (nest, width) = (self.nest, last.extent);
        let varies = nest[id].depends & nest.atoms[last.counter].depends != 0;
        let value = match nest[id].op {
            Op::Load(load) if varies => {
                format!("*(FS_GLOBAL const float{width} *)(b{} + {})", nest[load].buffer.0, self.position(&nest[load]))
            }
            Op::Select(condition, then, otherwise) if varies => {
                let condition = self.value(condition, None).text;
                self.scoped(format!("if ({condition})"), |this| this.assign_vector(vector, then, last));
                return self.scoped("else", |this| this.assign_vector(vector, otherwise, last));
            }
            _ => format!("FS_SPLAT{width}({})", self.value(id, None).text),
        };
        self.out.line(format!("{vector} = {value};"));
    }
}
