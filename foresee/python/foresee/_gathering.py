"""The commands that add records to a dataset. Each gives what `--json` prints, and the same call resumes."""

from collections.abc import Iterable
from typing import Any

from ._command import command, flags, milliseconds
from ._options import StrPath, Target, names

Paths = StrPath | Iterable[StrPath]


def merge(datasets: Paths, path: StrPath) -> dict[str, Any]:
    """Adds to the dataset at `path` the records that it lacks, from datasets or output folders of `tune`."""
    return command("dataset", "merge", *flags(output=path), "--", *names(datasets))


def import_tenset(
    folder: StrPath,
    path: StrPath,
    *,
    tasks: Paths = (),
    untimed: bool = False,
    threads: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Adds TenSet, or Ansor's logs, to the dataset at `path`. `tasks` are pickles of tasks that lie elsewhere."""
    options = flags(output=path, tasks=names(tasks), untimed=untimed, threads=threads, overwrite=overwrite)
    return command("dataset", "import", "tenset", *options, "--", folder)


def contribute(
    path: StrPath,
    *,
    time: float | None = None,
    panel: int | None = None,
    tasks: int | None = None,
    target: Target = "cpu",
    threads: int | None = None,
) -> dict[str, Any]:
    """Adds this processor to the dataset at `path`, within `time` seconds: a common `panel` of tasks, and new ones."""
    limit = None if time is None else milliseconds(time)
    options = flags(output=path, time=limit, panel=panel, tasks=tasks, target=target, threads=threads)
    return command("dataset", "contribute", *options)


def repeat(
    dataset: StrPath,
    *,
    networks: Paths = (),
    fastest: int | None = None,
    sample: int | None = None,
    target: Target = "cpu",
    threads: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Measures again each task's `fastest` programs, and a random `sample` of them."""
    options = flags(network=names(networks), fastest=fastest, sample=sample, target=target, threads=threads, seed=seed)
    return command("dataset", "repeat", *options, "--", dataset)


def retime(
    dataset: StrPath,
    path: StrPath | None = None,
    *,
    networks: Paths = (),
    per_task: int | None = None,
    target: Target = "cpu",
    threads: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Times here the programs that other machines timed. The records go to `path`, or else to the dataset itself."""
    options = flags(output=path, network=names(networks), per_task=per_task, target=target, threads=threads, seed=seed)
    return command("dataset", "retime", *options, "--", dataset)
