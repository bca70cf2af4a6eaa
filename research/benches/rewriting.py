#!/usr/bin/env python3
"""Tuned latency with and without rewriting, at equal tuning time.

Each network is rewritten, both forms are tuned for `--time`, and the two libraries are timed in turns. A network that
rewriting leaves alone is not tuned, since both are the same. Finished steps are kept, so the same command resumes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from cli import remembered
from tuned import Tuned, turn

TURNS = 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="+", help="ONNX files or built-in names")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--time", default="60s")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--force", action="store_true", help="tune what the search chose, even if it seemed no faster")
    arguments = parser.parse_args()
    for network in arguments.networks:
        work, threads = arguments.work / Path(network).stem, ["--threads", str(arguments.threads)]
        file, force = work / "rewritten.onnx", ["--force"] * arguments.force
        report = remembered(work / "rewrite.json", "rewrite", network, "-o", file, *threads, *force)
        result = {"network": work.name} | {
            key: report[key] for key in ("applied", "proposed", "search_seconds", "wall")
        }
        if report["applied"]:
            for name, source in {"plain": network, "rewritten": file}.items():
                remembered(work / f"{name}.json", "tune", source, "--time", arguments.time, "-o", work / name, *threads)
            libraries = [Tuned(work / name, arguments.threads) for name in ("plain", "rewritten")]
            turns = np.array([[turn(library.run) for library in libraries] for _ in range(TURNS)])
            result |= dict(zip(("plain_ms", "rewritten_ms"), np.median(turns, axis=0), strict=True))
            result["speedup"] = np.median(turns[:, 0] / turns[:, 1])
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
