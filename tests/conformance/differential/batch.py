"""Builds many graphs as one model, since much of a small build's time is spent once."""

import subprocess
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import onnx
from runners import Array, Refused, Runner

from differential.graph import Sample, side_by_side
from differential.judge import Failure, Kind, judge


def run_together(runner: Runner, samples: Sequence[Sample]) -> list[Array] | Failure:
    model, inputs = side_by_side(samples)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "random.onnx"
        onnx.save(model, path)
        try:
            return runner.run(path, inputs, len(model.graph.output))
        except Refused as error:
            return Failure(Kind.REFUSED, str(error).replace(f"{folder}/", ""))
        except RuntimeError as error:
            return Failure(Kind.CRASHED, " ".join(str(error).split())[:300])
        except subprocess.TimeoutExpired as error:
            return Failure(Kind.HUNG, f"no answer in {error.timeout:.0f} s")


def check(runner: Runner, samples: Sequence[Sample]) -> list[Failure | None]:
    """What is wrong with each of some graphs of one opset. A graph with a bad index must come alone."""
    outcome = run_together(runner, samples)
    if not isinstance(outcome, Failure):
        results = iter(outcome)
        return [judge(sample, list(islice(results, len(sample.graph.outputs)))) for sample in samples]
    if len(samples) == 1:
        wanted = samples[0].graph.bad_index and outcome.kind == Kind.REFUSED and "out of range" in outcome.detail
        return [None if wanted else outcome]
    middle = len(samples) // 2
    failures = check(runner, samples[:middle]) + check(runner, samples[middle:])
    if not any(failures):
        # No graph is to blame alone, so the first answers for all.
        failures[0] = Failure(outcome.kind, f"only among {len(samples)} graphs: {outcome.detail}")
    return failures
