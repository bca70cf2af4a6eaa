//! Loop nests as GPU kernels. One text serves CUDA and OpenCL, whose differences are a few macros in `c/gpu`.
//!
//! Here each top-level block becomes a kernel. `loops` writes its loops and barriers, and `fetch` its vector loads.

mod block;
mod fetch;
mod loops;

use crate::emitter::{Emitter, GpuKernel};
use crate::phase::{Argument, Phase, buffers_of};
use crate::text::{c_type, table_entries};
use crate::unit::{INTEGERS, WORDS};
use block::GpuBlock;
use foresee_program::{
    Affine, Api, AtomKind, BlockId, BufferId, GpuPlan, Launch, Machine, Nest, Op, Storage, VectorNest,
};
use std::collections::BTreeSet;

const HALVES: &str = include_str!("../../c/gpu/halves.h");

/// A bound on every partial sum in `sum`, and in what it divides.
fn magnitude(nest: &Nest, sum: &Affine) -> i128 {
    let mut total = i128::from(sum.constant).abs();
    let mut inner = 0;
    for &(id, factor) in sum.terms() {
        let atom = &nest.atoms[id];
        let most = i128::from(atom.min).abs().max(i128::from(atom.max).abs());
        total = total.saturating_add(most * i128::from(factor).abs());
        if let AtomKind::Div(divided, _) | AtomKind::Mod(divided, _) = &atom.kind {
            inner = inner.max(magnitude(nest, divided));
        }
    }
    total.max(inner)
}

fn is_narrow(nest: &Nest) -> bool {
    let of_blocks =
        nest.blocks.iter().flat_map(|it| it.guards.iter().map(|guard| &guard.slack).chain([&it.store.offset]));
    let of_values = nest.values.iter().filter_map(|value| match &value.op {
        Op::Index(sum) | Op::NonNegative(sum) => Some(sum),
        _ => None,
    });
    let mut sums = of_blocks.chain(of_values).chain(nest.loads.iter().map(|load| &load.offset));
    let fits = |value: i128| value <= i32::MAX.into();
    sums.all(|sum| fits(magnitude(nest, sum)))
        && nest.blocks.iter().flat_map(|it| &it.loops).all(|l| fits(l.extent.into()))
}

/// The kernel of the top-level block `root`. `offsets` says where each buffer lies in the task's working memory.
pub(crate) fn phase(
    code: &VectorNest<'_>,
    plans: &[GpuPlan],
    root: BlockId,
    machine: &Machine,
    offsets: &[usize],
) -> Phase {
    let nest = code.nest;
    let launch = Launch::new(nest, root);
    let mut copy_loops = vec![Vec::new(); nest.buffers.len()];
    let mut parameters = Vec::new();
    let mut arguments = Vec::new();
    let mut declarations = Vec::new();
    for id in nest.blocks_under(root) {
        let plan = &plans[id.0];
        let BufferId(n) = nest[id].store.buffer;
        let buffer = &nest.buffers[n];
        let element = c_type(nest.buffers[n].dtype);
        match buffer.storage {
            Storage::Cooperative => {
                declarations.push(format!("FS_SHARED_ARRAY({element}, b{n}, {});", buffer.elements))
            }
            Storage::Local => declarations.push(format!("{element} b{n}[{}];", buffer.elements * plan.copies())),
            _ => {}
        }
        if plan.across_threads {
            declarations.push(format!("FS_SHARED_ARRAY({element}, parts{n}, {});", plan.threads()));
        }
        copy_loops[n] = plan.copy_loops.to_vec();
    }
    for id @ BufferId(n) in buffers_of(nest, root) {
        let element = c_type(nest[id].dtype);
        let bytes = nest[id].dtype.bytes();
        arguments.push(match &nest[id].storage {
            Storage::Argument(position) => Argument::Given(*position),
            Storage::Shared => Argument::Working(offsets[n]),
            Storage::Table(values) => {
                declarations.push(format!("const float b{n}[] = {{{}}};", table_entries(values)));
                continue;
            }
            _ => continue,
        });
        // OpenCL has no pointer into the middle of a buffer, so each comes with an offset in bytes.
        let constant = if id == nest[root].store.buffer { "" } else { "const " };
        parameters.push(format!("FS_GLOBAL {constant}{element} *FS_RESTRICT b{n}, fs_unsigned at{n}"));
        declarations.push(format!("b{n} += at{n} / {bytes};"));
    }
    let mut emitter = Emitter::new(code, machine);
    emitter.device = Some(GpuKernel { narrow: is_narrow(nest), copy_loops });
    emitter.scoped(format!("({})", parameters.join(", ")), |this| {
        this.out.line(format!("/* {} blocks of {} threads */", launch.blocks, launch.threads));
        declarations.iter().for_each(|declaration| this.out.line(declaration));
        this.out.line("const unsigned block = FS_BLOCK, thread = FS_THREAD;");
        this.bound_block(&GpuBlock::new(code, plans, root, launch.threads));
    });
    Phase { threads: launch.threads, arguments, ..emitter.into_phase(launch.blocks) }
}

/// The start of every file of kernels.
pub fn gpu_prelude(api: Api) -> String {
    let dialect =
        if api == Api::Cuda { include_str!("../../c/gpu/cuda.h") } else { include_str!("../../c/gpu/opencl.h") };
    format!("{dialect}\n{INTEGERS}FS_INTEGERS\n\n{HALVES}\n{WORDS}")
}

/// A file of CUDA C or OpenCL C with the kernel of each phase.
pub fn gpu_source(phases: &[&Phase], api: Api) -> String {
    let mut written = BTreeSet::new();
    let kernel = |Phase { name, body, threads, .. }: &&Phase| format!("\nFS_KERNEL({threads}) void {name}{body}");
    gpu_prelude(api) + &phases.iter().filter(|phase| written.insert(&phase.name)).map(kernel).collect::<String>()
}

/// The start of a C file that runs such kernels. `c/gpu/device.h` lists its functions.
pub fn gpu_runtime_source(api: Api) -> String {
    let driver =
        if api == Api::Cuda { include_str!("../../c/gpu/cuda.c") } else { include_str!("../../c/gpu/opencl.c") };
    [include_str!("../../c/gpu/device.h"), driver, include_str!("../../c/gpu/launch.c"), ""].join("\n")
}
