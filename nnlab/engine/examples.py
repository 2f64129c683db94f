"""Inputs and targets, stored compactly and converted to float32 one batch at a time."""

from dataclasses import dataclass, replace

import numpy as np

from nnlab.engine.kernels.gather import IndexedRows
from nnlab.utils.arrays import Array, Shape

Rows = slice | Array


@dataclass(frozen=True)
class Examples:
    """An in-memory dataset. Targets in the user's units are target_offset + target_scale × y."""

    inputs: Array  # (N, ...): floats, uint8 pixels, or token indices
    targets: Array | None = None  # class indices or floats; None if the target is the input
    labels: Array | None = None  # class indices, for display only
    vocabulary_size: int = 0  # if nonzero, inputs are one-hot encoded to this length
    class_output_count: int = 0  # likewise for targets; 1 means binary classification
    target_offset: Array | float = 0.0  # a scalar, or (N, K)
    target_scale: Array | float = 1.0  # likewise
    series_indices: Array | None = None  # (N,), if the windows come from several time series
    pixel_mean: float = 0.0  # an image input is (pixel − pixel_mean) / pixel_std
    pixel_std: float = 1.0
    baseline_outputs: Array | None = None  # like `targets`: the naive forecast of a time series

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def input_shape(self) -> Shape:
        return self.inputs.shape[1:] + ((self.vocabulary_size,) if self.vocabulary_size else ())

    def sample(self, count: int) -> Examples:
        """Return a deterministic random subset of at most `count` rows."""
        return self.select_rows(sample_row_indices(len(self), count))

    def select_rows(self, rows: Rows) -> Examples:
        arrays = {name: v[rows] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    @property
    def can_index_inputs(self) -> bool:
        """Whether `index_inputs` applies: a row needs no conversion other than scaling."""
        is_numeric = self.inputs.dtype in (np.uint8, np.float32) and not self.vocabulary_size
        return is_numeric and self.inputs.flags.c_contiguous

    def index_inputs(self, rows: Rows) -> IndexedRows:
        """Like `get_inputs`, but without copying them yet."""
        indices = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        scale = 1 / 255 if self.inputs.dtype == np.uint8 else 1.0
        shift = -self.pixel_mean / self.pixel_std
        return IndexedRows(self.inputs, indices, scale / self.pixel_std, shift)

    def get_inputs(self, rows: Rows) -> Array:
        """Return the float32 inputs (n, *input_shape) of `rows`."""
        if self.inputs.dtype == np.uint8:
            return self.index_inputs(rows).to_array()
        inputs = _gather_rows(self.inputs, rows)
        if self.vocabulary_size:
            return encode_one_hot(inputs, self.vocabulary_size)
        x = np.require(inputs, np.float32, ["C", "W"])
        if self.pixel_mean or self.pixel_std != 1:
            x = (x - np.float32(self.pixel_mean)) * np.float32(1 / self.pixel_std)
        return x

    def get_pixels(self, rows: Rows) -> Array:
        """Return the inputs of `rows` before pixel standardization, so images are in [0, 1]."""
        return replace(self, pixel_mean=0.0, pixel_std=1.0).get_inputs(rows)

    def get_batch(self, rows: Rows) -> tuple[Array, Array]:
        """Return the inputs x and targets y of `rows`, as the network and the loss take them."""
        x = self.get_inputs(rows)
        return x, x.reshape(len(x), -1) if self.targets is None else self.get_targets(rows)

    def get_targets(self, rows: Rows) -> Array:
        """Return the y of `get_batch`. It requires `targets`."""
        assert self.targets is not None
        targets = _gather_rows(self.targets, rows)
        if self.class_output_count > 1:
            return encode_one_hot(targets, self.class_output_count)
        y = targets[..., None] if self.class_output_count else targets
        return np.require(y, np.float32, ["C", "W"])

    def inverse_transform_targets(self, values: Array, rows: Rows = slice(None)) -> Array:
        """Convert the numeric targets or outputs (n, K) of `rows` into the user's units."""
        offset, scale = (
            v[rows] if isinstance(v, np.ndarray) else v
            for v in (self.target_offset, self.target_scale)
        )
        return offset + scale * values.astype(np.float64)


def sample_row_indices(total: int, count: int) -> Array:
    """Return a deterministic random choice of at most `count` distinct indices below `total`."""
    if total <= count:
        return np.arange(total)
    return np.random.default_rng(0).choice(total, count, replace=False)


def _gather_rows(array: Array, rows: Rows) -> Array:
    # `take` is faster, but first copies all of a strided view such as sliding windows.
    if isinstance(rows, slice) or not array.flags.c_contiguous:
        return array[rows]
    return array.take(rows, axis=0)


def encode_one_hot(indices: Array, length: int) -> Array:
    """Return float32 vectors (*indices.shape, length): index 2 of 4 becomes (0, 0, 1, 0)."""
    vectors = np.zeros((*indices.shape, length), np.float32)
    vectors.reshape(-1)[np.arange(0, vectors.size, length) + indices.reshape(-1)] = 1
    return vectors
