//! One loop nest as a C kernel: a function for each top-level block, which run one after another.

use crate::emitter::{Emitter, Linear, c_type};
use crate::unit::Helper;
use crate::values::Operand;
use foresee_program::{BlockId, BufferId, Float, Machine, Nest, Scalar, Storage};
use std::collections::BTreeSet;

/// Buffers start on cache lines, and two threads' buffers on different pairs of them.
pub(crate) const ALIGNMENT: usize = 128;
/// A local buffer up to this size is an array on the stack, which the compiler may keep in registers.
const MAX_STACK_BYTES: usize = 4096;

/// What a GPU's phase takes for one of its buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The kernel's n-th argument.
    Given(usize),
    /// The working memory from this byte on.
    Working(usize),
}

impl Argument {
    /// The two fields of its `fs_parameter`.
    pub fn fields(self) -> (i64, usize) {
        match self {
            Self::Given(position) => (position as i64, 0),
            Self::Working(offset) => (-1, offset),
        }
    }
}

/// One top-level block as an `fs_phase_fn`, or as a GPU's kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Phase {
    /// The function's name, a hash of its body, so that kernels with a phase in common can share its code.
    pub name: String,
    /// The function's body; on a GPU with its parameters.
    pub body: String,
    /// The iterations that the thread pool shares out, or the blocks of a GPU.
    pub chunks: i64,
    /// The threads of each such block.
    pub threads: i64,
    /// What it takes on a GPU.
    pub arguments: Vec<Argument>,
    pub(crate) helpers: BTreeSet<Helper>,
}

impl Phase {
    pub(crate) fn new(emitter: Emitter<'_>, chunks: i64) -> Self {
        Self { helpers: emitter.helpers, ..Self::of_body(emitter.out.finish(), chunks) }
    }

    pub(crate) fn of_body(body: String, chunks: i64) -> Self {
        let name = format!("fs_phase_{:032x}", xxhash_rust::xxh3::xxh3_128(body.as_bytes()));
        Self { name, body, chunks, threads: 1, arguments: Vec::new(), helpers: BTreeSet::new() }
    }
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
    on_gpu: bool,
}

/// Takes `bytes` from an area of which `used` are taken, and returns where they start.
fn reserve(used: &mut usize, bytes: usize) -> usize {
    std::mem::replace(used, *used + bytes.next_multiple_of(ALIGNMENT))
}

impl Kernel {
    /// A kernel that needs no working memory.
    pub(crate) fn of_phases(phases: Vec<Phase>, machine: &Machine) -> Self {
        Self { phases, shared_bytes: 0, local_bytes: 0, on_gpu: machine.gpu.is_some() }
    }

    /// Emits `nest` for `machine`, whose [check](Nest::check) it must have passed.
    pub fn emit(nest: &Nest, machine: &Machine) -> Self {
        let mut kernel = Self::of_phases(Vec::new(), machine);
        let shared =
            nest.buffers.iter().map(|buffer| if buffer.storage == Storage::Shared { buffer.bytes() } else { 0 });
        let shared_offsets: Vec<usize> = shared.map(|bytes| reserve(&mut kernel.shared_bytes, bytes)).collect();
        for root in nest.blocks_at(None) {
            if kernel.on_gpu {
                kernel.phases.push(crate::gpu::phase(nest, root, machine, &shared_offsets));
                continue;
            }
            let (mut emitter, mut chunks, mut local_bytes) = (Emitter::new(nest, machine), 1, 0);
            emitter.scoped("", |this| {
                this.out.line("(void)args, (void)shared, (void)local;");
                for id in buffers_of(nest, root) {
                    this.out.line(declaration(nest, id, shared_offsets[id.0], &mut local_bytes));
                }
                if nest.may_flush_denormals {
                    chunks = this.share_of_phase(root);
                } else {
                    this.out.line("fs_unsigned mode = fs_keep_denormals();");
                    chunks = this.share_of_phase(root);
                    this.out.line("fs_set_float_mode(mode);");
                }
            });
            kernel.phases.push(Phase::new(emitter, chunks));
            kernel.local_bytes = kernel.local_bytes.max(local_bytes);
        }
        kernel
    }

    /// Defines the `fs_kernel` called `name`. It goes after the functions of its phases.
    pub fn definition(&self, name: &str) -> String {
        let Self { phases, shared_bytes, local_bytes, on_gpu } = self;
        let (mut text, mut listed) = (String::new(), String::new());
        for (n, Phase { name: function, chunks, threads, arguments, .. }) in phases.iter().enumerate() {
            if *on_gpu {
                let parameters = arguments.iter().map(|it| format!("{{{}, {}}}, ", it.fields().0, it.fields().1));
                text += &format!("static const fs_parameter {name}_{n}[] = {{{}}};\n", parameters.collect::<String>());
                listed += &format!(" {{\"{function}\", {chunks}, {threads}, {}, {name}_{n}}},\n", arguments.len());
            } else {
                listed += &format!(" {{{function}, {chunks}}},\n");
            }
        }
        let local = if *on_gpu { String::new() } else { format!(", {local_bytes}") };
        format!(
            "{text}static const fs_phase {name}_phases[] = {{\n{listed}}};\n\
             static const fs_kernel {name} = {{{name}_phases, {}, {shared_bytes}{local}}};\n",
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

pub(crate) fn table_entries(values: &[Float]) -> String {
    values.iter().map(|value| Operand::literal(Scalar::F32(value.get())).text).collect::<Vec<_>>().join(", ")
}

/// The buffers that a top-level block, or one inside it, touches.
pub(crate) fn buffers_of(nest: &Nest, root: BlockId) -> BTreeSet<BufferId> {
    let blocks = nest.blocks_under(root).map(|id| &nest[id]);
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
