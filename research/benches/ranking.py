#!/usr/bin/env python3
"""Trains each kind of model under each loss, and scores it on held-out networks beside random and roofline rankers.

Prints one JSON line for each ranker and seed, with top-1, top-5 and pairwise scores on all programs and on the searched
ones alone.
"""

import json

from cli import foresee
from held_out import each, parser, summary, trained

RANKERS = [f"{model}-{loss}" for model in ("blend", "trunk", "gbdt", "mlp") for loss in ("regression", "ranking")]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--rankers", nargs="+", default=RANKERS, choices=RANKERS)
    options.add_argument("--seeds", type=int, nargs="+", default=[0])
    options.add_argument("--machine", required=True, help="the machine whose records are scored; all are trained on")
    arguments = options.parse_args()

    for seed in arguments.seeds:
        for ranker in arguments.rankers:
            model, loss = ranker.split("-")
            how = ("--machine", "all", "--model", model, "--loss", loss, "--seed", seed)
            bundle, training = trained(arguments, f"{ranker}-{seed}", *how)
            scope = ("--machine", arguments.machine, *each("--network", arguments.hold_out))
            every = foresee("eval", bundle, arguments.dataset, *scope)
            searched = foresee("eval", bundle, arguments.dataset, *scope, "--origin", "search")
            families = {family: round(scores["top1"], 4) for family, scores in every["by_family"].items()}
            row = {"ranker": ranker, "seed": seed, "records": training["records"]}
            print(json.dumps({**row, "all": summary(every), "search": summary(searched), "families": families}))
    for ranker in ("roofline", "random"):
        print(json.dumps({"ranker": ranker, "all": summary(every, ranker), "search": summary(searched, ranker)}))


if __name__ == "__main__":
    main()
