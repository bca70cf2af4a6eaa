"""What the stages share: the binary, a deadline, and a log of their steps."""

import json
import lzma
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
# An interrupted command has this long to store what it has.
GRACE_SECONDS = 20
Result = dict[str, Any]


class StepFailed(Exception):
    pass


def use_nvrtc_of_python() -> None:
    """Foresee finds a toolkit's NVRTC by itself. PyTorch brings one among Python's packages, which suits the driver."""
    found = [path for folder in sys.path for path in sorted(Path(folder).glob("nvidia/*/lib/libnvrtc.so.*"))]
    if found:
        os.environ.setdefault("FORESEE_NVRTC", str(found[0]))


class Stage:
    def __init__(self, name: str, out: Path, work: Path, seconds: float, is_rehearsal: bool) -> None:
        self.name, self.out, self.work, self.is_rehearsal = name, out, work, is_rehearsal
        self.end = time.monotonic() + seconds - GRACE_SECONDS
        self.has_passed = True
        out.mkdir(parents=True, exist_ok=True)
        self.binary = work / "foresee"
        self.binary.write_bytes(lzma.decompress((ROOT / ".kit/foresee.xz").read_bytes()))
        self.binary.chmod(0o755)
        use_nvrtc_of_python()

    def seconds_left(self) -> float:
        return self.end - time.monotonic()

    def run(self, command: Sequence[object], limit: float) -> Result:
        """The JSON that `command` prints. After `limit` seconds, or at the stage's end, it is interrupted."""
        if self.seconds_left() <= 0:
            raise StepFailed("the stage is out of time")
        words = list(map(str, command))
        # Files, since a stray child could hold a pipe open.
        printed, notices = self.work / "stdout", self.work / "stderr"
        with printed.open("w") as stdout, notices.open("w") as stderr:
            process = subprocess.Popen(words, stdout=stdout, stderr=stderr, start_new_session=True)
        for ending, seconds in [(signal.SIGINT, min(limit, self.seconds_left())), (signal.SIGKILL, GRACE_SECONDS)]:
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, ending)
        status, said = process.wait(), notices.read_text(errors="replace")
        with (self.out / f"{self.name}.log").open("a") as log:
            print("$", *words, f"\n{said[-20_000:]}", file=log)
        if status != 0:
            raise StepFailed(f"status {status}: {said[-2000:].strip()}")
        result: Result = json.loads(printed.read_text())
        return result

    def foresee(self, *arguments: object, limit: float = 120, under: Sequence[object] = ()) -> Result:
        return self.run([*under, self.binary, *arguments, "--json"], limit)

    def step(self, name: str, action: Callable[..., Result], *arguments: object) -> bool:
        """Runs and logs one step, and says whether it passed."""
        started = time.monotonic()
        line: Result = {"step": name, "passed": False}
        try:
            line |= {"result": action(*arguments), "passed": True}
        except StepFailed as failure:
            line["cause"] = str(failure)
        except Exception:
            # A fault of the kit itself must not cost the later steps their time on the GPU.
            line["cause"] = traceback.format_exc()
        text = json.dumps(line | {"seconds": round(time.monotonic() - started, 1)})
        print(text, flush=True)
        with (self.out / f"{self.name}.jsonl").open("a") as log:
            print(text, file=log)
        self.has_passed &= line["passed"]
        return bool(line["passed"])
