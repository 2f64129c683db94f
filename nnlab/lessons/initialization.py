"""The scale of a deep network's activations under each initialization, and batch normalization."""

from collections.abc import Iterator
from functools import cache

import numpy as np

import nnlab
from nnlab.engine.builders import build_dense_stack
from nnlab.engine.layers.activations import Activation
from nnlab.engine.layers.base import Init
from nnlab.engine.network import Network
from nnlab.lessons.common import build_table

TEXT = """
Before training, the weights are drawn at random with mean 0. Their variance determines the scale of
each layer's activations.

This network has ten ReLU layers of 64 neurons. The table passes random inputs through ten such
layers, untrained. It shows each layer's mean square, the mean of a² over its activations a. That of
the inputs is 1.

Xavier initialization sets the variance from a layer's numbers of inputs and outputs:

    Var(w) = 2 / (n_in + n_out)

He initialization uses only the number of inputs:

    Var(w) = 2 / n_in

With 64 inputs and 64 outputs, that is 1/64 for Xavier and 1/32 for He. The weights knob also has
N(0,1), whose variance is 1, and all zeros, where it starts.
"""
EXPLANATION = """
A neuron sums n_in independent terms, and a ReLU sets half of the sums to 0. So, on average, each
layer multiplies the mean square by

    n_in · Var(w) / 2

That is 32 for N(0,1), and ten layers give about 10¹⁵. It is 1/2 for Xavier, which was derived for
activations that are linear near 0, such as tanh. For He it is 1, though layers this narrow drift
from it by chance.

Zeros fail for another reason. All neurons of a layer are identical and get the same gradient, so
they never become different. Here that gradient is 0, and only the output biases learn.

Batch normalization sets the scale at every step. It standardizes each neuron's weighted sum z with
the mean μ and the variance σ² over the mini-batch, then applies a learned scale γ and shift β:

    γ (z − μ) / √(σ² + ε) + β

Two values of z, 10 and 30, have μ = 20 and σ = 10, so they are standardized to −1 and 1. So are 100
and 300: the scale of the weights cancels. At inference, moving averages from training replace μ and
σ².
"""
DEPTH, WIDTH = 10, 64
SCHEMES = {"zeros": "zeros", "Xavier": "xavier", "He": "he", "N(0,1)": "normal"}


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    model = {"architecture": "deep", "hidden": (WIDTH,) * DEPTH, "activation": "relu", "dropout": 0}
    training = {"data": "digits", "epochs": 30, "optimizer": "adam", "lr": 0.007}
    scale = {"init": SCHEMES[knobs["weights"]], "batch_norm": knobs["batch norm"] == "on"}
    return model | training | scale


@cache
def compute_mean_squares(
    scheme: str, batch_norm: bool, width: int = WIDTH, seed: int = 0
) -> nnlab.Array:
    """Return the mean square (DEPTH,) of each untrained ReLU layer's output, for N(0, 1) inputs."""
    rng = np.random.default_rng(seed)
    body = build_dense_stack((width,) * DEPTH, "relu", batch_norm=batch_norm)
    network = Network(body, (width,), Init(rng, scheme))
    network.set_training(True)  # BatchNorm uses the statistics of the batch
    network.forward(rng.standard_normal((128, width), np.float32))
    outputs = [layer.a for layer in network.named_layers.values() if isinstance(layer, Activation)]
    return np.array([np.square(output, dtype=float).mean() for output in outputs])


def build_scale_table(desk: nnlab.Desk) -> nnlab.Figure:
    mean_squares = compute_mean_squares(SCHEMES[desk["weights"]], desk["batch norm"] == "on")
    columns = {"layer": np.arange(1, DEPTH + 1), "mean square": mean_squares}
    return build_table("Activations before training", columns)


def run_checks() -> Iterator[nnlab.Check]:
    # The mean square varies between seeds by about √(5 · depth / width), so these layers are wide.
    he = np.array([compute_mean_squares("he", False, 512, seed) for seed in range(3)])
    yield nnlab.Check.below("He: largest factor from 1, 3 seeds", np.maximum(he, 1 / he).max(), 3)
    normal, xavier = compute_mean_squares("normal", False), compute_mean_squares("xavier", False)
    yield nnlab.Check.above("N(0,1): mean square of layer 10", normal[-1], 1e12)
    yield nnlab.Check.below("Xavier: mean square of layer 10", xavier[-1], 0.01)
    normalized = compute_mean_squares("normal", True)
    yield nnlab.Check.near("N(0,1) with batch normalization", normalized, [0.5] * DEPTH, 0.1)
    zeros = nnlab.Desk.trained(build_options({"weights": "zeros", "batch norm": "off"}))
    yield nnlab.Check.below("zeros: accuracy after training", zeros.score("accuracy"), 0.15)


LESSON = nnlab.Lesson(
    name="initialization",
    title="Initialization and batch normalization",
    unit="Deep networks",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("weights", list(SCHEMES)), nnlab.Knob("batch norm", ["off", "on"])],
    question=nnlab.Question(
        "Which weights keep the mean square near 1 through all ten ReLU layers?",
        ["He", "Xavier", "N(0,1)"],
        "He",
        "He's factor of 2 restores the half of the mean square that each ReLU removes.",
        {
            "Xavier": "It preserves the scale of the weighted sums, but each ReLU then halves it.",
            "N(0,1)": "Each neuron sums 64 terms, so the scale grows with every layer.",
        },
    ),
    challenge=nnlab.Challenge(
        "With N(0,1) weights, train to a validation accuracy above 90%.",
        lambda desk: desk["weights"] == "N(0,1)" and desk.score("accuracy") > 0.9,
        {"weights": "N(0,1)", "batch norm": "on"},
    ),
    summary="Each layer multiplies the scale of the activations, so an error in it grows "
    "exponentially with depth. Use He for ReLU and Xavier for tanh. Batch normalization makes the "
    "scale independent of the weights.",
    pytorch="torch.nn.init.kaiming_normal_, torch.nn.init.xavier_normal_ and torch.nn.BatchNorm1d",
    terms={
        "Xavier initialization": "Random initial weights with variance 2 / (inputs + outputs), "
        "which suits tanh layers.",
        "He initialization": "Random initial weights with variance 2 / inputs, which preserves the "
        "mean square of the activations through ReLU layers.",
        "batch normalization": "A layer that standardizes each feature over the mini-batch, then "
        "applies a learned scale and shift.",
    },
    experiment=build_options,
    views=[build_scale_table, "metric", "health"],
    checks=run_checks,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
