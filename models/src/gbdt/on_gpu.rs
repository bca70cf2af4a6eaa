//! Grows trees with the rows on a GPU. The host sees only histograms, and chooses the splits as it does in `grow`.

use rayon::prelude::*;

use super::bins::{Column, bin};
use super::boost::sample_columns;
use super::grow::{Row, Split, Sum, best_split};
use super::tree::{Evidence, Node, Tree};
use super::{BoostParams, Gbdt, Packs};
use crate::cuda::{Cuda, Memory, Result};

/// The bins that a block counts at once, as in `trees.cu`.
const CELLS: usize = 2048;
/// A block should have about this many rows, to be worth clearing and adding its histogram.
const BLOCK_ROWS: usize = 8192;
/// Slopes are counted as whole numbers up to this, whose sums do not depend on their order.
const LARGEST_SLOPE: f64 = (1 << 30) as f64;

/// As [`Gbdt::boost`].
pub(crate) fn boost_on_gpu(
    gpu: &Cuda,
    width: usize,
    groups: &[Packs],
    params: &BoostParams,
    watch: &mut dyn FnMut(&Gbdt) -> bool,
) -> Result<Gbdt> {
    let rows = Packs::rows(groups, width);
    let columns = bin(&rows, width, params.bins);
    if columns.is_empty() {
        return Ok(Gbdt::new(width));
    }
    let mut grower = Grower::new(gpu, &columns, params)?;
    let mut order: Vec<i32> = (0..columns.len() as i32).collect();
    Gbdt::boost_by(width, groups, params, watch, |chosen, leaves, rng| {
        grower.grow(sample_columns(&mut order, params, rng), chosen, leaves)
    })
}

struct Grower<'a> {
    gpu: &'a Cuda,
    columns: &'a [Column],
    params: &'a BoostParams,
    rows: usize,
    /// The most bins of a column.
    size: usize,
    /// What a whole number stands for, in this tree's gradients and hessians.
    unit: Sum,
    bins: Memory,
    slopes: Memory,
    nodes: Memory,
    sampled: Memory,
    sums: Memory,
    splits: Memory,
}

impl<'a> Grower<'a> {
    fn new(gpu: &'a Cuda, columns: &'a [Column], params: &'a BoostParams) -> Result<Self> {
        let bins: Vec<u8> = columns.iter().flat_map(|column| &column.bins).copied().collect();
        Ok(Self {
            gpu,
            columns,
            params,
            rows: bins.len() / columns.len(),
            size: columns.iter().map(|column| column.cuts.len() + 1).max().unwrap_or(1),
            unit: Sum::default(),
            bins: gpu.memory_of(&bins)?,
            slopes: gpu.memory(0)?,
            nodes: gpu.memory(0)?,
            sampled: gpu.memory(0)?,
            sums: gpu.memory(0)?,
            splits: gpu.memory(0)?,
        })
    }

    /// Sends the slopes of the `chosen` rows, and zeros for the others. Gives their sum.
    fn send_slopes(&mut self, chosen: &[Row]) -> Result<Sum> {
        let unit_of = |part: fn(&Row) -> f32| {
            f64::from(chosen.iter().map(|row| part(row).abs()).fold(f32::MIN_POSITIVE, f32::max)) / LARGEST_SLOPE
        };
        self.unit = Sum { gradient: unit_of(|row| row.gradient), hessian: unit_of(|row| row.hessian) };
        let mut slopes = vec![[0; 2]; self.rows];
        let mut total = [0; 2];
        for row in chosen {
            let own = [f64::from(row.gradient) / self.unit.gradient, f64::from(row.hessian) / self.unit.hessian];
            let own = own.map(|slope| slope as i32);
            slopes[row.index as usize] = own;
            total = [total[0] + i64::from(own[0]), total[1] + i64::from(own[1])];
        }
        self.slopes.write(&slopes)?;
        Ok(self.sum_of(total))
    }

    fn sum_of(&self, [gradient, hessian]: [i64; 2]) -> Sum {
        Sum { gradient: gradient as f64 * self.unit.gradient, hessian: hessian as f64 * self.unit.hessian }
    }

    /// The histograms of `count` nodes from `first` on: by node, then by each of so many sampled columns, then by bin.
    fn histograms(&mut self, first: usize, count: usize, columns: usize) -> Result<Vec<[i64; 2]>> {
        let per_node = columns * self.size;
        let shares = self.rows.div_ceil(BLOCK_ROWS);
        self.sums.clear(count * per_node * size_of::<[i64; 2]>())?;
        for done in (0..count).step_by(CELLS / self.size) {
            let sums = self.sums.address() + (done * per_node * size_of::<[i64; 2]>()) as u64;
            let rows = [self.bins.address(), self.slopes.address(), self.nodes.address(), self.rows as u64];
            let leaves = (count - done).min(CELLS / self.size);
            let sizes = [columns, shares, first + done, leaves, self.size].map(|size| size as u64);
            let arguments = [&[sums][..], &rows, &[self.sampled.address()], &sizes].concat();
            self.gpu.launch("fs_count", columns * shares, &arguments)?;
        }
        self.sums.read(0, count * per_node)
    }

    /// The best split of a node with these `histograms`, and the position of its column.
    fn choose(&self, sampled: &[i32], histograms: &[[i64; 2]], total: Sum) -> Option<(usize, Split)> {
        let offer = |(&position, histogram): (&i32, &[[i64; 2]])| {
            let used = &histogram[..=self.columns[position as usize].cuts.len()];
            let sums: Vec<Sum> = used.iter().map(|&cell| self.sum_of(cell)).collect();
            Some((position as usize, best_split(&sums, total, self.params)?))
        };
        let offers = sampled.iter().zip(histograms.chunks(self.size)).filter_map(offer);
        offers.max_by(|a, b| a.1.gain.total_cmp(&b.1.gain))
    }

    /// As [`grow`](super::grow::grow) on the `sampled` columns. It also writes every row's leaf value.
    fn grow(&mut self, sampled: &[i32], chosen: &[Row], leaves: &mut [f32]) -> Result<Tree> {
        // The sum of each node of the deepest level. Those are the last of `nodes`.
        let mut level = vec![self.send_slopes(chosen)?];
        let mut nodes = vec![Node::leaf(0, level[0].leaf_value(self.params.l2))];
        let mut evidence = vec![Evidence::leaf(level[0].hessian)];
        self.sampled.write(sampled)?;
        self.nodes.clear(self.rows * size_of::<i32>())?;
        for _ in 0..self.params.depth {
            let first = nodes.len() - level.len();
            let histograms = self.histograms(first, level.len(), sampled.len())?;
            let by_node = histograms.par_chunks(sampled.len() * self.size).zip(&level);
            let choices: Vec<_> = by_node.map(|(own, &total)| self.choose(sampled, own, total)).collect();
            let mut next = Vec::new();
            let mut splits = vec![[0; 3]; level.len()];
            for (n, choice) in choices.into_iter().enumerate() {
                let Some((position, split)) = choice else { continue };
                let column = &self.columns[position];
                splits[n] = [position, split.bin, nodes.len()].map(|number| number as i32);
                nodes[first + n] = Node::split(column.index, column.cuts[split.bin], nodes.len());
                evidence[first + n].gain = split.gain as f32;
                for total in [split.left, level[n] - split.left] {
                    nodes.push(Node::leaf(nodes.len(), total.leaf_value(self.params.l2)));
                    evidence.push(Evidence::leaf(total.hessian));
                    next.push(total);
                }
            }
            if next.is_empty() {
                break;
            }
            self.splits.write(&splits)?;
            let arguments =
                [self.nodes.address(), self.bins.address(), self.rows as u64, self.splits.address(), first as u64];
            self.gpu.launch_each("fs_divide", self.rows, &arguments)?;
            level = next;
        }
        for (leaf, node) in leaves.iter_mut().zip(self.nodes.read::<u32>(0, self.rows)?) {
            *leaf = nodes[node as usize].value;
        }
        Ok(Tree::new(nodes, evidence))
    }
}
