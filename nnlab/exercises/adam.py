"""Exercise: one step of Adam (Kingma and Ba, 2015)."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.engine.config import TrainingConfig
from nnlab.exercises.common import CopyingProxy, create_optimizer, draw_values
from nnlab.exercises.mutation import derive_mistake

TEXT = """
Adam keeps two moving averages for each weight: m of the gradient, and v of its
square. Dividing m by the root of v makes the step independent of the
gradient's scale. Both averages start at zero, so early values are too small;
bias correction rescales them. Write one step, as torch.optim.Adam takes it.

Your function then makes every weight update of a digit classifier.
"""


def apply_adam_step(
    w: Array,
    gradient: Array,
    m: Array,
    v: Array,
    t: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> tuple[Array, Array, Array]:
    """Return (new_w, new_m, new_v). All arrays are (P,).

    t is the step number, from 1. m and v are the moving averages before this
    step.

    new_m = beta1 * m + (1 - beta1) * gradient
    new_v = beta2 * v + (1 - beta2) * gradient**2
    m_hat = new_m / (1 - beta1**t)
    v_hat = new_v / (1 - beta2**t)
    new_w = w - lr * m_hat / (sqrt(v_hat) + eps)
    """
    new_m = beta1 * m + (1 - beta1) * gradient
    new_v = beta2 * v + (1 - beta2) * gradient**2
    m_hat, v_hat = new_m / (1 - beta1**t), new_v / (1 - beta2**t)
    return w - lr * m_hat / (np.sqrt(v_hat) + eps), new_m, new_v


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    w, gradient, m, v = draw_values(rng, 4, size + 1)
    arrays = {"w": w, "gradient": gradient, "m": m, "v": abs(v)}
    # eps is large, so that its position in the formula changes the result measurably.
    scalars = {"t": size + 1, "lr": 0.5, "beta1": 0.8, "beta2": 0.6, "eps": 0.25}
    return {"apply_adam_step": arrays | scalars}


def build_plugin(module: Any) -> list[Any]:
    step = CopyingProxy(module).apply_adam_step

    def apply_step(
        config: TrainingConfig, w: Array, g: Array, state: Array, lr: float, t: int
    ) -> Any:
        return step(w, g, *state, t, lr, *config.betas, 1e-8)

    return [create_optimizer("my-adam", apply_step, slots=2, lr=0.003)]


MISTAKES = (
    derive_mistake(
        apply_adam_step,
        "new_m / (1 - beta1**t), new_v / (1 - beta2**t)",
        "new_m, new_v",
        "Bias correction is missing. Divide by 1 - beta1**t and 1 - beta2**t before the step.",
    ),
    derive_mistake(
        apply_adam_step,
        "(1 - beta1**t), new_v / (1 - beta2**t)",
        "(1 - beta1), new_v / (1 - beta2)",
        "Bias correction fades with the step number: raise beta1 and beta2 to the power t.",
    ),
    derive_mistake(
        apply_adam_step,
        "(np.sqrt(v_hat) + eps)",
        "np.sqrt(v_hat + eps)",
        "Add eps after the square root, not inside it.",
    ),
    derive_mistake(
        apply_adam_step,
        "np.sqrt(v_hat)",
        "v_hat",
        "v_hat averages squared gradients, so divide by its square root.",
    ),
    derive_mistake(
        apply_adam_step,
        "eps), new_m, new_v",
        "eps), m_hat, v_hat",
        "Return the uncorrected averages. m_hat and v_hat are only for this step's update.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "adam",
        "The Adam optimizer",
        TEXT,
        (apply_adam_step,),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"data": "digits", "optimizer": "my-adam", "epochs": 10},
    )
    return [exercise]
