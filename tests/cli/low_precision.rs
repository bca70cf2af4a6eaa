//! Quantized and 16-bit files, and `--precision`, through compiled libraries.

use crate::gpus::with_cuda;
use crate::numbers::{assert_as_interpreted, build};
use crate::onnx::{FLOAT16, Message, Model, assert_mentions, header, int, ints, open, random, relative_error};
use crate::support::Place;
use foresee::{DType, Isa, Tensor};

const UINT8: i64 = 2;
const INT8: i64 = 3;

/// Bytes from one end of their range to the other.
fn bytes(name: &str, format: i64, shape: &[i64]) -> Message {
    let bits: Vec<u8> = random(shape, 5).as_f32().unwrap().iter().map(|value| (value * 150.0) as i8 as u8).collect();
    header(name, format, shape).bytes(9, bits)
}

fn byte_input(shape: &[i64]) -> Tensor {
    let bytes =
        random(shape, 6).as_f32().unwrap().iter().map(|value| i64::from((value * 200.0 + 150.0) as u8)).collect();
    Tensor::i64(shape, bytes)
}

#[test]
fn integer_sums_are_exact_with_every_instruction_set() {
    // Signed and asymmetric weights, whole and partial words, and padding with a zero point that a run supplies.
    let model = Model::new(17)
        .typed_input("a", UINT8, "7 68")
        .typed_input("x", UINT8, "1 7 6 9")
        .typed_input("zero", UINT8, "");
    let model = model.initializer(bytes("b", INT8, &[68, 37])).initializer(bytes("w", UINT8, &[19, 7, 3, 3]));
    let model = (model.initializer(bytes("skew", UINT8, &[]))).node("MatMulInteger", "a,b,zero", "y", &[]).node(
        "ConvInteger",
        "x,w,zero,skew",
        "z",
        &[ints("pads", &[1; 4])],
    );
    let model = model.output("y").output("z");
    let inputs = [byte_input(&[7, 68]), byte_input(&[1, 7, 6, 9]), Tensor::i64(&[], vec![201])];
    let place = Place::new();
    let available = foresee_measure::host_isas();
    for isa in [Isa::Baseline, Isa::Avx2, Isa::Avx512, Isa::Neon] {
        if available.contains(&isa) {
            build(&place, &model, &format!("--trials 24 --isa {isa:?}").to_lowercase());
            assert_as_interpreted(&place, &inputs, 0.0);
        } else {
            eprintln!("not run: this processor has no {isa}");
        }
    }
    let place = with_cuda(&[]);
    build(&place, &model, "--trials 0 --target cuda");
    assert_as_interpreted(&place, &inputs, 0.0);
}

/// A pointwise and a depthwise convolution with a residual, and then a strided one. Every scale is a power of two, so
/// no rounding depends on a schedule.
fn qdq_block() -> Model {
    let scale = |power: i32| Tensor::f32(&[], vec![2f32.powi(power)]);
    let model = Model::new(17).input("x", "1 24 9 9").floats("coarse", &scale(-5)).floats("fine", &scale(-9));
    let model = model.initializer(header("zero", INT8, &[]).ints(5, &[-3]));
    let weights = [("a", [24, 24, 1, 1]), ("b", [24, 1, 3, 3]), ("c", [20, 24, 3, 3])];
    let model = weights.iter().fold(model, |model, (name, shape)| {
        model.initializer(bytes(name, INT8, shape)).node(
            "DequantizeLinear",
            &format!("{name},fine"),
            &format!("w{name}"),
            &[],
        )
    });
    let recoded = |model: Model, name: &str| {
        let model = model.node("QuantizeLinear", &format!("{name},coarse,zero"), &format!("{name}8"), &[]);
        model.node("DequantizeLinear", &format!("{name}8,coarse,zero"), &format!("{name}32"), &[])
    };
    let model = recoded(model, "x").node("Conv", "x32,wa", "p", &[]);
    let model = recoded(model, "p").node("Conv", "p32,wb", "d", &[ints("pads", &[1; 4]), int("group", 24)]);
    let model = recoded(model, "d").node("Add", "d32,x32", "s", &[]).node("Relu", "s", "r", &[]);
    let model = recoded(model, "r").node("Conv", "r32,wc", "y", &[ints("pads", &[1; 4]), ints("strides", &[2, 2])]);
    recoded(model, "y").output("y32")
}

#[test]
fn a_qdq_block_keeps_its_activations_in_bytes() {
    let network = qdq_block().open();
    assert!(network.notices.is_empty(), "no port is narrow: {:?}", network.notices);
    let (_, inner) = network.calls.split_last().unwrap();
    let written: Vec<DType> = inner.iter().map(|call| network.tensors[call.outputs[0].0].dtype).collect();
    assert!(written.len() <= 4 && written.iter().all(|&dtype| dtype == DType::U8), "{written:?}");
    let place = Place::new();
    build(&place, &qdq_block(), "--trials 40");
    assert_as_interpreted(&place, &[random(&[1, 24, 9, 9], 1)], 0.0);
}

#[test]
fn weights_of_4_and_16_bits_keep_their_size() {
    let halves = Tensor::collect(&[256, 70], DType::F16, random(&[256, 70], 2).scalars());
    let half =
        Model::new(17).input("x", "3 256").initializer(header("h", FLOAT16, &[256, 70]).bytes(9, halves.bytes()));
    let half = half.node("Cast", "h", "w", &[int("to", 1)]).node("MatMul", "x,w", "y", &[]);
    let attributes = [int("K", 256), int("N", 70), int("bits", 4), int("block_size", 64)];
    let nibbles = Model::new(17).input("x", "3 256").initializer(bytes("w", UINT8, &[70, 4, 32]));
    let nibbles =
        nibbles.floats("s", &random(&[70, 4], 3)).node("com.microsoft.MatMulNBits", "x,w,s", "y", &attributes);
    let place = Place::new();
    for model in [half.output("y"), nibbles.output("y")] {
        build(&place, &model, "--trials 16");
        assert_as_interpreted(&place, &[random(&[3, 256], 4)], 1e-4);
        assert!(place.read("out/model.weights").len() < 2 * place.read("model.onnx").len());
    }
}

#[test]
fn products_round_to_bfloat16_only_when_asked() {
    let place = Place::new();
    let model = Model::new(17)
        .input("x", "1 32 8 8")
        .floats("w", &random(&[48, 32, 3, 3], 1))
        .floats("v", &random(&[16, 40], 2));
    let model = model.node("Conv", "x,w", "c", &[ints("pads", &[1; 4]), ints("strides", &[2, 2])]);
    let model =
        model.list("rows", &[48, 16]).node("Reshape", "c,rows", "r", &[]).node("MatMul", "r,v", "y", &[]).output("y");
    build(&place, &model, "--trials 60 --precision bf16");
    let input = random(&[1, 32, 8, 8], 3);
    let exact = open(place.path("model.onnx"), &[]).unwrap().interpret(std::slice::from_ref(&input)).unwrap();
    let error =
        || relative_error(&crate::numbers::run(&place, std::slice::from_ref(&input))[0], exact[0].as_f32().unwrap());
    assert!(error() < 1e-2);
    // What the folder has learnt must not reach a library whose user did not ask for it.
    place.json("tune model.onnx --trials 0 --experience out -o plain");
    place.assert_computes("plain", "model.onnx");
    let keys = |flags: &str| {
        place.json(&format!("tasks model.onnx {flags}"))["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["key"].to_string())
            .collect::<Vec<_>>()
    };
    assert_ne!(keys(""), keys("--precision bf16"));
    assert_mentions(place.refusal("rewrite model.onnx --precision bf16 -o new.onnx"), &["--precision"]);
}
