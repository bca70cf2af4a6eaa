//! A block's loops as C: bounds, guards, unrolling and vectors.

use super::block::{Body, CpuBlock};
use crate::emitter::{Emitter, Lanes};
use crate::phase::Helper;
use crate::text::{Linear, Operand, type_at};
use foresee_program::{Affine, AtomId, BinaryOp, Effect, Operation, Place, ReduceOp, vector_pieces};

impl<'a> Emitter<'a> {
    /// Emits a block whose parallel loops, if any, are already open.
    pub(super) fn block(&mut self, at: &CpuBlock<'a>) {
        let open = at.plan.parallel;
        let slacks: Vec<_> = (0..=open).flat_map(|loops| self.guards(at, loops, Body::Whole)).collect();
        self.guarded(&slacks, |this| this.inside(at, open, Body::Whole));
    }

    /// The guards that become decidable once `loops` of the block's loops are open.
    fn guards(&self, at: &CpuBlock<'a>, loops: usize, body: Body<'_>) -> Vec<&'a Affine> {
        // The highest bit of a slack's depths is the innermost loop that it changes with.
        let needs =
            |slack| ((64 - self.nest.atoms.depends(slack).leading_zeros()) as usize).saturating_sub(at.block.depth);
        let applies = at.block.guards.iter().filter(|guard| !(guard.reduce && matches!(body, Body::Clear)));
        applies.map(|guard| &guard.slack).filter(|slack| needs(slack) == loops).collect()
    }

    /// Emits what lies inside the block's first `open` loops.
    fn inside(&mut self, at: &CpuBlock<'a>, open: usize, body: Body<'_>) {
        if !matches!(body, Body::Clear) {
            for inner in self.nest.blocks_at(Some(Place { block: at.id, loops: open })) {
                let inner = CpuBlock::new(self.code, at.plans, inner);
                self.scoped("", |this| this.block(&inner));
            }
        }
        match (body, &at.plan.tile) {
            (Body::Whole, Some(tile)) if open == tile.accumulate_from => self.register_tile(at, tile),
            (Body::Whole, None) if at.block.loops.get(open).is_some_and(|l| l.reduce) => {
                self.scoped("", |this| this.next_loop(at, open, Body::Clear));
                self.next_loop(at, open, Body::Update);
            }
            _ => self.next_loop(at, open, body),
        }
    }

    /// Emits the block's n-th loop, or past the last one the statement.
    pub(super) fn next_loop(&mut self, at: &CpuBlock<'a>, n: usize, body: Body<'_>) {
        let loops = &at.block.loops;
        let end = at.plan.tile.as_ref().map_or(loops.len(), |tile| tile.tile_from);
        if n == end {
            return self.statement(at, body, None);
        }
        let counter = loops[n].counter;
        let extent = loops[n].extent;
        // A guard ends only the innermost loop of its axis, and other stages may be computed in the outer ones.
        let trips = self.nest.trips(&loops[n]);
        let clearing = matches!(body, Body::Clear);
        if clearing && loops[n].reduce {
            return self.next_loop(at, n + 1, body);
        }
        let guards = self.guards(at, n + 1, body);
        if n + 1 == loops.len() && at.plan.lanes > 1 {
            return self.vector_loop(at, &guards, body);
        }
        if at.plan.is_unrolled(n) && !clearing {
            for iteration in 0..extent {
                self.bind(counter, iteration.into());
                let inside = |this: &mut Self| this.guarded(&guards, |this| this.inside(at, n + 1, body));
                if trips > iteration || !trips.varies() {
                    inside(self);
                } else {
                    let trips = self.size(trips);
                    self.scoped(format!("if ({iteration} < {trips})"), inside);
                }
            }
            return;
        }
        let (bounding, tested): (Vec<_>, Vec<_>) =
            guards.into_iter().partition(|slack| self.nest.atoms.stride(slack, counter).is_some());
        let end = if trips.varies() { self.size(trips) } else { extent.into() };
        let (first, end) = self.bounds(counter, end, &bounding);
        self.count(counter, &first, &end, 1, |this| this.guarded(&tested, |this| this.inside(at, n + 1, body)));
    }

    /// A C loop that runs while a whole `step` fits before `end`.
    fn count(&mut self, counter: AtomId, first: &Linear, end: &Linear, step: i64, body: impl FnOnce(&mut Self)) {
        let name = format!("i{}", self.depth(counter));
        let end = Linear { constant: end.constant - (step - 1), ..end.clone() };
        self.scoped(format!("for (fs_int {name} = {first}; {name} < {end}; {name} += {step})"), |this| {
            this.bind(counter, Linear::named(name.clone()));
            body(this);
        });
    }

    /// The loop's range, narrowed by guards that are linear in its counter.
    fn bounds(&mut self, counter: AtomId, mut end: Linear, slacks: &[&Affine]) -> (Linear, Linear) {
        let mut first = Linear::from(0);
        self.bind(counter, 0.into());
        for slack in slacks {
            let stride = slack.factor(counter);
            let mut steps = self.linear(slack);
            if stride.abs() > 1 {
                self.helpers.insert(Helper::Integers);
                steps = Linear::named(self.out.temporary("fs_int", format!("fs_div({steps}, {})", stride.abs())));
            }
            if stride > 0 {
                first = Linear::named(self.out.temporary("fs_int", format!("-{steps} > {first} ? -{steps} : {first}")));
            } else {
                steps.constant += 1;
                // A guard may end the loop just where its size does, and Clang warns of comparing a name with itself.
                if steps.to_string() != end.to_string() {
                    end = Linear::named(self.out.temporary("fs_int", format!("{steps} < {end} ? {steps} : {end}")));
                }
            }
        }
        (first, end)
    }

    fn vector_loop(&mut self, at: &CpuBlock<'a>, guards: &[&Affine], body: Body<'_>) {
        let n = at.block.loops.len() - 1;
        let lanes = at.plan.lanes;
        let last = at.block.loops[n];
        let (first, end) = self.bounds(last.counter, last.extent.into(), guards);
        let whole = |this: &mut Self| this.statement(at, body, Lanes::of(last.counter, lanes));
        let mut done = 0;
        if !at.plan.is_unrolled(n) {
            self.count(last.counter, &first, &end, lanes, whole);
            done = last.extent / lanes * lanes;
        }
        if !guards.is_empty() {
            let rest = format!("{end} > {first} ? {end} - ({end} - {first}) % {lanes} : {first}");
            let mut rest = Linear::named(self.out.temporary("fs_int", rest));
            // A length that each run chooses leaves half a vector on average, which is too much to take one by one.
            let is_sized = guards.iter().any(|slack| self.nest.atoms.is_sized(slack));
            for width in [8, 4].into_iter().filter(|&width| is_sized && width < lanes && !last.reduce) {
                self.scoped(format!("if ({end} - {rest} >= {width})"), |this| {
                    this.bind(last.counter, rest.clone());
                    this.statement(at, body, Lanes::of(last.counter, width));
                });
                rest = Linear::named(
                    self.out.temporary("fs_int", format!("{rest} + ({end} - {rest} >= {width} ? {width} : 0)")),
                );
            }
            return self.count(last.counter, &rest, &end, 1, |this| this.statement(at, body, None));
        }
        for (start, width) in vector_pieces(last.extent - done, lanes) {
            if width == 1 || (last.reduce && width < lanes) {
                let rest = Linear::from(done + start);
                return self.count(last.counter, &rest, &end, 1, |this| this.statement(at, body, None));
            }
            self.bind(last.counter, (done + start).into());
            self.statement(at, body, Lanes::of(last.counter, width));
        }
    }

    fn statement(&mut self, at: &CpuBlock<'a>, body: Body<'_>, lanes: Option<Lanes>) {
        let width = Lanes::width(lanes);
        match body {
            Body::Whole => {
                let value = self.statement_value(&at.statement, lanes);
                self.store(at, lanes, &value);
            }
            Body::Clear => self.store(at, lanes, &at.identity()),
            Body::Update => {
                let total = Operand::new(self.out.fresh('a'), at.dtype, width);
                let old = self.stored(at, lanes);
                self.out.line(format!("{} {} = {old};", type_at(at.dtype, width), total.text));
                self.add_term(at, &total, lanes);
                self.store(at, lanes, &total);
            }
            Body::Accumulate(accumulators) => self.accumulate(at, accumulators, lanes),
        }
    }

    /// An expression for what the statement's elements hold.
    pub(super) fn stored(&mut self, at: &CpuBlock<'a>, lanes: Option<Lanes>) -> String {
        match lanes.filter(|_| at.statement.scatters) {
            Some(lanes) => self.gather(&at.block.store, lanes),
            None => self.elements(&at.block.store, Lanes::width(lanes)),
        }
    }

    /// Writes `value` to the statement's elements.
    pub(super) fn store(&mut self, at: &CpuBlock<'a>, lanes: Option<Lanes>, value: &Operand) {
        match lanes.filter(|_| at.statement.scatters) {
            Some(lanes) => self.scatter(&at.block.store, lanes, value),
            None => self.write(&at.block.store, Lanes::width(lanes), value),
        }
    }

    /// Combines the block's value with the variable `total`.
    pub(super) fn add_term(&mut self, at: &CpuBlock<'a>, total: &Operand, lanes: Option<Lanes>) {
        let value = if lanes.is_some() { at.statement.widest() } else { at.statement.scalar };
        if at.statement.effect == Effect::MultiplyAdd
            && let Operation::Binary(op @ (BinaryOp::ByteDot | BinaryOp::PairDot), a, b) = self.code[value].operation
        {
            let operands = [a, b].map(|operand| self.value(operand, lanes));
            let sum = self.dot(op, total, operands.each_ref());
            return self.out.line(format!("{} = {sum};", total.text));
        }
        let term = self.value(value, lanes);
        self.combine(at, total, &term);
    }

    pub(super) fn combine(&mut self, at: &CpuBlock<'a>, total: &Operand, term: &Operand) {
        self.fold(at.block.reduce.unwrap_or(ReduceOp::Sum), at.dtype, total, term);
    }
}
