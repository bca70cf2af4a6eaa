//! Which tasks a graph becomes, and that they compute what it did.

mod common;

use common::*;
use foresee_graph::Network;
use foresee_program::{BinaryOp, Expr, FamilyRule, Stage, Tensor, interpret};

/// A 2-D convolution in ONNX's layout, by its definition, with one stride and one padding all round.
fn reference_conv(x: &Tensor, w: &Tensor, stride: i64, pad: i64) -> Vec<f32> {
    let [n, c, height, width] = dims(x);
    let [outputs, inputs, kh, kw] = dims(w);
    let rows = (height + 2 * pad - kh) / stride + 1;
    let columns = (width + 2 * pad - kw) / stride + 1;
    let element = |flat: i64| {
        let b = flat / (outputs * rows * columns);
        let o = flat / (rows * columns) % outputs;
        let i = flat / columns % rows;
        let j = flat % columns;
        let term = |tap: i64| {
            let channel = o / (outputs / (c / inputs)) * inputs + tap / (kh * kw);
            let y = i * stride + tap / kw % kh - pad;
            let z = j * stride + tap % kw - pad;
            let inside = (0..height).contains(&y) && (0..width).contains(&z);
            if inside {
                at(x, ((b * c + channel) * height + y) * width + z) * at(w, o * inputs * kh * kw + tap)
            } else {
                0.0
            }
        };
        (0..inputs * kh * kw).map(term).sum()
    };
    (0..n * outputs * rows * columns).map(element).collect()
}

fn dims(tensor: &Tensor) -> [i64; 4] {
    tensor.shape[..].try_into().unwrap()
}

fn at(tensor: &Tensor, flat: i64) -> f32 {
    tensor.as_f32().unwrap()[flat as usize]
}

fn divides(stages: &[Stage]) -> bool {
    let is_division =
        |e: &Expr| matches!(e, Expr::Binary(BinaryOp::Div | BinaryOp::Mod, _, by) if matches!(**by, Expr::Int(_)));
    stages.iter().any(|stage| stage.body().is_some_and(|body| body.any(&is_division)))
}

fn run(network: &Network, x: &Tensor) -> Tensor {
    network.interpret(std::slice::from_ref(x)).unwrap().remove(0)
}

#[test]
fn each_kind_of_convolution_matches_the_definition() {
    let x = random(&[2, 6, 7, 5], 1);
    for (core, shape, stride, pad) in [
        ("conv", [4, 6, 3, 3], 2, 1),
        ("conv", [4, 6, 1, 1], 1, 0),
        ("conv", [4, 6, 1, 1], 2, 0),
        ("conv", [4, 6, 1, 1], 1, 1),
        ("depthwise_conv", [6, 1, 3, 2], 1, 2),
        ("grouped_conv", [12, 1, 3, 3], 1, 1),
        ("grouped_conv", [4, 3, 2, 3], 3, 0),
    ] {
        let w = random(&shape, 2);
        let attributes = [ints("strides", &[stride; 2]), ints("pads", &[pad; 4]), int("group", 6 / shape[1])];
        let model = Model::new(13).input("x", "2 6 7 5").floats("w", &w).node("Conv", "x,w", "y", &attributes);
        let network = model.output("y").open();
        assert_eq!(cores(&network)[0], core);
        assert!(relative_error(&run(&network, &x), &reference_conv(&x, &w, stride, pad)) < 1e-6, "{shape:?}");
    }
}

#[test]
fn taps_that_meet_only_padding_are_dropped() {
    let attributes = [ints("dilations", &[3]), ints("pads", &[6, 6])];
    let w = Tensor::f32(&[1, 1, 5], vec![1.0, 2.0, 3.0, 4.0, 5.0]);
    let network =
        Model::new(13).input("x", "1 1 4").floats("w", &w).node("Conv", "x,w", "y", &attributes).output("y").open();
    let y = run(&network, &Tensor::f32(&[1, 1, 4], vec![1.0, 10.0, 100.0, 1000.0]));
    assert_eq!(y.as_f32().unwrap(), [4003.0, 30.0, 300.0, 3002.0]);
    assert_eq!(network.weight_bytes(), 4 * 3);
}

#[test]
fn a_depthwise_convolution_takes_the_pointwise_one_that_feeds_only_it() {
    let x = random(&[2, 3, 7, 5], 1);
    let expand = random(&[6, 3, 1, 1], 2);
    let window = random(&[6, 1, 3, 3], 3);
    let expanded = Tensor::f32(&[2, 6, 7, 5], reference_conv(&x, &expand, 1, 0).iter().map(|v| v.max(0.0)).collect());
    for stride in [1, 2] {
        let attributes = [ints("strides", &[stride; 2]), ints("pads", &[1; 4]), int("group", 6)];
        let model = (Model::new(13).input("x", "2 3 7 5").floats("e", &expand).floats("w", &window))
            .node("Conv", "x,e", "c", &[])
            .node("Relu", "c", "r", &[])
            .node("Conv", "r,w", "y", &attributes)
            .output("y");
        for (model, first) in [(model.clone(), "depthwise_conv"), (model.output("r"), "conv")] {
            let network = model.open();
            assert_eq!(cores(&network)[0], first);
            assert!(relative_error(&run(&network, &x), &reference_conv(&expanded, &window, stride, 1)) < 1e-6);
        }
    }
}

#[test]
fn batch_norm_folds_into_the_weights() {
    let x = random(&[1, 3, 4, 4], 1);
    let w = random(&[2, 3, 3, 3], 2);
    let mut model = Model::new(13).input("x", "1 3 4 4").floats("w", &w);
    for (name, values) in [("b", [1.0, 2.0]), ("scale", [2.0, 3.0]), ("shift", [5.0, 7.0]), ("variance", [4.0, 16.0])] {
        model = model.floats(name, &Tensor::f32(&[2], values.to_vec()));
    }
    let model =
        model.node("Conv", "x,w,b", "c", &[]).node("BatchNormalization", "c,scale,shift,shift,variance", "y", &[]);
    let sums = reference_conv(&x, &w, 1, 0);
    let expected: Vec<f32> = (0..8).map(|k| if k < 4 { sums[k] + 1.0 } else { (sums[k] - 5.0) * 0.75 + 7.0 }).collect();
    let network = model.clone().output("y").open();
    assert_eq!(network.weight_bytes(), 4 * (54 + 2));
    assert!(relative_error(&run(&network, &x), &expected) < 1e-5);

    // The sums themselves are wanted too, so they must stay unscaled.
    let outputs = model.output("y").output("c").open().interpret(&[x]).unwrap();
    assert!(relative_error(&outputs[0], &expected) < 1e-5);
    assert!((at(&outputs[1], 7) - (sums[7] + 2.0)).abs() < 1e-5);
}

#[test]
fn winograd_variants_agree_with_the_direct_form() {
    for (shape, pad) in [("2 16 7 5", 1), ("1 16 6 10", 0), ("1 16 2 2", 1)] {
        let model =
            Model::new(13).input("x", shape).floats("w", &random(&[17, 16, 3, 3], 1)).floats("b", &random(&[17], 2));
        let model = model.node("Conv", "x,w,b", "c", &[ints("pads", &[pad; 4])]).node("Relu", "c", "y", &[]);
        let network = model.output("y").open();
        let call = &network.calls[0];
        let x = random(&network.inputs[0].shape, 3);
        let task = &network.tasks[call.task];
        let load = |id: &foresee_graph::TensorId| {
            network.tensors[id.0].constant.as_ref().map_or(x.clone(), |w| w.load().unwrap())
        };
        let inputs: Vec<Tensor> = call.inputs.iter().map(load).collect();
        let direct = interpret(task.dag(), &inputs.iter().collect::<Vec<_>>()).unwrap().remove(0);
        for name in ["winograd2", "winograd4"] {
            let variant = task.variant(name).unwrap();
            let transform =
                |(k, input): (usize, &Tensor)| task.transform_input(variant, k, input).unwrap_or(input.clone());
            let inputs: Vec<Tensor> = inputs.iter().enumerate().map(transform).collect();
            let output = interpret(&variant.dag, &inputs.iter().collect::<Vec<_>>()).unwrap().remove(0);
            let error = relative_error(&output, direct.as_f32().unwrap());
            assert!(error < 2e-6, "{name} on {shape}: {error}");
        }
    }
}

#[test]
fn a_transposed_convolution_multiplies_no_inserted_zeros() {
    let attributes = [ints("strides", &[2]), ints("pads", &[1, 1])];
    let model = Model::new(13).input("x", "1 1 3").floats("w", &Tensor::f32(&[1, 1, 4], vec![1.0, 2.0, 3.0, 4.0]));
    let network = model.node("ConvTranspose", "x,w", "y", &attributes).output("y").open();
    let y = run(&network, &Tensor::f32(&[1, 1, 3], vec![1.0, 10.0, 100.0]));
    assert_eq!(y.as_f32().unwrap(), [2.0, 13.0, 24.0, 130.0, 240.0, 300.0]);
    assert_eq!(network.tasks[0].flops(), 2.0 * 3.0 * 4.0);
}

#[test]
fn a_spelt_out_layer_norm_is_the_same_task_as_the_operator() {
    let start =
        Model::new(17).input("x", "3 8").floats("g", &random(&[8], 1)).floats("b", &random(&[8], 2)).output("y");
    let whole = start.clone().node("LayerNormalization", "x,g,b", "y", &[]).open();
    let last = [ints("axes", &[-1])];
    let spelt = (start.floats("two", &Tensor::f32(&[], vec![2.0])).floats("epsilon", &Tensor::f32(&[], vec![1e-5])))
        .node("ReduceMean", "x", "mean", &last)
        .node("Sub", "x,mean", "centred", &[])
        .node("Pow", "centred,two", "squares", &[])
        .node("ReduceMean", "squares", "variance", &last)
        .node("Add", "epsilon,variance", "safe", &[])
        .node("Sqrt", "safe", "deviation", &[])
        .node("Div", "centred,deviation", "standard", &[])
        .node("Mul", "g,standard", "scaled", &[])
        .node("Add", "scaled,b", "y", &[])
        .open();
    assert_eq!(cores(&spelt), ["norm"]);
    assert_eq!(spelt.fingerprint(), whole.fingerprint());
}

#[test]
fn a_layer_s_single_weight_is_no_part_of_its_task() {
    let layers = [
        ("Conv", "x,kernel,single"),
        ("ConvTranspose", "x,kernel,single"),
        ("Gemm", "rows,column,single"),
        ("Add", "product,single"),
        ("Add", "single,product"),
        ("PRelu", "x,single"),
        ("BatchNormalization", "x,single,single,single,single"),
        ("InstanceNormalization", "x,single,single"),
    ];
    for (operator, inputs) in layers {
        let trained = |value: f32| {
            let model = Model::new(17).input("x", "2 1 4 4").floats("single", &Tensor::f32(&[1], vec![value]));
            (model.floats("kernel", &random(&[1, 1, 3, 3], 1)).floats("column", &random(&[16, 1], 2)))
                .node("Flatten", "x", "rows", &[])
                .node("MatMul", "rows,column", "product", &[])
                .node(operator, inputs, "y", &[])
                .output("y")
                .open()
        };
        let [before, after] = [0.25, 0.75].map(trained);
        assert_eq!(before.fingerprint(), after.fingerprint(), "{operator}({inputs})");
        let x = random(&[2, 1, 4, 4], 3);
        assert_ne!(run(&before, &x), run(&after, &x), "{operator}({inputs})");
    }
}

#[test]
fn a_group_norm_spelt_as_an_instance_norm_takes_its_statistics_without_division() {
    let x = random(&[1, 2, 3, 5], 1);
    let w = random(&[6, 2, 1, 1], 2);
    let [ones, zeros] = [1.0, 0.0].map(|value| Tensor::f32(&[2], vec![value; 2]));
    let model = Model::new(13).input("x", "1 2 3 5").floats("w", &w).floats("ones", &ones).floats("zeros", &zeros);
    let network = (model.list("groups", &[1, 2, -1]).list("whole", &[1, 6, 3, 5]))
        .node("Conv", "x,w", "c", &[])
        .node("Reshape", "c,groups", "g", &[])
        .node("InstanceNormalization", "g,ones,zeros", "n", &[])
        .node("Reshape", "n,whole", "y", &[])
        .output("y")
        .open();
    let standardize = |group: &[f32]| {
        let mean = group.iter().sum::<f32>() / 45.0;
        let deviation = (group.iter().map(|v| (v - mean).powi(2)).sum::<f32>() / 45.0 + 1e-5).sqrt();
        group.iter().map(|v| (v - mean) / deviation).collect::<Vec<_>>()
    };
    let expected: Vec<f32> = reference_conv(&x, &w, 1, 0).chunks(45).flat_map(standardize).collect();
    assert!(relative_error(&run(&network, &x), &expected) < 1e-5);
    assert_eq!(cores(&network), ["conv", "norm"]);
    // The last stage writes the output in ONNX's layout, so it must find each channel's group.
    assert!(!divides(network.tasks[1].dag().stages().split_last().unwrap().1));
}

#[test]
fn a_product_of_constants_is_folded() {
    let a = random(&[37, 5], 1);
    let b = random(&[41, 5], 2);
    let x = random(&[37, 41], 3);
    let model = Model::new(13).input("x", "37 41").floats("a", &a).floats("b", &b);
    let network = model.node("Gemm", "a,b", "p", &[int("transB", 1)]).node("Add", "x,p", "y", &[]).output("y").open();
    let element = |n: i64| at(&x, n) + (0..5).map(|k| at(&a, n / 41 * 5 + k) * at(&b, n % 41 * 5 + k)).sum::<f32>();
    assert_eq!(cores(&network), ["elementwise"]);
    assert!(relative_error(&run(&network, &x), &(0..37 * 41).map(element).collect::<Vec<_>>()) < 1e-6);
}

#[test]
fn an_epilogue_stops_at_a_value_that_others_read() {
    let model = Model::new(13).input("x", "2 4").floats("w", &random(&[4, 4], 1)).node("MatMul", "x,w", "p", &[]);
    let model = model.node("Sigmoid", "p", "s", &[]).node("Mul", "p,s", "swish", &[]).node("Neg", "swish", "n", &[]);
    let network = model.node("MatMul", "n,w", "q", &[]).node("Add", "q,swish", "y", &[]).output("y").open();
    let sequences: Vec<String> = network.tasks.iter().map(|task| FamilyRule::OpSequence.family(task)).collect();
    assert_eq!(sequences, ["MatMul+Sigmoid+Mul", "Neg", "MatMul+Add"]);
}

#[test]
fn transformers_need_no_task_to_move_data_and_no_division_to_index() {
    for name in ["bert_base", "gpt2", "vit_base"] {
        let network = open(name, &[("batch", 2)]).unwrap();
        assert!(cores(&network).iter().filter(|core| **core == "elementwise").count() <= 2, "{name}");
        for task in &network.tasks {
            assert!(!divides(task.dag().stages()), "{name}: {:?}", task.ops());
        }
    }
}

#[test]
fn long_chains_are_cut_into_tasks_of_few_stages() {
    let mut model = Model::new(13).input("v0", "2 3");
    for k in 0..100 {
        model = model.node("Softsign", &format!("v{k}"), &format!("v{}", k + 1), &[]);
    }
    let network = model.output("v100").open();
    assert!(network.calls.len() < 10 && network.tasks.iter().all(|task| task.dag().stages().len() <= 32));
    assert!(relative_error(&run(&network, &Tensor::f32(&[2, 3], vec![1.0; 6])), &[1.0 / 101.0; 6]) < 1e-5);
}

#[test]
fn reshapes_across_transposes_keep_every_element_in_place() {
    let shapes = [[4, 15], [10, 6], [3, 20], [12, 5], [2, 30], [15, 4], [6, 10], [5, 12]];
    let mut model = Model::new(13).input("t0", "60");
    let mut expected = (0..60).map(|k| k as f32).collect::<Vec<_>>();
    let x = Tensor::f32(&[60], expected.clone());
    for (k, [rows, columns]) in shapes.into_iter().enumerate() {
        model = model.list(&format!("s{k}"), &[rows, columns]).node(
            "Reshape",
            &format!("t{k},s{k}"),
            &format!("r{k}"),
            &[],
        );
        model = model.node("Transpose", &format!("r{k}"), &format!("t{}", k + 1), &[]);
        expected = (0..60).map(|flat| expected[(flat % rows * columns + flat / rows) as usize]).collect();
    }
    assert_eq!(run(&model.output("t8").open(), &x).as_f32().unwrap(), expected);
}

#[test]
fn a_wide_concat_becomes_a_few_small_tasks() {
    let branch = |model: Model, n: usize| {
        let scale = format!("scale{n}");
        model.floats(&scale, &random(&[3], n as u64)).node("Mul", &format!("x,{scale}"), &format!("part{n}"), &[])
    };
    let parts: Vec<_> = (0..1100).map(|n| format!("part{n}")).collect();
    let model = (0..1100).fold(Model::new(13).input("x", "2 3"), branch);
    let network = model.node("Concat", &parts.join(","), "y", &[int("axis", 1)]).output("y").open();
    assert!(network.tasks.len() <= 8 && network.tasks.iter().all(|task| task.inputs().count() <= 64));

    let y = network.interpret(&[Tensor::f32(&[2, 3], vec![1.0; 6])]).unwrap().remove(0);
    let row: Vec<f32> = (0..1100).flat_map(|n| random(&[3], n).as_f32().unwrap().to_vec()).collect();
    assert_eq!(y.as_f32().unwrap(), row.repeat(2));
}

#[test]
fn a_chain_of_shuffles_gives_tasks_of_bounded_size() {
    let size = |pairs: usize| {
        let shuffle = |model: Model, n: usize| {
            let model = model.list(&format!("shape{n}"), if n.is_multiple_of(2) { &[6, 35] } else { &[14, 15] });
            let model = model.node("Reshape", &format!("x{n},shape{n}"), &format!("cut{n}"), &[]);
            model.node("Transpose", &format!("cut{n}"), &format!("x{}", n + 1), &[])
        };
        let network = (0..pairs).fold(Model::new(13).input("x0", "210"), shuffle).output(&format!("x{pairs}")).open();
        network.tasks.iter().map(|task| format!("{:?}", task.dag()).len()).max().unwrap()
    };
    assert!(size(200) <= 2 * size(20));
}

#[test]
fn padding_and_dilation_add_no_work() {
    let terms = |op: &str, inputs: &str, attributes: &[Message]| {
        let model = Model::new(19).input("x", "1 2 6 6").floats("w", &random(&[2, 2, 3, 3], 0));
        let network = model.node(op, inputs, "y", attributes).output("y").open();
        let stages = network.tasks.iter().flat_map(|task| task.dag().stages());
        stages.map(|stage| stage.elements() * stage.reduce_extents().iter().product::<i64>()).sum::<i64>()
    };
    let huge = [ints("kernel_shape", &[4096; 2]), ints("strides", &[4096; 2]), ints("pads", &[4095; 4])];
    for pool in ["MaxPool", "AveragePool", "LpPool"] {
        assert!(terms(pool, "x", &huge) < 2000, "{pool}");
    }
    assert!(terms("ConvTranspose", "x,w", &[ints("dilations", &[100; 2]), ints("pads", &[100; 4])]) < 4000);
}
