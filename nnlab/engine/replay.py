"""Record and replay a training step, as CUDA graphs do, to avoid the layers' Python overhead.

The layers run once while each kernel call is recorded on a tape with its argument arrays. Later
steps copy a new batch into the same arrays and repeat the calls. NumPy arithmetic outside
`call_and_record` is not recorded, so a layer that is not `replayable` is one entry, which runs its
Python method again (layers/opaque_calls.py).
"""

from collections import Counter
from collections.abc import Callable
from functools import partial

from nnlab.engine.kernels.gather import IndexedRows, gather_batch
from nnlab.engine.kernels.jit import Kernel, Tape, record_calls
from nnlab.engine.kernels.memory import allocate_aligned
from nnlab.engine.kernels.program import Program
from nnlab.engine.layers.base import Layer
from nnlab.engine.layers.containers import Parallel, Sequential
from nnlab.engine.network import Network
from nnlab.utils.arrays import Array

# A tape keeps every array of a step, so its size is limited: in activations per batch.
MAX_REPLAY_VALUES = 24_000_000
MAX_REMAINDER_VALUES = 500_000  # for an epoch's last batch, whose tape runs only once in each


def can_replay(network: Network, batch_size: int, is_remainder: bool = False) -> bool:
    limit = min(MAX_REPLAY_VALUES, MAX_REMAINDER_VALUES) if is_remainder else MAX_REPLAY_VALUES
    is_small = batch_size * network.values_per_example <= limit
    return is_small and _can_record(network, _count_references(network))


def _can_record(layer: Layer, network_references: Counter[int]) -> bool:
    """A layer that runs in Python caches in attributes, so no layer outside it may call into it."""
    if not layer.replayable:
        references = _count_references(layer)
        return all(count == network_references[key] for key, count in references.items())
    if isinstance(layer, Sequential | Parallel):  # they call each child once
        return all(_can_record(child, network_references) for child in layer.children())
    return all(descendant.replayable for descendant in layer.iter_layers())


def _count_references(layer: Layer) -> Counter[int]:
    return Counter(map(id, layer.iter_references()))


class Replay:
    """Training steps of one batch size: `compute_gradients(x, y)`, then `update(*state, lr, t)`."""

    def __init__(
        self, compute_gradients: Callable[..., None], update: Callable[..., None], *state: Array
    ) -> None:
        self._compute_gradients, self._update, self._state = compute_gradients, update, state
        self._program: Program | None = None

    def run_steps(
        self, x: IndexedRows, y: Array, batch_size: int, lrs: list[float], t: int
    ) -> None:
        """Take one step for each batch in `x` and `y`. The first is step number `t`."""
        start = 0
        if self._program is None:
            self._record_step(x[:batch_size], y[:batch_size], lrs[0], t)
            start = 1
        # Everything that is the same for each step is looked up once, outside the loop.
        assert self._program is not None
        arguments = *x.get_kernel_arguments(), y.ravel(), *self._buffers
        gather = partial(gather_batch.get_overload(*arguments, 0), *arguments)  # type: ignore[attr-defined]
        steps, update = self._program.get_steps(), partial(self._update, *self._state)
        for i in range(start, len(x) // batch_size):
            gather(i)
            for step in steps:
                step()
            update(lrs[i], t + i)

    def _record_step(self, x: IndexedRows, y: Array, lr: float, t: int) -> None:
        batch = allocate_aligned(x.shape, x.dtype), allocate_aligned(y.shape, y.dtype)
        self._buffers = batch[0].reshape(len(x), -1), batch[1].reshape(-1)
        gather_batch(*x.get_kernel_arguments(), y.ravel(), *self._buffers, 0)
        tape: Tape = []
        with record_calls(tape):
            self._compute_gradients(*batch)
        self._update(*self._state, lr, t)
        if isinstance(self._update, Kernel):
            self._update = self._update.get_overload(*self._state, lr, t)
        self._program = Program(tape)  # only now, so that an exception leaves no partial tape
