#!/usr/bin/env python3
"""Times a tuned library in turns with PyTorch, and prints one JSON object.

PyTorch runs the layers of the built-in network in strict float32, with batch norm folded. Both sides copy their inputs
from the host and their output back.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The benchmarks' own helpers lie one folder up.
sys.path.append(str(Path(__file__).resolve().parents[1]))

import numpy as np
import torch
from torch import nn
from tuned import Tuned, turn

Forward = Callable[..., Any]
HIDDEN, HEADS, LAYERS, VOCABULARY = 768, 12, 12, 30522


def resnet18() -> Forward:
    def conv(inputs: int, outputs: int, size: int, stride: int) -> Any:
        return nn.Conv2d(inputs, outputs, size, stride, size // 2)

    stem, head, blocks, width = conv(3, 64, 7, 2), nn.Linear(512, 1000), [], 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // width
        skip = conv(width, outputs, 1, stride) if stride > 1 else nn.Identity()
        blocks.append((conv(width, outputs, 3, stride), conv(outputs, outputs, 3, 1), skip))
        width = outputs

    def forward(image: Any) -> Any:
        x = nn.functional.max_pool2d(stem(image).relu_(), 3, 2, 1)
        for first, second, skip in blocks:
            x = (second(first(x).relu_()) + skip(x)).relu_()
        return head(x.mean((2, 3)))

    return forward


def bert_layer() -> Forward:
    projections, out = [nn.Linear(HIDDEN, HIDDEN) for _ in range(3)], nn.Linear(HIDDEN, HIDDEN)
    widen, narrow = nn.Linear(HIDDEN, 4 * HIDDEN), nn.Linear(4 * HIDDEN, HIDDEN)
    first_norm, second_norm = nn.LayerNorm(HIDDEN), nn.LayerNorm(HIDDEN)

    def forward(x: Any, seen: Any) -> Any:
        heads = [project(x).unflatten(2, (HEADS, -1)).transpose(1, 2) for project in projections]
        mixed = nn.functional.scaled_dot_product_attention(*heads, attn_mask=seen)
        x = first_norm(x + out(mixed.transpose(1, 2).flatten(2)))
        return second_norm(x + narrow(nn.functional.gelu(widen(x))))

    return forward


def bert_base() -> Forward:
    table, positions, norm = nn.Embedding(VOCABULARY, HIDDEN), torch.randn(512, HIDDEN), nn.LayerNorm(HIDDEN)
    layers = [bert_layer() for _ in range(LAYERS)]

    def forward(ids: Any, mask: Any) -> Any:
        x, seen = norm(table(ids) + positions[: ids.shape[1]]), mask.bool()[:, None, None, :]
        for layer in layers:
            x = layer(x, seen)
        return x

    return forward


NETWORKS = {"resnet18": resnet18, "bert_base": bert_base}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("mode", choices=("eager", "compiled"))
    parser.add_argument("--rehearsal", action="store_true", help="PyTorch runs on the CPU, for one turn")
    arguments = parser.parse_args()
    device = "cpu" if arguments.rehearsal else "cuda"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    with torch.device(device):
        forward = NETWORKS[arguments.network]()
    if arguments.mode == "compiled":
        # This mode replays a CUDA graph, as the library does.
        forward = torch.compile(forward, mode="reduce-overhead")
    ours = Tuned(arguments.folder, 1)
    inputs = [torch.from_numpy(array) for array in ours.inputs.values()]

    def theirs() -> Any:
        with torch.inference_mode():
            return forward(*(tensor.to(device) for tensor in inputs)).cpu()

    # The first runs compile, choose cuDNN's algorithms and record the graph.
    shapes = {tuple(theirs().shape) for _ in range(4)}
    if shapes != {ours.outputs[0].shape}:
        raise SystemExit(f"PyTorch gives the shape {shapes}, and the library {ours.outputs[0].shape}")
    turns = np.array([(turn(ours.run), turn(theirs)) for _ in range(1 if arguments.rehearsal else 7)])
    foresee_ms, pytorch_ms = map(float, np.median(turns, axis=0))
    ratio = float(np.median(turns[:, 0] / turns[:, 1]))
    print(json.dumps({"foresee_ms": foresee_ms, "pytorch_ms": pytorch_ms, "ratio": ratio, "torch": torch.__version__}))


if __name__ == "__main__":
    main()
