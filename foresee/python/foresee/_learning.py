"""Training and scoring cost models."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _native
from ._cost_model import Adapter, CostModel
from ._dataset import Dataset, opened
from ._options import FamilyRule, StrPath, encode, names


class Bundle:
    """Cost models for each family, and the best schedules seen. It comes from `train`, `load` or `pretrained`."""

    def __init__(self, native: _native.Bundle) -> None:
        if not isinstance(native, _native.Bundle):
            raise TypeError("a Bundle comes from foresee.train, Bundle.load or Bundle.pretrained")
        self._native = native

    @staticmethod
    def load(path: StrPath) -> "Bundle":
        """Reads a bundle's folder."""
        return Bundle(_native.Bundle.load(path))

    @staticmethod
    def pretrained() -> "Bundle":
        """The bundle that is built in."""
        return Bundle(_native.Bundle.pretrained())

    def save(self, path: StrPath) -> None:
        """Writes a folder that the `foresee` command reads too."""
        self._native.save(path)

    def info(self) -> dict[str, Any]:
        """Its `model`, `families`, training `records`, `validation` scores, `held_out` and `held_out_processors`."""
        return dict(json.loads(self._native.info()))


def native_model(model: Bundle | CostModel) -> object:
    return model._native if isinstance(model, Bundle) else Adapter(model)


def train(
    dataset: Dataset | StrPath,
    *,
    model: Literal["blend", "gbdt", "trunk", "mlp"] | None = None,
    loss: Literal["regression", "ranking"] | None = None,
    families: FamilyRule | None = None,
    hold_out: StrPath | Iterable[StrPath] = (),
    hold_out_machine: str | Iterable[str] = (),
    dims: Mapping[str, int] | None = None,
    init: Bundle | None = None,
    machine: str | None = None,
    max_records: int | None = None,
    rounds: int | None = None,
    device: str = "cpu",
    seed: int = 0,
) -> Bundle:
    """Pretrains a bundle. The options are those of `foresee train`."""
    options = encode(
        model=model,
        loss=loss,
        families=families,
        hold_out=names(hold_out),
        hold_out_machines=names(hold_out_machine),
        dims=dict(dims or {}),
        machine=machine,
        max_records=max_records,
        rounds=rounds,
        device=device,
        seed=seed,
    )
    return Bundle(_native.train(opened(dataset), init._native if init else None, options))


def evaluate(
    model: Bundle | CostModel,
    dataset: Dataset | StrPath,
    *,
    networks: StrPath | Iterable[StrPath] = (),
    origin: Literal["random", "search"] | None = None,
    machine: str | None = None,
    families: FamilyRule | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """What `foresee eval --json` prints: `top1`, `top5` and `pairwise`, in all and by network, family and origin.

    `families` sorts the tasks for a `CostModel`; a bundle has its own rule.
    """
    options = encode(networks=names(networks), origin=origin, machine=machine, families=families, seed=seed)
    return dict(json.loads(_native.evaluate(native_model(model), opened(dataset), options)))
