"""Makes a failing graph small: first its nodes, then its attributes, extents and values."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from runners import Array, Runner

from differential.batch import check
from differential.exclusions import Excluded
from differential.graph import Graph, Node, Sample, is_float
from differential.judge import Failure, Kind
from differential.oracle import evaluate

CANDIDATES_PER_BUILD = 6
MAX_BUILDS = 30

Step = Callable[[Sample], Iterator[Graph]]


def fed(sample: Sample, names: list[str]) -> Graph:
    """The graph with these tensors as inputs, in place of the nodes that make them."""
    graph = sample.graph
    cut = [node for node in graph.nodes if set(names) & set(node.outputs)]
    made = {name: sample.values[name] for node in cut for name in node.outputs}
    sources = {name: value.plain.astype(value.dtype) for name, value in made.items()}
    nodes = tuple(node for node in graph.nodes if node.outputs[0] not in made)
    outputs = tuple(name for name in graph.outputs if name not in made)
    return replace(graph, nodes=nodes, sources={**graph.sources, **sources}, outputs=outputs)


def fewer_nodes(sample: Sample) -> Iterator[Graph]:
    graph = sample.graph
    for node in graph.nodes:
        yield replace(fed(sample, list(node.inputs)), outputs=node.outputs)
        yield fed(sample, list(node.outputs))
        for name in node.outputs:
            yield replace(graph, outputs=(name,))
    for dropped in graph.outputs:
        yield replace(graph, outputs=tuple(name for name in graph.outputs if name != dropped))


def plainer_nodes(node: Node) -> Iterator[Node]:
    for dropped in sorted(node.attributes.keys() - {"to", "value"}):
        yield replace(node, attributes={name: value for name, value in node.attributes.items() if name != dropped})


def cuts_of(array: Array, axes: list[int]) -> Iterator[Array]:
    """An array cut along some axes: its front half, its back half, and all but its last element."""
    for keep in (lambda n: slice(0, (n + 1) // 2), lambda n: slice(n // 2, n), lambda n: slice(0, n - 1)):
        yield np.array(array[tuple(keep(n) if axis in axes else slice(None) for axis, n in enumerate(array.shape))])


def less_data(sample: Sample) -> Iterator[Graph]:
    graph = sample.graph
    for k, node in enumerate(graph.nodes):
        for plainer in plainer_nodes(node):
            yield replace(graph, nodes=(*graph.nodes[:k], plainer, *graph.nodes[k + 1 :]))
    # Axes of one extent are often tied to each other, as in a product, so they are also cut together.
    for extent in sorted({n for array in graph.sources.values() for n in array.shape if n > 1}):
        cuts = [cuts_of(x, [axis for axis, n in enumerate(x.shape) if n == extent]) for x in graph.sources.values()]
        for arrays in zip(*cuts, strict=True):
            yield replace(graph, sources=dict(zip(graph.sources, arrays, strict=True)))
    for name, array in graph.sources.items():
        simpler = [cut for axis, n in enumerate(array.shape) if n > 1 for cut in cuts_of(array, [axis])]
        if is_float(array.dtype):
            simpler += [np.ones_like(array), np.where(np.isfinite(array), 1, array), np.asarray(np.round(array))]
        for candidate in simpler:
            yield replace(graph, sources={**graph.sources, name: candidate})


def size(graph: Graph) -> tuple[int, ...]:
    """Every accepted step lowers this, so shrinking ends."""
    arrays = graph.sources.values()
    return (
        len(graph.nodes),
        len(graph.outputs),
        sum(array.size for array in arrays),
        sum(len(node.attributes) for node in graph.nodes),
        sum(int((array != 1).sum()) for array in arrays),
        sum(int((array != np.round(array)).sum()) for array in arrays if is_float(array.dtype)),
    )


def smaller_samples(sample: Sample, step: Step) -> Iterator[Sample]:
    """The valid graphs that one step gives, smallest first."""
    distinct = {repr(graph): graph for graph in (graph.pruned() for graph in step(sample) if graph.outputs)}
    for graph in sorted(distinct.values(), key=size):
        if size(graph) < size(sample.graph):
            try:
                yield evaluate(graph)
            except Excluded:
                continue


def is_like(failure: Failure, original: Failure) -> bool:
    """Whether a smaller graph may show the same fault. A refusal in other words is another fault."""
    if original.kind in (Kind.VALUE, Kind.NON_FINITE):
        return failure.kind in (Kind.VALUE, Kind.NON_FINITE)
    if original.kind == Kind.REFUSED:
        cause = [re.sub(r"[^A-Za-z]", "", each.detail.rsplit(": ", 1)[-1])[:20] for each in (failure, original)]
        return failure.kind == Kind.REFUSED and cause[0] == cause[1]
    return failure.kind == original.kind


def shrink(runner: Runner, sample: Sample, failure: Failure, step: Step) -> tuple[Sample, Failure]:
    """The smallest graph that `step` leads to and that still fails, and its failure."""
    if sample.graph.bad_index:
        return sample, failure
    # A refusal stops a whole build, so nothing is saved by trying several graphs in one.
    at_once = 1 if failure.kind in (Kind.REFUSED, Kind.CRASHED, Kind.HUNG) else CANDIDATES_PER_BUILD
    candidates = smaller_samples(sample, step)
    for _ in range(MAX_BUILDS):
        batch = [candidate for _, candidate in zip(range(at_once), candidates, strict=False)]
        if not batch:
            break
        for candidate, found in zip(batch, check(runner, batch), strict=True):
            if found and is_like(found, failure):
                sample = candidate
                failure = found
                candidates = smaller_samples(sample, step)
                break
    return sample, failure
