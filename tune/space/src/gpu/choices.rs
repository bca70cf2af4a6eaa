//! The lengths of a GPU's sketch: a guess, random draws, mutations, and those of another task.

use super::{LaunchKind, Part, Template};
use crate::annotate::{CROSS_AXIS, trim};
use crate::genome::Gene;
use crate::lengths::{div_ceil, fitting_length, random_length};
use foresee_program::Gpu;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

/// The levels of a spatial axis.
const VIRTUAL: usize = 0;
const THREADS: usize = 1;
const OUTER: usize = 2;
const INNER: usize = 3;

/// Here and in the other lists that are picked from, a value stands as often as it should be drawn.
const UNROLL_LIMITS: [i64; 6] = [0, 16, 64, 64, 512, 1024];
const BLOCK_THREADS: [i64; 9] = [32, 64, 64, 128, 128, 256, 256, 512, 1024];

/// The chance of also tiling an axis along which threads share no operand, such as a batch. That saves no loads.
const TILE_UNSHARED_AXIS: f64 = 0.1;
/// The chance that a thread's tile lies outside the innermost reduction loop. It mostly lies inside, where each operand
/// that is loaded serves the whole tile.
const OUTER_THREAD_TILE: f64 = 0.3;
/// The chance that an outer reduction axis, such as a window's, goes into shared memory too. That saves barriers and
/// costs room.
const STAGE_OUTER_REDUCTION: f64 = 0.4;
/// The share of mutations that draw an entry afresh. Moving one factor at a time is slow to reach distant lengths.
const REDRAW_ENTRY: f64 = 0.2;

fn pick(choices: &[i64], rng: &mut impl Rng) -> i64 {
    *choices.choose(rng).unwrap_or(&1)
}

/// The widest vector that the rows of a tensor are whole multiples of.
fn widest_vector(extent: i64) -> i64 {
    // The lowest set bit is the largest power of two that divides the extent, and setting bit 2 caps that at 4.
    1 << (extent | 4).trailing_zeros()
}

impl Part {
    fn unsplit(&self) -> Vec<Vec<i64>> {
        let levels = |n: usize| match self.kind {
            LaunchKind::Tiled { rank, .. } if n < rank => 4,
            LaunchKind::Tiled { axes, .. } if n < axes => 2,
            _ => 1,
        };
        (0..self.extents.len()).map(|n| vec![1; levels(n)]).collect()
    }

    /// The tiles along an axis that no length has taken yet.
    fn rest(&self, tiles: &[Vec<i64>], axis: usize) -> i64 {
        div_ceil(self.extents[axis], tiles[axis].iter().product())
    }

    /// Lengthens one level of each of `axes` in turn, by at most `budget` in all. Gives what is left of that.
    fn spend(
        &self,
        tiles: &mut [Vec<i64>],
        (axes, level): (&[usize], usize),
        mut budget: i64,
        mut length: impl FnMut(i64, i64) -> i64,
    ) -> i64 {
        for &axis in axes {
            let factor = length(self.rest(tiles, axis), budget);
            tiles[axis][level] *= factor;
            budget = (budget / factor).max(1);
        }
        budget
    }

    fn last_axis(&self, rank: usize) -> usize {
        self.extents[..rank].iter().rposition(|&extent| extent > 1).unwrap_or(0)
    }

    /// The largest tile for each thread that still leaves two blocks for each unit.
    fn default_tiles(&self, gpu: &Gpu) -> Vec<Vec<i64>> {
        let units = i64::from(gpu.units);
        let most = i64::from(gpu.block_threads).clamp(1, 256);
        let threads = |wanted: i64| vec![vec![wanted.max(32).min(most).min(self.extents[0])]];
        let (rank, axes, rows) = match &self.kind {
            LaunchKind::Elements => return threads(1 << (self.extents[0] / units.max(1)).max(1).ilog2()),
            LaunchKind::Terms => return threads(1 << (self.extents[0] / 4).max(1).ilog2()),
            LaunchKind::Tiled { rank, axes, rows } => (*rank, *axes, &rows[..]),
        };
        let last = [self.last_axis(rank)];
        let with = |(height, width, threads): (i64, i64, i64)| {
            let mut tiles = self.unsplit();
            self.spend(&mut tiles, (&last, INNER), width, fitting_length);
            self.spend(&mut tiles, (rows, INNER), height, fitting_length);
            self.spend(&mut tiles, (&last, THREADS), 16.min(most), fitting_length);
            let left = threads.min(most) / tiles[last[0]][THREADS];
            let left = self.spend(&mut tiles, (rows, THREADS), left, fitting_length);
            self.spend(&mut tiles, (&last, THREADS), left, fitting_length);
            self.spend(&mut tiles, (&(rank..axes).rev().collect::<Vec<_>>(), 0), 32, fitting_length);
            (axes..tiles.len()).for_each(|copy| tiles[copy][0] = widest_vector(self.extents[copy]));
            tiles
        };
        let blocks = |tiles: &Vec<Vec<i64>>| (0..rank).map(|axis| self.rest(tiles, axis)).product::<i64>();
        // A thread's rows and columns, and a block's threads.
        let sizes = [(4, 4, 256), (4, 4, 128), (2, 4, 128), (2, 2, 128), (2, 2, 64), (1, 2, 128), (1, 1, 128)];
        sizes.into_iter().map(with).find(|tiles| blocks(tiles) >= 2 * units).unwrap_or_else(|| with((1, 1, 64)))
    }

    fn random_tiles(&self, gpu: &Gpu, rng: &mut impl Rng) -> Vec<Vec<i64>> {
        let threads = pick(&BLOCK_THREADS, rng).min(gpu.block_threads.into()).max(1);
        let LaunchKind::Tiled { rank, axes, ref rows } = self.kind else {
            return vec![vec![threads.min(self.extents[0])]];
        };
        let mut tiles = self.unsplit();
        let last = self.last_axis(rank);
        let mut spatial: Vec<usize> = (0..rank)
            .filter(|axis| *axis == last || rows.contains(axis) || rng.random_bool(TILE_UNSHARED_AXIS))
            .collect();
        // Neighbouring threads should touch neighbouring elements.
        let across = pick(&[2, 4, 8, 8, 16, 16, 32, 32, 64], rng).min(threads);
        self.spend(&mut tiles, (&[last], THREADS), across, fitting_length);
        let own = pick(&[1, 2, 4, 4, 8, 8, 16, 16, 32, 64], rng);
        let virtuals = pick(&[1, 1, 2, 4], rng);
        let others = threads / tiles[last][THREADS];
        for (level, budget) in [(INNER, (own / virtuals).max(1)), (THREADS, others), (VIRTUAL, virtuals)] {
            spatial.shuffle(rng);
            let left = self.spend(&mut tiles, (&spatial, level), budget, |rest, most| random_length(rest, most, rng));
            self.spend(&mut tiles, (&spatial, level), left, fitting_length);
        }
        tiles[..rank]
            .iter_mut()
            .filter(|_| rng.random_bool(OUTER_THREAD_TILE))
            .for_each(|tiles| tiles.swap(OUTER, INNER));

        self.spend(&mut tiles, (&[axes - 1], 0), pick(&[4, 8, 8, 16, 16, 32, 64], rng), fitting_length);
        for (axis, levels) in tiles.iter_mut().enumerate().take(axes).skip(rank) {
            if axis + 1 < axes && rng.random_bool(STAGE_OUTER_REDUCTION) {
                levels[0] = fitting_length(self.extents[axis], 7);
            }
            let inner = random_length(levels[0], 8, rng);
            if levels[0] % inner == 0 {
                *levels = vec![levels[0] / inner, inner];
            }
        }
        (axes..tiles.len())
            .for_each(|copy| tiles[copy][0] = pick(&[1, 2, 4, 4], rng).min(widest_vector(self.extents[copy])));
        tiles
    }

    /// Moves a factor from one level of an axis to another, as Ansor does, or draws one entry again.
    fn mutate_tiles(&self, tiles: &mut [Vec<i64>], gpu: &Gpu, rng: &mut impl Rng) {
        let entries: Vec<usize> = (0..tiles.len()).filter(|&n| self.extents[n] > 1).collect();
        let Some(&n) = entries.choose(rng) else { return };
        if tiles[n].len() == 1 || rng.random_bool(REDRAW_ENTRY) {
            tiles[n] = self.random_tiles(gpu, rng).swap_remove(n);
            return;
        }
        let mut lengths = [&[self.rest(tiles, n)], &tiles[n][..]].concat();
        let long: Vec<usize> = (0..lengths.len()).filter(|&level| lengths[level] > 1).collect();
        let Some(&from) = long.choose(rng) else { return };
        // Any level but `from`.
        let to = (from + rng.random_range(1..lengths.len())) % lengths.len();
        let factor = (2..=7).find(|factor| lengths[from] % factor == 0).unwrap_or(2);
        lengths[from] = div_ceil(lengths[from], factor);
        // `decode` takes no length of twice this.
        lengths[to] = (lengths[to] * factor).min(1 << 14);
        tiles[n] = lengths.split_off(1);
        trim(self.extents[n], &mut tiles[n]);
    }
}

impl Template {
    pub fn default_genes(&self, gpu: &Gpu) -> Vec<Gene> {
        let unroll = |part: &Part| if part.unroll.is_some() { 512 } else { 0 };
        self.parts
            .iter()
            .map(|part| Gene { tiles: part.default_tiles(gpu), unroll: unroll(part), ..Gene::default() })
            .collect()
    }

    pub fn random_genes(&self, gpu: &Gpu, rng: &mut impl Rng) -> Vec<Gene> {
        let gene = |part: &Part| {
            let unroll = part.unroll.map_or(0, |_| pick(&UNROLL_LIMITS, rng));
            Gene { tiles: part.random_tiles(gpu, rng), unroll, ..Gene::default() }
        };
        self.parts.iter().map(gene).collect()
    }

    pub fn mutate(&self, genes: &mut [Gene], gpu: &Gpu, rng: &mut impl Rng) {
        let parts: Vec<usize> = (0..genes.len()).collect();
        let Ok(&n) = parts.choose_weighted(rng, |&n| self.parts[n].extents.len()) else { return };
        // The unroll limit is as likely to change as any one entry of the tiles.
        if self.parts[n].unroll.is_some() && rng.random_range(0..=genes[n].tiles.len()) == 0 {
            genes[n].unroll = pick(&UNROLL_LIMITS, rng);
        } else {
            self.parts[n].mutate_tiles(&mut genes[n].tiles, gpu, rng);
        }
    }

    /// Takes each launch's choices from one parent or the other, and sometimes one entry of them from the second.
    pub fn cross(genes: &mut [Gene], other: &[Gene], rng: &mut impl Rng) {
        for (gene, other) in genes.iter_mut().zip(other) {
            let mut spare = other.clone();
            if rng.random_bool(0.5) {
                std::mem::swap(gene, &mut spare);
            }
            gene.tiles
                .iter_mut()
                .zip(spare.tiles)
                .filter(|_| rng.random_bool(CROSS_AXIS))
                .for_each(|(own, other)| *own = other);
        }
    }

    /// `default` with the choices of `from` wherever a launch has a counterpart, and how many launches of either lack
    /// one.
    pub fn adapt(&self, default: &[Gene], (from, old): (&Template, &[Gene])) -> Option<(Vec<Gene>, usize)> {
        let form = |part: &Part| (std::mem::discriminant(&part.kind), part.unsplit());
        let mut genes = default.to_vec();
        let mut others = from.parts.iter().zip(old);
        let mut paired = 0;
        for (part, gene) in self.parts.iter().zip(&mut genes).filter(|_| self.schedule.variant == from.schedule.variant)
        {
            let mut later = others.clone();
            let Some((_, old)) = later.find(|other| form(other.0) == form(part)) else { continue };
            others = later;
            paired += 1;
            gene.tiles = old.tiles.clone();
            gene.unroll = part.unroll.map_or(0, |_| old.unroll);
            part.extents.iter().zip(&mut gene.tiles).for_each(|(&extent, tiles)| trim(extent, tiles));
        }
        (paired > 0).then_some((genes, self.parts.len() + from.parts.len() - 2 * paired))
    }
}
