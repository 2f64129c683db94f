"""Optimizers and penalties: how the gradient g updates the weights w, at learning rate η.

All weights form one flat vector, so an update is one loop. `state` holds the optimizer's running
statistics for each weight, and t counts the steps from 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, override

import numpy as np
from numpy import float32

from nnlab.engine.config import TrainingConfig
from nnlab.engine.kernels.jit import inline_kernel, kernel, vector_kernel
from nnlab.engine.kernels.parallel import ELEMENT_COST, MIN_PARALLEL_COST, map_rows
from nnlab.engine.kernels.scalar_math import flush_denormal
from nnlab.engine.muon import MatrixLayout, find_hidden_matrices, update_matrix
from nnlab.engine.network import Network
from nnlab.engine.spans import find_gaps
from nnlab.engine.validation import make_argument_error, validate_integer, validate_number
from nnlab.utils.arrays import Array

EPSILON = float32(1e-8)
MIN_SQUARE = float32(1e-34)  # keeps s from becoming denormal; its root is negligible beside ε
DEFAULT_MOMENTUM = TrainingConfig.momentum

Betas = tuple[float, ...]
Update = Callable[[Array, Array, Array, float, int], None]  # (w, g, state, lr, t)


@dataclass(frozen=True)
class Optimizer:
    """An optimizer, as the `nnlab_optimizers` hook returns it.

    Args:
        name: The value that `--optimizer` takes.
        update: `update(w, g, state, lr, t)` modifies the flat weights w (P,) and state (slots, P)
            in place, given the gradient g (P,), the learning rate and the step number t ≥ 1.
        slots: The number of state values for each weight. They start at zero.
        lr: The default learning rate.
    """

    name: str
    update: Callable[[Array, Array, Array, float, int], None]
    slots: int = 0
    lr: float = 0.01

    decouples_weight_decay: ClassVar[bool] = False  # if True, g excludes the L2 penalty

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise make_argument_error(self, "name", "a non-empty string", self.name)
        if not callable(self.update):
            raise make_argument_error(self, "update", "a function", self.update)
        validate_integer(self, "slots", self.slots, minimum=0)
        validate_number(self, "lr", self.lr)

    def create_update(self, network: Network, config: TrainingConfig) -> Update:
        """Return the update function for one network. The default is `update`.

        Args:
            network: The network whose flat weights the function receives.
            config: The training options, such as `momentum` and `betas`.
        """
        return self.update


@kernel
def sgd(w: Array, g: Array, state: Array, lr: float, t: int) -> None:
    """w ← w − η g"""
    eta = float32(lr)
    for i in range(len(w)):
        w[i] -= eta * g[i]


@inline_kernel
def _apply_momentum(w: Array, g: Array, velocity: Array, lr: float, mu: float) -> None:
    """v ← μ v + g,  w ← w − η v"""
    eta, decay = float32(lr), float32(mu)
    for i in range(len(w)):
        velocity[i] = v = flush_denormal(decay * velocity[i] + g[i])
        w[i] -= eta * v


@kernel
def momentum(w: Array, g: Array, state: Array, lr: float, t: int) -> None:
    """With the default μ the update is a kernel, which replay calls without a Python frame."""
    _apply_momentum(w, g, state[0], lr, DEFAULT_MOMENTUM)


@kernel
def _run_momentum(w: Array, g: Array, state: Array, lr: float, mu: float) -> None:
    _apply_momentum(w, g, state[0], lr, mu)


@kernel
def rmsprop(w: Array, g: Array, state: Array, lr: float, t: int) -> None:
    """s ← 0.99 s + 0.01 g²,  w ← w − η g / (√s + ε)"""
    eta = float32(lr)
    for i in range(len(w)):
        state[0, i] = s = flush_denormal(float32(0.99) * state[0, i] + float32(0.01) * g[i] * g[i])
        w[i] -= eta * g[i] / (math.sqrt(s) + EPSILON)


@vector_kernel
def _run_adam(
    w: Array, g: Array, mean: Array, square: Array, lr: float, t: int, beta1: float, beta2: float
) -> None:
    """m ← β₁ m + (1 − β₁) g,  s ← β₂ s + (1 − β₂) g²,  w ← w − η m̂ / (√ŝ + ε)

    m and s start at zero, so they are bias-corrected: m̂ = m / (1 − β₁ᵗ), ŝ = s / (1 − β₂ᵗ).
    Both corrections are folded into η and ε.
    """
    root = math.sqrt(1 - beta2 ** float(t))
    eta, epsilon = float32(lr * root / (1 - beta1 ** float(t))), float32(EPSILON * root)
    for i in range(len(w)):
        mean[i] = m = flush_denormal(float32(beta1) * mean[i] + float32(1 - beta1) * g[i])
        s = float32(beta2) * square[i] + float32(1 - beta2) * g[i] * g[i]
        square[i] = s = MIN_SQUARE if s < MIN_SQUARE else s
        w[i] -= eta * m / (math.sqrt(s) + epsilon)


def adam(
    w: Array, g: Array, state: Array, lr: float, t: int, betas: Betas = TrainingConfig.betas
) -> None:
    if (cost := 2 * ELEMENT_COST * len(w)) < MIN_PARALLEL_COST:  # here each Python call matters
        _run_adam.dispatcher(w, g, state[0], state[1], lr, t, *betas)  # type: ignore[attr-defined]
    else:
        map_rows(_run_adam, cost, (w, g, state[0], state[1]), lr, t, *betas)


class Momentum(Optimizer):
    """Gradient descent with the momentum `config.momentum`."""

    @override
    def create_update(self, network: Network, config: TrainingConfig) -> Update:
        if config.momentum == DEFAULT_MOMENTUM:
            return self.update
        return lambda w, g, state, lr, t: _run_momentum(w, g, state, lr, config.momentum)


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015), with the decay rates `config.betas`."""

    @override
    def create_update(self, network: Network, config: TrainingConfig) -> Update:
        return (
            self.update
            if config.betas == TrainingConfig.betas
            else partial(adam, betas=config.betas)
        )


class AdamW(Adam):
    """Adam after decoupled weight decay, w ← (1 − η λ) w (Loshchilov and Hutter, 2019).

    Adam would divide the gradient of an L2 penalty by √ŝ. Here all weights decay at the same rate.
    """

    decouples_weight_decay = True

    @override
    def create_update(self, network: Network, config: TrainingConfig) -> Update:
        apply_gradient = self._create_gradient_update(network, config)
        if not config.weight_decay:
            return apply_gradient

        def update(w: Array, g: Array, state: Array, lr: float, t: int) -> None:
            w[: network.weight_count] *= 1 - lr * config.weight_decay
            apply_gradient(w, g, state, lr, t)

        return update

    def _create_gradient_update(self, network: Network, config: TrainingConfig) -> Update:
        return super().create_update(network, config)


class Muon(AdamW):
    """The update of muon.py for hidden weight matrices, and AdamW for every other parameter."""

    @override
    def _create_gradient_update(self, network: Network, config: TrainingConfig) -> Update:
        matrices = find_hidden_matrices(network)
        adam_spans = find_gaps([matrix.span for matrix in matrices], network.parameter_count)
        cost = sum(matrix.cost for matrix in matrices)

        def update_matrices(part: list[MatrixLayout], *arguments: Any) -> None:
            for matrix in part:
                update_matrix(matrix, *arguments)

        def update(w: Array, g: Array, state: Array, lr: float, t: int) -> None:
            map_rows(update_matrices, cost, [matrices], w, g, state[0], lr, config.momentum)
            for span in adam_spans:
                adam(w[span], g[span], state[:, span], lr, t, config.betas)

        return update


OPTIMIZERS = (
    Optimizer("sgd", sgd, slots=0, lr=0.1),
    Momentum("momentum", momentum, slots=1, lr=0.02),
    Optimizer("rmsprop", rmsprop, slots=1, lr=0.001),
    Muon("muon", adam, slots=2, lr=0.01),
    AdamW("adamw", adam, slots=2, lr=0.003),
    Adam("adam", adam, slots=2, lr=0.003),
)


@kernel
def add_weight_decay(w: Array, g: Array, l1: float, l2: float) -> None:
    """Add the gradient of λ₁ Σ|w| + ½ λ₂ Σw², which is λ₁ sign(w) + λ₂ w."""
    lambda1, lambda2 = w.dtype.type(l1), w.dtype.type(l2)
    for i in range(len(w)):
        g[i] += lambda1 * np.sign(w[i]) + lambda2 * w[i]


def clip_grad_norm(gradient: Array, max_norm: float) -> None:
    """Scale `gradient` in place so that its L2 norm is at most `max_norm`."""
    norm = math.sqrt(gradient.dot(gradient))
    if norm > max_norm:
        gradient *= max_norm / norm
