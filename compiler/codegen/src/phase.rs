//! One top-level block as a C function, and the memory that it works on.

use foresee_program::{BlockId, BufferId, Extension, Nest, Size};
use std::collections::BTreeSet;

/// Buffers start on cache lines, and two threads' buffers on different pairs of them.
pub(crate) const ALIGNMENT: usize = 128;

/// A definition that is left out unless a kernel needs it, since each costs compile time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Helper {
    Integers,
    /// The narrow types and words, which some of the functions below build on.
    Narrow,
    /// A vector function's macro, and the width.
    Function(String, i64),
    /// No definition, but instructions that a library must check for.
    Extension(Extension),
}

impl Helper {
    pub fn extension(&self) -> Option<&Extension> {
        if let Self::Extension(extension) = self { Some(extension) } else { None }
    }
}

/// What a GPU's phase takes for one of its buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The kernel's n-th argument.
    Given(usize),
    /// The working memory from this byte on.
    Working(usize),
}

impl Argument {
    /// The two fields of its `fs_parameter`.
    pub fn fields(self) -> (i64, usize) {
        match self {
            Self::Given(position) => (position as i64, 0),
            Self::Working(offset) => (-1, offset),
        }
    }
}

/// One top-level block as an `fs_phase_fn`, or as a GPU's kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Phase {
    /// The function's name, a hash of its body, so that kernels with a phase in common can share its code.
    pub name: String,
    /// The function's body; on a GPU with its parameters.
    pub body: String,
    /// The iterations that the thread pool shares out, or the blocks of a GPU.
    pub chunks: Size,
    /// The threads of each such block.
    pub threads: i64,
    /// What it takes on a GPU.
    pub arguments: Vec<Argument>,
    pub(crate) helpers: BTreeSet<Helper>,
}

impl Phase {
    pub(crate) fn of_body(body: String, chunks: impl Into<Size>) -> Self {
        let chunks = chunks.into();
        let name = format!("fs_phase_{:032x}", xxhash_rust::xxh3::xxh3_128(body.as_bytes()));
        Self { name, body, chunks, threads: 1, arguments: Vec::new(), helpers: BTreeSet::new() }
    }
}

/// Takes `bytes` from an area of which `used` are taken, and returns where they start.
pub(crate) fn reserve(used: &mut usize, bytes: usize) -> usize {
    std::mem::replace(used, *used + bytes.next_multiple_of(ALIGNMENT))
}

/// The buffers that a top-level block, or one inside it, touches.
pub(crate) fn buffers_of(nest: &Nest, root: BlockId) -> BTreeSet<BufferId> {
    let blocks = nest.blocks_under(root).map(|id| &nest[id]);
    let accesses = blocks.flat_map(|block| nest.loads[block.loads.clone()].iter().chain([&block.store]));
    accesses.map(|access| access.buffer).collect()
}
