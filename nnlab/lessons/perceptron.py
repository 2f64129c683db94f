"""The perceptron and its learning rule."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.lessons.common import build_gate_chart, make_binary_inputs, make_range

TEXT = """
A neuron turns several inputs into one output. It multiplies each input x by a weight w, sums the
products, and adds a constant b, the bias:

    z = w1 x1 + w2 x2 + b

A perceptron is a neuron whose output a is binary:

    a = 1 if z > 0, else 0

The plot shows the four binary inputs, colored by their target y, the correct output. The background
is colored by the neuron's output a. The line where it changes is the decision boundary.
"""
EXPLANATION = """
The weights rotate the decision boundary, and the bias shifts it: the larger b is, the more inputs
give 1. Try the knobs.

Training sets the weights from examples instead. After each wrong output, the perceptron learning
rule is:

    w ← w + η (y − a) x
    b ← b + η (y − a)

The learning rate η scales each update. Press v to see a second neuron, which ignores the knobs w1,
w2 and b, and space to train it. Press v again for its accuracy, the fraction of examples classified
correctly.

The rule converges if the data is linearly separable, that is, if one straight line can divide the
two classes. AND, OR and NAND are. Set data to xor and train: no such line exists, so the weights
never converge.
"""
TERMS = {
    "neuron": "A unit that computes one output from a weighted sum of its inputs plus a bias.",
    "weight": "A learned number that multiplies one input of a neuron.",
    "bias": "A learned constant that is added to a neuron's weighted sum.",
    "perceptron": "A neuron with a binary output, set by the sign of its weighted sum plus bias.",
    "target": "The correct output for an example.",
    "decision boundary": "The set of inputs at which the predicted class changes.",
    "training": "Adjusting weights and biases so that the outputs approach the targets.",
    "learning rate": "The factor η that scales each update of the weights.",
    "accuracy": "The fraction of examples that are classified correctly.",
    "linearly separable": "Having classes that one line, or hyperplane, divides without error.",
}
X = make_binary_inputs(2)
GATES = {"and": [0, 0, 0, 1], "or": [0, 1, 1, 1], "nand": [1, 1, 1, 0], "xor": [0, 1, 1, 0]}


def apply_neuron(desk: nnlab.Desk, x: nnlab.Array) -> nnlab.Array:
    return nnlab.by_hand(([desk["w1"], desk["w2"]], desk["b"], "step")).forward(x)[:, 0]


def plot_neuron(desk: nnlab.Desk) -> nnlab.Figure:
    targets = GATES[desk["data"]]
    correct_count = (apply_neuron(desk, X) == targets).sum()
    chart = build_gate_chart(lambda x: apply_neuron(desk, x), targets)
    chart.title = "Your neuron"
    chart.caption = f"{correct_count} of 4 outputs match their target."
    return chart


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    return {"architecture": "perceptron", "data": knobs["data"], "epochs": 50, "keep": "last"}


def run_checks() -> Iterator[nnlab.Check]:
    output = nnlab.by_hand(([1, 1], -2, "step")).forward(np.ones((1, 2)))
    yield nnlab.Check.near("output at w·x + b = 0", output[0, 0], 0)
    for gate in "and", "or", "nand":
        desk = nnlab.Desk.trained(build_options({"data": gate}))
        yield nnlab.Check.near(f"converges on {gate}", desk.score("accuracy"), 1)
    history = nnlab.Desk.trained(build_options({"data": "xor"})).history
    best_accuracy = max(record["validation_accuracy"] for record in history)
    yield nnlab.Check.below("best accuracy on xor", best_accuracy, 1)


LESSON = nnlab.Lesson(
    name="perceptron",
    title="One neuron: weights and a bias",
    unit="Neurons",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("w1", make_range(-3, 3, 0.5), 1),
        nnlab.Knob("w2", make_range(-3, 3, 0.5), -0.5),
        nnlab.Knob("b", make_range(-3, 3, 0.5), 0),
        nnlab.Knob("data", list(GATES)),
    ],
    question=nnlab.Question(
        "With w1 = w2 = 1 and b = −2, what does the neuron output for the input (1, 1)?",
        ["0", "0.5", "1"],
        "0",
        "z = 1 + 1 − 2 = 0, and the output is 1 only above zero.",
        feedback={
            "0.5": "A perceptron outputs only 0 or 1, even on its decision boundary.",
            "1": "That needs z > 0, and the bias cancels the weighted sum exactly.",
        },
    ),
    challenge=nnlab.Challenge(
        "Set w1, w2 and b by hand so that the neuron computes AND: 1 only for the input (1, 1). "
        'To see it, set data to "and", and press v until the plot is "Your neuron".',
        lambda desk: (apply_neuron(desk, X) == GATES["and"]).all(),
        {"w1": 1, "w2": 1, "b": -1.5},
    ),
    experiment=build_options,
    views=[plot_neuron, "boundary", "metric"],
    checks=run_checks,
    summary=(
        "A neuron computes a weighted sum plus a bias. A perceptron compares it with zero, so its"
        " decision boundary is a straight line."
    ),
    pytorch="torch.nn.Linear, then torch.heaviside",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
