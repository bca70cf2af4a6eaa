//! Random formulas of dimensions, beside the same arithmetic on numbers.

use foresee_program::{Dimension, Size};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

const RANGES: [(i64, i64); 2] = [(0, 9), (3, 14)];

fn all_values() -> Vec<[i64; 2]> {
    let [first, second] = RANGES;
    (first.0..=first.1).flat_map(|a| (second.0..=second.1).map(move |b| [a, b])).collect()
}

/// A formula, and what it must be at all values.
fn formula(depth: u32, rng: &mut Pcg64Mcg) -> (Size, Vec<i64>) {
    if depth == 0 {
        let position = rng.random_range(0..3);
        let Some(&(min, max)) = RANGES.get(position) else {
            let number = rng.random_range(-4..9);
            return (number.into(), vec![number; all_values().len()]);
        };
        let dimension = Dimension { position, name: format!("d{position}"), min, max };
        return (dimension.into(), all_values().iter().map(|values| values[position]).collect());
    }
    let [(a, of_a), (b, of_b)] = [depth - 1, rng.random_range(0..depth)].map(|depth| formula(depth, rng));
    let divisor: i64 = rng.random_range(1..6);
    let each = |of: &dyn Fn(i64, i64) -> i64| of_a.iter().zip(&of_b).map(|(&a, &b)| of(a, b)).collect();
    match rng.random_range(0..8) {
        0 => (a + b, each(&|a, b| a + b)),
        1 => (a - b, each(&|a, b| a - b)),
        2 => (a * b, each(&|a, b| a * b)),
        3 => (a / divisor, each(&|a, _| a.div_euclid(divisor))),
        4 => (a % divisor, each(&|a, _| a.rem_euclid(divisor))),
        5 => (a.div_ceil(divisor), each(&|a, _| -(-a).div_euclid(divisor))),
        6 => (a.min(b), each(&i64::min)),
        _ => (a.max(b), each(&i64::max)),
    }
}

#[test]
fn a_formula_has_its_values_and_claims_only_what_holds_for_all_of_them() {
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let mut proofs = 0;
    for _ in 0..1500 {
        let [(a, of_a), (b, of_b)] = [3, 2].map(|depth| formula(depth, &mut rng));
        assert_eq!(Vec::from_iter(all_values().iter().map(|values| a.at(values))), of_a, "{a}");
        assert!(of_a.iter().all(|value| (a.least()..=a.most()).contains(value)), "{a}");
        let pairs = || of_a.iter().zip(&of_b);
        if a >= b {
            assert!(pairs().all(|(a, b)| a >= b), "{a} >= {b}");
            proofs += 1;
        }
        assert!(!a.lt(&b) || pairs().all(|(a, b)| a < b), "{a} < {b}");
        if let Some(quotient) = a.exact_quotient(b) {
            assert!(all_values().iter().all(|it| quotient.at(it) * b.at(it) == a.at(it)), "{a} / {b}");
        }
        assert_eq!(serde_json::from_str::<Size>(&serde_json::to_string(&a).unwrap()).unwrap(), a);
    }
    assert!(proofs > 150, "{proofs}");
}
