"""The operators into which ONNX Runtime fuses a graph."""

from typing import Any

import numpy as np

from differential.builder import Builder, Operand
from differential.draws.products import columns
from differential.draws.registry import draws

ACTIVATIONS = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.1], "HardSigmoid": [0.25, 0.375]}
"""Those that follow both convolutions and matrix products, with their parameters."""


def integers(g: Builder, low: int, high: int, shape: list[int], dtype: Any = np.int32) -> Operand:
    """From `low` to `high`, both included."""
    return g.given(g.arrays.integers(low, high + 1, shape).astype(dtype), constant=0.2)


def normal(g: Builder, x: Operand, *shape: int) -> Operand:
    return g.given((g.arrays.standard_normal(shape) / 2).astype(x.dtype))


@draws("com.microsoft.Gelu com.microsoft.QuickGelu")
def plain_gelu(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, alpha=g.maybe(1.0, 1.5))


@draws("com.microsoft.BiasGelu com.microsoft.FastGelu", 1)
def biased_gelu(g: Builder, op: str, x: Operand) -> None:
    bias = g.weights(x.shape[-1:], x.dtype)
    g.add(op, x, bias if op.endswith("BiasGelu") else g.maybe(bias))


@draws("SimplifiedLayerNormalization", 1)
def simplified_norm(g: Builder, op: str, x: Operand) -> None:
    axis = g.rng.randrange(x.rank)
    g.add(op, x, g.weights(x.shape[axis:], x.dtype), axis=g.signed(axis, x.rank), epsilon=g.maybe(1e-6, 0.5))


@draws("com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization", 2, 3)
def skip_norm(g: Builder, op: str, x: Operand) -> None:
    gamma, beta, bias = (normal(g, x, x.shape[-1]) for _ in range(3))
    skip = normal(g, x, *g.pick(x.shape, x.shape[-2:], (1,) * (x.rank - 2) + x.shape[-2:]))
    g.add(op, x, skip, gamma, beta=g.maybe(beta), bias=g.maybe(bias), epsilon=g.pick(1e-3, 0.5))


@draws("com.microsoft.EmbedLayerNormalization", 2, 2)
def embed(g: Builder, op: str, x: Operand) -> None:
    words, width = x.shape
    tokens = [g.pick(1, 2), g.pick(1, 3, 5)]
    has_segments = g.chance(0.7)
    g.add(
        op,
        integers(g, 0, words - 1, tokens),
        integers(g, 0, 1, tokens) if has_segments else None,
        x,
        normal(g, x, 7, width),
        normal(g, x, 2, width) if has_segments else None,
        normal(g, x, width),
        normal(g, x, width),
        g.maybe(integers(g, 0, 1, tokens)),
        g.pick(None, integers(g, 0, 6, [g.pick(1, tokens[0]), tokens[1]])),
        outputs=g.pick(2, 3),
        epsilon=g.pick(1e-3, 0.5),
    )


@draws("com.microsoft.FusedConv", 4, 4)
def conv(g: Builder, op: str, x: Operand) -> None:
    groups = g.divisor(x.shape[1])
    channels = groups * g.pick(1, 2, 5)
    kernel = g.pick(1, 3)
    activation, parameters = g.pick(*ACTIVATIONS.items(), ("Clip", [-0.5, 1.0]))
    weights = g.weights([channels, x.shape[1] // groups, kernel, kernel], x.dtype)
    residual = g.pick(None, normal(g, x, x.shape[0], channels, *x.shape[2:]))
    settings = {"activation": activation, "activation_params": parameters or None}
    g.add(
        op,
        x,
        weights,
        g.maybe(normal(g, x, channels)),
        residual,
        outputs=1,
        group=groups,
        pads=[kernel // 2] * 4,
        **settings,
    )


@draws("com.microsoft.FusedGemm", 2, 2)
def gemm(g: Builder, op: str, x: Operand) -> None:
    width = columns(g)
    activation, parameters = g.pick(*ACTIVATIONS.items(), ("Elu", [0.5]), ("Softplus", []), ("Softsign", []))
    settings = dict(zip(["activation_alpha", "activation_beta"], parameters, strict=False))
    weights = g.weights([width, x.shape[1]], x.dtype)
    bias = g.maybe(normal(g, x, width))
    g.add(op, x, weights, bias, outputs=1, transB=1, alpha=g.maybe(0.5), activation=activation, **settings)


@draws("com.microsoft.FusedMatMul com.microsoft.TransposeMatMul", 2, 4)
def matmul(g: Builder, op: str, x: Operand) -> None:
    flip_a, flip_b = g.each(2, 0, 1)
    move_a, move_b = g.each(2, 0, 1) if x.rank > 2 and g.has(op, "transBatchA") else (0, 0)
    *batch, first, second = (*x.shape[1:-1], x.shape[0], x.shape[-1]) if move_a else x.shape
    matrix = [first if flip_a else second, columns(g)][:: -1 if flip_b else 1]
    other = g.weights([matrix[0], *batch, matrix[1]] if move_b else [*batch, *matrix], x.dtype)
    g.add(op, x, other, alpha=g.maybe(0.35), transA=flip_a, transB=flip_b, transBatchA=move_a, transBatchB=move_b)


def mask(g: Builder, batch: int, queries: int, keys: int) -> Operand | None:
    """In each of its forms. Every query sees the first key, since a row of nothing but the filter has few digits."""
    ends = g.arrays.integers(1, keys + 1, [batch])
    flags = g.arrays.integers(0, 2, g.pick([batch, keys], [batch, queries, keys]))
    flags[..., 0] = 1
    chosen = g.pick(None, ends, np.concatenate([ends, np.zeros_like(ends)]), flags, flags)
    return None if chosen is None else g.given(chosen.astype(np.int32), constant=0.2)


def attention_settings(g: Builder, x: Operand, heads: int, keys: int) -> dict[str, Any]:
    batch, queries, _ = x.shape
    return {
        "attention_bias": g.pick(None, normal(g, x, g.pick(1, batch), g.pick(1, heads), queries, keys)),
        "num_heads": heads,
        "scale": g.maybe(0.25),
        "mask_filter_value": g.maybe(-3.0, -1e9),
    }


@draws("com.microsoft.Attention", 3, 3)
def attention(g: Builder, op: str, x: Operand) -> None:
    batch, queries, inputs = x.shape
    heads, size, past = g.pick(1, 2, 3), g.pick(2, 4, 16), g.pick(0, 0, 3)
    widths = [heads * size, heads * size, heads * (size if past else g.pick(size, 3))]
    g.add(
        op,
        x,
        normal(g, x, inputs, sum(widths)),
        normal(g, x, sum(widths)),
        mask(g, batch, queries, past + queries),
        normal(g, x, 2, batch, heads, past, size) if past else None,
        outputs=2 if past else 1,
        qkv_hidden_sizes=g.maybe(widths) if len(set(widths)) == 1 else widths,
        unidirectional=g.maybe(0, 1),
        **attention_settings(g, x, heads, past + queries),
    )


@draws("com.microsoft.MultiHeadAttention", 3, 3)
def multi_head_attention(g: Builder, op: str, x: Operand) -> None:
    batch, queries, width = x.shape
    heads = g.divisor(width)
    size = width // heads
    keys = g.pick(queries, queries, 3)
    is_cached = g.chance(0.2)
    past = 0 if is_cached else g.pick(0, 2)
    shape = [batch, heads, keys, size] if is_cached else [batch, keys, width]
    g.add(
        op,
        x,
        normal(g, x, *shape),
        normal(g, x, *shape),
        g.maybe(normal(g, x, 3 * width)),
        mask(g, batch, queries, past + keys),
        outputs=3 if past else 1,
        past_key=normal(g, x, batch, heads, past, size) if past else None,
        past_value=normal(g, x, batch, heads, past, size) if past else None,
        # ONNX Runtime lays its causal mask out for as many new keys as queries.
        unidirectional=g.maybe(0, 1) if keys == queries else None,
        **attention_settings(g, x, heads, past + keys),
    )


@draws("com.microsoft.GroupQueryAttention", 3, 3)
def group_query_attention(g: Builder, op: str, x: Operand) -> None:
    # With no past, nothing in its schema ties the type of the cache to a half type of the queries.
    x = g.fresh([1], np.dtype(np.float32))
    shared, size, past = g.pick(1, 2), 16, g.pick(0, 3)
    heads = shared * g.pick(1, 3)
    # Several new tokens after a past are taken one sequence at a time.
    batch, new = g.pick((1, 3), (2, 1), (1, 1) if past else (2, 4))
    total = past + new
    widths = [heads * size, shared * size, shared * size]
    projections = [normal(g, x, batch, new, width) for width in g.pick(widths, [sum(widths)])]
    held = past + g.pick(0, 0, new + 2)
    rotates = g.chance(0.6)
    cos, sin = (normal(g, x, total + 4, size // 2) if rotates else None for _ in range(2))
    g.add(
        op,
        *projections,
        outputs=3,
        past_key=normal(g, x, batch, shared, held, size) if held else None,
        past_value=normal(g, x, batch, shared, held, size) if held else None,
        seqlens_k=integers(g, new if past else total - 1, total - 1, [batch]),
        total_sequence_length=g.constant(total, np.int32),
        cos_cache=cos,
        sin_cache=sin,
        attention_bias=g.pick(None, normal(g, x, 1, heads, new, total)),
        num_heads=heads,
        kv_num_heads=shared,
        do_rotary=int(rotates),
        rotary_interleaved=g.maybe(0, 1),
        scale=g.maybe(0.5),
        softcap=g.maybe(0.0, 2.0),
        local_window_size=g.maybe(-1, 2),
    )


@draws("com.microsoft.RotaryEmbedding", 3, 4)
def rotary_embedding(g: Builder, op: str, x: Operand) -> None:
    if x.shape[-1] % 2:
        x = g.fresh([*g.each(x.rank - 1, 1, 2, 3), g.pick(2, 8, 18)], x.dtype, constant=0.1)
    heads = g.divisor(x.shape[-1] // 2) if x.rank == 3 else x.shape[1]
    size = x.shape[-1] // heads if x.rank == 3 else x.shape[-1]
    rotated = g.maybe(2 * g.rng.randint(1, size // 2))
    rows = x.shape[-2] + 3
    positions = g.pick(integers(g, 0, 3, [1], np.int64), integers(g, 0, rows - 1, [x.shape[0], x.shape[-2]], np.int64))
    tables = [normal(g, x, rows, (rotated or size) // 2) for _ in range(2)]
    stated_heads = heads if rotated else g.maybe(heads)
    g.add(op, x, positions, *tables, num_heads=stated_heads, rotary_embedding_dim=rotated, interleaved=g.maybe(0, 1))
