#!/usr/bin/env python3
"""Files that ONNX's checker or its text would not allow, and that ONNX Runtime runs. Foresee must give its answers."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from cases import difference
from differential.oracle import RUNTIME_ERRORS, session_of
from runners import Interpreter, Refused

IMAGE = "float[1,2,5,5] x, float[3,2,3,3] w"
STATISTICS = "float[{0}] g, float[{0}] b, float[{0}] m, float[{0}] v"

# The opset, the inputs, the initializers, and the nodes, whose result is `y`.
FORMS = {
    "empty auto_pad": (13, IMAGE, "", 'y = Conv<auto_pad="", pads=[1,0,1,0]>(x, w)'),
    "empty auto_pad of a pool": (13, IMAGE, "", 'y = AveragePool<auto_pad="", kernel_shape=[2,2]>(x)'),
    "empty auto_pad, transposed": (
        13,
        "float[1,3,4,4] x, float[3,2,3,3] w",
        "",
        'y = ConvTranspose<auto_pad="">(x, w)',
    ),
    "auto_pad beside pads": (
        13,
        IMAGE,
        "",
        'y = MaxPool<auto_pad="SAME_UPPER", kernel_shape=[2,2], pads=[0,0,1,1]>(x)',
    ),
    "VALID beside pads": (13, IMAGE, "", 'y = MaxPool<auto_pad="VALID", kernel_shape=[2,2], pads=[1,1,1,1]>(x)'),
    "batch norm of one axis": (
        15,
        "float[6] x, " + STATISTICS.format(1),
        "",
        "a = Abs(v) y = BatchNormalization(x,g,b,m,a)",
    ),
    "batch norm of two axes": (
        15,
        "float[4,3] x, " + STATISTICS.format(3),
        "",
        "a = Abs(v) y = BatchNormalization(x,g,b,m,a)",
    ),
    "batch norm by position": (
        7,
        "float[2,3,4] x, " + STATISTICS.format("3,4"),
        "",
        "a = Abs(v) y = BatchNormalization<spatial=0>(x,g,b,m,a)",
    ),
    "layer norm before opset 17": (
        11,
        "float[2,3,4] x, float[4] g, float[4] b",
        "",
        "y = LayerNormalization<axis=-1, stash_type=1>(x,g,b)",
    ),
    "attribute of a tool": (13, "float[3] x", "", "y = Relu<__origin=3>(x)"),
    "empty part of another shape": (13, "float[2,3] x, float[any,0] e", "", "y = Concat<axis=1>(e, x)"),
    "repeated axes of a sum": (11, "float[2,3] x", "", "y = ReduceSum<axes=[1,-1]>(x)"),
    "repeated axes to squeeze": (11, "float[2,1,3] x", "", "y = Squeeze<axes=[1,1]>(x)"),
    "no axes to squeeze": (11, "float[2,1,3] x", "", "y = Squeeze<axes:ints=[]>(x)"),
    "an empty tensor of axes to squeeze": (13, "float[2,1,3] x", "int64[0] a = {}", "y = Squeeze(x, a)"),
    "one axis as a scalar": (13, "float[2,3] x", "int64 a = {1}", "y = Unsqueeze(x, a)"),
    "backwards to the largest integer": (
        13,
        "float[5] x",
        "int64[1] s = {3}, int64[1] e = {9223372036854775807}, int64[1] a = {0}, int64[1] b = {-1}",
        "y = Slice(x,s,e,a,b)",
    ),
    "bounds of a clip as lists": (13, "float[5] x", "float[1] a = {-0.5}, float[1] b = {0.5}", "y = Clip(x,a,b)"),
    "empty scales beside sizes": (
        13,
        "float[1,1,2,2] x",
        "float[0] e = {}, int64[4] s = {1,1,4,4}",
        "y = Resize(x,e,e,s)",
    ),
    "slope of a scalar": (9, "float[1,2,3] x, float s", "", "y = PRelu(x, s)"),
    "spaces in an equation": (12, "float[2,3] x, float[3,2] w", "", 'y = Einsum<equation="i J, J k -> i k">(x, w)'),
    "trailing outputs left out": (13, IMAGE, "", 'y, "" = MaxPool<kernel_shape=[2,2], storage_order=0>(x)'),
    "two initializers of one name": (13, "float[2] x", "float[2] w = {1,2}, float[2] w = {3,4}", "y = Add(x, w)"),
}


def fault(form: tuple[int, str, str, str], interpreter: Interpreter) -> str | None:
    opset, ports, initializers, nodes = form
    header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} form ({ports}) => (float[] y) <{initializers}> {{ {nodes} }}")
    rng = np.random.default_rng(0)
    shapes = {
        port.name: [1 if axis.dim_param else axis.dim_value for axis in port.type.tensor_type.shape.dim]
        for port in model.graph.input
    }
    inputs = {name: np.asarray(rng.standard_normal(shape), np.float32) for name, shape in shapes.items()}
    try:
        (expected,) = session_of(model.SerializeToString()).run(None, inputs)
    except RUNTIME_ERRORS as error:
        return f"ONNX Runtime refuses it: {str(error)[-150:]}"
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder) / "form.onnx")
        try:
            (result,) = interpreter.run(Path(folder) / "form.onnx", inputs, 1)
        except Refused as error:
            return str(error)
    return difference(result, expected)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[2] / "target/debug/examples/interpret"
    parser.add_argument("--interpreter", type=Path, default=built, help="the built example")
    interpreter = Interpreter(parser.parse_args().interpreter)
    faults = {name: found for name, form in FORMS.items() if (found := fault(form, interpreter))}
    for name, found in faults.items():
        print(f"{name}: {found}", file=sys.stderr)
    print(f"{len(FORMS) - len(faults)} of {len(FORMS)} loose forms are right")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
