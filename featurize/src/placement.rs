//! Block 3: where a statement's data lies, among the threads and within cache lines and sets.
//!
//! The estimate leaves these out, since what they cost depends much on the processor. They tell apart programs that
//! have the same register tile, which most of a search's candidates do.

use foresee_program::{Machine, Storage};

use crate::columns::{Log, Raw, columns};
use crate::footprint::{LINE, Touch};
use crate::roofline::{CYCLES_PER_SECOND, Estimate};
use crate::statement::Statement;
use crate::traffic::contiguous_run;

/// Addresses this far apart meet in one set of a first-level cache.
const WAY_BYTES: u64 = 4096;

columns! {
    /// Each thread starts with one stretch of the parallel chunks.
    struct Threads {
        /// How many threads read each activation, and each constant.
        activation_copies: Log,
        constant_copies: Log,
        /// Bytes of activations that a thread reads and another is likely to have written, for each cycle.
        foreign_bytes: Log,
        /// Bytes of constants that one thread reads, for each cycle.
        constant_bytes: Log,
        /// What one thread touches.
        set_over_l2: Log,
        /// Whether each thread writes one stretch of the stored buffer.
        whole_output: Raw,
        /// The share of stored lines that two chunks write.
        split_lines: Raw,
        chunk_microseconds: Log,
        /// A full chunk over a thread's fair share of the work. Tail chunks leave the full ones more of it.
        chunk_over_share: Log,
    }
}

columns! {
    /// Lines and sets.
    struct Lines {
        /// The shares of vector loads and stores that straddle two lines.
        straddling_loads: Raw,
        straddling_stores: Raw,
        /// The most lines of one buffer that the innermost loops keep in one set.
        set_pressure: Log,
        /// Lines that are read in a row from the largest activation, and written in a row.
        activation_run: Log,
        stored_run: Log,
        /// Places in the largest activation that the innermost loops read side by side.
        activation_streams: Log,
    }
}

columns! {
    struct PlacementBlock {
        threads: Threads as "threads.",
        lines: Lines as "lines.",
    }
}

impl PlacementBlock {
    pub fn new(statement: &Statement, estimate: &Estimate, machine: &Machine) -> Self {
        Self { threads: Threads::new(statement, estimate, machine), lines: Lines::new(statement) }
    }
}

fn size(touch: &Touch) -> f32 {
    touch.footprints[0].lines * LINE
}

/// The bytes that the loop at `level` moves through the touched buffer in one iteration.
fn stride(statement: &Statement, touch: &Touch, level: usize) -> Option<u64> {
    let elements = statement.nest.atoms.stride(&touch.access.offset, statement.loops[level].counter)?;
    Some(elements.unsigned_abs().saturating_mul(statement.nest[touch.buffer].dtype.bytes() as u64))
}

/// The largest power of two, up to `most`, that divides `bytes`.
fn alignment(bytes: u64, most: u64) -> u64 {
    1 << (bytes | most).trailing_zeros()
}

/// How the threads divide one buffer.
struct Division {
    /// How many of them touch each element.
    copies: f32,
    /// Into how many stretches they cut it, counting only cuts along its outermost axis.
    stretches: f32,
}

impl Division {
    fn new(statement: &Statement, touch: &Touch, parallel: usize, threads: f32) -> Self {
        let buffer = &statement.nest[touch.buffer];
        let mut division = Self { copies: 1.0, stretches: 1.0 };
        let mut left = threads;
        for (level, l) in statement.loops[..parallel].iter().enumerate() {
            let parts = left.min(l.extent as f32);
            left /= parts;
            let swept = stride(statement, touch, level).unwrap_or(0) as f32 * l.extent as f32;
            if touch.depends >> level & 1 == 0 {
                division.copies *= parts;
            } else if swept * division.stretches > 0.7 * buffer.elements as f32 * buffer.dtype.bytes() as f32 {
                division.stretches *= parts;
            }
        }
        division
    }
}

impl Threads {
    fn new(statement: &Statement, estimate: &Estimate, machine: &Machine) -> Self {
        let Statement { nest, entries, touches, .. } = statement;
        let parallel = entries.iter().position(|&entries| entries >= estimate.chunks).unwrap_or(0);
        let threads = estimate.chunks.min(machine.threads.max(1) as f32);
        let cycles = estimate.elapsed.max(1.0);
        let is_shared = |touch: &Touch| nest[touch.buffer].storage != Storage::Local;
        // Distinct bytes, and bytes over all threads.
        let mut activations = [0.0; 2];
        let mut constants = [0.0; 2];
        let mut foreign = 0.0;
        let mut set = 0.0;
        for touch in touches {
            let Division { copies, stretches } = Division::new(statement, touch, parallel, threads);
            let read = size(touch) * copies;
            set += if is_shared(touch) { read / threads } else { size(touch) };
            if nest[touch.buffer].constant {
                constants = [constants[0] + size(touch), constants[1] + read];
            } else if is_shared(touch) && !touch.stored {
                activations = [activations[0] + size(touch), activations[1] + read];
                // The kernel before is taken to have left one stretch with each thread.
                foreign += read / threads * (1.0 - stretches / machine.threads.max(1) as f32);
            }
        }
        let stored = &touches[0];
        let steps = (0..parallel).filter_map(|level| stride(statement, stored, level)).filter(|&bytes| bytes > 0);
        let split = steps.min().filter(|&bytes| is_shared(stored) && threads > 1.0 && bytes % LINE as u64 != 0);
        Self {
            activation_copies: activations[1] / activations[0].max(1.0),
            constant_copies: constants[1] / constants[0].max(1.0),
            foreign_bytes: foreign / cycles,
            constant_bytes: constants[1] / threads / cycles,
            set_over_l2: set / (machine.l2_bytes as f32).max(LINE),
            whole_output: Division::new(statement, stored, parallel, threads).stretches / threads,
            split_lines: split.map_or(0.0, |bytes| (LINE / bytes as f32).min(1.0)),
            chunk_microseconds: estimate.elapsed * estimate.speedup / estimate.chunks / CYCLES_PER_SECOND * 1e6,
            chunk_over_share: threads / (estimate.chunks * estimate.instructions.useful_share).max(1.0),
        }
    }
}

impl Lines {
    fn new(statement: &Statement) -> Self {
        let Statement { nest, block, plan, loops, touches, .. } = statement;
        let last = loops.len().saturating_sub(1);
        let inner = plan.tile.as_ref().map_or(last, |tile| block.depth + tile.tile_from);
        let strides = |touch, from| (from..loops.len()).filter_map(move |n| Some((n, stride(statement, touch, n)?)));
        let straddling = |touch| {
            let vector = (plan.lanes as u64 * 4).min(LINE as u64);
            let aligned = strides(touch, 0).filter(|it| it.0 < last).map(|it| alignment(it.1, vector)).min();
            let is_vector = plan.lanes > 1 && stride(statement, touch, last) == Some(4);
            if is_vector { (vector - aligned.unwrap_or(vector)) as f32 / LINE } else { 0.0 }
        };
        let apart = |touch| strides(touch, inner).filter(|it| it.1 >= LINE as u64);
        let pressure = |touch| {
            let lines: f32 = apart(touch).map(|(level, _)| loops[level].extent as f32).product();
            let spacing = apart(touch).map(|it| alignment(it.1, WAY_BYTES)).min().unwrap_or(1);
            (lines.min(1e24) * spacing as f32 / WAY_BYTES as f32).max(1.0)
        };
        let activations = touches[1..].iter().filter(|touch| !nest[touch.buffer].constant);
        let largest = activations.max_by(|a, b| size(a).total_cmp(&size(b)));
        let streams = |touch| apart(touch).map(|(level, _)| loops[level].extent as f32).product::<f32>().min(1e24);
        Self {
            straddling_loads: touches[1..].iter().map(straddling).fold(0.0, f32::max),
            straddling_stores: straddling(&touches[0]),
            set_pressure: touches.iter().map(pressure).fold(0.0, f32::max),
            activation_run: largest.map_or(0.0, |touch| contiguous_run(statement, touch) / LINE),
            stored_run: contiguous_run(statement, &touches[0]) / LINE,
            activation_streams: largest.map_or(0.0, streams),
        }
    }
}
