#!/usr/bin/env python3
"""Builds small graphs once for ranges of sizes, and compares them with ONNX Runtime at many sizes.

    tests/conformance/ranged_graphs.py --cli foresee [NAME...]

A graph is ONNX's text. Its inputs whose names start with `w` become seeded weights.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from runners import Array, CommandLine, Refused, call

SIZES = 8


@dataclass(frozen=True)
class Case:
    ranges: dict[str, tuple[int, int]]
    inputs: str
    nodes: str
    outputs: str = "float[] y"
    refusal: str = ""
    """What the message must name, if the graph is to be refused."""


def ints(name: str, *values: int) -> str:
    return f"{name} = Constant<value_ints = {list(values)}>()\n"


def attention(prefix: str) -> str:
    return f"""big = Constant<value_float = 1e30>() kt = Transpose<perm = [0, 1, 3, 2]>({prefix}k) s = MatMul(q, kt)
        low = Constant<value_float = -1e30>() never = Mul(low, big) masked = Where(keep, s, never)
        p = Softmax<axis = -1>(masked) y = MatMul(p, {prefix}v)"""


IMAGE = {"b": (1, 3), "h": (7, 40), "v": (7, 37)}
CASES = {
    "convolutions": Case(
        IMAGE,
        "float[b, 3, h, v] x, float[24, 3, 3, 3] w, float[24, 24, 3, 3] w2, float[24, 1, 3, 3] w3, float[10, 24] w4",
        """a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w) r = Relu(a) c = Conv<pads = [1, 1, 1, 1]>(r, w2)
        d = Conv<group = 24, pads = [1, 1, 1, 1]>(c, w3) e = Add(d, r)
        z = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(e) g = GlobalAveragePool(z) f = Flatten(g)
        y = Gemm<transB = 1>(f, w4)""",
        "float[] y, float[] z",
    ),
    "windows": Case(
        IMAGE,
        "float[b, 5, h, v] x, float[5, 4, 2, 3] w",
        """a = AveragePool<kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 1]>(x)
        y = ConvTranspose<strides = [2, 2]>(a, w) two = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>()
        z = Resize<mode = "nearest">(a, , two)""",
        "float[] y, float[] z",
    ),
    "sound": Case(
        {"n": (60, 3000)},
        "float[1, 1, n] x, float[20, 1, 10] w, float[20] w2, float[20] w3, float[33, 20, 3] w4",
        "a = Conv<strides = [5]>(x, w) i = InstanceNormalization(a, w2, w3) y = Conv<strides = [2]>(i, w4)",
    ),
    "reshapes": Case(
        {"b": (1, 5), "n": (1, 70)},
        "float[b, n, 48] x, float[48, 36] w, float[36] w2",
        ints("flat", -1, 48)
        + ints("tail", 36)
        + """f = Reshape(x, flat) m = MatMul(f, w) lead = Shape<end = 2>(x) back = Concat<axis = 0>(lead, tail)
        r = Reshape(m, back) y = LayerNormalization(r, w2) z = ReduceMean<axes = [1]>(y) i = ArgMax<axis = 1>(r)""",
        "float[] y, float[] z, int64[] i",
    ),
    "joins": Case(
        {"m": (1, 40), "n": (2, 33)},
        "float[3, m] x, float[3, n] u",
        ints("one", 1)
        + ints("last", -1)
        + ints("pads", 0, 2, 1, 1)
        + """j = Concat<axis = 1>(x, u, x) s = Slice(j, one, last, one) p = Pad(s, pads) y = Softmax(p)
        t = Transpose(u) z = MatMul(t, x)""",
        "float[] y, float[] z",
    ),
    "recurrence": Case(
        {"n": (1, 20), "b": (1, 4)},
        "float[n, b, 6] x, float[1, 68, 6] w, float[1, 68, 17] w2",
        "y, z = LSTM<hidden_size = 17>(x, w, w2)",
        "float[] y, float[] z",
    ),
    "masks": Case(
        {"b": (1, 2), "n": (1, 70)},
        "float[b, 3, n, 20] q, float[b, 3, n, 20] k, float[b, 3, n, 20] v, bool[b, 1, n, n] keep",
        attention(""),
    ),
    "cache": Case(
        {"n": (1, 30), "past": (0, 50)},
        "float[1, 2, n, 16] q, float[1, 2, past, 16] k, float[1, 2, past, 16] v, bool[1, 1, n, 1] keep",
        "all_k = Concat<axis = 2>(k, q) minus = Neg(q) all_v = Concat<axis = 2>(v, minus) " + attention("all_"),
        "float[] y, float[] all_k, float[] all_v",
    ),
    "data": Case({"n": (1, 9)}, "float[n] x", "[finder] y = NonZero(x)", "int64[] y", refusal="finder"),
    "structure": Case({"n": (1, 9)}, "float[n, 4] x", "[squeezer] y = Squeeze(x)", refusal="squeezer"),
    "too large": Case(
        {"n": (1, 2_000_000)}, "float[n, 1] x", "t = Transpose(x) [outer] y = Add(x, t)", refusal="outer"
    ),
}


def drawn(port: onnx.ValueInfoProto, sizes: dict[str, int], rng: np.random.Generator) -> Array:
    shape = [sizes.get(extent.dim_param, extent.dim_value) for extent in port.type.tensor_type.shape.dim]
    if port.type.tensor_type.elem_type == onnx.TensorProto.BOOL:
        # Every fifth row is wholly masked.
        return np.asarray((rng.random(shape) < 0.7) & (np.arange(shape[-2]) % 5 != 4)[:, None])
    return rng.standard_normal(shape, np.float32) * 0.3


def model_of(case: Case, rng: np.random.Generator) -> onnx.ModelProto:
    header = '<ir_version: 8, opset_import: ["": 17]>'
    model = onnx.parser.parse_model(f"{header} graph ({case.inputs}) => ({case.outputs}) {{ {case.nodes} }}")
    for port in [port for port in model.graph.input if port.name.startswith("w")]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(drawn(port, {}, rng), port.name))
        model.graph.input.remove(port)
    return model


def faults(case: Case, runner: CommandLine, folder: Path, trials: int) -> list[str]:
    rng = np.random.default_rng(0)
    model = model_of(case, rng)
    onnx.save(model, folder / "model.onnx")
    flags = [f"--dim={name}={low}..{high}" for name, (low, high) in case.ranges.items()]
    try:
        call([runner.program, "tune", folder / "model.onnx", "--trials", str(trials), "-o", folder / "out", *flags])
    except Refused as refusal:
        return [] if case.refusal and case.refusal in str(refusal) else [f"refused: {refusal}"]
    if case.refusal:
        return ["not refused"]
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    all_sizes = [{name: ends[end] for name, ends in case.ranges.items()} for end in (0, 1)]
    for _ in range(SIZES):
        all_sizes.append({name: int(rng.integers(low, high + 1)) for name, (low, high) in case.ranges.items()})
    found = []
    for sizes in all_sizes:
        inputs = {port.name: drawn(port, sizes, rng) for port in model.graph.input}
        expected = session.run(None, inputs)
        for n, (ours, theirs) in enumerate(
            zip(runner.run_built(folder / "out", inputs, len(expected)), expected, strict=True)
        ):
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-3, atol=2e-4, equal_nan=True):
                found.append(f"output {n} differs at {sizes}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME")
    parser.add_argument("--cli", type=Path, required=True, help="the foresee binary")
    parser.add_argument("--trials", type=int, default=12)
    arguments = parser.parse_args()
    failures = 0
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            found = faults(CASES[name], CommandLine(arguments.cli), Path(folder), arguments.trials)
        print(f"{name}: {'; '.join(found) or 'right'}", flush=True)
        failures += bool(found)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
