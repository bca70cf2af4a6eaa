"""How far rounding may move each result.

ONNX Runtime and float64 can both fall on one side of a threshold that a third, equally good, rounding crosses.
So a graph is run again several times with noise of a few last bits wherever an operator rounds.
"""

from dataclasses import replace

import numpy as np
from runners import Array

from differential.exclusions import BLENDS, FUSED_ACTIVATIONS, RECURRENT, SUMS, Excluded
from differential.graph import Node, Sample, Value
from differential.oracle import arguments_of, by_reference, by_runtime

RUNS = 24
LAST_BITS = 4
"""The noise, in units of a type's epsilon."""

EXACT = {
    *"Abs And ArgMax ArgMin Cast CastLike Ceil CenterCropPad Clip Concat Constant ConstantOfShape DepthToSpace".split(),
    *"Dropout Equal Expand EyeLike Flatten Floor Gather GatherElements GatherND GlobalMaxPool Greater".split(),
    *"GreaterOrEqual Hardmax Identity IsInf IsNaN Less LessOrEqual Max MaxPool Min Neg Not OneHot Or Pad".split(),
    *"ReduceMax ReduceMin Relu Reshape ReverseSequence Round Scatter Shape Sign Size Slice SpaceToDepth Split".split(),
    *"Squeeze ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze Where Xor".split(),
}
"""The operators that do not round, or round in only one way."""

CANCELLING = {
    *BLENDS,
    *FUSED_ACTIVATIONS,
    *RECURRENT,
    *"GeGLU Gelu HardSigmoid HardSwish LogSoftmax Range ReduceLogSum ReduceLogSumExp".split(),
}
"""The operators whose formulas cancel, so that their error does not shrink with their result."""

FLOAT32_INSIDE = {
    *BLENDS,
    *FUSED_ACTIVATIONS,
    *"Attention GeGLU Gelu GroupNormalization HardSwish LRN LayerNormalization MeanVarianceNormalization".split(),
    "RMSNormalization",
}
"""The operators that ONNX defines with float32 constants or statistics, whatever the type of their data."""


def epsilon(node: Node, array: Array) -> float:
    return LAST_BITS * float(np.finfo(np.float32 if node.op in FLOAT32_INSIDE else array.dtype).eps)


def jittered(node: Node, array: Array, rng: np.random.Generator) -> Array:
    """The array with relative noise. Equal elements stay equal, since Foresee promises equal bits for them."""
    if array.dtype.kind != "f":
        return array
    _, groups = np.unique(array, return_inverse=True)
    noise = rng.uniform(-1, 1, array.size)[groups].reshape(array.shape)
    # Sums and products of small multiples of 1/16 are exact in any order.
    coarse = (np.abs(array) <= 1024) & (array * 16 == np.round(array * 16))
    return np.where(coarse, array, array * (1 + noise * epsilon(node, array))).astype(array.dtype)


def noisy_results(node: Node, opset: int, inputs: list[Value | None], rng: np.random.Generator) -> list[Array]:
    arguments = arguments_of(node, opset, inputs, precise=False)
    rounds = node.op not in EXACT and (node.op not in BLENDS or node.attributes.get("mode") not in (None, "nearest"))
    if node.op == "GridSample":
        # Its positions are rounded in every mode.
        rounds = True
    if rounds and node.op in SUMS:
        # Noise in the terms stands for another order of adding them. A Resize's other inputs decide its shape.
        terms = 1 if node.op in ("Resize", "Upsample") else len(arguments)
        arguments[:terms] = [None if array is None else jittered(node, array, rng) for array in arguments[:terms]]
    results = by_runtime(node, opset, arguments) or by_reference(node, opset, arguments)
    if results is None:
        raise Excluded("neither ONNX Runtime nor the reference runs the node")
    if rounds and node.op in CANCELLING and results[0].dtype.kind == "f":
        first = arguments[0]
        assert first is not None
        # A blend's weights are differences of coordinates, which are as large as the image.
        scale = np.abs(first).max() * max(first.shape) if node.op in BLENDS else 1
        results[0] = results[0] + rng.uniform(-1, 1, results[0].shape) * epsilon(node, first) * scale
    return results


def noisy_run(sample: Sample, rng: np.random.Generator) -> dict[str, Value]:
    values = dict(sample.values)
    for node in sample.graph.nodes:
        results = noisy_results(node, sample.graph.opset, [values.get(name) for name in node.inputs], rng)
        for name, result in zip(node.outputs, results, strict=True):
            result = np.asarray(result, values[name].plain.dtype)
            if result.shape != values[name].plain.shape:
                raise Excluded("the noise changed a shape")
            if node.op not in EXACT:
                result = jittered(node, result, rng)
            if result.dtype.kind == "f" and rng.random() < 0.5:
                # ONNX seldom says which sign a zero has, and a division turns it into an infinity's.
                result = np.where(result == 0, -result, result)
            values[name] = replace(values[name], plain=result)
    return values


def noisy_runs(sample: Sample) -> list[dict[str, Value]]:
    """The graph's values under each of several draws of noise."""
    rng = np.random.default_rng(0)
    runs = []
    for _ in range(RUNS):
        try:
            runs.append(noisy_run(sample, rng))
        except Excluded:
            # The noise led to a node that cannot run, such as one with an index out of range.
            continue
    return runs
