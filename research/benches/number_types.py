#!/usr/bin/env python3
"""Scores a float32 bundle on int8 and bf16 programs: as it is, after 2% of their records, and after all of them.

Prints one JSON line for each way and each held-out network. Only convolutions and dense layers are scored, since the
other tasks of these networks are float32. The dataset is that of the recipe's `low_precision` stage.
"""

import json
from pathlib import Path

from cli import foresee, remembered
from held_out import each, parser, trained

HELD_OUT = ["resnet50_int8", "bert_base_int8", "resnet50_bf16", "bert_base_bf16"]
KINDS = ("top1", "top5", "pairwise", "pairwise_interval")


def main() -> None:
    options = parser(__doc__)
    options.set_defaults(hold_out=HELD_OUT)
    options.add_argument("--init", required=True, help="a bundle that has seen only float32")
    arguments = options.parse_args()
    products = arguments.work / "products"
    families = each("--family", ["conv", "dense"])
    remembered(arguments.work / "products.json", "dataset", "select", arguments.dataset, *families, "-o", products)
    start = ("--init", arguments.init, "--validation", 0)
    bundles: dict[str, str | Path] = {
        "none": arguments.init,
        "2%": trained(arguments, "few", *start, "--sample", "0.02")[0],
        "all": trained(arguments, "all", *start)[0],
    }
    for way, bundle in bundles.items():
        evaluation = foresee("eval", bundle, products, *each("--network", arguments.hold_out))
        for network, scores in evaluation["by_network"].items():
            own, roofline = ({kind: ranker[kind] for kind in KINDS} for ranker in (scores, scores["roofline"]))
            print(json.dumps({"records": way, "network": network, **own, "roofline": roofline}), flush=True)


if __name__ == "__main__":
    main()
