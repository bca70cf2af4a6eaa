//! The second level of lowering: how a block's loops map onto threads, vectors and registers.

use crate::affine::gcd;
use crate::vector::VectorRules;
use crate::{Annotation, BinaryOp, Block, BlockId, Depths, Guard, Loop, Machine, Nest, Op};
use smallvec::SmallVec;

/// The most copies of a statement that unrolling makes, whatever the schedule asks.
const MAX_STATEMENTS: i64 = 1024;
/// A statement with more loads than this, such as a wide join, is long enough alone, and copies are slow to compile.
const MAX_UNROLLED_LOADS: usize = 15;
/// The most versions of a register tile, the full one included.
const MAX_TILE_VERSIONS: usize = 8;
/// A tile's only ladder has a rung for each length up to this, so that a few rows take one pass over the weights.
const MAX_WHOLE_LADDER: i64 = 6;
/// A vectorized loop of more vectors than this stays a loop.
const MAX_UNROLLED_VECTORS: i64 = 8;

/// A guard that cuts a register tile short.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tail {
    /// The guard's position in its block.
    pub guard: usize,
    /// With at least this slack at its first element, the tile is whole.
    pub needed: i64,
    /// Each slack that occurs at the first element and leaves any work; `needed` stands for all from there up.
    pub slacks: SmallVec<[i64; 2]>,
}

/// A loop of a register tile that the sizes of a run may cut to any length. Code for each length would be too much, so
/// a short tile is put together from a few.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ladder {
    /// The loop's position in its block.
    pub position: usize,
    /// The positions of the guards that end it. Each iteration takes 1 off their slacks.
    pub guards: Vec<usize>,
    /// The lengths that have code, from the loop's extent down to 1.
    pub rungs: Vec<i64>,
}

/// A reduction whose partial results stay in registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterTile {
    /// The first of the reduction loops that the accumulators live across.
    pub accumulate_from: usize,
    /// The first of the spatial loops inside those, which are unrolled into accumulators; the number of
    /// loops if there is none.
    pub tile_from: usize,
    /// Vector and scalar accumulators of a whole tile.
    pub accumulators: i64,
    /// The guards that cut the tile; each combination of their slacks gets code of its own.
    pub tails: SmallVec<[Tail; 2]>,
    /// The loops that guards of the other kind cut.
    pub ladders: Vec<Ladder>,
}

impl RegisterTile {
    /// How many versions of the tile's code there are.
    pub fn versions(&self) -> usize {
        self.tails.iter().map(|tail| tail.slacks.len()).product()
    }
}

/// What the machine makes of one block. Loops are counted within the block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// How many leading loops the thread pool shares out.
    pub parallel: usize,
    /// Floats in the widest vector that the innermost loop is cut into; 1 if it is not vectorized.
    pub lanes: i64,
    /// The register tile; without one, a reduction accumulates in memory.
    pub tile: Option<RegisterTile>,
    /// Bit n is set if the block's n-th loop is written out.
    pub unrolled: u64,
    /// Copies of the statement in one version of the code.
    pub statements: i64,
}

/// Cuts `extent` elements into vectors of at most `lanes`: whole ones, then halves down to 4, then single floats.
/// Yields each piece's start and width.
pub fn vector_pieces(extent: i64, lanes: i64) -> impl Iterator<Item = (i64, i64)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = extent - start;
        // The largest power of two that is left, since vectors come only in such widths.
        let width = if rest >= 4 { lanes.min(1 << rest.ilog2()) } else { 1 };
        start += width;
        (rest > 0).then_some((start - width, width))
    })
}

fn count_pieces(extent: i64, lanes: i64) -> i64 {
    extent / lanes + vector_pieces(extent % lanes, lanes).count() as i64
}

impl Plan {
    /// Plans each block of `nest` for `machine`.
    pub fn all(nest: &Nest, machine: &Machine) -> Vec<Self> {
        (0..nest.blocks.len()).map(|id| Self::new(nest, BlockId(id), machine)).collect()
    }

    /// Plans block `id` of `nest` for `machine`.
    pub fn new(nest: &Nest, id: BlockId, machine: &Machine) -> Self {
        let block = &nest[id];
        let loops = &block.loops;
        let inner_places = nest.blocks.iter().filter_map(|inner| inner.place).filter(|place| place.block == id);
        let (first_place, last_place) =
            inner_places.fold((loops.len(), 0), |(first, last), place| (first.min(place.loops), last.max(place.loops)));
        let shared = loops[..first_place].iter().take_while(|l| l.annotation == Annotation::Parallel).count();
        let parallel = if block.place.is_none() { shared } else { 0 };

        let vectorized = loops.last().filter(|last| {
            last.annotation == Annotation::Vectorize
                && last.extent >= 4
                && last_place < loops.len()
                && VectorRules::of(machine.isa).holds(nest[block.store.buffer].dtype)
                && block.guards.iter().all(|guard| nest.atoms.stride(&guard.slack, last.counter).is_some())
        });
        let lanes = vectorized.map_or(1, |last| machine.isa.lanes().min(1 << last.extent.ilog2()));
        let copies =
            |n: usize| if n + 1 == loops.len() { count_pieces(loops[n].extent, lanes) } else { loops[n].extent };

        let tile = register_tile(nest, block, last_place, machine, copies);
        let tile_from = tile.as_ref().map_or(loops.len(), |tile| tile.tile_from);
        let mut plan = Self { parallel, lanes, tile, unrolled: 0, statements: 1 };
        // Unrolling works outwards from the innermost loop. The loops of a register tile are always written out.
        let mut all_inside = true;
        for n in (parallel..loops.len()).rev() {
            let depth = nest.atoms[loops[n].counter].depends;
            let guarded = block.guards.iter().any(|guard| nest.atoms.depends(&guard.slack) & depth != 0);
            let statements = plan.statements.saturating_mul(copies(n));
            let is_vector = lanes > 1 && n + 1 == loops.len();
            let wanted = match loops[n].annotation {
                _ if n < last_place || (is_vector && guarded) => false,
                Annotation::Unroll => true,
                // The word and its scale are then loaded once, and each shift is by a constant.
                _ if all_inside && !guarded && picks_nibbles(nest, block, depth) => true,
                _ if block.loads.len() > MAX_UNROLLED_LOADS && copies(n) > 1 => false,
                _ if is_vector && statements <= MAX_UNROLLED_VECTORS => true,
                _ => all_inside && !guarded && statements <= block.unroll_limit,
            };
            all_inside = n >= tile_from || (wanted && statements <= MAX_STATEMENTS);
            if all_inside {
                plan.unrolled |= 1 << n;
                plan.statements = statements;
            }
            // An outer loop is unrolled unasked only if every loop from here inwards is: bits n and up are all set.
            all_inside &= plan.unrolled >> n == (1 << (loops.len() - n)) - 1;
        }
        plan
    }

    /// Whether the block's n-th loop is written out.
    pub fn is_unrolled(&self, n: usize) -> bool {
        self.unrolled >> n & 1 == 1
    }
}

/// Whether the loop at `depth` only goes through the nibbles of a word.
fn picks_nibbles(nest: &Nest, block: &Block, depth: Depths) -> bool {
    nest.values[block.values.clone()].iter().any(|value| match value.op {
        Op::Binary(BinaryOp::Nibble, word, place) => {
            nest[place].depends & depth != 0 && nest[word].depends & depth == 0
        }
        _ => false,
    })
}

fn register_tile(
    nest: &Nest,
    block: &Block,
    last_place: usize,
    machine: &Machine,
    copies: impl Fn(usize) -> i64,
) -> Option<RegisterTile> {
    block.reduce?;
    let loops = &block.loops;
    let tile_from = loops.iter().rposition(|l| l.reduce)? + 1;
    let accumulate_from = loops[..tile_from].iter().rposition(|l| !l.reduce).map_or(0, |spatial| spatial + 1);
    let accumulators = (tile_from..loops.len()).fold(1i64, |product, n| product.saturating_mul(copies(n)));
    // Somewhat more accumulators than registers still beat memory, since the compiler spills only a few.
    if last_place > tile_from || accumulators > 2 * machine.isa.registers() {
        return None;
    }
    let tile = &loops[tile_from..];
    let in_tile: Depths = tile.iter().fold(0, |depths, l| depths | nest.atoms[l.counter].depends);
    let ladders = ladders(nest, block, tile_from)?;
    let mut tails = SmallVec::new();
    for (position, guard) in block.guards.iter().enumerate() {
        if nest.atoms.depends(&guard.slack) & in_tile == 0 || ladders.iter().any(|it| it.guards.contains(&position)) {
            continue;
        }
        let mut outside = guard.slack.clone();
        let mut needed = 0;
        for l in tile {
            let stride = nest.atoms.stride(&guard.slack, l.counter).filter(|&stride| stride <= 0)?;
            outside.add_term(l.counter, -stride);
            needed -= stride * (l.extent - 1);
        }
        // The loops outside move the slack in multiples of `step`, so only a few short tiles can occur.
        let step = outside.terms().iter().fold(0, |step, term| gcd(step, term.1)).max(1);
        let (low, high) = nest.atoms.range(&outside);
        let first = low.max(0) + (outside.constant - low.max(0)).rem_euclid(step);
        let short = (first..=high.min(needed - 1)).step_by(step as usize).take(MAX_TILE_VERSIONS + 1);
        let slacks = (high >= needed).then_some(needed).into_iter().chain(short).collect();
        tails.push(Tail { guard: position, needed, slacks });
    }
    Some(RegisterTile { accumulate_from, tile_from, accumulators, tails, ladders })
        .filter(|tile| tile.versions() <= MAX_TILE_VERSIONS)
}

/// The ladders of a tile that starts at loop `tile_from`, or `None` if some guard that needs one fits none.
fn ladders(nest: &Nest, block: &Block, tile_from: usize) -> Option<Vec<Ladder>> {
    let cuts = |guard: &Guard, l: &Loop| nest.atoms.depends(&guard.slack) & nest.atoms[l.counter].depends != 0;
    let tile = &block.loops[tile_from..];
    let mut ladders = Vec::new();
    for (position, l) in (tile_from..).zip(tile) {
        let guards = || block.guards.iter().enumerate().filter(|(_, guard)| cuts(guard, l));
        if !guards().any(|(_, guard)| nest.atoms.is_sized(&guard.slack)) {
            continue;
        }
        let is_plain = |guard: &Guard| {
            nest.atoms.stride(&guard.slack, l.counter) == Some(-1)
                && tile.iter().filter(|l| cuts(guard, l)).count() == 1
        };
        let guards = guards().map(|(n, guard)| is_plain(guard).then_some(n)).collect::<Option<_>>()?;
        let halves = std::iter::successors(Some(1), |rung| Some(2 * rung)).take_while(|&rung| rung < l.extent);
        // No vector has two lanes.
        let is_vector = l.annotation == Annotation::Vectorize;
        let mut rungs: Vec<i64> = halves.filter(|&rung| !(is_vector && rung == 2)).chain([l.extent]).collect();
        rungs.reverse();
        ladders.push(Ladder { position, guards, rungs });
    }
    if let [only] = &mut ladders[..]
        && only.rungs[0] <= MAX_WHOLE_LADDER
    {
        only.rungs = (1..=only.rungs[0]).rev().collect();
    }
    Some(ladders)
}
