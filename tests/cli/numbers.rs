//! What only compiled kernels can get wrong: routines, guards, vector tails, denormals and other types than float32.

use crate::gpus::with_cuda;
use crate::onnx::{INT64, Model, assert_mentions, int, ints, open, random, text};
use crate::support::Place;
use foresee::{DType, Data, Tensor, TunedNetwork};

const DOUBLE: i64 = 11;

pub fn build(place: &Place, model: &Model, options: &str) {
    place.write("model.onnx", model.encode());
    place.json(&format!("tune model.onnx --overwrite {options} -o out"));
}

/// The arguments of `run` for `inputs`, which are saved for it.
fn run_arguments(place: &Place, inputs: &[Tensor]) -> (String, usize) {
    let network = open(place.path("model.onnx"), &[]).unwrap();
    let mut arguments = "run out".to_owned();
    for (port, input) in network.inputs.iter().zip(inputs) {
        foresee::write_npy(&place.path(&format!("{}.npy", port.name)), input).unwrap();
        arguments += &format!(" --input {0}={0}.npy", port.name);
    }
    arguments.extend((0..network.outputs.len()).map(|n| format!(" --output result{n}.npy")));
    (arguments, network.outputs.len())
}

pub fn run(place: &Place, inputs: &[Tensor]) -> Vec<Tensor> {
    let (arguments, outputs) = run_arguments(place, inputs);
    place.json(&arguments);
    (0..outputs).map(|n| foresee::read_npy(&place.path(&format!("result{n}.npy"))).unwrap()).collect()
}

/// Each element must be the interpreter's, to `tolerance` of itself plus 1.
#[track_caller]
pub fn assert_as_interpreted(place: &Place, inputs: &[Tensor], tolerance: f64) {
    let expected = open(place.path("model.onnx"), &[]).unwrap().interpret(inputs).unwrap();
    for (output, (expected, actual)) in expected.iter().zip(run(place, inputs)).enumerate() {
        assert_eq!((expected.dtype(), &expected.shape), (actual.dtype(), &actual.shape), "output {output}");
        for (at, (wanted, got)) in expected.scalars().zip(actual.scalars()).enumerate() {
            let a = wanted.to_f64();
            let b = got.to_f64();
            let is_near = a.is_finite() && (a - b).abs() <= tolerance * (1.0 + a.abs()) || a.is_nan() && b.is_nan();
            let agrees = wanted == got || expected.dtype().is_float() && is_near;
            assert!(agrees, "element {at} of output {output} is {got:?}, not {wanted:?}");
        }
    }
}

fn with_values(mut tensor: Tensor, values: &[(usize, f32)]) -> Tensor {
    let Data::F32(elements) = &mut tensor.data else { panic!("not float32") };
    values.iter().for_each(|&(at, value)| elements[at] = value);
    tensor
}

fn check_routines(place: &Place, options: &str) {
    let model = Model::new(18)
        .input("x", "3 500 19")
        .typed_input("places", INT64, "3 40 19")
        .typed_input("rows", INT64, "40 2")
        .input("updates", "3 40 19")
        .list("one", &[1])
        .list("two", &[2])
        .list("some", &[37])
        .list("all", &[19])
        .floats("row_updates", &random(&[40, 19], 3))
        .node("CumSum", "x,one", "sums", &[int("reverse", 1)])
        .node("CumSum", "places,two", "counts", &[int("exclusive", 1)])
        .node("TopK", "x,some", "top,top_at", &[int("axis", 1)])
        .node("TopK", "places,all", "least,least_at", &[int("largest", 0)])
        .node("ScatterElements", "x,places,updates", "added", &[int("axis", 1), text("reduction", "add")])
        .node("ScatterElements", "x,places,updates", "raised", &[int("axis", 1), text("reduction", "max")])
        .node("ScatterND", "x,rows,row_updates", "replaced", &[]);
    let outputs = ["sums", "counts", "top", "top_at", "least", "least_at", "added", "raised", "replaced"];
    build(place, &outputs.into_iter().fold(model, Model::output), &format!("--trials 0 {options}"));

    // Few distinct values make ties, and updates that meet.
    let coarse = random(&[3, 500, 19], 1).as_f32().unwrap().iter().map(|value| (value * 40.0).round()).collect();
    let x = with_values(Tensor::f32(&[3, 500, 19], coarse), &[(40, f32::NAN), (59, f32::INFINITY), (97, f32::NAN)]);
    let places = Tensor::i64(&[3, 40, 19], (0..2280).map(|n| n * n % 23 - 11).collect());
    let rows = Tensor::i64(&[40, 2], (0..40).flat_map(|n| [n % 3 - 1, n * 7 % 11]).collect());
    let mut inputs = [x, places, rows, random(&[3, 40, 19], 2)];
    assert_as_interpreted(place, &inputs, 0.0);

    inputs[2] = Tensor::i64(&[40, 2], (0..80).map(|n| if n == 78 { 3 } else { 0 }).collect());
    assert_mentions(place.refusal(&run_arguments(place, &inputs).0), &["ScatterND", "out of range"]);
}

#[test]
fn routines_agree_with_the_interpreter() {
    check_routines(&Place::new(), "--threads 2");
}

#[test]
fn routines_agree_through_cuda() {
    check_routines(&with_cuda(&[]), "--target cuda");
}

#[test]
#[ignore = "needs PoCL"]
fn routines_agree_through_opencl() {
    check_routines(&Place::new(), "--target opencl");
}

#[test]
fn a_bad_index_fails_one_run_and_leaves_the_context_good() {
    let place = Place::new();
    let table = random(&[4, 3], 0);
    let model = Model::new(13).typed_input("ids", INT64, "2").floats("table", &table);
    build(&place, &model.node("Gather", "table,ids", "y", &[]).output("y"), "--trials 0");
    let mut network = TunedNetwork::open(&place.path("out"), None).unwrap();
    for bad in [4, -5, i64::MAX, i64::MIN] {
        assert_mentions(network.run(&[Tensor::i64(&[2], vec![0, bad])]).unwrap_err(), &["Gather", "out of range"]);
        let rows = network.run(&[Tensor::i64(&[2], vec![-4, 1])]).unwrap();
        assert_eq!(rows[0].as_f32().unwrap(), &table.as_f32().unwrap()[..6]);
    }
}

#[test]
fn float64_keeps_its_digits_and_takes_float32_too() {
    let place = Place::new();
    let model = Model::new(13)
        .typed_input("start", DOUBLE, "3")
        .typed_input("end", DOUBLE, "3")
        .node("Sub", "end,start", "span", &[])
        .node("Exp", "span", "grown", &[])
        .output("span")
        .output("grown");
    build(&place, &model, "--trials 4");
    let start = Tensor::f64(&[3], vec![1.7e9, 1e-310, 0.1]);
    let end = Tensor::f64(&[3], vec![1.7e9 + 11.25, 3e-310, 0.3]);
    let inputs = [start, end];
    assert_eq!(run(&place, &inputs)[0].as_f64().unwrap(), [11.25, 3e-310 - 1e-310, 0.3 - 0.1]);
    assert_as_interpreted(&place, &inputs, 1e-14);

    let narrow = [1.0, 3.5].map(|value| Tensor::f32(&[3], vec![value; 3]));
    assert_eq!(run(&place, &narrow)[0], Tensor::f64(&[3], vec![2.5; 3]));
    assert_eq!(TunedNetwork::open(&place.path("out"), None).unwrap().inputs()[0].dtype, DType::F64);
}

#[test]
fn an_exponential_behind_a_product_keeps_its_denormals() {
    let place = Place::new();
    let model = Model::new(13)
        .input("x", "8 16")
        .floats("w", &random(&[16, 16], 1))
        .floats("shift", &Tensor::f32(&[], vec![90.0]))
        .node("MatMul", "x,w", "product", &[])
        .node("Sub", "product,shift", "low", &[])
        .node("Exp", "low", "tiny", &[])
        .node("ReduceMax", "tiny", "most", &[ints("axes", &[1])])
        .node("Log", "most", "y", &[]);
    build(&place, &model.output("y"), "--trials 0");
    assert_as_interpreted(&place, &[random(&[8, 16], 2)], 1e-4);
}

#[test]
fn equal_inputs_give_equal_bits_in_a_vector_and_in_its_tail() {
    let place = Place::new();
    let operators = ["Tanh", "Sigmoid", "Erf", "Exp", "Gelu", "Softplus", "Mish", "HardSwish", "Elu", "Softmax"];
    let add = |model: Model, operator: &str| model.node(operator, "x", operator, &[]).output(operator);
    build(&place, &operators.into_iter().fold(Model::new(20).input("x", "64 37"), add), "--trials 30");
    let rows = random(&[64], 0).as_f32().unwrap().iter().flat_map(|value| [value * 4.0; 37]).collect();
    for (operator, output) in operators.iter().zip(run(&place, &[Tensor::f32(&[64, 37], rows)])) {
        let is_flat = |row: &[f32]| row.iter().all(|value| value.to_bits() == row[0].to_bits());
        assert!(output.as_f32().unwrap().chunks(37).all(is_flat), "{operator}");
    }
}

#[test]
fn flat_rows_long_sums_and_tiny_epsilons_survive_any_schedule() {
    let place = Place::new();
    let model = Model::new(17)
        .input("flat", "5 121")
        .input("long", "1 100000")
        .floats("scale", &Tensor::f32(&[121], vec![1.0; 121]))
        .floats("column", &Tensor::f32(&[100_000, 1], vec![0.1; 100_000]))
        .floats("epsilon", &Tensor::f32(&[], vec![1e-40]))
        .node("ReduceMean", "flat", "mean", &[ints("axes", &[1])])
        .node("LayerNormalization", "flat,scale", "normal", &[])
        .node("Add", "normal,epsilon", "raised", &[])
        .node("Log", "raised", "log", &[])
        .node("MatMul", "long,column", "sum", &[]);
    build(&place, &["mean", "normal", "log", "sum"].into_iter().fold(model, Model::output), "--trials 24");
    let levels = [121.0, 0.1, -7.3, 1e6 + 1.0, 3e-5];
    let flat = Tensor::f32(&[5, 121], levels.iter().flat_map(|&level| [level; 121]).collect());
    let outputs = run(&place, &[flat, Tensor::f32(&[1, 100_000], vec![1.1; 100_000])]);
    let [mean, normal, log, sum] = [0, 1, 2, 3].map(|n| outputs[n].as_f32().unwrap());
    assert_eq!(mean, levels);
    assert!(normal.iter().all(|&value| value == 0.0));
    assert!(log.iter().all(|value| (value + 92.103).abs() < 1e-2), "{}", log[0]);
    assert!((sum[0] / 11_000.0 - 1.0).abs() < 1e-4, "{}", sum[0]);
}
