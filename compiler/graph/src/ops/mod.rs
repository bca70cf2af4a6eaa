//! Operators as tensor expressions. [`OPERATORS`] is the one list of what is supported.

mod activation;
mod arithmetic;
mod attention;
mod cast;
mod context;
mod conv;
mod conv_transpose;
mod einsum;
mod element;
mod generate;
mod indexing;
mod matmul;
mod movement;
mod norm;
mod overlap_add;
mod pool;
mod reduce;
mod resize;
mod sample;
mod scan;
mod scatter;
mod shape;
mod slide;
mod window;
mod winograd;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foresee_program::{BinaryOp, ReduceOp, UnaryOp};

pub(crate) use self::context::Context;
use self::context::{Lowering, Op};
use crate::GraphError;
use crate::error::{Lowered, refuse};
use crate::ir::Formula;
use crate::onnx::proto::NodeProto;

/// The versions of ONNX's standard operator set that can be read.
pub(crate) const OPSETS: RangeInclusive<i64> = 7..=29;

const OPERATORS: &[(&str, Lowering)] = &[
    ("Abs", arithmetic::abs),
    ("Acos", |op| arithmetic::unary(op, UnaryOp::Acos)),
    ("Acosh", |op| arithmetic::unary(op, UnaryOp::Acosh)),
    ("Add", |op| arithmetic::binary(op, BinaryOp::Add)),
    ("And", |op| arithmetic::binary(op, BinaryOp::And)),
    ("ArgMax", |op| reduce::arg_extreme(op, ReduceOp::Max)),
    ("ArgMin", |op| reduce::arg_extreme(op, ReduceOp::Min)),
    ("Asin", |op| arithmetic::unary(op, UnaryOp::Asin)),
    ("Asinh", |op| arithmetic::unary(op, UnaryOp::Asinh)),
    ("Atan", |op| arithmetic::unary(op, UnaryOp::Atan)),
    ("Atanh", |op| arithmetic::unary(op, UnaryOp::Atanh)),
    ("Attention", attention::attention),
    ("AveragePool", pool::average),
    ("BatchNormalization", norm::batch),
    ("Cast", cast::cast),
    ("CastLike", cast::cast_like),
    ("Ceil", |op| arithmetic::unary(op, UnaryOp::Ceil)),
    ("Celu", activation::celu),
    ("CenterCropPad", movement::center_crop_pad),
    ("Clip", activation::clip),
    ("Concat", movement::concat),
    ("Constant", generate::constant),
    ("ConstantOfShape", generate::constant_of_shape),
    ("Conv", conv::conv),
    ("ConvTranspose", conv::conv_transpose),
    ("Cos", |op| arithmetic::unary(op, UnaryOp::Cos)),
    ("Cosh", |op| arithmetic::unary(op, UnaryOp::Cosh)),
    ("CumProd", |op| scan::cumulative(op, ReduceOp::Product)),
    ("CumSum", |op| scan::cumulative(op, ReduceOp::Sum)),
    ("DepthToSpace", shape::depth_to_space),
    ("Div", arithmetic::divide),
    ("Dropout", shape::dropout),
    ("Einsum", einsum::einsum),
    ("Elu", activation::elu),
    ("Equal", |op| arithmetic::binary(op, BinaryOp::Eq)),
    ("Erf", arithmetic::erf),
    ("Exp", |op| arithmetic::unary(op, UnaryOp::Exp)),
    ("Expand", shape::expand),
    ("Expm1", |op| arithmetic::unary(op, UnaryOp::Expm1)),
    ("EyeLike", generate::eye_like),
    ("Flatten", shape::flatten),
    ("Floor", |op| arithmetic::unary(op, UnaryOp::Floor)),
    ("Gather", indexing::gather),
    ("GatherElements", indexing::gather_elements),
    ("GatherND", indexing::gather_nd),
    ("GeGLU", |op| activation::gated(op, activation::gelu)),
    ("Gelu", activation::gelu),
    ("Gemm", matmul::gemm),
    ("GlobalAveragePool", pool::global_average),
    ("GlobalLpPool", pool::global_lp),
    ("GlobalMaxPool", pool::global_max),
    ("Greater", |op| arithmetic::compare(op, BinaryOp::Lt, 1)),
    ("GreaterOrEqual", |op| arithmetic::compare(op, BinaryOp::Le, 1)),
    ("GridSample", sample::grid_sample),
    ("GroupNormalization", norm::group),
    ("HardSigmoid", activation::hard_sigmoid),
    ("HardSwish", |op| op.map(|[x]| &x * (&x * (1.0 / 6.0) + 0.5).max(0.0).min(1.0))),
    ("Hardmax", norm::hardmax),
    ("Identity", |op| op.input(0)),
    ("InstanceNormalization", norm::instance),
    ("IsInf", arithmetic::is_inf),
    ("IsNaN", |op| op.map(|[x]| x.clone().differs(x))),
    ("LRN", norm::local_response),
    ("LayerNormalization", norm::layer),
    ("LeakyRelu", activation::leaky_relu),
    ("Less", |op| arithmetic::compare(op, BinaryOp::Lt, 0)),
    ("LessOrEqual", |op| arithmetic::compare(op, BinaryOp::Le, 0)),
    ("Log", |op| arithmetic::unary(op, UnaryOp::Log)),
    ("Log1p", |op| arithmetic::unary(op, UnaryOp::Log1p)),
    ("LogSoftmax", norm::log_softmax),
    ("LpNormalization", norm::lp),
    ("LpPool", pool::lp),
    ("MatMul", matmul::matmul),
    ("Max", |op| arithmetic::extreme(op, BinaryOp::Max)),
    ("MaxPool", pool::max),
    ("Mean", arithmetic::mean),
    ("MeanVarianceNormalization", norm::mean_variance),
    ("Min", |op| arithmetic::extreme(op, BinaryOp::Min)),
    ("Mish", |op| op.map(|[x]| &x * activation::softplus(&x).unary(UnaryOp::Tanh))),
    ("Mod", arithmetic::modulo),
    ("Mul", |op| arithmetic::binary(op, BinaryOp::Mul)),
    ("Neg", |op| arithmetic::unary(op, UnaryOp::Neg)),
    ("Not", |op| arithmetic::unary(op, UnaryOp::Not)),
    ("OneHot", indexing::one_hot),
    ("Or", |op| arithmetic::binary(op, BinaryOp::Or)),
    ("PRelu", activation::prelu),
    ("Pad", movement::pad),
    ("Pow", arithmetic::pow),
    ("RMSNormalization", norm::root_mean_square),
    ("Range", generate::range),
    ("Reciprocal", |op| op.map(|[x]| Formula::from(1.0) / x)),
    ("ReduceL1", reduce::l1),
    ("ReduceL2", reduce::l2),
    ("ReduceLogSum", reduce::log_sum),
    ("ReduceLogSumExp", reduce::log_sum_exp),
    ("ReduceMax", |op| reduce::extreme(op, ReduceOp::Max)),
    ("ReduceMean", reduce::mean),
    ("ReduceMin", |op| reduce::extreme(op, ReduceOp::Min)),
    ("ReduceProd", |op| reduce::plain(op, ReduceOp::Product)),
    ("ReduceSum", |op| reduce::plain(op, ReduceOp::Sum)),
    ("ReduceSumSquare", reduce::sum_square),
    ("Relu", activation::relu),
    ("Reshape", shape::reshape),
    ("Resize", resize::resize),
    ("ReverseSequence", indexing::reverse_sequence),
    ("RotaryEmbedding", attention::rotary_embedding),
    ("Round", |op| arithmetic::unary(op, UnaryOp::Round)),
    ("Scatter", scatter::elements),
    ("ScatterElements", scatter::elements),
    ("ScatterND", scatter::nd),
    ("Selu", activation::selu),
    ("Shape", generate::shape),
    ("Shrink", activation::shrink),
    ("Sigmoid", |op| op.map(|[x]| activation::sigmoid(x))),
    ("Sign", arithmetic::sign),
    ("Sin", |op| arithmetic::unary(op, UnaryOp::Sin)),
    ("Sinh", |op| arithmetic::unary(op, UnaryOp::Sinh)),
    ("Size", generate::size),
    ("Slice", shape::slice),
    ("Softmax", norm::softmax),
    ("Softplus", |op| op.map(|[x]| activation::softplus(&x))),
    ("Softsign", |op| op.map(|[x]| &x / (x.clone().unary(UnaryOp::Abs) + 1.0))),
    ("SpaceToDepth", shape::space_to_depth),
    ("Split", shape::split),
    ("Sqrt", |op| arithmetic::unary(op, UnaryOp::Sqrt)),
    ("Squeeze", shape::squeeze),
    ("Sub", |op| arithmetic::binary(op, BinaryOp::Sub)),
    ("Sum", |op| arithmetic::variadic(op, BinaryOp::Add)),
    ("SwiGLU", |op| activation::gated(op, activation::swish)),
    ("Swish", activation::swish),
    ("Tan", |op| arithmetic::unary(op, UnaryOp::Tan)),
    ("Tanh", |op| arithmetic::unary(op, UnaryOp::Tanh)),
    ("ThresholdedRelu", activation::thresholded_relu),
    ("Tile", shape::tile),
    ("TopK", scan::top_k),
    ("Transpose", shape::transpose),
    ("Trilu", movement::trilu),
    ("Unsqueeze", shape::unsqueeze),
    ("Upsample", resize::upsample),
    ("Where", |op| op.map(|[condition, a, b]| condition.select(a, b))),
    ("Xor", |op| arithmetic::binary(op, BinaryOp::Ne)),
];

/// The ONNX operators that can be imported, in alphabetical order.
pub fn operator_names() -> Vec<&'static str> {
    OPERATORS.iter().map(|(name, _)| *name).collect()
}

pub(crate) fn is_standard(domain: &str) -> bool {
    domain.is_empty() || domain == "ai.onnx"
}

fn lowering(node: &NodeProto) -> Option<Lowering> {
    let entry = OPERATORS.iter().find(|(name, _)| *name == node.op_type && is_standard(&node.domain));
    entry.map(|(_, lowering)| *lowering)
}

/// Lists every operator without a lowering, so that a user learns of them all in one try.
pub(crate) fn check_support(network: &str, nodes: &[NodeProto]) -> Result<(), GraphError> {
    let mut counts = BTreeMap::new();
    for node in nodes.iter().filter(|node| lowering(node).is_none()) {
        let domain = if is_standard(&node.domain) { String::new() } else { format!("{}.", node.domain) };
        *counts.entry(domain + &node.op_type).or_insert(0) += 1;
    }
    if counts.is_empty() {
        return Ok(());
    }
    let mut advice = String::new();
    let quantized = ["Quantize", "quantize", "QLinear", "Integer", "NBits", "QGemm"];
    if counts.keys().any(|name| quantized.iter().any(|mark| name.contains(mark))) {
        advice += "; this is a quantized model, so export the float32 one instead";
    }
    if ["If", "Loop", "Scan"].iter().any(|name| counts.contains_key(*name)) {
        advice += "; control flow cannot be compiled, so export a trace with fixed shapes instead";
    }
    let operators = counts.into_iter().map(|(name, n)| if n == 1 { name } else { format!("{name} ({n} nodes)") });
    Err(GraphError::Unsupported { network: network.to_owned(), operators: operators.collect(), advice })
}

/// Adds a node whose inputs are all in `context`.
pub(crate) fn lower<'m>(context: &mut Context<'m>, node: &'m NodeProto) -> Lowered<()> {
    let Some(lowering) = lowering(node) else { refuse!("the operator is not supported") };
    context.apply(node, lowering)
}
