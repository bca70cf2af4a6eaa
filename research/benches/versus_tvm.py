#!/usr/bin/env python3
"""Foresee's cost model for MetaSchedule beside TVM's own, at equal trials.

TVM first tunes the heaviest tasks of one network with its own model. `FamilyModel` is pretrained on those records, and
both models then tune the heaviest tasks of another network that the first lacks. Every program that was ever a best is
timed again in turns, and the curves are drawn from those timings. Finished runs are kept, so the same command resumes.
"""

import argparse
import json
import os
import shutil
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm
from foresee.tvm import FamilyModel
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import meta_schedule as ms

ROUND = 16
# With TVM's own 512, searching takes three quarters of each round. Both models get the same.
POPULATION = 96
TURNS = 15


def build(module: Any, target: Any, _params: None = None) -> Any:
    """TVM's own builder imports all tensor intrinsics for each batch, which takes far longer than the batch."""
    packed = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module)
    return tvm.driver.build(packed, target=target)


def core(task: Any) -> tuple[int, ...]:
    """The extents of a task's heaviest reduction, which tasks that differ only in what is fused to it share."""
    anchor = tvm.s_tir.analysis.find_anchor_sblock(task.dispatched[0])
    return () if anchor is None else tuple(int(axis.dom.extent) for axis in anchor.iter_vars)


def heaviest(path: Path, target: Any, count: int, without: list[Any]) -> list[Any]:
    """Tasks with cores of their own. Convolutions are NHWC with packed weights, as TVM runs them best."""
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    shapes = {value.name: [axis.dim_value or 1 for axis in value.type.tensor_type.shape.dim] for value in inputs}
    passes = [
        relax.transform.DecomposeOpsForInference(),
        relax.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]}),
        relax.transform.CanonicalizeBindings(),
        relax.pipeline.zero_pipeline(),
        relax.transform.AttachAttrLayoutFreeBuffers(),
    ]
    with target, tvm.transform.PassContext(opt_level=3):
        module = tvm.transform.Sequential(passes)(from_onnx(model, shape_dict=shapes))
    seen, chosen = {(), *map(core, without)}, []
    for task in sorted(
        ms.relax_integration.extract_tasks(module, target), key=lambda it: -it.weight * np.prod(core(it))
    ):
        if core(task) not in seen:
            seen.add(core(task))
            chosen.append(task)
    return chosen[:count]


def tune(tasks: list[Any], folder: Path, trials: int, model: Any, seed: int) -> float:
    """Gives each task `trials`, and returns the seconds that it took."""
    if not (folder / "seconds").exists():
        shutil.rmtree(folder, ignore_errors=True)
        started = time.monotonic()
        search = ms.search_strategy.EvolutionarySearch(population_size=POPULATION)
        contexts, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(
            tasks, str(folder), strategy=search, seed=seed + 1
        )
        ms.tune_tasks(
            tasks=contexts,
            task_weights=weights,
            work_dir=str(folder),
            max_trials_global=trials * len(tasks),
            max_trials_per_task=trials,
            num_trials_per_iter=ROUND,
            builder=ms.builder.LocalBuilder(f_build=build),
            cost_model=model,
            task_scheduler="round-robin",
        )
        (folder / "seconds").write_text(str(time.monotonic() - started))
    return float((folder / "seconds").read_text())


def bests(task: Any, folder: Path) -> list[tuple[int, Any]]:
    """Each record of the task that was the fastest so far, with the trials up to it."""
    database = ms.database.JSONDatabase(work_dir=str(folder), allow_missing=False)
    workloads = [json.loads(line) for line in (folder / "database_workload.json").read_text().splitlines()]
    own = database.commit_workload(task.dispatched[0])
    position = [workload[0] for workload in workloads].index(own.as_json()[0])
    lines = [json.loads(line) for line in (folder / "database_tuning_record.json").read_text().splitlines()]
    found, best = [], 1e9
    for trial, stored in enumerate((line[1] for line in lines if line[0] == position), 1):
        if statistics.mean(stored[1]) < best:
            best = statistics.mean(stored[1])
            found.append((trial, ms.database.TuningRecord.from_json(stored, own)))
    return found


def timed_again(records: list[Any], target: Any) -> list[float]:
    timers = []
    for record in records:
        candidate = record.as_measure_candidate()
        shapes = [([int(extent) for extent in it.shape], str(it.dtype)) for it in candidate.args_info]
        arguments = [tvm.runtime.tensor(np.random.rand(*shape).astype(dtype)) for shape, dtype in shapes]
        timers.append((build(candidate.sch.mod, target).time_evaluator("main", tvm.cpu(), number=3), arguments))
    turns = [[timer(*arguments).mean for timer, arguments in timers] for _ in range(TURNS)]
    return [float(seconds) for seconds in np.median(turns, axis=0)]


def curves(tasks: list[Any], folders: dict[str, Path], trials: int, target: Any) -> dict[str, list[float]]:
    """For each model, the tasks' weighted milliseconds after each round."""
    totals = {name: np.zeros(trials // ROUND) for name in folders}
    for task in tasks:
        found = [(name, *best) for name, folder in folders.items() for best in bests(task, folder)]
        seconds = timed_again([record for _, _, record in found], target)
        for name, total in totals.items():
            own = [(trial, again) for (by, trial, _), again in zip(found, seconds, strict=True) if by == name]
            for index in range(len(total)):
                so_far = [again for trial, again in own if trial <= ROUND * (index + 1)]
                total[index] += 1e3 * task.weight * (so_far[-1] if so_far else np.inf)
    return {name: total.round(3).tolist() for name, total in totals.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the ONNX file to pretrain on")
    parser.add_argument("network", type=Path, help="the ONNX file to tune")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--source-tasks", type=int, default=8)
    parser.add_argument("--tasks", type=int, default=4)
    parser.add_argument("--trials", type=int, default=64, help="for each task of both networks")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    work: Path = arguments.work
    cpu, cores = tvm.target.codegen.llvm_get_system_cpu(), ms.utils.cpu_count(logical=False)
    # TVM would take every second core for a hyperthread, and time programs for two cores on one.
    os.environ["TVM_NUM_THREADS"] = str(cores)
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": cores})
    known = heaviest(arguments.source, target, arguments.source_tasks, [])
    tasks = heaviest(arguments.network, target, arguments.tasks, known)

    tune(known, work / "source", arguments.trials, "xgb", 0)
    pretrained = FamilyModel()
    records = pretrained.pretrain(work / "source")
    pretrained.save(work / "pretrained")
    for seed in range(arguments.seeds):
        models = {"xgboost": "xgb", "foresee": FamilyModel(work / "pretrained", seed=seed)}
        folders = {name: work / f"{name}-{seed}" for name in models}
        seconds = {name: tune(tasks, folders[name], arguments.trials, model, seed) for name, model in models.items()}
        result = curves(tasks, folders, arguments.trials, target)
        reached = [ROUND * (n + 1) for n, own in enumerate(result["foresee"]) if own <= result["xgboost"][-1]]
        summary = {
            "cpu": cpu,
            "threads": tvm.runtime.num_threads(),
            "pretrained_on": records,
            "tasks": [core(task) for task in tasks],
        }
        summary |= {"milliseconds": result, "trials_to_match": min(reached, default=None), "seconds": seconds}
        (work / f"seed-{seed}.json").write_text(json.dumps(summary) + "\n")
        print(json.dumps(summary), flush=True)


if __name__ == "__main__":
    main()
