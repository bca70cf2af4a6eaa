#!/usr/bin/env python3
"""Compare Foresee with ONNX Runtime and float64 on seeded random graphs, and shrink those that it gets wrong.

    tests/conformance/random_graphs.py --cli foresee                           # one graph around each operator
    tests/conformance/random_graphs.py --cli foresee --count 5000 --work DIR   # resumes where DIR's journal ends
    tests/conformance/random_graphs.py --cli foresee --count 5000 --work DIR --retry   # DIR's failures, after a fix
    tests/conformance/random_graphs.py --cli foresee --first SEED --count 1 --show     # one seed

The graphs cover all element types and attributes with awkward values, and all operators but the quantized ones, which
`quantized_graphs.py` has. `differential/exclusions.py` says what is left out, and why. Each failure is saved as
DIR/seed_N, which `cases.py` can run.
"""

import argparse
import re
import shutil
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from differential.batch import check
from differential.draws import OPERATORS, draw
from differential.graph import Sample
from differential.journal import Entry, Journal, group_of
from differential.judge import Failure
from differential.shrink import fewer_nodes, less_data, shrink
from quantized_draws import DRAWS as QUANTIZED
from runners import CommandLine, Interpreter, Runner

ROOT = Path(__file__).resolve().parents[2]


def operators_without_draws() -> list[str]:
    table = (ROOT / "compiler/graph/src/ops/mod.rs").read_text()
    supported = re.findall(r'^    \(\s*"([\w.]+)",', table, re.MULTILINE)
    if not supported:
        sys.exit("compiler/graph/src/ops/mod.rs has no table of operators")
    return sorted(set(supported) - set(OPERATORS) - set(QUANTIZED))


def batches(seeds: Sequence[int], size: int, exclusions: Counter[str]) -> Iterator[dict[int, Sample]]:
    """The seeds' graphs, in sets that can share a build."""
    waiting: dict[int, dict[int, Sample]] = defaultdict(dict)
    for seed in seeds:
        sample = draw(seed, exclusions)
        if sample.graph.bad_index:
            yield {seed: sample}
            continue
        waiting[sample.graph.opset][seed] = sample
        if len(waiting[sample.graph.opset]) == size:
            yield waiting.pop(sample.graph.opset)
    yield from waiting.values()


def minimal(runner: Runner, journal: Journal, sample: Sample, failure: Failure) -> tuple[Sample, Failure]:
    sample, failure = shrink(runner, sample, failure, fewer_nodes)
    # Shrinking the data takes many builds, and one small example of a group is enough.
    if journal.knows(group_of(sample, failure)):
        return sample, failure
    return shrink(runner, sample, failure, less_data)


def run(arguments: argparse.Namespace, journal: Journal) -> int:
    runner: Runner = CommandLine(arguments.cli) if arguments.cli else Interpreter(arguments.interpreter)
    seeds = range(arguments.first, arguments.first + arguments.count)
    if arguments.operator:
        # Seeds take the operators in turn.
        first = arguments.first + (OPERATORS.index(arguments.operator) - arguments.first) % len(OPERATORS)
        seeds = range(first, first + arguments.count * len(OPERATORS), len(OPERATORS))
    if arguments.retry:
        for seed in seeds:
            if seed in journal.entries and journal.entries[seed].group:
                journal.forget(seed)
    pending = [seed for seed in seeds if seed not in journal.entries]
    exclusions = Counter[str]()
    done = len(seeds) - len(pending)
    for batch in batches(pending, arguments.batch, exclusions):
        for (seed, sample), failure in zip(batch.items(), check(runner, list(batch.values())), strict=True):
            if arguments.show:
                print(f"seed {seed}: {sample.graph}")
            if failure is None:
                journal.append(Entry(seed))
                continue
            if arguments.shrink:
                sample, failure = minimal(runner, journal, sample, failure)
            print(f"seed {seed}: {journal.add_failure(seed, sample, failure).group}", file=sys.stderr)
        done += len(batch)
        print(f"{done} of {len(seeds)} graphs tried", file=sys.stderr)
    if arguments.show:
        for reason, count in exclusions.most_common():
            print(f"{count} nodes left out: {reason}")
    print(journal.summary(seeds))
    return int(any(journal.entries[seed].group for seed in seeds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    built = ROOT / "target/debug/examples/interpret"
    parser.add_argument("--interpreter", type=Path, default=built, help="the built example")
    parser.add_argument("--cli", type=Path, help="run through this foresee binary instead of the interpreter")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=len(OPERATORS), help="how many graphs")
    parser.add_argument("--operator", choices=OPERATORS, metavar="NAME", help="only the graphs around this operator")
    parser.add_argument("--batch", type=int, default=60, help="how many graphs share a build")
    parser.add_argument("--work", type=Path, help="keep the journal and the failures in this folder")
    parser.add_argument("--retry", action="store_true", help="run the journal's failures again")
    parser.add_argument("--no-shrink", dest="shrink", action="store_false", help="save failing graphs as drawn")
    parser.add_argument("--show", action="store_true", help="print each graph, and why nodes were left out")
    arguments = parser.parse_args()
    program = arguments.cli or arguments.interpreter
    if not shutil.which(program):
        parser.error(f"{program} is not a program")
    if missing := operators_without_draws():
        sys.exit(f"tests/conformance/differential/draws has no function for {', '.join(missing)}")
    # Overflows and NaNs are drawn on purpose.
    warnings.simplefilter("ignore", RuntimeWarning)
    with tempfile.TemporaryDirectory() as scratch:
        return run(arguments, Journal(arguments.work or Path(scratch)))


if __name__ == "__main__":
    sys.exit(main())
