"""A seed's graph. The seeds take the operators in turn, and put a few random nodes around each."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np

from differential.builder import Builder, Operand
from differential.draws import elementwise, fused, indexing, movement, products, recurrent, reductions, windows
from differential.draws.registry import DRAWS
from differential.exclusions import Excluded
from differential.graph import Sample
from differential.oracle import allows
from differential.schemas import exists, schema_of

# Importing a module registers its operators.
__all__ = [
    "OPERATORS",
    "draw",
    "elementwise",
    "fused",
    "indexing",
    "movement",
    "products",
    "recurrent",
    "reductions",
    "windows",
]

OPERATORS = sorted(DRAWS)

OPSETS = {9: 1, 10: 1, 12: 1, 17: 2, 21: 3, 24: 2, 29: 2}
"""The opsets that are drawn, and their weights. They are few, since only graphs of one opset can share a build."""

COMMON = "Add Sub Mul Div Relu Cast Reshape Transpose Slice Concat Conv MatMul ReduceMean Softmax".split()
REVEALING = "ArgMax Cast Equal Floor Greater Log Sign".split()
"""The operators that turn an error in the last bit into a large one."""

INDEXED = {"Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND"}
ATTEMPTS = 200


def takes(g: Builder, op: str, x: Operand) -> bool:
    inputs = schema_of(op, g.opset).inputs
    return x.rank in DRAWS[op].ranks and (not inputs or allows(inputs[data_position(op)], x.dtype))


def data_position(op: str) -> int:
    """The input that the operand of a draw becomes, or lends its type to."""
    return {"Where": 1, "OneHot": 2, "com.microsoft.EmbedLayerNormalization": 2}.get(op, 0)


def try_node(g: Builder, op: str, exclusions: Counter[str]) -> bool:
    """Tries to add a node, on an earlier result if one fits."""
    results = [x for x in g.results() if takes(g, op, x)]
    if results:
        x = results[-1] if g.chance(0.8) else g.pick(*results)
    else:
        # A few graphs start from a constant, and so test folding.
        x = g.fresh(g.shape(g.pick(*DRAWS[op].ranks[:5])), g.dtype(op, data_position(op)), constant=0.1)
    try:
        DRAWS[op].function(g, op, x)
    except Excluded as reason:
        exclusions[str(reason)] += 1
        return False
    return True


def add_any_nodes(g: Builder, count: int, exclusions: Counter[str]) -> None:
    wanted = len(g.nodes) + count
    for _ in range(ATTEMPTS):
        if len(g.nodes) >= wanted:
            return
        op = g.rng.choice(g.pick(OPERATORS, OPERATORS, COMMON, COMMON, REVEALING))
        if exists(op, g.opset) and (not g.nodes or takes(g, op, g.results()[-1])):
            try_node(g, op, exclusions)


def with_bad_index(g: Builder) -> Sample:
    """The builder's one node, with an index just past an end of its axis or far past it."""
    sample = g.finish()
    (node,) = sample.graph.nodes
    data, indices = (sample.graph.sources[name] for name in node.inputs[:2])
    # The first index of a GatherND or a ScatterND points into the first axis after the batch.
    extent = data.shape[node.attributes.get("axis", node.attributes.get("batch_dims", 0))]
    indices = indices.copy()
    indices.flat[0] = g.pick(extent, -extent - 1, int(np.iinfo(indices.dtype).max), int(np.iinfo(indices.dtype).min))
    sources = {**sample.graph.sources, node.inputs[1]: indices}
    return replace(sample, graph=replace(sample.graph, sources=sources, bad_index=True))


def draw(seed: int, exclusions: Counter[str]) -> Sample:
    """The graph of a seed. The reason for each node that is drawn and left out is counted in `exclusions`."""
    op = OPERATORS[seed % len(OPERATORS)]
    opsets = {opset: weight for opset, weight in OPSETS.items() if exists(op, opset)}
    g = Builder(seed, random.Random(f"opset {seed}").choices(list(opsets), list(opsets.values()))[0])
    bad_index = op in INDEXED and g.chance(0.25)
    if not bad_index:
        add_any_nodes(g, g.pick(0, 0, 1, 2), exclusions)
    for attempt in range(ATTEMPTS):
        if try_node(g, op, exclusions):
            break
        if attempt >= 3:
            # The earlier nodes may suit no draw at all, as when they make a NaN.
            g.nodes.clear()
    else:
        raise RuntimeError(f"seed {seed}: no valid {op} at opset {g.opset} in {ATTEMPTS} attempts")
    if bad_index:
        return with_bad_index(g)
    add_any_nodes(g, g.pick(0, 1, 2, 3), exclusions)
    return g.finish()
