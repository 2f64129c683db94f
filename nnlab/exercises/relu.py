"""Exercise: the rectified linear unit."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import create_activation_network, draw_values

TEXT = """
The rectified linear unit keeps positive inputs and replaces the others with
zero:

    y = max(0, x)

In backpropagation, a layer receives `upstream`, the gradient of the loss L
with respect to its output, and returns the gradient with respect to its input.
By the chain rule, that is `upstream` times the layer's own derivative, element
by element.
"""


def forward(x: Array) -> Array:
    """Return y, with the shape of x: (N, D)."""
    return np.maximum(x, 0)


def backward(x: Array, upstream: Array) -> Array:
    """Return dL/dx, given the input x and upstream = dL/dy. All are (N, D)."""
    return np.where(x > 0, upstream, 0)


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    x, upstream = draw_values(rng, 2, size, size + 1)
    return {"forward": {"x": x}, "backward": {"x": x, "upstream": upstream}}


MISTAKES = (
    nnlab.Mistake(
        "That is the identity. ReLU replaces each negative input with 0.", {"forward": lambda x: x}
    ),
    nnlab.Mistake(
        "That is the gradient of the identity. Where x is negative, the slope of ReLU is 0.",
        {"backward": lambda x, upstream: upstream},
    ),
    nnlab.Mistake(
        "np.max reduces an array to its largest element. np.maximum compares element by element.",
        {"forward": lambda x: np.max(x, 0)},
    ),
    nnlab.Mistake(
        "That is the derivative dy/dx alone. The chain rule multiplies it by upstream.",
        {"backward": lambda x, upstream: x > 0},
    ),
    nnlab.Mistake(
        "The sign of x decides where the gradient passes, not the sign of upstream.",
        {"backward": lambda x, upstream: np.maximum(upstream, 0)},
    ),
    nnlab.Mistake(
        "Multiply upstream by the slope of ReLU, not by its output.",
        {"backward": lambda x, upstream: upstream * forward(x)},
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "relu",
        "The ReLU activation and its gradient",
        TEXT,
        (forward, backward),
        make_calls,
        MISTAKES,
        build_plugin=lambda module: [create_activation_network("my-relu", module)],
        options={"architecture": "my-relu", "data": "circle"},
    )
    return [exercise]
