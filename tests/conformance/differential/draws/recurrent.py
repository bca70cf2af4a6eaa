"""RNN, GRU and LSTM."""

from typing import Any

import numpy as np

from differential.builder import Builder, Operand
from differential.draws.registry import draws

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
PARAMETERS = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1, "Elu": 1}
PARAMETERS |= {"Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}
"""How many parameters each activation takes."""


def activations(g: Builder, op: str, directions: int) -> dict[str, Any]:
    if g.chance(0.5):
        return {}
    names = g.each(FUNCTIONS[op] * directions, *PARAMETERS)
    # A gate without bounds makes the state overflow.
    names[:: FUNCTIONS[op]] = g.each(directions, "Sigmoid", "HardSigmoid", "Softsign", "ScaledTanh")
    if op == "RNN":
        # ONNX Runtime's RNN takes its parameters by direction, and not by need.
        names = g.each(directions, "Relu", "Tanh", "Sigmoid", "Softsign")
    alphas = g.each(sum(PARAMETERS[name] >= 1 for name in names), 0.25, 0.5)
    betas = g.each(sum(PARAMETERS[name] == 2 for name in names), 0.375, 0.75)
    return {"activations": names, "activation_alpha": alphas or None, "activation_beta": betas or None}


@draws("GRU LSTM RNN", 3, 3)
def recurrent(g: Builder, op: str, x: Operand) -> None:
    steps, batch, inputs = x.shape
    direction = g.maybe("forward", "reverse", "bidirectional")
    directions = 2 if direction == "bidirectional" else 1
    width = g.pick(1, 3, 4, 16, 19)
    rows = GATES[op] * width

    def small(*shape: int) -> Operand:
        """Weights that keep the steps from blowing a rounding up."""
        return g.given((g.arrays.standard_normal(shape) / (2 * shape[-1]) ** 0.5).astype(x.dtype), constant=0.7)

    lengths = g.given(g.arrays.integers(0, steps + 1, [batch]).astype(np.int32))
    g.add(
        op,
        x,
        small(directions, rows, inputs),
        small(directions, rows, width),
        g.maybe(small(directions, 2 * rows)),
        g.pick(None, lengths),
        g.maybe(small(directions, batch, width)),
        outputs=g.rng.randint(1, 3 if op == "LSTM" else 2),
        initial_c=g.maybe(small(directions, batch, width)),
        P=g.pick(None, small(directions, 3 * width)),
        hidden_size=width,
        direction=direction,
        clip=g.pick(None, None, 0.75),
        input_forget=g.maybe(0, 0, 1),
        linear_before_reset=g.maybe(0, 1, 1),
        **activations(g, op, directions),
    )
