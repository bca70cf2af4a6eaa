//! Bounds inference: from the consumers back, which region of each stage is needed where, and by which loops.

use crate::error::{LowerError, ScheduleRule};
use crate::packing::PackedLoop;
use crate::state::{Location, StageState, State};
use crate::statement::Statement;
use crate::walk::Walk;
use crate::{Access, Affine, AtomKind, Atoms, Binding, Block, BlockId, Buffer, BufferId, Depths, Loop, Nest, Packing};
use crate::{Place, Schedule, Size, Source, StageId, Storage, Task};
use smallvec::SmallVec;

/// Packing may pad a constant to this multiple of its size.
const MAX_PACKED_GROWTH: i64 = 8;

/// Applies `schedule` to `task` and infers the bounds of every loop and buffer.
pub fn lower(task: &Task, schedule: &Schedule) -> Result<Nest, LowerError> {
    let variant =
        task.variant(&schedule.variant).ok_or_else(|| LowerError::UnknownVariant(schedule.variant.clone()))?;
    let mut state = State::new(&variant.dag);
    for (position, step) in schedule.steps.iter().enumerate() {
        state.apply(step, &schedule.steps[..position]).map_err(|rule| LowerError::Step { step: position, rule })?;
    }
    let mut lowering = Lowering::new(&state);
    for &id in state.order.iter().rev() {
        let name = &state.stages[id.0].def.name;
        lowering.stage(id).map_err(|rule| LowerError::Stage { stage: name.clone(), rule })?;
    }
    Ok(Nest { may_flush_denormals: task.may_flush_denormals, ..lowering.nest })
}

/// At least so many `elements`, and an odd number of cache lines if they are many. Upper bounds tend to be powers of two,
/// and rows that far apart would all fall into the same few sets of the cache.
fn unaliased(elements: i64) -> i64 {
    const LINE: i64 = 16;
    if elements < 16 * LINE { elements } else { (((elements + LINE - 1) / LINE) | 1) * LINE }
}

/// The part of a stage that is computed at one time.
struct Region {
    origin: Vec<Affine>,
    extents: SmallVec<[Size; 6]>,
}

/// A lowered stage's block, and how many of its loops are open at each of the schedule's loops.
struct Lowered {
    block: BlockId,
    open_loops: SmallVec<[u8; 32]>,
}

struct Lowering<'a> {
    state: &'a State<'a>,
    nest: Nest,
    lowered: Vec<Option<Lowered>>,
}

impl<'a> Lowering<'a> {
    fn new(state: &'a State<'a>) -> Self {
        let inputs = state.stages.iter().filter(|stage| matches!(stage.def.source, Source::Input { .. })).count();
        let mut next_input = 0..;
        let buffer = |(id, stage): (usize, &StageState<'_>)| {
            let output = state.outputs.iter().position(|output| output.0 == id);
            let storage = match (&stage.def.source, output) {
                (Source::Input { .. }, _) => Storage::Argument(next_input.next().unwrap_or(0)),
                (Source::Table(values), _) => Storage::Table(values.clone()),
                (_, Some(output)) => Storage::Argument(inputs + output),
                _ => Storage::Unused,
            };
            Buffer {
                name: stage.def.name.clone(),
                dtype: stage.def.dtype,
                storage,
                constant: stage.def.is_constant(),
                shape: SmallVec::from_slice(&stage.def.shape),
                elements: stage.def.elements(),
                live_elements: stage.def.elements().into(),
                packing: None,
                prefetch: stage.prefetch,
            }
        };
        let nest = Nest {
            atoms: Atoms::with_capacity(48),
            buffers: state.stages.iter().enumerate().map(buffer).collect(),
            blocks: Vec::with_capacity(4),
            values: Vec::with_capacity(32),
            loads: Vec::with_capacity(8),
            may_flush_denormals: false,
        };
        Self { state, nest, lowered: state.stages.iter().map(|_| None).collect() }
    }

    /// Lowers one stage, after all that read it.
    fn stage(&mut self, id: StageId) -> Result<(), ScheduleRule> {
        let stage = &self.state.stages[id.0];
        let buffer = BufferId(id.0);
        let is_output = self.state.outputs.contains(&id);
        if !is_output && !self.nest.loads.iter().any(|load| load.buffer == buffer) {
            return Ok(());
        }
        let sizes: SmallVec<[Size; 6]> = (0..stage.def.shape.len()).map(|axis| stage.def.extent(axis)).collect();
        let Some(body) = stage.def.body() else {
            if stage.packed {
                self.pack(buffer)?;
            }
            let shape = match &self.nest[buffer] {
                Buffer { packing: Some(_), shape, .. } => shape.iter().copied().map(Size::from).collect(),
                _ => sizes,
            };
            self.address(buffer, &Region { origin: Vec::new(), extents: shape }, &[]);
            return Ok(());
        };
        let place = self.place(stage)?;
        let depth = place.map_or(0, |place| self.nest[place.block].depth + place.loops);
        self.check_readers(buffer, place)?;
        let region = if is_output {
            Region { origin: vec![Affine::default(); stage.def.shape.len()], extents: sizes.clone() }
        } else {
            let (storage, fixed) = self.storage(stage, place, depth);
            self.nest.buffers[id.0].storage = storage;
            self.region(buffer, &sizes, fixed)
        };

        let mut walk = Walk::new(stage, &region.extents, depth, &mut self.nest.atoms)?;
        for (axis, origin) in region.origin.iter().enumerate() {
            walk.values[axis].add_scaled(origin, 1);
            walk.confine(axis, sizes[axis], true, &mut self.nest.atoms);
        }
        let bindings = self.bindings_around(stage).iter().copied().chain(walk.bindings()).collect();
        let Walk { loops, guards, mut values, open_loops, .. } = walk;
        let first_value = self.nest.values.len();
        let first_load = self.nest.loads.len();
        let value = Statement::new(self.state, &mut self.nest).value(body, &values)?;
        values.truncate(stage.def.shape.len());

        self.lowered[id.0] = Some(Lowered { block: BlockId(self.nest.blocks.len()), open_loops });
        let outer = match stage.location {
            Location::At(target, _) => self.lowered[target.0].as_ref().map(|outer| &self.nest[outer.block]),
            _ => None,
        };
        let starts_bound = stage.leaves.first().is_some_and(|&leaf| stage.iters[leaf].annotation.is_bound());
        let inherited = outer.map(|outer| (outer.unroll_limit, outer.limit_is_on_binding));
        let (unroll_limit, limit_is_on_binding) =
            stage.unroll_limit.map(|limit| (limit, starts_bound)).or(inherited).unwrap_or_default();
        self.nest.blocks.push(Block {
            place,
            depth,
            loops,
            guards,
            store: Access { buffer, indices: values, offset: Affine::default() },
            value,
            reduce: stage.def.reduction().map(|reduction| reduction.op),
            values: first_value..self.nest.values.len(),
            loads: first_load..self.nest.loads.len(),
            unroll_limit,
            limit_is_on_binding,
            bindings,
        });
        self.address(buffer, &region, if is_output { &[] } else { &stage.alignments });
        Ok(())
    }

    /// Those of the stages that `stage` is computed inside.
    fn bindings_around(&self, stage: &StageState<'_>) -> &[Binding] {
        let Location::At(target, iter) = stage.location else { return &[] };
        let (outer, Some(lowered)) = (&self.state.stages[target.0], &self.lowered[target.0]) else { return &[] };
        let inner = outer.leaves.iter().rev().take_while(|&&leaf| leaf != iter);
        let all = &self.nest[lowered.block].bindings;
        &all[..all.len() - inner.filter(|&&leaf| outer.iters[leaf].annotation.is_bound()).count()]
    }

    fn place(&self, stage: &StageState<'_>) -> Result<Option<Place>, ScheduleRule> {
        let Location::At(target, iter) = stage.location else { return Ok(None) };
        let outer = &self.state.stages[target.0];
        let (Some(lowered), Some(leaf)) = (&self.lowered[target.0], outer.leaves.iter().position(|&l| l == iter))
        else {
            return Err(ScheduleRule::TargetWithoutLoops(outer.def.name.clone()));
        };
        Ok(match usize::from(lowered.open_loops[leaf]) {
            0 => self.nest[lowered.block].place,
            loops => Some(Place { block: lowered.block, loops }),
        })
    }

    /// Where an intermediate stage lies, and the loops that stand still while it is there. One that shares out its
    /// elements among a GPU's threads serves them all, so the thread loops around it are not among those.
    fn storage(&self, stage: &StageState<'_>, place: Option<Place>, depth: usize) -> (Storage, Depths) {
        let mut iters = stage.leaves.iter().map(|&leaf| stage.iters[leaf]);
        match place {
            None => (Storage::Shared, 0),
            Some(place) if iters.any(|iter| iter.annotation.is_thread() && !iter.reduce) => {
                let around = self.nest.loops_around(place.block).into_iter().take(depth);
                let common = around.filter(|l| l.annotation.is_block() || !l.annotation.is_bound());
                (Storage::Cooperative, common.fold(0, |depths, l| depths | self.nest.atoms[l.counter].depends))
            }
            Some(_) => (Storage::Local, (1 << depth) - 1),
        }
    }

    fn readers(&self, buffer: BufferId) -> impl Iterator<Item = BlockId> {
        let reads = move |block: &Block| self.nest.loads[block.loads.clone()].iter().any(|load| load.buffer == buffer);
        (0..self.nest.blocks.len()).map(BlockId).filter(move |&id| reads(&self.nest[id]))
    }

    fn check_readers(&self, buffer: BufferId, place: Option<Place>) -> Result<(), ScheduleRule> {
        let Some(place) = place else { return Ok(()) };
        for reader in self.readers(buffer) {
            let own = Place { block: reader, loops: self.nest[reader].loops.len() };
            let mut enclosing = std::iter::successors(Some(own), |inner| self.nest[inner.block].place);
            if !enclosing.any(|at| at.block == place.block && at.loops >= place.loops) {
                let name = &self.nest[self.nest[reader].store.buffer].name;
                return Err(ScheduleRule::ReadOutside(name.clone()));
            }
        }
        Ok(())
    }

    /// The smallest box that holds every element read while the `fixed` loops stand still.
    fn region(&mut self, buffer: BufferId, shape: &[Size], fixed: Depths) -> Region {
        let Nest { atoms, loads, .. } = &mut self.nest;
        let mut region = Region { origin: Vec::with_capacity(shape.len()), extents: SmallVec::new() };
        for (axis, &size) in shape.iter().enumerate() {
            let whole = || (Affine::default(), size);
            let windows = loads.iter().filter(|load| load.buffer == buffer);
            let union = windows.map(|load| atoms.window(&load.indices[axis], fixed)).reduce(|(mut a, m), (b, n)| {
                if a.terms() != b.terms() {
                    return whole();
                }
                let end = (m + a.constant).max(n + b.constant);
                a.constant = a.constant.min(b.constant);
                let extent = end - a.constant;
                (a, extent)
            });
            let (origin, extent) = match union.unwrap_or_else(whole) {
                (origin, extent) if origin.terms().is_empty() => {
                    let start = origin.constant.clamp(0, size.most() - 1);
                    (start.into(), (extent + origin.constant).min(size).max(start + 1) - start)
                }
                (_, extent) if extent >= size => whole(),
                part => part,
            };
            region.origin.push(origin);
            region.extents.push(extent);
        }
        region
    }

    /// Gives the constant one axis for each loop that moves through it.
    fn pack(&mut self, buffer: BufferId) -> Result<(), ScheduleRule> {
        let mut reads = (0..self.nest.loads.len()).filter(|&at| self.nest.loads[at].buffer == buffer);
        let (Some(read), None, Some(reader)) = (reads.next(), reads.next(), self.readers(buffer).next()) else {
            return Err(ScheduleRule::PackedReadTwice);
        };
        let atoms = &self.nest.atoms;
        let indices = &self.nest.loads[read].indices;
        if indices.iter().flat_map(Affine::terms).any(|&(atom, _)| atoms[atom].kind != AtomKind::Loop) {
            return Err(ScheduleRule::PackedIrregularly);
        }
        let depends = indices.iter().fold(0, |depths, index| depths | atoms.depends(index));
        let mut loops = self.nest.loops_around(reader);
        loops.retain(|l| atoms[l.counter].depends & depends != 0);
        let plain = &self.nest[buffer];
        let elements = loops.iter().fold(1i64, |product, l| product.saturating_mul(l.extent));
        if elements > plain.elements * MAX_PACKED_GROWTH {
            return Err(ScheduleRule::PackedTooLarge { from: plain.elements, to: elements });
        }
        let packed =
            |l: &Loop| PackedLoop { extent: l.extent, steps: indices.iter().map(|i| i.factor(l.counter)).collect() };
        let packing = Packing {
            shape: plain.shape.to_vec(),
            start: indices.iter().map(|index| index.constant).collect(),
            loops: loops.iter().map(packed).collect(),
        };
        self.nest.loads[read].indices = loops.iter().map(|l| l.counter.into()).collect();
        self.nest.buffers[buffer.0].shape = loops.iter().map(|l| l.extent).collect();
        self.nest.buffers[buffer.0].packing = Some(packing);
        Ok(())
    }

    /// Lays the buffer out, and gives every access to it its offset.
    ///
    /// What lies outside a thread is dense at the sizes of each run. A thread's own buffer has room for the largest, so
    /// that the strides of the innermost code are numbers.
    fn address(&mut self, id: BufferId, region: &Region, alignments: &[(usize, i64, i64)]) {
        let Nest { atoms, buffers, blocks, loads, .. } = &mut self.nest;
        let buffer = &mut buffers[id.0];
        buffer.shape = region.extents.iter().map(|extent| extent.most()).collect();
        let mut strides = region.extents.clone();
        let mut elements = Size::from(1);
        for (axis, &extent) in region.extents.iter().enumerate().rev() {
            if let Some(&(_, factor, offset)) = alignments.iter().rfind(|alignment| alignment.0 == axis) {
                elements = elements + (-elements + offset) % factor;
            }
            strides[axis] = elements;
            elements = elements * extent;
            if elements.varies() && buffer.storage == Storage::Local {
                elements = unaliased(elements.most()).into();
            }
        }
        buffer.elements = elements.most();
        buffer.live_elements = elements;
        let stores = blocks.last_mut().map(|block| &mut block.store);
        for access in loads.iter_mut().chain(stores).filter(|access| access.buffer == id) {
            let mut offset = Affine::default();
            for (axis, (index, &stride)) in access.indices.iter().zip(&strides).enumerate() {
                match region.origin.get(axis) {
                    Some(start) => atoms.add_product(&mut offset, &index.clone().plus(start, -1), stride),
                    None => atoms.add_product(&mut offset, index, stride),
                }
            }
            access.offset = atoms.recombine(offset);
        }
    }
}
