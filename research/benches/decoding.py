#!/usr/bin/env python3
"""Generates tokens after a prompt with one library and with ONNX Runtime, in turns, and prints one JSON line.

Both take the likeliest token, and both are driven from Python. It needs the `foresee` package, and `pip install
"tokenizers>=1"`. Other tokens than ONNX Runtime's make the exit status 1.
"""

import argparse
import json
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from cli import remembered
from tokenizers import Tokenizer
from versus_onnxruntime import SETTLE_SECONDS

import foresee

EXAMPLE = Path(__file__).resolve().parents[2] / "foresee/python/examples/generate.py"
RANGES = ["batch_size=1", "sequence_length=1..256", "past_sequence_length=0..511"]
TEXT = (
    "The lighthouse stood at the end of a long spit of shingle, and nobody had kept it for forty years. Each autumn "
    "the sea took a little more of the path, so that the surveyor who came in November had to wait for low tide and "
    "carry her instruments across on her back. She had been told to measure the cracks in the tower and to say "
    "whether it would last another winter. Inside, the stairs smelled of salt and old oil. At the top she found a "
    "table, a chair, and a logbook that lay open at a page on which somebody had written, in fresh ink, the "
    "following words:"
)


def in_onnxruntime(session: onnxruntime.InferenceSession, prompt: Sequence[int], count: int) -> list[int]:
    ports = session.get_inputs()
    past = [port for port in ports if port.name.startswith("past_key_values")]
    cache = {port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in past}
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    tokens, seen, found = list(prompt), 0, []
    for _ in range(count):
        inputs = cache | {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, seen + len(tokens)), np.int64),
            "position_ids": seen + np.arange(len(tokens))[None],
        }
        logits, *present = session.run(outputs, {port.name: inputs[port.name] for port in ports})
        cache = dict(zip(cache, present, strict=True))
        seen += len(tokens)
        tokens = [int(logits[0, -1].argmax())]
        found += tokens
    return found


def seconds(run: Callable[[], object]) -> float:
    time.sleep(SETTLE_SECONDS)
    started = time.perf_counter()
    run()
    return time.perf_counter() - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a decoder, with tokenizer.json beside it")
    parser.add_argument("--work", type=Path, required=True, help="the folder for the library")
    parser.add_argument("--time", default="2m", help="the tuning time; 0 builds with no trials")
    parser.add_argument("--prompt", type=int, default=100)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    flags = [word for dimension in RANGES for word in ("--dim", dimension)]
    flags += ["--trials", "0"] if arguments.time == "0" else ["--time", arguments.time]
    command = "tune", arguments.model, *flags, "--threads", arguments.threads, "-o", arguments.work
    remembered(arguments.work.with_suffix(".json"), *command)

    tokenizer = Tokenizer.from_file(arguments.model.with_name("tokenizer.json")).compile()
    prompt = list(tokenizer.encode(TEXT).ids)[: arguments.prompt]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(arguments.model, options)
    network = foresee.TunedNetwork(arguments.work, arguments.threads)
    generate = runpy.run_path(str(EXAMPLE))["generate"]
    runs: list[Callable[[], list[int]]] = [
        lambda: list(generate(network, prompt, arguments.tokens)),
        lambda: in_onnxruntime(session, prompt, arguments.tokens),
    ]
    is_same = runs[0]() == runs[1]()
    turns = [[seconds(run) for run in runs] for _ in range(arguments.turns)]
    ours, theirs = (statistics.median(side) for side in zip(*turns, strict=True))
    ratios = sorted(a / b for a, b in turns)
    result = {"prompt": len(prompt), "same_tokens": is_same, "foresee_s": ours, "onnxruntime_s": theirs}
    print(json.dumps({**result, "ratio": statistics.median(ratios), "ratios": ratios}))
    return int(not is_same)


if __name__ == "__main__":
    sys.exit(main())
