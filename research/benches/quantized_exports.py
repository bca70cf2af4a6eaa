#!/usr/bin/env python3
"""Makes the files that `low_precision.py` and `sessions.py` measure, with ONNX Runtime's quantizers.

What is there is kept. Needs what `real_exports.py` needs, and `pip install onnx_ir`. Calibration is on seeded noise,
which serves for timing and for comparing two runtimes on one file. The MobileNet has seeded weights.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from optimum.exporters.onnx import main_export
from real_exports import export_all, make_missing

IMAGE = (1, 3, 224, 224)


class Noise:
    """The calibration data."""

    def __init__(self) -> None:
        rng = np.random.default_rng(1)
        self.images = iter([{"pixel_values": rng.standard_normal(IMAGE, np.float32)} for _ in range(8)])

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self.images, None)


def mobilenet(path: Path) -> None:
    torch.manual_seed(0)
    model = timm.create_model("mobilenetv2_100")
    # Without statistics that fit them, seeded weights would let the activations die out.
    torch.optim.swa_utils.update_bn([torch.randn(8, *IMAGE[1:])], model)
    torch.onnx.export(model.eval(), (torch.randn(IMAGE),), path, input_names=["pixel_values"], dynamo=False)


def bert(path: Path) -> None:
    main_export("google-bert/bert-base-uncased", path.parent, task="feature-extraction", do_validation=False)
    path.with_name("model.onnx").rename(path)


def static(form: quantization.QuantFormat, path: Path) -> None:
    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    quantization.quantize_static(path.with_name("model.onnx"), path, Noise(), form, per_channel=True, **types)


def dynamic(path: Path) -> None:
    quantization.quantize_dynamic(path.with_name("model.onnx"), path, per_channel=True)


def nibbles(path: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(path.with_name("model.onnx")), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


FILES: dict[str, Callable[[Path], None]] = {
    "mobilenet_v2/model.onnx": mobilenet,
    "bert_base/model.onnx": bert,
    "timm_resnet18/qdq.onnx": partial(static, quantization.QuantFormat.QDQ),
    "timm_resnet50/qdq.onnx": partial(static, quantization.QuantFormat.QDQ),
    "timm_resnet18/qop.onnx": partial(static, quantization.QuantFormat.QOperator),
    "timm_resnet50/qop.onnx": partial(static, quantization.QuantFormat.QOperator),
    "mobilenet_v2/qdq.onnx": partial(static, quantization.QuantFormat.QDQ),
    "bert_base/quantized.onnx": dynamic,
    "minilm/nibbles.onnx": nibbles,
    "smollm2/nibbles.onnx": nibbles,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    export_all(folder)
    make_missing(folder, FILES)


if __name__ == "__main__":
    main()
