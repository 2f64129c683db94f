"""Exercise: inverted dropout."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import CopyingProxy, create_classifier, draw_values
from nnlab.exercises.mutation import derive_mistake

TEXT = """
In training, dropout sets each activation to zero with probability rate, and
scales the others so that the expected value is unchanged. Outside training it
is the identity, as in torch.nn.Dropout. The random numbers are an argument, so
that both passes use the same mask.

Your functions then regularize the hidden layer of a digit classifier.
"""


def dropout_forward(x: Array, draws: Array, rate: float, training: bool) -> Array:
    """Return y, with the shape of x (N, D).

    draws (N, D) are uniform in [0, 1). In training, y is 0 where draws < rate,
    and x / (1 - rate) elsewhere. Outside training, y equals x.
    """
    if not training:
        return x
    y: Array = x * (draws >= rate) / (1 - rate)
    return y


def dropout_backward(upstream: Array, draws: Array, rate: float) -> Array:
    """Return dL/dx (N, D) in training.

    upstream = dL/dy, and draws are those of the forward pass.
    """
    dx: Array = upstream * (draws >= rate) / (1 - rate)
    return dx


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    shape = size + 1, size + 2
    x, upstream = draw_values(rng, 2, *shape)
    draws = rng.random(shape)
    draws[0, :2] = 0.1, 0.9  # at least one element is dropped, and one is kept
    shared = {"draws": draws, "rate": 0.25}
    return {
        "dropout_forward": {"x": x, **shared, "training": size != 2},
        "dropout_backward": {"upstream": upstream, **shared},
    }


def build_plugin(module: Any) -> list[Any]:
    module = CopyingProxy(module)

    class Dropout(nnlab.Layer):
        rate = 0.25

        def build(self, shape: tuple[int, ...], init: nnlab.Init) -> tuple[int, ...]:
            self.rng = init.rng
            return shape

        def forward(self, x: Array) -> Array:
            self.draws = self.rng.random(x.shape) if self.training else np.zeros(x.shape)
            y = module.dropout_forward(x, self.draws, self.rate, self.training)
            return np.asarray(y, x.dtype)

        def backward(self, upstream: Array) -> Array:
            if not self.training:
                return upstream
            dx = module.dropout_backward(upstream, self.draws, self.rate)
            return np.asarray(dx, upstream.dtype)

    def build_hidden_layers() -> list[nnlab.Layer]:
        return [nnlab.Flatten(), nnlab.Dense(128), nnlab.Activation("relu"), Dropout()]

    return [create_classifier("my-dropout", build_hidden_layers)]


MISTAKES = (
    derive_mistake(
        dropout_forward,
        " / (1 - rate)",
        "",
        "Divide the kept elements by 1 - rate, so that the expected value of y is x.",
    ),
    derive_mistake(
        dropout_forward,
        "draws >= rate",
        "draws < rate",
        "The mask is inverted. rate is the probability of dropping: keep draws >= rate.",
    ),
    derive_mistake(
        dropout_forward,
        "not training",
        "False",
        "Outside training, nothing is dropped or scaled: return x.",
    ),
    derive_mistake(
        dropout_backward,
        " * (draws >= rate)",
        "",
        "A dropped element does not affect the loss. Apply the same mask to upstream.",
    ),
    derive_mistake(
        dropout_backward,
        " / (1 - rate)",
        "",
        "The forward pass divides by 1 - rate, so the backward pass does too.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "dropout",
        "Dropout",
        TEXT,
        (dropout_forward, dropout_backward),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"architecture": "my-dropout", "data": "digits", "epochs": 10},
    )
    return [exercise]
