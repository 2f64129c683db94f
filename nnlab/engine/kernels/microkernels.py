"""Register-tiled matrix products, as Numba intrinsics for use inside kernels.

BLAS first packs both operands, which at small sizes takes as long as multiplying them. These
intrinsics read the operands in place. A matrix is a tuple, as `simd.Matrix` describes.
"""

from itertools import batched
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from nnlab.engine.kernels.jit import inline_kernel
from nnlab.engine.kernels.simd import HAS_MASKS, LANES, Emitter, Matrix, build_intrinsic

PANEL_WIDTH = LANES * LANES // 4
PANEL_DEPTH = 128 if HAS_MASKS else 256  # a panel is the block of `b` that stays in the L1 cache
# (height, fewest columns, most columns) of each tile. A panel uses the one that fits its width.
_MASKED_TILES = (6, 49, 64), (6, 33, 48), (8, 17, 32), (8, 1, 16)
TILES = _MASKED_TILES if HAS_MASKS else ((4, 9, 16), (8, 8, 8), (4, 1, 7))
SPARSE_TILES = tuple((4, *columns) for _, *columns in TILES)
# The hardware does not prefetch down a column, so each panel prefetches a later one.
PREFETCH_COLUMNS = max(PANEL_WIDTH, 32)
LINE_LENGTH = 16  # float32 values in a cache line
ROW_TILE_VECTORS = 9  # the accumulators of `add_weighted_rows`
# Shuffle masks for pairwise addition. Shuffles within four lanes are cheap, so they come first.
_INTRA_QUAD_MASKS = [
    [quad + lane + odd for quad in range(0, LANES, 4) for lane in (0, 2, LANES, LANES + 2)]
    for odd in (0, 1)
]
_INTER_QUAD_MASKS = [[lane for lane in range(2 * LANES) if lane // 4 % 2 == odd] for odd in (0, 1)]


class Vector(NamedTuple):
    column: Any
    lane_count: Any  # None if every lane is used


@inline_kernel
def select_panel_width(remaining: int) -> int:
    """Return the width of the next panel. It leaves either no columns or at least a vector."""
    if remaining >= PANEL_WIDTH + LANES:
        return PANEL_WIDTH
    return remaining if remaining <= PANEL_WIDTH else PANEL_WIDTH - LANES


def _build_matmul(tiles: tuple[tuple[int, ...], ...]) -> Any:
    def emit_tiles(emit: Emitter, *arguments: Any) -> None:
        *operands, m, n, k = arguments
        for height, minimum, maximum in tiles:
            fits = emit.builder.and_(emit.is_less(minimum - 1, n), emit.is_less(n, maximum + 1))
            vectors = _split_tile(emit, n, minimum, maximum)
            with emit.builder.if_then(fits), emit.iterate_range(0, m, height) as i:
                _emit_tile(emit, operands, i, height, vectors, m, k)

    @intrinsic
    def matmul(
        _: Any, a: Any, b: Any, out: Any, bias: Any, accumulate: Any, m: Any, n: Any, k: Any
    ) -> Any:
        """out (m, n) = a (m, k) · b (k, n) + bias, for n ≤ `PANEL_WIDTH`.

        `bias` has one row. With `accumulate`, `out` takes its place. The columns of `b`, `out` and
        `bias` are contiguous.
        """
        return build_intrinsic(emit_tiles, a, b, out, bias, accumulate, m, n, k)

    return matmul


def _split_tile(emit: Emitter, count: Any, minimum: int, maximum: int) -> list[Vector]:
    """Cover `count` columns, which is between `minimum` and `maximum`, with vectors.

    Without AVX-512 a partial vector is slow, so the last vector overlaps the one before instead.
    """
    vectors = [Vector(j, None) for j in range(0, minimum - LANES + 1, LANES)]
    if (covered := LANES * len(vectors)) == maximum:
        return vectors
    if HAS_MASKS or not vectors:
        return [*vectors, Vector(covered, emit.subtract(count, covered))]
    return [*vectors, Vector(emit.subtract(count, LANES), None)]


def _emit_tile(
    emit: Emitter, operands: list[Any], top: Any, height: int, vectors: list[Vector], m: Any, k: Any
) -> None:
    a, b, out, bias, accumulate = operands
    builder = emit.builder
    a_rows = [a.get_pointer(i) for i in emit.clamp_indices(top, height, m)]
    accumulators = [[emit.create_accumulator(LANES) for _ in vectors] for _ in a_rows]
    with emit.iterate_range(0, k) as term:
        emit.prefetch_line(b.get_pointer(term), PREFETCH_COLUMNS)
        b_row = [emit.load_vector(b.get_pointer(term, j), LANES, count) for j, count in vectors]
        for row, a_row in zip(accumulators, a_rows, strict=True):
            factor = emit.broadcast_scalar(builder.load(a.advance_to_column(a_row, term)), LANES)
            for accumulator, b_vector in zip(row, b_row, strict=True):
                emit.multiply_add(accumulator, factor, b_vector)

    def store_row(i: Any, sums: list[Any]) -> None:
        """Vectors may overlap, so every load precedes every store."""
        target = out.get_pointer(i)
        for column in range(0, len(vectors) * LANES, LINE_LENGTH):
            emit.prefetch_line(target, column + PREFETCH_COLUMNS)
        source = builder.select(accumulate, target, bias.get_pointer(0))
        addends = [emit.load_vector(emit.advance_pointer(source, j), LANES, n) for j, n in vectors]
        for (j, count), total, addend in zip(vectors, sums, addends, strict=True):
            emit.store_vector(builder.fadd(total, addend), emit.advance_pointer(target, j), count)

    if HAS_MASKS or vectors[0].lane_count is None:
        for r, row in enumerate(accumulators):
            with builder.if_then(emit.is_less(emit.add(top, r), m), likely=True):
                store_row(emit.add(top, r), [builder.load(accumulator) for accumulator in row])
        return
    # Without masks a partial store is long, so a loop shares it between the rows.
    stack = emit.store_on_stack(*(builder.load(row[0]) for row in accumulators))
    with emit.iterate_range(0, emit.select_minimum(emit.subtract(m, top), height)) as r:
        store_row(
            emit.add(top, r), [emit.load_vector(emit.advance_pointer(stack, r, LANES), LANES)]
        )


matmul, matmul_sparse = _build_matmul(TILES), _build_matmul(SPARSE_TILES)


@intrinsic
def pack_panel(_: Any, source: Any, target: Any, m: Any, n: Any) -> Any:
    """Copy an (m, n) matrix, for `LANES` ≤ n ≤ `PANEL_WIDTH`. The last vectors may overlap."""

    def emit_copy(emit: Emitter, source: Matrix, target: Matrix, m: Any, n: Any) -> None:
        last = emit.subtract(n, LANES)
        columns = [emit.select_minimum(j, last) for j in range(0, PANEL_WIDTH, LANES)]
        with emit.iterate_range(0, m) as i:
            emit.prefetch_line(source.get_pointer(i), PREFETCH_COLUMNS)
            for j in columns:
                vector = emit.load_vector(source.get_pointer(i, j), LANES)
                emit.store_vector(vector, target.get_pointer(i, j))

    return build_intrinsic(emit_copy, source, target, m, n)


@intrinsic
def pack_transposed_panel(_: Any, source: Any, target: Any, m: Any, n: Any) -> Any:
    """Copy the transpose of an (n, m) matrix, in blocks of 4×4. `target` has room for the edges."""

    def emit_copy(emit: Emitter, source: Matrix, target: Matrix, m: Any, n: Any) -> None:
        with emit.iterate_range(0, n, 4) as j:
            pointers = [source.get_pointer(row) for row in emit.clamp_indices(j, 4, n)]
            for start, stop, count in emit.split_vectors(m, 4):
                with emit.iterate_range(start, stop, 4) as i:
                    # Over four blocks, this visits the four rows in the next panel.
                    next_row = emit.add(
                        emit.add(j, PANEL_WIDTH),
                        emit.builder.and_(emit.builder.lshr(i, i.type(2)), i.type(3)),
                    )
                    emit.prefetch_line(source.get_pointer(next_row, i), 0)
                    rows = [
                        emit.load_vector(emit.advance_pointer(p, i), 4, count) for p in pointers
                    ]
                    for _ in range(2):  # interleaving twice transposes the block
                        rows = [
                            emit.shuffle_lanes(rows[r], rows[r + 2], lanes)
                            for r in (0, 1)
                            for lanes in ([0, 4, 1, 5], [2, 6, 3, 7])
                        ]
                    for r, row in enumerate(rows):
                        emit.store_vector(row, target.get_pointer(emit.add(i, r), j))

    return build_intrinsic(emit_copy, source, target, m, n)


@intrinsic
def allocate_panel(_: Any, like: Any) -> Any:
    """Return a flat array for one panel. It is on the stack, so each thread has its own."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element_type, size = context.get_value_type(like.dtype), PANEL_DEPTH * PANEL_WIDTH
        data = cgutils.alloca_once(builder, element_type, size)
        data.align = 64
        panel = context.make_array(signature.return_type)(context, builder)
        itemsize = context.get_abi_sizeof(element_type)
        shape, strides = ([context.get_constant(types.intp, n)] for n in (size, itemsize))
        populate_array(panel, data, shape, strides, itemsize, meminfo=None)
        return panel._getvalue()

    return types.Array(like.dtype, 1, "C")(like), generate_code


@intrinsic
def find_nonzero(_: Any, array: Any, start: Any, count: Any) -> Any:
    """Return a mask whose bit j is set if array.flat[start + j] ≠ 0, for j < min(count, 64)."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit = Emitter(context, builder, array.dtype)
        first = emit.advance_pointer(emit.get_data_pointer(array, values[0]), values[1])
        mask = cgutils.alloca_once_value(builder, context.get_constant(types.uint64, 0))
        for start, stop, lane_count in emit.split_vectors(emit.select_minimum(values[2], 64)):
            with emit.iterate_range(start, stop, LANES) as j:
                vector = emit.load_vector(emit.advance_pointer(first, j), LANES, lane_count)
                flags = builder.fcmp_unordered("!=", vector, vector.type(None))
                bits = builder.zext(builder.bitcast(flags, ir.IntType(LANES)), j.type)
                builder.store(builder.or_(builder.load(mask), builder.shl(bits, j)), mask)
        return builder.load(mask)

    return types.uint64(array, types.int64, types.int64), generate_code


@intrinsic
def add_weighted_rows(_: Any, source: Any, weights: Any, out: Any, count: Any) -> Any:
    """out += Σ weights[k] · source[k] for k < `count`. Each column is a vector of `LANES` values.

    `weights` and `out` have one row. `source` and `out` have `ROW_TILE_VECTORS` columns.
    """

    def emit_sum(emit: Emitter, source: Matrix, weights: Matrix, out: Matrix, count: Any) -> None:
        accumulators = [emit.create_accumulator(LANES) for _ in range(ROW_TILE_VECTORS)]
        with emit.iterate_range(0, count) as k:
            weight = emit.broadcast_scalar(emit.builder.load(weights.get_pointer(0, k)), LANES)
            row = source.get_pointer(k)
            for column, accumulator in enumerate(accumulators):
                vector = emit.load_vector(source.advance_to_column(row, column), LANES)
                emit.multiply_add(accumulator, weight, vector)
        for column, accumulator in enumerate(accumulators):
            total = emit.builder.load(accumulator)
            emit.store_vector(total, out.get_pointer(0, column), add=True)

    return build_intrinsic(emit_sum, source, weights, out, count)


@intrinsic
def matmul_transpose_b(_: Any, a: Any, b: Any, out: Any, m: Any, n: Any, k: Any) -> Any:
    """out (m, n) = a (m, k) · b (n, k)ᵀ."""
    return build_intrinsic(_emit_dot_tiles, a, b, out, m, n, k)


def _emit_dot_tiles(
    emit: Emitter, a: Matrix, b: Matrix, out: Matrix, m: Any, n: Any, k: Any
) -> None:
    height = LANES // 4
    with emit.iterate_range(0, n, 4) as j, emit.iterate_range(0, m, height) as i:
        a_rows = [a.get_pointer(row) for row in emit.clamp_indices(i, height, m)]
        b_rows = [b.get_pointer(row) for row in emit.clamp_indices(j, 4, n)]
        products = _emit_dot_products(emit, a_rows, b_rows, k)
        for r in range(height):
            with emit.builder.if_then(emit.is_less(emit.add(i, r), m)):
                quad = emit.shuffle_lanes(products, products, range(4 * r, 4 * r + 4))
                target, remaining = out.get_pointer(emit.add(i, r), j), emit.subtract(n, j)
                with emit.builder.if_else(emit.is_less(remaining, 4)) as (partial, full):
                    with partial:  # a masked store is slow, so only the edge uses it
                        emit.store_vector(quad, target, remaining)
                    with full:
                        emit.store_vector(quad, target)


def _emit_dot_products(emit: Emitter, a_rows: list[Any], b_rows: list[Any], depth: Any) -> Any:
    """Return one vector with the dot product of each of `a_rows` and each of `b_rows`."""
    accumulators = [emit.create_accumulator(LANES) for _ in range(LANES)]
    for start, stop, count in emit.split_vectors(depth):
        with emit.iterate_range(start, stop, LANES) as k:
            b_vectors = [emit.load_vector(emit.advance_pointer(p, k), LANES, count) for p in b_rows]
            for r, a_row in enumerate(a_rows):
                a_vector = emit.load_vector(emit.advance_pointer(a_row, k), LANES, count)
                for c, b_vector in enumerate(b_vectors):
                    emit.multiply_add(accumulators[4 * r + c], a_vector, b_vector)
    vectors = [emit.builder.load(accumulator) for accumulator in accumulators]
    while len(vectors) > 1:  # pairwise horizontal addition merges two vectors into one
        even, odd = _INTRA_QUAD_MASKS if len(vectors) > LANES // 4 else _INTER_QUAD_MASKS
        vectors = [
            emit.builder.fadd(emit.shuffle_lanes(u, v, even), emit.shuffle_lanes(u, v, odd))
            for u, v in batched(vectors, 2, strict=True)
        ]
    return vectors[0]
