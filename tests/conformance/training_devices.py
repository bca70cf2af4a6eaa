#!/usr/bin/env python3
"""Trains on each of some devices and on the CPU, and checks that the bundles rank a held-out network equally well."""

import argparse
import json
import os
import subprocess
from pathlib import Path
from typing import Any

HELD_OUT = "resnet18"
TOLERANCE = 0.015


def foresee(*arguments: str | Path) -> Any:
    command = [os.environ.get("FORESEE", "foresee"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("devices", nargs="+", help="xgboost trains trees, and the others a network")
    parser.add_argument("--machine", required=True, help="whose records to use; one with few is quick")
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    for device in arguments.devices:
        model, scores = "gbdt" if device == "xgboost" else "trunk", []
        for place in ("cpu", device):
            bundle = arguments.work / f"{model}-{place}"
            options = ("--model", model, "--device", place, "--hold-out", HELD_OUT, "--machine", arguments.machine)
            seconds = foresee("train", arguments.dataset, *options, "-o", bundle)["seconds"]
            scores.append(foresee("eval", bundle, arguments.dataset, "--network", HELD_OUT)["pairwise"])
            print(json.dumps({"model": model, "device": place, "seconds": seconds, "pairwise": scores[-1]}), flush=True)
        if scores[1] < scores[0] - TOLERANCE:
            raise SystemExit(f"{device} trains a worse model than the CPU")


if __name__ == "__main__":
    main()
