"""Regression with fixed and learned basis functions."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.models.inspection import compute_layer_outputs

TEXT = """
Regression predicts a number. A line cannot fit this wave, so we sum several curves instead. Each is
a basis function φ, such as the powers x, x², x³:

    f = w1 φ1(x) + w2 φ2(x) + … + b

A loss function measures how wrong the predictions are, and training minimizes it. Here it is
proportional to the mean squared error, the mean of (f − y)². A prediction of 1.5 for a target of 1
has a squared error of 0.25.

Training starts from random weights, the initialization. With a fixed basis, such as the powers, it
changes only the w and b.

Set the basis knob to powers; size is the number of φ. Space trains, and + speeds it up. Press v to
see the φ, scaled to fit the plot.
"""
EXPLANATION = """
With a fixed basis the loss is convex: it curves upward in every direction, so training approaches
the same fit from any start. Minimizing the squared error is called least squares.

With many powers, getting there takes more steps than this lesson runs.

A hidden layer is a group of neurons between the inputs and the output. It is a basis too, but a
learned one. Here it uses tanh, a sigmoid rescaled to run from −1 to 1:

    φ(x) = tanh(u x + c)

Training also sets each u and c, moving the φ to where they are needed. The loss is then no longer
convex.

The weights are fitted to the training set. We score them on a validation set of other examples, by
R² (r2): 1 is perfect, and 0 is no better than predicting the mean.
"""
TERMS = {
    "regression": "Predicting a continuous number.",
    "basis function": "One of the functions of the input whose weighted sum is the prediction.",
    "loss function": (
        "The measure of prediction error that training minimizes, also called the cost."
    ),
    "mean squared error": "The mean squared difference between predictions and targets (MSE).",
    "initialization": "The choice of weights from which training starts.",
    "convex": "Curving upward in every direction, so that any minimum is the lowest.",
    "least squares": "Fitting weights by minimizing the sum of squared errors.",
    "hidden layer": "A group of neurons between a network's inputs and its outputs.",
    "tanh": "An S-shaped activation function with outputs between −1 and 1.",
    "training set": "The examples to which the weights are fitted.",
    "validation set": "Examples held out from training, used to compare models and settings.",
    "R²": "The fraction of the targets' variance that a regression explains.",
}
TRAINING = {"epochs": 1500, "batch_size": 0, "lr": 0.05, "keep": "last", "weight_decay": 0}


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    options = TRAINING | {"data": "curve"}
    if knobs["basis"] == "learned":
        return options | {"hidden": knobs["size"], "activation": "tanh"}
    is_polynomial = knobs["basis"] == "powers" and knobs["size"] > 1
    features = f"poly:{knobs['size']}" if is_polynomial else ""
    return options | {"hidden": "none", "features": features}


def plot_basis_functions(desk: nnlab.Desk) -> nnlab.Figure:
    x = np.linspace(-3, 3, 100)
    if desk["basis"] == "learned":
        basis = compute_layer_outputs(desk.network, x[:, None].astype(np.float32))["tanh1"].T
    else:
        degree = desk["size"] if desk["basis"] == "powers" else 1
        basis = (x / 3) ** np.arange(degree + 1)[:, None]
    series = [nnlab.Series(x, phi, color=j) for j, phi in enumerate(basis)]
    return nnlab.Chart(series, "x", title="Basis functions φ")


def run_checks() -> Iterator[nnlab.Check]:
    desk = nnlab.Desk.trained(build_options({"basis": "powers", "size": 3}))
    phi, y = desk.experiment.data.splits.train.get_batch(slice(None))
    optimum = np.linalg.lstsq(np.column_stack([phi, np.ones(len(phi))]), y[:, 0])[0]
    yield nnlab.Check.near("training reaches least squares", desk.network.values, optimum, 1e-3)


LESSON = nnlab.Lesson(
    name="basis",
    title="A hidden layer is a learned basis",
    unit="Hidden layers",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("basis", ["line", "powers", "learned"]), nnlab.Knob("size", range(1, 10), 3)],
    question=nnlab.Question(
        "You train the powers twice from different initializations, until the loss stops falling. "
        "The two fits are…",
        ["the same", "different, with equal loss", "different, with unequal loss"],
        "the same",
        "f is linear in the trained weights, so the squared error has a single minimum.",
        feedback={
            "different, with equal loss": (
                "That needs two minima. No power of x is a sum of the others, so there is one."
            ),
            "different, with unequal loss": (
                "That can happen with a learned basis. With a fixed one, no worse minimum exists."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "With a size of 6 or less, train to the end and reach a validation r2 above 0.94.",
        lambda desk: desk["size"] <= 6 and desk.score("r2") > 0.94,
        {"basis": "learned", "size": 6},
    ),
    experiment=build_options,
    views=["fit", plot_basis_functions, "loss"],
    checks=run_checks,
    summary=(
        "A network's output is a weighted sum of basis functions. A hidden layer learns those "
        "functions from the data."
    ),
    pytorch="torch.nn.Linear and torch.nn.Tanh, with torch.nn.MSELoss",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
