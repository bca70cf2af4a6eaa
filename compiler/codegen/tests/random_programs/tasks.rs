//! Random tasks with awkward sizes.

use foresee_program::{BinaryOp, DType, DagBuilder, Expr, ReduceOp, StageId, Task, UnaryOp};
use rand::Rng;
use rand::seq::IndexedRandom;

pub fn size(rng: &mut impl Rng, most: i64) -> i64 {
    let sizes: Vec<i64> =
        [1, 2, 3, 4, 5, 7, 8, 11, 13, 16, 17, 23, 32, 37, 53].into_iter().filter(|&n| n <= most).collect();
    *sizes.choose(rng).unwrap()
}

pub fn at<const N: usize>(stage: StageId, indices: [&Expr; N]) -> Expr {
    stage.at(indices.map(Expr::clone))
}

/// Bias, then perhaps a residual and an activation.
fn epilogue(dag: &mut DagBuilder, mut last: StageId, rng: &mut impl Rng) -> StageId {
    let shape = dag.stages()[last.0].shape.clone();
    if rng.random_bool(0.25) {
        return last;
    }
    let bias = dag.constant("bias", &shape[shape.len() - 1..], DType::F32);
    last = dag.compute("biased", &shape, |i| last.at(i.to_vec()) + at(bias, [&i[i.len() - 1]]));
    if rng.random_bool(0.4) {
        let skip = dag.input("skip", &shape, DType::F32);
        last = dag.compute("added", &shape, |i| last.at(i.to_vec()) + skip.at(i.to_vec()));
    }
    let kind = rng.random_range(0..4);
    dag.compute("activated", &shape, |i| {
        let x = last.at(i.to_vec());
        match kind {
            0 => x.binary(BinaryOp::Max, 0.0),
            1 => x.clone() * (x.unary(UnaryOp::Erf) + 1.0),
            2 => x.clone().binary(BinaryOp::Lt, 0.0).select(x.clone() * 0.1, x),
            _ => x.clone().unary(UnaryOp::Tanh) + x.unary(UnaryOp::Abs).unary(UnaryOp::Sqrt),
        }
    })
}

/// A 1×1 convolution with a result of this shape, to feed a window.
fn pointwise(dag: &mut DagBuilder, shape: &[i64; 4], rng: &mut impl Rng) -> StageId {
    let depth = size(rng, 7);
    let x = dag.input("x", &[shape[0], shape[1], shape[2], depth], DType::F32);
    let weight = dag.constant("e", &[depth, shape[3]], DType::F32);
    let sums = dag.reduce("expanded", shape, ReduceOp::Sum, &[depth], |i, r| {
        at(x, [&i[0], &i[1], &i[2], &r[0]]) * at(weight, [&r[0], &i[3]])
    });
    dag.compute("clipped", shape, |i| sums.at(i.to_vec()).binary(BinaryOp::Max, 0.0))
}

/// A convolution, a depthwise one, or a max pool, with stride, dilation and padding.
fn window(dag: &mut DagBuilder, rng: &mut impl Rng) -> Vec<StageId> {
    let n = size(rng, 2);
    let c = size(rng, 23);
    let kind = rng.random_range(0..4);
    let k = rng.random_range(1..=3);
    let stride = rng.random_range(1..=3);
    let dilation = rng.random_range(1..=2);
    let pad = rng.random_range(0..k);
    let reach = (k - 1) * dilation + 1;
    let h = size(rng, 7).max(reach);
    let w = size(rng, 13).max(reach);
    let x = if kind < 2 && rng.random_bool(0.6) {
        pointwise(dag, &[n, h, w, c], rng)
    } else {
        dag.input("x", &[n, h, w, c], DType::F32)
    };
    let padded = dag.compute("padded", &[n, h + 2 * pad, w + 2 * pad, c], |i| {
        let inside = i[1].clone().within(pad, h + pad).binary(BinaryOp::And, i[2].clone().within(pad, w + pad));
        inside.select(
            at(x, [&i[0], &(i[1].clone() - pad), &(i[2].clone() - pad), &i[3]]),
            if kind == 0 { -9.0 } else { 0.0 },
        )
    });
    let [oh, ow] = [h, w].map(|extent| (extent + 2 * pad - reach) / stride + 1);
    let tap = |i: &[Expr], r: &[Expr], channel: &Expr| {
        let [y, x] = [0, 1].map(|axis| i[axis + 1].clone() * stride + r[axis].clone() * dilation);
        at(padded, [&i[0], &y, &x, channel])
    };
    let core = match kind {
        0 => dag.reduce("pool", &[n, oh, ow, c], ReduceOp::Max, &[k, k], |i, r| tap(i, r, &i[3])),
        1 => {
            let weight = dag.constant("w", &[k, k, c], DType::F32);
            dag.reduce("depthwise", &[n, oh, ow, c], ReduceOp::Sum, &[k, k], |i, r| {
                tap(i, r, &i[3]) * at(weight, [&r[0], &r[1], &i[3]])
            })
        }
        _ => {
            let filters = size(rng, 53);
            let weight = dag.constant("w", &[k, k, c, filters], DType::F32);
            dag.reduce("conv", &[n, oh, ow, filters], ReduceOp::Sum, &[k, k, c], |i, r| {
                tap(i, r, &r[2]) * at(weight, [&r[0], &r[1], &r[2], &i[3]])
            })
        }
    };
    vec![epilogue(dag, core, rng)]
}

/// Two inputs side by side, so that a vector may lie in either or across both.
fn joined(dag: &mut DagBuilder, rows: i64, columns: i64, rng: &mut impl Rng) -> StageId {
    let cut = rng.random_range(1..columns);
    let left = dag.input("left", &[rows, cut], DType::F32);
    let right = dag.input("right", &[rows, columns - cut], DType::F32);
    dag.compute("joined", &[rows, columns], |i| {
        let in_left = i[1].clone().binary(BinaryOp::Lt, cut);
        in_left.select(left.at(i.to_vec()), at(right, [&i[0], &(i[1].clone() - cut)]))
    })
}

fn product(dag: &mut DagBuilder, rng: &mut impl Rng) -> Vec<StageId> {
    let m = size(rng, 37);
    let n = size(rng, 53) * size(rng, 2);
    let k = size(rng, 53);
    let a = if k > 1 && rng.random_bool(0.4) { joined(dag, m, k, rng) } else { dag.input("a", &[m, k], DType::F32) };
    let b = if rng.random_bool(0.6) {
        dag.constant("b", &[k, n], DType::F32)
    } else {
        let plain = dag.input("b", &[n, k], DType::F32);
        dag.compute("transposed", &[k, n], |i| at(plain, [&i[1], &i[0]]))
    };
    let core =
        dag.reduce("product", &[m, n], ReduceOp::Sum, &[k], |i, r| at(a, [&i[0], &r[0]]) * at(b, [&r[0], &i[1]]));
    vec![epilogue(dag, core, rng)]
}

/// Two reductions, a mask of minus infinity, and two outputs.
fn softmax(dag: &mut DagBuilder, rng: &mut impl Rng) -> Vec<StageId> {
    let rows = size(rng, 13);
    let n = size(rng, 53) * *[1, 7].choose(rng).unwrap();
    let x =
        if n > 1 && rng.random_bool(0.5) { joined(dag, rows, n, rng) } else { dag.input("x", &[rows, n], DType::F32) };
    let keep = dag.input("keep", &[n], DType::Bool);
    let masked = dag.compute("masked", &[rows, n], |i| {
        let kept = at(keep, [&i[1]]).binary(BinaryOp::Or, i[1].clone().binary(BinaryOp::Eq, 0));
        kept.select(x.at(i.to_vec()) * 4.0, f32::NEG_INFINITY)
    });
    let max = dag.reduce("max", &[rows], ReduceOp::Max, &[n], |i, r| at(masked, [&i[0], &r[0]]));
    let exp = dag.compute("exp", &[rows, n], |i| (masked.at(i.to_vec()) - at(max, [&i[0]])).unary(UnaryOp::Exp));
    let sum = dag.reduce("sum", &[rows], ReduceOp::Sum, &[n], |i, r| at(exp, [&i[0], &r[0]]));
    let y = dag.compute("y", &[rows, n], |i| exp.at(i.to_vec()) / at(sum, [&i[0]]));
    if rng.random_bool(0.3) { vec![y, sum] } else { vec![y] }
}

/// Indexing by data, a reversal, and a reshape by division.
fn shuffle(dag: &mut DagBuilder, rng: &mut impl Rng) -> Vec<StageId> {
    let rows = size(rng, 11);
    let a = size(rng, 8);
    let b = size(rng, 17);
    let table = dag.constant("table", &[5, a * b], DType::F32);
    let ids = dag.input("ids", &[rows], DType::I64);
    let gathered = dag.compute("gathered", &[rows, a, b], |i| {
        at(table, [&(at(ids, [&i[0]]) * 2 - 3), &(i[1].clone() * b + (Expr::Int(b - 1) - i[2].clone()))])
    });
    let flat = dag.compute("flat", &[rows * a * b], |i| {
        let n = i[0].clone();
        at(gathered, [&(n.clone() / b % rows), &(n.clone() / (b * rows)), &(n.clone() % b)]) + (n % 3).cast(DType::F32)
    });
    let total = dag.reduce("total", &[], ReduceOp::Sum, &[rows], |_, r| (at(ids, [&r[0]]) - 3) / 2);
    vec![flat, total]
}

/// A transform by a table with zeros in it, read back in blocks as Winograd's is.
fn transform(dag: &mut DagBuilder, rng: &mut impl Rng) -> Vec<StageId> {
    let length = size(rng, 13);
    let c = size(rng, 37);
    let tiles = (length + 1) / 2;
    let x = dag.input("x", &[2 * tiles + 2, c], DType::F32);
    let table = dag.table("table", &[2, 4], &[1.0, 1.0, -0.5, 0.0, 0.0, 2.0, -1.0, 1.0]);
    let mixed = dag.reduce("mixed", &[2, tiles, c], ReduceOp::Sum, &[4], |i, r| {
        at(table, [&i[0], &r[0]]) * at(x, [&(i[1].clone() * 2 + r[0].clone()), &i[2]])
    });
    let y = dag.compute("y", &[length, c], |i| at(mixed, [&(i[0].clone() % 2), &(i[0].clone() / 2), &i[1]]));
    vec![epilogue(dag, y, rng)]
}

pub fn random_task(number: u64, rng: &mut impl Rng) -> Task {
    let mut dag = DagBuilder::default();
    let outputs = match number % 8 {
        0..3 => window(&mut dag, rng),
        3..5 => product(&mut dag, rng),
        5 => softmax(&mut dag, rng),
        6 => shuffle(&mut dag, rng),
        _ => transform(&mut dag, rng),
    };
    Task::new("test", Vec::new(), dag.finish(&outputs).unwrap())
}
