#!/usr/bin/env python3
"""Times the libraries of two output folders in turns, such as one network as two versions of Foresee build it.

Needs `pip install numpy`. Prints one JSON line, whose ratio is the second's latency over the first's.
"""

import argparse
import json
import statistics
from pathlib import Path

from tuned import Tuned, turn

TURN_SECONDS = 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=Path)
    parser.add_argument("second", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--loads", type=int, default=5, help="how often both are loaded, each time into other memory")
    parser.add_argument("--turns", type=int, default=10, help="the turns after each load")
    arguments = parser.parse_args()
    timings = []
    for _ in range(arguments.loads):
        first = Tuned(arguments.first, arguments.threads)
        second = Tuned(arguments.second, arguments.threads)
        timings += [(turn(first.run, TURN_SECONDS), turn(second.run, TURN_SECONDS)) for _ in range(arguments.turns)]
    lower, ratio, upper = statistics.quantiles(after / before for before, after in timings)
    first_ms, second_ms = (statistics.median(side) for side in zip(*timings, strict=True))
    names = {"first": arguments.first.name, "second": arguments.second.name}
    print(
        json.dumps({**names, "first_ms": first_ms, "second_ms": second_ms, "ratio": ratio, "quartiles": [lower, upper]})
    )


if __name__ == "__main__":
    main()
