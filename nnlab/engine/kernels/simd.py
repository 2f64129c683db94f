"""Helpers that emit LLVM vector instructions.

Numba vectorizes a loop but keeps its accumulators in memory. A matrix product needs a tile of
accumulators in registers, so `microkernels.py` emits that code explicitly with these helpers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils

_CPU_FEATURES = config.CPU_FEATURES
if _CPU_FEATURES is None:
    _CPU_FEATURES = binding.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in _CPU_FEATURES else 8  # float32 values in one register
HAS_MASKS = LANES == 16  # in AVX-512, a partial vector costs no more than a whole one
HAS_FMA = "+fma" in _CPU_FEATURES or "+neon" in _CPU_FEATURES
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Emitter:
    """Arguments and results are LLVM values. An integer argument may also be a Python int."""

    def __init__(self, context: Any, builder: Any, dtype: Any) -> None:
        self.context, self.builder = context, builder
        self.element_type, self._suffix = context.get_value_type(dtype), f"f{dtype.bitwidth}"

    def get_data_pointer(self, array_type: Any, array: Any) -> Any:
        return self.context.make_array(array_type)(self.context, self.builder, array).data

    def advance_pointer(self, pointer: Any, index: Any, stride: Any = 1) -> Any:
        return self.builder.gep(pointer, [self.builder.mul(_to_i64(index), _to_i64(stride))])

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.add(_to_i64(a), _to_i64(b))

    def subtract(self, a: Any, b: Any) -> Any:
        return self.builder.sub(_to_i64(a), _to_i64(b))

    def is_less(self, a: Any, b: Any) -> Any:
        return self.builder.icmp_signed("<", _to_i64(a), _to_i64(b))

    def select_minimum(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.is_less(a, b), _to_i64(a), _to_i64(b))

    def clamp_indices(self, start: Any, count: int, length: Any) -> list[Any]:
        """Return `count` consecutive indices from `start`, each at most `length` − 1."""
        last = self.subtract(length, 1)
        return [self.select_minimum(self.add(start, i), last) for i in range(count)]

    def round_down(self, value: Any, power_of_two: int) -> Any:
        return self.builder.and_(value, _to_i64(-power_of_two))

    @contextmanager
    def iterate_range(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self.builder, *map(_to_i64, (start, stop, step))) as (i, _):
            yield i

    def split_vectors(self, length: Any, width: int = LANES) -> list[tuple[Any, Any, Any]]:
        """Return (start, stop, count) for the whole vectors in `length`, then for the rest."""
        tail = self.round_down(length, width)
        return [(0, tail, None), (tail, length, self.subtract(length, tail))]

    def create_accumulator(self, width: int) -> Any:
        """Return a vector variable set to zero. LLVM promotes it to registers."""
        zeros = ir.VectorType(self.element_type, width)(None)
        return cgutils.alloca_once_value(self.builder, zeros)

    def store_on_stack(self, *vectors: Any) -> Any:
        """Store `vectors` consecutively, and return a pointer to the first element."""
        buffer = cgutils.alloca_once(self.builder, vectors[0].type, len(vectors))
        for i, vector in enumerate(vectors):
            self.builder.store(vector, self.advance_pointer(buffer, i))
        return self.builder.bitcast(buffer, self.element_type.as_pointer())

    def multiply_add(self, accumulator: Any, a: Any, b: Any) -> None:
        name = f"llvm.fmuladd.v{a.type.count}{self._suffix}"
        total = self._call_intrinsic(name, a.type, a, b, self.builder.load(accumulator))
        self.builder.store(total, accumulator)

    def broadcast_scalar(self, value: Any, width: int) -> Any:
        vector = self.builder.insert_element(ir.VectorType(value.type, width)(None), value, _I32(0))
        return self.shuffle_lanes(vector, vector, [0] * width)

    def shuffle_lanes(self, a: Any, b: Any, lanes: Any) -> Any:
        """Select `lanes` from the concatenation of `a` and `b`."""
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(lanes))(list(lanes)))

    def prefetch_line(self, pointer: Any, offset: int) -> None:
        """Start loading the cache line `offset` elements ahead. The address may be invalid."""
        address = self.builder.bitcast(self.advance_pointer(pointer, offset), cgutils.voidptr_t)
        self._call_intrinsic("llvm.prefetch.p0", ir.VoidType(), address, *map(_I32, (0, 2, 1)))

    def load_vector(self, pointer: Any, width: int, count: Any = None) -> Any:
        """Load `width` lanes, or read only the first `count` and set the rest to zero."""
        zeros = ir.VectorType(self.element_type, width)(None)
        pointer = self.builder.bitcast(pointer, zeros.type.as_pointer())
        if count is None:
            return self.builder.load(pointer, align=4)
        name, mask = f"llvm.masked.load.v{width}{self._suffix}.p0", self._build_mask(width, count)
        return self._call_intrinsic(name, zeros.type, pointer, _I32(4), mask, zeros)

    def store_vector(self, value: Any, pointer: Any, count: Any = None, add: bool = False) -> None:
        """Store all lanes or the first `count`. With `add`, accumulate into the memory."""
        width = value.type.count
        if add:
            value = self.builder.fadd(value, self.load_vector(pointer, width, count))
        target = self.builder.bitcast(pointer, value.type.as_pointer())
        if count is None:
            self.builder.store(value, target, align=4)
        elif HAS_MASKS:
            name = f"llvm.masked.store.v{width}{self._suffix}.p0"
            mask = self._build_mask(width, count)
            self._call_intrinsic(name, ir.VoidType(), value, target, _I32(4), mask)
        else:
            self._store_in_chunks(value, pointer, self.select_minimum(count, width))

    def _store_in_chunks(self, value: Any, pointer: Any, count: Any) -> None:
        """Store 14 lanes as 2 + 4 + 8. Without AVX-512, a masked store can be far slower."""
        source = self.store_on_stack(value)
        for size in (1 << bit for bit in range(value.type.count.bit_length())):
            with self.builder.if_then(self.is_less(0, self.builder.and_(count, _to_i64(size)))):
                start = self.round_down(count, 2 * size)
                chunk = self.load_vector(self.advance_pointer(source, start), size)
                self.store_vector(chunk, self.advance_pointer(pointer, start))

    def _build_mask(self, width: int, count: Any) -> Any:
        limit = self.builder.trunc(self.select_minimum(count, width), _I32)
        lanes = ir.VectorType(_I32, width)(list(range(width)))
        return self.builder.icmp_signed("<", lanes, self.broadcast_scalar(limit, width))

    def _call_intrinsic(self, name: str, return_type: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


class Matrix:
    """A tuple (array, offset, rows, columns). Element (i, j) is at offset + rows[i] + columns[j].

    `rows` and `columns` are each an array of offsets, or a stride. `columns` defaults to 1.
    """

    def __init__(self, emit: Emitter, tuple_type: Any, value: Any) -> None:
        items = [
            emit.get_data_pointer(item_type, item) if isinstance(item_type, types.Array) else item
            for item_type, item in zip(
                tuple_type, cgutils.unpack_tuple(emit.builder, value), strict=True
            )
        ]
        array, offset, self.rows, self.columns = (*items, _I64(1))[:4]
        self._emit, self._base = emit, emit.advance_pointer(array, offset)

    def get_pointer(self, row: Any, column: Any = None) -> Any:
        pointer = self._emit.advance_pointer(self._base, self._get_offset(self.rows, row))
        return pointer if column is None else self.advance_to_column(pointer, column)

    def advance_to_column(self, row_pointer: Any, column: Any) -> Any:
        return self._emit.advance_pointer(row_pointer, self._get_offset(self.columns, column))

    def _get_offset(self, axis: Any, index: Any) -> Any:
        if isinstance(axis.type, ir.PointerType):
            return self._emit.builder.load(self._emit.advance_pointer(axis, index))
        return self._emit.builder.mul(axis, _to_i64(index))


def build_intrinsic(emit_body: Callable[..., None], *argument_types: Any) -> Any:
    """Return Numba's (signature, code generator). `emit_body` receives tuples as `Matrix`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit = Emitter(context, builder, argument_types[0][0].dtype)
        arguments = [
            Matrix(emit, value_type, value) if isinstance(value_type, types.BaseTuple) else value
            for value_type, value in zip(signature.args, values, strict=True)
        ]
        emit_body(emit, *arguments)

    return types.void(*map(types.unliteral, argument_types)), generate_code


def _to_i64(value: Any) -> Any:
    return _I64(value) if isinstance(value, int) else value
