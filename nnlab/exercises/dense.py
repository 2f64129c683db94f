"""Exercise: the dense layer."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import CopyingProxy, create_architecture, draw_values

TEXT = """
A dense layer has J units. Each computes a weighted sum of the D inputs, plus
its bias. For example n of a batch of N:

    z[n, j] = sum over d of weight[j, d] * x[n, d], plus bias[j]

`backward` receives `upstream`, the gradient of the loss L with respect to z.
Every example uses the same parameters, so their gradients are sums over the
batch. Each gradient has the shape of the array that it belongs to, which
determines the matrix products.
"""


def forward(x: Array, weight: Array, bias: Array) -> Array:
    """Return z (N, J), given x (N, D), weight (J, D) and bias (J,)."""
    z: Array = x @ weight.T + bias
    return z


def backward(x: Array, weight: Array, upstream: Array) -> tuple[Array, Array, Array]:
    """Return (dL/dx (N, D), dL/dweight (J, D), dL/dbias (J,)).

    upstream = dL/dz is (N, J).
    """
    return upstream @ weight, upstream.T @ x, upstream.sum(axis=0)


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    n, d, j = size, size + 1, size + 2  # distinct, so that a transposed result has another shape
    inputs = {"x": draw_values(rng, n, d), "weight": draw_values(rng, j, d)}
    return {
        "forward": inputs | {"bias": draw_values(rng, j)},
        "backward": inputs | {"upstream": draw_values(rng, n, j)},
    }


MISTAKES = (
    nnlab.Mistake("The bias is missing.", {"forward": lambda x, weight, bias: x @ weight.T}),
    nnlab.Mistake(
        "weight is (J, D), with one row for each unit. The product with x (N, D) requires (D, J).",
        {"forward": lambda x, weight, bias: x @ weight + bias},
    ),
    nnlab.Mistake(
        "dL/dweight is transposed. It must have the shape of weight, (J, D).",
        {"backward": lambda x, w, upstream: (upstream @ w, x.T @ upstream, upstream.sum(0))},
    ),
    nnlab.Mistake(
        "Sum dL/dbias over the batch. If L is a mean, upstream already has the factor 1 / N.",
        {"backward": lambda x, w, upstream: (upstream @ w, upstream.T @ x, upstream.mean(0))},
    ),
    nnlab.Mistake(
        "All examples share the bias, so dL/dbias is a sum over the batch, which is axis 0.",
        {"backward": lambda x, w, upstream: (upstream @ w, upstream.T @ x, upstream)},
    ),
)


def build_plugin(module: Any) -> list[type[nnlab.Architecture]]:
    module = CopyingProxy(module)

    class StudentDense(nnlab.Layer):
        def __init__(self, units: int) -> None:
            self.units = units

        def build(self, shape: nnlab.Shape, init: nnlab.Init) -> nnlab.Shape:
            self.weight = nnlab.Parameter(init.weights((self.units, shape[0]), shape[0]))
            self.bias = nnlab.Parameter(init.biases((self.units,)))
            return (self.units,)

        def forward(self, x: Array) -> Array:
            self.x = x
            z = module.forward(x, self.weight.value, self.bias.value)
            return np.asarray(z, x.dtype)

        def backward(self, upstream: Array) -> Array:
            gradients = module.backward(self.x, self.weight.value, upstream)
            downstream, self.weight.grad, self.bias.grad = (
                np.asarray(gradient, upstream.dtype) for gradient in gradients
            )
            return downstream

    def build_layers(problem: nnlab.Problem) -> list[nnlab.Layer]:
        hidden = nnlab.Flatten(), StudentDense(16), nnlab.Activation("relu")
        return [*hidden, StudentDense(problem.outputs)]

    return [create_architecture("my-dense", build_layers)]


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "dense",
        "A dense layer and its three gradients",
        TEXT,
        (forward, backward),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"architecture": "my-dense", "data": "circle"},
    )
    return [exercise]
