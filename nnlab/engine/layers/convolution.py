"""Convolution: a small dense layer whose weights are shared by every position in the input."""

import math
from typing import Any

import numpy as np

from nnlab.engine.kernels.convolution import PatchMatrix
from nnlab.engine.kernels.jit import call_and_record
from nnlab.engine.kernels.matmul import sum_rows
from nnlab.engine.kernels.memory import (
    FLOAT_DTYPES,
    allocate_aligned,
    allocate_temporary,
    from_channels_last,
    join_channels,
    split_channels,
    to_channels_last,
)
from nnlab.engine.layers.base import Init, Layer, OnnxGraph, Parameter
from nnlab.engine.validation import (
    format_owner,
    make_shape_error,
    validate_image_or_sequence,
    validate_integer,
    validate_number,
    validate_shape,
)
from nnlab.errors import InputError
from nnlab.utils.arrays import Array, Shape, format_shape


class Conv(Layer):
    """A convolution, from images (C, H, W) to (filters, H′, W′), or from (T, F) to (T′, filters).

    z[f, y, x] = b[f] + Σ W[f, c, i, j] · input[c, y·stride + i, x·stride + j]
    z[t, f] = b[f] + Σ W[f, c, j] · input[t·stride + j, c]

    With the patch at each position as a row of P, that is one product: Z = P Wᵀ + b. In memory
    the channels are the last axis, so P consists of contiguous runs of the input and needs no copy.

    Args:
        filters: The number of output channels.
        kernel_size: The height and width of each filter, or its number of time steps.
        stride: The distance between patches. H′ = (H + 2·padding − kernel_size) // stride + 1.
        padding: The number of zeros added on each side.
        gain: A factor on the standard deviation of the initial weights.
    """

    replayable = has_fixed_input_shape = True

    def __init__(
        self,
        filters: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int = 0,
        gain: float = 1.0,
    ) -> None:
        self.filters = validate_integer(self, "filters", filters)
        self.kernel_size = validate_integer(self, "kernel_size", kernel_size)
        self.stride = validate_integer(self, "stride", stride)
        self.padding = validate_integer(self, "padding", padding, minimum=0)
        self.gain = validate_number(self, "gain", gain)

    def build(self, shape: Shape, init: Init) -> Shape:
        channels, sides = split_channels(validate_image_or_sequence(self, shape))
        minimum = self.kernel_size - 2 * self.padding
        if min(sides) < minimum:
            required, received = format_shape((minimum,) * len(sides)), format_shape(sides)
            raise InputError(
                f"Conv requires an input of at least {required} for kernel_size="
                f"{self.kernel_size} and padding={self.padding}, but received {received}. "
                "Reduce --kernel, increase --padding, or pass fewer values to --filters."
            )
        patch = channels, *[self.kernel_size] * len(sides)
        self.weight = Parameter(init.weights((self.filters, *patch), math.prod(patch), self.gain))
        self.bias = Parameter(init.biases((self.filters,)))
        return join_channels(self.filters, self._compute_output_sides(shape))

    def forward(self, x: Array) -> Array:
        self._validate_operands(x)
        self.x = self._pad_input(x)  # (N, H, W, C) or (N, T, F)
        sides = self._compute_output_sides(x.shape[1:])
        self.z_shape = len(x), *join_channels(self.filters, sides)
        z = allocate_temporary(self, (len(x), *sides, self.filters), self.x.dtype)
        self.patches = PatchMatrix(self.x.shape, self.weight.value.shape, self.stride, z.shape)
        self.patches.forward(self.weight.value, self.x, self.bias.value, z)
        return from_channels_last(z)

    def backward(self, upstream: Array) -> Array:
        """With Δ = ∂L/∂Z:  ∂L/∂W = Δᵀ P,  ∂L/∂b = Σ Δ,  ∂L/∂P = Δ W.

        A pixel belongs to several patches, so its gradient is the sum over them.
        """
        validate_shape(self, "upstream", upstream, self.z_shape)
        dz = to_channels_last(upstream, self.x.dtype).reshape(-1, self.filters)
        dx = allocate_aligned(self.x.shape, dz.dtype) if self.needs_input_gradient else None
        self.patches.backward(dz, self.x, self.weight.value, self.weight.grad, dx)
        sum_rows(dz, self.bias.grad)
        return upstream if dx is None else self._crop_padding(dx)

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        weight, bias = self.weight.value, self.bias.value
        rank = weight.ndim - 2
        strides, pads = [self.stride] * rank, [self.padding] * 2 * rank
        return add_spatial_node(graph, rank, "Conv", x, weight, bias, strides=strides, pads=pads)

    def _compute_output_sides(self, shape: Shape) -> Shape:
        minimum = self.kernel_size - 2 * self.padding
        _, sides = split_channels(shape)
        return tuple((side - minimum) // self.stride + 1 for side in sides)

    def _validate_operands(self, x: Array) -> None:
        """The kernels address memory directly, and a subclass may replace a parameter."""
        weight, bias, size = self.weight.value, self.bias.value, self.kernel_size
        channels, minimum = weight.shape[1], max(size - 2 * self.padding, 1)
        rank = len(self.input_shape) - 1
        x_channels, sides = split_channels(x.shape[1:]) if x.ndim == rank + 2 else (0, ())
        if x_channels != channels or min(sides) < minimum:
            image = f"(N, {channels}, H ≥ {minimum}, W ≥ {minimum})"
            sequence = f"(N, T ≥ {minimum}, {channels})"
            raise make_shape_error(self, "x", image if rank == 2 else sequence, x)
        validate_shape(self, "weight", weight, (self.filters, channels, *[size] * rank))
        validate_shape(self, "bias", bias, (self.filters,))
        is_contiguous = weight.flags.c_contiguous and bias.flags.c_contiguous
        if not is_contiguous or weight.dtype != bias.dtype or weight.dtype not in FLOAT_DTYPES:
            requirement = "weight and bias must be in C order, and both float32 or both float64"
            raise InputError(f"{format_owner(self)}: {requirement}.")

    def _pad_input(self, x: Array) -> Array:
        if not self.padding:
            return to_channels_last(x, self.weight.value.dtype)
        channels, sides = split_channels(x.shape[1:])
        shape = len(x), *(side + 2 * self.padding for side in sides), channels
        padded = allocate_aligned(shape, self.weight.value.dtype)
        padded[...] = 0
        call_and_record(np.copyto, self._crop_padding(padded), x)
        return padded

    def _crop_padding(self, padded: Array) -> Array:
        interior = slice(self.padding, -self.padding or None)
        return from_channels_last(padded[:, *[interior] * (padded.ndim - 2)])


def add_spatial_node(
    graph: OnnxGraph, rank: int, operator: str, x: str, *inputs: Any, **attributes: Any
) -> str:
    """Add an ONNX `operator` over `rank` spatial axes. It takes sequences as (N, F, T)."""
    if rank == 2:
        return graph.op(operator, x, *inputs, **attributes)
    channels_first = graph.op("Transpose", x, perm=[0, 2, 1])
    y = graph.op(operator, channels_first, *inputs, **attributes)
    return graph.op("Transpose", y, perm=[0, 2, 1])
