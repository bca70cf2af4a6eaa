"""What ONNX Runtime and a float64 evaluation give.

Each node runs alone in ONNX Runtime, with optimizations off, and in ONNX's Python reference with float64 for all
floats. Each of the two has faults of its own, so a node is used only if they roughly agree. Where one of them
cannot run a node, the other stands for both.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.defs import OpSchema
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_state
from runners import Array

from differential.exclusions import Excluded, blends, check_graph, check_node
from differential.graph import BFLOAT16, HALVES, DType, Graph, Node, Sample, Value, is_float, model_of, port
from differential.schemas import is_runtimes_own, schema_of

RUNTIME_OPSET = 28
"""The last opset that ONNX Runtime reads."""

RUNTIME_DECIDES = {
    # Foresee promises ONNX Runtime's sizes and coordinates, from which the reference departs.
    *"AveragePool ConvTranspose LpPool MaxPool Range Resize Upsample".split(),
    # The reference lacks most of their attributes.
    *"GRU LSTM RNN".split(),
}
ROWS_BEFORE_OPSET_13 = {"Hardmax", "LogSoftmax", "Softmax"}
"""The reference knows only the later meaning of their axis."""

RUNTIME_ERRORS = (
    runtime_state.Fail,
    runtime_state.InvalidArgument,
    runtime_state.InvalidGraph,
    runtime_state.RuntimeException,
)

onnxruntime.set_default_logger_severity(4)

Arguments = Sequence[Array | None]


def formal(parameters: Sequence[OpSchema.FormalParameter], position: int) -> OpSchema.FormalParameter:
    """The last parameter may be variadic."""
    return parameters[min(position, len(parameters) - 1)]


def allows(parameter: OpSchema.FormalParameter, dtype: DType) -> bool:
    name = {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)
    return f"tensor({name})" in parameter.types


def held(array: Array) -> Array:
    """The array in the type that it is computed in."""
    return array.astype(np.float32) if array.dtype in HALVES else array


def in_float64(array: Array) -> Array:
    return array.astype(np.float64) if is_float(array.dtype) else array


def source(array: Array) -> Value:
    return Value(array.dtype, held(array), in_float64(array))


def alone(node: Node, opset: int, arguments: Arguments) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """A model of one node, and its inputs."""
    names = tuple("" if array is None else f"in{k}" for k, array in enumerate(arguments))
    feeds = {name: array for name, array in zip(names, arguments, strict=True) if array is not None}
    graph = helper.make_graph(
        [Node(node.op, names, node.outputs, node.attributes).proto()],
        "node",
        [port(name, array.dtype, array.shape) for name, array in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.outputs],
    )
    return model_of(graph, opset), feeds


@lru_cache(maxsize=32)
def session_of(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def uses_bfloat16(node: Node, arguments: Arguments) -> bool:
    tensors = [*arguments, node.attributes.get("value")]
    is_named = onnx.TensorProto.BFLOAT16 in (node.attributes.get("to"), node.attributes.get("dtype"))
    return is_named or any(isinstance(tensor, np.ndarray) and tensor.dtype == BFLOAT16 for tensor in tensors)


def by_runtime(node: Node, opset: int, arguments: Arguments) -> list[Array] | None:
    """ONNX Runtime's results, or None if it has no kernel for this version and these types."""
    if uses_bfloat16(node, arguments):
        # Its Python interface has no arrays of this type.
        return None
    model, feeds = alone(node, min(opset, RUNTIME_OPSET), arguments)
    try:
        return [held(result) for result in session_of(model.SerializeToString()).run(None, feeds)]
    except runtime_state.NotImplemented:
        picks = node.op in ("Resize", "Upsample") and not blends(node.attributes)
        return nearest_pixels(node, opset, arguments) if picks else None
    except RUNTIME_ERRORS as error:
        if schema_of(node.op, opset).since_version > RUNTIME_OPSET:
            return None
        raise Excluded("ONNX Runtime refuses the node") from error


def nearest_pixels(node: Node, opset: int, arguments: Arguments) -> list[Array] | None:
    """Resizes any type by the pixels that ONNX Runtime picks from an image of their positions."""
    image = arguments[0]
    if image is None or image.dtype == np.float32:
        return None
    # The positions start above any value that is drawn for extrapolation.
    first = 1000
    positions = np.arange(first, first + image.size, dtype=np.float32).reshape(image.shape)
    (picked,) = by_runtime(node, opset, [positions, *arguments[1:]]) or []
    pixels = image.take(picked.astype(np.int64) - first, mode="clip")
    return [np.where(picked < first, picked.astype(image.dtype), pixels)]


class Erf(OpRun):
    """Takes the place of the reference's, which rounds to float32."""

    def _run(self, x: Array) -> tuple[Array]:
        return (np.vectorize(math.erf, otypes=[np.float64])(x).astype(x.dtype),)


class LRN(OpRun):
    """Takes the place of the reference's, which takes the batch for the channels."""

    def _run(self, x: Array, alpha: float, beta: float, bias: float, size: int) -> tuple[Array]:
        windows = [x[:, max(0, c - (size - 1) // 2) : c + size // 2 + 1] for c in range(x.shape[1])]
        squares = np.stack([np.square(window).sum(axis=1) for window in windows], axis=1)
        return (x / (bias + float(alpha) / size * squares) ** beta,)


def by_reference(node: Node, opset: int, arguments: Arguments) -> list[Array] | None:
    """The results of ONNX's reference in float64, or None if it cannot run the node."""
    if is_runtimes_own(node.op):
        return None
    parameters = schema_of(node.op, opset).inputs
    widened = [
        in_float64(array) if array is not None and is_data(node, parameters, k) else array
        for k, array in enumerate(arguments)
    ]
    # Before opset 14, the reference runs a batch norm in training mode.
    model, feeds = alone(node, max(opset, 14) if node.op == "BatchNormalization" else opset, widened)
    try:
        return [
            in_float64(np.asarray(result)) for result in ReferenceEvaluator(model, new_ops=[Erf, LRN]).run(None, feeds)
        ]
    except Exception:  # It has no error type of its own.
        return None


def is_data(node: Node, parameters: Sequence[OpSchema.FormalParameter], position: int) -> bool:
    """Whether an input may be given in a wider float type without a change of meaning."""
    return (node.op, position) != ("CastLike", 1) and allows(formal(parameters, position), np.dtype(np.float64))


def arguments_of(node: Node, opset: int, inputs: Sequence[Value | None], precise: bool) -> list[Array | None]:
    parameters = schema_of(node.op, opset).inputs
    arguments: list[Array | None] = []
    for position, value in enumerate(inputs):
        if value is None:
            arguments.append(None)
        elif is_data(node, parameters, position):
            arguments.append(value.precise if precise else value.plain)
        elif value.dtype in HALVES and node.op != "CastLike":
            # An operator that takes no float64 is still computed in float32.
            arguments.append(value.plain)
        else:
            arguments.append(value.plain.astype(value.dtype))
    return arguments


def output_types(node: Node, opset: int, inputs: Sequence[Value | None]) -> list[DType | None]:
    """Each output's type in the file, where an input or an attribute decides it."""
    schema = schema_of(node.op, opset)
    bound: dict[str, DType] = {}
    for position, value in enumerate(inputs):
        parameter = formal(schema.inputs, position)
        if value is None:
            continue
        if not allows(parameter, value.dtype) or bound.setdefault(parameter.type_str, value.dtype) != value.dtype:
            raise Excluded("the operator does not take these types")
    first = schema.outputs[0]
    if code := node.attributes.get("to", node.attributes.get("dtype")):
        bound[first.type_str] = helper.tensor_dtype_to_np_dtype(code)
    elif isinstance(tensor := node.attributes.get("value"), np.ndarray):
        bound[first.type_str] = tensor.dtype
    elif node.op == "EyeLike":
        bound[first.type_str] = bound["T1"]
    if first.type_str in bound and not allows(first, bound[first.type_str]):
        raise Excluded("the operator does not take these types")
    return [bound.get(formal(schema.outputs, position).type_str) for position in range(len(node.outputs))]


def roughly_equal(plain: Sequence[Array], precise: Sequence[Array]) -> bool:
    def agree(a: Array, b: Array) -> bool:
        if a.shape != b.shape:
            return False
        if not is_float(a.dtype):
            return bool((a == b).all())
        return bool(np.allclose(a, b.astype(a.dtype), rtol=1e-2, atol=1e-3, equal_nan=True))

    return len(plain) == len(precise) and all(map(agree, plain, precise))


def in_float32(node: Node, opset: int, arguments: Arguments) -> list[Array] | None:
    """ONNX Runtime's results for float32 in place of the first input's type, for which it has no kernel."""
    if not arguments or arguments[0] is None:
        return None
    dtype = arguments[0].dtype
    if dtype != np.float64 and node.op not in RUNTIME_DECIDES:
        return None
    parameters = schema_of(node.op, opset).inputs
    narrowed = [
        array.astype(np.float32)
        if array is not None and array.dtype == dtype and is_data(node, parameters, k)
        else array
        for k, array in enumerate(arguments)
    ]
    return by_runtime(node, opset, narrowed)


def typed(dtype: DType | None, plain: Array, precise: Array) -> Value:
    # The floats that no input decides, such as a layer norm's statistics, are float32.
    dtype = dtype or (np.dtype(np.float32) if is_float(plain.dtype) else plain.dtype)
    if not is_float(dtype):
        return Value(dtype, plain.astype(dtype), precise.astype(dtype))
    return Value(dtype, plain.astype(np.float32 if dtype in HALVES else dtype), precise.astype(np.float64))


def evaluate_node(node: Node, opset: int, inputs: Sequence[Value | None]) -> list[Value]:
    """The node's outputs. Raises Excluded if they are in doubt."""
    dtypes = output_types(node, opset, inputs)
    arguments = arguments_of(node, opset, inputs, precise=False)
    check_node(node, [array for array in arguments if array is not None])
    plain = by_runtime(node, opset, arguments)
    precise = by_reference(node, opset, arguments_of(node, opset, inputs, precise=True))
    runtime_decides = node.op in RUNTIME_DECIDES or (node.op in ROWS_BEFORE_OPSET_13 and opset < 13)
    if plain is None:
        if precise is None:
            raise Excluded("neither ONNX Runtime nor the reference runs the node")
        witness = in_float32(node, opset, arguments)
        if witness is None and runtime_decides:
            raise Excluded("ONNX Runtime has no kernel for the node")
        if witness is not None and not roughly_equal(witness, precise):
            raise Excluded("ONNX Runtime and the reference disagree")
        plain = precise
    elif precise is None or not roughly_equal(plain, precise):
        if precise is not None and not runtime_decides:
            raise Excluded("ONNX Runtime and the reference disagree")
        precise = plain
    if any(result.size == 0 for result in plain):
        raise Excluded("a result with no elements leaves the next draws nothing to work on")
    return list(map(typed, dtypes, plain, precise))


def evaluate(graph: Graph) -> Sample:
    """The graph with all its values. Raises Excluded if they are in doubt."""
    values = {name: source(array) for name, array in graph.sources.items()}
    for node in graph.nodes:
        results = evaluate_node(node, graph.opset, [values.get(name) for name in node.inputs])
        values.update(zip(node.outputs, results, strict=True))
    sample = Sample(graph, values)
    check_graph(sample)
    return sample
