"""The one matrix product behind dense, recurrent, attention and convolution layers.

    out[i, j] = Σₖ a[i, k] · b[k, j] + bias[j]

The operands are flat arrays, and tables of offsets locate the rows and columns of `a` and the rows
of `out`. So `a` can be a transpose, one attention head, or the patches of an image, without a copy.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nnlab.engine.kernels import microkernels
from nnlab.engine.kernels.jit import call_and_record, get_active_tape, nogil_kernel
from nnlab.engine.kernels.memory import FLOAT_DTYPES
from nnlab.engine.kernels.microkernels import PANEL_DEPTH, PANEL_WIDTH
from nnlab.engine.kernels.parallel import ELEMENT_COST, MIN_PARALLEL_COST, Partitioned, split_rows
from nnlab.engine.kernels.simd import LANES
from nnlab.utils.arrays import Array

SHALLOW_DEPTH, SHALLOW_BLOCK_ROWS = 48, 24
BLOCK_ROWS = 264  # these rows of `a`, to the depth of a panel, stay in the L2 cache
MIN_PACKED_ROWS = 24  # with fewer rows, packing a panel costs more than it saves
ZERO_BIAS = {dtype: np.zeros(PANEL_WIDTH, dtype) for dtype in FLOAT_DTYPES}
ASSIGN, ADD_BIAS, ACCUMULATE = range(3)


class Block(NamedTuple):
    """The ranges of i, j and k to compute, and an offset into each operand."""

    rows: range
    columns: range
    terms: range
    a_offset: int = 0
    b_offset: int = 0
    out_offset: int = 0


class Product:
    """The layout of a product. The caller must ensure that it stays inside the operands.

    Args:
        a_rows, a_columns: a[i, k] is at a_rows[i] + a_columns[k].
        b_strides: b[k, j] is at k · b_strides[0] + j · b_strides[1]. One stride is 1.
        out_rows: out[i, j] is at out_rows[i] + j.
        split_groups: Returns lists of blocks, for a thread count. The lists may run in parallel,
            so they must write different elements.
        mode: `ASSIGN`, `ADD_BIAS`, or `ACCUMULATE` to add to `out`.
    """

    def __init__(
        self,
        a_rows: Array,
        a_columns: Array,
        b_strides: Sequence[int],
        out_rows: Array,
        split_groups: Callable[[int], Sequence[Sequence[Block]]],
        mode: int,
    ) -> None:
        self._offsets = np.concatenate([a_rows, out_rows, a_columns], dtype=np.int64)
        self._row_count, self._b_strides, self._mode = len(a_rows), b_strides, mode
        self._get_tasks = cache(lambda count: self._encode_tasks(split_groups(count)))
        m, n, k = self._get_tasks(1)[..., :3].reshape(-1, 3).T
        self._cost = int(np.sum(m * np.maximum(n, 16) * k + ELEMENT_COST * n * (m + k)))

    def multiply(self, a: Array, b: Array, out: Array, bias: Array | None = None) -> None:
        """All arrays are flat, and have one float dtype."""
        shared = self._offsets, a, b, ZERO_BIAS[out.dtype] if bias is None else bias, out
        if self._cost < MIN_PARALLEL_COST and get_active_tape() is None:
            _run_tasks(self._get_tasks(1), *shared)
            return

        def split_tasks(count: int) -> list[Sequence[Any]]:
            return split_rows([self._get_tasks(count)], shared, count)

        call_and_record(Partitioned(_run_tasks, self._cost, split_tasks))

    def _encode_tasks(self, groups: Sequence[Sequence[Block]]) -> Array:
        tasks = np.zeros((len(groups), max(map(len, groups)), 13), np.int64)
        k_stride, j_stride = self._b_strides
        for group, blocks in zip(tasks, groups, strict=True):
            for index, (rows, columns, terms, a_offset, b_offset, out_offset) in enumerate(blocks):
                b_offset += terms.start * k_stride + columns.start * j_stride
                group[index] = (
                    *(len(rows), len(columns), len(terms)),
                    *(a_offset, b_offset, out_offset + columns.start),
                    *(rows.start, self._row_count + rows.start, 2 * self._row_count + terms.start),
                    *(k_stride, j_stride, columns.start, self._mode),
                )
        return tasks


def split_product(m: int, n: int, k: int, part_count: int) -> list[list[Block]]:
    """Split by rows, as the kernels before and after do, unless `b` is the larger operand."""
    if n > 2 * m and n >= part_count * PANEL_WIDTH:
        column_ranges = split_range(n, part_count, LANES)
        return [[Block(range(m), columns, range(k))] for columns in column_ranges]
    return [[Block(rows, range(n), range(k))] for rows in split_range(m, part_count)]


def split_range(length: int, part_count: int, unit: int = 1) -> list[range]:
    """Split range(length) into at most `part_count` similar parts, at multiples of `unit`."""
    unit_count = -(-length // unit)
    part_count = min(part_count, unit_count)
    edges = [min(unit_count * i // part_count * unit, length) for i in range(part_count + 1)]
    return [range(edges[i], edges[i + 1]) for i in range(part_count)]


@nogil_kernel
def _run_tasks(tasks: Array, offsets: Array, a: Array, b: Array, bias: Array, out: Array) -> None:
    """`tasks` is (groups, blocks, fields), as `Product` fills it. An unused block has m = 0."""
    panel = microkernels.allocate_panel(out)
    for index in range(tasks.shape[0] * tasks.shape[1]):
        task = tasks[index // tasks.shape[1], index % tasks.shape[1]]
        m, n, k, mode = task[0], task[1], task[2], task[12]
        k_stride, j_stride = task[9], task[10]
        should_pack = m >= MIN_PACKED_ROWS and n >= LANES and k_stride > 4 * PANEL_WIDTH
        # With few terms the stores are the limit, and they are faster along rows than down a panel.
        is_shallow = k <= SHALLOW_DEPTH and j_stride == 1
        should_pack = should_pack and not is_shallow
        block_rows = SHALLOW_BLOCK_ROWS if is_shallow else BLOCK_ROWS
        for top in range(0, m, block_rows):
            height = block_rows if top + block_rows < m else m - top
            a_rows, out_rows = offsets[task[6] + top :], offsets[task[7] + top :]
            for start in range(0, k, PANEL_DEPTH):
                depth = PANEL_DEPTH if start + PANEL_DEPTH < k else k - start
                left = a, task[3], a_rows, offsets[task[8] + start :]
                j = 0
                while j < n:
                    width = microkernels.select_panel_width(n - j)
                    corner = task[4] + start * k_stride + j * j_stride
                    right = panel, 0, PANEL_WIDTH
                    if j_stride != 1:
                        source = b, corner, j_stride
                        microkernels.pack_transposed_panel(source, right, depth, width)
                    elif should_pack:
                        microkernels.pack_panel((b, corner, k_stride), right, depth, width)
                    else:
                        right = b, corner, k_stride
                    target = out, task[5] + j, out_rows
                    initial = bias, task[11] + j if mode == ADD_BIAS else 0, 0
                    should_add = mode == ACCUMULATE or start > 0
                    microkernels.matmul(
                        left, right, target, initial, should_add, height, width, depth
                    )
                    j += width
