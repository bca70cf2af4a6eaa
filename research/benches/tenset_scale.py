#!/usr/bin/env python3
"""Makes a folder of TenSet's size from a small one, then times the import and what follows it.

Tasks are copies with another largest extent. Each gets 4,000 records, made from the sample's by shuffling the lengths
of their splits. The timings are copied, so scores mean nothing. Finished steps are kept, so the same command resumes.
"""

import argparse
import json
import pickle
import random
import re
from pathlib import Path
from typing import Any

from cli import remembered

PER_TASK = 4000


class Opaque:
    """Stands for any class of TVM, and keeps its state."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __new__(cls, *arguments: object) -> "Opaque":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state


class Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return Opaque


def text(value: Any) -> str:
    return value if isinstance(value, str) else str(value.arguments[0])


def varied(lines: list[str], rng: random.Random) -> str:
    records = []
    for _ in range(PER_TASK):
        record = json.loads(rng.choice(lines))
        for step in record["i"][1][1]:
            if step[0] == "SP":
                rng.shuffle(step[4])
            elif step[0] == "PR":
                step[3] = f"auto_unroll_max_step${rng.choice([0, 16, 64, 512])}"
        record["r"][0] = [float(f"{seconds * rng.uniform(0.5, 2):.6g}") for seconds in record["r"][0]]
        records.append(json.dumps(record) + "\n")
    return "".join(records)


def generate(sample: Path, folder: Path, records: int) -> None:
    with (sample / "network_info/all_tasks.pkl").open("rb") as file:
        states = [task.state for task in Reader(file).load() if "cuda" not in task.state["target"].state["handle"]]
    tensors = {text(state["workload_key"]): state["compute_dag"].state["tensors"] for state in states}
    rng = random.Random(0)
    logs = [log.read_text().splitlines() for log in sorted(sample.glob("measure_records/*/*.json"))]
    templates = [(json.loads(lines[0])["i"][0][0], varied(lines, rng)) for lines in logs]
    (folder / "measure_records/e5-2673").mkdir(parents=True, exist_ok=True)
    tasks = []
    for number in range(records // PER_TASK):
        key, log = templates[number % len(templates)]
        largest, own = max(json.loads(key)[1:]), json.dumps([f"copy{number}"])
        nodes = re.sub(rf'"value": "{largest}"', f'"value": "{largest + number // len(templates)}"', tensors[key])
        tasks.append({"workload_key": own, "target": "llvm", "compute_dag": {"tensors": nodes}})
        (folder / f"measure_records/e5-2673/{number}.json").write_text(log.replace(json.dumps(key), json.dumps(own)))
    (folder / "network_info").mkdir(exist_ok=True)
    (folder / "network_info/all_tasks.pkl").write_bytes(pickle.dumps(tasks))


def gigabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path, help="a folder with network_info and measure_records")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--generate", action="store_true", help="only write the folder, which the other steps need")
    arguments = parser.parse_args()
    work: Path = arguments.work
    logs, data = work / "logs", work / "data"
    # Generating in the measuring process would count towards the peak memory of its children.
    if arguments.generate:
        generate(arguments.sample, logs, arguments.records)
        return
    steps: dict[str, list[str | Path]] = {
        "import": ["dataset", "import", "tenset", logs, "-o", data],
        "import again": ["dataset", "import", "tenset", logs, "-o", data],
        "train": ["train", data, "--model", "gbdt", "--rounds", "50", "-o", work / "bundle"],
        "eval": ["eval", work / "bundle", data],
        "featurize": ["featurize", data, "-o", work / "features.parquet"],
    }
    for name, command in steps.items():
        result = remembered(work / f"{name}.json", *command)
        shown = {key: result[key] for key in ("records", "added", "rejected", "programs") if key in result}
        print(json.dumps({"step": name, **shown, "seconds": result["wall"], "peak_mb": result["peak_mb"]}), flush=True)
    print(json.dumps({f"{path.name}_gb": gigabytes(path) for path in (logs, data, work / "features.parquet")}))


if __name__ == "__main__":
    main()
