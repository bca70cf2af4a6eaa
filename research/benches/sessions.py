#!/usr/bin/env python3
"""Opens published models with `foresee.session`, and prints a table: the nodes taken, the error and the latency beside
ONNX Runtime alone, and how much longer a second start takes.

The first row is resnet18 with a tail that Foresee cannot compile. The files are those of `real_exports.py` and
`quantized_exports.py`, and this needs the `foresee` package and `pip install onnx`. The same command resumes.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from cli import kept
from numpy.typing import NDArray
from real_files import CASES as FLOAT_CASES
from real_files import TEXT, Case, decoder, image
from tuned import turn
from versus_onnxruntime import SETTLE_SECONDS, distance

import foresee

T = TypeVar("T")
WITH_TAIL = "resnet18, with NonZero and Unique after it"
CASES = {
    WITH_TAIL: FLOAT_CASES["resnet18"],
    **FLOAT_CASES,
    "MiniLM, dynamic int8": Case("minilm/quantized.onnx", TEXT),
    "MiniLM, 4-bit": Case("minilm/nibbles.onnx", TEXT),
    "resnet18, QOperator": Case("timm_resnet18/qop.onnx", image(224, 224)),
    "resnet50, QOperator": Case("timm_resnet50/qop.onnx", image(224, 224)),
    "resnet50, QDQ": Case("timm_resnet50/qdq.onnx", image(224, 224)),
    "SmolLM2-135M, 4-bit, 1 after 63": decoder("smollm2/nibbles.onnx", past=63, new=1),
}


def with_tail(model: Path, path: Path) -> Path:
    graph = (loaded := onnx.load(model)).graph
    nodes = [("Relu", graph.output[0].name, "liked"), ("NonZero", "liked", "places"), ("Unique", "places", "classes")]
    graph.node.extend(onnx.helper.make_node(operator, [source], [result]) for operator, source, result in nodes)
    graph.output.append(onnx.helper.make_tensor_value_info("classes", onnx.TensorProto.INT64, [None]))
    onnx.save(loaded, path)
    return path


def inputs_of(session: onnxruntime.InferenceSession, case: Case) -> dict[str, NDArray[Any]]:
    rng = np.random.default_rng(0)

    def extent(port: str, axis: int, given: int | str) -> int:
        if isinstance(given, int) or f"{port}:{axis}" in case.dims:
            return case.dims.get(f"{port}:{axis}") or int(given)
        return sum(case.dims.get(term.strip(), 1) for term in given.split("+"))

    inputs = {}
    for port in session.get_inputs():
        shape = [extent(port.name, axis, given) for axis, given in enumerate(port.shape)]
        whole = rng.integers(5, 100, shape) if port.name.startswith("input") else np.ones(shape, np.int64)
        inputs[port.name] = rng.standard_normal(shape, np.float32) if port.type == "tensor(float)" else whole
    # These make piper's voice as long as its text, and leave its noise out.
    if "scales" in inputs:
        inputs |= {"scales": np.array([0, 1, 0], np.float32), "input_lengths": np.array([case.dims["phonemes"]])}
    return inputs | {name: np.array([truth]) for name, truth in case.truths.items()}


def timed(call: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def measure(model: Path, case: Case, arguments: argparse.Namespace) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    cache = arguments.work / "cache"
    dims = None if arguments.guess else case.dims
    start = partial(foresee.session, model, time=arguments.time, dims=dims, threads=arguments.threads, cache=cache)
    first = timed(start)[1]
    alone, own_start = timed(lambda: onnxruntime.InferenceSession(model, options))
    shared, second = timed(partial(start, verbose=False))
    inputs = inputs_of(alone, case)
    runs = [partial(session.run, None, inputs) for session in (shared, alone)]
    ratios = []
    for _ in range(arguments.turns):
        time.sleep(SETTLE_SECONDS)
        ratios.append(turn(runs[0], 0.15, least=2) / turn(runs[1], 0.15, least=2))
    taken = sum(len(part["nodes"]) for part in shared.foresee["parts"])
    return {
        "nodes": f"{taken} of {taken + len(shared.foresee['left'])}",
        "error": max(distance(*pair) for pair in zip(runs[0](), runs[1](), strict=True)),
        "ratio": statistics.median(ratios),
        "first_s": first,
        "second_s": second - own_start,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder of the files")
    parser.add_argument("--work", type=Path, required=True, help="the folder for the cache and the rows")
    parser.add_argument("--time", type=float, help="the seconds of tuning; by default the cost model alone chooses")
    parser.add_argument("--guess", action="store_true", help="give no `dims`, so that the session guesses them")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose names contain this")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    print("| file | nodes taken | error | ratio | first start, s | second, s more |\n|---|--:|--:|--:|--:|--:|")
    for name, case in CASES.items():
        if arguments.only not in name:
            continue
        model = arguments.models / case.file
        if name == WITH_TAIL:
            model = with_tail(model, arguments.work / "with_tail.onnx")
        stem = "".join(letter if letter.isalnum() else "_" for letter in name)
        path = arguments.work / f"{stem}{'.guessed' if arguments.guess else ''}.json"
        row = kept(path, partial(measure, model, case, arguments))
        print(
            "| {} | {nodes} | {error:.0e} | {ratio:.2f} | {first_s:.0f} | {second_s:.2f} |".format(name, **row),
            flush=True,
        )


if __name__ == "__main__":
    main()
