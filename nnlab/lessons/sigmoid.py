"""The sigmoid as a differentiable step function."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

import nnlab

TEXT = """
A neuron works in two stages. The weighted sum plus bias, z, is its pre-activation. An activation
function then turns z into the output.

A perceptron uses the step function: 1 above zero, else 0. Change a weight slightly, and either
nothing happens or the output flips. Neither tells you whether the change was an improvement.

The sigmoid is a smooth alternative:

    σ(z) = 1 / (1 + exp(−z))

The plot shows both for a neuron with one input. The knob multiplies its weight and its bias by the
same c > 0:

    z = c (x − 1)
"""
EXPLANATION = """
Scaling by c > 0 never changes the sign of z, so the perceptron is unaffected. The sigmoid gets
steeper: it tends to 1 where z > 0 and to 0 where z < 0. A sigmoid neuron with large weights is
nearly a perceptron.

With moderate weights, a small change in z makes a proportional change in the output. The ratio is
the derivative:

    σ′(z) = σ(z) (1 − σ(z))

It peaks at 1/4 and approaches 0 on both sides. Training uses derivatives to decide which way to
move each weight, and the step function's is 0 wherever it exists.
"""
TERMS = {
    "pre-activation": "A neuron's weighted sum plus bias, z, before the activation function.",
    "activation function": "The function that turns a neuron's pre-activation into its output.",
    "step function": "The activation function that is 1 for a positive argument and 0 otherwise.",
    "sigmoid": "The smooth activation function 1 / (1 + exp(−z)), with outputs between 0 and 1.",
    "derivative": "The rate at which a function's output changes with its input.",
}


def apply_neuron(activation: str, c: float, x: ArrayLike) -> nnlab.Array:
    """Return activation(z) for each value of `x`, where z = c (x − 1)."""
    inputs = np.asarray(x, float).reshape(-1, 1)
    return nnlab.by_hand(([c], -c, activation)).forward(inputs)[:, 0]


def plot_activations(desk: nnlab.Desk) -> nnlab.Figure:
    x = np.linspace(-3, 5, 401)
    step = nnlab.Series(x, apply_neuron("step", desk["c"], x), "step", 2)
    sigmoid = nnlab.Series(x, apply_neuron("sigmoid", desk["c"], x), "sigmoid", 3)
    caption = f"At x = 1.1 the sigmoid is {apply_neuron('sigmoid', desk['c'], 1.1)[0]:.3f}."
    return nnlab.Chart([step, sigmoid], "x", title="z = c (x − 1)", caption=caption)


def run_checks() -> Iterator[nnlab.Check]:
    x = [-2, 0.9, 1, 1.1, 3]
    for c in 0.01, 1000:
        yield nnlab.Check.near(f"step scaled by {c}", apply_neuron("step", c, x), [0, 0, 0, 1, 1])
    outputs = apply_neuron("sigmoid", 1000, x)
    yield nnlab.Check.near("sigmoid scaled by 1000", outputs, [0, 0, 0.5, 1, 1])


LESSON = nnlab.Lesson(
    name="sigmoid",
    title="The sigmoid, a smooth step",
    unit="Neurons",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("c", [0.2, 0.5, 1, 2, 5, 10, 20, 50, 100], 1)],
    question=nnlab.Question(
        "As c tends to infinity, what does the sigmoid output where z = 0?",
        ["0", "0.5", "1"],
        "0.5",
        "c × 0 is still 0, and σ(0) = 1 / (1 + 1). It is the one point where the sigmoid never "
        "converges to the step function.",
        feedback={
            "0": "That is the step function's output. The sigmoid tends to 0 only where z < 0.",
            "1": "The sigmoid tends to 1 only where z > 0, and scaling cannot make 0 positive.",
        },
    ),
    challenge=nnlab.Challenge(
        "Make the sigmoid so steep that it exceeds 0.99 at x = 1.1.",
        lambda desk: apply_neuron("sigmoid", desk["c"], 1.1)[0] > 0.99,
        {"c": 50},
    ),
    views=[plot_activations],
    checks=run_checks,
    summary=(
        "The sigmoid is a differentiable step function. Its derivative tells training how a small"
        " change in a weight changes the output."
    ),
    pytorch="torch.nn.Sigmoid or torch.sigmoid",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
