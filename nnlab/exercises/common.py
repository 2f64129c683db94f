"""Adapters from a student's functions to the engine, shared by several exercises."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.engine.config import TrainingConfig
from nnlab.engine.network import Network
from nnlab.engine.optimizers import Update


class CopyingProxy:
    """Calls a module's functions on copies of the arguments, which they may modify in place."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(object.__getattribute__(self, "_module"), name)
        return lambda *arguments: function(*map(copy.copy, arguments))


def draw_values(rng: np.random.Generator, *shape: int) -> Array:
    """Return nonzero multiples of 0.1 in [−3, 3], which are easy to verify by hand."""
    return rng.integers(1, 31, shape) * rng.choice([-1, 1], shape) / 10


def create_architecture(
    architecture_name: str, build_layers: Callable[[nnlab.Problem], list[nnlab.Layer]]
) -> type[nnlab.Architecture]:
    """Return an architecture whose network is `build_layers(problem)` in sequence."""

    @dataclass(frozen=True)
    class StudentNetwork(nnlab.Architecture):
        """A network that runs the code of an exercise."""

        name = architecture_name

        def build(self, problem: nnlab.Problem) -> nnlab.Layer:
            return nnlab.Sequential(*build_layers(problem))

    return StudentNetwork


def create_classifier(
    name: str,
    build_hidden_layers: Callable[[], Sequence[nnlab.Layer]],
    kinds: tuple[str, ...] = nnlab.Architecture.kinds,
) -> type[nnlab.Architecture]:
    """Return an architecture of the hidden layers, followed by a dense output layer."""
    architecture = create_architecture(
        name,
        lambda problem: [*build_hidden_layers(), nnlab.Flatten(), nnlab.Dense(problem.outputs)],
    )
    architecture.tasks, architecture.kinds = ("classification",), kinds
    return architecture


def create_activation_network(name: str, module: Any) -> type[nnlab.Architecture]:
    """Return an MLP that uses `module.forward(x)` and `module.backward(x, upstream)`."""
    module = CopyingProxy(module)

    class StudentActivation(nnlab.Layer):
        def forward(self, x: Array) -> Array:
            self.x = x
            return np.asarray(module.forward(x), x.dtype)

        def backward(self, upstream: Array) -> Array:
            return np.asarray(module.backward(self.x, upstream), upstream.dtype)

    def build_layers(problem: nnlab.Problem) -> list[nnlab.Layer]:
        return [nnlab.Flatten(), nnlab.Dense(16), StudentActivation(), nnlab.Dense(problem.outputs)]

    return create_architecture(name, build_layers)


def create_classification_loss(name: str, output: str, module: Any) -> nnlab.Loss:
    """Return a loss that uses `module.forward(logits, labels)` and `module.backward`.

    `forward` returns each row's loss, and `backward` the gradient of their mean.
    """
    import autograd.numpy as anp  # slow to import
    from autograd.extend import defvjp, primitive

    module = CopyingProxy(module)

    def make_vjp(_: Array, logits: Array, labels: Array) -> Callable[[Array], Array]:
        gradient = len(logits) * np.asarray(module.backward(logits, labels))
        return lambda upstream: upstream[:, None] * gradient

    compute_losses = primitive(lambda logits, labels: np.array(module.forward(logits, labels)))
    defvjp(compute_losses, make_vjp)

    class StudentLoss(nnlab.Loss):
        def compute(self, logits: Any, targets: Any) -> Any:
            if targets.shape[1] == 1:  # one logit z stands for the two logits (0, z)
                logits = anp.concatenate([np.zeros_like(targets), logits], axis=1)
                targets = np.hstack([1 - targets, targets])
            return compute_losses(logits, targets.argmax(axis=1))

    return StudentLoss(name, output)


def create_optimizer(
    name: str, apply_step: Callable[..., Sequence[Array]], slots: int, lr: float
) -> nnlab.Optimizer:
    """Return an optimizer that stores the results of a student's step function.

    `apply_step(config, w, g, state, lr, t)` returns the new w, then the new rows of state.
    """

    def bind_config(config: TrainingConfig) -> Update:
        def update(w: Array, g: Array, state: Array, lr: float, t: int) -> None:
            w[:], *new_state = apply_step(config, w, g, state, lr, t)
            state[:] = new_state

        return update

    class StudentOptimizer(nnlab.Optimizer):
        def create_update(self, network: Network, config: TrainingConfig) -> Update:
            return bind_config(config)

    return StudentOptimizer(name, bind_config(TrainingConfig()), slots, lr)
