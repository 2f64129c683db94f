"""The matrix products of dense, recurrent and attention layers.

The public functions check their operands, because the kernels address memory directly. The checks
are outside the recorded calls, so a replayed step does not repeat them.
"""

import math
from functools import lru_cache, partial

import numpy as np

from nnlab.engine.kernels import microkernels
from nnlab.engine.kernels.jit import call_and_record, kernel, nogil_kernel, vector_kernel
from nnlab.engine.kernels.memory import (
    FLOAT_DTYPES,
    MIN_FOLDED_SIZE,
    allocate_aligned,
    fold_rows,
    view_memory,
)
from nnlab.engine.kernels.microkernels import PANEL_WIDTH
from nnlab.engine.kernels.parallel import ELEMENT_COST, MIN_PARALLEL_COST, map_rows
from nnlab.engine.kernels.product import (
    ADD_BIAS,
    ASSIGN,
    Block,
    Product,
    split_product,
    split_range,
)
from nnlab.engine.kernels.program import call_branch
from nnlab.engine.kernels.simd import HAS_FMA, HAS_MASKS, LANES
from nnlab.utils.arrays import Array, Shape

MIN_BLAS_COST, MIN_BLAS_SIDE = 10_000_000, 64  # multiplications, and rows or columns
MIN_BLAS_STRIDE = 1024  # from here, each row of `a` is in another page
CONFLICT_STRIDE = 256  # at a multiple of this, the rows of `a` share a few cache sets
MAX_SPARSE_DENSITY = 0.3  # the fraction of nonzero values up to which skipping zeros is faster
MAX_DOT_ROWS = 7  # up to which a · bᵀ is faster as dot products than by transposing b
PART_COUNT = 4  # a large product is split into this many parts, for threads


def matmul(a: Array, b: Array, out: Array, bias: Array | None = None, sparse: bool = False) -> None:
    """out = a · b + bias. Set `sparse` if `a` may be mostly zeros."""
    _validate_product(a.shape, b.shape, out.shape)
    if bias is not None and bias.shape != out.shape[1:]:
        raise ValueError(f"bias must have shape {out.shape[1:]}, but received {bias.shape}.")
    if _can_use_kernels(a, b, out) and (bias is None or _is_kernel_layout(out, bias)):
        _multiply_matrices(a, b, out, bias, sparse)
        return
    _multiply_with_blas(a, b, out)
    if bias is not None:
        call_and_record(np.add, out, bias, out)


def matmul_transpose_a(a: Array, b: Array, out: Array, sparse: bool = False) -> None:
    """out = aᵀ · b. Set `sparse` if `a` may be mostly zeros."""
    _validate_product(a.shape[::-1], b.shape, out.shape)
    is_large = min(*out.shape, len(a)) >= MIN_BLAS_SIDE and a.size * b.shape[1] >= MIN_BLAS_COST
    is_large &= len(out) >= MIN_BLAS_STRIDE or (not HAS_MASKS and len(out) % CONFLICT_STRIDE == 0)
    if _can_use_kernels(a, b, out) and (sparse or not is_large):
        _multiply_matrices(a.T, b, out, None, sparse)
    else:  # BLAS packs `a`, which avoids the cache conflicts of reading down its columns
        _multiply_with_blas(a.T, b, out)


def matmul_transpose_b(a: Array, b: Array, out: Array) -> None:
    """out = a · bᵀ"""
    _validate_product(a.shape, b.shape[::-1], out.shape)
    if not _can_use_kernels(a, b, out):
        _multiply_with_blas(a, b.T, out)
    elif len(a) <= max(a.shape[1] // 12 * HAS_MASKS, MAX_DOT_ROWS) and a.shape[1] >= 4 * LANES:
        map_rows(
            _compute_dot_products, (len(a) + ELEMENT_COST) * b.size, [b, np.arange(len(b))], a, out
        )
    else:
        _multiply_matrices(a, b.T, out, None, sparse=False)


def matmul_batches(a: Array, b: Array, out: Array) -> None:
    """out = a · b for stacks of matrices (N, H, ·, ·), which may be views with positive strides."""
    _validate_product(a.shape[2:], b.shape[2:], out.shape[2:])
    strides = [tuple(s // out.itemsize for s in array.strides) for array in (a, b, out)]
    is_supported = strides[2][3] == 1 and 1 in strides[1][2:] and min(map(min, strides)) > 0
    is_supported &= a.shape[:2] == b.shape[:2] == out.shape[:2] and out.size > 0
    if is_supported and a.dtype == b.dtype == out.dtype and out.dtype in FLOAT_DTYPES:
        _plan_batches(out.shape, a.shape[3], *strides).multiply(*map(view_memory, (a, b, out)))
    else:
        call_and_record(np.matmul, a, b, out)


def sum_rows(matrix: Array, out: Array) -> None:
    """out = matrix.sum(axis=0)"""
    if out.ndim != 1 or matrix.shape[1:] != out.shape:
        raise ValueError(f"Cannot sum the rows of shape {matrix.shape} into shape {out.shape}.")
    if matrix.size >= MIN_FOLDED_SIZE:
        folded = fold_rows(matrix)
        shards = folded.reshape(math.gcd(len(folded), PART_COUNT), -1, folded.shape[1])
        partial_sums = allocate_aligned((len(shards), folded.shape[1]), out.dtype)
        map_rows(_sum_rows, ELEMENT_COST * matrix.size // 2, [shards, partial_sums])
        matrix = partial_sums.reshape(-1, len(out))
    _sum_rows(matrix[None], out[None])


def _validate_product(left: Shape, right: Shape, out: Shape) -> None:
    if not len(left) == len(right) == 2 or left[1] != right[0] or out != (left[0], right[1]):
        raise ValueError(f"Cannot multiply the shapes {left} and {right} into shape {out}.")


def _is_kernel_layout(*arrays: Array) -> bool:
    """Return whether all are nonempty, in C order and of one float dtype. If not, NumPy is used."""
    dtype = arrays[0].dtype
    for array in arrays:
        if array.dtype != dtype or not array.flags.c_contiguous or not array.size:
            return False
    return dtype in FLOAT_DTYPES


def _can_use_kernels(a: Array, b: Array, out: Array) -> bool:
    is_blas_faster = not HAS_FMA and a.size * b.size * out.size > MIN_PARALLEL_COST**2
    return not is_blas_faster and _is_kernel_layout(a, b, out)


def _multiply_with_blas(a: Array, b: Array, out: Array) -> None:
    """The blocks depend only on the shapes, because BLAS may round differently for other blocks."""
    (m, n), cost = out.shape, a.size * out.shape[1]
    part_count = min(max(max(m, n) // 128, 2), PART_COUNT) if cost >= MIN_BLAS_COST else 1
    parts = [slice(r.start, r.stop) for r in split_range(max(m, n, 1), part_count, PANEL_WIDTH)]
    blocks = [
        (a[part], b, out[part]) if m >= n else (a, b[:, part], out[:, part]) for part in parts
    ]
    map_rows(_multiply_blocks, cost, [blocks])


def _multiply_blocks(blocks: list[tuple[Array, Array, Array]]) -> None:
    for a, b, out in blocks:
        np.matmul(a, b, out)


def _multiply_matrices(a: Array, b: Array, out: Array, bias: Array | None, sparse: bool) -> None:
    """`a` and `b` are each in C order or transposed."""
    (m, k), n = a.shape, b.shape[1]
    product = _plan_product(m, n, k, a.flags.c_contiguous, b.flags.c_contiguous, bias is not None)
    operands = a.ravel("K"), b.ravel("K"), out.ravel(), bias
    if not sparse or n < (2 if m * n * k >= MIN_PARALLEL_COST else 4) * LANES:  # too little to skip
        product.multiply(*operands)
        return
    ranges = _plan_sparse_rows(m, m * n * k > MIN_PARALLEL_COST)
    scratch = np.empty((len(ranges), 2, k), np.int64), np.empty((len(ranges), k), a.dtype)
    is_transposed = not a.flags.c_contiguous
    stored = a.T if is_transposed else a
    shared = stored, is_transposed, b, np.zeros(n, out.dtype) if bias is None else bias, out
    call_branch(
        partial(_is_sparse.get_overload(stored), stored),  # type: ignore[attr-defined]
        lambda: map_rows(_multiply_sparse, m * n * k // 2, [ranges, *scratch], *shared),
        lambda: product.multiply(*operands),
    )


@lru_cache(maxsize=128)
def _plan_sparse_rows(m: int, is_large: bool) -> Array:
    """Return the first row and the end of each part, (parts, 2)."""
    parts = split_range(m, PART_COUNT if is_large else 1, 4)
    return np.array([(rows.start, rows.stop) for rows in parts])


@lru_cache(maxsize=128)
def _plan_product(
    m: int, n: int, k: int, is_a_row_major: bool, is_b_row_major: bool, has_bias: bool
) -> Product:
    row_stride, column_stride = (k, 1) if is_a_row_major else (1, m)
    return Product(
        a_rows=row_stride * np.arange(m),
        a_columns=column_stride * np.arange(k),
        b_strides=(n, 1) if is_b_row_major else (1, k),
        out_rows=n * np.arange(m),
        split_groups=partial(split_product, m, n, k),
        mode=ADD_BIAS if has_bias else ASSIGN,
    )


@lru_cache(maxsize=64)
def _plan_batches(shape: Shape, k: int, a: Shape, b: Shape, out: Shape) -> Product:
    """`shape` is that of the output. `a`, `b` and `out` are strides, in elements."""
    m, n = shape[2:]
    groups = [
        [Block(range(m), range(n), range(k), *(i * s[0] + j * s[1] for s in (a, b, out)))]
        for i, j in np.ndindex(shape[:2])
    ]
    rows = np.arange(m)
    return Product(a[2] * rows, a[3] * np.arange(k), b[2:], out[2] * rows, lambda _: groups, ASSIGN)


@kernel
def _is_sparse(a: Array) -> bool:
    """Estimate the density from three rows."""
    nonzero_count = 0
    for j in range(a.shape[1]):
        nonzero_count += (a[0, j] != 0) + (a[len(a) // 2, j] != 0) + (a[-1, j] != 0)
    return bool(nonzero_count <= MAX_SPARSE_DENSITY * 3 * a.shape[1])


@nogil_kernel
def _multiply_sparse(
    ranges: Array,
    offsets: Array,
    all_norms: Array,
    a: Array,
    transpose: bool,
    b: Array,
    bias: Array,
    out: Array,
) -> None:
    """Multiply four rows at a time, skipping the terms in which all four are zero."""
    (m, n), depth = out.shape, len(b)
    row_stride, column_stride = (1, m) if transpose else (depth, 1)
    a_columns, b_rows, norms = offsets[0, 0], offsets[0, 1], all_norms[0]
    for i in range(ranges[0, 0], ranges[-1, 1], 4):
        p, q, r = min(i + 1, m - 1), min(i + 2, m - 1), min(i + 3, m - 1)
        if transpose:
            for k in range(depth):
                norms[k] = abs(a[k, i]) + abs(a[k, p]) + abs(a[k, q]) + abs(a[k, r])
        else:
            for k in range(depth):
                norms[k] = abs(a[i, k]) + abs(a[p, k]) + abs(a[q, k]) + abs(a[r, k])
        count = np.uint64(0)
        for k in range(depth):  # branchless compaction of the nonzero terms
            a_columns[count], b_rows[count] = k * column_stride, k * n
            count += np.uint64(norms[k] != 0)
        left, j = (a, i * row_stride, row_stride, a_columns), 0
        while j < n:
            width = microkernels.select_panel_width(n - j)
            right, target, addend = (b, j, b_rows), (out, i * n + j, n), (bias, j, 0)
            microkernels.matmul_sparse(
                left, right, target, addend, False, r + 1 - i, width, np.int64(count)
            )
            j += width


@nogil_kernel
def _compute_dot_products(b: Array, columns: Array, a: Array, out: Array) -> None:
    """out[:, columns] = a · bᵀ, for consecutive `columns`."""
    m, k = a.shape
    target = out, columns[0], out.shape[1]
    microkernels.matmul_transpose_b((a, 0, k), (b, 0, k), target, m, len(b), k)


@vector_kernel
def _sum_rows(shards: Array, out: Array) -> None:
    """out = shards.sum(axis=1)"""
    for s in range(len(shards)):
        for j in range(out.shape[1]):
            out[s, j] = 0
        for i in range(shards.shape[1]):
            for j in range(out.shape[1]):
                out[s, j] += shards[s, i, j]
