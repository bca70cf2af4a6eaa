//! One loop nest as a C kernel: a function for each top-level block, which the thread pool runs one after another.

use crate::emitter::{Emitter, Linear, c_type};
use crate::unit::Helper;
use crate::values::Operand;
use foresee_program::{BlockId, BufferId, Machine, Nest, Scalar, Storage};
use std::collections::BTreeSet;

/// Buffers start on cache lines, and two threads' buffers on different pairs of them.
pub(crate) const ALIGNMENT: usize = 128;
/// A local buffer up to this size is an array on the stack, which the compiler may keep in registers.
const MAX_STACK_BYTES: usize = 4096;

/// One top-level block as an `fs_phase_fn`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Phase {
    /// The function's name, a hash of its body, so that kernels with a phase in common can share its code.
    pub name: String,
    /// The function's body.
    pub body: String,
    /// The iterations that the thread pool shares out.
    pub chunks: i64,
    pub(crate) helpers: BTreeSet<Helper>,
}

/// The C text of one kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// In the order in which they run.
    pub phases: Vec<Phase>,
    /// Working memory that the threads share.
    pub shared_bytes: usize,
    /// Working memory of each thread.
    pub local_bytes: usize,
}

/// Takes `bytes` from an area of which `used` are taken, and returns where they start.
fn reserve(used: &mut usize, bytes: usize) -> usize {
    std::mem::replace(used, *used + bytes.next_multiple_of(ALIGNMENT))
}

impl Kernel {
    /// Emits `nest` for `machine`.
    pub fn emit(nest: &Nest, machine: &Machine) -> Self {
        let mut kernel = Self { phases: Vec::new(), shared_bytes: 0, local_bytes: 0 };
        let shared =
            nest.buffers.iter().map(|buffer| if buffer.storage == Storage::Shared { buffer.bytes() } else { 0 });
        let shared_offsets: Vec<usize> = shared.map(|bytes| reserve(&mut kernel.shared_bytes, bytes)).collect();
        for root in nest.blocks_at(None) {
            let (mut emitter, mut chunks, mut local_bytes) = (Emitter::new(nest, machine), 1, 0);
            emitter.scoped("", |this| {
                this.out.line("(void)args, (void)shared, (void)local;");
                for id in buffers_of(nest, root) {
                    this.out.line(declaration(nest, id, shared_offsets[id.0], &mut local_bytes));
                }
                chunks = this.share_of_phase(root);
            });
            let body = emitter.out.finish();
            let name = format!("fs_phase_{:032x}", xxhash_rust::xxh3::xxh3_128(body.as_bytes()));
            kernel.phases.push(Phase { name, body, chunks, helpers: emitter.helpers });
            kernel.local_bytes = kernel.local_bytes.max(local_bytes);
        }
        kernel
    }

    /// Defines the `fs_kernel` called `name`. It goes after the functions of its phases.
    pub fn definition(&self, name: &str) -> String {
        let Self { phases, shared_bytes, local_bytes } = self;
        let listed: String = phases.iter().map(|phase| format!(" {{{}, {}}},\n", phase.name, phase.chunks)).collect();
        format!(
            "static const fs_phase {name}_phases[] = {{\n{listed}}};\n\
             static const fs_kernel {name} = {{{name}_phases, {}, {shared_bytes}, {local_bytes}}};\n",
            phases.len()
        )
    }
}

fn declaration(nest: &Nest, id: BufferId, shared_offset: usize, local_bytes: &mut usize) -> String {
    let (buffer, id) = (&nest[id], id.0);
    let element = c_type(buffer.dtype);
    let pointer = |to: String| format!("{element} *b{id} = ({element} *)({to});");
    match &buffer.storage {
        Storage::Argument(position) => pointer(format!("args[{position}]")),
        Storage::Shared => pointer(format!("shared + {shared_offset}")),
        Storage::Local if buffer.bytes() <= MAX_STACK_BYTES => {
            format!("{element} b{id}[{}] __attribute__((aligned(64)));", buffer.elements)
        }
        Storage::Local => pointer(format!("local + {}", reserve(local_bytes, buffer.bytes()))),
        Storage::Table(values) => {
            let values: Vec<_> = values.iter().map(|value| Operand::literal(Scalar::F32(value.get())).text).collect();
            format!("static float b{id}[] __attribute__((unused)) = {{{}}};", values.join(", "))
        }
        Storage::Unused => String::new(),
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
