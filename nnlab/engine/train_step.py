"""One step of gradient descent: forward pass, loss, backward pass, update."""

from collections import defaultdict
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from nnlab.engine.config import TrainingConfig
from nnlab.engine.freezing import FrozenLayers
from nnlab.engine.kernels.gather import IndexedRows
from nnlab.engine.kernels.jit import call_and_record
from nnlab.engine.kernels.memory import allocate_aligned
from nnlab.engine.layers.base import Layer
from nnlab.engine.layers.calls import register_forward_hook
from nnlab.engine.losses import Loss
from nnlab.engine.network import Network
from nnlab.engine.optimizers import Optimizer, add_weight_decay, clip_grad_norm
from nnlab.engine.replay import Replay, can_replay
from nnlab.utils.arrays import Array


class TrainStep:
    """Updates the trainable parameters `w` from their gradient `g`. `class_weights` is (K,)."""

    def __init__(
        self, network: Network, loss: Loss, optimizer: Optimizer, class_weights: Array | None = None
    ) -> None:
        self.network, self.loss, self.optimizer = network, loss, optimizer
        self.class_weights = class_weights
        self.w = network.values[: network.parameter_count]
        self.g = network.grads[: network.parameter_count]
        self.optimizer_state = allocate_aligned((optimizer.slots, len(self.w)), self.w.dtype)
        self.optimizer_state[...] = 0
        self.loss_sum = np.zeros(1)  # over the examples seen, each before its own update
        # The part of `loss_sum` from each auxiliary loss, (1,). Tapes hold these arrays and
        # `loss_sum`, so assign to their elements instead of replacing them.
        self.auxiliary_sums: defaultdict[str, Array] = defaultdict(partial(np.zeros, 1))
        self._config: TrainingConfig | None = None  # the one that `_update` was created for
        self._replays: dict[tuple[object, ...], Replay | None] = {}

    def step(self, x: Array, y: Array, config: TrainingConfig, lr: float, t: int) -> None:
        """Train on one batch. `t` is the step number, from 1."""
        self.compute_gradients(x, y, config)
        self._update(self.w, self.g, self.optimizer_state, lr, t)

    def compute_gradients(self, x: Array, y: Array, config: TrainingConfig) -> None:
        """Set `g` to the gradient of the mean loss, clip it, and then add weight decay."""
        self._apply_config(config)
        self._frozen.set_inference_mode()
        with self._track_auxiliary_losses(len(x)):
            self._run_passes(x, y, config)

    def _run_passes(self, x: Array, y: Array, config: TrainingConfig) -> None:
        z = self.network(x)
        self.network.backward(self.loss.accumulate_loss(self.loss_sum, z, y, self.class_weights))
        for span in self._frozen.spans:  # they must not count toward the clipped norm
            call_and_record(self.g[span].fill, 0)
        if config.clip:
            call_and_record(clip_grad_norm, self.g, config.clip)
        l2_decay = 0.0 if self.optimizer.decouples_weight_decay else config.weight_decay
        if l2_decay or config.l1_decay:
            weights = slice(self.network.weight_count)
            add_weight_decay(self.w[weights], self.g[weights], config.l1_decay, l2_decay)

    def _apply_config(self, config: TrainingConfig) -> None:
        if config is not self._config:
            self._frozen = FrozenLayers(self.network, config.freeze)
            update = self.optimizer.create_update(self.network, config)
            self._update = self._frozen.wrap_update(update)
            self._config = config

    def _track_auxiliary_losses(self, row_count: int) -> AbstractContextManager[None]:
        """Add each layer call's auxiliary losses to the sums, for batches of `row_count` rows."""

        def accumulate_losses(layer: Layer, x: Array, y: Array) -> None:
            for name, mean in layer.auxiliary_losses.items():
                for total in self.loss_sum, self.auxiliary_sums[name]:
                    call_and_record(_add_batch_sum, total, mean, row_count)

        return register_forward_hook(accumulate_losses)

    def run_steps(
        self,
        x: Array | IndexedRows,
        y: Array,
        batch_size: int,
        config: TrainingConfig,
        lrs: list[float],
        t: int,
    ) -> None:
        """Take one step for each of `lrs`, on consecutive batches. The last may be smaller."""
        if len(x) != len(y):
            raise ValueError(f"x has {len(x)} rows, but y has {len(y)}.")
        x = x if isinstance(x, IndexedRows) else IndexedRows.from_array(x)
        self._apply_config(config)
        self.network.set_training(True)
        self._frozen.set_inference_mode()
        batch_count, remainder = divmod(len(x), batch_size)
        split = len(x) - remainder
        if batch_count:
            self._run_batches(x[:split], y[:split], batch_size, config, lrs, t)
        if remainder:
            self._run_batches(x[split:], y[split:], batch_size, config, lrs[-1:], t + batch_count)

    def _run_batches(
        self,
        x: IndexedRows,
        y: Array,
        batch_size: int,
        config: TrainingConfig,
        lrs: list[float],
        t: int,
    ) -> None:
        """Like `run_steps`, for either full batches or one smaller batch."""
        is_remainder, batch_size = len(x) < batch_size, min(len(x), batch_size)
        layout = x.shape[1:], x.source.dtype, y.shape[1:], y.dtype
        key = config, batch_size, layout  # a tape checks nothing
        if key not in self._replays:
            # Keep two tapes: one for the full batches, and one for the last batch of an epoch.
            self._replays = dict(list(self._replays.items())[-1:])
            compute = partial(self._run_passes, config=config)
            candidate = Replay(compute, self._update, self.w, self.g, self.optimizer_state)
            self._replays[key] = (
                candidate if can_replay(self.network, batch_size, is_remainder) else None
            )
        if replay := self._replays[key]:
            # The tape has the additions for replayable layers. The others run the hook each step.
            with self._track_auxiliary_losses(batch_size):
                replay.run_steps(x, y, batch_size, lrs, t)
            return
        for i in range(len(x) // batch_size):
            rows = slice(i * batch_size, (i + 1) * batch_size)
            self.step(x[rows].to_array(), y[rows], config, lrs[i], t + i)


def _add_batch_sum(total: Array, mean: Any, row_count: int) -> None:
    """`mean` is a number, or an array (1,) that an earlier recorded call writes."""
    total += row_count * mean
