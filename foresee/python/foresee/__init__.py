"""Foresee tunes a neural network's kernels, starting from what was learnt on other networks.

`session` opens a model in ONNX Runtime, and has Foresee run the parts that it is faster at.

`Dataset` reads measured programs, `train` makes a `Bundle` of cost models from them, `evaluate` scores it, `tune` uses
it, and `TunedNetwork` runs the result. A `CostModel` of your own can take a bundle's place. `foresee.tvm` has a cost
model for TVM's MetaSchedule.
"""

from ._command import build_for, command, described_machines, doctor, repack, rewrite
from ._cost_model import CostModel, Group, Task
from ._dataset import Dataset, build_dataset, featurize, select
from ._features import COLUMNS, Features
from ._gathering import contribute, import_tenset, merge, repeat, retime
from ._learning import Bundle, adapt, evaluate, explain, train
from ._looking import report, tasks
from ._native import VERSION, Error
from ._progress import progress
from ._running import Decoder, Port, TunedNetwork
from ._session import provider_path, session
from ._tuning import tune

__version__ = VERSION
__all__ = [
    "COLUMNS",
    "Bundle",
    "CostModel",
    "Dataset",
    "Decoder",
    "Error",
    "Features",
    "Group",
    "Port",
    "Task",
    "TunedNetwork",
    "adapt",
    "build_dataset",
    "build_for",
    "command",
    "contribute",
    "described_machines",
    "doctor",
    "evaluate",
    "explain",
    "featurize",
    "import_tenset",
    "merge",
    "progress",
    "provider_path",
    "repack",
    "repeat",
    "report",
    "retime",
    "rewrite",
    "select",
    "session",
    "tasks",
    "train",
    "tune",
]
