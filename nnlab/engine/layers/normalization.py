"""Layer normalization and batch normalization."""

import math

import numpy as np

from nnlab.engine.kernels.jit import inline_kernel, vector_kernel
from nnlab.engine.kernels.memory import (
    allocate_like,
    as_floating,
    as_matrix,
    fold_rows,
    from_channels_last,
    split_channels,
    to_channels_last,
)
from nnlab.engine.kernels.parallel import ELEMENT_COST, map_rows
from nnlab.engine.kernels.scalar_math import ONE, ZERO
from nnlab.engine.layers.base import Init, Layer, OnnxGraph, Parameter
from nnlab.engine.validation import (
    make_argument_error,
    validate_last_axis,
    validate_number,
    validate_shape,
)
from nnlab.utils.arrays import Array, Shape

EPSILON = 1e-5


class LayerNorm(Layer):
    """Layer normalization along the last axis of (..., D). The shape is unchanged.

    y = γ x̂ + β, where x̂ = (x − mean) / √(variance + ε). `gain` is γ and `bias` is β, both (D,).
    """

    replayable = is_causal = True

    def build(self, shape: Shape, init: Init) -> Shape:
        self.gain, self.bias = Parameter(np.ones(shape[-1])), Parameter(np.zeros(shape[-1]))
        return shape

    def forward(self, x: Array) -> Array:
        validate_last_axis(self, x, len(self.gain.value))
        validate_shape(self, "bias", self.bias.value, x.shape[-1:])
        rows = as_matrix(as_floating(x))
        self.x_hat, y = allocate_like(rows), allocate_like(rows)
        self.rstd = np.empty(len(rows), rows.dtype)  # 1 / √(variance + ε)
        by_row, cost = [rows, self.x_hat, self.rstd, y], 2 * ELEMENT_COST * rows.size
        map_rows(_norm_forward, cost, by_row, self.gain.value, self.bias.value)
        return y.reshape(x.shape)

    def backward(self, upstream: Array) -> Array:
        dy, dx = as_matrix(upstream), allocate_like(self.x_hat)
        validate_shape(self, "upstream, as a matrix,", dy, dx.shape)
        gain, bias = self.gain, self.bias
        _norm_backward(dy, gain.value, self.x_hat, self.rstd, gain.grad, bias.grad, dx)
        return dx.reshape(upstream.shape)

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        return graph.op("LayerNormalization", x, self.gain.value, self.bias.value, epsilon=EPSILON)


class BatchNorm(Layer):
    """Batch normalization of each channel of (D,), (T, F) or (C, H, W). The shape is unchanged.

    y = γ x̂ + β, where x̂ = (x − mean) / √(variance + ε). `gain` is γ and `bias` is β, with one
    value for each of the D, F or C channels.

    In training, the mean and the variance are those of the batch, over all examples and positions,
    so the layer is not causal. Their moving averages `running_mean` and `running_variance` are
    used outside training, and for a batch with one value per channel, which has no variance.

    Args:
        momentum: The weight, in [0, 1), of each training batch in the moving averages.
    """

    replayable = is_affine = has_fixed_input_shape = True

    def __init__(self, momentum: float = 0.1) -> None:
        self.momentum = validate_number(self, "momentum", momentum, limit=1)

    def build(self, shape: Shape, init: Init) -> Shape:
        if not 1 <= len(shape) <= 3:
            raise make_argument_error(self, "the input shape", "(D), (T, F) or (C, H, W)", shape)
        channels, _ = split_channels(shape)
        self.gain, self.bias = Parameter(np.ones(channels)), Parameter(np.zeros(channels))
        self.running_mean = Parameter(np.zeros(channels), trainable=False)
        self.running_variance = Parameter(np.ones(channels), trainable=False)
        return shape

    def forward(self, x: Array) -> Array:
        images = to_channels_last(as_floating(x))
        channels = images.shape[-1]
        for name in "gain", "bias", "running_mean", "running_variance":
            validate_shape(self, name, getattr(self, name).value, (channels,))
        self.x = fold_rows(images.reshape(-1, channels))  # column j is in channel j % channels
        scratch = np.empty((4, self.x.shape[1]), self.x.dtype)
        running = self.running_mean.value, self.running_variance.value
        self.uses_batch_statistics = self.training and images.size > channels
        if self.uses_batch_statistics:
            self.mean, self.variance = np.empty((2, channels), self.x.dtype)
            _update_statistics(self.x, self.momentum, self.mean, self.variance, *running, scratch)
        else:
            self.mean, self.variance = running
        y, gain, bias = allocate_like(self.x), self.gain.value, self.bias.value
        _batch_norm_forward(self.x, self.mean, self.variance, gain, bias, y, scratch)
        return from_channels_last(y.reshape(images.shape))

    def backward(self, upstream: Array) -> Array:
        """With Δ = ∂L/∂y:  ∂L/∂γ = Σ x̂ Δ,  ∂L/∂β = Σ Δ,

        ∂L/∂x = γ (Δ − mean(Δ) − x̂ mean(x̂ Δ)) / √(variance + ε).

        The two means are the gradient through the batch statistics. The running statistics are
        constants, so with them ∂L/∂x = γ Δ / √(variance + ε).
        """
        images = to_channels_last(upstream, self.x.dtype)
        dy, dx = fold_rows(images.reshape(-1, images.shape[-1])), allocate_like(self.x)
        validate_shape(self, "upstream, as a matrix,", dy, dx.shape)
        cache = self.x, self.mean, self.variance, self.uses_batch_statistics
        gain, scratch = self.gain, np.empty((4, dy.shape[1]), dy.dtype)
        _batch_norm_backward(dy, *cache, gain.value, gain.grad, self.bias.grad, dx, scratch)
        return from_channels_last(dx.reshape(images.shape))

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        scale = self.gain.value / np.sqrt(self.running_variance.value + EPSILON)
        shift = self.bias.value - scale * self.running_mean.value
        shape = (-1, 1, 1) if len(self.input_shape) == 3 else (-1,)
        return graph.op("Add", graph.op("Mul", x, scale.reshape(shape)), shift.reshape(shape))


@vector_kernel
def _norm_forward(x: Array, x_hat: Array, rstd: Array, y: Array, gain: Array, bias: Array) -> None:
    size = x.shape[1]
    inverse_size = x.dtype.type(1 / size)
    for i in range(len(x)):
        mean = variance = ZERO
        for j in range(size):
            mean += x[i, j] * inverse_size
        for j in range(size):
            variance += (x[i, j] - mean) * (x[i, j] - mean) * inverse_size
        rstd[i] = factor = ONE / math.sqrt(variance + x.dtype.type(EPSILON))
        for j in range(size):
            x_hat[i, j] = value = (x[i, j] - mean) * factor
            y[i, j] = gain[j] * value + bias[j]


@vector_kernel
def _norm_backward(
    dy: Array, gain: Array, x_hat: Array, rstd: Array, d_gain: Array, d_bias: Array, dx: Array
) -> None:
    """∂L/∂γ = Σ x̂ ∂L/∂y,  ∂L/∂β = Σ ∂L/∂y.

    With g = γ ∂L/∂y:  ∂L/∂x = (g − mean(g) − x̂ mean(g x̂)) / √(variance + ε).
    """
    size = dx.shape[1]
    inverse_size = dx.dtype.type(1 / size)
    for j in range(size):
        d_gain[j] = d_bias[j] = 0
    for i in range(len(dx)):
        mean = projection = ZERO
        for j in range(size):
            mean += gain[j] * dy[i, j] * inverse_size
            projection += gain[j] * dy[i, j] * x_hat[i, j] * inverse_size
        for j in range(size):
            d_gain[j] += dy[i, j] * x_hat[i, j]
            d_bias[j] += dy[i, j]
        factor = rstd[i]
        for j in range(size):
            dx[i, j] = (gain[j] * dy[i, j] - mean - x_hat[i, j] * projection) * factor


@vector_kernel
def _update_statistics(
    x: Array,
    momentum: float,
    mean: Array,
    variance: Array,
    running_mean: Array,
    running_variance: Array,
    scratch: Array,
) -> None:
    """The running variance averages unbiased estimates, as in PyTorch."""
    channels, (row_count, width) = len(mean), x.shape
    size = x.size // channels
    centers, squares = scratch[0], scratch[1]
    for j in range(width):
        centers[j] = squares[j] = 0
    for i in range(row_count):
        for j in range(width):
            centers[j] += x[i, j]
    for c in range(channels):
        mean[c] = _sum_channel(centers, c, channels) / size
        for j in range(c, width, channels):
            centers[j] = mean[c]
    for i in range(row_count):
        for j in range(width):
            squares[j] += (x[i, j] - centers[j]) * (x[i, j] - centers[j])
    for c in range(channels):
        total = _sum_channel(squares, c, channels)
        variance[c] = total / size
        running_mean[c] += momentum * (mean[c] - running_mean[c])
        running_variance[c] += momentum * (total / (size - 1) - running_variance[c])


@vector_kernel
def _batch_norm_forward(
    x: Array, mean: Array, variance: Array, gain: Array, bias: Array, y: Array, scratch: Array
) -> None:
    channels, centers, scales, shifts = len(mean), scratch[0], scratch[1], scratch[2]
    for c in range(channels):
        scale = gain[c] / math.sqrt(variance[c] + EPSILON)
        for j in range(c, len(centers), channels):
            centers[j], scales[j], shifts[j] = mean[c], scale, bias[c]
    for i in range(len(x)):
        for j in range(x.shape[1]):
            y[i, j] = (x[i, j] - centers[j]) * scales[j] + shifts[j]


@vector_kernel
def _batch_norm_backward(
    dy: Array,
    x: Array,
    mean: Array,
    variance: Array,
    uses_batch_statistics: bool,
    gain: Array,
    d_gain: Array,
    d_bias: Array,
    dx: Array,
    scratch: Array,
) -> None:
    channels, (row_count, width) = len(mean), x.shape
    weight = channels / x.size if uses_batch_statistics else 0.0  # of each value in the statistics
    centers, offsets, slopes, scales = scratch[0], scratch[1], scratch[2], scratch[3]
    for c in range(channels):
        for j in range(c, width, channels):
            centers[j], offsets[j], slopes[j] = mean[c], 0, 0
    for i in range(row_count):
        for j in range(width):
            offsets[j] += dy[i, j]
            slopes[j] += dy[i, j] * (x[i, j] - centers[j])
    for c in range(channels):
        rstd = 1 / math.sqrt(variance[c] + EPSILON)
        total, projection = _sum_channel(offsets, c, channels), _sum_channel(slopes, c, channels)
        d_gain[c], d_bias[c] = projection * rstd, total
        for j in range(c, width, channels):
            offsets[j], slopes[j] = total * weight, projection * rstd * rstd * weight
            scales[j] = gain[c] * rstd
    for i in range(row_count):
        for j in range(width):
            dx[i, j] = (dy[i, j] - offsets[j] - (x[i, j] - centers[j]) * slopes[j]) * scales[j]


@inline_kernel
def _sum_channel(columns: Array, channel: int, channel_count: int) -> float:
    total = 0.0
    for j in range(channel, len(columns), channel_count):
        total += columns[j]
    return total
