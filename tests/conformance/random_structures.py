#!/usr/bin/env python3
"""Compare Foresee with ONNX Runtime on seeded models of nested branches, loops, functions and sequences.

tests/conformance/random_structures.py --count 200              # through the interpreter
tests/conformance/random_structures.py --cli foresee --count 8  # through generated C
tests/conformance/random_structures.py --first SEED --count 1 --show
"""

import argparse
import sys
import tempfile
from pathlib import Path

import onnx
from cases import difference
from differential.oracle import RUNTIME_ERRORS, session_of
from differential.structures import draw
from runners import CommandLine, Interpreter, Refused, Runner

UNJUDGED = "ONNX Runtime refuses it"


def fault(runner: Runner, seed: int, show: bool) -> str | None:
    model, inputs = draw(seed)
    if show:
        print(onnx.printer.to_text(model))
    try:
        (expected,) = session_of(model.SerializeToString()).run(None, inputs)
    except RUNTIME_ERRORS as error:
        return f"{UNJUDGED}: {str(error)[:200]}"
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder) / "random.onnx")
        try:
            (result,) = runner.run(Path(folder) / "random.onnx", inputs, 1)
        except (Refused, RuntimeError) as error:
            return str(error)
    return difference(result, expected)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    built = Path(__file__).resolve().parents[2] / "target/debug/examples/interpret"
    parser.add_argument("--interpreter", type=Path, default=built, help="the built example")
    parser.add_argument("--cli", type=Path, help="run through this foresee binary instead of the interpreter")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=80, help="how many models")
    parser.add_argument("--show", action="store_true", help="print each model")
    arguments = parser.parse_args()
    runner: Runner = CommandLine(arguments.cli) if arguments.cli else Interpreter(arguments.interpreter)
    faults = []
    for seed in range(arguments.first, arguments.first + arguments.count):
        if found := fault(runner, seed, arguments.show):
            print(f"seed {seed}: {found}", file=sys.stderr)
            faults.append(found)
    judged = arguments.count - sum(found.startswith(UNJUDGED) for found in faults)
    right = arguments.count - len(faults)
    print(f"{right} of {judged} models are right; ONNX Runtime refuses {arguments.count - judged} more")
    return int(right < judged or 2 * judged < arguments.count)


if __name__ == "__main__":
    sys.exit(main())
