//! Operators as tensor expressions. [`OPERATORS`] is the one list of what is supported.

mod activation;
mod arithmetic;
mod attention;
mod cache;
mod cast;
mod context;
mod contraction;
mod conv;
mod conv_transpose;
mod einsum;
mod element;
mod fused;
mod generate;
mod indexing;
mod matmul;
mod movement;
mod norm;
mod overlap_add;
mod pairs;
mod pool;
mod quantized;
mod recurrent;
mod reduce;
mod resize;
mod sample;
mod scan;
mod scatter;
mod shape;
mod slide;
mod window;
mod winograd;
mod words;

use std::ops::RangeInclusive;

use foresee_program::{BinaryOp, ReduceOp, UnaryOp};

use self::activation::GeluForm;
pub(crate) use self::cache::Growing;
pub(crate) use self::context::Context;
use self::context::{Lowering, Op};
use crate::error::{Lowered, refuse};
use crate::ir::Formula;
use crate::onnx::proto::NodeProto;

/// The versions of ONNX's standard operator set that can be read.
pub(crate) const OPSETS: RangeInclusive<i64> = 7..=29;

const OPERATORS: &[(&str, Lowering)] = &[
    ("Abs", arithmetic::abs),
    ("Acos", |op| arithmetic::unary(op, UnaryOp::Acos)),
    ("Acosh", |op| arithmetic::unary(op, UnaryOp::Acosh)),
    ("Add", arithmetic::add),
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
    ("ConvInteger", quantized::conv_integer),
    ("ConvTranspose", conv::conv_transpose),
    ("Cos", |op| arithmetic::unary(op, UnaryOp::Cos)),
    ("Cosh", |op| arithmetic::unary(op, UnaryOp::Cosh)),
    ("CumProd", |op| scan::cumulative(op, ReduceOp::Product)),
    ("CumSum", |op| scan::cumulative(op, ReduceOp::Sum)),
    ("DepthToSpace", shape::depth_to_space),
    ("DequantizeLinear", quantized::dequantize_linear),
    ("Div", arithmetic::divide),
    ("Dropout", shape::dropout),
    ("DynamicQuantizeLinear", quantized::dynamic_quantize_linear),
    ("Einsum", einsum::einsum),
    ("Elu", activation::by_name),
    ("Equal", |op| arithmetic::binary(op, BinaryOp::Eq)),
    ("Erf", arithmetic::erf),
    ("Exp", |op| arithmetic::unary(op, UnaryOp::Exp)),
    ("Expand", shape::expand),
    ("Expm1", |op| arithmetic::unary(op, UnaryOp::Expm1)),
    ("EyeLike", generate::eye_like),
    ("Flatten", shape::flatten),
    ("Floor", |op| arithmetic::unary(op, UnaryOp::Floor)),
    ("GRU", recurrent::gru),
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
    ("HardSigmoid", activation::by_name),
    ("HardSwish", activation::by_name),
    ("Hardmax", norm::hardmax),
    ("Identity", |op| op.input(0)),
    ("InstanceNormalization", norm::instance),
    ("IsInf", arithmetic::is_inf),
    ("IsNaN", |op| op.map(|[x]| x.clone().differs(x))),
    ("LRN", norm::local_response),
    ("LSTM", recurrent::lstm),
    ("LayerNormalization", norm::layer),
    ("LeakyRelu", activation::by_name),
    ("Less", |op| arithmetic::compare(op, BinaryOp::Lt, 0)),
    ("LessOrEqual", |op| arithmetic::compare(op, BinaryOp::Le, 0)),
    ("Log", |op| arithmetic::unary(op, UnaryOp::Log)),
    ("Log1p", |op| arithmetic::unary(op, UnaryOp::Log1p)),
    ("LogSoftmax", norm::log_softmax),
    ("LpNormalization", norm::lp),
    ("LpPool", pool::lp),
    ("MatMul", matmul::matmul),
    ("MatMulInteger", quantized::matmul_integer),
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
    ("QLinearConv", quantized::conv),
    ("QLinearMatMul", quantized::matmul),
    ("QuantizeLinear", quantized::quantize_linear),
    ("RMSNormalization", norm::root_mean_square),
    ("RNN", recurrent::rnn),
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
    ("Selu", activation::by_name),
    ("Shape", generate::shape),
    ("Shrink", activation::shrink),
    ("Sigmoid", activation::by_name),
    ("Sign", arithmetic::sign),
    ("SimplifiedLayerNormalization", norm::root_mean_square),
    ("Sin", |op| arithmetic::unary(op, UnaryOp::Sin)),
    ("Sinh", |op| arithmetic::unary(op, UnaryOp::Sinh)),
    ("Size", generate::size),
    ("Slice", shape::slice),
    ("Softmax", norm::softmax),
    ("Softplus", activation::by_name),
    ("Softsign", activation::by_name),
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
    ("ThresholdedRelu", activation::by_name),
    ("Tile", shape::tile),
    ("TopK", scan::top_k),
    ("Transpose", shape::transpose),
    ("Trilu", movement::trilu),
    ("Unsqueeze", shape::unsqueeze),
    ("Upsample", resize::upsample),
    ("Where", |op| op.map(|[condition, a, b]| condition.select(a, b))),
    ("Xor", |op| arithmetic::binary(op, BinaryOp::Ne)),
    ("com.microsoft.Attention", fused::attention),
    ("com.microsoft.BiasGelu", |op| fused::gelu(op, GeluForm::Exact)),
    ("com.microsoft.DequantizeLinear", quantized::dequantize_linear),
    ("com.microsoft.DynamicQuantizeMatMul", quantized::dynamic_matmul),
    ("com.microsoft.EmbedLayerNormalization", fused::embed_layer_norm),
    ("com.microsoft.FastGelu", |op| fused::gelu(op, GeluForm::Tanh)),
    ("com.microsoft.FusedConv", fused::conv),
    ("com.microsoft.FusedGemm", fused::gemm),
    ("com.microsoft.FusedMatMul", fused::matmul),
    ("com.microsoft.Gelu", |op| fused::gelu(op, GeluForm::Exact)),
    ("com.microsoft.GroupQueryAttention", fused::group_query_attention),
    ("com.microsoft.MatMulIntegerToFloat", quantized::matmul_to_float),
    ("com.microsoft.MatMulNBits", quantized::matmul_nbits),
    ("com.microsoft.MultiHeadAttention", fused::multi_head_attention),
    ("com.microsoft.QAttention", quantized::attention),
    ("com.microsoft.QEmbedLayerNormalization", quantized::embed_layer_norm),
    ("com.microsoft.QGemm", quantized::gemm),
    ("com.microsoft.QLinearAdd", |op| quantized::binary(op, BinaryOp::Add)),
    ("com.microsoft.QLinearAveragePool", |op| quantized::pool(op, pool::average)),
    ("com.microsoft.QLinearConcat", quantized::concat),
    ("com.microsoft.QLinearGlobalAveragePool", |op| quantized::pool(op, pool::global_average)),
    ("com.microsoft.QLinearLeakyRelu", |op| quantized::unary(op, |op| activation::named(op, "LeakyRelu"))),
    ("com.microsoft.QLinearMul", |op| quantized::binary(op, BinaryOp::Mul)),
    ("com.microsoft.QLinearSigmoid", |op| quantized::unary(op, |op| activation::named(op, "Sigmoid"))),
    ("com.microsoft.QLinearSoftmax", quantized::softmax),
    ("com.microsoft.QLinearWhere", quantized::choice),
    ("com.microsoft.QuantizeLinear", quantized::quantize_linear),
    ("com.microsoft.QuickGelu", fused::quick_gelu),
    ("com.microsoft.RotaryEmbedding", fused::rotary_embedding),
    ("com.microsoft.SkipLayerNormalization", fused::skip_layer_norm),
    ("com.microsoft.SkipSimplifiedLayerNormalization", fused::skip_root_mean_square),
    ("com.microsoft.TransposeMatMul", fused::matmul),
];

/// The operators that have a lowering. One of another domain than ONNX's stands after that domain and a dot.
pub fn operator_names() -> Vec<&'static str> {
    OPERATORS.iter().map(|(name, _)| *name).collect()
}

fn lowering(node: &NodeProto) -> Option<Lowering> {
    let operator = node.operator();
    OPERATORS.iter().find(|(name, _)| *name == operator).map(|(_, lowering)| *lowering)
}

pub(crate) fn supports(node: &NodeProto) -> bool {
    lowering(node).is_some()
}

/// Adds a node whose inputs are all in `context`.
pub(crate) fn lower(context: &mut Context, node: &NodeProto) -> Lowered<()> {
    let Some(lowering) = lowering(node) else { refuse!("the operator is not supported") };
    context.apply(node, lowering)
}
