"""Cache blocking for a recorded step: a convolution and its pooling run on a few images at a time.

With few input channels, a convolution does little arithmetic for each value that it writes. The
full-size map of a block, unlike that of a batch, stays in the cache until pooling has read it. The
layers run unchanged: calls.py keeps a cache for each call, and sums the gradients.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from nnlab.engine.kernels.convolution import MIN_SPARSE_PATCH_SIZE
from nnlab.engine.kernels.jit import call_and_record
from nnlab.engine.kernels.memory import (
    allocate_channels_last,
    from_channels_last,
    reuse_temporaries,
)
from nnlab.engine.layers.base import Layer
from nnlab.engine.layers.convolution import Conv
from nnlab.engine.layers.pooling import AveragePool, MaxPool
from nnlab.utils.arrays import Array

BLOCK_VALUES = 110_000  # of the full-size map, which then fits in an L2 cache
MIN_BLOCK_COUNT = 3


class BlockedPair:
    """Has the `__call__` and `backward` of `Sequential(conv, pool)`."""

    def __init__(self, conv: Layer, pool: Layer, blocks: list[slice]) -> None:
        self._conv, self._pool, self._blocks = conv, pool, blocks
        self._temporaries: dict[object, Array] = {}
        self.needs_input_gradient = conv.needs_input_gradient

    def __call__(self, x: Array) -> Array:
        y = from_channels_last(allocate_channels_last(self._pool.output_shape, x))
        with reuse_temporaries(self._temporaries):
            for rows in self._blocks:
                call_and_record(np.copyto, y[rows], self._pool(self._conv(x[rows])))
        return y

    def backward(self, upstream: Array) -> Array:
        dx = from_channels_last(allocate_channels_last(self._conv.input_shape, upstream))
        with reuse_temporaries(self._temporaries):
            for rows in reversed(self._blocks):
                downstream = self._conv.backward(self._pool.backward(upstream[rows]))
                if self.needs_input_gradient:
                    call_and_record(np.copyto, dx[rows], downstream)
        return dx if self.needs_input_gradient else upstream


class Steps:
    """`layers`, with a `BlockedPair` in place of each pair that gains from it.

    It is not a list, in which a network would discover the layers a second time.
    """

    def __init__(self, layers: Sequence[Layer], batch_size: int) -> None:
        self._steps: list[Layer | BlockedPair] = []
        for layer in layers:
            if self._steps and (blocks := _plan_blocks(conv := self._steps[-1], layer, batch_size)):
                self._steps[-1] = BlockedPair(conv, layer, blocks)  # type: ignore[arg-type]
            else:
                self._steps.append(layer)

    def __iter__(self) -> Iterator[Layer | BlockedPair]:
        return iter(self._steps)

    def __reversed__(self) -> Iterator[Layer | BlockedPair]:
        return reversed(self._steps)


def _plan_blocks(conv: object, pool: Layer, batch_size: int) -> list[slice]:
    """Return the rows of each block, or none if the two layers should take the whole batch."""
    if type(conv) is not Conv or type(pool) not in (MaxPool, AveragePool):
        return []
    block_size = max(BLOCK_VALUES // math.prod(conv.output_shape), 1)
    blocks = [slice(i, i + block_size) for i in range(0, batch_size, block_size)]
    is_memory_bound = conv.weight.value[0].size < MIN_SPARSE_PATCH_SIZE
    return blocks if is_memory_bound and len(blocks) >= MIN_BLOCK_COUNT else []
