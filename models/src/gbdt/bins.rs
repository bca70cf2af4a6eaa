//! Feature values reduced to a byte each, stored by column.

use rayon::prelude::*;

/// Quantiles of this many rows are as good as those of all.
const QUANTILE_ROWS: usize = 16_384;
/// Columns that one thread takes at a time: a cache line of each row.
const STRIPE: usize = 16;

/// A column that takes more than one value.
pub(super) struct Column {
    /// Its position in a feature row.
    pub index: usize,
    /// A value's bin is the number of cuts at or below it.
    pub cuts: Vec<f32>,
    /// One for each row.
    pub bins: Vec<u8>,
}

/// Bins every column that could be split on.
pub(super) fn bin(rows: &[&[f32]], width: usize, max_bins: usize) -> Vec<Column> {
    let indices: Vec<usize> = (0..width).collect();
    indices.par_chunks(STRIPE).flat_map_iter(|stripe| bin_stripe(rows, stripe, max_bins.clamp(2, 256))).collect()
}

fn bin_stripe(rows: &[&[f32]], stripe: &[usize], max_bins: usize) -> Vec<Column> {
    let step = rows.len().div_ceil(QUANTILE_ROWS).max(1);
    // A fixed step would meet only one of each program's rows whenever it equals their number.
    let sample =
        || rows.chunks(step).enumerate().map(|(n, chunk)| chunk[(n.wrapping_mul(0x9E37_79B9) >> 16) % chunk.len()]);
    let mut columns: Vec<Column> = stripe
        .iter()
        .map(|&index| (index, cuts(sample().map(|row| row[index]).filter(|x| x.is_finite()).collect(), max_bins)))
        .filter(|(_, cuts)| !cuts.is_empty())
        .map(|(index, cuts)| Column { index, cuts, bins: Vec::with_capacity(rows.len()) })
        .collect();
    for block in rows.chunks(256) {
        for Column { index, cuts, bins } in &mut columns {
            bins.extend(block.iter().map(|row| cuts.partition_point(|cut| *cut <= row[*index]) as u8));
        }
    }
    columns
}

/// Cuts lie halfway between observed values, which is the best guess for the values of a task never seen.
fn cuts(mut values: Vec<f32>, max_bins: usize) -> Vec<f32> {
    values.sort_unstable_by(f32::total_cmp);
    let runs: Vec<&[f32]> = values.chunk_by(|a, b| a == b).collect();
    let mut cuts = Vec::new();
    let mut in_bin = 0;
    let mut unbinned = values.len();
    for (position, pair) in runs.windows(2).enumerate() {
        let bins_left = max_bins - cuts.len();
        in_bin += pair[0].len();
        // A frequent value gets a bin to itself, and the bins that remain are shared among the values that remain.
        let full = in_bin.max(pair[1].len()) * bins_left >= unbinned;
        if bins_left > 1 && (full || runs.len() - position <= bins_left) {
            let below = pair[0][0];
            let above = pair[1][0];
            let middle = below / 2.0 + above / 2.0;
            cuts.push(if middle > below { middle } else { above });
            unbinned -= in_bin;
            in_bin = 0;
        }
    }
    cuts
}

#[cfg(test)]
mod tests {
    use super::cuts;

    #[test]
    fn few_values_get_a_bin_each() {
        assert_eq!(cuts(vec![4.0, 0.0, 0.0, 0.0, 2.0], 8), [1.0, 3.0]);
        assert_eq!(cuts(vec![1.0; 5], 8), [0.0; 0]);
    }

    #[test]
    fn a_frequent_value_does_not_use_up_the_bins() {
        let values = std::iter::repeat_n(0.0, 900).chain((1..=100).map(|x| x as f32)).collect();
        assert_eq!(cuts(values, 5), [0.5, 25.5, 50.5, 75.5]);
    }
}
