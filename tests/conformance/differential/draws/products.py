"""Matrix products, and attention."""

import numpy as np
from onnx import TensorProto

from differential.builder import Builder, Operand
from differential.draws.registry import draws
from differential.graph import is_float
from differential.numbers import BOOL


def columns(g: Builder) -> int:
    return g.pick(1, 2, 3, 5, 16, 19)


@draws("MatMul", 1, 4)
def matmul(g: Builder, op: str, x: Operand) -> None:
    batch = g.broadcastable(x.shape[:-2])
    if g.chance(0.25):
        g.add(op, g.weights([*batch, columns(g), x.shape[-min(x.rank, 2)]], x.dtype), x)
        return
    shape = g.pick([x.shape[-1]], [x.shape[-1], columns(g)], [*batch, x.shape[-1], columns(g)])
    g.add(op, x, g.partner(x, lambda known: known[-2:-1] == x.shape[-1:] and len(known) == 2, shape))


@draws("Gemm", 2, 2)
def gemm(g: Builder, op: str, x: Operand) -> None:
    flip_a = g.pick(0, 1)
    flip_b = g.pick(0, 1)
    rows, depth = x.shape[::-1] if flip_a else x.shape
    width = columns(g)
    b = g.weights([width, depth] if flip_b else [depth, width], x.dtype)
    c = g.weights(g.broadcastable([rows, width]), x.dtype)
    # ONNX does not say how integers are scaled by a float.
    scales = {"alpha": g.maybe(0.5, -1.3), "beta": g.maybe(0.0, 0.35)} if is_float(x.dtype) else {}
    g.add(op, x, b, g.maybe(c) if g.opset >= 11 else c, outputs=1, transA=flip_a, transB=flip_b, **scales)


@draws("Einsum", 1, 4)
def einsum(g: Builder, op: str, x: Operand) -> None:
    extents = dict(zip("abcd", x.shape, strict=False)) | {"y": columns(g), "z": 2}
    terms = ["abcd"[: x.rank]]
    if x.rank > 1 and x.shape[0] == x.shape[1] and g.chance(0.5):
        terms[0] = terms[0].replace("b", "a")
    operands = [x]
    for _ in range(g.pick(0, 1, 1, 2)):
        terms.append("".join(g.rng.sample(sorted(extents), g.rng.randint(1, 3))))
        operands.append(g.weights([extents[label] for label in terms[-1]], x.dtype))
    labels = sorted(set("".join(terms)))
    kept = "".join(g.rng.sample(labels, g.rng.randint(0, len(labels))))
    equation = ",".join(terms) + g.pick("", f"->{kept}", f"->{kept}")
    if "a" in kept and all(term.count("a") == 1 for term in terms) and g.chance(0.5):
        equation = equation.replace("a", "...")
    g.add(op, *operands, equation=equation)


@draws("Attention", 3, 4)
def attention(g: Builder, op: str, x: Operand) -> None:
    batch = x.shape[0]
    heads = x.shape[1] if x.rank == 4 else g.divisor(x.shape[2])
    queries = x.shape[-2]
    size = x.shape[-1] if x.rank == 4 else x.shape[2] // heads
    shared = g.divisor(heads)
    keys = g.pick(1, 3, 5, queries)
    value_size = g.pick(size, 3)

    def projected(width: int) -> Operand:
        return g.weights([batch, shared, keys, width] if x.rank == 4 else [batch, keys, shared * width], x.dtype)

    past = g.pick(0, 2)
    cache = [g.weights([batch, shared, past, width], x.dtype) if past else None for width in (size, value_size)]
    mask_shape = [*g.pick([], [batch, 1], [batch, heads]), queries, past + keys]
    hidden = g.arrays.random(mask_shape) < 0.3
    added = np.where(hidden, g.pick(-np.inf, -1e4, -1.5), 0).astype(x.dtype)
    mask = g.pick(None, g.given(np.asarray(~hidden, BOOL)), g.given(added))
    valid = g.given(g.arrays.integers(1, keys + 1, [batch])) if not past and g.chance(0.2) else None
    outputs = g.pick(1, 3, 4, 4) if past else 1
    g.add(
        op,
        x,
        projected(size),
        projected(value_size),
        mask,
        *cache,
        outputs=outputs,
        nonpad_kv_seqlen=valid,
        q_num_heads=heads if x.rank == 3 else None,
        kv_num_heads=shared if x.rank == 3 else None,
        is_causal=g.maybe(0, 1),
        scale=g.maybe(0.25, 1.0),
        softcap=g.maybe(0.0, 2.0),
        qk_matmul_output_mode=g.maybe(0, 1, 2, 3) if outputs == 4 else None,
        softmax_precision=None if x.dtype == np.float64 else g.maybe(TensorProto.FLOAT),
        left_window_size=g.maybe(-1, 1, 2),
        right_window_size=g.maybe(-1, 0, 1),
    )


@draws("RotaryEmbedding", 3, 4)
def rotary_embedding(g: Builder, op: str, x: Operand) -> None:
    if x.shape[-1] % 2:
        x = g.fresh([*g.each(x.rank - 1, 1, 2, 3), g.pick(2, 8, 18)], x.dtype, constant=0.1)
    heads = g.divisor(x.shape[-1] // 2) if x.rank == 3 else None
    size = x.shape[-1] // (heads or 1)
    rotated = g.maybe(2 * g.rng.randint(1, size // 2))
    tokens = [x.shape[0], x.shape[-2]]
    rows = x.shape[-2] + 3
    ids = g.maybe(g.given(g.arrays.integers(0, rows, tokens)))
    caches = [g.weights([*([rows] if ids else tokens), (rotated or size) // 2], x.dtype) for _ in range(2)]
    g.add(op, x, *caches, ids, num_heads=heads, rotary_embedding_dim=rotated, interleaved=g.maybe(0, 1))
