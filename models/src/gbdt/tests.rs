use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::Value;

use super::*;
use crate::loss::Criterion;

const WIDTH: usize = 24;

/// Programs whose target is a sum over their rows, which are never labelled one by one.
struct Problem {
    programs: Vec<Vec<f32>>,
    targets: Vec<f32>,
}

impl Problem {
    fn new(seed: u64, count: usize) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let programs: Vec<Vec<f32>> =
            (0..count).map(|n| (0..WIDTH * (1 + n % 3)).map(|_| rng.random()).collect()).collect();
        let cost = |row: &[f32]| row[3] - if row[7] > 0.5 && row[20] > 0.3 { 1.0 } else { 0.0 };
        let targets = programs.iter().map(|rows| rows.chunks(WIDTH).map(cost).sum::<f32>() / 4.0 - 0.75).collect();
        Self { programs, targets }
    }

    fn packs(&self, under: &Gbdt) -> Vec<Packs<'_>> {
        let groups = self.programs.chunks(50).zip(self.targets.chunks(50));
        let packs = |(programs, labels): (_, _)| {
            let programs: Vec<&[f32]> = <[Vec<f32>]>::iter(programs).map(Vec::as_slice).collect();
            let mut scores = vec![0.0; programs.len()];
            under.add_to(&programs, &mut scores);
            Packs { programs, scores, labels }
        };
        groups.map(packs).collect()
    }

    fn scores(&self, model: &Gbdt) -> Vec<f32> {
        let mut scores = vec![0.0; self.programs.len()];
        model.add_to(&self.programs.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut scores);
        scores
    }

    /// The share of the targets' variance that the model leaves.
    fn unexplained(&self, model: &Gbdt) -> f32 {
        let variance = |values: &[f32]| {
            let mean = values.iter().sum::<f32>() / values.len() as f32;
            values.iter().map(|value| (value - mean).powi(2)).sum::<f32>()
        };
        let errors: Vec<f32> = self.scores(model).iter().zip(&self.targets).map(|(a, b)| a - b).collect();
        variance(&errors) / variance(&self.targets)
    }

    fn fit(&self, params: &BoostParams) -> Gbdt {
        Gbdt::boost(WIDTH, &self.packs(&Gbdt::new(WIDTH)), params, &mut |_| true)
    }
}

fn quick(rounds: usize) -> BoostParams {
    BoostParams { rounds, depth: 4, learning_rate: 0.2, column_share: 0.8, ..BoostParams::default() }
}

#[test]
fn learns_row_costs_from_program_totals() {
    for criterion in [Criterion::Regression, Criterion::Ranking] {
        let model = Problem::new(1, 1500).fit(&BoostParams { criterion, ..quick(80) });
        let left = Problem::new(2, 500).unexplained(&model);
        assert!(left < 0.08, "{criterion:?}: {left}");
    }
}

#[test]
fn training_continues_from_the_present_trees() {
    let problem = Problem::new(1, 600);
    let first = problem.fit(&quick(8));
    let mut second = first.clone();
    second.absorb(Gbdt::boost(WIDTH, &problem.packs(&first), &quick(90), &mut |model| model.len() < 20));
    assert_eq!((first.len(), second.len()), (8, 28));
    assert!(problem.unexplained(&second) < problem.unexplained(&first) / 2.0);
}

#[test]
fn the_seed_decides_the_model_and_the_thread_count_does_not() {
    let problem = Problem::new(1, 6000);
    let fit = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| problem.fit(&BoostParams { seed, ..quick(5) }))
    };
    assert_eq!(fit(1, 7), fit(3, 7));
    assert_ne!(fit(1, 7), fit(1, 8));
}

#[test]
fn programs_of_many_like_rows_do_not_diverge() {
    let mut problem = Problem::new(1, 200);
    problem.programs.iter_mut().for_each(|rows| *rows = rows[..WIDTH].repeat(40));
    problem.targets = problem.programs.iter().map(|rows| -rows[3]).collect();
    assert!(problem.unexplained(&problem.fit(&quick(30))) < 0.05);
}

#[test]
fn a_difference_between_groups_is_not_learnt() {
    let low = [0.0; WIDTH];
    let high = [1.0; WIDTH];
    let group = |rows, labels| Packs { programs: vec![rows; 50], scores: vec![0.0; 50], labels };
    for groups in [vec![group(&low[..], &[0.0; 50][..]), group(&high, &[-2.0; 50])], Vec::new()] {
        assert!(Gbdt::boost(WIDTH, &groups, &quick(5), &mut |_| true).is_empty());
    }
}

/// Walks the saved lists as XGBoost does.
fn reference_predict(document: &Value, row: &[f32]) -> f32 {
    let walk = |tree: &Value| {
        let mut at = 0;
        loop {
            let number = tree["split_conditions"][at].as_f64().unwrap() as f32;
            let value = row[tree["split_indices"][at].as_u64().unwrap() as usize];
            match tree[if value < number { "left_children" } else { "right_children" }][at].as_u64() {
                Some(child) => at = child as usize,
                None => return number,
            }
        }
    };
    document["learner"]["gradient_booster"]["model"]["trees"].as_array().unwrap().iter().map(walk).sum()
}

#[test]
fn saved_trees_predict_the_same() {
    let problem = Problem::new(1, 101);
    let model = problem.fit(&quick(10));
    let bytes = model.to_xgboost_json(&[]).unwrap();
    assert_eq!(Gbdt::from_xgboost_json(&bytes, WIDTH).unwrap(), model);
    let document = serde_json::from_slice(&bytes).unwrap();
    for (rows, score) in problem.programs.iter().zip(problem.scores(&model)) {
        let expected: f32 = rows.chunks(WIDTH).map(|row| reference_predict(&document, row)).sum();
        assert!((score - expected).abs() < 1e-5, "{score} against {expected}");
    }
}

#[test]
fn malformed_trees_are_refused() {
    let bytes = Problem::new(1, 100).fit(&quick(2)).to_xgboost_json(&[]).unwrap();
    assert!(Gbdt::from_xgboost_json(&bytes, WIDTH + 1).unwrap_err().to_string().contains("24 columns"));
    for (list, value) in [("left_children", 0), ("right_children", 900), ("split_indices", 24)] {
        let mut document: Value = serde_json::from_slice(&bytes).unwrap();
        document["learner"]["gradient_booster"]["model"]["trees"][1][list][0] = value.into();
        let error = Gbdt::from_xgboost_json(document.to_string().as_bytes(), WIDTH).unwrap_err().to_string();
        assert!(error.contains("node 0 of tree 1"), "{list}: {error}");
    }
}

/// The score of a tree that knows only the columns of `row` whose bits are set in `known`.
fn expected_score(tree: &Tree, index: usize, row: &[f32], known: u32) -> f64 {
    let node = &tree.nodes()[index];
    let below = |child| expected_score(tree, child, row, known);
    if node.is_leaf() {
        node.value.into()
    } else if known >> node.column & 1 == 1 {
        below(tree.next(index, row))
    } else {
        (node.left as usize..).zip(tree.shares(node)).map(|(child, share)| share * below(child)).sum()
    }
}

#[test]
fn contributions_are_the_mean_gain_of_knowing_a_column_over_every_order() {
    const COLUMNS: u32 = 8;
    let mut problem = Problem::new(1, 900);
    // With few columns, paths meet one several times, and all subsets can be tried.
    problem
        .programs
        .iter_mut()
        .flat_map(|rows| rows.chunks_mut(WIDTH))
        .for_each(|row| row[COLUMNS as usize..].fill(0.0));
    let model = problem.fit(&BoostParams { depth: 9, ..quick(3) });
    let row = &problem.programs[0];
    let mut found = [0.0; WIDTH];
    let rest = model.contribute(row, &mut found);
    assert!((rest + found.iter().sum::<f64>() - f64::from(problem.scores(&model)[0])).abs() < 1e-6);

    let score = |known| model.trees.iter().map(|tree| expected_score(tree, 0, row, known)).sum::<f64>();
    let factorial = |n: u32| (1..=n).map(f64::from).product::<f64>();
    for column in 0..COLUMNS {
        let gain = |known: u32| {
            let orders = factorial(known.count_ones()) * factorial(COLUMNS - 1 - known.count_ones());
            (score(known | 1 << column) - score(known)) * orders / factorial(COLUMNS)
        };
        let expected: f64 = (0..1 << COLUMNS).filter(|known| known >> column & 1 == 0).map(gain).sum();
        assert!(expected != 0.0 && (found[column as usize] - expected).abs() < 1e-9, "{found:?} for {expected}");
    }
}

#[test]
fn placeholder_covers_are_counted_again() {
    let problem = Problem::new(1, 300);
    let bytes = problem.fit(&quick(2)).to_xgboost_json(&[]).unwrap();
    assert!(!Gbdt::from_xgboost_json(&bytes, WIDTH).unwrap().lacks_evidence());
    let mut document: Value = serde_json::from_slice(&bytes).unwrap();
    document["learner"]["gradient_booster"]["model"]["trees"][1]["sum_hessian"].as_array_mut().unwrap().fill(1.into());
    let mut model = Gbdt::from_xgboost_json(document.to_string().as_bytes(), WIDTH).unwrap();
    assert!(model.lacks_evidence());

    let rows: Vec<&[f32]> = problem.programs.iter().flat_map(|rows| rows.chunks(WIDTH)).collect();
    model.fill_evidence(&rows);
    let tree = &model.trees[1];
    let leaves = tree.nodes().iter().filter(|node| node.is_leaf()).count();
    assert!(tree.evidence()[0].cover == (rows.len() + leaves) as f32 && tree.evidence()[0].gain > 0.0);
    assert_eq!(Gbdt::from_xgboost_json(&model.to_xgboost_json(&[]).unwrap(), WIDTH).unwrap(), model);
}
