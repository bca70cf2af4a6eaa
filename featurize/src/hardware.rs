//! Block 2: what the machine makes of a statement.
//!
//! Nearly every column is a ratio: to a size of the machine, to the statement's own runs, or to the task's ideal
//! time. A ratio means the same on a task or a machine that a model has never seen.

use foresee_program::Machine;

use crate::columns::{Log, Raw, columns};
use crate::footprint::{LINE, Reach};
use crate::gpu::{self, GpuEstimate};
use crate::roofline::{CYCLES_PER_SECOND, DECODED_INSTRUCTIONS, Estimate};
use crate::statement::Statement;
use crate::traffic::CacheUse;

columns! {
    /// Vectors and registers.
    struct Registers {
        /// The mean lanes of a vector, over the machine's.
        lanes_used: Raw,
        /// Whether partial results stay in registers.
        register_tile: Raw,
        accumulators_over_registers: Raw,
        live_over_registers: Log,
        /// Vectors along the tile's innermost loop.
        tile_width: Raw,
        /// Partial results that do not wait for each other.
        fma_chains: Log,
        accumulate_length: Log,
        /// How many times an element's partial result goes to memory.
        accumulate_passes: Log,
    }
}

columns! {
    /// Instructions for each run of the statement, which in a contraction is one multiply-add.
    struct Mix {
        arithmetic: Log,
        loads: Log,
        vector_loads: Log,
        scalar_loads: Log,
        gathered_loads: Log,
        stores: Log,
        scattered_stores: Log,
        spills: Log,
        selects: Log,
        guards: Log,
        index_divisions: Log,
        branches: Log,
        /// Iterations of the loops that fill a vector one lane at a time.
        lane_steps: Log,
        instructions: Log,
    }
}

columns! {
    /// One level of cache.
    struct Cache {
        /// The largest working set that fits, over the cache's size.
        fill: Raw,
        /// The smallest that does not.
        overflow: Log,
        /// Bytes fetched from further out, over the distinct bytes touched.
        refetch: Log,
        /// Bytes fetched for each run of the statement.
        bytes_per_run: Log,
    }
}

columns! {
    /// Working sets and traffic.
    struct Memory {
        l1: Cache as "l1_",
        l2: Cache as "l2_",
        l3: Cache as "l3_",
        /// The working set of the loops that accumulators live across, or else of the innermost loop.
        kernel_set_over_l1: Log,
        /// The share of the bytes in that set's lines that are used.
        kernel_line_use: Raw,
        /// The working set of one parallel chunk.
        chunk_set_over_l2: Log,
        stored_buffer_over_l1: Log,
        /// The share of the distinct bytes that are constants.
        constant_share: Raw,
        /// Lines of the largest constant that are read in a row.
        constant_run: Log,
        packed: Raw,
        prefetched: Raw,
    }
}

columns! {
    /// How the work is divided and written out.
    struct Shape {
        chunks_over_threads: Log,
        /// The share of the threads' time that is not spent waiting for the slowest.
        thread_balance: Raw,
        /// The share of iterations that guards skip.
        tail_share: Raw,
        tile_versions: Raw,
        /// How many times each element is computed.
        recomputation: Log,
        unrolled_statements: Log,
        /// Instructions of all versions, over what the core keeps decoded.
        code_size: Log,
        /// Iterations of the innermost loop that is not written out.
        inner_trips: Log,
        folded_tables: Raw,
        /// Whether it runs inside another statement's loops.
        nested: Raw,
    }
}

columns! {
    /// The estimate. Each resource's time is over the task's ideal time.
    struct Roofline {
        arithmetic: Log,
        load_store: Log,
        front_end: Log,
        latency: Log,
        l2: Log,
        l3: Log,
        memory: Log,
        fetching_over_computing: Log,
        microseconds: Log,
        over_ideal: Log,
        /// This statement's share of the program's time.
        share: Raw,
        /// Whether no statement takes longer. Terms for the whole program can attach to this row and count once.
        dominant: Raw,
        program_over_ideal: Log,
        /// The time of the program's other statements.
        others_over_ideal: Log,
        program_statements: Raw,
    }
}

columns! {
    struct HardwareBlock {
        registers: Registers as "",
        mix: Mix as "per_run.",
        memory: Memory as "",
        shape: Shape as "",
        roofline: Roofline as "roofline.",
    }
}

/// What a row needs to know of the whole program. Times are in cycles.
pub(crate) struct ProgramTimes {
    pub ideal: f32,
    pub elapsed: f32,
    pub statements: usize,
    /// The position of the statement that takes longest.
    pub dominant: usize,
}

impl ProgramTimes {
    pub fn new(ideal: f32, times: impl ExactSizeIterator<Item = f32> + Clone) -> Self {
        let longest = times.clone().enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        Self {
            ideal,
            statements: times.len(),
            elapsed: times.sum(),
            dominant: longest.map_or(0, |(position, _)| position),
        }
    }
}

impl HardwareBlock {
    /// The columns that mean something on a GPU, and zeros for the others.
    pub fn on_gpu(statement: &Statement, estimate: &GpuEstimate, program: &ProgramTimes) -> Self {
        let shape = Shape {
            recomputation: recomputation(statement),
            unrolled_statements: estimate.plan.statements as f32,
            nested: f32::from(statement.block.place.is_some()),
            ..Shape::default()
        };
        let roofline = Roofline {
            front_end: estimate.issue / program.ideal,
            load_store: estimate.accesses / program.ideal,
            l2: estimate.cache / program.ideal,
            memory: estimate.memory / program.ideal,
            ..Roofline::of_time(statement, estimate.elapsed, gpu::CYCLES_PER_SECOND, program)
        };
        let registers = Registers { lanes_used: estimate.plan.vector as f32 / 4.0, ..Registers::default() };
        Self { registers, shape, roofline, ..Self::default() }
    }

    pub fn new(statement: &Statement, estimate: &Estimate, program: &ProgramTimes, machine: &Machine) -> Self {
        Self {
            registers: Registers::new(statement, estimate, machine),
            mix: Mix::new(estimate),
            memory: Memory::new(statement, estimate, machine),
            shape: Shape::new(statement, estimate, machine),
            roofline: Roofline::new(statement, estimate, program),
        }
    }
}

/// The product of the block's own reduction loops.
fn terms(statement: &Statement) -> f32 {
    statement.block.loops.iter().filter(|l| l.reduce).map(|l| l.extent as f32).product::<f32>().min(1e24)
}

fn recomputation(statement: &Statement) -> f32 {
    let reached = |index| Reach::of(&statement.nest.atoms, index, !0).count as f32;
    let elements: f32 = statement.block.store.indices.iter().map(reached).product();
    (statement.iterations() / terms(statement) / elements).max(1.0)
}

impl Registers {
    fn new(statement: &Statement, estimate: &Estimate, machine: &Machine) -> Self {
        let counts = &estimate.instructions;
        let tile = statement.plan.tile.as_ref();
        let registers = machine.isa.registers() as f32;
        let tile_loops = tile.map_or(&[][..], |tile| &statement.block.loops[tile.tile_from..]);
        let vectorized_terms = statement.block.loops.last().is_some_and(|l| l.reduce);
        let per_pass = counts.accumulate_length * if vectorized_terms { counts.lanes } else { 1.0 };
        Self {
            lanes_used: counts.lanes / machine.isa.lanes() as f32,
            register_tile: f32::from(tile.is_some()),
            accumulators_over_registers: tile.map_or(0.0, |tile| tile.accumulators as f32 / registers),
            live_over_registers: counts.live_vectors / registers,
            tile_width: tile_loops.last().map_or(0.0, |l| l.extent as f32 / counts.lanes),
            fma_chains: counts.chains,
            accumulate_length: counts.accumulate_length,
            accumulate_passes: if per_pass > 0.0 { terms(statement) / per_pass } else { 0.0 },
        }
    }
}

impl Mix {
    fn new(estimate: &Estimate) -> Self {
        let counts = &estimate.instructions;
        let per_run = |count: f32| count / counts.statements;
        Self {
            arithmetic: per_run(counts.arithmetic),
            loads: per_run(counts.loads()),
            vector_loads: per_run(counts.vector_loads),
            scalar_loads: per_run(counts.scalar_loads),
            gathered_loads: per_run(counts.gathered),
            stores: per_run(counts.stores),
            scattered_stores: per_run(counts.scattered),
            spills: per_run(counts.spills),
            selects: per_run(counts.selects),
            guards: per_run(counts.guards),
            index_divisions: per_run(counts.index_divisions),
            branches: per_run(counts.branches),
            lane_steps: per_run(counts.lane_steps),
            instructions: per_run(counts.total()),
        }
    }
}

impl Memory {
    fn new(statement: &Statement, estimate: &Estimate, machine: &Machine) -> Self {
        let Statement { block, plan, loops, entries, touches, .. } = statement;
        let traffic = &estimate.traffic;
        let lines = |level: usize| touches.iter().map(|touch| touch.footprints[level].lines * LINE).sum::<f32>();
        let distinct = lines(0);
        let cache = |CacheUse { fetched, fill, overflow }| Cache {
            fill,
            overflow,
            refetch: fetched / distinct,
            bytes_per_run: fetched / estimate.instructions.statements,
        };
        let kernel =
            plan.tile.as_ref().map_or(loops.len().saturating_sub(1), |tile| block.depth + tile.accumulate_from);
        let chunk = entries.iter().position(|&entries| entries >= estimate.chunks).unwrap_or(0);
        let l1 = (machine.l1_bytes as f32).max(LINE);
        let l2 = (machine.l2_bytes as f32).max(LINE);
        Self {
            l1: cache(traffic.l1),
            l2: cache(traffic.l2),
            l3: cache(traffic.l3),
            kernel_set_over_l1: traffic.working_sets[kernel] / l1,
            kernel_line_use: statement.bytes_inside(kernel) / lines(kernel),
            chunk_set_over_l2: traffic.working_sets[chunk] / l2,
            stored_buffer_over_l1: touches[0].footprints[0].bytes / l1,
            constant_share: traffic.constants / distinct,
            constant_run: traffic.constant_run / LINE,
            packed: f32::from(traffic.packed),
            prefetched: f32::from(traffic.prefetched),
        }
    }
}

impl Shape {
    fn new(statement: &Statement, estimate: &Estimate, machine: &Machine) -> Self {
        let Statement { block, plan, .. } = statement;
        let counts = &estimate.instructions;
        let threads = machine.threads.max(1) as f32;
        let versions = plan.tile.as_ref().map_or(1, |tile| tile.versions()) as f32;
        let rolled = (0..block.loops.len()).rfind(|&n| !plan.is_unrolled(n));
        let trips =
            |n: usize| block.loops[n].extent as f32 / if n + 1 == block.loops.len() { counts.lanes } else { 1.0 };
        Self {
            chunks_over_threads: estimate.chunks / threads,
            thread_balance: estimate.speedup / threads,
            tail_share: 1.0 - counts.useful_share,
            tile_versions: versions,
            recomputation: recomputation(statement),
            unrolled_statements: plan.statements as f32,
            code_size: estimate.code_size * versions / DECODED_INSTRUCTIONS,
            inner_trips: rolled.map_or(0.0, trips),
            folded_tables: counts.folded_tables,
            nested: f32::from(block.place.is_some()),
        }
    }
}

impl Roofline {
    fn new(statement: &Statement, estimate: &Estimate, program: &ProgramTimes) -> Self {
        let over_ideal = |cycles: f32| cycles / estimate.speedup / program.ideal;
        Self {
            arithmetic: over_ideal(estimate.arithmetic),
            load_store: over_ideal(estimate.load_store),
            front_end: over_ideal(estimate.front_end),
            latency: over_ideal(estimate.latency),
            l2: over_ideal(estimate.l2),
            l3: over_ideal(estimate.l3),
            memory: over_ideal(estimate.memory),
            fetching_over_computing: estimate.fetching / estimate.computing,
            ..Self::of_time(statement, estimate.elapsed, CYCLES_PER_SECOND, program)
        }
    }

    /// The columns that need only the statement's whole time.
    fn of_time(statement: &Statement, elapsed: f32, cycles_per_second: f32, program: &ProgramTimes) -> Self {
        Self {
            microseconds: elapsed / cycles_per_second * 1e6,
            over_ideal: elapsed / program.ideal,
            share: elapsed / program.elapsed,
            dominant: f32::from(statement.id.0 == program.dominant),
            program_over_ideal: program.elapsed / program.ideal,
            others_over_ideal: (program.elapsed - elapsed) / program.ideal,
            program_statements: program.statements as f32,
            ..Self::default()
        }
    }
}
