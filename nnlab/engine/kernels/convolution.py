"""Implicit im2col: products with the patch matrix P, which is never materialized.

Images x are (N, H, W, C), and sequences (N, T, C) are images of height 1. P has a row for each
output position, and P[p, k] = x.flat[positions[p] + taps[k]]. Each row of a patch is one
contiguous run of x.
"""

from functools import cached_property, lru_cache, partial

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nnlab.engine.kernels.jit import call_and_record, nogil_kernel
from nnlab.engine.kernels.matmul import PART_COUNT, sum_rows
from nnlab.engine.kernels.memory import allocate_aligned, allocate_like
from nnlab.engine.kernels.microkernels import ROW_TILE_VECTORS, add_weighted_rows, find_nonzero
from nnlab.engine.kernels.parallel import ELEMENT_COST, map_rows
from nnlab.engine.kernels.product import (
    ACCUMULATE,
    ADD_BIAS,
    ASSIGN,
    BLOCK_ROWS,
    Block,
    Product,
    split_product,
    split_range,
)
from nnlab.engine.kernels.program import call_branch
from nnlab.engine.kernels.simd import LANES
from nnlab.utils.arrays import Array, Shape

MAX_SPARSE_DENSITY = 0.35  # after 2×2 max pooling, at most a quarter of Δ is nonzero
MIN_SPARSE_PATCH_SIZE = (
    64  # in a smaller patch, finding the nonzero values costs more than it saves
)
SPARSE_BLOCK_ROWS = 112  # their pixels stay in the L1 cache
MIN_SHARD_ROWS = 128  # each shard has its own ∂L/∂W to clear and to sum
_ONE = np.uint64(1)  # with a signed 1, Numba would convert a uint64 to a float


@lru_cache(maxsize=32)
class PatchMatrix:
    """The offsets that define P for one input shape, and the products that use it."""

    def __init__(self, x_shape: Shape, w_shape: Shape, stride: int, z_shape: Shape) -> None:
        if len(x_shape) == 3:
            x_shape, z_shape = ((shape[0], 1, *shape[1:]) for shape in (x_shape, z_shape))
            w_shape = *w_shape[:2], 1, w_shape[2]
        batch_size, height, width, channels = x_shape
        n, y, x = np.ogrid[:batch_size, : z_shape[1], : z_shape[2]]
        self.positions = (((n * height + y * stride) * width + x * stride) * channels).ravel()
        c, i, j = np.indices(w_shape[1:])
        self.taps = ((i * width + j) * channels + c).ravel()  # in the order of a filter's weights
        self.memory_order = np.argsort(self.taps)  # the taps, run by run
        self.runs = self.taps[self.memory_order].reshape(w_shape[2], -1)
        self.filter_count, self.patch_size = w_shape[0], len(self.taps)

        # A shard holds whole images, so that threads add to different pixels of ∂L/∂x.
        row_count = len(self.positions)
        self.cost = row_count * self.patch_size * max(self.filter_count, 2 * LANES)
        shard_count = min(PART_COUNT, max(row_count // MIN_SHARD_ROWS, 1))
        self.shards = split_range(row_count, shard_count, row_count // batch_size)
        self.weight_shards = split_range(row_count, shard_count)

    def forward(self, w: Array, x: Array, b: Array, z: Array) -> None:
        """Z = P Wᵀ + b"""
        self._output_product.multiply(x.ravel(), w.ravel(), z.ravel(), b)

    def backward(self, dz: Array, x: Array, w: Array, dw: Array, dx: Array | None) -> None:
        """∂L/∂W = Δᵀ P, where Δ is `dz` (positions, filters).

        `dx` sums each element of Δ W at its pixel in P.
        """
        w, dw = w.reshape(len(w), -1), dw.reshape(len(w), -1)
        arrays = dz, x.ravel(), w, dw, None if dx is None else dx.ravel()
        may_skip_zeros = self.patch_size >= MIN_SPARSE_PATCH_SIZE and self.runs.shape[1] >= LANES

        sample = dz[:: len(dz) // 16 | 1]
        if dx is not None:
            call_and_record(dx.fill, 0)
        if not may_skip_zeros:
            self._backward_dense(*arrays)
            return
        call_branch(
            lambda: np.count_nonzero(sample) < MAX_SPARSE_DENSITY * sample.size,
            lambda: self._backward_sparse(*arrays),
            lambda: self._backward_dense(*arrays),
        )

    def _backward_dense(self, dz: Array, x: Array, w: Array, dw: Array, dx: Array | None) -> None:
        shard_sums = allocate_aligned((len(self.weight_shards), dw.size), dw.dtype)
        self._weight_product.multiply(x, dz.ravel(), shard_sums.ravel())
        dw_transposed = allocate_aligned(dw.T.shape, dw.dtype)
        sum_rows(shard_sums, dw_transposed.ravel())
        call_and_record(np.copyto, dw, dw_transposed.T)
        if dx is not None:
            ordered_w, columns = allocate_like(w), np.argsort(self.memory_order).astype(np.uint64)
            map_rows(_scatter_columns, ELEMENT_COST * w.size, [w, ordered_w], columns)
            self._input_product.multiply(dz.ravel(), ordered_w.ravel(), dx)

    def _backward_sparse(self, dz: Array, x: Array, w: Array, dw: Array, dx: Array | None) -> None:
        """Each nonzero Δ[p, f] adds a multiple of patch p to filter f, and the reverse."""
        vector_offsets, lanes = self._vector_layout
        shape = len(self.shards), self.filter_count, LANES * len(vector_offsets)
        shard_sums, padded_w = (
            allocate_aligned(shape, w.dtype),
            allocate_aligned(shape[1:], w.dtype),
        )
        padded_w.fill(0)
        call_and_record(shard_sums.fill, 0)
        map_rows(_scatter_columns, ELEMENT_COST * w.size, [w, padded_w], lanes)
        ranges = np.array([(shard.start, shard.stop) for shard in self.shards])
        list_size = SPARSE_BLOCK_ROWS * self.filter_count
        offset_lists = np.empty((len(ranges), 4, list_size), np.int64)
        by_shard = ranges, shard_sums, offset_lists, np.empty((len(ranges), 2, list_size), w.dtype)
        shared = dz, x, padded_w, self.positions, vector_offsets, x[:0] if dx is None else dx
        map_rows(_add_sparse_terms, self.cost, by_shard, *shared)
        map_rows(
            _sum_shards, ELEMENT_COST * shard_sums.size, [np.arange(len(dw)), dw], shard_sums, lanes
        )

    @cached_property
    def _output_product(self) -> Product:
        groups = partial(split_product, len(self.positions), self.filter_count, self.patch_size)
        return Product(
            self.positions, self.taps, (1, self.patch_size), self._z_rows, groups, ADD_BIAS
        )

    @cached_property
    def _weight_product(self) -> Product:
        """Pᵀ Δ for each shard. Its rows are visited in memory order, to share cache lines."""
        ranges = range(self.patch_size), range(self.filter_count)
        size = self.patch_size * self.filter_count
        groups = [
            [Block(*ranges, shard, out_offset=i * size)]
            for i, shard in enumerate(self.weight_shards)
        ]
        out_rows = self.filter_count * self.memory_order
        strides = self.filter_count, 1
        return Product(
            self.runs.ravel(), self.positions, strides, out_rows, lambda _: groups, ASSIGN
        )

    @cached_property
    def _input_product(self) -> Product:
        """Δ W, added to the input one run of each patch at a time."""
        columns, terms = range(self.runs.shape[1]), range(self.filter_count)
        groups = [
            [
                Block(shard[top : top + BLOCK_ROWS], columns, terms, 0, i * len(run), run[0])
                for top in range(0, len(shard), BLOCK_ROWS)
                for i, run in enumerate(self.runs)
            ]
            for shard in self.shards
        ]
        strides = self.patch_size, 1
        return Product(
            self._z_rows, np.array(terms), strides, self.positions, lambda _: groups, ACCUMULATE
        )

    @property
    def _z_rows(self) -> Array:
        return self.filter_count * np.arange(len(self.positions))

    @cached_property
    def _vector_layout(self) -> tuple[Array, Array]:
        """Cover a patch with vectors. Return their offsets, and the lane that holds each weight.

        The last vector of a run overlaps the one before, so that none reads past the run.
        """
        run_count, run_length = self.runs.shape
        starts = np.minimum(np.arange(0, run_length, LANES), run_length - LANES)
        offsets = (self.runs[:, :1] + starts).ravel()
        offsets = np.pad(offsets, (0, -len(offsets) % ROW_TILE_VECTORS))
        run, column = np.indices((run_count, run_length)).reshape(2, -1)
        vector = column // LANES
        lanes = np.empty(self.patch_size, np.uint64)
        lanes[self.memory_order] = (run * len(starts) + vector) * LANES + column - starts[vector]
        return offsets, lanes


@nogil_kernel
def _add_sparse_terms(
    ranges: Array,
    shard_sums: Array,
    offset_lists: Array,
    value_lists: Array,
    dz: Array,
    x: Array,
    w: Array,
    positions: Array,
    vectors: Array,
    dx: Array,
) -> None:
    """List the nonzero values of a block of Δ, by position and by filter, then add their terms.

    The lists by filter give ∂L/∂W. Those by position give ∂L/∂x, unless `dx` is empty.
    """
    filter_count, width = w.shape
    weight_rows, corners, sizes, ends = (
        offset_lists[0, 0],
        offset_lists[0, 1],
        offset_lists[0, 2],
        offset_lists[0, 3],
    )
    by_position, by_filter = value_lists[0, 0], value_lists[0, 1]
    for shard in range(len(ranges)):
        dw, stop = shard_sums[shard], ranges[shard, 1]
        for top in range(ranges[shard, 0], stop, SPARSE_BLOCK_ROWS):
            row_count = SPARSE_BLOCK_ROWS if top + SPARSE_BLOCK_ROWS < stop else stop - top
            for f in range(filter_count):
                sizes[f] = 0
            count = np.uint64(0)
            for p in range(row_count):
                row, corner = dz[top + p], positions[top + p]
                for first in range(0, filter_count, 64):
                    mask = find_nonzero(row, first, filter_count - first)
                    while mask:
                        index = np.uint64(first) + trailing_zeros(mask)
                        mask &= mask - _ONE
                        value, size = row[index], sizes[index]
                        weight_rows[count], by_position[count] = index * np.uint64(width), value
                        slot = index * np.uint64(SPARSE_BLOCK_ROWS) + np.uint64(size)
                        corners[slot], by_filter[slot], sizes[index] = corner, value, size + 1
                        count += _ONE
                ends[p] = count
            for v in range(0, len(vectors), ROW_TILE_VECTORS):
                tile, start = vectors[v:], 0
                for f in range(filter_count):
                    patches = x, 0, corners[f * SPARSE_BLOCK_ROWS :], tile
                    out = dw, f * width + v * LANES, 0, LANES
                    add_weighted_rows(patches, (by_filter, f * SPARSE_BLOCK_ROWS, 0), out, sizes[f])
                for p in range(row_count if len(dx) else 0):
                    filters = w, v * LANES, weight_rows[start:], LANES
                    pixels = dx, positions[top + p], 0, tile
                    add_weighted_rows(filters, (by_position, start, 0), pixels, ends[p] - start)
                    start = ends[p]


@nogil_kernel
def _scatter_columns(matrix: Array, out: Array, columns: Array) -> None:
    """out[:, columns] = matrix"""
    for i in range(len(matrix)):
        for j in range(len(columns)):
            out[i, columns[j]] = matrix[i, j]


@nogil_kernel
def _sum_shards(rows: Array, out: Array, shard_sums: Array, columns: Array) -> None:
    """out = shard_sums.sum(axis=0)[rows][:, columns]. This overwrites the first shard."""
    for i in range(len(out)):
        total = shard_sums[0, rows[i]]
        for shard in range(1, len(shard_sums)):
            for j in range(len(total)):
                total[j] += shard_sums[shard, rows[i], j]
        for j in range(len(columns)):
            out[i, j] = total[columns[j]]
