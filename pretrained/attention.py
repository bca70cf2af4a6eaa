#!/usr/bin/env python3
"""Writes ONNX files that are one attention each, with and without a mask, into a folder. Needs `pip install onnx`."""

import sys
from pathlib import Path

import onnx

SCORES = """q_heads = Transpose<perm = [0, 2, 1, 3]>(q) k_heads = Transpose<perm = [0, 2, 3, 1]>(k)
    v_heads = Transpose<perm = [0, 2, 1, 3]>(v) scores = MatMul(q_heads, k_heads)"""
BLEND = "shares = Softmax(logits) blend = MatMul(shares, v_heads) y = Transpose<perm = [0, 2, 1, 3]>(blend)"
INPUTS = "float[batch, queries, heads, width] q, float[batch, keys, heads, width] k, float[batch, keys, heads, width] v"
GRAPHS = {
    "plain_attention": ("", "logits = Identity(scores)"),
    "masked_attention": (
        ", float[batch, 1, 1, keys] mask",
        "root = Constant<value_float = 7.0>() scaled = Div(scores, root) logits = Add(scaled, mask)",
    ),
}

for name, (mask, logits) in GRAPHS.items():
    header = f'<ir_version: 8, opset_import: ["": 17]> {name} ({INPUTS}{mask}) => (float[] y)'
    onnx.save(onnx.parser.parse_model(f"{header} {{ {SCORES} {logits} {BLEND} }}"), Path(sys.argv[1], f"{name}.onnx"))
