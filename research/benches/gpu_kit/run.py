#!/usr/bin/env python3
"""Runs one stage of the checks for a real NVIDIA GPU. `pack.sh` must have run, and nothing is fetched.

Each stage stands alone and ends within ten minutes. It adds a line to OUT/STAGE.jsonl after each step, and goes on
after a step that fails. The exit status is 1 unless all passed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

# The benchmarks' own helpers lie one folder up.
sys.path.append(str(Path(__file__).resolve().parents[1]))

import networks
import records
import training
from stage import Stage

# In order of worth, each with its seconds. Together they leave time to start four machines in half an hour.
STAGES = {
    "results": (records.check_results, 240),
    "dataset": (records.collect, 420),
    "training": (training.compare_devices, 240),
    "networks": (networks.tune_beside_pytorch, 570),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the results: at most 8 files of 16 MiB")
    parser.add_argument("--rehearsal", action="store_true", help="small sizes, for a driver that runs on the CPU")
    arguments = parser.parse_args()
    run, seconds = STAGES[arguments.stage]
    with tempfile.TemporaryDirectory() as work:
        stage = Stage(arguments.stage, arguments.out, Path(work), seconds, arguments.rehearsal)
        if stage.step("doctor", stage.foresee, "doctor", "--target", "cuda"):
            run(stage)
    sys.exit(0 if stage.has_passed else 1)


if __name__ == "__main__":
    main()
