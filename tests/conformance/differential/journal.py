"""The record of a run, a line for each seed, and its summary."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
from runners import widened

from differential.graph import Sample, side_by_side
from differential.judge import Failure, at_port


@dataclass(frozen=True)
class Entry:
    seed: int
    group: str | None = None
    """The operators, the type and the kind of a failure; None if the graph passed."""
    description: str | None = None


def group_of(sample: Sample, failure: Failure) -> str:
    graph = sample.graph
    first = graph.nodes[0]
    dtype = sample.values[(first.inputs or first.outputs)[0]].dtype
    return f"{'+'.join(node.op for node in graph.nodes)} on {dtype}: {failure.kind.value}"


class Journal:
    """A folder with `journal.jsonl`, and a case for each failure in the form that `cases.py` reads."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.path = folder / "journal.jsonl"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.entries = {entry.seed: entry for entry in (Entry(**json.loads(line)) for line in lines)}

    def case_folder(self, seed: int) -> Path:
        return self.folder / f"seed_{seed}"

    def knows(self, group: str) -> bool:
        return any(entry.group == group for entry in self.entries.values())

    def append(self, entry: Entry) -> None:
        self.entries[entry.seed] = entry
        with self.path.open("a") as file:
            file.write(json.dumps(asdict(entry)) + "\n")

    def forget(self, seed: int) -> None:
        """Removes the case of a seed that failed before."""
        entry = self.entries.pop(seed, None)
        if entry and entry.group:
            shutil.rmtree(self.case_folder(seed), ignore_errors=True)

    def add_failure(self, seed: int, sample: Sample, failure: Failure) -> Entry:
        entry = Entry(seed, group_of(sample, failure), f"{failure.detail} | {sample.graph}")
        folder = self.case_folder(seed)
        folder.mkdir(exist_ok=True)
        model, inputs = side_by_side([sample])
        onnx.save(model, folder / "model.onnx")
        for name, array in inputs.items():
            np.save(folder / f"{name}.npy", widened(array))
        for k, name in enumerate(() if sample.graph.bad_index else sample.graph.outputs):
            value = sample.values[name]
            np.save(folder / f"expected_{k}.npy", at_port(value.plain, value))
        if sample.graph.bad_index:
            (folder / "error.txt").write_text("out of range\n")
        (folder / "description.txt").write_text(f"{entry.group}: {entry.description}\n")
        self.append(entry)
        return entry

    def summary(self, seeds: Iterable[int]) -> str:
        """Each group of failures among these seeds, with its shortest example."""
        entries = [self.entries[seed] for seed in seeds]
        groups = defaultdict(list)
        for entry in entries:
            if entry.group:
                groups[entry.group].append(entry)
        lines = []
        for group, members in sorted(groups.items()):
            example = min(members, key=lambda entry: len(entry.description or ""))
            lines.append(f"{group} (seeds {' '.join(str(entry.seed) for entry in members)})")
            lines.append(f"    seed {example.seed}: {example.description}")
        passed = sum(entry.group is None for entry in entries)
        return "\n".join([*lines, f"{passed} of {len(entries)} graphs are right"])
