//! A layer that is written alone has the key that it has inside a built-in network.

use super::attention::{Attention, Mask, Product};
use super::convolution::{Convolution, Expansion};
use super::dense::Dense;
use super::epilogue::{Activation, Epilogue, Join};
use super::layer::Layer;
use super::lowered;
use super::norm::{Norm, Statistic};
use super::pool::Pool;
use super::shape::Shape;
use super::softmax::Softmax;
use super::window::Window;
use crate::Network;

/// Each row is a core operator and a layer.
fn assert_in(name: &str, rows: &[(&str, &dyn Layer)]) {
    let network = Network::open(name, &Default::default()).unwrap();
    let is_missing = |&row: &usize| {
        let (core, layer) = rows[row];
        let key = lowered(layer, core).unwrap().tasks[0].key();
        network.tasks.iter().all(|task| task.key() != key)
    };
    let missing: Vec<usize> = (0..rows.len()).filter(is_missing).collect();
    assert!(missing.is_empty(), "{name} lacks the tasks of rows {missing:?}");
}

fn image(channels: i64, side: i64) -> Shape {
    Shape::map(1, channels, &[side, side])
}

fn only(activation: Activation) -> Epilogue {
    Epilogue { activation, join: None }
}

fn residual(activation: Activation) -> Epilogue {
    Epilogue { activation, join: Some(Join::AddBefore) }
}

fn conv(input: Shape, outputs: i64, kernel: i64, stride: i64, epilogue: Epilogue) -> Convolution {
    let window = Window::even(2, kernel, stride);
    Convolution { input, outputs, groups: 1, window, has_bias: true, epilogue, expansion: None }
}

fn dense(input: &[i64], outputs: i64, epilogue: Epilogue) -> Dense {
    Dense { input: Shape::rows(input), outputs, has_bias: true, epilogue }
}

#[test]
fn layers_have_the_keys_of_resnet18() {
    let rows: &[(&str, &dyn Layer)] = &[
        ("conv", &conv(image(64, 56), 64, 3, 1, only(Activation::Relu))),
        ("conv", &conv(image(64, 56), 64, 3, 1, residual(Activation::Relu))),
        ("conv", &conv(image(128, 28), 256, 3, 2, only(Activation::Relu))),
        ("conv", &conv(image(128, 28), 256, 1, 2, only(Activation::Identity))),
        ("pool", &Pool { input: image(64, 112), operator: "MaxPool", window: Some(Window::even(2, 3, 2)) }),
        ("pool", &Pool { input: image(512, 7), operator: "GlobalAveragePool", window: None }),
        ("dense", &dense(&[1, 1, 512], 1000, only(Activation::Identity))),
    ];
    assert_in("resnet18", rows);
}

#[test]
fn layers_have_the_keys_of_mobilenet_v2() {
    let depthwise = |channels, side, stride, inputs: Option<i64>| Convolution {
        groups: channels,
        expansion: inputs.map(|inputs| Expansion { inputs, activation: Activation::Relu6 }),
        ..conv(image(channels, side), channels, 3, stride, only(Activation::Relu6))
    };
    let rows: &[(&str, &dyn Layer)] = &[
        ("depthwise_conv", &depthwise(32, 112, 1, None)),
        ("depthwise_conv", &depthwise(96, 112, 2, Some(16))),
        ("depthwise_conv", &depthwise(384, 14, 1, Some(64))),
        ("conv", &conv(image(384, 14), 64, 1, 1, residual(Activation::Identity))),
        ("conv", &conv(image(320, 7), 1280, 1, 1, only(Activation::Relu6))),
    ];
    assert_in("mobilenet_v2", rows);
}

#[test]
fn layers_have_the_keys_of_bert_base() {
    let tokens = [1, 128, 768];
    let scores = [1, 12, 128, 128];
    let statistic = Statistic::Layer { epsilon: 1e-12 };
    let rows: &[(&str, &dyn Layer)] = &[
        ("dense", &dense(&tokens, 768, only(Activation::Identity))),
        ("dense", &dense(&tokens, 3072, only(Activation::ErfGelu))),
        ("dense", &dense(&[1, 128, 3072], 768, residual(Activation::Identity))),
        ("batch_matmul", &Attention { scores, depth: 64, product: Product::Scores(Some(Mask::Square)) }),
        ("batch_matmul", &Attention { scores, depth: 64, product: Product::Mix }),
        ("softmax", &Softmax { input: Shape::rows(&scores), operator: "Softmax" }),
        ("norm", &Norm { input: Shape::rows(&tokens), statistic, activation: Activation::Identity }),
    ];
    assert_in("bert_base", rows);
}
