//! How much of a buffer a statement touches while some of its loops run.

use foresee_program::{Access, Affine, AtomKind, Atoms, BufferId, Depths, Nest};
use smallvec::SmallVec;

/// Bytes in a cache line.
pub(crate) const LINE: f32 = 64.0;

/// The values that an index takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reach {
    /// From the least to the greatest, both included.
    pub span: i64,
    /// At most this many of those.
    pub count: i64,
}

impl Reach {
    const POINT: Self = Self { span: 1, count: 1 };

    /// What `index` reaches while the `moving` loops run and the others stand still.
    pub fn of(atoms: &Atoms, index: &Affine, moving: Depths) -> Self {
        let mut sum = Self::POINT;
        for &(id, factor) in index.terms() {
            let atom = &atoms[id];
            if atom.depends & moving == 0 {
                continue;
            }
            let range = atom.max - atom.min + 1;
            let Self { span, count } = match &atom.kind {
                AtomKind::Loop | AtomKind::Data(_) | AtomKind::Size(_) | AtomKind::Sized(..) => {
                    Self { span: range, count: range }
                }
                AtomKind::Mod(inner, _) => Self::of(atoms, inner, moving).within(range),
                AtomKind::Div(inner, divisor) => {
                    let inner = Self::of(atoms, inner, moving);
                    Self { span: (inner.span - 1) / divisor + 1, ..inner }.within(range)
                }
            };
            sum.span = sum.span.saturating_add((span - 1).saturating_mul(factor.saturating_abs()));
            sum.count = sum.count.saturating_mul(count).min(sum.span);
        }
        sum
    }

    fn within(self, extent: i64) -> Self {
        let span = self.span.min(extent);
        Self { span, count: self.count.min(span) }
    }
}

/// Distinct memory touched.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Footprint {
    pub bytes: f32,
    pub lines: f32,
}

/// One statement's use of one buffer.
pub(crate) struct Touch<'a> {
    pub buffer: BufferId,
    /// The first of its accesses.
    pub access: &'a Access,
    pub loads: usize,
    pub stored: bool,
    /// The loops that its indices change with.
    pub depends: Depths,
    /// The loops around the buffer's allocation. Their iterations all use the same memory.
    pub allocation_depth: usize,
    /// At each depth, what that loop and those inside it touch. The last entry is for one run of the statement.
    pub footprints: SmallVec<[Footprint; 24]>,
}

/// One axis of the box that holds the accesses.
struct Axis {
    depends: Depths,
    /// What the constant offsets of a stencil's accesses reach.
    stencil: Reach,
    reach: Reach,
}

impl<'a> Touch<'a> {
    /// `others` are the statement's further loads from the same buffer, and `depth` is the number of loops around it.
    pub fn new(nest: &Nest, access: &'a Access, stored: bool, others: &[Access], depth: usize) -> Self {
        let buffer = &nest[access.buffer];
        let writer = nest.blocks.iter().find(|block| block.store.buffer == access.buffer);
        let allocation_depth = writer.map_or(0, |block| block.depth);
        let others = || others.iter().filter(|other| other.buffer == access.buffer);
        let shifted = || others().filter(|other| other.offset.terms() == access.offset.terms());
        // Accesses that move differently are taken not to overlap.
        let boxes = 1 + (others().count() - shifted().count()) as i64;
        let axis = |(position, index): (usize, &Affine)| {
            let constants = shifted().map(|other| other.indices[position].constant);
            let (low, high, count) = constants
                .fold((index.constant, index.constant, 1), |(low, high, n), at| (low.min(at), high.max(at), n + 1));
            let stencil = Reach { span: i64::MAX, count }.within(high.saturating_sub(low).saturating_add(1));
            Axis { depends: nest.atoms.depends(index), stencil, reach: stencil }
        };
        let mut axes: SmallVec<[Axis; 12]> = access.indices.iter().enumerate().map(axis).collect();
        let depends = axes.iter().fold(0, |depths, axis| depths | axis.depends);

        let width = buffer.dtype.bytes() as i64;
        let measure = |axes: &[Axis]| {
            let mut elements = boxes;
            let mut lines = boxes;
            let mut span = width;
            let mut stride = width;
            for (axis, &extent) in axes.iter().zip(&buffer.shape).rev() {
                let reach = axis.reach.within(extent);
                elements = elements.saturating_mul(reach.count);
                span = span.saturating_add(stride.saturating_mul(reach.span - 1));
                // Rows that lie close together share lines.
                lines = lines.saturating_mul(reach.count).min(boxes.saturating_mul(((span - 1) >> 6) + 1));
                stride = stride.saturating_mul(extent);
            }
            let lines = lines.min(((stride - 1) >> 6) + 1);
            Footprint { bytes: elements.min(buffer.elements) as f32 * width as f32, lines: lines as f32 }
        };
        let mut footprints = SmallVec::from_elem(measure(&axes), depth + 1);
        for level in (0..depth).rev() {
            footprints[level] = if level >= allocation_depth && depends >> level & 1 == 1 {
                for (axis, index) in
                    axes.iter_mut().zip(&access.indices).filter(|(axis, _)| axis.depends >> level & 1 == 1)
                {
                    let Reach { span, count } = Reach::of(&nest.atoms, index, !0 << level);
                    let span = span.saturating_add(axis.stencil.span - 1);
                    axis.reach = Reach { span, count: count.saturating_mul(axis.stencil.count) };
                }
                measure(&axes)
            } else {
                footprints[level + 1]
            };
        }
        let loads = usize::from(!stored) + others().count();
        Self { buffer: access.buffer, access, loads, stored, depends, allocation_depth, footprints }
    }
}
