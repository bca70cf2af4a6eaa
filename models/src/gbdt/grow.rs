//! Grows one tree, a level at a time.
//!
//! Threads share out columns, never rows. Every sum is thus taken in one order, and the tree does not depend on the
//! number of threads.

use std::ops::{Add, Range, Sub};

use rayon::prelude::*;

use super::BoostParams;
use super::bins::Column;
use super::tree::{Evidence, Node, Tree};

/// Histogram updates that are worth waking another thread for.
const MIN_UPDATES_PER_JOB: usize = 30_000;

/// A row that takes part in growing this tree.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub index: u32,
    pub gradient: f32,
    pub hessian: f32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub gradient: f64,
    pub hessian: f64,
}

impl Sum {
    /// Twice the fall in loss when these rows share the best leaf value.
    fn merit(self, l2: f64) -> f64 {
        self.gradient * self.gradient / (self.hessian + l2)
    }

    pub fn leaf_value(self, l2: f64) -> f32 {
        (-self.gradient / (self.hessian + l2)) as f32
    }
}

impl From<&Row> for Sum {
    fn from(row: &Row) -> Self {
        Self { gradient: row.gradient.into(), hessian: row.hessian.into() }
    }
}

impl Add for Sum {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { gradient: self.gradient + other.gradient, hessian: self.hessian + other.hessian }
    }
}

impl Sub for Sum {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { gradient: self.gradient - other.gradient, hessian: self.hessian - other.hessian }
    }
}

/// A leaf of the deepest level. Siblings are neighbours.
struct Open {
    node: usize,
    /// Its parent's position in the level above.
    parent: usize,
    rows: Range<usize>,
    total: Sum,
}

#[derive(Clone, Copy)]
pub(super) struct Split {
    pub gain: f64,
    /// The last bin that goes left.
    pub bin: usize,
    pub left: Sum,
}

/// One column's histograms for each open leaf, and the best split that it offers each.
struct Scan<'a> {
    column: &'a Column,
    histograms: Vec<Sum>,
    best: Vec<Option<Split>>,
}

impl Scan<'_> {
    fn descend(&mut self, level: &[Open], rows: &[Row], params: &BoostParams) {
        let size = self.column.cuts.len() + 1;
        let parents = std::mem::replace(&mut self.histograms, vec![Sum::default(); level.len() * size]);
        for (siblings, histograms) in level.chunks(2).zip(self.histograms.chunks_mut(2 * size)) {
            let (first, second) = histograms.split_at_mut(size);
            let (counted, histogram, remainder) = match siblings {
                [left, right] if right.rows.len() < left.rows.len() => (right, second, first),
                _ => (&siblings[0], first, second),
            };
            for row in &rows[counted.rows.clone()] {
                let sum = &mut histogram[usize::from(self.column.bins[row.index as usize])];
                *sum = *sum + row.into();
            }
            // Only the smaller sibling's rows are read: the larger is what remains of the parent.
            for (bin, sum) in remainder.iter_mut().enumerate() {
                *sum = parents[counted.parent * size + bin] - histogram[bin];
            }
        }
        self.best.clear();
        let leaves = level.iter().zip(self.histograms.chunks(size));
        self.best.extend(leaves.map(|(open, histogram)| best_split(histogram, open.total, params)));
    }
}

pub(super) fn best_split(histogram: &[Sum], total: Sum, params: &BoostParams) -> Option<Split> {
    let least = params.min_leaf_weight.max(1e-6);
    let unsplit = total.merit(params.l2);
    let mut best = None;
    let mut to_beat = params.min_gain;
    let mut left = Sum::default();
    for (bin, &sum) in histogram[..histogram.len() - 1].iter().enumerate() {
        left = left + sum;
        let right = total - left;
        if right.hessian < least {
            break;
        }
        if left.hessian >= least && sum.hessian > 0.0 {
            let gain = left.merit(params.l2) + right.merit(params.l2) - unsplit;
            if gain > to_beat {
                best = Some(Split { gain, bin, left });
                to_beat = gain;
            }
        }
    }
    best
}

/// Moves the rows that go left to the front, keeping their order so that bins are read forwards, and counts them.
fn partition(rows: &mut [Row], column: &Column, last_left: usize, spare: &mut Vec<Row>) -> usize {
    spare.clear();
    spare.extend_from_slice(rows);
    let mut lefts = 0;
    let mut rights = 0;
    for position in 0..rows.len() {
        let row = spare[position];
        let goes_left = usize::from(usize::from(column.bins[row.index as usize]) <= last_left);
        // Writing to both sides avoids a branch that cannot be predicted.
        rows[lefts] = row;
        spare[rights] = row;
        lefts += goes_left;
        rights += 1 - goes_left;
    }
    rows[lefts..].copy_from_slice(&spare[..rights]);
    lefts
}

/// The tree whose leaves hold a full Newton step for `rows`.
pub(super) fn grow(columns: &[&Column], rows: &mut [Row], params: &BoostParams) -> Tree {
    let total = rows.iter().fold(Sum::default(), |sum, row| sum + row.into());
    let mut nodes = vec![Node::leaf(0, total.leaf_value(params.l2))];
    let mut evidence = vec![Evidence::leaf(total.hessian)];
    let mut level = vec![Open { node: 0, parent: 0, rows: 0..rows.len(), total }];
    let mut scans: Vec<Scan> =
        columns.iter().map(|column| Scan { column, histograms: Vec::new(), best: Vec::new() }).collect();
    let columns_per_job = MIN_UPDATES_PER_JOB.div_ceil(rows.len().max(1));
    let mut spare = Vec::new();
    for _ in 0..params.depth {
        scans.par_iter_mut().with_min_len(columns_per_job).for_each(|scan| scan.descend(&level, rows, params));
        let mut next = Vec::new();
        for (position, open) in level.iter().enumerate() {
            let offers = scans.iter().filter_map(|scan| Some((scan.column, scan.best[position]?)));
            let Some((column, split)) = offers.max_by(|a, b| a.1.gain.total_cmp(&b.1.gain)) else { continue };
            let middle = open.rows.start + partition(&mut rows[open.rows.clone()], column, split.bin, &mut spare);
            nodes[open.node] = Node::split(column.index, column.cuts[split.bin], nodes.len());
            evidence[open.node].gain = split.gain as f32;
            for (rows, total) in
                [(open.rows.start..middle, split.left), (middle..open.rows.end, open.total - split.left)]
            {
                next.push(Open { node: nodes.len(), parent: position, rows, total });
                nodes.push(Node::leaf(nodes.len(), total.leaf_value(params.l2)));
                evidence.push(Evidence::leaf(total.hessian));
            }
        }
        if next.is_empty() {
            break;
        }
        level = next;
    }
    Tree::new(nodes, evidence)
}
