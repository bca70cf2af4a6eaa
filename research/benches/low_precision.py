#!/usr/bin/env python3
"""Tunes quantized files, and float files with `--precision bf16`, and times them beside ONNX Runtime and OpenVINO.

Prints one JSON line for each. A `distance` is the relative L2 error against the float file in ONNX Runtime. The files
are those of `quantized_exports.py`, and this needs `pip install numpy onnxruntime openvino`. The same command resumes.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import openvino
from cli import kept, remembered
from numpy.typing import NDArray
from real_files import TEXT, Case, decoder, feeds, image
from tuned import Tuned, turn
from versus_onnxruntime import SETTLE_SECONDS, TURNS, distance

Run = Callable[[], NDArray[Any]]
CASES = {
    "resnet18_int8": Case("timm_resnet18/qdq.onnx", image(224, 224)),
    "resnet50_int8": Case("timm_resnet50/qdq.onnx", image(224, 224)),
    "mobilenet_v2_int8": Case("mobilenet_v2/qdq.onnx", {}),
    "minilm_int8": Case("minilm/quantized.onnx", TEXT),
    "bert_base_int8": Case("bert_base/quantized.onnx", TEXT),
    "smollm2_4bit": decoder("smollm2/nibbles.onnx", past=63, new=1),
    "resnet50_bf16": Case("timm_resnet50/model.onnx", image(224, 224)),
    "minilm_bf16": Case("minilm/model.onnx", TEXT),
    "bert_base_bf16": Case("bert_base/model.onnx", TEXT),
}


def in_onnxruntime(model: Path, given: dict[str, NDArray[Any]], threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, given)[0]


def in_openvino(model: Path, given: dict[str, NDArray[Any]], threads: int) -> Run:
    """With fixed shapes, and otherwise as it comes: in bf16 where the processor has that."""
    core = openvino.Core()
    read = core.read_model(model)
    read.reshape({name: list(array.shape) for name, array in given.items()})
    request = core.compile_model(read, "CPU", {"INFERENCE_NUM_THREADS": threads}).create_infer_request()
    return lambda: request.infer(given, share_inputs=True, share_outputs=True)[0]


def in_foresee(tuned: Tuned, given: dict[str, NDArray[Any]]) -> Run:
    for name, array in tuned.inputs.items():
        array[...] = given[name]

    def run() -> NDArray[Any]:
        tuned.run()
        return tuned.outputs[0]

    return run


def in_turns(runs: dict[str, Run], turns: int) -> dict[str, list[float]]:
    timings: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(turns):
        for name, run in runs.items():
            time.sleep(SETTLE_SECONDS)
            timings[name].append(turn(run))
    return timings


def measure(name: str, folder: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    case = CASES[name]
    model = arguments.models / case.file
    budget = ("--time", arguments.time) if arguments.time != "0" else ("--trials", "0")
    flags = [*case.flags(), *budget, "--precision", "bf16" if name.endswith("bf16") else "f32"]
    report = remembered(
        folder.with_suffix(".tuned.json"),
        "tune",
        f"{name}={model}",
        *flags,
        "--threads",
        arguments.threads,
        "-o",
        folder,
    )
    given = feeds(case, model, folder)
    tuned = Tuned(folder, arguments.threads)
    runs = {"foresee": in_foresee(tuned, given), "onnxruntime": in_onnxruntime(model, given, arguments.threads)}
    # OpenVINO has a runtime of its own for decoders.
    if not case.past:
        runs["openvino"] = in_openvino(model, given, arguments.threads)
    exact = in_onnxruntime(model.with_name("model.onnx"), given, arguments.threads)()
    distances = {runtime: distance(run(), exact) for runtime, run in runs.items()}
    timings = in_turns(runs, arguments.turns)
    tuned.close()
    ratios = {
        runtime: statistics.median(ours / theirs for ours, theirs in zip(timings["foresee"], own, strict=True))
        for runtime, own in timings.items()
        if runtime != "foresee"
    }
    kernels = [
        {key: task[key] for key in ("family", "variant", "weight", "flops", "latency_ms")} for task in report["tasks"]
    ]
    return {
        "ms": {runtime: statistics.median(own) for runtime, own in timings.items()},
        "ratio": ratios,
        "distance": distances,
        "weights_over_file": next(folder.glob("*.weights")).stat().st_size / model.stat().st_size,
        "latencies": {key: report["networks"][0][key] for key in ("default_ms", "no_trials_ms", "latency_ms")},
        "trials": report["trials"],
        "kernels": kernels,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder of the files")
    parser.add_argument("--work", type=Path, required=True, help="the folder for the libraries and the rows")
    parser.add_argument("--time", default="60s", help="the tuning time of each; 0 builds with no trials")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=TURNS)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose names contain this")
    arguments = parser.parse_args()
    for name in filter(lambda name: arguments.only in name, CASES):
        folder = arguments.work / name
        row = kept(folder.with_suffix(".row.json"), partial(measure, name, folder, arguments))
        print(json.dumps({"file": name, **row}), flush=True)


if __name__ == "__main__":
    main()
