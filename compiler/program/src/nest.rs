//! The first level of lowering: loops as the schedule states them, with inferred bounds.

use crate::{
    Affine, Annotation, Atom, AtomId, AtomKind, Atoms, BinaryOp, DType, Depths, Float, Packing, ReduceOp, Scalar, Size,
    UnaryOp,
};
use smallvec::SmallVec;
use std::ops::Range;

/// A position in [`Nest::buffers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BufferId(pub usize);

/// A position in [`Nest::blocks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub usize);

/// A position in [`Nest::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub usize);

/// A position in [`Nest::loads`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoadId(pub usize);

/// Who holds a buffer's memory.
#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// The kernel's n-th argument: inputs first, then outputs.
    Argument(usize),
    /// A table in the code.
    Table(Vec<Float>),
    /// Written at the top level, and shared by the threads.
    Shared,
    /// Written inside a loop, and private to a thread.
    Local,
    /// Written inside a loop by the threads of a GPU's block together, in their shared memory.
    Cooperative,
    /// The stage was inlined, or nothing reads it.
    Unused,
}

/// The memory of one stage.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The stage's name.
    pub name: String,
    /// The element type.
    pub dtype: DType,
    /// Who holds the memory.
    pub storage: Storage,
    /// Whether it is a constant input.
    pub constant: bool,
    /// The extents of the region held; for a packed buffer, those of its reader's loops.
    pub shape: SmallVec<[i64; 6]>,
    /// Elements held, alignment padding included.
    pub elements: i64,
    /// Those of them that one run uses.
    pub live_elements: Size,
    /// How a constant input is rearranged when the library is built.
    pub packing: Option<Packing>,
    /// Whether its reader fetches it ahead.
    pub prefetch: bool,
}

impl Buffer {
    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        self.elements as usize * self.dtype.bytes()
    }
}

/// An element of a buffer.
#[derive(Clone, Debug)]
pub struct Access {
    /// The buffer.
    pub buffer: BufferId,
    /// An index for each axis of the buffer's shape. For a part of a stage they count from the whole stage's start.
    pub indices: Vec<Affine>,
    /// The element's position in the buffer's memory.
    pub offset: Affine,
}

/// One operation in a statement. Operands come before their users, and may be shared.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A literal.
    Literal(Scalar),
    /// An integer made of loop counters.
    Index(Affine),
    /// Whether such an integer is at least 0.
    NonNegative(Affine),
    /// An element of a buffer.
    Load(LoadId),
    /// An operation on one value.
    Unary(UnaryOp, ValueId),
    /// An operation on two values.
    Binary(BinaryOp, ValueId, ValueId),
    /// Condition, then, else.
    Select(ValueId, ValueId, ValueId),
    /// A conversion to the value's own type.
    Cast(ValueId),
}

/// An operation with what is known of its result.
#[derive(Clone, Debug)]
pub struct Value {
    /// The operation.
    pub op: Op,
    /// The result's type.
    pub dtype: DType,
    /// The loops that the result changes with.
    pub depends: Depths,
}

impl Value {
    /// Whether it is a float32 product or a dot product, which a sum takes in with one instruction.
    pub fn is_product(&self) -> bool {
        match self.op {
            Op::Binary(BinaryOp::Mul, ..) => self.dtype == DType::F32,
            Op::Binary(op, ..) => op.products() > 0,
            _ => false,
        }
    }
}

/// A loop of two or more iterations; shorter ones are dropped.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    /// The counter, which runs from 0.
    pub counter: AtomId,
    /// The number of iterations, tails included.
    pub extent: i64,
    /// Whether it walks a reduction axis.
    pub reduce: bool,
    /// How the schedule says to run it.
    pub annotation: Annotation,
    /// Whether the schedule fused it with the next loop. Fused loops keep their own counters, so that
    /// indices need no division; Ansor counts them as one.
    pub fused_with_next: bool,
}

/// A loop that the schedule binds to a GPU's grid, even one that has a single iteration and so is dropped.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// What it is bound to.
    pub annotation: Annotation,
    /// Whether it walks a reduction axis.
    pub reduce: bool,
    /// Its iterations.
    pub extent: i64,
    /// The length that its split asked for, which may be more.
    pub asked: i64,
}

/// Skips the iterations of a tail tile, or of a region's edge, that fall outside the stage.
#[derive(Clone, Debug)]
pub struct Guard {
    /// The statement runs only where this is at least 0.
    pub slack: Affine,
    /// Whether it limits a reduction axis.
    pub reduce: bool,
    /// Whether what it skips still lies inside the region, and so has a place in the buffer.
    pub edge: bool,
}

/// A place inside another block's loops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The enclosing block.
    pub block: BlockId,
    /// How many of its loops enclose the place; at least one.
    pub loops: usize,
}

/// One statement with its own loops.
#[derive(Clone, Debug)]
pub struct Block {
    /// Where it runs; `None` is the top level.
    pub place: Option<Place>,
    /// The number of other blocks' loops around it, and so the depth of its first loop.
    pub depth: usize,
    /// Its own loops, outermost first.
    pub loops: Vec<Loop>,
    /// Conditions on running the statement.
    pub guards: Vec<Guard>,
    /// The element stored.
    pub store: Access,
    /// What is stored, or for a reduction combined with the element.
    pub value: ValueId,
    /// How a reduction combines.
    pub reduce: Option<ReduceOp>,
    /// Its part of [`Nest::values`].
    pub values: Range<usize>,
    /// Its part of [`Nest::loads`].
    pub loads: Range<usize>,
    /// The most statements that automatic unrolling may make.
    pub unroll_limit: i64,
    /// Whether that limit was set on a bound loop.
    pub limit_is_on_binding: bool,
    /// The bound loops around the statement, outermost first.
    pub bindings: Vec<Binding>,
}

/// A scheduled task as loops over buffers.
#[derive(Clone, Debug)]
pub struct Nest {
    /// Loop counters, and the integers derived from them.
    pub atoms: Atoms,
    /// One for each stage.
    pub buffers: Vec<Buffer>,
    /// Consumers first: at any one place, blocks run from the last to the first.
    pub blocks: Vec<Block>,
    /// The operations of all statements.
    pub values: Vec<Value>,
    /// The loads of all statements.
    pub loads: Vec<Access>,
    /// Whether denormal floats may be taken for zero.
    pub may_flush_denormals: bool,
}

macro_rules! index {
    ($($id:ident $field:ident $item:ident),*) => {$(
        impl std::ops::Index<$id> for Nest {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.0]
            }
        }
    )*};
}
index!(BufferId buffers Buffer, BlockId blocks Block, ValueId values Value, LoadId loads Access);

impl Nest {
    /// If `condition` changes at most once as `counter` runs, as between the parts of a concatenation: the slack that
    /// it tests, and how far one iteration moves that.
    pub fn boundary<'a>(&self, condition: &'a Value, counter: AtomId) -> Option<(&'a Affine, i64)> {
        let Op::NonNegative(slack) = &condition.op else { return None };
        Some((slack, self.atoms.stride(slack, counter).filter(|&stride| stride != 0)?))
    }

    /// The blocks at `place`, in the order in which they run, before the enclosing block goes on.
    pub fn blocks_at(&self, place: Option<Place>) -> impl Iterator<Item = BlockId> {
        (0..self.blocks.len()).rev().map(BlockId).filter(move |&id| self[id].place == place)
    }

    /// Every loop around a block's statement, outermost first; a loop's position is its depth.
    pub fn loops_around(&self, block: BlockId) -> SmallVec<[Loop; 24]> {
        let mut loops = SmallVec::new();
        if let Some(place) = self[block].place {
            loops = self.loops_around(place.block);
            loops.truncate(self[block].depth);
        }
        loops.extend_from_slice(&self[block].loops);
        loops
    }

    /// The most iterations that loop `l` needs in one run.
    pub fn trips(&self, l: &Loop) -> Size {
        self.atoms[l.counter].last + 1
    }

    /// Each size that its indices, its loops or its buffers follow and that varies, with repeats.
    pub fn varying_sizes(&self) -> Vec<Size> {
        let of_atom = |atom: &Atom| if let AtomKind::Sized(.., size) = atom.kind { size } else { atom.last };
        let of_atoms =
            self.atoms.iter().filter(|it| !matches!(it.kind, AtomKind::Div(..) | AtomKind::Loop)).map(of_atom);
        let of_loops = self.blocks.iter().flat_map(|block| &block.loops).map(|l| self.trips(l));
        let of_buffers = self.buffers.iter().map(|buffer| buffer.live_elements);
        of_atoms.chain(of_loops).chain(of_buffers).filter(|size| size.varies()).collect()
    }

    /// About how many statements run when the dimensions have these `values`.
    pub fn statements_at(&self, values: &[i64]) -> f64 {
        let of_block = |id| self.loops_around(id).iter().map(|l| self.trips(l).at(values) as f64).product::<f64>();
        (0..self.blocks.len()).map(BlockId).map(of_block).sum()
    }

    /// The top-level block that holds `block`, or is it.
    pub fn root_of(&self, block: BlockId) -> BlockId {
        self[block].place.map_or(block, |place| self.root_of(place.block))
    }

    /// The buffer of the kernel's n-th argument.
    pub fn argument(&self, position: usize) -> Option<&Buffer> {
        self.buffers.iter().find(|buffer| buffer.storage == Storage::Argument(position))
    }
}
