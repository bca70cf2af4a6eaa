"""Tuning networks."""

import json
import os
from collections.abc import Iterable
from typing import Any, Literal

from . import _native
from ._cost_model import CostModel
from ._learning import Bundle, native_model
from ._options import (
    Constants,
    Dims,
    FamilyRule,
    Precision,
    StrPath,
    Target,
    encode,
    measuring,
    names,
    sizes_and_ranges,
)


def tune(
    networks: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    time: float | None = None,
    trials: int | None = None,
    latency: float | None = None,
    cost_model: Bundle | CostModel | StrPath | None = None,
    experience: StrPath | Iterable[StrPath] = (),
    strategy: Literal["foresee", "ansor"] = "foresee",
    families: FamilyRule | None = None,
    name: str | None = None,
    dims: Dims | None = None,
    constants: Constants | None = None,
    precision: Precision = "f32",
    target: Target = "cpu",
    threads: int | None = None,
    queue: str | None = None,
    machine: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Tunes ONNX files or built-in networks into the folder `out`, and gives what `foresee tune --json` prints.

    `time` and `latency` are in seconds. A pair in `dims` is the least and the most size of a range.

    `cost_model` may also be "pretrained", "scratch" or a bundle's folder. By
    default it is the model that an earlier call left in `out`, or else the pretrained one. Ctrl-C raises once the best
    so far is saved, and the same call resumes.
    """
    model = None
    bundle_folder = None
    if isinstance(cost_model, str | os.PathLike):
        if cost_model not in ("pretrained", "scratch"):
            bundle_folder = os.fspath(cost_model)
    elif cost_model is not None:
        model = native_model(cost_model)
    options = encode(
        time=time,
        trials=trials,
        latency=latency,
        scratch=cost_model == "scratch",
        pretrained=cost_model == "pretrained",
        bundle_folder=bundle_folder,
        experience=names(experience),
        strategy=strategy,
        families=families,
        name=name,
    )
    sizes, ranges = sizes_and_ranges(dims)
    where = measuring(
        networks,
        sizes.items(),
        constants,
        ranges=ranges,
        precision=precision,
        target=target,
        threads=threads,
        queue=queue,
        machine=machine,
        seed=seed,
        overwrite=overwrite,
    )
    return dict(json.loads(_native.tune(out, model, options, where)))
