"""Reductions over the non-overlapping windows of channels-last images, and their transposes.

In `x`, row w is the corner of window w, and column p is position p within a window. The channels
follow contiguously. A loop over so few channels is slow unless it is vectorized explicitly.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numba.extending import intrinsic

from nnlab.engine.kernels.jit import nogil_kernel
from nnlab.engine.kernels.parallel import ELEMENT_COST, map_rows
from nnlab.engine.kernels.simd import LANES, Emitter, Matrix, build_intrinsic
from nnlab.utils.arrays import Array, Shape


def reduce_windows(x: Array, size: int, y: Array, argmax: Array | None, scale: float = 1) -> None:
    """y = the maximum of each window, with its position in `argmax`, or else `scale` × the sum."""
    _run_kernel(_reduce_windows, x, size, y, argmax, scale)


def fill_windows(x: Array, size: int, y: Array, argmax: Array | None, scale: float = 1) -> None:
    """x = y at `argmax` in each window and 0 elsewhere, or else `scale` × y at every position."""
    _run_kernel(_fill_windows, x, size, y, argmax, scale)


def _run_kernel(
    function: Any, x: Array, size: int, y: Array, argmax: Array | None, scale: float
) -> None:
    corners, offsets = _compute_offsets(x.shape, size)
    values = y.reshape(len(corners), x.shape[-1])
    positions = values if argmax is None else argmax.reshape(values.shape)
    shared = x.ravel(), offsets, argmax is not None, x.dtype.type(scale)
    map_rows(function, x.size * ELEMENT_COST // 2, [corners, values, positions], *shared)


@lru_cache(maxsize=32)
def _compute_offsets(shape: Shape, size: int) -> tuple[Array, Array]:
    """Return the flat offset of each window's corner, and of each position from that corner."""
    sides = shape[1:-1]
    pixels = shape[-1] * np.arange(math.prod(shape[:-1])).reshape(shape[:-1])
    corners = pixels[:, *(slice(0, side - side % size, size) for side in sides)]
    return corners.flatten(), pixels[:1, *[slice(size)] * len(sides)].flatten()


@nogil_kernel
def _reduce_windows(
    corners: Array, y: Array, argmax: Array, x: Array, offsets: Array, is_max: bool, scale: float
) -> None:
    (m, n), area = y.shape, len(offsets)
    _reduce((x, 0, corners, offsets), (y, 0, n), (argmax, 0, n), is_max, scale, m, n, area)


@nogil_kernel
def _fill_windows(
    corners: Array, y: Array, argmax: Array, x: Array, offsets: Array, is_max: bool, scale: float
) -> None:
    (m, n), area = y.shape, len(offsets)
    _fill((x, 0, corners, offsets), (y, 0, n), (argmax, 0, n), is_max, scale, m, n, area)


@intrinsic
def _reduce(
    _: Any, x: Any, y: Any, argmax: Any, is_max: Any, scale: Any, m: Any, n: Any, area: Any
) -> Any:
    return build_intrinsic(_emit_reduction, x, y, argmax, is_max, scale, m, n, area)


@intrinsic
def _fill(
    _: Any, x: Any, y: Any, argmax: Any, is_max: Any, scale: Any, m: Any, n: Any, area: Any
) -> Any:
    return build_intrinsic(_emit_fill, x, y, argmax, is_max, scale, m, n, area)


def _iter_vectors(emit: Emitter, m: Any, n: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Yield (window, channel, lane count) inside loops that cover the channels of each window.

    A partial vector is slow on some processors, so the last one overlaps the one before if it can.
    """
    with emit.builder.if_else(emit.is_less(n, LANES)) as (if_narrow, if_wide):
        with if_narrow, emit.iterate_range(0, m) as window:
            yield window, 0, n
        with if_wide, emit.iterate_range(0, m) as window, emit.iterate_range(0, n, LANES) as start:
            yield window, emit.select_minimum(start, emit.subtract(n, LANES)), None


def _emit_reduction(emit: Emitter, x: Matrix, y: Matrix, argmax: Matrix, *scalars: Any) -> None:
    is_max, scale, m, n, area = scalars
    builder = emit.builder
    for window, channel, count in _iter_vectors(emit, m, n):
        corner = emit.advance_pointer(x.get_pointer(window), channel)
        maximum, total, best_position = (emit.create_accumulator(LANES) for _ in range(3))
        builder.store(emit.load_vector(corner, LANES, count), maximum)
        with emit.iterate_range(0, area) as p:
            values = emit.load_vector(x.advance_to_column(corner, p), LANES, count)
            is_larger = builder.fcmp_ordered(">", values, builder.load(maximum))
            position = emit.broadcast_scalar(builder.sitofp(p, emit.element_type), LANES)
            for variable, value in (maximum, values), (best_position, position):
                builder.store(builder.select(is_larger, value, builder.load(variable)), variable)
            builder.store(builder.fadd(builder.load(total), values), total)
        scaled = builder.fmul(builder.load(total), emit.broadcast_scalar(scale, LANES))
        result = builder.select(is_max, builder.load(maximum), scaled)
        # Without `is_max`, `argmax` is `y`, so it is written first.
        emit.store_vector(builder.load(best_position), argmax.get_pointer(window, channel), count)
        emit.store_vector(result, y.get_pointer(window, channel), count)


def _emit_fill(emit: Emitter, x: Matrix, y: Matrix, argmax: Matrix, *scalars: Any) -> None:
    is_max, scale, m, n, area = scalars
    builder = emit.builder
    for window, channel, count in _iter_vectors(emit, m, n):
        corner = emit.advance_pointer(x.get_pointer(window), channel)
        values = emit.load_vector(y.get_pointer(window, channel), LANES, count)
        values = builder.fmul(values, emit.broadcast_scalar(scale, LANES))
        others = builder.select(is_max, values.type(None), values)
        best_position = emit.load_vector(argmax.get_pointer(window, channel), LANES, count)
        with emit.iterate_range(0, area) as p:
            position = emit.broadcast_scalar(builder.sitofp(p, emit.element_type), LANES)
            is_best = builder.fcmp_ordered("==", position, best_position)
            target = x.advance_to_column(corner, p)
            emit.store_vector(builder.select(is_best, values, others), target, count)
