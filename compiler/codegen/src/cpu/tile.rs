//! Register tiles: a reduction's accumulators as local variables, with separate code for each tail.

use super::block::{Accumulator, Body, CpuBlock};
use crate::emitter::{Emitter, Lanes};
use crate::text::{Linear, Operand, type_at};
use foresee_program::{Access, Ladder, Loop, RegisterTile, vector_pieces};

const CACHE_LINE: i64 = 64;
/// How far ahead a constant is fetched when it is read only once.
const STREAM_AHEAD_BYTES: i64 = 2048;

/// The iterations of one of a tile's loops that a part of the tile covers.
#[derive(Clone)]
struct Span {
    /// A variable, or 0.
    start: Linear,
    length: i64,
}

/// Every combination of one entry from each list.
fn combinations(lists: impl Iterator<Item = Vec<i64>>) -> Vec<Vec<i64>> {
    lists.fold(vec![Vec::new()], |prefixes, list| {
        prefixes.iter().flat_map(|prefix| list.iter().map(|&entry| [prefix, &[entry][..]].concat())).collect()
    })
}

impl<'a> Emitter<'a> {
    pub(super) fn register_tile(&mut self, at: &CpuBlock<'a>, tile: &RegisterTile) {
        let loops = &at.block.loops[tile.tile_from..];
        for l in loops {
            self.bind(l.counter, 0.into());
        }
        let whole: Vec<Span> = loops.iter().map(|l| Span { start: 0.into(), length: l.extent }).collect();
        if tile.ladders.is_empty() {
            return self.part_of_tile(at, tile, &whole);
        }
        let lengths: Vec<String> = tile.ladders.iter().map(|ladder| self.live_length(at, ladder)).collect();
        let is_whole =
            tile.ladders.iter().zip(&lengths).map(|(ladder, length)| format!("{length} >= {}", ladder.rungs[0]));
        self.scoped(format!("if ({})", Vec::from_iter(is_whole).join(" && ")), |this| {
            this.part_of_tile(at, tile, &whole)
        });
        self.scoped("else", |this| this.climb(at, tile, &lengths, whole));
    }

    /// A variable that holds how many iterations of a ladder's loop its guards let through.
    fn live_length(&mut self, at: &CpuBlock<'a>, ladder: &Ladder) -> String {
        ladder.guards.iter().fold(ladder.rungs[0].to_string(), |length, &guard| {
            let slack = self.linear(&at.block.guards[guard].slack);
            self.out.temporary("fs_int", format!("fs_least({slack} + 1, {length})"))
        })
    }

    /// Covers a short tile with parts, the longest first. `lengths` are those of the last ladders, which `spans` do not
    /// follow yet.
    fn climb(&mut self, at: &CpuBlock<'a>, tile: &RegisterTile, lengths: &[String], spans: Vec<Span>) {
        let Some((length, inner)) = lengths.split_first() else { return self.part_of_tile(at, tile, &spans) };
        let ladder = &tile.ladders[tile.ladders.len() - lengths.len()];
        let start = self.out.fresh('r');
        // An only ladder's longest rung is the whole tile.
        let rungs = &ladder.rungs[usize::from(tile.ladders.len() == 1)..];
        self.scoped(format!("for (fs_int {start} = 0; {start} < {length};)"), |this| {
            for (n, &rung) in rungs.iter().enumerate() {
                let mut spans = spans.clone();
                spans[ladder.position - tile.tile_from] = Span { start: Linear::named(start.clone()), length: rung };
                this.scoped(format!("{}if ({length} - {start} >= {rung})", if n > 0 { "else " } else { "" }), |this| {
                    this.climb(at, tile, inner, spans);
                    this.out.line(format!("{start} += {rung};"));
                });
            }
        });
    }

    /// The part of a tile that has these `spans`, with code for each of its tails.
    fn part_of_tile(&mut self, at: &CpuBlock<'a>, tile: &RegisterTile, spans: &[Span]) {
        for l in &at.block.loops[tile.tile_from..] {
            self.bind(l.counter, 0.into());
        }
        let actual: Vec<Linear> =
            tile.tails.iter().map(|tail| self.linear(&at.block.guards[tail.guard].slack)).collect();
        for slacks in combinations(tile.tails.iter().map(|tail| tail.slacks.to_vec())) {
            let test = |n: usize| {
                format!("{} {} {}", actual[n], if slacks[n] == tile.tails[n].needed { ">=" } else { "==" }, slacks[n])
            };
            let tests: Vec<_> = (0..slacks.len()).map(test).collect();
            let head = if tests.is_empty() { String::new() } else { format!("if ({})", tests.join(" && ")) };
            self.scoped(head, |this| {
                let accumulators = this.declare(at, tile, spans, &slacks);
                this.resume(at, tile, &accumulators);
                this.next_loop(at, tile.accumulate_from, Body::Accumulate(&accumulators));
                this.store_tile(at, &accumulators);
            });
        }
    }

    /// Declares an accumulator for each element that the guards let through when they have these `slacks`.
    fn declare(&mut self, at: &CpuBlock<'a>, tile: &RegisterTile, spans: &[Span], slacks: &[i64]) -> Vec<Accumulator> {
        let loops = &at.block.loops[tile.tile_from..];
        let exists = |position: &[i64]| {
            tile.tails.iter().zip(slacks).all(|(tail, slack)| {
                let moved = |(l, index): (&Loop, &i64)| at.block.guards[tail.guard].slack.factor(l.counter) * index;
                slack + loops.iter().zip(position).map(moved).sum::<i64>() >= 0
            })
        };
        let mut shapes = Vec::new();
        if let Some((last, outer)) = spans.split_last() {
            for row in combinations(outer.iter().map(|span| (0..span.length).collect())) {
                let position = |index: i64| [&row[..], &[index]].concat();
                let length = (0..last.length).take_while(|&index| exists(&position(index))).count();
                shapes
                    .extend(vector_pieces(length as i64, at.plan.lanes).map(|(start, width)| (position(start), width)));
            }
        } else {
            // One element. A vectorized reduction loop keeps a vector of partial results beside it.
            shapes.push((Vec::new(), 1));
            shapes.extend((at.plan.lanes > 1).then_some((Vec::new(), at.plan.lanes)));
        }
        let mut declare = |(position, width): (Vec<i64>, i64)| {
            let moved = |(span, index): (&Span, i64)| Linear { constant: index, ..span.start.clone() };
            let position = spans.iter().zip(position).map(moved).collect();
            let total = Operand::new(self.out.fresh('a'), at.dtype, width);
            self.out.line(format!("{} {} = {};", type_at(at.dtype, width), total.text, at.identity().widened(width)));
            Accumulator { position, total }
        };
        shapes.into_iter().map(&mut declare).collect()
    }

    /// Points the tile's counters at `accumulator`, and returns its lanes.
    fn select(&mut self, at: &CpuBlock<'a>, accumulator: &Accumulator) -> Option<Lanes> {
        for (l, index) in at.block.loops.iter().rev().zip(accumulator.position.iter().rev()) {
            self.bind(l.counter, index.clone());
        }
        Lanes::of(at.block.loops.last()?.counter, accumulator.total.width)
    }

    /// The accumulators that stand for elements in memory.
    fn in_memory(accumulators: &[Accumulator]) -> &[Accumulator] {
        if accumulators.first().is_some_and(|first| first.position.is_empty()) {
            &accumulators[..1]
        } else {
            accumulators
        }
    }

    /// Loads what earlier iterations of outer reduction loops left. Skipping this in their first iteration
    /// saves clearing the memory.
    fn resume(&mut self, at: &CpuBlock<'a>, tile: &RegisterTile, accumulators: &[Accumulator]) {
        let outer = at.block.loops[..tile.accumulate_from].iter().filter(|l| l.reduce);
        let started: Vec<_> = outer.map(|l| self.linear(&l.counter.into()).to_string()).collect();
        if started.is_empty() {
            return;
        }
        self.scoped(format!("if ({})", started.join(" | ")), |this| {
            for accumulator in Self::in_memory(accumulators) {
                let lanes = this.select(at, accumulator);
                let old = this.stored(at, lanes);
                this.out.line(format!("{} = {old};", accumulator.total.text));
            }
        });
    }

    /// One step of the reduction. `lanes` is set if that step is itself a vector of terms.
    pub(super) fn accumulate(&mut self, at: &CpuBlock<'a>, accumulators: &[Accumulator], lanes: Option<Lanes>) {
        let nest = self.nest;
        for load in nest.loads[at.block.loads.clone()].iter().filter(|load| nest[load.buffer].prefetch) {
            self.prefetch(at, load);
        }
        if lanes.is_some() {
            return self.add_term(at, &accumulators[1].total, lanes);
        }
        for accumulator in Self::in_memory(accumulators) {
            let lanes = self.select(at, accumulator);
            self.add_term(at, &accumulator.total, lanes);
        }
    }

    fn store_tile(&mut self, at: &CpuBlock<'a>, accumulators: &[Accumulator]) {
        let stored = Self::in_memory(accumulators);
        if let Some(Accumulator { total: partial, .. }) = accumulators.get(stored.len()) {
            // Each step combines lanes that lie `half` apart, so that after the last one every lane holds the total.
            let mut half = partial.width / 2;
            while half > 0 {
                let lanes: Vec<_> =
                    (0..partial.width).map(|lane| format!("{}[{}]", partial.text, lane ^ half)).collect();
                let swapped = Operand::new(self.out.fresh('t'), at.dtype, partial.width);
                self.out.line(format!(
                    "{} {} = {{{}}};",
                    type_at(at.dtype, partial.width),
                    swapped.text,
                    lanes.join(", ")
                ));
                self.combine(at, partial, &swapped);
                half /= 2;
            }
            self.combine(at, &stored[0].total, &Operand::new(format!("{}[0]", partial.text), at.dtype, 1));
        }
        for accumulator in stored {
            let lanes = self.select(at, accumulator);
            self.store(at, lanes, &accumulator.total);
        }
    }

    /// A packed constant is read panel by panel, and each panel several times. Fetching the next panel evenly
    /// over all passes through this one hides memory behind arithmetic; otherwise every first pass stalls.
    fn prefetch(&mut self, at: &CpuBlock<'a>, load: &Access) {
        let Some(tile) = &at.plan.tile else { return };
        let loops = self.nest.loops_around(at.id);
        let accumulate_from = at.block.depth + tile.accumulate_from;
        let tile_from = at.block.depth + tile.tile_from;
        let width = self.nest[load.buffer].dtype.bytes() as i64;
        let moves = |l: &Loop| load.offset.factor(l.counter) != 0;
        let bytes_inside =
            |from: usize| loops[from..].iter().filter(|l| moves(l)).map(|l| l.extent).product::<i64>() * width;
        let passes_end = loops[..accumulate_from].iter().rposition(|l| !moves(l));
        let passes_from = passes_end.map(|end| loops[..end].iter().rposition(moves).map_or(0, |outer| outer + 1));
        let (from, ahead, step_bytes) = match passes_from {
            Some(from) if from > 0 && bytes_inside(from) <= self.machine.l2_bytes as i64 / 3 => {
                let steps: i64 = loops[from..tile_from].iter().map(|l| l.extent).product();
                (from, bytes_inside(from), (bytes_inside(from) + steps - 1) / steps)
            }
            _ => (tile_from, STREAM_AHEAD_BYTES, bytes_inside(tile_from)),
        };
        // In a stream, the later copies of an unrolled step that stays in place would ask for the same lines again.
        let mut steps_in_place = loops[accumulate_from..tile_from].iter().filter(|l| from == tile_from && !moves(l));
        if steps_in_place.any(|l| self.linear(&l.counter.into()).as_constant().is_some_and(|step| step > 0)) {
            return;
        }
        let mut terms = Vec::new();
        let mut stride = step_bytes;
        for (depth, l) in loops[..tile_from].iter().enumerate().rev() {
            let bytes = if depth >= from { stride } else { load.offset.factor(l.counter) * width };
            stride *= if depth >= from { l.extent } else { 1 };
            terms.extend((bytes != 0).then(|| format!(" + {bytes} * {}", self.linear(&l.counter.into()))));
        }
        let address = format!("(__UINTPTR_TYPE__)b{}{}", load.buffer.0, terms.concat());
        for line in (0..step_bytes).step_by(CACHE_LINE as usize) {
            self.out.line(format!("__builtin_prefetch((void *)({address} + {}), 0, 2);", ahead + line));
        }
    }
}
