"""A sigmoid neuron and linear least squares have different optima."""

from collections.abc import Iterator
from functools import cache

import numpy as np

import nnlab
from nnlab.engine.config import TrainingConfig
from nnlab.engine.losses import Loss
from nnlab.engine.optimizers import OPTIMIZERS
from nnlab.engine.train_step import TrainStep

TEXT = """
Here are two models with no hidden layer. Linear regression fits a line to the targets. A sigmoid
neuron passes the same line through σ:

    line:    a = w x + b
    sigmoid: a = σ(w x + b)

Both predict class 1 where a > 0.5, so both are linear classifiers. Both are trained on the same
five points, with the same loss:

    L = ½ (a − y)²

The points at x = 0 and 1 have the target y = 0. Those at 2, 3 and 4 have y = 1. The legend counts
how many each model classifies correctly.

The knob moves the last point to the right. Far from the others it is an outlier, though its class
stays 1.
"""
EXPLANATION = """
By the chain rule, the gradients ∂L/∂w are:

    line:    (a − y) x
    sigmoid: (a − y) a (1 − a) x

For the question's example, where σ(2) = 0.88:

    line:    (2 − 1) × 2 = 2
    sigmoid: −0.12 × 0.88 × 0.12 × 2
             = −0.025

The line is penalized for any output above 1, even on a point that it classifies correctly. To
reduce that error on an outlier it flattens, which moves the decision boundary.

The sigmoid never exceeds 1. On a point far on the correct side, both a − y and a (1 − a) are near
zero, so the outlier has almost no effect.

The same form of boundary does not imply the same optimum. A sigmoid neuron is the model of logistic
regression, which normally uses the loss of the next lesson.
"""
TERMS = {
    "linear regression": "Fitting an affine function to targets by minimizing the squared error.",
    "outlier": "An example that lies far from the others.",
    "logistic regression": (
        "A classifier whose probability is the sigmoid of an affine function, fitted with the "
        "cross-entropy loss."
    ),
}
Y = np.array([[0.0], [0], [1], [1], [1]])
STEP_COUNT = 1500


def make_inputs(last_x: float) -> nnlab.Array:
    return np.array([[0.0], [1], [2], [3], [last_x]])


@cache
def fit_neuron(activation: str, last_x: float) -> nnlab.Array:
    """Return (w, b), trained from zero by Adam with a linearly decaying learning rate."""
    network = nnlab.by_hand(([0], 0, "identity"))
    adam = next(optimizer for optimizer in OPTIMIZERS if optimizer.name == "adam")
    train_step = TrainStep(network, Loss("quadratic", activation), adam)
    x, config = make_inputs(last_x), TrainingConfig()
    for step in range(1, STEP_COUNT + 1):
        train_step.step(x, Y, config, 0.05 * (1 - step / STEP_COUNT), step)
    return network.values


def predict_outputs(activation: str, last_x: float, x: nnlab.Array) -> nnlab.Array:
    w, b = fit_neuron(activation, last_x)
    return nnlab.by_hand(([w], b, activation)).forward(x)


def count_correct(activation: str, last_x: float) -> int:
    return int(((predict_outputs(activation, last_x, make_inputs(last_x)) > 0.5) == Y).sum())


def plot_fits(desk: nnlab.Desk) -> nnlab.Figure:
    last_x = desk["last point"]
    x = np.linspace(-1, last_x + 1, 200)
    series = []
    for color, (activation, name) in enumerate([("identity", "line"), ("sigmoid", "sigmoid")], 3):
        y = predict_outputs(activation, last_x, x[:, None])[:, 0]
        label = f"{name}: {count_correct(activation, last_x)} of 5"
        series.append(nnlab.Series(x, y, label, color))
    series.append(nnlab.Series(x, np.full(len(x), 0.5), color=-1))
    series.append(nnlab.Series(make_inputs(last_x)[:, 0], Y[:, 0], "", 2, "points"))
    return nnlab.Chart(series, "x", y_range=(-0.2, 1.3), title="Class 1 above 0.5")


def is_solved(desk: nnlab.Desk) -> bool:
    last_x = desk["last point"]
    return count_correct("identity", last_x) < count_correct("sigmoid", last_x)


def run_checks() -> Iterator[nnlab.Check]:
    optimum = np.polyfit(make_inputs(20)[:, 0], Y[:, 0], 1)
    yield nnlab.Check.near("the line is least squares", fit_neuron("identity", 20), optimum, 1e-3)
    counts = [count_correct("identity", 20), count_correct("sigmoid", 20)]
    yield nnlab.Check.near("correct of five, line and sigmoid", counts, [4, 5])
    for activation, expected in ("identity", 2), ("sigmoid", -0.025):
        network = nnlab.by_hand(([1], 0, "identity"))
        logits = network.forward(np.array([[2.0]]))
        network.backward(Loss("quadratic", activation)(logits, np.ones((1, 1)))[1])
        yield nnlab.Check.near(f"∂L/∂w with {activation} output", network.grads[0], expected, 1e-4)


LESSON = nnlab.Lesson(
    name="linear",
    title="A sigmoid neuron and a line",
    unit="Training",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("last point", [4, 5, 6, 8, 10, 15, 20, 30])],
    question=nnlab.Question(
        "Both have w = 1 and b = 0. How does one training step on x = 2, y = 1 change w?",
        ["Both raise it", "Both lower it", "Only the sigmoid raises it", "Only the line raises it"],
        "Only the sigmoid raises it",
        "The line predicts 2, so its gradient is +2. The sigmoid predicts 0.88, so its gradient "
        "is −0.025.",
        feedback={
            "Both raise it": "The line predicts 2, which is above the target.",
            "Both lower it": "The sigmoid's output is always below a target of 1.",
            "Only the line raises it": (
                "It is the reverse: the line's output is too high, and the sigmoid's too low."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Move the last point until the line misclassifies a point and the sigmoid does not.",
        is_solved,
        {"last point": 20},
    ),
    views=[plot_fits],
    checks=run_checks,
    summary=(
        "A sigmoid neuron has a linear decision boundary, but not the optimum of linear "
        "regression. It barely responds to points far on the correct side."
    ),
    pytorch="torch.nn.Linear, with or without torch.nn.Sigmoid",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
