//! Block 1: Ansor's 164 columns, which describe the loops as written and know nothing of the hardware.

use foresee_program::{Affine, Annotation, AtomKind, BinaryOp, DType, Loop, Nest, Op, Storage, UnaryOp, ValueId};
use smallvec::SmallVec;

use crate::columns::{Log, Raw, columns, log2, one_hot};
use crate::footprint::{LINE, Touch};
use crate::statement::Statement;

columns! {
    /// Operations on one type of number.
    struct Arithmetic {
        /// Additions that take in a product. Both are also counted on their own.
        mad: Log,
        addsub: Log,
        mul: Log,
        divmod: Log,
        cmp: Log,
        mathfunc: Log,
        /// Conversions to this type.
        otherfunc: Log,
    }
}

one_hot! {
    /// Where annotated loops lie among the loops of their kind.
    enum Position {
        Absent as "kPosNone",
        InnerSpatial as "kPosInnerSpatial",
        MiddleSpatial as "kPosMiddleSpatial",
        OuterSpatial as "kPosOuterSpatial",
        InnerReduce as "kPosInnerReduce",
        MiddleReduce as "kPosMiddleReduce",
        OuterReduce as "kPosOuterReduce",
        Mixed as "kPosMixed",
    }
}

columns! {
    /// The loops that carry one annotation.
    struct Annotated {
        count: Log as "num",
        product: Log as "prod",
        innermost: Log as "len",
        position: Position as "type",
    }
}

one_hot! {
    enum AccessKind {
        Read as "kRead",
        Write as "kWrite",
        ReadWrite as "kReadWrite",
    }
}

one_hot! {
    enum Reuse {
        Loop as "kLoopMultipleRead",
        Serial as "kSerialMultipleReadWrite",
        Never as "kNoReuse",
    }
}

columns! {
    /// The use of one buffer.
    struct BufferUse {
        kind: AccessKind as "acc_type",
        bytes: Log,
        unique_bytes: Log,
        lines: Log,
        unique_lines: Log,
        reuse: Reuse as "reuse_type",
        reuse_iterations: Log as "reuse_dis_iter",
        reuse_bytes: Log as "reuse_dis_bytes",
        reuse_count: Log as "reuse_ct",
        bytes_per_reuse: Log as "bytes_d_reuse_ct",
        unique_bytes_per_reuse: Log as "unique_bytes_d_reuse_ct",
        lines_per_reuse: Log as "lines_d_reuse_ct",
        unique_lines_per_reuse: Log as "unique_lines_d_reuse_ct",
        stride: Log,
    }
}

columns! {
    struct AnsorBlock {
        float: Arithmetic as "float_",
        int: Arithmetic as "int_",
        bool_op: Log,
        select_op: Log,
        vectorized: Annotated as "vec_",
        unrolled: Annotated as "unroll_",
        parallel: Annotated as "parallel_",
        is_gpu: Raw,
        block_x: Log as "blockIdx_x_len",
        block_y: Log as "blockIdx_y_len",
        block_z: Log as "blockIdx_z_len",
        thread_x: Log as "threadIdx_x_len",
        thread_y: Log as "threadIdx_y_len",
        thread_z: Log as "threadIdx_z_len",
        virtual_threads: Log as "vthread_len",
        buffers: [BufferUse; 5] as "B#.",
        intensity: [Raw; 10] as "arith_intensity_curve_#",
        alloc_size: Log,
        alloc_prod: Log,
        alloc_outer_prod: Log,
        alloc_inner_prod: Log,
        outer_prod: Log,
        num_loops: Log,
        auto_unroll_max_step: Log,
    }
}

impl AnsorBlock {
    pub fn new(statement: &Statement, on_gpu: bool) -> Self {
        let Statement { nest, block, loops, .. } = statement;
        // Ansor sees fused loops as one.
        let fused: SmallVec<[&[Loop]; 24]> = loops.chunk_by(|outer, _| outer.fused_with_next).collect();
        // A copy into shared memory binds the threads around it again.
        let bindings = &block.bindings;
        let bound =
            |annotation| bindings.iter().rfind(|it| it.annotation == annotation).map_or(1.0, |it| it.asked as f32);
        // Of a reduction across threads Ansor describes only the store at its end.
        let crosses_threads = bindings.iter().any(|it| it.reduce);
        let counts =
            |(at, l): &(usize, &Loop)| !(crosses_threads && *at >= block.depth && l.reduce && !l.annotation.is_bound());
        let counted = || loops.iter().enumerate().filter(counts).map(|(_, l)| l);
        let launched = bindings.iter().map(|it| it.asked as f32 / it.extent as f32);
        let iterations =
            counted().map(|l| l.extent as f32).chain(launched).fold(1.0, |all: f32, it| (all * it).min(1e24));
        let loop_count =
            counted().filter(|l| !l.fused_with_next).count() + bindings.iter().filter(|it| it.extent == 1).count();
        let stored = &nest[block.store.buffer];
        let allocations = statement.entries[block.depth];
        let mut row = Self {
            vectorized: Annotated::new(&fused, Annotation::Vectorize),
            unrolled: Annotated::new(&fused, Annotation::Unroll),
            parallel: Annotated::new(&fused, Annotation::Parallel),
            is_gpu: f32::from(on_gpu),
            block_x: bound(Annotation::BlockX),
            block_y: bound(Annotation::BlockY),
            block_z: bound(Annotation::BlockZ),
            thread_x: bound(Annotation::ThreadX),
            thread_y: bound(Annotation::ThreadY),
            thread_z: bound(Annotation::ThreadZ),
            virtual_threads: bound(Annotation::VirtualThread),
            alloc_size: stored.elements as f32 * stored.dtype.bytes() as f32,
            alloc_prod: stored.elements as f32 * allocations,
            alloc_outer_prod: allocations,
            alloc_inner_prod: statement.iterations_inside(block.depth),
            outer_prod: iterations,
            num_loops: loop_count as f32,
            auto_unroll_max_step: if block.limit_is_on_binding { 0.0 } else { block.unroll_limit as f32 },
            ..Self::default()
        };
        if !crosses_threads {
            row.count_operations(statement);
        }
        let Arithmetic { addsub, mul, divmod, cmp, mathfunc, otherfunc, .. } = row.float;
        row.intensity = intensity(statement, (addsub + mul + divmod + cmp + mathfunc + otherfunc) / row.outer_prod);

        let mut uses: SmallVec<[BufferUse; 8]> =
            statement.touches.iter().map(|it| BufferUse::new(statement, it)).collect();
        uses.sort_by(|a, b| a.reuse_bytes.total_cmp(&b.reuse_bytes).then(a.unique_bytes.total_cmp(&b.unique_bytes)));
        row.buffers.iter_mut().zip(uses).for_each(|(slot, used)| *slot = used);
        row
    }

    fn count_operations(&mut self, statement: &Statement) {
        let Statement { nest, block, .. } = statement;
        for (value, uses) in nest.values[block.values.clone()].iter().zip(uses(statement)) {
            let times = self.outer_prod * uses;
            match value.op {
                Op::Literal(_) => {}
                Op::Index(ref index) => self.count_index(statement, index, times),
                Op::Load(load) => self.count_index(statement, &nest[load].offset, times),
                Op::NonNegative(ref index) => {
                    self.count_index(statement, index, times);
                    self.int.cmp += times;
                }
                Op::Unary(UnaryOp::Not, _) => self.bool_op += times,
                Op::Unary(UnaryOp::Neg, _) => self.of(value.dtype).addsub += times,
                Op::Unary(..) => self.of(value.dtype).mathfunc += times,
                Op::Cast(_) => self.of(value.dtype).otherfunc += times,
                Op::Select(condition, ..) => {
                    self.select_op += times;
                    // Ansor guards a load with a call, and counts every call as a function.
                    self.float.mathfunc +=
                        times * f32::from(value.dtype == DType::F32 && is_positional(nest, condition));
                }
                // A table's factors fold into the additions.
                Op::Binary(BinaryOp::Mul, a, b) if is_from_table(nest, a) || is_from_table(nest, b) => {}
                Op::Binary(op, a, b) => {
                    let by_float_literal = nest[b].dtype == DType::F32 && matches!(nest[b].op, Op::Literal(_));
                    let op = if op == BinaryOp::Div && by_float_literal { BinaryOp::Mul } else { op };
                    *self.counter(op, nest[a].dtype) += times;
                    if matches!(op, BinaryOp::Add | BinaryOp::Sub)
                        && (statement.is_product(a) || statement.is_product(b))
                    {
                        self.float.mad += times;
                    }
                }
            }
        }
        if let Some(op) = block.reduce {
            let times = self.outer_prod;
            *self.counter(op.combiner(), nest[block.value].dtype) += times;
            self.float.mad += times * f32::from(statement.accumulates_product());
            self.count_index(statement, &block.store.offset, times);
        }
    }

    fn of(&mut self, dtype: DType) -> &mut Arithmetic {
        // Words and narrow types run on the same units as floats, so what a model learnt of those carries over.
        if !matches!(dtype, DType::F64 | DType::I64 | DType::Bool) { &mut self.float } else { &mut self.int }
    }

    fn counter(&mut self, op: BinaryOp, operands: DType) -> &mut f32 {
        match op {
            BinaryOp::And | BinaryOp::Or => &mut self.bool_op,
            BinaryOp::Add | BinaryOp::Sub => &mut self.of(operands).addsub,
            BinaryOp::Mul | BinaryOp::ByteDot | BinaryOp::PairDot => &mut self.of(operands).mul,
            BinaryOp::Div | BinaryOp::Mod => &mut self.of(operands).divmod,
            BinaryOp::Pow => &mut self.of(operands).mathfunc,
            _ => &mut self.of(operands).cmp,
        }
    }

    fn count_index(&mut self, statement: &Statement, index: &Affine, times: f32) {
        let terms = index.terms();
        let additions = (terms.len() + usize::from(index.constant != 0)).saturating_sub(1);
        let products = terms.iter().filter(|(_, factor)| factor.unsigned_abs() != 1).count();
        self.int.addsub += times * additions as f32;
        self.int.mul += times * products as f32;
        self.int.mad += times * products.min(additions) as f32;
        for &(atom, _) in terms {
            if let AtomKind::Div(inner, _) | AtomKind::Mod(inner, _) = &statement.nest.atoms[atom].kind {
                self.int.divmod += times;
                self.count_index(statement, inner, times);
            }
        }
    }
}

fn is_from_table(nest: &Nest, value: ValueId) -> bool {
    matches!(nest[value].op, Op::Load(load) if matches!(nest[nest[load].buffer].storage, Storage::Table(_)))
}

/// Whether a condition tests loop counters, and not data.
fn is_positional(nest: &Nest, condition: ValueId) -> bool {
    match nest[condition].op {
        Op::NonNegative(_) | Op::Index(_) => true,
        Op::Unary(_, a) | Op::Binary(_, a, _) => is_positional(nest, a),
        _ => false,
    }
}

/// How often each of a statement's operations appears when its expression is written out, which is how Ansor counts.
/// One that only makes an index appears once.
fn uses(Statement { nest, block, .. }: &Statement) -> SmallVec<[f32; 32]> {
    let mut uses: SmallVec<[f32; 32]> = SmallVec::from_elem(0.0, block.values.len());
    for (at, value) in nest.values[block.values.clone()].iter().enumerate().rev() {
        uses[at] = uses[at].clamp(1.0, 1e6);
        let operands = match value.op {
            Op::Unary(_, a) | Op::Cast(a) => [Some(a), None, None],
            Op::Binary(_, a, b) => [Some(a), Some(b), None],
            Op::Select(condition, a, b) => [Some(condition), Some(a), Some(b)],
            _ => [None; 3],
        };
        operands.into_iter().flatten().for_each(|operand| uses[operand.0 - block.values.start] += uses[at]);
    }
    uses
}

impl Annotated {
    fn new(loops: &[&[Loop]], annotation: Annotation) -> Self {
        let mut found = Self { position: Some(Position::Absent), ..Self::default() };
        for (at, parts) in loops.iter().enumerate().filter(|(_, parts)| parts[0].annotation == annotation) {
            let reduce = parts[0].reduce;
            let has_like = |others: &[&[Loop]]| others.iter().any(|other| other[0].reduce == reduce);
            found.position = Some(match (reduce, has_like(&loops[..at]), has_like(&loops[at + 1..])) {
                _ if found.count > 0.0 || parts.len() > 1 => Position::Mixed,
                (false, _, false) => Position::InnerSpatial,
                (false, true, true) => Position::MiddleSpatial,
                (false, false, true) => Position::OuterSpatial,
                (true, _, false) => Position::InnerReduce,
                (true, true, true) => Position::MiddleReduce,
                (true, false, true) => Position::OuterReduce,
            });
            found.count += 1.0;
            found.innermost = parts.iter().map(|l| l.extent as f32).product();
            found.product = found.product.max(1.0) * found.innermost;
        }
        found
    }
}

impl BufferUse {
    fn new(statement: &Statement, touch: &Touch) -> Self {
        let Statement { nest, block, loops, .. } = statement;
        let width = nest[touch.buffer].dtype.bytes() as f32;
        let accesses = touch.loads.max(1) as f32;
        // A step that varies, as under a division, is taken to leave the line.
        let step = |l: &Loop| nest.atoms.stride(&touch.access.offset, l.counter).map_or(LINE / width, |it| it as f32);
        let moves = |level: &usize| touch.depends >> level & 1 == 1;
        let lines = (0..loops.len()).rev().find(moves).map_or(1.0, |level| {
            let per_run = loops[level].extent as f32 * (step(&loops[level]).abs() * width / LINE).min(1.0);
            statement.entries[level] * per_run.max(1.0)
        });
        let (reuse, level, reuse_count) = match (0..loops.len()).rev().find(|level| !moves(level)) {
            Some(level) => (Reuse::Loop, Some(level + 1), loops[level].extent as f32),
            None if touch.loads > 1 => (Reuse::Serial, Some(loops.len()), accesses - 1.0),
            None if !touch.stored && touch.allocation_depth > 0 => (Reuse::Serial, Some(touch.allocation_depth), 1.0),
            None => (Reuse::Never, None, 0.0),
        };
        let bytes = statement.iterations() * accesses * width;
        let lines = lines * accesses;
        let unique = touch.footprints[0];
        let per_reuse = if reuse == Reuse::Never { 2.0 } else { 1.0 / reuse_count };
        Self {
            kind: Some(match (touch.stored, block.reduce) {
                (false, _) => AccessKind::Read,
                (true, None) => AccessKind::Write,
                (true, Some(_)) => AccessKind::ReadWrite,
            }),
            bytes,
            unique_bytes: unique.bytes,
            lines,
            unique_lines: unique.lines,
            reuse: Some(reuse),
            reuse_iterations: level.map_or(0.0, |level| statement.iterations_inside(level)),
            reuse_bytes: level.map_or(0.0, |level| statement.bytes_inside(level)),
            reuse_count,
            bytes_per_reuse: bytes * per_reuse,
            unique_bytes_per_reuse: unique.bytes * per_reuse,
            lines_per_reuse: lines * per_reuse,
            unique_lines_per_reuse: unique.lines * per_reuse,
            stride: loops.last().map_or(0.0, step),
        }
    }
}

/// log2(flops) / log2(bytes) of each level from the inside out, sampled at even steps of log2(flops).
fn intensity(statement: &Statement, flops_per_iteration: f32) -> [f32; 10] {
    let loops = &statement.loops;
    if flops_per_iteration == 0.0 || loops.is_empty() {
        return [0.0; 10];
    }
    let point = |level: usize| {
        let flops = log2(flops_per_iteration * statement.iterations_inside(level));
        (flops, flops / log2(statement.bytes_inside(level)).max(1.0))
    };
    let levels = (0..loops.len()).rev().filter(|&level| level == 0 || !loops[level - 1].fused_with_next);
    let points: SmallVec<[(f32, f32); 24]> = levels.map(point).collect();
    let last = points.len() - 1;
    std::array::from_fn(|step| {
        let flops = points[last].0 * (step + 1) as f32 / 10.0;
        match points.iter().position(|point| point.0 >= flops - 1e-4).unwrap_or(last) {
            0 => points[0].1,
            above => {
                let (x0, y0) = points[above - 1];
                let (x1, y1) = points[above];
                y0 + (y1 - y0) * (flops - x0) / (x1 - x0)
            }
        }
    })
}
