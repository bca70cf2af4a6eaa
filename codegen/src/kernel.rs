//! One loop nest as a C kernel: a function for each top-level block, and a table of them for the thread pool.

use crate::emitter::{Emitter, Linear, c_type};
use crate::unit::Helper;
use crate::values::Operand;
use foresee_program::{BlockId, BufferId, Machine, Nest, Scalar, Storage};
use std::collections::BTreeSet;

/// Buffers start on cache lines, and two threads' buffers on different pairs of them.
pub(crate) const ALIGNMENT: usize = 128;
/// A local buffer up to this size is an array on the stack, which the compiler may keep in registers.
const MAX_STACK_BYTES: usize = 4096;

/// The C text of one kernel.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) helpers: BTreeSet<Helper>,
    pub(crate) shared_bytes: usize,
    pub(crate) local_bytes: usize,
}

impl Kernel {
    /// Emits `nest` as the `fs_kernel` called `name`, which must be a C identifier.
    pub fn emit(nest: &Nest, machine: &Machine, name: &str) -> Self {
        let (mut shared_bytes, mut local_bytes) = (0, 0);
        let reserve =
            |used: &mut usize, bytes: usize| std::mem::replace(used, *used + bytes.next_multiple_of(ALIGNMENT));
        let mut declarations = Vec::new();
        for (id, buffer) in nest.buffers.iter().enumerate() {
            let (element, bytes) = (c_type(buffer.dtype), buffer.bytes());
            let pointer = |to: String| format!("{element} *b{id} = ({element} *)({to});");
            declarations.push(match &buffer.storage {
                Storage::Argument(position) => pointer(format!("args[{position}]")),
                Storage::Shared => pointer(format!("shared + {}", reserve(&mut shared_bytes, bytes))),
                Storage::Local if bytes <= MAX_STACK_BYTES => {
                    format!("{element} b{id}[{}] __attribute__((aligned(64)));", buffer.elements)
                }
                Storage::Local => pointer(format!("local + {}", reserve(&mut local_bytes, bytes))),
                Storage::Table(values) => {
                    let values: Vec<_> = values.iter().map(|v| Operand::literal(Scalar::F32(v.get())).text).collect();
                    format!("static float b{id}[] __attribute__((unused)) = {{{}}};", values.join(", "))
                }
                Storage::Unused => String::new(),
            });
        }

        let mut emitter = Emitter::new(nest, machine);
        let mut phases = Vec::new();
        for root in nest.blocks_at(None) {
            let function = format!("{name}_{}", phases.len());
            let head = format!(
                "static FS_TARGET void {function}(void *const *args, char *shared, char *local, fs_int begin, fs_int end)"
            );
            emitter.scoped(head, |this| {
                this.out.line("(void)args, (void)shared, (void)local;");
                buffers_of(nest, root).iter().for_each(|id| this.out.line(&declarations[id.0]));
                phases.push(format!("{{{function}, {}}}", this.share_of_phase(root)));
            });
        }
        let (count, phases) = (phases.len(), phases.join(", "));
        emitter.out.line(format!("static const fs_phase {name}_phases[] = {{{phases}}};"));
        emitter.out.line(format!(
            "FS_LINKAGE const fs_kernel {name} = {{{name}_phases, {count}, {shared_bytes}, {local_bytes}}};"
        ));
        Self { name: name.into(), text: emitter.out.finish(), helpers: emitter.helpers, shared_bytes, local_bytes }
    }

    /// The kernel's own text, without the definitions that it needs.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// The buffers that a top-level block, or one inside it, touches.
fn buffers_of(nest: &Nest, root: BlockId) -> BTreeSet<BufferId> {
    let blocks = (0..nest.blocks.len()).map(BlockId).filter(|&id| nest.root_of(id) == root).map(|id| &nest[id]);
    let accesses = blocks.flat_map(|block| nest.loads[block.loads.clone()].iter().chain([&block.store]));
    accesses.map(|access| access.buffer).collect()
}

impl Emitter<'_> {
    /// Emits the chunks from `begin` to `end` of a top-level block, and returns how many there are in all.
    fn share_of_phase(&mut self, root: BlockId) -> i64 {
        let at = self.current(root);
        let mut chunks = 1;
        self.scoped("for (__UINT64_TYPE__ chunk = begin; chunk < (__UINT64_TYPE__)end; chunk++)", |this| {
            for (depth, l) in at.block.loops[..at.plan.parallel].iter().enumerate().rev() {
                this.out.line(format!("fs_int i{depth} = chunk / {chunks} % {};", l.extent));
                this.bind(l.counter, Linear::named(format!("i{depth}")));
                chunks *= l.extent;
            }
            this.block(&at);
        });
        chunks
    }
}
