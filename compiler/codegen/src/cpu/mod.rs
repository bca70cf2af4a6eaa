//! Loop nests as C for a CPU's thread pool.
//!
//! Here each top-level block becomes a function. `loops` writes its bounds, guards and vectors, and `tile` its register
//! tiles. Both work on a `block`.

mod block;
mod loops;
mod tile;

use crate::emitter::Emitter;
use crate::phase::{Phase, buffers_of, reserve};
use crate::text::{Linear, c_type, size_text, sizes_declaration, table_entries};
use block::CpuBlock;
use foresee_program::{BlockId, BufferId, Machine, Nest, Plan, Size, Storage, VectorNest};

/// A local buffer up to this size is an array on the stack, which the compiler may keep in registers.
const MAX_STACK_BYTES: usize = 4096;

/// The function of the top-level block `root`, and the working memory that each thread needs for it. `offsets` says
/// where each buffer lies in the memory that the threads share.
pub(crate) fn phase(
    code: &VectorNest<'_>,
    plans: &[Plan],
    root: BlockId,
    machine: &Machine,
    offsets: &[Size],
) -> (Phase, usize) {
    let nest = code.nest;
    let at = CpuBlock::new(code, plans, root);
    let mut emitter = Emitter::new(code, machine);
    let mut local_bytes = 0;
    emitter.scoped("", |this| {
        this.out.line("(void)args, (void)shared, (void)local;");
        // Worked out here once, since a compiler must assume that any store changes the array.
        let sizes = nest.varying_sizes();
        if !sizes.is_empty() {
            let arguments = nest.buffers.iter().filter(|buffer| matches!(buffer.storage, Storage::Argument(_)));
            this.out.line(sizes_declaration(arguments.count()));
        }
        for size in sizes {
            this.size(size);
        }
        for id in buffers_of(nest, root) {
            this.out.line(declaration(nest, id, offsets[id.0], &mut local_bytes));
        }
        if nest.may_flush_denormals {
            this.chunks(&at);
        } else {
            this.out.line("fs_unsigned mode = fs_keep_denormals();");
            this.chunks(&at);
            this.out.line("fs_set_float_mode(mode);");
        }
    });
    let chunks: Size = at.block.loops[..at.plan.parallel].iter().map(|l| nest.trips(l)).product();
    (emitter.into_phase(chunks), local_bytes)
}

fn declaration(nest: &Nest, id: BufferId, shared_offset: Size, local_bytes: &mut usize) -> String {
    let buffer = &nest[id];
    let id = id.0;
    let element = c_type(buffer.dtype);
    let pointer = |to: String| format!("{element} *b{id} = ({element} *)({to});");
    match &buffer.storage {
        Storage::Argument(position) => pointer(format!("args[{position}]")),
        Storage::Shared => pointer(format!("shared + {}", size_text(shared_offset))),
        Storage::Local | Storage::Cooperative if buffer.bytes() <= MAX_STACK_BYTES => {
            format!("{element} b{id}[{}] __attribute__((aligned(64)));", buffer.elements)
        }
        Storage::Local | Storage::Cooperative => pointer(format!("local + {}", reserve(local_bytes, buffer.bytes()))),
        Storage::Table(values) => {
            format!("static float b{id}[] __attribute__((unused)) = {{{}}};", table_entries(values))
        }
        Storage::Unused => String::new(),
    }
}

impl<'a> Emitter<'a> {
    /// Emits the chunks from `begin` to `end` of a top-level block. A chunk's number holds the counters of the parallel
    /// loops as its digits.
    fn chunks(&mut self, at: &CpuBlock<'a>) {
        self.scoped("for (__UINT64_TYPE__ chunk = begin; chunk < (__UINT64_TYPE__)end; chunk++)", |this| {
            let mut stride = Size::from(1);
            for (depth, l) in at.block.loops[..at.plan.parallel].iter().enumerate().rev() {
                let trips = this.nest.trips(l);
                let digit = format!("chunk / {} % {}", this.size(stride), this.size(trips));
                this.out.line(format!("fs_int i{depth} = {digit};"));
                this.bind(l.counter, Linear::named(format!("i{depth}")));
                stride = stride * trips;
            }
            this.block(at);
        });
    }
}
