"""Exercise: max pooling over windows that do not overlap."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import CopyingProxy, create_classifier
from nnlab.exercises.mutation import derive_mistake

TEXT = """
Max pooling downsamples each channel by keeping the largest value of each
window. Only that value affects the output, so only it receives a gradient.
Write both passes of torch.nn.MaxPool2d.

Your functions then compute the pooling layer of a convolutional digit
classifier.
"""


def max_pool_forward(x: Array, size: int) -> Array:
    """Return y (N, C, H / size, W / size), the maximum of each window of x.

    x is (N, C, H, W), and size divides H and W. The windows are size × size,
    and do not overlap.
    """
    n, c, height, width = x.shape
    windows = x.reshape(n, c, height // size, size, width // size, size)
    return windows.max(axis=(3, 5))


def max_pool_backward(upstream: Array, x: Array, size: int) -> Array:
    """Return dL/dx, with the shape of x. upstream = dL/dy has that of y.

    The maximum of each window receives that window's upstream value, and the
    other elements 0. Of equal maxima, only the first in row-major order
    receives it, as np.argmax selects.
    """
    n, c, rows, columns = upstream.shape
    windows = x.reshape(n, c, rows, size, columns, size).swapaxes(3, 4)
    flat = windows.reshape(n, c, rows, columns, size * size)
    mask = np.arange(size * size) == flat.argmax(axis=-1, keepdims=True)
    d_windows: Array = (mask * upstream[..., None]).reshape(windows.shape)
    return d_windows.swapaxes(3, 4).reshape(x.shape)


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    pool_size = 3 if size == 3 else 2
    n = c = min(size, 2)
    x = rng.standard_normal((n, c, size * pool_size, (size + 1) * pool_size))
    x[0, 0, :pool_size, :pool_size] = -rng.uniform(1, 2, (pool_size, pool_size))  # all negative
    if size > 1:
        x[0, 0, 0, -2:] = 9.0  # equal maxima
    upstream = rng.standard_normal((n, c, size, size + 1))
    return {
        "max_pool_forward": {"x": x, "size": pool_size},
        "max_pool_backward": {"upstream": upstream, "x": x, "size": pool_size},
    }


def build_plugin(module: Any) -> list[Any]:
    module = CopyingProxy(module)

    class MaxPool(nnlab.Layer):
        def build(self, shape: tuple[int, ...], init: nnlab.Init) -> tuple[int, ...]:
            channel_count, height, width = shape
            if height % 2 or width % 2:
                raise nnlab.InputError(
                    f"my-max-pool needs an even image height and width, not {height}×{width}."
                )
            return channel_count, height // 2, width // 2

        def forward(self, x: Array) -> Array:
            self.x = x
            return np.asarray(module.max_pool_forward(x, 2), x.dtype)

        def backward(self, upstream: Array) -> Array:
            return np.asarray(module.max_pool_backward(upstream, self.x, 2), upstream.dtype)

    def build_hidden_layers() -> list[nnlab.Layer]:
        return [nnlab.Conv(16, 3, padding=1), nnlab.Activation("relu"), MaxPool()]

    return [create_classifier("my-max-pool", build_hidden_layers, ("image",))]


MISTAKES = (
    derive_mistake(
        max_pool_forward,
        "windows.max(",
        "windows.mean(",
        "This is average pooling. Take the maximum of each window.",
    ),
    derive_mistake(
        max_pool_forward,
        "axis=(3, 5)",
        "axis=(3, 5), initial=0",
        "The maximum of a window can be negative. Do not start the search from 0.",
    ),
    derive_mistake(
        max_pool_backward,
        "mask * upstream",
        "np.ones_like(flat) * upstream",
        "Every element of a window receives the gradient. Only the maximum should.",
    ),
    derive_mistake(
        max_pool_backward,
        "np.arange(size * size) == flat.argmax",
        "flat == flat.max",
        "Equal maxima each receive the gradient. Select only the first, with np.argmax.",
    ),
    derive_mistake(
        max_pool_backward,
        "mask * upstream[..., None]",
        "mask * 1.0",
        "The mask is only dy/dx. Multiply it by upstream, by the chain rule.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "max-pool",
        "Max pooling",
        TEXT,
        (max_pool_forward, max_pool_backward),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"architecture": "my-max-pool", "data": "digits", "epochs": 8},
    )
    return [exercise]
