"""The table of the functions that draw each operator's node."""

from collections.abc import Callable
from dataclasses import dataclass

from differential.builder import Builder, Operand

Function = Callable[[Builder, str, Operand], None]
"""Adds a node of the named operator, whose first input is usually the given operand."""


@dataclass(frozen=True)
class Draw:
    function: Function
    ranks: range
    """The ranks that the operand may have."""


DRAWS: dict[str, Draw] = {}


def draws(operators: str, least_rank: int = 0, most_rank: int = 5) -> Callable[[Function], Function]:
    """Registers a function for some operators, whose names are parted by spaces."""

    def register(function: Function) -> Function:
        DRAWS.update({op: Draw(function, range(least_rank, most_rank + 1)) for op in operators.split()})
        return function

    return register
