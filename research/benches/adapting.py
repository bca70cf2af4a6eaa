#!/usr/bin/env python3
"""Adapts a bundle to another machine of the dataset from a tenth of its records, beside training on all of them.

Prints one JSON line for each way and seed, with the scores on that machine's held-out networks. A seed draws the tenth.
"""

import json
from pathlib import Path

from cli import foresee
from held_out import each, parser, summary, trained


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--machine", required=True, help="the machine to adapt to")
    options.add_argument("--start", required=True, help="the machine that the starting bundle is trained on")
    options.add_argument("--seeds", type=int, default=3)
    arguments = options.parse_args()
    machine = ("--machine", arguments.machine)

    def report(way: str, seed: int, bundle: Path) -> None:
        evaluation = foresee("eval", bundle, arguments.dataset, *machine, *each("--network", arguments.hold_out))
        print(json.dumps({"way": way, "seed": seed, **summary(evaluation)}), flush=True)

    base, _ = trained(arguments, "base", "--machine", arguments.start)
    report("unadapted", 0, base)
    ways: dict[str, tuple[str | Path, ...]] = {
        "adapted-tenth": ("--init", base, "--sample", "0.1"),
        "scratch-tenth": ("--sample", "0.1"),
        "scratch-all": (),
        "adapted-all": ("--init", base),
    }
    for seed in range(arguments.seeds):
        for way, flags in ways.items():
            report(way, seed, trained(arguments, f"{way}-{seed}", *machine, *flags, "--seed", seed)[0])


if __name__ == "__main__":
    main()
