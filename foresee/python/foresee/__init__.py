"""Foresee tunes a neural network's kernels, starting from what was learnt on other networks.

`Dataset` reads measured programs, `train` makes a `Bundle` of cost models from them, `evaluate` scores it, `tune` uses
it, and `TunedNetwork` runs the result. A `CostModel` of your own can take a bundle's place. `foresee.tvm` has a cost
model for TVM's MetaSchedule.
"""

from ._cost_model import CostModel, Group, Task
from ._dataset import Dataset, build_dataset, featurize, select
from ._features import COLUMNS, Features
from ._learning import Bundle, adapt, evaluate, explain, train
from ._looking import report, tasks
from ._native import VERSION, Error
from ._running import Decoder, Port, TunedNetwork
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
    "evaluate",
    "explain",
    "featurize",
    "report",
    "select",
    "tasks",
    "train",
    "tune",
]
