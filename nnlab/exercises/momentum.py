"""Exercise: one step of SGD with momentum."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.engine.config import TrainingConfig
from nnlab.exercises.common import CopyingProxy, create_optimizer, draw_values
from nnlab.exercises.mutation import derive_mistake

TEXT = """
Momentum keeps a velocity for each weight: a decaying sum of its past
gradients. Components of the gradient that keep their sign add up, and those
that alternate cancel. Write one step, as torch.optim.SGD(momentum=0.9) takes
it.

Your function then makes every weight update of a digit classifier.
"""


def apply_momentum_step(
    w: Array, gradient: Array, velocity: Array, lr: float, momentum: float
) -> tuple[Array, Array]:
    """Return (new_w, new_velocity). w, gradient and velocity are (P,).

    new_velocity = momentum * velocity + gradient
    new_w = w - lr * new_velocity
    """
    new_velocity = momentum * velocity + gradient
    return w - lr * new_velocity, new_velocity


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    w, gradient, velocity = draw_values(rng, 3, size + 1)
    arrays = {"w": w, "gradient": gradient, "velocity": velocity}
    return {"apply_momentum_step": arrays | {"lr": 0.1, "momentum": 0.8 if size % 2 else 0.9}}


def build_plugin(module: Any) -> list[Any]:
    step = CopyingProxy(module).apply_momentum_step

    def apply_step(
        config: TrainingConfig, w: Array, g: Array, state: Array, lr: float, t: int
    ) -> Any:
        return step(w, g, *state, lr, config.momentum)

    return [create_optimizer("my-momentum", apply_step, slots=1, lr=0.02)]


MISTAKES = (
    derive_mistake(
        apply_momentum_step,
        "lr * new_velocity",
        "lr * velocity",
        "The step uses the old velocity. Update the velocity first, then step along it.",
    ),
    derive_mistake(
        apply_momentum_step,
        "+ gradient",
        "+ (1 - momentum) * gradient",
        "The velocity is a decaying sum, not an average: drop the factor (1 - momentum).",
    ),
    derive_mistake(
        apply_momentum_step,
        "w - lr",
        "w + lr",
        "The step increases the loss. Subtract lr * new_velocity from w.",
    ),
    derive_mistake(
        apply_momentum_step,
        "lr * new_velocity",
        "lr * gradient",
        "This is plain SGD. Step along the new velocity instead of the gradient.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "momentum",
        "SGD with momentum",
        TEXT,
        (apply_momentum_step,),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"data": "digits", "optimizer": "my-momentum", "epochs": 10},
    )
    return [exercise]
