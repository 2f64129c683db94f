"""Universal approximation with one hidden layer."""

from collections.abc import Iterator

import numpy as np

import nnlab

TEXT = """
How much can one hidden layer do? Its width J is its number of neurons. Each contributes one shifted
copy of the activation function g, scaled by an output weight:

    f = Σ w_j g(s (x − c_j)) + b

Here the positions c are evenly spaced, and the steepness s grows with J. Least squares sets the w
and b. Nothing else is trained.

The plot compares f with a target curve. Its title is the root mean squared error (RMSE), the
typical distance between the two curves:

    RMSE = √(mean of (f − y)²)
"""
EXPLANATION = """
A steep sigmoid is one step, so J of them form a staircase. ReLUs sum to a piecewise linear
function, which bends once for each neuron. This one rises from x = 0 to x = 1, then falls:

    ReLU(x) − 2 ReLU(x − 1)

A leaky ReLU keeps a small slope below zero. A radial basis function (rbf) is a bump around its
center.

Double J with any of them and the error on the wave shrinks. This is the universal approximation
theorem: one hidden layer that is wide enough can approximate any continuous function on a closed,
bounded region as closely as you like.

The theorem says only that such weights exist. It does not say how many neurons are needed, that
training will find the weights, or that the fit holds outside the region.
"""
TERMS = {
    "width": "The number of neurons in a layer.",
    "root mean squared error": "The square root of the mean squared error (RMSE).",
    "leaky ReLU": "A ReLU with a small nonzero slope for negative inputs.",
    "radial basis function": "A function that depends only on the distance from a center.",
    "universal approximation theorem": (
        "One sufficiently wide hidden layer can approximate any continuous function on a "
        "closed, bounded region."
    ),
}
X = np.linspace(0, 1, 200)
TARGETS = {"wave": np.sin(7 * X) + X, "line": 2 * X - 1}
ACTIVATIONS = ["sigmoid", "relu", "leaky-relu", "tanh", "rbf"]


def fit_target(knobs: nnlab.Knobs) -> tuple[nnlab.Array, float]:
    """Return the network's predictions at X, and their root mean squared error."""
    width, activation, y = knobs["J"], knobs["activation"], TARGETS[knobs["target"]]
    # A ReLU bends at the start of its interval; the other activations are centered in theirs.
    centers = (np.arange(width) + (0 if "relu" in activation else 0.5)) / width
    slope = width * {"sigmoid": 16, "tanh": 8}.get(activation, 0.7)
    hidden = np.full((width, 1), slope), -slope * centers, activation
    phi = nnlab.by_hand(hidden).forward(X[:, None])
    *weights, bias = np.linalg.lstsq(np.column_stack([phi, np.ones(len(X))]), y)[0]
    predictions = nnlab.by_hand(hidden, (weights, bias, "identity")).forward(X[:, None])[:, 0]
    return predictions, float(np.sqrt(np.mean((predictions - y) ** 2)))


def plot_fit(desk: nnlab.Desk) -> nnlab.Figure:
    predictions, rmse = fit_target(desk.knobs)
    target = nnlab.Series(X, TARGETS[desk["target"]], "target", 2)
    network = nnlab.Series(X, predictions, "network", 3)
    return nnlab.Chart([target, network], "x", title=f"RMSE {rmse:.4f}")


def run_checks() -> Iterator[nnlab.Check]:
    for activation in ACTIVATIONS:
        knobs = {"activation": activation, "target": "wave"}
        errors = [fit_target(knobs | {"J": width})[1] for width in (2, 4, 8, 16, 32)]
        yield nnlab.Check.falling(f"RMSE with {activation} as J doubles from 2", errors)


LESSON = nnlab.Lesson(
    name="approximation",
    title="Enough neurons can fit any curve",
    unit="Hidden layers",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("J", [2, 3, 4, 6, 8, 12, 16, 24, 32]),
        nnlab.Knob("activation", ACTIVATIONS),
        nnlab.Knob("target", list(TARGETS)),
    ],
    question=nnlab.Question(
        "Which needs fewer neurons to fit a straight line well?",
        ["Steep sigmoids", "ReLUs", "Both need equally many"],
        "ReLUs",
        "One active ReLU is already a line. Steps only approach it.",
        feedback={
            "Steep sigmoids": (
                "Each is flat except at its step, so a slope takes many small steps."
            ),
            "Both need equally many": (
                "Both can fit it, but the count depends on how well their shape matches the target."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Fit the wave to an RMSE below 0.025 with 8 neurons or fewer.",
        lambda desk: (
            desk["target"] == "wave" and desk["J"] <= 8 and fit_target(desk.knobs)[1] < 0.025
        ),
        {"J": 8, "activation": "relu"},
    ),
    views=[plot_fit],
    checks=run_checks,
    summary=(
        "One wide hidden layer can approximate any continuous function. The activation function "
        "determines how many neurons that takes."
    ),
    pytorch="torch.nn.Linear, whose out_features is the width; torch.nn.LeakyReLU",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
