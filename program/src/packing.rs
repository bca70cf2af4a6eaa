//! Rearranging a constant so that its reader walks it front to back.

/// One loop of the reader that moves through the constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PackedLoop {
    pub extent: i64,
    /// How far one step moves along each axis of the plain constant.
    pub steps: smallvec::SmallVec<[i64; 6]>,
}

/// A layout with one axis for each of the reader's loops. Places past the plain constant's edge hold zeros.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    pub(crate) shape: Vec<i64>,
    pub(crate) start: Vec<i64>,
    pub(crate) loops: Vec<PackedLoop>,
}

impl Packing {
    /// Writes `plain`, whose elements take `width` bytes each, into `packed`, which has the packed buffer's size.
    pub fn apply(&self, plain: &[u8], width: usize, packed: &mut [u8]) {
        self.fill(0, &mut self.start.clone(), plain, width, packed);
    }

    fn offset(&self, position: &[i64]) -> Option<usize> {
        let along = |offset: i64, (&at, &extent): (&i64, &i64)| (0..extent).contains(&at).then(|| offset * extent + at);
        position.iter().zip(&self.shape).try_fold(0, along).map(|offset| offset as usize)
    }

    fn fill(&self, level: usize, position: &mut [i64], plain: &[u8], width: usize, packed: &mut [u8]) {
        let Some(PackedLoop { extent, steps }) = self.loops.get(level) else {
            match self.offset(position) {
                Some(offset) => packed.copy_from_slice(&plain[offset * width..][..width]),
                None => packed.fill(0),
            }
            return;
        };
        let advance = |position: &mut [i64], by: i64| position.iter_mut().zip(steps).for_each(|(at, s)| *at += s * by);
        if level + 1 == self.loops.len() && steps.iter().filter(|&&step| step != 0).count() == 1 {
            // A run that is contiguous and wholly inside, which is nearly every run, is one copy.
            let first = self.offset(position);
            advance(position, extent - 1);
            let last = self.offset(position);
            advance(position, 1 - extent);
            if let Some(first) = first.filter(|first| last == Some(first + *extent as usize - 1)) {
                packed.copy_from_slice(&plain[first * width..][..packed.len()]);
                return;
            }
        }
        for part in packed.chunks_exact_mut(packed.len() / *extent as usize) {
            self.fill(level + 1, position, plain, width, part);
            advance(position, 1);
        }
        advance(position, -extent);
    }
}
