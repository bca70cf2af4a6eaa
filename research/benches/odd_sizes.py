#!/usr/bin/env python3
"""Tunes workloads of odd sizes and their nearest round ones, and compares their GFLOP/s in turns.

Needs `pip install numpy onnx`. Prints one JSON line for each pair. Tuning results are kept in the work folder, so
running it again only repeats the timing.
"""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np
import onnx
from cli import foresee, remembered
from onnx import TensorProto, helper, numpy_helper
from tuned import Tuned, turn

TURNS = 20
TURN_SECONDS = 0.1

Workload = tuple[str, ...]


def matmul(folder: Path, m: int, k: int, n: int) -> Workload:
    """Writes a model that multiplies an m×k input by k×n weights."""
    weights = numpy_helper.from_array(np.random.default_rng(0).standard_normal((k, n), np.float32), "w")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [m, size]) for name, size in (("x", k), ("y", n)))
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "matmul", [x], [y], [weights])
    path = folder / f"matmul_{m}x{k}x{n}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return (str(path),)


def label(workload: Workload) -> str:
    return "_".join([Path(workload[0]).stem, *workload[2::2]])


def compare(pair: tuple[Workload, Workload], time: str, work: Path, threads: int) -> dict[str, str | float]:
    libraries: list[tuple[Tuned, float]] = []
    for workload in pair:
        folder = work / label(workload)
        remembered(folder.with_suffix(".json"), "tune", *workload, "--time", time, "--threads", threads, "-o", folder)
        flops = sum(task["flops"] * task["weight"] for task in foresee("tasks", *workload)["tasks"])
        libraries.append((Tuned(folder, threads), flops))
    rates = [[flops / turn(library.run, TURN_SECONDS) / 1e6 for library, flops in libraries] for _ in range(TURNS)]
    odd_gflops, round_gflops = (statistics.median(side) for side in zip(*rates, strict=True))
    return {
        "odd": label(pair[0]),
        "round": label(pair[1]),
        "time": time,
        "odd_gflops": odd_gflops,
        "round_gflops": round_gflops,
        "ratio": statistics.median(odd / even for odd, even in rates),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="folder for the tuned networks")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)

    products = matmul(work, 127, 257, 509), matmul(work, 128, 256, 512)
    # No image size gives ViT a round number of tokens. BERT-Base has the same layers, and takes any number.
    encoders = ("vit_base",), ("bert_base", "--dim", "sequence=192")
    print(json.dumps(compare(products, "30s", work, arguments.threads)), flush=True)
    print(json.dumps(compare(encoders, "2m", work, arguments.threads)), flush=True)


if __name__ == "__main__":
    main()
