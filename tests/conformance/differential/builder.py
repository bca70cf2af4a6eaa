"""Grows a graph by one valid node at a time."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from runners import Array

from differential import numbers
from differential.exclusions import Excluded, check_graph
from differential.graph import DType, Graph, Node, Sample, Value, is_float
from differential.oracle import allows, evaluate_node, source
from differential.schemas import schema_of

MAX_SOURCE_ELEMENTS = 400
MAX_RESULT_ELEMENTS = 4000

T = TypeVar("T")


@dataclass(frozen=True)
class Operand:
    name: str
    dtype: DType
    shape: tuple[int, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)


class Builder:
    def __init__(self, seed: int, opset: int) -> None:
        self.rng = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        self.opset = opset
        self.nodes: list[Node] = []
        self.sources: dict[str, Array] = {}
        self.constants: set[str] = set()
        self.values: dict[str, Value] = {}

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def maybe(self, *choices: T) -> T | None:
        """One of the choices, or None for an attribute's default."""
        return None if self.chance(0.3) else self.pick(*choices)

    def each(self, count: int, *choices: T) -> list[T]:
        return [self.pick(*choices) for _ in range(count)]

    def divisor(self, number: int) -> int:
        return self.pick(*(k for k in range(1, number + 1) if number % k == 0))

    def signed(self, axis: int, rank: int) -> int:
        """An axis, at times counted from the end, which most operators allow from opset 11."""
        return axis - rank if self.opset >= 11 and self.chance(0.4) else axis

    def axis(self, rank: int) -> int:
        return self.signed(self.rng.randrange(rank), rank)

    def axes(self, rank: int) -> list[int]:
        """At least one axis, in any order."""
        return [self.signed(axis, rank) for axis in self.rng.sample(range(rank), self.rng.randint(1, rank))]

    def has(self, op: str, setting: str) -> bool:
        """Whether an operator has an attribute or an input of this name at this opset."""
        schema = schema_of(op, self.opset)
        return setting in schema.attributes or any(parameter.name == setting for parameter in schema.inputs)

    def dtype(self, op: str | None = None, position: int = 0) -> DType:
        """Any type, or one that an operator's input may have. float32 is the likeliest, as in real networks."""
        inputs = schema_of(op, self.opset).inputs if op else []
        choices = [dtype for dtype in numbers.DTYPES if not inputs or allows(inputs[position], dtype)]
        weights = [{"float32": 6, "float64": 2, "int64": 2}.get(dtype.name, 1) for dtype in choices]
        return self.rng.choices(choices, weights)[0]

    def shape(self, rank: int) -> list[int]:
        """Short axes, and at times one that fills a vector and leaves a tail."""
        shape = self.each(rank, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8)
        if rank > 0 and self.chance(0.5):
            shape[self.pick(-1, self.rng.randrange(rank))] = self.pick(9, 16, 17, 19, 32, 37)
        while math.prod(shape) > MAX_SOURCE_ELEMENTS:
            axis = self.rng.randrange(rank)
            shape[axis] = (shape[axis] + 1) // 2
        return shape

    def elements(self, shape: Sequence[int], dtype: DType, awkward: float = 0.5) -> Array:
        """An array that is awkward with the given probability."""
        return (numbers.awkward if self.chance(awkward) else numbers.ordinary)(self.arrays, shape, dtype)

    def operand(self, name: str) -> Operand:
        return Operand(name, self.values[name].dtype, self.values[name].plain.shape)

    def given(self, array: Array, constant: float = 0.5) -> Operand:
        """A new input or, with the given probability, an initializer."""
        name = f"x{len(self.sources)}"
        self.sources[name] = np.asarray(array)
        self.values[name] = source(self.sources[name])
        if self.chance(constant):
            self.constants.add(name)
        return self.operand(name)

    def constant(self, elements: Any, dtype: Any = np.int64) -> Operand:
        return self.given(np.array(elements, dtype), constant=1)

    def fresh(self, shape: Sequence[int], dtype: DType, constant: float = 0.5) -> Operand:
        return self.given(self.elements(shape, dtype), constant)

    def weights(self, shape: Sequence[int], dtype: DType) -> Operand:
        """A parameter: mostly constant, seldom awkward, and at times whole so that sums are exact."""
        array = self.elements(shape, dtype, awkward=0.1)
        return self.given(np.round(array) if is_float(dtype) and self.chance(0.3) else array, constant=0.8)

    def results(self) -> list[Operand]:
        return [self.operand(name) for node in self.nodes for name in node.outputs]

    def partner(self, x: Operand, fits: Callable[[tuple[int, ...]], bool], shape: Sequence[int]) -> Operand:
        """A tensor of `x`'s type: one that the graph has and whose shape fits, or a new one of `shape`."""
        known = [other for other in [x, *self.results()] if other.dtype == x.dtype and fits(other.shape)]
        return self.pick(*known) if known and self.chance(0.3) else self.fresh(shape, x.dtype)

    def broadcastable(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to this one."""
        if self.chance(0.4):
            return list(shape)
        return [self.pick(1, extent) for extent in shape[self.rng.randint(0, len(shape)) :]]

    def add(self, op: str, /, *operands: Operand | None, outputs: int = 1, **settings: Any) -> None:
        """Adds a node, or raises Excluded.

        A setting becomes the attribute of its name or else the input, since many move from one to the other between
        opsets. It is left out if it is None or if the operator has neither.
        """
        schema = schema_of(op, self.opset)
        inputs = dict(enumerate(operands))
        attributes = {}
        positions = {parameter.name: position for position, parameter in enumerate(schema.inputs)}
        for name, setting in settings.items():
            if setting is not None and name in schema.attributes:
                attributes[name] = setting
            elif setting is not None and name in positions:
                inputs[positions[name]] = setting if isinstance(setting, Operand) else self.constant(setting)
        present = {position: operand.name for position, operand in inputs.items() if operand}
        names = tuple(present.get(position, "") for position in range(max(present, default=-1) + 1))
        first = len(self.results())
        node = Node(op, names, tuple(f"y{first + k}" for k in range(outputs)), attributes)

        results = evaluate_node(node, self.opset, [self.values.get(name) for name in names])
        if any(result.plain.size > MAX_RESULT_ELEMENTS or result.plain.ndim > 6 for result in results):
            raise Excluded("a result is too large for a quick build")
        values = self.values | dict(zip(node.outputs, results, strict=True))
        check_graph(self.sample_of([*self.nodes, node], values, []))
        self.values = values
        self.nodes.append(node)

    def sample_of(self, nodes: list[Node], values: dict[str, Value], also: list[str]) -> Sample:
        """The graph whose outputs are the results that no node reads, and those in `also`."""
        read = {name for node in nodes for name in node.inputs}
        made = [name for node in nodes for name in node.outputs]
        outputs = tuple(name for name in made if name not in read or name in also)
        graph = Graph(self.opset, tuple(nodes), self.sources, frozenset(self.constants), outputs).pruned()
        return Sample(graph, {name: values[name] for name in [*graph.sources, *made]})

    def finish(self) -> Sample:
        # A result that is both read and returned cannot be fused away.
        return self.sample_of(self.nodes, self.values, [x.name for x in self.results() if self.chance(0.1)])
