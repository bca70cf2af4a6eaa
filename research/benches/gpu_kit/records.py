"""The two stages that measure programs. `dataset build` checks each one's whole output against the default kernel's,
and samples of that against the interpreter."""

import re
import shutil
from collections.abc import Sequence

from stage import Result, Stage, StepFailed

# Every line of the sanitizer's starts so. Its heading, a summary of nothing and the end of a killed child are harmless.
FINDING = re.compile(r"^========= (?!COMPUTE-SANITIZER|\w+ SUMMARY: 0 |.*didn't terminate)\S.*", re.MULTILINE)
FAMILIES = 11
# A kernel that deadlocks shows as a timeout, so only a few are excused.
MOST_TIMEOUTS = 0.1
SANITIZER_TOOLS = ("memcheck", "racecheck")


def build(stage: Stage, name: str, options: Sequence[object], limit: float, under: Sequence[object] = ()) -> Result:
    """Adds to the dataset called `name`, and brings its archive in the results up to date."""
    data = stage.work / name
    try:
        built = stage.foresee("dataset", "build", *options, "--target", "cuda", "-o", data, limit=limit, under=under)
    finally:
        if data.exists():
            shutil.move(shutil.make_archive(str(data), "gztar", data), stage.out / f"{name}.tar.gz")
    if built["records"] == 0:
        raise StepFailed("nothing was measured")
    info = stage.foresee("dataset", "info", data) if stage.seconds_left() > 0 else {}
    # A random program may be too slow, or too large for the device. Any other failure is a fault.
    faults = info["by_failure"].keys() - {"timeout", "invalid"} if info else built["failed"]
    if faults:
        raise StepFailed(f"programs failed: {faults}; {name}.tar.gz has the details")
    if built["failed"] > MOST_TIMEOUTS * built["records"]:
        raise StepFailed(f"{built['failed']} of {built['records']} programs failed; {name}.tar.gz has the details")
    families = sum(counts["records"] > 0 for counts in info.get("by_core", {}).values())
    return built | {"families": families, "failures": info.get("by_failure")}


def random_programs(tasks: int, each: int) -> list[object]:
    return ["--generate", tasks, "--per-task", each, "--programs", "random"]


def sanitized(stage: Stage, tool: str) -> Result:
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not sanitizer:
        raise StepFailed("compute-sanitizer is not installed")
    # The kernels run in child processes, and each gets a log.
    under = (sanitizer, "--tool", tool, "--target-processes", "all", "--log-file", stage.work / f"{tool}-%p.log")
    try:
        built = build(stage, tool, random_programs(2 if stage.is_rehearsal else 12, 3), limit=55, under=under)
    finally:
        said = "".join(log.read_text(errors="replace") for log in stage.work.glob(f"{tool}-*.log"))
        (stage.out / f"{tool}.log").write_text(said[:4_000_000])
        # These matter more than whatever ended the build.
        if findings := FINDING.findall(said):
            raise StepFailed(f"{len(findings)} lines of findings, the first: {findings[0]}")
    if not said:
        raise StepFailed("the sanitizer wrote no log")
    return built


def check_results(stage: Stage) -> None:
    tasks, each = (3, 3) if stage.is_rehearsal else (120, 8)
    stage.step("random programs", build, stage, "random", random_programs(tasks, each), 80)
    for tool in SANITIZER_TOOLS:
        stage.step(tool, sanitized, stage, tool)


def every_family(stage: Stage) -> Result:
    """A shallow pass, so that a stage which runs out of time has still met them all."""
    tasks = 2 if stage.is_rehearsal else 150
    built = build(stage, "data", ["--generate", tasks, "--per-task", 3], limit=150)
    if built["families"] < FAMILIES and not stage.is_rehearsal:
        raise StepFailed(f"only {built['families']} of {FAMILIES} families were measured")
    return built


def collect(stage: Stage) -> None:
    stage.step("every family", every_family, stage)
    rounds: list[list[object]] = [
        ["resnet18", "mobilenet_v2", "bert_base", "--per-task", 8],
        *(["--generate", tasks, "--per-task", 32] for tasks in range(60, 2000, 60)),
    ]
    if stage.is_rehearsal:
        rounds = [["--generate", 4, "--per-task", 3]]
    for options in rounds:
        # What is left over is for the archive and its check.
        limit = stage.seconds_left() - 15
        if limit > 10:
            stage.step(" ".join(map(str, options)), build, stage, "data", options, limit)
