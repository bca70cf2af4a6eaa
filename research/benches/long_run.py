#!/usr/bin/env python3
"""Tunes one network for ten times the usual 3 minutes, and prints its memory and a round's cost in each tenth.

Linux only. Memory is the most that was resident in the tuner, and in the child that runs kernels, without compilers.
"""

import argparse
import json
import os
import statistics
import subprocess
import time
from pathlib import Path

PARTS = 10


def resident_mb(pid: int) -> tuple[float, float]:
    """That of the process, and the most of any child that runs kernels."""
    listed = subprocess.run(["ps", "-o", "pid=,rss=,comm=", "--pid", str(pid), "--ppid", str(pid)], capture_output=True)
    rows = [line.split(maxsplit=2) for line in listed.stdout.decode().splitlines()]
    own = [int(size) for number, size, _ in rows if int(number) == pid]
    workers = [int(size) for _, size, name in rows if name == "foresee-worker"]
    return max(own, default=0) / 1024, max(workers, default=0) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network")
    parser.add_argument("--work", type=Path, required=True, help="the output folder, which is overwritten")
    parser.add_argument("--time", default="30m")
    arguments = parser.parse_args()
    options = ["--time", arguments.time, "--overwrite", "-o", arguments.work]
    samples, started = [], time.monotonic()
    command = [os.environ.get("FORESEE", "foresee"), "tune", arguments.network, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as tuner:
        while tuner.poll() is None:
            samples.append((time.monotonic() - started, *resident_mb(tuner.pid)))
            time.sleep(2)
    if tuner.returncode != 0:
        raise SystemExit("tuning failed")
    rounds = [json.loads(line) for line in (arguments.work / "rounds.jsonl").read_text().splitlines()]
    length = rounds[-1]["seconds"] / PARTS
    for part in range(PARTS):
        start, end = part * length, (part + 1) * length
        own = [it for it in rounds if start < it["seconds"] <= end]
        full = [it for it in own if not it["foreseen"]]
        memory = [sample for sample in samples if start < sample[0] <= end]
        row = {
            "records": own[-1]["records"],
            "tuner_mb": round(max(sample[1] for sample in memory)),
            "worker_mb": round(max(sample[2] for sample in memory)),
            "round_size": statistics.median(it["measured"] for it in full),
            "round_overhead_ms": round(statistics.median(it["overhead_ms"] for it in full), 1),
            "trials_a_second": round(sum(it["measured"] for it in own) / length, 1),
        }
        print(json.dumps(row))


if __name__ == "__main__":
    main()
