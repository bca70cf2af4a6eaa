#!/usr/bin/env python3
"""Exports torchvision, timm and transformers models with seeded random weights, by both of PyTorch's exporters.

Needs `pip install torch torchvision timm transformers onnx onnxscript`, and downloads nothing. Give the files to
`research/benches/versus_onnxruntime.py`. A file that exists is kept.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers

Example = tuple[Any, dict[str, Any]]
SMALL: dict[str, Any] = {"num_hidden_layers": 2}


def pixels(size: int = 224) -> dict[str, Any]:
    return {"pixel_values": torch.randn(1, 3, size, size)}


def tokens() -> dict[str, Any]:
    return {"input_ids": torch.randint(5, 100, (1, 64)), "attention_mask": torch.ones(1, 64, dtype=torch.int64)}


def from_torchvision(name: str, **options: Any) -> Callable[[], Example]:
    return lambda: (torchvision.models.get_model(name, **options), {"x": torch.randn(1, 3, 224, 224)})


def from_timm(name: str, size: int = 224) -> Callable[[], Example]:
    return lambda: (timm.create_model(name), {"x": torch.randn(1, 3, size, size)})


def from_transformers(
    kind: str, inputs: Callable[[], dict[str, Any]], encoder: bool = False, **options: Any
) -> Callable[[], Example]:
    def make() -> Example:
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **options))
        return (model.get_encoder() if encoder else model), inputs()

    return make


DECODER = {"hidden_size": 512, "intermediate_size": 1376, "num_attention_heads": 8, "use_cache": False, **SMALL}
MODELS: dict[str, Callable[[], Example]] = {
    **{
        name: from_torchvision(name)
        for name in ("efficientnet_b0", "mobilenet_v3_small", "shufflenet_v2_x1_0", "regnet_y_400mf", "squeezenet1_1")
    },
    **{name: from_torchvision(name) for name in ("convnext_tiny", "swin_t", "densenet121")},
    "deeplabv3": from_torchvision("deeplabv3_mobilenet_v3_large", weights_backbone=None),
    **{name: from_timm(name) for name in ("tf_efficientnet_lite0", "levit_128s", "poolformer_s12", "resnest14d")},
    "mobilevit_xxs": from_timm("mobilevit_xxs", 256),
    "eva02_tiny": from_timm("eva02_tiny_patch14_224"),
    **{kind: from_transformers(kind, tokens, **SMALL) for kind in ("distilbert", "albert", "mpnet")},
    "deberta": from_transformers("deberta-v2", tokens, relative_attention=True, pos_att_type=["p2c", "c2p"], **DECODER),
    "modernbert": from_transformers("modernbert", tokens, **SMALL),
    "t5": from_transformers("t5", tokens, encoder=True, num_layers=2),
    "llama": from_transformers("llama", tokens, num_key_value_heads=2, **DECODER),
    "clip_vision": from_transformers("clip_vision_model", pixels, **SMALL),
    "segformer": from_transformers("segformer", pixels),
    "whisper": from_transformers("whisper", lambda: {"input_features": torch.randn(1, 80, 3000)}, encoder=True),
    **{
        kind: from_transformers(kind, lambda: {"input_values": torch.randn(1, 16000)}, **SMALL)
        for kind in ("wav2vec2", "wavlm", "wav2vec2-conformer")
    },
}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Takes the inputs by position and gives one tensor, as the exporters like."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Any) -> Any:
        result = self.model(**dict(zip(self.names, inputs, strict=True)))
        return next(iter(result.values())) if isinstance(result, dict) else result


def export(name: str, path: Path, dynamo: bool) -> None:
    torch.manual_seed(0)
    model, inputs = MODELS[name]()
    wrapped, arguments = FirstOutput(model, list(inputs)), tuple(inputs.values())
    with torch.no_grad():
        # Batch norms learn the activations' scale, without which deep untrained networks give all but zero.
        for module in wrapped.eval().modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.train().momentum = 1.0
        wrapped(*(torch.cat([x, x.flip(-1), x.roll(1, -1), x.roll(7, -1)]) for x in arguments))
        options = {} if dynamo else {"opset_version": 17}
        torch.onnx.export(wrapped.eval(), arguments, path, input_names=list(inputs), dynamo=dynamo, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        for exporter in ("script", "dynamo"):
            path = arguments.folder / f"{name}_{exporter}.onnx"
            try:
                if not path.exists():
                    export(name, path, exporter == "dynamo")
            except Exception as error:
                print(f"PyTorch cannot export {path.name}: {str(error)[:200]}", file=sys.stderr)


if __name__ == "__main__":
    main()
