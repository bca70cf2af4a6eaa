"""The stage that tunes whole networks, checks their results, and times them beside PyTorch."""

import json
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from stage import Result, Stage, StepFailed
from tuned import sample

MAX_ERROR = 1e-4


class Case(NamedTuple):
    network: str
    dim: str
    budget: tuple[str, str]


CASES = [Case("resnet18", "size=224", ("--time", "3m")), Case("bert_base", "sequence=128", ("--time", "90s"))]
REHEARSED = [Case("resnet18", "size=32", ("--trials", "4")), Case("bert_base", "sequence=2", ("--trials", "2"))]


def tune(stage: Stage, case: Case) -> Result:
    options = ("--dim", case.dim, *case.budget, "--target", "cuda", "-o", stage.work / case.network)
    records = stage.work / case.network / "records"
    try:
        tuned = stage.foresee("tune", case.network, *options, limit=240)
    finally:
        if records.exists():
            shutil.make_archive(str(stage.out / case.network), "gztar", records)
    return {key: tuned[key] for key in ("latency_ms", "estimated_ms", "trials", "seconds", "time")}


def check(stage: Stage, case: Case) -> Result:
    """The library's distance from the CPU's, which shares neither schedules nor a compiler with it."""
    library, reference = stage.work / case.network, stage.work / f"{case.network}-cpu"
    stage.foresee("tune", case.network, "--dim", case.dim, "--trials", 0, "-o", reference)
    inputs, rng = [], np.random.default_rng(0)
    for number, port in enumerate(json.loads((library / "manifest.json").read_text())["inputs"]):
        file = stage.work / f"input{number}.npy"
        np.save(file, sample(port, rng))
        inputs.append(f"{port['name']}={file}")
    outputs = []
    for folder in (library, reference):
        stage.foresee("run", folder, "--input", *inputs, "--output", stage.work / "output.npy")
        outputs.append(np.load(stage.work / "output.npy"))
    error = float(np.linalg.norm(outputs[0] - outputs[1]) / np.linalg.norm(outputs[1]))
    if not error <= MAX_ERROR:
        raise StepFailed(f"it differs from the CPU's result by {error}")
    return {"error": error}


def race(stage: Stage, case: Case, mode: str) -> Result:
    """In a process of its own, which can be ended if compiling takes too long, and which then lets go of the GPU."""
    command = [sys.executable, Path(__file__).with_name("peers.py"), case.network, stage.work / case.network, mode]
    return stage.run([*command, *(["--rehearsal"] if stage.is_rehearsal else [])], limit=120)


def tune_beside_pytorch(stage: Stage) -> None:
    tuned = []
    for case in REHEARSED if stage.is_rehearsal else CASES:
        if stage.step(f"{case.network} tuned", tune, stage, case):
            tuned.append(case)
            stage.step(f"{case.network} beside the CPU's result", check, stage, case)
            stage.step(f"{case.network} beside eager PyTorch", race, stage, case, "eager")
    # Compiling takes an unknown time, so it comes last.
    for case in tuned:
        stage.step(f"{case.network} beside compiled PyTorch", race, stage, case, "compiled")
