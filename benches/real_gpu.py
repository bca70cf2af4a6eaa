#!/usr/bin/env python3
"""Checks Foresee on an NVIDIA GPU in under ten minutes: results, a small dataset, training, and tuning beside PyTorch.

It needs the `foresee` binary (on the PATH, or named by FORESEE), a C compiler and NumPy, and fetches nothing. It looks
for NVRTC and libxgboost among Python's packages and in the CUDA toolkit. A step whose library is missing says so, and
the others still run. Each step prints one JSON line, and the exit status is 1 unless all of them passed.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tuned import Tuned, sample, turn

LIMIT_SECONDS = 570
MAX_ERROR = 1e-4
Result = dict[str, Any]


class StepFailed(Exception):
    pass


def find_libraries(work: Path) -> Result:
    """Sets the environment that lets `foresee` load them."""
    roots = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), *(Path(folder) / "nvidia" for folder in sys.path)]
    found = (path for root in roots for pattern in ("lib64", "*/lib") for path in root.glob(f"{pattern}/libnvrtc.so.*"))
    nvrtc = next(found, None)
    if nvrtc:
        # The name without a version is the one that is looked for first, and wheels lack it.
        (work / "libnvrtc.so").unlink(missing_ok=True)
        (work / "libnvrtc.so").symlink_to(nvrtc.resolve())
        folders = [*filter(None, [os.environ.get("LD_LIBRARY_PATH")]), str(work.resolve()), str(nvrtc.parent)]
        os.environ["LD_LIBRARY_PATH"] = ":".join(folders)
    if (package := importlib.util.find_spec("xgboost")) and package.origin:
        os.environ.setdefault("FORESEE_XGBOOST", str(Path(package.origin).parent / "lib" / "libxgboost.so"))
    torch = importlib.util.find_spec("torch")
    return {"nvrtc": nvrtc and str(nvrtc), "xgboost": os.environ.get("FORESEE_XGBOOST"), "torch": torch is not None}


def torch_resnet18(device: str) -> Callable[[], object]:
    """One run of the same layers as the built-in network, with batch norm folded and both copies included."""
    torch: Any = importlib.import_module("torch")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False

    def conv(inputs: int, outputs: int, size: int, stride: int) -> Any:
        return torch.nn.Conv2d(inputs, outputs, size, stride, size // 2, device=device)

    stem, head, blocks, width = conv(3, 64, 7, 2), torch.nn.Linear(512, 1000, device=device), [], 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // width
        skip = conv(width, outputs, 1, stride) if stride > 1 else torch.nn.Identity()
        blocks.append((conv(width, outputs, 3, stride), conv(outputs, outputs, 3, 1), skip))
        width = outputs
    image = torch.randn(1, 3, 224, 224)

    def run() -> object:
        with torch.inference_mode():
            x = torch.nn.functional.max_pool2d(stem(image.to(device)).relu_(), 3, 2, 1)
            for first, second, skip in blocks:
                x = (second(first(x).relu_()) + skip(x)).relu_()
            return head(x.mean((2, 3))).cpu()

    return run


class Checks:
    def __init__(self, work: Path, target: str) -> None:
        self.work, self.target, self.end = work, target, time.monotonic() + LIMIT_SECONDS

    def foresee(self, *arguments: str | Path, limit: float = 120) -> Result:
        command = [os.environ.get("FORESEE", "foresee"), *map(str, arguments), "--json"]
        limit = max(min(limit, self.end - time.monotonic()), 0.1)
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
        if done.returncode != 0:
            raise StepFailed(done.stderr[done.stderr.rfind("error: ") :].strip())
        result: Result = json.loads(done.stdout)
        return result

    def doctor(self) -> Result:
        return self.foresee("doctor", "--target", self.target)

    def error(self, network: str, folder: Path) -> float:
        """The library's distance from the CPU's, which shares neither schedules nor a compiler with it."""
        reference, rng = self.work / f"{network}-cpu", np.random.default_rng(0)
        if not reference.exists():
            self.foresee("tune", network, "--trials", "0", "-o", reference)
        inputs = []
        for n, port in enumerate(json.loads((folder / "manifest.json").read_text())["inputs"]):
            np.save(self.work / f"input{n}.npy", sample(port, rng))
            inputs.append(f"{port['name']}={self.work}/input{n}.npy")
        outputs = []
        for library in (folder, reference):
            self.foresee("run", library, "--input", *inputs, "--output", self.work / "output.npy")
            outputs.append(np.load(self.work / "output.npy"))
        error = float(np.linalg.norm(outputs[0] - outputs[1]) / np.linalg.norm(outputs[1]))
        if not error <= MAX_ERROR:
            raise StepFailed(f"{network} differs from the CPU's result by {error}")
        return error

    def results(self) -> Result:
        errors = {}
        for network in ("mobilenet_v2", "minilm"):
            self.foresee("tune", network, "--target", self.target, "--trials", "0", "-o", self.work / network)
            errors[network] = self.error(network, self.work / network)
        return errors

    def dataset(self) -> Result:
        options = ("--target", self.target, "--per-task", "24", "-o", str(self.work / "data"))
        built = self.foresee("dataset", "build", "mobilenet_v1", "minilm", *options, limit=180)
        failures = self.foresee("dataset", "info", self.work / "data")["by_failure"]
        if failures.keys() - {"timeout"}:
            raise StepFailed(f"candidates failed: {failures}")
        return built

    def train(self, model: str, device: str) -> Result:
        scores = {}
        for place in ("cpu", device):
            bundle = self.work / f"{model}-{place}"
            options = ("--model", model, "--device", place, "--hold-out", "minilm", "-o", str(bundle))
            seconds = self.foresee("train", self.work / "data", *options, limit=60)["seconds"]
            pairwise = self.foresee("eval", bundle, self.work / "data", "--network", "minilm")["pairwise"]
            scores[place] = {"seconds": seconds, "pairwise": pairwise}
        if scores[device]["pairwise"] < scores["cpu"]["pairwise"] - 0.05:
            raise StepFailed(f"{device} trains a worse model: {scores}")
        return scores

    def tuning(self) -> Result:
        folder = self.work / "resnet18"
        tuned = self.foresee("tune", "resnet18", "--target", self.target, "--time", "100s", "-o", folder, limit=150)
        return {key: tuned[key] for key in ("latency_ms", "trials", "time")} | {"error": self.error("resnet18", folder)}

    def beside_pytorch(self) -> Result:
        ours, theirs = Tuned(self.work / "resnet18", 1), torch_resnet18("cuda" if self.target == "cuda" else "cpu")
        turns = np.array([(turn(ours.run), turn(theirs)) for _ in range(7)])
        foresee_ms, pytorch_ms = map(float, np.median(turns, axis=0))
        return {
            "foresee_ms": foresee_ms,
            "pytorch_ms": pytorch_ms,
            "ratio": float(np.median(turns[:, 0] / turns[:, 1])),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="a folder for everything that it writes")
    parser.add_argument("--target", choices=["cuda", "opencl"], default="cuda")
    parser.add_argument("--network-device", default="vulkan", help="trains the neural model: vulkan, or cuda with tch")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    checks, passed = Checks(arguments.work, arguments.target), True
    steps: dict[str, Callable[[], Result]] = {
        "libraries": lambda: find_libraries(arguments.work),
        "doctor": checks.doctor,
        "results": checks.results,
        "tuning": checks.tuning,
        "beside PyTorch": checks.beside_pytorch,
        "dataset": checks.dataset,
        "training trees": lambda: checks.train("gbdt", "cuda"),
        "training a network": lambda: checks.train("trunk", arguments.network_device),
    }
    for name, step in steps.items():
        started = time.monotonic()
        try:
            outcome = {"result": step()}
        # PyTorch raises all kinds, and no step's failure should cost the others their time on the GPU.
        except (Exception, SystemExit) as error:
            outcome, passed = {"failed": {"kind": type(error).__name__, "cause": str(error)}}, False
        print(json.dumps({"step": name, "seconds": round(time.monotonic() - started, 1), **outcome}), flush=True)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
