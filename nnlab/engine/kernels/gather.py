"""Rows selected by index, which are copied only once: into the buffer that a layer reads."""

from dataclasses import dataclass, replace

import numpy as np

from nnlab.engine.kernels.jit import vector_kernel
from nnlab.engine.kernels.memory import allocate_aligned
from nnlab.utils.arrays import Array, Shape


@dataclass(frozen=True, slots=True)
class IndexedRows:
    """source[indices] · scale + shift. `source` is in C order."""

    source: Array
    indices: Array
    scale: float = 1.0
    shift: float = 0.0

    def __post_init__(self) -> None:
        """The kernel addresses memory directly."""
        if len(self) and not 0 <= self.indices.min() <= self.indices.max() < len(self.source):
            raise IndexError(f"indices must be in the range [0, {len(self.source)}).")

    @classmethod
    def from_array(cls, array: Array) -> IndexedRows:
        return cls(np.ascontiguousarray(array), np.arange(len(array)))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: slice) -> IndexedRows:
        is_everything = rows.indices(len(self)) == (0, len(self), 1)
        return self if is_everything else replace(self, indices=self.indices[rows])

    @property
    def shape(self) -> Shape:
        return len(self), *self.source.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return np.promote_types(self.source.dtype, np.float32)

    def get_kernel_arguments(self) -> tuple[Array, Array, np.float32, np.float32]:
        """Return the leading arguments of `gather_batch`."""
        return self.source.reshape(-1), self.indices, np.float32(self.scale), np.float32(self.shift)

    def to_array(self) -> Array:
        out, empty = allocate_aligned(self.shape, self.dtype), np.empty(0, self.dtype)
        if out.size:
            matrix = out.reshape(len(out), -1)
            gather_batch(*self.get_kernel_arguments(), empty, matrix, empty, 0)
        return out


@vector_kernel
def gather_batch(
    source: Array,
    indices: Array,
    scale: np.float32,
    shift: np.float32,
    targets: Array,
    x: Array,
    y: Array,
    batch_index: int,
) -> None:
    """Copy one batch of `IndexedRows` into the matrix `x`, and of the flat `targets` into `y`."""
    row_count, size = x.shape
    for i in range(row_count):
        start = np.uint64(indices[batch_index * row_count + i] * size)
        for j in range(np.uint64(size)):
            x[i, j] = x.dtype.type(source[start + j]) * scale + shift
    start = np.uint64(batch_index * len(y))
    for j in range(np.uint64(len(y))):
        y[j] = targets[start + j]
