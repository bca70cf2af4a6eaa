#!/usr/bin/env python3
"""Downloads and exports the files that `real_files.py` measures. What is there is kept.

Needs `pip install 'optimum-onnx[onnxruntime]==0.1.0' transformers==4.57.6 timm torch`.
"""

import argparse
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.optimizer import optimize_model
from optimum.onnx import merge_decoders
from optimum.onnxruntime import AutoOptimizationConfig, ORTOptimizer

PLAIN_EXPORTS = Path(__file__).resolve().parents[2] / "pretrained/real_models.py"
MINILM = "Xenova/all-MiniLM-L6-v2"


def download(repository: str, name: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, name), path)


def by_optimum(level: str, path: Path) -> None:
    download(MINILM, "config.json", path.with_name("config.json"))
    optimizer = ORTOptimizer.from_pretrained(path.parent, file_names=["model.onnx"])
    optimizer.optimize(AutoOptimizationConfig.with_optimization_level(level), path.parent / level)
    (path.parent / level / "model_optimized.onnx").rename(path)


def by_transformers_optimizer(path: Path) -> None:
    optimize_model(str(path.with_name("model.onnx")), "bert", num_heads=12, hidden_size=384).save_model_to_file(
        str(path)
    )


def as_a_session_saves_it(path: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(str(path.with_name("model.onnx")), options, providers=["CPUExecutionProvider"])


def merged(path: Path) -> None:
    first, later = (path.with_name(f"{name}.onnx") for name in ("decoder_model", "decoder_with_past_model"))
    merge_decoders(first, later, save_path=path, strict=False)


def lstm(path: Path) -> None:
    torch.manual_seed(0)
    layers = torch.nn.LSTM(256, 256, num_layers=2).eval()
    axes = {"x": {0: "steps", 1: "batch"}}
    torch.onnx.export(layers, (torch.randn(100, 1, 256),), path, input_names=["x"], dynamic_axes=axes, dynamo=False)


DERIVED: dict[str, Callable[[Path], None]] = {
    "minilm/o2.onnx": partial(by_optimum, "O2"),
    "minilm/o3.onnx": partial(by_optimum, "O3"),
    "minilm/transformers.onnx": by_transformers_optimizer,
    "minilm/extended.onnx": as_a_session_saves_it,
    "minilm/quantized.onnx": partial(download, MINILM, "onnx/model_quantized.onnx"),
    "whisper/merged.onnx": merged,
    "t5/merged.onnx": merged,
    "lstm/model.onnx": lstm,
    "piper/model.onnx": partial(
        download, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ),
}


def make_missing(folder: Path, files: dict[str, Callable[[Path], None]]) -> None:
    for name, make in files.items():
        path = folder / name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            unfinished = path.with_name("unfinished.onnx")
            make(unfinished)
            unfinished.rename(path)


def export_all(folder: Path) -> None:
    subprocess.run([sys.executable, PLAIN_EXPORTS, folder], check=True)
    make_missing(folder, DERIVED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    export_all(parser.parse_args().folder)


if __name__ == "__main__":
    main()
