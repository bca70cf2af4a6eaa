//! One loop nest as a C kernel: a function for each top-level block, which run one after another.

use crate::phase::{ALIGNMENT, Phase};
use crate::{cpu, gpu};
use foresee_program::{GpuPlan, Machine, Nest, Plan, Size, Storage, VectorNest};

/// The C text of one kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// In the order in which they run.
    pub phases: Vec<Phase>,
    /// Working memory that the threads share.
    pub shared_bytes: Size,
    /// Working memory of each thread.
    pub local_bytes: usize,
    on_gpu: bool,
}

impl Kernel {
    /// A kernel that needs no working memory.
    pub(crate) fn of_phases(phases: Vec<Phase>, machine: &Machine) -> Self {
        Self { phases, shared_bytes: 0.into(), local_bytes: 0, on_gpu: machine.gpu.is_some() }
    }

    /// Emits `nest` for `machine`, whose [check](Nest::check) it must have passed.
    pub fn emit(nest: &Nest, machine: &Machine) -> Self {
        let mut kernel = Self::of_phases(Vec::new(), machine);
        let mut shared_offsets = Vec::new();
        for buffer in &nest.buffers {
            shared_offsets.push(kernel.shared_bytes);
            if buffer.storage == Storage::Shared {
                let lines = (buffer.live_elements * buffer.dtype.bytes() as i64).div_ceil(ALIGNMENT as i64);
                kernel.shared_bytes = kernel.shared_bytes + lines * ALIGNMENT as i64;
            }
        }
        if kernel.on_gpu {
            let shared_offsets: Vec<usize> = shared_offsets.iter().map(|offset| offset.most() as usize).collect();
            let plans = GpuPlan::all(nest);
            let code = VectorNest::on_gpu(nest, &plans);
            kernel
                .phases
                .extend(nest.blocks_at(None).map(|root| gpu::phase(&code, &plans, root, machine, &shared_offsets)));
            return kernel;
        }
        let plans = Plan::all(nest, machine);
        let code = VectorNest::on_cpu(nest, machine.isa, &plans);
        for root in nest.blocks_at(None) {
            let (phase, local_bytes) = cpu::phase(&code, &plans, root, machine, &shared_offsets);
            kernel.phases.push(phase);
            kernel.local_bytes = kernel.local_bytes.max(local_bytes);
        }
        kernel
    }

    /// Defines the `fs_kernel` called `name`, whose sizes must be fixed. It goes after the functions of its phases.
    pub fn definition(&self, name: &str) -> String {
        let Self { phases, shared_bytes, local_bytes, on_gpu } = self;
        let mut text = String::new();
        let mut listed = String::new();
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
