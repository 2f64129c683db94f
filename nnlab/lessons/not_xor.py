"""A hidden layer solves a problem that is not linearly separable."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.lessons.common import build_gate_chart, build_table, make_binary_inputs, make_range

TEXT = """
Not-XOR is 1 where its two inputs agree: at (0, 0) and (1, 1), opposite corners of the square.

This network is set by hand. Each hidden neuron computes a feature, a quantity that the next layer
uses as input:

    φ1 = σ(−x1 − x2 + 0.5)
    φ2 = σ(x1 + x2 − 1.5)
    f  = φ1 + φ2

Each φ exceeds 0.5 on a half-plane, one side of a dotted line. The network predicts class 1 where f
reaches the decision threshold. At (0, 0):

    φ1 = σ(0.5)  = 0.6225
    φ2 = σ(−1.5) = 0.1824
    f  = 0.8049

The hidden neurons knob does not affect this plot. It sets the width of a second network, which
starts from random weights.
"""
EXPLANATION = """
Not-XOR is not linearly separable, and one hidden neuron still draws only one line, so it takes two.
φ1 is highest at (0, 0) and φ2 at (1, 1). Their sum is 0.805 at those corners and 0.755 at the other
two.

In terms of (φ1, φ2), one line does separate the classes. That is the purpose of a hidden layer: it
learns a representation, a set of features in which the task is easier.

The usual threshold of 0.5 predicts class 1 at all four corners, because these weights are small and
f varies little. Press v for the numbers, and again for the trainable network. Space trains it:
compare widths of 1, 2 and 6. The last view shows each hidden neuron, or unit.
"""
TERMS = {
    "feature": "A quantity, measured or computed, that a layer uses as input.",
    "half-plane": "All the points on one side of a straight line.",
    "decision threshold": "The output level from which class 1 is predicted.",
    "representation": "The set of features by which a layer describes an input.",
}
X = make_binary_inputs(2)
TARGETS = [1, 0, 0, 1]
HIDDEN_LAYER = [[-1, -1], [1, 1]], [0.5, -1.5], "sigmoid"


def compute_output(x: nnlab.Array) -> nnlab.Array:
    """Return f = φ1 + φ2 for each row of `x`."""
    return nnlab.by_hand(HIDDEN_LAYER, ([1, 1], 0, "identity")).forward(x)[:, 0]


def plot_half_planes(desk: nnlab.Desk) -> nnlab.Figure:
    chart = build_gate_chart(lambda x: compute_output(x) >= desk["threshold"], TARGETS)
    x1 = np.array([-0.5, 1.5])
    chart.series[:0] = [nnlab.Series(x1, intercept - x1, color=-1) for intercept in (0.5, 1.5)]
    chart.title = f"Class 1 where f ≥ {desk['threshold']}"
    return chart


def build_output_table(desk: nnlab.Desk) -> nnlab.Figure:
    phi1, phi2 = nnlab.by_hand(HIDDEN_LAYER).forward(X).T
    f = compute_output(X)
    classes = f >= desk["threshold"]
    columns = {"x": ["0 0", "0 1", "1 0", "1 1"], "φ1": phi1, "φ2": phi2, "f": f, "class": classes}
    return build_table("By hand", columns, classes != TARGETS)


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    network = {"hidden": knobs["hidden neurons"], "activation": "sigmoid"}
    return network | {"data": "not-xor", "lr": 0.1, "epochs": 400}


def run_checks() -> Iterator[nnlab.Check]:
    phi1 = nnlab.by_hand(HIDDEN_LAYER).forward(X)[:, 0]
    yield nnlab.Check.near("φ1", phi1, [0.622459, 0.377541, 0.377541, 0.182426])
    f = compute_output(X)
    yield nnlab.Check.near("f", f, [0.804885, 0.755081, 0.755081, 0.804885])
    yield nnlab.Check.near("classes at 0.77", f >= 0.77, TARGETS)
    yield nnlab.Check.near("classes at 0.5", f >= 0.5, [1, 1, 1, 1])
    desk = nnlab.Desk.trained(build_options({"hidden neurons": 6}))
    yield nnlab.Check.near("accuracy after training", desk.score("accuracy"), 1)


LESSON = nnlab.Lesson(
    name="not-xor",
    title="Not-XOR with a hidden layer",
    unit="Hidden layers",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("threshold", [0.5, 0.6, 0.7, *make_range(0.73, 0.85, 0.02), 0.9]),
        nnlab.Knob("hidden neurons", range(1, 9), 4),
    ],
    question=nnlab.Question(
        "With only one hidden sigmoid neuron, how many of the four corners can a network classify"
        " correctly, at best?",
        ["Two", "Three", "All four"],
        "Three",
        "One hidden neuron gives one straight decision boundary. It can isolate (0, 0) or (1, 1),"
        " but not both.",
        feedback={
            "Two": "A line can cut off one corner, which already gets three right.",
            "All four": (
                "The output only rises or only falls with that neuron's z, so the boundary is"
                " one line."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Find a threshold that classifies all four corners correctly.",
        lambda desk: ((compute_output(X) >= desk["threshold"]) == TARGETS).all(),
        {"threshold": 0.77},
    ),
    experiment=build_options,
    views=[plot_half_planes, build_output_table, "boundary", "units"],
    checks=run_checks,
    summary=(
        "A hidden layer maps the inputs to features in which the classes can be linearly "
        "separable. Not-XOR needs two hidden neurons."
    ),
    pytorch="torch.nn.Sequential with torch.nn.Linear and torch.nn.Sigmoid",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
