#!/usr/bin/env python3
"""Tunes networks for ranges of sizes, and times them at random sizes that tuning never saw.

Each size is timed in turns beside ONNX Runtime, OpenVINO in float32, the libraries that the pretrained model and the
roofline choose with no trials, and for the first few a library that was tuned for that size alone. Prints one JSON line
for each size, and one of geometric means for each network. The files are those of `real_exports.py`, and this needs
`pip install numpy onnxruntime openvino`. The same command resumes.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
from cli import kept, remembered
from numpy.typing import NDArray
from tuned import Tuned, turn
from versus_onnxruntime import SETTLE_SECONDS, distance

Feeds = dict[str, NDArray[Any]]
Sizes = dict[str, int]
TURN_SECONDS = 0.15


def text(sizes: Sizes, rng: np.random.Generator) -> Feeds:
    """Tokens, of which every row but the first ends in padding."""
    shape = sizes["batch_size"], sizes["sequence_length"]
    lengths = [shape[1], *rng.integers(1, shape[1] + 1, shape[0] - 1)]
    mask = np.array([np.arange(shape[1]) < length for length in lengths], np.int64)
    return {"input_ids": rng.integers(5, 1000, shape), "attention_mask": mask, "token_type_ids": mask * 0}


def images(sizes: Sizes, rng: np.random.Generator) -> Feeds:
    return {"pixel_values": rng.standard_normal((sizes["batch_size"], 3, sizes["height"], sizes["width"]), np.float32)}


def sound(sizes: Sizes, rng: np.random.Generator) -> Feeds:
    return {"input_values": rng.standard_normal((1, sizes["sequence_length"]), np.float32)}


def spectrum(sizes: Sizes, rng: np.random.Generator) -> Feeds:
    return {"input_features": rng.standard_normal((1, 80, 3000), np.float32)}


@dataclass(frozen=True)
class Case:
    file: str
    ranges: dict[str, tuple[int, int]]
    fixed: Sizes
    feeds: Callable[[Sizes, np.random.Generator], Feeds]


TEXTS = {"batch_size": (1, 8), "sequence_length": (1, 512)}
IMAGES = {"batch_size": (1, 8), "height": (64, 640), "width": (64, 640)}
CASES = {
    "MiniLM": Case("minilm/model.onnx", TEXTS, {}, text),
    "resnet50": Case("timm_resnet50/model.onnx", IMAGES, {"num_channels": 3}, images),
    "wav2vec2": Case("wav2vec2/model.onnx", {"sequence_length": (16_000, 320_000)}, {"batch_size": 1}, sound),
    # It has one size, and is here for its attention.
    "whisper": Case("whisper/encoder_model.onnx", {}, {"input_features:1": 80, "input_features:2": 3000}, spectrum),
    "MiniLM int8": Case("minilm/quantized.onnx", TEXTS, {}, text),
    "resnet50 int8": Case("timm_resnet50/qdq.onnx", IMAGES, {"num_channels": 3}, images),
}


def tuned(model: Path, dims: dict[str, Any], folder: Path, threads: int, *options: str) -> Path:
    flags = [word for name, size in dims.items() for word in ("--dim", f"{name}={size}")]
    remembered(folder.with_suffix(".json"), "tune", model, *flags, *options, "--threads", threads, "-o", folder)
    return folder


def untimed_sizes(case: Case, folder: Path, count: int) -> list[Sizes]:
    """Sizes drawn evenly from the ranges, but none at which the library's schedules were compared."""
    if not case.ranges:
        return [{}]
    manifest = json.loads((folder / "manifest.json").read_text())
    names = [dimension["name"] for dimension in manifest["ranges"]["dimensions"]]
    known = [dict(zip(names, size["values"], strict=True)) for size in manifest["sizes"]]
    rng = np.random.default_rng(0)
    draws = ({name: int(rng.integers(low, high + 1)) for name, (low, high) in case.ranges.items()} for _ in range(999))
    return [sizes for sizes in draws if sizes not in known][:count]


def measure(model: Path, feeds: Feeds, folders: dict[str, Path], arguments: argparse.Namespace) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(model, options)
    settings = {"INFERENCE_NUM_THREADS": arguments.threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    libraries = {name: Tuned(folder, arguments.threads, feeds) for name, folder in folders.items()}
    runs: dict[str, Callable[[], object]] = {name: library.run for name, library in libraries.items()}
    runs |= {"onnxruntime": lambda: session.run(None, feeds), "openvino": lambda: request.infer(feeds)}
    expected = session.run(None, feeds)
    errors = []
    for library in libraries.values():
        library.run()
        errors += [distance(*pair) for pair in zip(library.outputs, expected, strict=True)]
    turns = []
    for _ in range(arguments.turns):
        time.sleep(SETTLE_SECONDS)
        turns.append({name: turn(run, TURN_SECONDS, least=1) for name, run in runs.items()})
    for library in libraries.values():
        library.close()
    pairs = [("tuned", other) for other in ("onnxruntime", "openvino", "fixed")]
    pairs += [("model", "fixed"), ("model", "tuned"), ("model", "roofline")]
    pairs = [(a, b) for a, b in pairs if turns and a in runs and b in runs]
    return {
        "error": max(errors),
        "ms": {name: statistics.median(times[name] for times in turns) for name in runs if turns},
        "ratios": {f"{a}/{b}": statistics.median(times[a] / times[b] for times in turns) for a, b in pairs},
    }


def study(name: str, case: Case, arguments: argparse.Namespace) -> None:
    model, work = arguments.models / case.file, arguments.work / name.replace(" ", "_")
    dims = case.fixed | {dimension: f"{low}..{high}" for dimension, (low, high) in case.ranges.items()}
    budgets = {
        "tuned": ["--time", arguments.time],
        "model": ["--trials", "0"],
        "roofline": ["--trials", "0", "--cost-model", "scratch"],
    }
    folders = {kind: tuned(model, dims, work / kind, arguments.threads, *budgets[kind]) for kind in arguments.kinds}
    rows = []
    for n, sizes in enumerate(untimed_sizes(case, folders[arguments.kinds[0]], arguments.sizes)):
        rivals = dict(folders)
        if n < arguments.fixed and sizes:
            budget = "--time", arguments.fixed_time
            rivals["fixed"] = tuned(model, case.fixed | sizes, work / f"fixed{n}", arguments.threads, *budget)
        feeds = case.feeds(sizes, np.random.default_rng(n))
        rows.append(kept(work / f"row{n}.json", partial(measure, model, feeds, rivals, arguments)))
        print(json.dumps({"network": name, "sizes": sizes, **rows[-1]}), flush=True)
    ratios = {key: [row["ratios"][key] for row in rows if key in row["ratios"]] for key in rows[0]["ratios"]}
    means = {key: statistics.geometric_mean(values) for key, values in ratios.items()}
    print(json.dumps({"network": name, "error": max(row["error"] for row in rows), "means": means}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder of the files")
    parser.add_argument("--work", type=Path, required=True, help="the folder for the libraries and the rows")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--kinds", nargs="+", default=["tuned", "model", "roofline"], help="the libraries with ranges")
    parser.add_argument("--time", default="2m", help="the tuning time for the ranges")
    parser.add_argument("--sizes", type=int, default=6)
    parser.add_argument("--fixed", type=int, default=3, help="how many of the sizes get a library of their own")
    parser.add_argument("--fixed-time", default="2m", help="the tuning time of each of those")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5, help="0 checks the answers only")
    arguments = parser.parse_args()
    for name in arguments.only:
        study(name, CASES[name], arguments)


if __name__ == "__main__":
    main()
