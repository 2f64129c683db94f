"""Exercise: batch normalization in training."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import CopyingProxy, create_classifier
from nnlab.exercises.mutation import derive_mistake

TEXT = """
Batch normalization standardizes each feature with the mean and variance of the
batch, then applies a learned scale gamma and shift beta. Every row affects
those statistics, so the gradient of one row depends on all others. Write both
passes of torch.nn.BatchNorm1d in training mode.

Your functions then run in every training step of a digit classifier. For
evaluation, nnlab uses moving averages of the statistics that you return.
"""


def batch_norm_forward(
    x: Array, gamma: Array, beta: Array, eps: float
) -> tuple[Array, Array, Array]:
    """Return (y, mean, variance).

    x and y are (N, D); gamma, beta, mean and variance are (D,). mean and
    variance are those of each column of x. The variance divides by N, not
    N - 1.

    x_hat = (x - mean) / sqrt(variance + eps)
    y = gamma * x_hat + beta
    """
    mean, variance = x.mean(axis=0), x.var(axis=0)
    return gamma * (x - mean) / np.sqrt(variance + eps) + beta, mean, variance


def batch_norm_backward(
    upstream: Array, x: Array, gamma: Array, eps: float
) -> tuple[Array, Array, Array]:
    """Return (dL/dx (N, D), dL/dgamma (D,), dL/dbeta (D,)).

    upstream = dL/dy is (N, D). The mean and the variance depend on x too. With
    g = upstream * gamma, and means over the batch:

    dL/dx = (g - mean(g) - x_hat * mean(g * x_hat)) / sqrt(variance + eps)
    """
    std = np.sqrt(x.var(axis=0) + eps)
    x_hat, g = (x - x.mean(axis=0)) / std, upstream * gamma
    dx = (g - g.mean(axis=0) - x_hat * (g * x_hat).mean(axis=0)) / std
    return dx, (upstream * x_hat).sum(axis=0), upstream.sum(axis=0)


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    x, upstream = rng.standard_normal((2, size + 2, size + 1))
    gamma, beta = rng.uniform(1.5, 3, (2, size + 1))
    eps = 0.1  # large, so that its position in the formula changes the result measurably
    return {
        "batch_norm_forward": {"x": x, "gamma": gamma, "beta": beta, "eps": eps},
        "batch_norm_backward": {"upstream": upstream, "x": x, "gamma": gamma, "eps": eps},
    }


def build_plugin(module: Any) -> list[Any]:
    module = CopyingProxy(module)

    class BatchNorm(nnlab.Layer):
        eps, momentum = 1e-5, 0.1

        def build(self, shape: tuple[int, ...], init: nnlab.Init) -> tuple[int, ...]:
            self.gamma = nnlab.Parameter(np.ones(shape))
            self.beta = nnlab.Parameter(np.zeros(shape))
            self.running_mean = nnlab.Parameter(np.zeros(shape), trainable=False)
            self.running_variance = nnlab.Parameter(np.ones(shape), trainable=False)
            return shape

        def forward(self, x: Array) -> Array:
            self.x, gamma, beta = x, self.gamma.value, self.beta.value
            running_mean, running_variance = self.running_mean.value, self.running_variance.value
            if not self.training:
                self.std = np.sqrt(running_variance + self.eps)
                self.x_hat = (x - running_mean) / self.std
                return np.asarray(gamma * self.x_hat + beta, x.dtype)
            y, mean, variance = module.batch_norm_forward(x, gamma, beta, self.eps)
            running_mean += self.momentum * (mean - running_mean)
            running_variance += self.momentum * (variance - running_variance)
            return np.asarray(y, x.dtype)

        def backward(self, upstream: Array) -> Array:
            gamma = self.gamma.value
            if self.training:
                gradients = module.batch_norm_backward(upstream, self.x, gamma, self.eps)
            else:  # the running statistics are constants
                d_gamma = (upstream * self.x_hat).sum(axis=0)
                gradients = upstream * gamma / self.std, d_gamma, upstream.sum(axis=0)
            dx, self.gamma.grad, self.beta.grad = gradients
            return np.asarray(dx, upstream.dtype)

    def build_hidden_layers() -> list[nnlab.Layer]:
        return [nnlab.Flatten(), nnlab.Dense(64), BatchNorm(), nnlab.Activation("relu")]

    return [create_classifier("my-batch-norm", build_hidden_layers)]


MISTAKES = (
    derive_mistake(
        batch_norm_forward,
        "x.var(axis=0)",
        "x.var(axis=0, ddof=1)",
        "The variance divides by N - 1. Batch normalization divides by N.",
    ),
    derive_mistake(
        batch_norm_forward,
        "np.sqrt(variance + eps)",
        "(np.sqrt(variance) + eps)",
        "Add eps to the variance, inside the square root.",
    ),
    derive_mistake(
        batch_norm_forward,
        "x.mean(axis=0), x.var(axis=0)",
        "x.mean(), x.var()",
        "Each feature has its own statistics: reduce over axis=0 only.",
    ),
    derive_mistake(
        batch_norm_backward,
        "(g - g.mean(axis=0) - x_hat * (g * x_hat).mean(axis=0))",
        "g",
        "dL/dx treats the mean and the variance as constants, but both depend on x.",
    ),
    derive_mistake(
        batch_norm_backward,
        "upstream * gamma",
        "upstream",
        "y is gamma * x_hat + beta, so dL/dx needs the factor gamma.",
    ),
    derive_mistake(
        batch_norm_backward,
        ".sum(axis=0), upstream.sum(",
        ".mean(axis=0), upstream.mean(",
        "All rows share gamma and beta: sum their gradients over the batch, do not average.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "batch-norm",
        "Batch normalization",
        TEXT,
        (batch_norm_forward, batch_norm_backward),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"architecture": "my-batch-norm", "data": "digits", "epochs": 10},
    )
    return [exercise]
