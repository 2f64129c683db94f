"""Aligned allocation and memory layout.

The batch is the first logical axis of every layer's input. The memory order may differ, as it
does after a convolution, so elementwise kernels iterate in memory order.
"""

import math
from contextlib import AbstractContextManager
from contextvars import ContextVar

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from nnlab.engine.kernels.jit import call_and_record
from nnlab.utils.arrays import Array, Shape

FLOAT_DTYPES = np.dtype(np.float32), np.dtype(np.float64)  # those that the kernels compute in
MIN_ALIGNED_SIZE = 2048  # elements; aligning a smaller array costs more than it saves
MAX_FOLDED_WIDTH, MIN_FOLDED_SIZE = 512, 8192  # elements
_temporaries: ContextVar[dict[object, Array] | None] = ContextVar("temporaries", default=None)


def allocate_aligned(shape: Shape, dtype: DTypeLike) -> Array:
    """Like `np.empty`, but aligned to a cache line, so that no vector load spans two lines."""
    size = math.prod(shape)
    if size < MIN_ALIGNED_SIZE:
        return np.empty(shape, dtype)
    buffer = np.empty(size + 16, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def reuse_temporaries(arrays: dict[object, Array]) -> AbstractContextManager[object]:
    """In this block, `allocate_temporary` keeps its results in `arrays`, and returns them again."""
    return _temporaries.set(arrays)


def allocate_temporary(owner: object, shape: Shape, dtype: DTypeLike) -> Array:
    """Like `allocate_aligned`, for an array that only the next layer's call reads."""
    if (arrays := _temporaries.get()) is None:
        return allocate_aligned(shape, dtype)
    if (key := (id(owner), shape, dtype)) not in arrays:
        arrays[key] = allocate_aligned(shape, dtype)
    return arrays[key]


def allocate_like(x: Array) -> Array:
    """Like `np.empty_like`, which keeps the memory order of `x`, but aligned."""
    if x.size < MIN_ALIGNED_SIZE:
        return np.empty_like(x)
    if x.flags.c_contiguous:
        return allocate_aligned(x.shape, x.dtype)
    order = np.argsort([-abs(stride) for stride in x.strides], kind="stable")
    return allocate_aligned(x.transpose(order).shape, x.dtype).transpose(np.argsort(order))


def view_memory(x: Array) -> Array:
    """Return the memory from the first element of `x` to its last, as a flat array."""
    span = sum((size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True))
    return as_strided(x, (span // x.itemsize + 1,), (x.itemsize,))


def match_strides(x: Array, reference: Array) -> Array:
    """Return `x` in the memory order of `reference`, copying only if necessary."""
    if x.strides == reference.strides:
        return x
    copy = allocate_like(reference)
    call_and_record(np.copyto, copy, x)
    return copy


def as_contiguous(x: Array, dtype: DTypeLike | None = None) -> Array:
    """Return `x` in C order, copying only if necessary."""
    if x.flags.c_contiguous and (dtype is None or x.dtype == dtype):
        return x
    copy = allocate_aligned(x.shape, x.dtype if dtype is None else dtype)
    call_and_record(np.copyto, copy, x)
    return copy


def as_floating(x: Array) -> Array:
    """Return `x` if it is float32 or float64, and otherwise a float64 copy."""
    return x if x.dtype in FLOAT_DTYPES else as_contiguous(x, np.float64)


def as_matrix(x: Array, dtype: DTypeLike | None = None) -> Array:
    """Return (..., D) as a C-ordered matrix (rows, D)."""
    x = as_contiguous(x, dtype)
    return x if x.ndim == 2 else x.reshape(-1, x.shape[-1])


def fold_rows(matrix: Array) -> Array:
    """View a narrow matrix with several rows joined into one, so that row loops vectorize."""
    row_count, width = matrix.shape
    if (
        width > MAX_FOLDED_WIDTH // 4
        or matrix.size < MIN_FOLDED_SIZE
        or not matrix.flags.c_contiguous
    ):
        return matrix
    fold_count = math.gcd(row_count, 1 << (MAX_FOLDED_WIDTH // width).bit_length() - 1)
    return matrix.reshape(-1, fold_count * width)


def to_channels_last(x: Array, dtype: DTypeLike | None = None) -> Array:
    """Return `x` in C order, copying if necessary. Images (N, C, H, W) become (N, H, W, C)."""
    return as_contiguous(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x, dtype)


def from_channels_last(x: Array) -> Array:
    """Return the view of `x` that inverts `to_channels_last`."""
    return x.transpose(0, 3, 1, 2) if x.ndim == 4 else x


def split_channels(shape: Shape) -> tuple[int, Shape]:
    """Return the channel count and the spatial sizes of an image (C, H, W) or a sequence (T, F)."""
    return (shape[0], shape[1:]) if len(shape) == 3 else (shape[-1], shape[:-1])


def join_channels(channels: int, sides: Shape) -> Shape:
    """Return the shape that `split_channels` splits into `channels` and `sides`."""
    return (channels, *sides) if len(sides) == 2 else (*sides, channels)


def allocate_channels_last(shape: Shape, batch: Array) -> Array:
    """Return an uninitialized array for examples of `shape`, with the size and dtype of `batch`."""
    channels, sides = split_channels(shape)
    return allocate_aligned((len(batch), *sides, channels), batch.dtype)
