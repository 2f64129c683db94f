"""A kernel that replaces a recorded `np.add`, `np.multiply`, `np.copyto` or `fill(0)`.

It gives the same bits, but needs no GIL, so it does not interrupt a native run of calls.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from nnlab.engine.kernels.jit import vector_kernel
from nnlab.engine.kernels.memory import view_memory
from nnlab.engine.kernels.parallel import ELEMENT_COST, Partitioned, split_rows
from nnlab.utils.arrays import Array

ADD, MULTIPLY, COPY, CLEAR = range(4)
RUN_LENGTH = 1024  # a longer contiguous axis is divided, for threads
MIN_RUN_LENGTH = 6  # a shorter innermost axis is not worth its loop


def convert_numpy_call(function: Any, arguments: Sequence[Any]) -> Partitioned | None:
    """Return the equivalent call of the kernel, or None if there is none."""
    if function is np.add or function is np.multiply:
        operation, (a, b, out) = ADD if function is np.add else MULTIPLY, arguments
    elif function is np.copyto:
        operation, out, a, b = COPY, arguments[0], arguments[1], arguments[1]
    elif getattr(function, "__qualname__", "") == "ndarray.fill" and tuple(arguments) == (0,):
        operation, out, a, b = CLEAR, *[function.__self__] * 3
    else:
        return None
    if not all(_is_supported(array, out) for array in (out, a, b)):
        return None
    runs, strides = _list_runs(out, a, b)
    shared = *(view_memory(array) for array in (out, a, b)), *strides, operation
    return Partitioned(_combine, ELEMENT_COST * out.size, partial(split_rows, [runs], shared))


def _is_supported(array: Any, out: Array) -> bool:
    if not isinstance(array, np.ndarray) or array.shape != out.shape or array.dtype != np.float32:
        return False
    return bool(array.size and array.flags.writeable and min(array.strides, default=-1) >= 0)


def _list_runs(*arrays: Array) -> tuple[Array, list[int]]:
    """Return each run's three offsets and its length, and the three strides within a run."""
    strides = np.array([array.strides for array in arrays]).T // arrays[0].itemsize
    axes: list[tuple[int, Array]] = []  # (length, strides), from the innermost in the output
    for axis in np.argsort(strides[:, 0]):
        length = arrays[0].shape[axis]
        if axes and (axes[-1][0] * axes[-1][1] == strides[axis]).all():
            axes[-1] = axes[-1][0] * length, axes[-1][1]
        elif length > 1:
            axes.append((length, strides[axis]))
    if len(axes) > 1 and axes[0][0] < MIN_RUN_LENGTH:  # such as three colors
        axes[:2] = axes[1], axes[0]
    length, run_strides = axes[0] if axes else (1, np.ones(3, np.int64))
    starts = np.arange(0, length, RUN_LENGTH)
    runs = np.column_stack([np.outer(starts, run_strides), np.minimum(length - starts, RUN_LENGTH)])
    for length, axis_strides in axes[1:]:
        steps = np.outer(np.arange(length), [*axis_strides, 0])
        runs = (steps[:, None] + runs).reshape(-1, 4)
    return runs, run_strides.tolist()


@vector_kernel
def _combine(
    runs: Array,
    out: Array,
    a: Array,
    b: Array,
    out_step: int,
    a_step: int,
    b_step: int,
    operation: int,
) -> None:
    is_contiguous = out_step == 1 and a_step == 1 and b_step == 1
    for r in range(len(runs)):
        i, j, k, length = (
            np.uint64(runs[r, 0]),
            np.uint64(runs[r, 1]),
            np.uint64(runs[r, 2]),
            np.uint64(runs[r, 3]),
        )
        if is_contiguous and operation == CLEAR:
            for n in range(length):
                out[i + n] = 0
        elif is_contiguous:
            for n in range(length):
                x, y = a[j + n], b[k + n]
                out[i + n] = x + y if operation == ADD else x * y if operation == MULTIPLY else x
        else:
            for n in range(length):
                x, y = a[j + n * np.uint64(a_step)], b[k + n * np.uint64(b_step)]
                x = x + y if operation == ADD else x * y if operation == MULTIPLY else x
                out[i + n * np.uint64(out_step)] = np.float32(0) if operation == CLEAR else x
