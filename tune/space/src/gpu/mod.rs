//! Sketches for a GPU. Their choices are all lengths and limits, so one is a fixed list of steps with blanks in it.
//!
//! `rules` gives the stages their forms, `steps` writes the list, and `choices` fills the blanks.

mod choices;
mod rules;
mod steps;

use crate::genome::Gene;
use foresee_program::{Schedule, Step};

pub(crate) use rules::BUILT_IN;

/// How one launch shares out its work.
#[derive(Clone, Debug, PartialEq)]
enum LaunchKind {
    /// An element to each thread. The one choice is the threads of a block.
    Elements,
    /// The terms of a reduction among the threads of a block, whose number is the one choice.
    Terms,
    /// Ansor's tiles. The choices are four lengths for each of `rank` spatial axes (virtual threads, threads, and two
    /// for a thread's own tile), two for each other of the `axes`, and a vector's for each copy into shared memory.
    /// Elements that differ only along `rows` share the operand that changes with the last axis.
    Tiled { rank: usize, axes: usize, rows: Vec<usize> },
}

/// The blanks of one launch, which one [`Gene`] fills.
#[derive(Clone, Debug)]
struct Part {
    kind: LaunchKind,
    /// For each entry of the gene's tiles, the extent that it cuts and the steps that take it.
    extents: Vec<i64>,
    splits: Vec<Vec<usize>>,
    /// The step that takes the unroll limit.
    unroll: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Template {
    pub schedule: Schedule,
    parts: Vec<Part>,
}

impl Template {
    pub fn encode(&self, genes: &[Gene]) -> Schedule {
        let mut schedule = self.schedule.clone();
        for (part, gene) in self.parts.iter().zip(genes) {
            for (&step, tiles) in
                part.splits.iter().zip(&gene.tiles).flat_map(|(all, it)| all.iter().map(move |n| (n, it)))
            {
                if let Step::Split { lengths, .. } = &mut schedule.steps[step] {
                    lengths.clone_from(tiles);
                }
            }
            if let Some(Step::AutoUnroll { limit, .. }) = part.unroll.map(|step| &mut schedule.steps[step]) {
                *limit = gene.unroll;
            }
        }
        schedule
    }

    /// The genes that encode to `schedule`, if any do.
    pub fn decode(&self, schedule: &Schedule) -> Option<Vec<Gene>> {
        let tiles = |steps: &Vec<usize>| match (schedule.steps.get(steps[0])?, &self.schedule.steps[steps[0]]) {
            (Step::Split { lengths, .. }, Step::Split { lengths: blanks, .. }) => {
                let sound = lengths.len() == blanks.len() && lengths.iter().all(|length| (1..1 << 15).contains(length));
                sound.then(|| lengths.clone())
            }
            _ => None,
        };
        let gene = |part: &Part| {
            let unroll = match part.unroll.and_then(|step| schedule.steps.get(step)) {
                Some(Step::AutoUnroll { limit, .. }) => *limit,
                _ => 0,
            };
            Some(Gene { tiles: part.splits.iter().map(tiles).collect::<Option<_>>()?, unroll, ..Gene::default() })
        };
        self.parts.iter().map(gene).collect::<Option<Vec<_>>>().filter(|genes| self.encode(genes) == *schedule)
    }

    /// The tile of each thread, which decides most of a kernel's speed.
    pub fn outline(&self, genes: &[Gene]) -> Vec<i64> {
        let of_part = |(part, gene): (&Part, &Gene)| match part.kind {
            LaunchKind::Tiled { rank, .. } => gene.tiles[..rank].iter().map(|it| it[0] * it[2] * it[3]).collect(),
            _ => Vec::new(),
        };
        self.parts.iter().zip(genes).flat_map(of_part).collect()
    }
}
