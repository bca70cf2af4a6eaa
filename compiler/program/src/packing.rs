//! Rearranging a constant so that its reader walks it front to back.

use rayon::prelude::*;
use smallvec::SmallVec;

/// One loop of the reader that moves through the constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PackedLoop {
    pub extent: i64,
    /// How far one step moves along each axis of the plain constant.
    pub steps: Position,
}

/// A layout with one axis for each of the reader's loops. Places past the plain constant's edge hold zeros.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    pub(crate) shape: Vec<i64>,
    pub(crate) start: Vec<i64>,
    pub(crate) loops: Vec<PackedLoop>,
}

/// Parts of at least this size are packed in parallel.
const PARALLEL_BYTES: usize = 256 << 10;

type Position = SmallVec<[i64; 6]>;

impl Packing {
    /// The same layout with the fewest loops, so that schedules which tile a constant in other ways can share it.
    #[must_use]
    pub fn merged(&self) -> Self {
        let mut loops: Vec<PackedLoop> = Vec::new();
        for inner in &self.loops {
            let follows =
                |outer: &PackedLoop| outer.steps.iter().copied().eq(inner.steps.iter().map(|it| it * inner.extent));
            let outer = loops.pop_if(|outer| follows(outer)).map_or(1, |outer| outer.extent);
            loops.push(PackedLoop { extent: outer * inner.extent, steps: inner.steps.clone() });
        }
        Self { loops, ..self.clone() }
    }

    /// Writes `plain`, whose elements take `width` bytes each, into `packed`, which has the packed buffer's size.
    pub fn apply(&self, plain: &[u8], width: usize, packed: &mut [u8]) {
        let strides: Vec<isize> = self.loops.iter().map(|l| self.offset(&l.steps) as isize * width as isize).collect();
        self.fill(0, &self.start, &Plain { bytes: plain, width, strides }, packed);
    }

    fn offset(&self, position: &[i64]) -> i64 {
        position.iter().zip(&self.shape).fold(0, |offset, (at, extent)| offset * extent + at)
    }

    /// Whether the loops from `level` inwards stay inside the plain constant.
    fn stays_inside(&self, level: usize, position: &[i64]) -> bool {
        (0..self.shape.len()).all(|axis| {
            let moves = self.loops[level..].iter().map(|l| l.steps[axis] * (l.extent - 1));
            let (low, high) =
                moves.fold((position[axis], position[axis]), |(low, high), by| (low + by.min(0), high + by.max(0)));
            low >= 0 && high < self.shape[axis]
        })
    }

    fn fill(&self, level: usize, position: &[i64], plain: &Plain<'_>, packed: &mut [u8]) {
        let large = packed.len() >= PARALLEL_BYTES;
        if !large && self.stays_inside(level, position) {
            return self.copy(level, self.offset(position) as isize * plain.width as isize, plain, packed);
        }
        let Some(PackedLoop { extent, steps }) = self.loops.get(level) else { return packed.fill(0) };
        let part_bytes = packed.len() / *extent as usize;
        let fill_part = |(n, part): (usize, &mut [u8])| {
            let moved: Position = position.iter().zip(steps).map(|(at, step)| at + step * n as i64).collect();
            self.fill(level + 1, &moved, plain, part);
        };
        if large {
            packed.par_chunks_exact_mut(part_bytes).enumerate().for_each(fill_part);
        } else {
            packed.chunks_exact_mut(part_bytes).enumerate().for_each(fill_part);
        }
    }

    fn copy(&self, level: usize, from: isize, plain: &Plain<'_>, packed: &mut [u8]) {
        match &plain.strides[level..] {
            [] => packed.copy_from_slice(&plain.bytes[from as usize..][..plain.width]),
            &[stride] if stride == plain.width as isize => {
                packed.copy_from_slice(&plain.bytes[from as usize..][..packed.len()])
            }
            [stride, ..] => {
                let parts = packed.chunks_exact_mut(packed.len() / self.loops[level].extent as usize);
                parts.enumerate().for_each(|(n, part)| self.copy(level + 1, from + stride * n as isize, plain, part));
            }
        }
    }
}

/// The constant as it was, and how many bytes each loop moves in it.
struct Plain<'a> {
    bytes: &'a [u8],
    width: usize,
    strides: Vec<isize>,
}
