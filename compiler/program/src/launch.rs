//! A top-level block as one launch of a GPU kernel, and whether a device can run it.

use crate::error::ScheduleRule;
use crate::gpu_plan::volume;
use crate::{
    Annotation, BlockId, Buffer, Gpu, GpuPlan, Loop, LowerError, Machine, Nest, Schedule, Storage, Task, lower,
};

/// Twice the registers that a thread can have. More would only be spilled.
const MAX_PRIVATE_BYTES: i64 = 2048;
/// Each virtual thread is a copy of the code.
const MAX_VIRTUAL_THREADS: i64 = 16;
const MAX_BLOCKS: i64 = i32::MAX as i64;

/// What one launch needs. A *block* here is the GPU's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The blocks of the grid.
    pub blocks: i64,
    /// The threads of a block.
    pub threads: i64,
    /// The shared memory of a block.
    pub shared_bytes: i64,
    /// The private buffers of a thread.
    pub private_bytes: i64,
}

impl Launch {
    /// For the top-level block `root`.
    pub fn new(nest: &Nest, root: BlockId) -> Self {
        let plans: Vec<_> = nest.blocks_under(root).map(|id| (id, GpuPlan::new(nest, id))).collect();
        let blocks = volume(nest[root].loops.iter().filter(|l| l.annotation.is_block()));
        let threads = plans.iter().map(|(_, plan)| plan.threads()).max().unwrap_or(1);
        let mut shared_bytes = 0i64;
        let mut private_bytes = 0i64;
        for (id, plan) in &plans {
            let buffer = &nest[nest[*id].store.buffer];
            let bytes = |elements: i64| elements.saturating_mul(buffer.dtype.bytes() as i64);
            // Arrays are aligned for vectors, so each is rounded up to 16 bytes.
            let mut share =
                |elements| shared_bytes = shared_bytes.saturating_add(bytes(elements).saturating_add(15) & !15);
            match buffer.storage {
                Storage::Cooperative => share(buffer.elements),
                Storage::Local => {
                    private_bytes = private_bytes.saturating_add(bytes(buffer.elements.saturating_mul(plan.copies())));
                }
                _ => {}
            }
            if plan.across_threads {
                share(plan.threads());
            }
        }
        Self { blocks, threads, shared_bytes, private_bytes }
    }

    fn check(self, gpu: &Gpu) -> Result<(), ScheduleRule> {
        let limits = [
            (self.blocks, MAX_BLOCKS, "blocks"),
            (self.threads, gpu.block_threads.into(), "threads in a block"),
            (self.shared_bytes, gpu.block_shared_bytes.into(), "bytes of shared memory"),
            (self.private_bytes, MAX_PRIVATE_BYTES, "bytes for each thread"),
        ];
        match limits.into_iter().find(|(needed, limit, _)| needed > limit) {
            Some((needed, limit, what)) => Err(ScheduleRule::PastGpuLimit { needed, what, limit }),
            None => Ok(()),
        }
    }
}

/// The bindings that would make threads race, or wait at different barriers.
fn check_bindings(nest: &Nest, id: BlockId) -> Result<(), ScheduleRule> {
    let block = &nest[id];
    let plan = GpuPlan::new(nest, id);
    let has = |test: &dyn Fn(&Loop) -> bool| block.loops.iter().any(test);
    let apart = |l: &Loop| l.annotation.is_thread() || l.annotation == Annotation::VirtualThread;
    let mut after_reduction = block.loops.iter().skip_while(|l| !l.reduce);
    let rules = [
        (has(&|l| l.annotation.is_block()) && block.place.is_some(), ScheduleRule::InnerStageOnBlocks),
        (has(&|l| l.reduce && l.annotation.is_bound() && !l.annotation.is_thread()), ScheduleRule::ReductionOffThreads),
        (volume(&plan.virtual_loops) > MAX_VIRTUAL_THREADS, ScheduleRule::TooManyVirtualThreads(MAX_VIRTUAL_THREADS)),
        (
            plan.across_threads
                && (nest.loops_around(id)[..block.depth].iter().any(apart)
                    || has(&|l| !l.reduce && apart(l))
                    || nest[block.store.buffer].storage == Storage::Cooperative
                    || after_reduction.any(|l| !l.reduce && !l.annotation.is_block())),
            ScheduleRule::SplitReductionThreads,
        ),
    ];
    rules.into_iter().find(|rule| rule.0).map_or(Ok(()), |rule| Err(rule.1))
}

impl Nest {
    /// The top-level block `root`, and all inside it.
    pub fn blocks_under(&self, root: BlockId) -> impl Iterator<Item = BlockId> {
        (0..self.blocks.len()).map(BlockId).filter(move |&id| self.root_of(id) == root)
    }

    /// Fails if `machine` is a GPU that cannot run this.
    pub fn check(&self, machine: &Machine) -> Result<(), LowerError> {
        let Some(gpu) = &machine.gpu else { return Ok(()) };
        (0..self.blocks.len()).map(BlockId).try_for_each(|id| {
            let launched = |()| if self[id].place.is_none() { Launch::new(self, id).check(gpu) } else { Ok(()) };
            let at_fault = |rule| LowerError::Stage { stage: self[self[id].store.buffer].name.clone(), rule };
            check_bindings(self, id).and_then(launched).map_err(at_fault)
        })
    }
}

/// A kernel of an open task may always have this much working memory, and beyond it so many times that of its arguments.
const FREE_WORKING_BYTES: usize = 256 << 20;
const WORKING_PER_ARGUMENT: usize = 8;

impl Nest {
    /// A library holds memory for the largest sizes, so what is harmless where it was timed may be far too much.
    pub fn check_memory(&self) -> Result<(), LowerError> {
        let total = |is_counted: fn(&Storage) -> bool| {
            self.buffers.iter().filter(|it| is_counted(&it.storage)).map(Buffer::bytes).sum::<usize>()
        };
        let bytes = total(|storage| matches!(storage, Storage::Shared | Storage::Local));
        let limit = FREE_WORKING_BYTES.max(WORKING_PER_ARGUMENT * total(|it| matches!(it, Storage::Argument(_))));
        if bytes > limit { Err(LowerError::WorkingMemory { bytes, limit }) } else { Ok(()) }
    }
}

/// As [`lower`], and fails too if `machine` cannot run the result, or an instance's open task cannot take the schedule.
pub fn lower_for(task: &Task, schedule: &Schedule, machine: &Machine) -> Result<Nest, LowerError> {
    task.instance().map(|instance| lower(&instance.open, schedule)?.check_memory()).transpose()?;
    lower(task, schedule).and_then(|nest| nest.check(machine).map(|()| nest))
}
