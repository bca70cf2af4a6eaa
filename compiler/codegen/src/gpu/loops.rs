//! A block's loops on a GPU. Every thread runs every loop in full, so that all meet at each barrier; guards lie inside.

use super::block::{GpuBlock, STATEMENT};
use crate::emitter::Emitter;
use crate::text::{Linear, Operand, c_type};
use foresee_program::{Access, Annotation, BlockId, Guard, Loop, Place, Storage};

/// What happens inside a run of loops.
#[derive(Clone, Copy)]
enum Pass<'a> {
    /// The statement; for a reduction, the passes below.
    Whole,
    /// Sets a reduction's elements to its identity. Only spatial loops run.
    Clear,
    /// Combines one term with its element.
    Update,
    /// Combines one term with this variable.
    Accumulate(&'a Operand),
}

impl<'a> Emitter<'a> {
    pub(super) fn bound_block(&mut self, at: &GpuBlock<'a>) {
        for l in self.nest.loops_around(at.id).iter().filter(|l| l.annotation == Annotation::VirtualThread) {
            self.bind(l.counter, 0.into());
        }
        self.coordinates(at, "block", Annotation::is_block);
        self.coordinates(at, "thread", Annotation::is_thread);
        self.level(at, 0, Pass::Whole);
    }

    /// Gives the loops that are bound to `number` their values from it, the last changing fastest.
    fn coordinates(&mut self, at: &GpuBlock<'a>, number: &str, is_bound: fn(Annotation) -> bool) {
        let mut stride = 1;
        for l in at.block.loops.iter().rev().filter(|l| is_bound(l.annotation)) {
            let name = self.out.temporary(self.index_type(), format!("{number} / {stride} % {}", l.extent));
            self.bind(l.counter, Linear::named(name));
            stride *= l.extent;
        }
    }

    /// Emits what lies inside the block's first `open` loops.
    fn level(&mut self, at: &GpuBlock<'a>, open: usize, pass: Pass<'_>) {
        let clearing = matches!(pass, Pass::Clear);
        if !clearing {
            self.inner_blocks(at, open);
        }
        self.tested(at, &|level, guard| level == open && !(clearing && guard.is_some_and(|it| it.reduce)), |this| {
            match pass {
                Pass::Whole if at.block.loops.get(open).is_some_and(|l| l.reduce) => this.reduction(at, open),
                _ => this.bound_loop(at, open, pass),
            }
        });
    }

    /// Runs `body` under the guards that `applies` accepts. It sees no guard for the test of the thread's number.
    fn tested(
        &mut self,
        at: &GpuBlock<'a>,
        applies: &dyn Fn(usize, Option<&Guard>) -> bool,
        body: impl FnOnce(&mut Self),
    ) {
        let guards = at.guards.iter().filter(|(level, guard)| applies(*level, Some(guard)));
        let slacks: Vec<_> = guards.map(|(_, guard)| &guard.slack).collect();
        match at.own_threads.as_ref().filter(|(level, _)| applies(*level, None)) {
            Some((_, test)) => self.scoped(format!("if ({test})"), |this| this.guarded(&slacks, body)),
            None => self.guarded(&slacks, body),
        }
    }

    /// Shared memory is written only after all threads have read what it held, and read only after all have written.
    fn inner_blocks(&mut self, at: &GpuBlock<'a>, open: usize) {
        let place = Place { block: at.id, loops: open };
        let nest = self.nest;
        let is_shared = |access: &Access| nest[access.buffer].storage == Storage::Cooperative;
        let only_fetches = |id: BlockId| {
            is_shared(&nest[id].store)
                && !nest.loads[nest[id].loads.clone()].iter().any(is_shared)
                && nest.blocks.iter().all(|inner| inner.place.is_none_or(|place| place.block != id))
        };
        let mut unsettled = false;
        if nest.blocks_at(Some(place)).any(|id| is_shared(&nest[id].store)) {
            self.out.line("FS_BARRIER;");
        }
        for id in nest.blocks_at(Some(place)) {
            if unsettled && !only_fetches(id) {
                self.out.line("FS_BARRIER;");
            }
            // An inner block's loops have the depths of this block's later ones, whose coordinates are bound already.
            let counters = self.counters.clone();
            let inner = GpuBlock::new(self.code, at.plans, id, at.launched);
            self.scoped("", |this| this.bound_block(&inner));
            self.counters = counters;
            self.computed.clear();
            unsettled = is_shared(&nest[id].store);
        }
        if unsettled {
            self.out.line("FS_BARRIER;");
        }
    }

    /// Emits the block's n-th loop, or past the last one the statement.
    fn bound_loop(&mut self, at: &GpuBlock<'a>, n: usize, pass: Pass<'_>) {
        let Some(l) = at.block.loops.get(n) else { return self.bound_statement(at, &at.plan.virtual_loops, pass) };
        if l.annotation.is_bound() || (l.reduce && matches!(pass, Pass::Clear)) {
            self.level(at, n + 1, pass);
        } else if at.statement.vector.is_some() && n + 1 == at.block.loops.len() {
            self.bind(l.counter, 0.into());
            self.tested(at, &|level, _| level > n, |this| this.fetch_vector(at, l));
        } else if l.annotation == Annotation::Unroll && at.plan.is_unrolled(n) {
            // Written out here, so that a table's entries fold into the code.
            for iteration in 0..l.extent {
                self.bind(l.counter, iteration.into());
                self.level(at, n + 1, pass);
            }
        } else {
            self.counted(l, at.plan.is_unrolled(n), |this| this.level(at, n + 1, pass));
        }
    }

    fn counted(&mut self, l: &Loop, unrolled: bool, body: impl FnOnce(&mut Self)) {
        let name = format!("i{}", self.depth(l.counter));
        let index = self.index_type();
        if unrolled {
            self.out.line("#pragma unroll");
        }
        self.scoped(format!("for ({index} {name} = 0; {name} < {}; {name}++)", l.extent), |this| {
            this.bind(l.counter, Linear::named(name.clone()));
            body(this);
        });
    }

    fn bound_statement(&mut self, at: &GpuBlock<'a>, virtual_loops: &[Loop], pass: Pass<'_>) {
        if let [l, inner @ ..] = virtual_loops {
            return self.counted(l, true, |this| this.bound_statement(at, inner, pass));
        }
        let store = &at.block.store;
        let clearing = matches!(pass, Pass::Clear);
        self.tested(
            at,
            &|level, guard| level == STATEMENT && !(clearing && guard.is_some_and(|it| it.reduce)),
            |this| {
                let value = if clearing { at.identity() } else { this.value(at.statement.scalar, None) };
                match pass {
                    Pass::Whole | Pass::Clear => this.write(store, 1, &value),
                    Pass::Update => {
                        let element = Operand::new(this.elements(store, 1), at.dtype, 1);
                        this.fold(at.operation(), at.dtype, &element, &value);
                    }
                    Pass::Accumulate(total) => this.fold(at.operation(), at.dtype, total, &value),
                }
            },
        );
    }

    /// Emits the loops from the first of the reduction, which is the block's n-th.
    fn reduction(&mut self, at: &GpuBlock<'a>, n: usize) {
        let is_one_element = at.block.loops[n..].iter().all(|l| l.reduce || l.annotation.is_bound());
        if !is_one_element || !at.plan.virtual_loops.is_empty() {
            self.scoped("", |this| this.bound_loop(at, n, Pass::Clear));
            return self.bound_loop(at, n, Pass::Update);
        }
        let total = Operand::new(self.out.fresh('a'), at.dtype, 1);
        self.out.line(format!("{} {} = {};", c_type(at.dtype), total.text, at.identity().text));
        self.scoped("", |this| this.bound_loop(at, n, Pass::Accumulate(&total)));
        let across = at.plan.across_threads;
        let store = |this: &mut Self| {
            let applies = |level, guard: Option<&Guard>| level > n && guard.map_or(!across, |guard| !guard.reduce);
            this.tested(at, &applies, |this| this.write(&at.block.store, 1, &total));
        };
        if across {
            self.combine_threads(at, &total);
        }
        if across && at.block.place.is_none() { self.scoped("if (thread == 0)", store) } else { store(self) }
    }

    /// Leaves in each thread's `total` what all of theirs combine to.
    fn combine_threads(&mut self, at: &GpuBlock<'a>, total: &Operand) {
        let parts = format!("parts{}", at.block.store.buffer.0);
        let mut live = at.plan.threads();
        self.out.line("FS_BARRIER;");
        self.out.line(format!("if (thread < {live}) {parts}[thread] = {};", total.text));
        while live > 1 {
            let half = (live + 1) / 2;
            self.out.line("FS_BARRIER;");
            self.scoped(format!("if (thread < {})", live - half), |this| {
                let [own, other] = [0, half].map(|by| Operand::new(format!("{parts}[thread + {by}]"), at.dtype, 1));
                this.fold(at.operation(), at.dtype, &own, &other);
            });
            live = half;
        }
        self.out.line("FS_BARRIER;");
        self.out.line(format!("{} = {parts}[0];", total.text));
    }
}
