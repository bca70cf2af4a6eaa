"""The nodes that have no one right result, and why. They are left out of the graphs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper
from runners import Array

from differential.graph import Node, Sample

RECURRENT = {"GRU", "LSTM", "RNN"}
FUSED_PRODUCTS = {
    *(f"com.microsoft.{kind}Attention" for kind in ("", "GroupQuery", "MultiHead")),
    *(f"com.microsoft.{name}" for name in ("FusedConv", "FusedGemm", "FusedMatMul", "TransposeMatMul")),
}
FUSED_NORMS = {
    "SimplifiedLayerNormalization",
    *(f"com.microsoft.{kind}LayerNormalization" for kind in ("Embed", "Skip", "SkipSimplified")),
}
FUSED_ACTIVATIONS = {f"com.microsoft.{kind}Gelu" for kind in ("", "Bias", "Fast", "Quick")}
PRODUCTS = {"Attention", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", *RECURRENT, *FUSED_PRODUCTS}
BLENDS = {"GridSample", "Resize", "Upsample"}
SCATTERS = {"Scatter", "ScatterElements", "ScatterND"}
SUMS = {
    *PRODUCTS,
    *BLENDS,
    *FUSED_NORMS,
    "com.microsoft.RotaryEmbedding",
    *"AveragePool GlobalAveragePool GlobalLpPool LpPool CumSum Mean Sum RotaryEmbedding ScatterElements".split(),
    *"ScatterND ReduceL1 ReduceL2 ReduceLogSum ReduceMean ReduceSum ReduceSumSquare LRN LpNormalization".split(),
    *(f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer", "MeanVariance", "RMS")),
}
"""The operators that add several terms, in an order that ONNX leaves open."""


class Excluded(Exception):
    """A node or a graph cannot be judged. The argument is the reason."""


Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Exclusion:
    operators: Collection[str]
    applies: Callable[[Sequence[Array], Attributes], bool]
    """It is given the inputs that are present, and the attributes."""
    reason: str


def floats(arrays: Sequence[Array]) -> list[Array]:
    return [array for array in arrays if array.dtype.kind == "f"]


def has_nan(arrays: Sequence[Array], _: Attributes) -> bool:
    return any(np.isnan(array).any() for array in floats(arrays))


def has_non_finite(arrays: Sequence[Array], _: Attributes) -> bool:
    return any(not np.isfinite(array).all() for array in floats(arrays))


def has_huge(arrays: Sequence[Array], _: Attributes) -> bool:
    # Below this power of the greatest float, a few thousand squares can be added.
    return any((np.isfinite(x) & (np.abs(x) > np.finfo(x.dtype).max ** 0.4)).any() for x in floats(arrays))


def product_may_leave_range(arrays: Sequence[Array], _: Attributes) -> bool:
    for array in floats(arrays):
        exponents = np.log2(np.abs(array[np.isfinite(array) & (array != 0)]))
        if max(exponents[exponents > 0].sum(), -exponents[exponents < 0].sum()) > -np.finfo(array.dtype).minexp:
            return True
    return False


def bad_integer_division(arrays: Sequence[Array], _: Attributes) -> bool:
    a, b = arrays
    if a.dtype.kind == "f":
        return False
    return bool((b == 0).any() or (a.dtype.kind == "i" and ((a == np.iinfo(a.dtype).min) & (b == -1)).any()))


def fits(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether floats, cut to whole numbers, are within an integer type."""
    whole = np.trunc(array.astype(np.float64))
    return bool(((whole >= np.iinfo(dtype).min) & (whole < float(np.iinfo(dtype).max + 1))).all())


def bad_cast(arrays: Sequence[Array], attributes: Attributes) -> bool:
    target = helper.tensor_dtype_to_np_dtype(attributes["to"]) if "to" in attributes else arrays[1].dtype
    return arrays[0].dtype.kind == "f" and target.kind in "iu" and not fits(arrays[0], target)


def bad_integer_power(arrays: Sequence[Array], _: Attributes) -> bool:
    base, exponent = arrays
    if base.dtype.kind == "f":
        return False
    return not fits(base.astype(np.float64) ** exponent.astype(np.float64), base.dtype)


def bad_integer_total(arrays: Sequence[Array], _: Attributes) -> bool:
    return arrays[0].dtype.kind in "iu" and not fits(np.square(arrays[0].astype(np.float64)).sum(), arrays[0].dtype)


def beyond_float32(array: Array | None) -> bool:
    return array is not None and array.dtype.kind in "iu" and bool((np.abs(array.astype(np.float64)) > 2**24).any())


def large_integers(arrays: Sequence[Array], _: Attributes) -> bool:
    if arrays[0].dtype.kind == "f":
        return False
    # No sum of products, with its bias, exceeds the sum of all squares.
    bound = sum(np.square(array.astype(np.float64)).sum() for array in arrays)
    return bool(bound > min(np.iinfo(arrays[0].dtype).max, 2**53))


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis, with explicit padding."""

    extent: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def room(self) -> int:
        return self.before + self.extent + self.after - (self.kernel - 1) * self.dilation - 1

    def misses_the_input(self, ceil_mode: bool) -> bool:
        """Whether some window holds only padding."""
        last = min(self.room + ceil_mode * (self.stride - 1), self.before + self.extent - 1)
        taps = np.arange(0, last + 1, self.stride)[:, None] + np.arange(self.kernel) * self.dilation - self.before
        return not ((taps >= 0) & (taps < self.extent)).any(axis=1).all()


def slides(arrays: Sequence[Array], attributes: Attributes) -> list[Slide]:
    """Empty if the padding is automatic, since that makes every window fit."""
    if attributes.get("auto_pad", "").startswith("SAME"):
        return []
    extents = arrays[0].shape[2:]
    rank = len(extents)
    kernel = attributes.get("kernel_shape") or arrays[1].shape[2:]
    strides = attributes.get("strides", [1] * rank)
    dilations = attributes.get("dilations", [1] * rank)
    pads = attributes.get("pads", [0] * 2 * rank)
    return list(map(Slide, extents, kernel, strides, dilations, pads[:rank], pads[rank:]))


def window_too_long(arrays: Sequence[Array], attributes: Attributes) -> bool:
    ceil_mode = attributes.get("ceil_mode", 0)
    return any(slide.room + ceil_mode * (slide.stride - 1) < 0 for slide in slides(arrays, attributes))


def window_of_padding(arrays: Sequence[Array], attributes: Attributes) -> bool:
    return any(slide.misses_the_input(attributes.get("ceil_mode", 0)) for slide in slides(arrays, attributes))


def repeats_an_index(node: Node, arrays: Sequence[Array]) -> bool:
    data, indices, _ = arrays
    if node.op == "ScatterND":
        targets = indices.reshape(-1, indices.shape[-1]) % data.shape[: indices.shape[-1]]
        return len(np.unique(targets, axis=0)) < len(targets)
    axis = node.attributes.get("axis", 0)
    return bool((np.diff(np.sort(indices % data.shape[axis], axis), axis=axis) == 0).any())


def blends(attributes: Attributes) -> bool:
    return bool(attributes.get("mode", "nearest") != "nearest")


EXCLUSIONS = [
    Exclusion(
        {"Div", "Mod"},
        bad_integer_division,
        "an integer divided by zero, or the least one divided by -1, is undefined",
    ),
    Exclusion({"Cast", "CastLike"}, bad_cast, "a cast of NaN, or of a float out of an integer's range, is undefined"),
    Exclusion({"Pow"}, bad_integer_power, "ONNX Runtime casts an integer power from float64, so it must be in range"),
    Exclusion(
        {"ReduceL2", "ReduceLogSum", "ReduceMean"},
        bad_integer_total,
        "ONNX does not say in which type integers are summed before a root, a logarithm or a division",
    ),
    Exclusion(
        {"ReduceLogSum"},
        lambda arrays, _: arrays[0].dtype.kind in "iu" and bool((arrays[0] <= 0).any()),
        "a sum that is not positive has no logarithm among the integers",
    ),
    Exclusion(
        {"ReduceLogSumExp"},
        lambda arrays, _: arrays[0].dtype.kind in "iu",
        "ONNX does not say whether the exponentials of integers are cut to whole numbers, as ONNX Runtime cuts them",
    ),
    Exclusion(
        {"ArgMax", "ArgMin", "GlobalMaxPool", "Hardmax", "MaxPool", "ReduceMax", "ReduceMin", "TopK"},
        has_nan,
        "ONNX gives NaN no place in an order, and ONNX Runtime's result depends on where it lies",
    ),
    Exclusion(
        SCATTERS,
        lambda arrays, attributes: attributes.get("reduction") in ("max", "min") and has_nan(arrays, attributes),
        "ONNX gives NaN no place in an order, and ONNX Runtime's result depends on where it lies",
    ),
    Exclusion({"Clip"}, lambda arrays, attributes: has_nan(arrays[1:], attributes), "a bound of NaN is undefined"),
    Exclusion(
        {"Shrink"},
        lambda arrays, attributes: arrays[0] is not None and arrays[0].dtype == np.float64,
        "ONNX Runtime shrinks float64 in float32, which loses its last digits",
    ),
    Exclusion({"Gemm"}, large_integers, "alpha and beta are floats, so the reference passes integers through float64"),
    Exclusion(
        {"Resize", "Upsample"},
        lambda arrays, attributes: blends(attributes) and beyond_float32(arrays[0]),
        "ONNX Runtime and the reference blend integers in float32, which loses their last digits",
    ),
    Exclusion(
        {"AveragePool", "Conv", "LpPool", "MaxPool"},
        window_too_long,
        "a window longer than the padded input has no place in ONNX and PyTorch, and one in ONNX Runtime",
    ),
    Exclusion({"AveragePool", "MaxPool"}, window_of_padding, "the mean or the maximum of no elements is undefined"),
    Exclusion(SUMS, has_huge, "a sum of huge terms overflows in one order and not in another"),
    Exclusion(
        {"CumProd", "ReduceProd"},
        product_may_leave_range,
        "a long product overflows or underflows in one order and not in another",
    ),
    Exclusion(
        {"Conv", "ConvTranspose"},
        lambda arrays, attributes: has_non_finite(arrays[1:2], attributes),
        "ONNX does not say whether a weight that is not finite is multiplied by the padding",
    ),
    Exclusion(
        {"Resize", "Upsample"},
        lambda arrays, attributes: blends(attributes) and has_non_finite(arrays, attributes),
        "ONNX does not say whether a pixel that is not finite is multiplied by a weight of zero",
    ),
    Exclusion(
        {"GridSample"},
        has_non_finite,
        "ONNX does not say whether a pixel that is not finite is multiplied by a weight of zero",
    ),
    Exclusion(
        {"Attention", "Einsum"},
        lambda arrays, attributes: has_non_finite([*arrays[:3], *arrays[4:6]], attributes),
        "ONNX does not say how sums, products and masks are grouped, which decides between infinity and NaN",
    ),
    Exclusion(
        RECURRENT | FUSED_PRODUCTS | FUSED_NORMS | FUSED_ACTIVATIONS,
        lambda arrays, attributes: not all((np.abs(array) <= 50).all() for array in floats(arrays)),
        "ONNX Runtime is the only witness, and its kernel clamps or cancels on large values",
    ),
]


def check_node(node: Node, arrays: Sequence[Array]) -> None:
    """Raises Excluded if a node has no one right result for the inputs that are present."""
    try:
        for exclusion in EXCLUSIONS:
            if node.op in exclusion.operators and exclusion.applies(arrays, node.attributes):
                raise Excluded(exclusion.reason)
        replaces = node.op in SCATTERS and node.attributes.get("reduction", "none") == "none"
        if replaces and repeats_an_index(node, arrays):
            raise Excluded("two updates of one element are undefined without a reduction")
    except (IndexError, ValueError) as error:
        raise Excluded("the shapes do not fit") from error


def is_denormal(array: Array) -> bool:
    return bool(((array != 0) & (np.abs(array) < np.finfo(array.dtype).tiny)).any())


def check_graph(sample: Sample) -> None:
    """Raises Excluded if a graph has no one right result, though each of its nodes has."""
    nodes = sample.graph.nodes
    settings = [np.array(value, np.float32) for n in nodes for value in n.attributes.values() if type(value) is float]
    arrays = floats([value.plain for value in sample.values.values()])
    if any(node.op in PRODUCTS for node in nodes) and any(map(is_denormal, arrays + settings)):
        raise Excluded("a product's kernel flushes denormals, also in the operators that are fused with it")
