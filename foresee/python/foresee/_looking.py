"""Listing a network's tasks, and writing reports."""

import json
import os
from collections.abc import Iterable
from typing import Any

from . import _native
from ._learning import Bundle, loaded
from ._options import Constants, Dims, FamilyRule, Precision, StrPath, encode, names, sizes_and_ranges, widened


def tasks(
    network: StrPath,
    *,
    dims: Dims | None = None,
    constants: Constants | None = None,
    precision: Precision = "f32",
    families: FamilyRule = "core-op",
) -> list[dict[str, Any]]:
    """The `tasks` of `foresee tasks --json`: each with its `key`, `family`, `weight`, shapes and ONNX `nodes`."""
    return list(
        json.loads(_native.tasks(os.fspath(network), sizes_and_ranges(dims), widened(constants), precision, families))
    )


def report(
    subjects: StrPath | Iterable[StrPath],
    path: StrPath,
    *,
    bundle: Bundle | StrPath | None = None,
    dataset: StrPath | None = None,
    machine: str | None = None,
) -> None:
    """Writes an HTML page about the folder of a tuning, a bundle or a dataset, or about several tunings."""
    folders = names(subjects)
    if not folders:
        raise _native.Error("there is nothing to report on")
    options = encode(
        other_runs=folders[1:],
        dataset=None if dataset is None else os.fspath(dataset),
        machine=machine,
        inputs=[] if bundle is None or isinstance(bundle, Bundle) or bundle == "pretrained" else names(bundle),
    )
    _native.report(folders[0], path, None if bundle is None else loaded(bundle), options)
