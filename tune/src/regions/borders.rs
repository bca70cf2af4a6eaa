//! Cutting a line of sizes into a few intervals, each with the candidate that loses least in it.

/// More regions would gain little, and each is a kernel to compile and check.
const MAX_REGIONS: usize = 3;
/// What a further region must gain, as a share of one size's time.
const REGION_COST: f64 = 0.03;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cut {
    pub loss: f64,
    pub first: usize,
    /// Each border, and the candidate from there on.
    pub later: Vec<(i64, usize)>,
}

/// The best cut of some points, which have these `keys`. `losses` has a row for each point, and a column for each
/// candidate.
pub(super) fn cut(keys: &[i64], losses: &[Vec<f64>]) -> Cut {
    let mut order = Vec::from_iter(0..keys.len());
    order.sort_by_key(|&point| keys[point]);
    let sorted = Vec::from_iter(order.iter().map(|&point| (keys[point], &losses[point][..])));
    best_cut(&sorted, MAX_REGIONS)
}

fn best_cut(points: &[(i64, &[f64])], regions: usize) -> Cut {
    let total = |candidate: usize| points.iter().map(|point| point.1[candidate]).sum::<f64>();
    let first = (0..points[0].1.len()).min_by(|&a, &b| total(a).total_cmp(&total(b))).unwrap_or(0);
    let mut best = Cut { loss: total(first), first, later: Vec::new() };
    for at in (1..points.len()).filter(|&at| regions > 1 && points[at - 1].0 < points[at].0) {
        let [below, above] = [best_cut(&points[..at], 1), best_cut(&points[at..], regions - 1)];
        let loss = below.loss + above.loss + REGION_COST;
        if loss < best.loss {
            // Times follow ratios of sizes, so the border lies at the geometric mean.
            let border = (points[at - 1].0 as f64 * points[at].0 as f64).sqrt() as i64 + 1;
            best = Cut { loss, first: below.first, later: [vec![(border, above.first)], above.later].concat() };
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_border_lies_between_the_sizes_that_differ_and_must_pay() {
        let losses = [vec![0.0, 0.5], vec![0.0, -0.3], vec![0.0, -0.2], vec![0.0, 0.4]];
        let found = cut(&[400, 1, 4, 100], &losses);
        assert_eq!((found.first, found.later), (1, vec![(21, 0)]));
        let found = cut(&[1, 100], &[vec![0.0, -0.02], vec![0.0, 0.5]]);
        assert_eq!((found.first, found.later), (0, vec![]));
        assert_eq!(cut(&[7, 7], &[vec![0.0, -0.3], vec![0.0, f64::INFINITY]]).first, 0);
    }
}
