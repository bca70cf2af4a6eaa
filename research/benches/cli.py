"""Calls the `foresee` command for the benchmarks. `FORESEE` names another binary than the one on the PATH."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PROGRAM = os.environ.get("FORESEE", "foresee")


def foresee(*arguments: str | int | Path) -> dict[str, Any]:
    """The command's JSON result, with its seconds in `wall` and the peak memory of its largest process in `peak_mb`.

    The latter is an upper bound: Linux starts a child's peak from that of this script.
    """
    command = [PROGRAM, *map(str, arguments), "--json"]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return {**json.loads(printed), "wall": time.monotonic() - started, "peak_mb": usage.ru_maxrss / 1024}


def remembered(path: Path, *arguments: str | int | Path) -> dict[str, Any]:
    """The command's result, which is `kept` in `path`."""
    return kept(path, lambda: foresee(*arguments))


def kept(path: Path, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Calls `make` unless `path` holds its result, so that an interrupted benchmark resumes."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(make()) + "\n")
    result: dict[str, Any] = json.loads(path.read_text())
    return result
