#!/usr/bin/env python3
"""Tunes published models as their exporters write them, and prints a table: right or refused, and the ratio of each
latency to ONNX Runtime's on the same file.

Files that are missing are downloaded and exported by `real_exports.py`, which says what it needs. Finished rows are
kept in the work folder, so the same command resumes. A wrong answer, or the refusal of a float file whose shapes do not
depend on data, makes the exit status 1.
"""

import argparse
import subprocess
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from cli import PROGRAM, kept, remembered
from numpy.typing import NDArray
from tuned import Tuned
from versus_onnxruntime import TURNS, compare

MAX_ERROR = 1e-4
PAST = "past_key_values"


@dataclass(frozen=True)
class Case:
    file: str
    dims: dict[str, int]
    truths: dict[str, bool] = field(default_factory=dict)
    """The inputs that become constants."""
    past: int = 0
    """The tokens in a decoder's cache."""
    may_be_refused: bool = False

    def flags(self) -> list[str]:
        dims = [word for name, size in self.dims.items() for word in ("--dim", f"{name}={size}")]
        return dims + [word for name, truth in self.truths.items() for word in ("--const", f"{name}={truth}")]


def image(height: int, width: int) -> dict[str, int]:
    return {"pixel_values:1": 3, "pixel_values:2": height, "pixel_values:3": width}


def decoder(file: str, past: int, new: int) -> Case:
    return Case(file, {"past_sequence_length": past, "sequence_length": new}, past=past)


def merged_decoder(file: str, encoded: int, past: int, new: int) -> Case:
    dims = {"encoder_sequence_length": encoded, "past_decoder_sequence_length": past, "decoder_sequence_length": new}
    return Case(file, dims, {"use_cache_branch": past > 0}, past)


TEXT = {"sequence_length": 128}
CASES = {
    "MiniLM": Case("minilm/model.onnx", TEXT),
    "MiniLM, Optimum's O2": Case("minilm/o2.onnx", TEXT),
    "MiniLM, Optimum's O3": Case("minilm/o3.onnx", TEXT),
    "MiniLM, transformers.optimizer": Case("minilm/transformers.onnx", TEXT),
    "MiniLM, ORT_ENABLE_EXTENDED": Case("minilm/extended.onnx", TEXT),
    "resnet18": Case("timm_resnet18/model.onnx", image(224, 224)),
    "resnet50": Case("timm_resnet50/model.onnx", image(224, 224)),
    "DETR, 480×640": Case("detr/model.onnx", image(480, 640)),
    "DINOv2-small, 224×224": Case("dinov2/model.onnx", image(224, 224)),
    "wav2vec2, 5 s": Case("wav2vec2/model.onnx", {"sequence_length": 80_000}),
    "whisper-tiny, encoder": Case("whisper/encoder_model.onnx", {"input_features:1": 80, "input_features:2": 3000}),
    "whisper-tiny, merged, first 4 tokens": merged_decoder("whisper/merged.onnx", 1500, past=0, new=4),
    "whisper-tiny, merged, 1 after 63": merged_decoder("whisper/merged.onnx", 1500, past=63, new=1),
    "t5-small, encoder": Case("t5/encoder_model.onnx", {"encoder_sequence_length": 128}),
    "t5-small, merged, first token": merged_decoder("t5/merged.onnx", 128, past=0, new=1),
    "t5-small, merged, 1 after 63": merged_decoder("t5/merged.onnx", 128, past=63, new=1),
    "distilgpt2, first 64 tokens": decoder("distilgpt2/model.onnx", past=0, new=64),
    "distilgpt2, 1 after 63": decoder("distilgpt2/model.onnx", past=63, new=1),
    "SmolLM2-135M, first 64 tokens": decoder("smollm2/model.onnx", past=0, new=64),
    "SmolLM2-135M, 1 after 63": decoder("smollm2/model.onnx", past=63, new=1),
    "LSTM, 2 layers of 256, 100 steps": Case("lstm/model.onnx", {"steps": 100, "batch": 1}),
    "piper": Case("piper/model.onnx", {"phonemes": 64}, may_be_refused=True),
}


def filled_cache(model: Path, given: dict[str, NDArray[Any]], past: int) -> dict[str, NDArray[Any]]:
    """The cache that ONNX Runtime's first step leaves after so many tokens."""
    first = {
        name: array[:, :, :0] if name.startswith(PAST) and ".encoder." not in name else array
        for name, array in given.items()
    }
    first["input_ids"] = np.random.default_rng(1).integers(5, 1000, (1, past))
    others = {
        "attention_mask": np.ones((1, past), np.int64),
        "position_ids": np.arange(past)[None],
        "use_cache_branch": np.array([False]),
    }
    first |= {name: array for name, array in others.items() if name in given}
    names = [name for name in given if name.startswith(PAST)]
    cache = onnxruntime.InferenceSession(model).run([name.replace(PAST, "present") for name in names], first)
    return dict(zip(names, cache, strict=True))


def feeds(case: Case, model: Path, folder: Path) -> dict[str, NDArray[Any]]:
    """Inputs as a caller has them: varied tokens, masks of ones, and a cache of earlier tokens."""
    tuned = Tuned(folder, 1)
    tuned.close()
    given = dict(tuned.inputs)
    for name, array in given.items():
        if name == "input_ids":
            array[...] = np.random.default_rng(0).integers(5, 1000, array.shape)
        elif name == "position_ids":
            array[...] = case.past + np.arange(array.shape[-1])
        elif name.endswith("mask"):
            array[...] = 1
    given |= {name: np.array([truth]) for name, truth in case.truths.items()}
    return given | (filled_cache(model, given, case.past) if case.past else {})


def measure(case: Case, model: Path, folder: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    listed = subprocess.run([PROGRAM, "tasks", model, *case.flags()], capture_output=True, text=True, check=False)
    if listed.returncode == 1:
        print(listed.stderr[:500], file=sys.stderr)
        return {"result": "refused"}
    budget = ("--time", arguments.time) if arguments.time != "0" else ("--trials", "0")
    command: tuple[str | int | Path, ...] = (
        "tune",
        model,
        *case.flags(),
        *budget,
        "--threads",
        arguments.threads,
        "-o",
        folder,
    )
    report = remembered(folder.with_suffix(".tuned.json"), *command)
    compared = compare(model, folder, arguments.threads, arguments.turns, feeds(case, model, folder))
    result = "right" if compared["error"] <= MAX_ERROR else "wrong"
    return {"result": result, **compared, "trials": report["trials"], "seconds": report["wall"]}


def line(row: dict[str, Any]) -> str:
    forms = {"error": ".0e", "foresee_ms": ".3g", "onnxruntime_ms": ".3g", "ratio": ".2f"}
    figures = [format(row[key], form) if key in row else "" for key, form in forms.items()]
    return f"| {' | '.join([row['file'], row['result'], *figures])} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder of the files")
    parser.add_argument("--work", type=Path, required=True, help="the folder for the libraries and the rows")
    parser.add_argument("--time", default="60s", help="the tuning time of each; 0 builds with no trials")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=TURNS, help="0 checks the answers only")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose names contain this")
    arguments = parser.parse_args()
    cases = {name: case for name, case in CASES.items() if arguments.only in name}
    if not all((arguments.models / case.file).exists() for case in cases.values()):
        exporting: list[str | Path] = [sys.executable, Path(__file__).with_name("real_exports.py"), arguments.models]
        subprocess.run(exporting, check=True, stdout=sys.stderr)
    arguments.work.mkdir(parents=True, exist_ok=True)

    print("| file | result | error | Foresee, ms | ONNX Runtime, ms | ratio |\n|---|---|--:|--:|--:|--:|", flush=True)
    failures = 0
    for name, case in cases.items():
        folder = arguments.work / "".join(letter if letter.isalnum() else "_" for letter in name)
        measuring = partial(measure, case, arguments.models / case.file, folder, arguments)
        row = {"file": name, **kept(folder.with_suffix(".row.json"), measuring)}
        failures += row["result"] == "wrong" or (row["result"] == "refused" and not case.may_be_refused)
        print(line(row), flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
