"""Exercise: a 2D convolution with stride 1 and no padding."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import CopyingProxy, create_classifier, draw_values
from nnlab.exercises.mutation import derive_mistake

TEXT = """
A convolutional layer applies the same kernels at every position of an image.
Write both passes of torch.nn.Conv2d with stride 1 and no padding. As in
PyTorch, the kernel is not flipped.

Your functions then compute both convolutional layers of a digit classifier.
"""


def conv_forward(x: Array, weight: Array, bias: Array) -> Array:
    """Return y (N, F, H - K + 1, W - K + 1).

    x is (N, C, H, W), weight is (F, C, K, K) and bias is (F,).

    y[n, f, r, s] = bias[f] + sum over c, i, j of
                    weight[f, c, i, j] * x[n, c, r + i, s + j]

    Loop over i and j only, and let np.einsum do the rest: more loops are too
    slow for training.
    """
    kernel_size = weight.shape[-1]
    height, width = x.shape[2] - kernel_size + 1, x.shape[3] - kernel_size + 1
    y = np.zeros((len(x), len(weight), height, width), x.dtype)
    for i, j in np.ndindex(kernel_size, kernel_size):
        shifted = x[:, :, i : i + height, j : j + width]
        y += np.einsum("ncrs,fc->nfrs", shifted, weight[:, :, i, j])
    return y + bias[:, None, None]


def conv_backward(upstream: Array, x: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Return (dL/dx, dL/dweight, dL/dbias), shaped like x, weight and bias.

    upstream = dL/dy has the shape of y. Each product of a weight and an
    element of x in y[n, f, r, s] adds upstream[n, f, r, s] times one factor to
    the gradient of the other factor.
    """
    height, width = upstream.shape[2:]
    dx, d_weight = np.zeros_like(x), np.zeros_like(weight)
    for i, j in np.ndindex(weight.shape[2:]):
        window = np.s_[:, :, i : i + height, j : j + width]
        d_weight[:, :, i, j] = np.einsum("nfrs,ncrs->fc", upstream, x[window])
        dx[window] += np.einsum("nfrs,fc->ncrs", upstream, weight[:, :, i, j])
    return dx, d_weight, upstream.sum(axis=(0, 2, 3))


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    batch_size = channel_count = min(size, 3)
    filter_count, kernel_size = channel_count + 1, 2 if size < 3 else 3
    height, width = size + 1, size + 2  # of the output
    image_shape = channel_count, height + kernel_size - 1, width + kernel_size - 1
    shared = {
        "x": draw_values(rng, batch_size, *image_shape),
        "weight": draw_values(rng, filter_count, channel_count, kernel_size, kernel_size),
    }
    upstream = draw_values(rng, batch_size, filter_count, height, width)
    return {
        "conv_forward": shared | {"bias": draw_values(rng, filter_count)},
        "conv_backward": {"upstream": upstream} | shared,
    }


def build_plugin(module: Any) -> list[Any]:
    module = CopyingProxy(module)

    class Conv(nnlab.Layer):
        def build(self, shape: tuple[int, ...], init: nnlab.Init) -> tuple[int, ...]:
            channel_count, height, width = shape
            weight = init.weights((8, channel_count, 3, 3), channel_count * 9)
            self.weight, self.bias = nnlab.Parameter(weight), nnlab.Parameter(init.biases((8,)))
            return 8, height - 2, width - 2

        def forward(self, x: Array) -> Array:
            self.x = x
            return np.asarray(module.conv_forward(x, self.weight.value, self.bias.value), x.dtype)

        def backward(self, upstream: Array) -> Array:
            gradients = module.conv_backward(upstream, self.x, self.weight.value)
            dx, self.weight.grad, self.bias.grad = gradients
            return np.asarray(dx, upstream.dtype)

    def build_hidden_layers() -> list[nnlab.Layer]:
        return [Conv(), nnlab.Activation("relu"), Conv(), nnlab.Activation("relu")]

    return [create_classifier("my-conv", build_hidden_layers, ("image",))]


MISTAKES = (
    derive_mistake(
        conv_forward,
        "weight[:, :, i, j]",
        "weight[:, :, -1 - i, -1 - j]",
        "The kernel is flipped. weight[f, c, i, j] multiplies x[n, c, r + i, s + j].",
    ),
    derive_mistake(
        conv_forward,
        " + bias[:, None, None]",
        "",
        "The bias is missing. Add bias[f] at every position of output channel f.",
    ),
    derive_mistake(
        conv_backward,
        "dx[window] +=",
        "dx[window] =",
        "Patches overlap, so a pixel gets several terms. Accumulate dL/dx with +=, not =.",
    ),
    derive_mistake(
        conv_backward,
        "upstream.sum(",
        "upstream.mean(",
        "dL/dbias is the sum over the batch and all positions, not the mean.",
    ),
    derive_mistake(
        conv_backward,
        "d_weight[:, :, i, j]",
        "d_weight[:, :, j, i]",
        "Each kernel of dL/dweight is transposed. i is the row offset and j the column offset.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "conv",
        "Convolution",
        TEXT,
        (conv_forward, conv_backward),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"architecture": "my-conv", "data": "digits", "epochs": 6},
    )
    return [exercise]
