//! The two networks that architecture search found, whose many small branches give rewriting its chances.

use foresee_program::DType;

use super::builder::{Builder, Name, int, ints};
use super::map::{CLASSES, Conv, Map, RECTIFIED, conv};

const FILTERS: i64 = 44;
const HIDDEN: i64 = 512;

fn squeeze(b: &mut Builder, x: &Map, channels: i64, stride: i64) -> Map {
    x.relu(b).conv(b, Conv { gain: 1.1, ..conv(channels, 1, stride) })
}

/// Two rounds of a rectifier, a depthwise convolution and a pointwise one.
fn separable(b: &mut Builder, x: &Map, kernel: i64, stride: i64) -> Map {
    [stride, 1].into_iter().fold(x.clone(), |x, stride| {
        let depthwise = Conv { groups: x.channels, gain: RECTIFIED, bias: false, ..conv(x.channels, kernel, stride) };
        x.relu(b).conv(b, depthwise).conv(b, Conv { gain: 0.9, ..conv(x.channels, 1, 1) })
    })
}

fn pool(b: &mut Builder, x: &Map, op: &str, stride: i64) -> Map {
    let mut attributes = vec![ints("kernel_shape", &[3, 3]), ints("strides", &[stride; 2]), ints("pads", &[1; 4])];
    attributes.extend((op == "AveragePool").then(|| int("count_include_pad", 1)));
    x.then(b.with(op, &[&x.name], attributes))
}

fn join(b: &mut Builder, parts: &[Map]) -> Map {
    let names: Vec<&str> = parts.iter().map(|part| part.name.as_str()).collect();
    Map {
        name: b.with("Concat", &names, vec![int("axis", 1)]),
        channels: parts.iter().map(|it| it.channels).sum(),
        rank: 2,
    }
}

fn normal_cell(b: &mut Builder, last: &Map, before: &Map) -> Map {
    let pairs = [
        [separable(b, last, 5, 1), separable(b, before, 3, 1)],
        [separable(b, before, 5, 1), separable(b, before, 3, 1)],
        [pool(b, last, "AveragePool", 1), before.clone()],
        [pool(b, before, "AveragePool", 1), pool(b, before, "AveragePool", 1)],
        [separable(b, last, 3, 1), last.clone()],
    ];
    let sums = pairs.map(|[left, right]| left.add(b, &right));
    join(b, &[std::slice::from_ref(before), &sums].concat())
}

fn reduction_cell(b: &mut Builder, last: &Map, before: &Map) -> Map {
    let sum = |b: &mut Builder, left: Map, kernel: i64| separable(b, before, kernel, 2).add(b, &left);
    let [first, largest, mean] =
        [separable(b, last, 5, 2), pool(b, last, "MaxPool", 2), pool(b, last, "AveragePool", 2)];
    let [first, second, third] = [sum(b, first, 7), sum(b, largest.clone(), 7), sum(b, mean, 5)];
    let fourth = pool(b, &first, "AveragePool", 1).add(b, &second);
    let fifth = separable(b, &first, 3, 1).add(b, &largest);
    join(b, &[second, third, fourth, fifth])
}

/// NASNet-A for mobile devices: two reduction cells in the stem, then three groups of four normal cells.
pub(super) fn nasnet_a(b: &mut Builder, size: i64) {
    let stem = Map::image(b, &[size.into(); 2]).conv(b, conv(32, 3, 2));
    let group = |filters: i64| [(filters, false); 4];
    let stages = [&[(FILTERS / 4, true), (FILTERS / 2, true)][..], &group(FILTERS), &[(2 * FILTERS, true)]];
    let cells = [&stages.concat()[..], &group(2 * FILTERS), &[(4 * FILTERS, true)], &group(4 * FILTERS)].concat();
    let mut before = stem.clone();
    let mut last = stem;
    let mut was_reduced = false;
    for (filters, reduces) in cells {
        let near = squeeze(b, &last, filters, 1);
        let far = squeeze(b, &before, filters, if was_reduced { 2 } else { 1 });
        let next = if reduces { reduction_cell(b, &near, &far) } else { normal_cell(b, &near, &far) };
        before = last;
        last = next;
        was_reduced = reduces;
    }
    last.relu(b).classify(b, CLASSES);
}

/// The NAS recurrent cell, unrolled. Every step has the same sixteen matrices.
pub(super) fn nasrnn(b: &mut Builder, steps: i64) {
    let sequence = b.input("input", DType::F32, &[steps, HIDDEN]);
    let [mut hidden, mut cell] = ["hidden", "cell"].map(|name| b.input(name, DType::F32, &[HIDDEN]));
    let weights: [[Name; 2]; 8] = std::array::from_fn(|_| [(); 2].map(|()| b.weights(&[HIDDEN, HIDDEN], HIDDEN, 1.0)));
    for step in 0..steps {
        let x = b.slice(&sequence, 1, step, step + 1);
        let x = b.reshape(&x, &[b.batch, HIDDEN.into()]);
        let gates: [Name; 8] = std::array::from_fn(|n| {
            let [from_x, from_hidden] =
                [b.op("MatMul", &[&x, &weights[n][0]]), b.op("MatMul", &[&hidden, &weights[n][1]])];
            let both = b.op(if n == 3 { "Mul" } else { "Add" }, &[&from_x, &from_hidden]);
            b.op(["Sigmoid", "Relu", "Sigmoid", "Relu", "Tanh", "Sigmoid", "Tanh", "Sigmoid"][n], &[&both])
        });
        let mut meet = |op: &str, left: &str, right: &str, then: &str| {
            let both = b.op(op, &[left, right]);
            b.op(then, &[&both])
        };
        let [first, second, third, fourth] =
            [("Mul", 0, "Tanh"), ("Add", 2, "Tanh"), ("Mul", 4, "Tanh"), ("Add", 6, "Sigmoid")]
                .map(|(op, n, then)| meet(op, &gates[n], &gates[n + 1], then));
        let carried = meet("Add", &first, &cell, "Tanh");
        let upper = meet("Add", &third, &fourth, "Tanh");
        cell = meet("Mul", &carried, &second, "Identity");
        hidden = meet("Mul", &cell, &upper, "Tanh");
    }
    b.output(&hidden);
}
