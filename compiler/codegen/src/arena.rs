//! Plans one block of memory for tensors that are alive at different times.

use crate::phase::ALIGNMENT;
use std::ops::RangeInclusive;

pub(crate) struct Request {
    pub bytes: usize,
    /// The calls during which the memory is in use.
    pub alive: RangeInclusive<usize>,
}

/// An offset for each request, and the size of the arena. The largest go first, each into the lowest gap.
pub(crate) fn plan(requests: &[Request]) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..requests.len()).filter(|&n| requests[n].bytes > 0).collect();
    order.sort_by_key(|&n| std::cmp::Reverse(requests[n].bytes));
    let mut offsets = vec![0; requests.len()];
    // Start, end and request, by start.
    let mut placed: Vec<(usize, usize, &Request)> = Vec::new();
    for n in order {
        let request = &requests[n];
        let bytes = requests[n].bytes.next_multiple_of(ALIGNMENT);
        let meets =
            |other: &Request| other.alive.start() <= request.alive.end() && request.alive.start() <= other.alive.end();
        for &(start, end, _) in placed.iter().filter(|other| meets(other.2)) {
            if start >= offsets[n] + bytes {
                break;
            }
            offsets[n] = offsets[n].max(end);
        }
        let position = placed.partition_point(|other| other.0 <= offsets[n]);
        placed.insert(position, (offsets[n], offsets[n] + bytes, request));
    }
    (offsets, placed.iter().map(|&(_, end, _)| end).max().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_reuses_memory_and_live_tensors_never_overlap() {
        let requests: Vec<_> = (0..20).map(|n| Request { bytes: 1000 + n * 37 % 200, alive: n..=n + 1 }).collect();
        let (offsets, size) = plan(&requests);
        assert!(size <= 3 * 1280, "{size}");
        for n in 1..requests.len() {
            let a = offsets[n - 1];
            let b = offsets[n];
            assert!(a + requests[n - 1].bytes <= b || b + requests[n].bytes <= a, "{n}");
        }
    }
}
