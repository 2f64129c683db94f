"""Exercise: the sigmoid activation."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import create_activation_network, draw_values

TEXT = """
The sigmoid maps any number to the interval from 0 to 1:

    y = 1 / (1 + exp(-x))

Its derivative is dy/dx = y (1 - y).

In backpropagation, a layer receives `upstream`, the gradient of the loss L
with respect to its output, and returns the gradient with respect to its input.
By the chain rule, that is `upstream` times the layer's own derivative, element
by element.
"""


def forward(x: Array) -> Array:
    """Return y, with the shape of x: (N, D). It must be finite at x = ±1000."""
    y: Array = np.exp(-np.logaddexp(0, -x))
    return y


def backward(x: Array, upstream: Array) -> Array:
    """Return dL/dx, given the input x and upstream = dL/dy. All are (N, D)."""
    y = forward(x)
    gradient: Array = upstream * y * (1 - y)
    return gradient


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    x, upstream = draw_values(rng, 2, size, size + 1)
    if size == 3:
        x[0, :2] = 1000, -1000
    return {"forward": {"x": x}, "backward": {"x": x, "upstream": upstream}}


MISTAKES = (
    nnlab.Mistake(
        "Check the sign in the exponent: the sigmoid increases with x.",
        {"forward": lambda x: forward(-x)},
    ),
    nnlab.Mistake(
        "exp(x) overflows for a large x, and inf / inf is NaN. Keep exp out of the numerator.",
        {"forward": lambda x: np.exp(x) / (1 + np.exp(x))},
    ),
    nnlab.Mistake(
        "That is the derivative dy/dx alone. The chain rule multiplies it by upstream.",
        {"backward": lambda x, upstream: backward(x, np.ones_like(x))},
    ),
    nnlab.Mistake(
        "The derivative y (1 - y) uses the output y. backward receives the input x.",
        {"backward": lambda x, upstream: upstream * x * (1 - x)},
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "sigmoid",
        "The sigmoid activation and its gradient",
        TEXT,
        (forward, backward),
        make_calls,
        MISTAKES,
        build_plugin=lambda module: [create_activation_network("my-sigmoid", module)],
        options={"architecture": "my-sigmoid", "data": "iris"},
    )
    return [exercise]
