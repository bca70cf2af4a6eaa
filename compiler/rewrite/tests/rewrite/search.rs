//! What the search finds, and what it leaves alone.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use foresee_graph::Network;
use foresee_graph::operators::Model;
use foresee_rewrite::rules::{Rule, SHIPPED};
use foresee_rewrite::{Found, Prices, SearchOptions, search};

use crate::networks::{Builder, compute_alike};

const REASSOCIATE: &str = "(matmul (matmul a b) c) = (matmul a (matmul b c))";
const MERGE_PRODUCTS: &str =
    "(matmul a b), (matmul a c) = (first.1 (matmul a (concat.1 b c))), (second.1 (matmul a (concat.1 b c)))";

/// A second for each flop, and `per_call` more for each call.
struct Flops {
    per_call: f64,
}

impl Prices for Flops {
    fn of_network(&self, network: &Network) -> f64 {
        network.calls.iter().map(|call| network.tasks[call.task].flops() + self.per_call).sum()
    }
}

const FLOPS: Flops = Flops { per_call: 10.0 };

/// The search ends by its counts alone, so its result is the same on a slow machine.
fn options() -> SearchOptions {
    let mut options = SearchOptions::default();
    options.time = Duration::MAX / 2;
    options.hopeful = false;
    options
}

fn searched(model: &Model, rules: &str, options: SearchOptions) -> Found {
    search(model, &Rule::read_all(rules).unwrap(), &FLOPS, options, &AtomicBool::new(false)).unwrap()
}

fn applied(found: &Found) -> Vec<(&str, usize)> {
    found.applied.iter().map(|it| (it.rule.as_str(), it.count)).collect()
}

fn network(model: &Model) -> Network {
    model.clone().into_network().unwrap()
}

/// `x`, of 4 by 16, times a weight of 16 by `middle`, times one of `middle` by 16.
fn chain(middle: i64) -> Model {
    (Builder::new().input("x", &[4, 16]).weight("first", &[16, middle]).weight("second", &[middle, 16]))
        .node("MatMul", &["x", "first"], "hidden")
        .node("MatMul", &["hidden", "second"], "y")
        .outputs(&["y"])
}

#[test]
fn two_weights_in_a_row_are_multiplied_ahead_of_time() {
    let model = chain(32);
    let found = searched(&model, REASSOCIATE, options());
    assert_eq!(applied(&found), [("(matmul (matmul a b) c) => (matmul a (matmul b c))", 1)]);
    assert_eq!(found.before, 2.0 * (2.0 * 4.0 * 16.0 * 32.0 + FLOPS.per_call));
    assert_eq!(found.after, 2.0 * 4.0 * 16.0 * 16.0 + FLOPS.per_call);
    assert_eq!(FLOPS.of_network(&network(&found.model)), found.after);
    let products = found.model.needed_nodes().unwrap().into_iter().filter(|node| node.op_type == "MatMul").count();
    assert_eq!(products, 1, "the product of the weights is folded");
    assert!(compute_alike(&model, &found.model));
}

#[test]
fn nothing_is_applied_where_nothing_is_cheaper() {
    // Through a middle of 2 the two products are a quarter of the work of one.
    let model = chain(2);
    let found = searched(&model, REASSOCIATE, options());
    assert_eq!(applied(&found), []);
    assert_eq!(found.after, found.before);
    assert_eq!(network(&found.model).graph_hash, network(&model).graph_hash);
}

#[test]
fn a_rule_applies_from_right_to_left_too() {
    let found = searched(&chain(32), "(matmul a (matmul b c)) = (matmul (matmul a b) c)", options());
    assert_eq!(applied(&found), [("(matmul (matmul a b) c) => (matmul a (matmul b c))", 1)]);
}

#[test]
fn a_false_rule_gives_a_network_that_the_interpreter_tells_apart() {
    let model = chain(16);
    let found = searched(&model, "(matmul (matmul a b) c) = (matmul a (matmul c b))", options());
    assert!(found.after < found.before);
    assert!(!compute_alike(&model, &found.model));
}

#[test]
fn the_shipped_rules_sum_two_kernels_ahead_of_time_and_keep_an_unknown_operator() {
    let model = (Builder::new().input("x", &[1, 3, 5, 5]).weight("k", &[4, 3, 3, 3]).weight("l", &[4, 3, 3, 3]))
        .conv(&["x", "k"], 3, "left")
        .conv(&["x", "l"], 3, "right")
        .node("Add", &["left", "right"], "sum")
        .node("Softsign", &["sum"], "y")
        .outputs(&["y"]);
    let found = searched(&model, SHIPPED, options());
    let tasks = network(&found.model).tasks;
    // The copy puts the channels of the output first.
    assert_eq!(tasks.iter().map(|task| task.ops().join("+")).collect::<Vec<_>>(), ["Conv+Softsign", "Copy"]);
    assert!(found.after < 0.6 * found.before);
    assert!(compute_alike(&model, &found.model));
}

#[test]
fn siblings_that_cost_as_much_merged_are_merged_only_in_hope() {
    let model = (Builder::new().input("x", &[8, 64]).weight("left", &[64, 24]).weight("right", &[64, 40]))
        .node("MatMul", &["x", "left"], "p")
        .node("MatMul", &["x", "right"], "q")
        .node("Softsign", &["p"], "y")
        .node("Softsign", &["q"], "z")
        .outputs(&["y", "z"]);
    assert_eq!(applied(&searched(&model, MERGE_PRODUCTS, options())), []);

    let mut hopeful = options();
    hopeful.hopeful = true;
    let found = searched(&model, MERGE_PRODUCTS, hopeful);
    assert_eq!(applied(&found), [(MERGE_PRODUCTS.replace('=', "=>").as_str(), 1)]);
    assert_eq!(network(&found.model).tasks.iter().filter(|task| task.core() == "dense").count(), 1);
    assert!(compute_alike(&model, &found.model));
}

#[test]
fn a_search_that_is_stopped_gives_the_original() {
    let rules = Rule::read_all(REASSOCIATE).unwrap();
    let found = search(&chain(32), &rules, &FLOPS, options(), &AtomicBool::new(true)).unwrap();
    assert_eq!(applied(&found), []);
}

#[test]
fn an_alpha_out_of_range_is_refused() {
    for alpha in [0.99, 2.01, f64::NAN] {
        let mut options = options();
        options.alpha = alpha;
        let refusal = search(&chain(32), &[], &FLOPS, options, &AtomicBool::new(false)).err().unwrap();
        assert_eq!(refusal.to_string(), "alpha must be from 1 to 2");
    }
}
