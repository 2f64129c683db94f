"""Pooling over non-overlapping windows, and upsampling. Incomplete windows are dropped.

The kernels take images as (N, H, W, C), the layout that convolution produces.
"""

import math

import numpy as np

from nnlab.engine.kernels.jit import call_and_record
from nnlab.engine.kernels.memory import (
    allocate_aligned,
    allocate_channels_last,
    allocate_temporary,
    as_floating,
    from_channels_last,
    join_channels,
    split_channels,
    to_channels_last,
)
from nnlab.engine.kernels.windows import fill_windows, reduce_windows
from nnlab.engine.layers.base import Init, Layer, OnnxGraph
from nnlab.engine.layers.convolution import add_spatial_node
from nnlab.engine.validation import validate_image_or_sequence, validate_integer, validate_shape
from nnlab.errors import InputError
from nnlab.utils.arrays import Array, Shape, format_shape


class _Pool(Layer):
    def __init__(self, pool_size: int = 2) -> None:
        self.pool_size = validate_integer(self, "pool_size", pool_size)

    def build(self, shape: Shape, init: Init) -> Shape:
        _, sides = split_channels(validate_image_or_sequence(self, shape))
        if min(sides) < self.pool_size:
            window = format_shape((self.pool_size,) * len(sides))
            raise InputError(
                f"{type(self).__name__} requires an input of at least {window}, but received "
                f"{format_shape(sides)}. Pass fewer values to --filters, or use --pool none."
            )
        return self._compute_output_shape(shape)

    def _compute_output_shape(self, shape: Shape) -> Shape:
        channels, sides = split_channels(shape)
        return join_channels(channels, tuple(side // self.pool_size for side in sides))

    def _allocate_output(self, x: Array) -> Array:
        """Check the shape of `x`, and return an uninitialized channels-last array."""
        validate_shape(self, "x", x, (len(x), *self.input_shape))
        self.dtype = x.dtype
        self.y_shape = len(x), *self._compute_output_shape(self.input_shape)
        return allocate_channels_last(self.y_shape[1:], x)

    def _prepare_gradients(self, upstream: Array) -> tuple[Array, Array]:
        """Return ∂L/∂y and ∂L/∂x, channels last. Only the dropped edges of ∂L/∂x are set, to 0."""
        validate_shape(self, "upstream", upstream, self.y_shape)
        dy = to_channels_last(upstream, self.dtype)
        channels, sides = split_channels(self.input_shape)
        dx = allocate_temporary(self, (len(dy), *sides, channels), dy.dtype)
        for axis, side in enumerate(sides, 1):
            dx.swapaxes(0, axis)[side - side % self.pool_size :] = 0
        return dy, dx

    def _add_onnx_node(self, graph: OnnxGraph, operator: str, x: str) -> str:
        rank = len(self.input_shape) - 1
        window = [self.pool_size] * rank
        return add_spatial_node(graph, rank, operator, x, kernel_shape=window, strides=window)


class MaxPool(_Pool):
    """Max pooling. It divides H and W of (C, H, W), or T of (T, F), by `pool_size`, rounding down.

    Args:
        pool_size: The size and the stride of the window, along each of those axes.
    """

    replayable = has_fixed_input_shape = True

    def forward(self, x: Array) -> Array:
        x = as_floating(x)
        y, self.argmax = self._allocate_output(x), self._allocate_output(x)
        reduce_windows(to_channels_last(x), self.pool_size, y, self.argmax)
        return from_channels_last(y)

    def backward(self, upstream: Array) -> Array:
        """∂L/∂x = ∂L/∂y at the maximum of each window, and 0 elsewhere."""
        dy, dx = self._prepare_gradients(upstream)
        fill_windows(dx, self.pool_size, dy, self.argmax)
        return from_channels_last(dx)

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        return self._add_onnx_node(graph, "MaxPool", x)


class AveragePool(_Pool):
    """Average pooling of (C, H, W) or (T, F), with the output shape of `MaxPool`.

    Args:
        pool_size: The size and the stride of the window, along H and W or along T.
    """

    replayable = has_fixed_input_shape = True

    def forward(self, x: Array) -> Array:
        x = as_floating(x)
        y = self._allocate_output(x)
        reduce_windows(to_channels_last(x), self.pool_size, y, None, 1 / self._window_area)
        return from_channels_last(y)

    def backward(self, upstream: Array) -> Array:
        """∂L/∂x = ∂L/∂y / (the number of positions in a window)"""
        dy, dx = self._prepare_gradients(upstream)
        fill_windows(dx, self.pool_size, dy, None, 1 / self._window_area)
        return from_channels_last(dx)

    @property
    def _window_area(self) -> int:
        return int(self.pool_size ** (len(self.input_shape) - 1))

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        return self._add_onnx_node(graph, "AveragePool", x)


class GlobalAveragePool(Layer):
    """The mean of each channel over all positions, from (C, H, W) to (C,), or (T, F) to (F,)."""

    replayable = is_affine = has_fixed_input_shape = True

    def build(self, shape: Shape, init: Init) -> Shape:
        channels, _ = split_channels(validate_image_or_sequence(self, shape))
        return (channels,)

    def forward(self, x: Array) -> Array:
        images = to_channels_last(as_floating(x))
        y = allocate_aligned((len(x), images.shape[-1]), images.dtype)
        call_and_record(np.mean, images, tuple(range(1, x.ndim - 1)), None, y)
        return y

    def backward(self, upstream: Array) -> Array:
        """∂L/∂x = ∂L/∂y / (the number of positions)"""
        _, sides = split_channels(self.input_shape)
        dx = allocate_channels_last(self.input_shape, upstream)
        call_and_record(np.divide, upstream[:, *[None] * len(sides)], math.prod(sides), dx)
        return from_channels_last(dx)

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        means = add_spatial_node(graph, len(self.input_shape) - 1, "GlobalAveragePool", x)
        return graph.op("Flatten", means)


class Upsample(Layer):
    """Nearest-neighbor upsampling. It multiplies H and W of (C, H, W), or T of (T, F), by `factor`.

    y[c, i, j] = x[c, i // factor, j // factor]

    Args:
        factor: The number of copies of each value along each of those axes.
    """

    replayable = is_affine = has_fixed_input_shape = True

    def __init__(self, factor: int = 2) -> None:
        self.factor = validate_integer(self, "factor", factor)

    def build(self, shape: Shape, init: Init) -> Shape:
        channels, sides = split_channels(validate_image_or_sequence(self, shape))
        return join_channels(channels, tuple(side * self.factor for side in sides))

    def forward(self, x: Array) -> Array:
        validate_shape(self, "x", x, (len(x), *self.input_shape))
        images = to_channels_last(as_floating(x))
        y = allocate_channels_last(self.output_shape, images)
        fill_windows(y, self.factor, images, None)
        return from_channels_last(y)

    def backward(self, upstream: Array) -> Array:
        """∂L/∂x = Σ ∂L/∂y over the copies of each value."""
        validate_shape(self, "upstream", upstream, (len(upstream), *self.output_shape))
        dy = to_channels_last(as_floating(upstream))
        dx = allocate_channels_last(self.input_shape, dy)
        reduce_windows(dy, self.factor, dx, None)
        return from_channels_last(dx)

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        _, sides = split_channels(self.output_shape)
        first_axis = 2 if len(sides) == 2 else 1
        for axis, side in enumerate(sides, first_axis):
            x = graph.op("Gather", x, [i // self.factor for i in range(side)], axis=axis)
        return x
