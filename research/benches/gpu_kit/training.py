"""The stage that trains on the GPU and on the CPU. The shipped dataset serves, so it needs no earlier stage."""

from stage import ROOT, Result, Stage, StepFailed

DATASET = ROOT / "pretrained/data"
MACHINE = ("--machine", "24e630")
HELD_OUT = "resnet50"
# Seeds differ by about a quarter of this in pairwise accuracy.
TOLERANCE = 0.02
# With fewer records, validation keeps no tree, and both devices score as the estimate does.
REHEARSED = {"gbdt": ("--max-records", 3000, "--rounds", 20), "trunk": ("--max-records", 300, "--rounds", 2)}


def train(stage: Stage, model: str, device: str, pairwise: dict[str, float]) -> Result:
    """Notes its score in `pairwise`, and fails if the GPU's is then worse than the CPU's."""
    size = REHEARSED[model] if stage.is_rehearsal else ()
    bundle = stage.work / f"{model}-{device}"
    options = ("--model", model, "--device", device, "--hold-out", HELD_OUT, *MACHINE, *size)
    seconds = stage.foresee("train", DATASET, *options, "-o", bundle, limit=90)["seconds"]
    scored = stage.foresee("eval", bundle, DATASET, "--network", HELD_OUT, *MACHINE)
    pairwise[device] = scored["pairwise"]
    result = {"seconds": seconds, "pairwise": scored["pairwise"], "top1": scored["top1"]}
    if len(pairwise) == 2 and pairwise["cuda"] < pairwise["cpu"] - TOLERANCE:
        raise StepFailed(f"the GPU trains a worse model than the CPU's {result}")
    return result | {"roofline_pairwise": scored["roofline"]["pairwise"]}


def compare_devices(stage: Stage) -> None:
    """The GPU goes first, since the CPU's figures can be had anywhere."""
    scores: dict[str, dict[str, float]] = {"gbdt": {}, "trunk": {}}
    for device in ("cuda", "cpu"):
        for model, pairwise in scores.items():
            stage.step(f"{model} on {device}", train, stage, model, device, pairwise)
