#!/usr/bin/env python3
"""Run ONNX's own test cases for every operator that Foresee claims, and print the table of pass counts.

    cargo build --workspace --example interpret
    tests/conformance/onnx_nodes.py                          # node cases, through the interpreter
    tests/conformance/onnx_nodes.py --cli foresee            # through generated C
    tests/conformance/onnx_nodes.py --cli foresee --light    # ONNX's nine light_* networks

A case passes, is refused with a message, or fails. A failure that is not in KNOWN_FAILURES makes the exit status 1.
"""

import argparse
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from runners import Array, CommandLine, Interpreter, Refused, Runner, widened

# Inputs that decide shapes. The cases pass them at run time, but exporters write them as constants.
SHAPING_INPUTS = {
    "CenterCropPad": [1],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "Dropout": [1, 2],
    "Expand": [1],
    "If": [0],
    "Loop": [0, 1],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "SequenceAt": [1],
    "SequenceInsert": [2],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "SplitToSequence": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}

# Foresee computes these in float32, so it differs from a case by the case's own rounding.
NARROW_TOLERANCE = {"float16": 4e-3, "bfloat16": 3e-2}

KNOWN_FAILURES = {
    # The case also counts what `ceil_mode` adds beyond the pads. ONNX Runtime does not, and Foresee agrees with it.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
}


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    model: onnx.ModelProto
    inputs: dict[str, Array]
    expected: list[Array]
    rtol: float = 1e-3


def as_array(value: object) -> Array:
    """A case's tensor. Sequences and optionals become placeholders: Foresee refuses their declarations."""
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSUc":
        return np.asarray(value)
    return np.zeros(())


def with_constant_shapes(model: onnx.ModelProto, inputs: dict[str, Array]) -> None:
    """Turns the inputs that decide shapes into initializers."""
    for node in model.graph.node:
        positions = [1] if node.op_type.startswith("Reduce") else SHAPING_INPUTS.get(node.op_type, [])
        for name in (node.input[k] for k in positions if k < len(node.input)):
            if name in inputs:
                model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))


def node_cases(operators: list[str]) -> Iterator[Case]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        collected = collect_testcases()
    for case in collected:
        if case.model is None or not case.data_sets:
            continue
        nodes = case.model.graph.node
        if not all(node.op_type in operators and node.domain in ("", "ai.onnx") for node in nodes):
            continue
        given, expected = case.data_sets[0]
        inputs = {port.name: as_array(value) for port, value in zip(case.model.graph.input, given, strict=False)}
        with_constant_shapes(case.model, inputs)
        alone = len(nodes) == 1 and "_expanded" not in case.name
        group = nodes[0].op_type if alone else "(functions expanded into the operators above)"
        # A sequence is returned as an output for each of its tensors.
        tensors = [tensor for value in expected for tensor in (value if isinstance(value, list) else [value])]
        yield Case(case.name, group, case.model, inputs, list(map(as_array, tensors)), case.rtol)


def light_cases() -> Iterator[Case]:
    """The inputs are those of ONNX's own runner: a ramp from 0 to 1."""
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("light_*.onnx")):
        model = onnx.load(path)
        initialized = {tensor.name for tensor in model.graph.initializer}
        inputs = {}
        for port in (port for port in model.graph.input if port.name not in initialized):
            shape = [dim.dim_value or 1 for dim in port.type.tensor_type.shape.dim]
            inputs[port.name] = np.linspace(0, 1, int(np.prod(shape)), endpoint=False, dtype=np.float32).reshape(shape)
        expected = as_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
        yield Case(path.stem, path.stem, model, inputs, [expected], rtol=2e-3)


def compare(case: Case, actual: list[Array]) -> None:
    assert len(actual) == len(case.expected), f"{len(actual)} outputs"
    narrow = max(NARROW_TOLERANCE.get(array.dtype.name, 0.0) for array in [*case.inputs.values(), *case.expected])
    for got, wanted in zip(actual, map(widened, case.expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"got {got.dtype} {got.shape}"
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=max(case.rtol, narrow), atol=max(1e-6, narrow))
        else:
            np.testing.assert_array_equal(got, wanted)


def outcome(case: Case, runner: Runner) -> tuple[str, str]:
    """One of passed, refused and failed, and the reason."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "case.onnx"
        path.write_bytes(case.model.SerializeToString())
        try:
            compare(case, runner.run(path, case.inputs, len(case.expected)))
        except Refused as refusal:
            return "refused", str(refusal).replace(f"{path}: ", "")
        except (AssertionError, RuntimeError) as error:
            return "failed", " ".join(str(error).split())[:300]
    return "passed", ""


def print_table(counts: dict[str, Counter[str]]) -> None:
    columns = ["passed", "refused", "failed"]
    rows = sorted(counts.items(), key=lambda row: (row[0].startswith("("), row[0]))
    print("| operator | cases | passed | refused | failed |\n|---|--:|--:|--:|--:|")
    for name, count in [*rows, ("**all**", sum(counts.values(), Counter[str]()))]:
        print(f"| {name} | {count.total()} | {' | '.join(str(count[column]) for column in columns)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    built = Path(__file__).resolve().parents[2] / "target/debug/examples/interpret"
    parser.add_argument("--interpreter", type=Path, default=built, help="the built example; it lists the operators")
    parser.add_argument("--cli", type=Path, help="run through this foresee binary instead of the interpreter")
    parser.add_argument("--light", action="store_true", help="run the light_* networks instead of the node cases")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases whose names contain this")
    arguments = parser.parse_args()

    interpreter = Interpreter(arguments.interpreter)
    runner: Runner = CommandLine(arguments.cli) if arguments.cli else interpreter
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    failures = 0
    if not arguments.light and not arguments.only:
        counts.update({name: Counter() for name in interpreter.operators()})
    for case in light_cases() if arguments.light else node_cases(interpreter.operators()):
        if arguments.only in case.name:
            result, reason = outcome(case, runner)
            counts[case.group][result] += 1
            failures += result == "failed" and case.name not in KNOWN_FAILURES
            if reason:
                print(f"{result} {case.name}: {reason}", file=sys.stderr)
    if not counts:
        sys.exit(f"no case has {arguments.only!r} in its name and only operators that {arguments.interpreter} lists")
    print_table(counts)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
