"""The forward pass of a network with one hidden layer."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.engine.losses import Loss
from nnlab.lessons.common import build_table, make_range
from nnlab.models.inspection import compute_layer_outputs

TEXT = """
The forward pass computes a network's output from its input, layer by layer. In a dense layer, every
neuron has a weight for every input, and a bias. A stack of them is a multilayer perceptron (MLP).

This one has 3 inputs, 4 hidden neurons and one output. The superscripts number the layers, and are
not powers:

    z = W¹x + b¹
    φ = σ(z)
    f = W²φ + b²

The matrix W¹ has a row for each neuron and a column for each input. Each element of W¹x is one row
times x: multiply them element by element, and sum. A parameter is any single number that training
adjusts.
"""
EXPLANATION = """
A dense layer with D inputs and J neurons has J × D weights and J biases:

    hidden: 4 × 3 + 4 = 16
    output: 1 × 4 + 1 = 5

Set x to (1, 0, −1), and follow the table's second neuron. Its row of W¹ is (0, 2, −1), and its bias
is −1:

    z = 0×1 + 2×0 + (−1)×(−1) − 1
      = 0
    φ = σ(0) = 0.5

The head is the function that turns f into a prediction. Regression uses f itself. Classification
predicts a class: with two classes, σ(f) is the probability of class 1. With more, there is one f
for each class, and the softmax turns them into probabilities that sum to 1:

    p_k = exp(f_k) / Σ exp(f_j)

This network has one f, so for the softmax head the view adds two constant scores, 0 and 1. With f =
0, that would give:

    exp: 1, 1, 2.72 (sum 4.72)
    p:   0.21, 0.21, 0.58
"""
TERMS = {
    "forward pass": "The computation of a network's output from its input, layer by layer.",
    "dense layer": (
        "A layer in which every neuron has a weight for every input; also called fully connected."
    ),
    "multilayer perceptron": (
        "A stack of dense layers with activation functions between them (MLP)."
    ),
    "parameter": "A number that training adjusts, such as a weight or a bias.",
    "classification": "Predicting which of several classes an input belongs to.",
    "softmax": "The function that turns scores into positive probabilities that sum to 1.",
}
W1, B1 = np.array([[1, -1, 0], [0, 2, -1], [-1, 0, 1], [1, 1, 1]]), np.array([0, -1, 1, -2])
W2, B2 = np.array([2, -1, 1, -2]), 0.5


def run_forward_pass(knobs: nnlab.Knobs) -> dict[str, nnlab.Array]:
    """Return the output of each layer, by name, for the input that the knobs set."""
    network = nnlab.by_hand((W1, B1, "sigmoid"), (W2, B2, "identity"))
    x = np.array([[knobs["x1"], knobs["x2"], knobs["x3"]]], float)
    return compute_layer_outputs(network, x)


def build_forward_tables(desk: nnlab.Desk) -> nnlab.Figure:
    z, phi, f, _ = run_forward_pass(desk.knobs).values()
    head = desk["head"]
    logits, arguments = f, "f"
    if head == "softmax":  # it needs several logits, so two constant ones are added
        logits, arguments = np.append(f, [[0, 1]], axis=1), "f, 0, 1"
    prediction = Loss("quadratic", head).activate_logits(logits)[0].round(4)
    sum_line = f"f = {phi[0] @ W2:.4f} + {B2} = {f.item():.4f}"
    head_line = f"{head}({arguments}) = {', '.join(map(str, prediction))}"
    rows = [" ".join(f"{weight:2}" for weight in row) for row in W1]
    hidden = build_table("φ = σ(W¹x + b¹)", {"row of W¹": rows, "b¹": B1, "z": z, "φ": phi})
    output = build_table("f = W²φ + b²", {"W²": W2, "φ": phi, "product": W2 * phi})
    return nnlab.Stack([hidden, output, nnlab.Words(f"{sum_line}\n{head_line}")], title="Forward")


def run_checks() -> Iterator[nnlab.Check]:
    options = {"data": "line", "features": "poly:3", "hidden": 4, "activation": "sigmoid"}
    network = nnlab.Desk.from_options(options).network
    yield nnlab.Check.near("parameters", network.parameter_count, 21)
    yield nnlab.Check.near("shape of W¹", network.state_dict()["dense1.weight"].shape, (4, 3))
    output = run_forward_pass({"x1": 1, "x2": 0, "x3": -1})["dense2"].item()
    expected = W2 @ (1 / (1 + np.exp(-(W1 @ [1, 0, -1] + B1)))) + B2
    yield nnlab.Check.near("f at (1, 0, −1)", output, expected)


LESSON = nnlab.Lesson(
    name="forward",
    title="The forward pass, number by number",
    unit="Hidden layers",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        *(nnlab.Knob(name, make_range(-3, 3, 1), 0) for name in ("x1", "x2", "x3")),
        nnlab.Knob("head", ["identity", "sigmoid", "softmax"]),
    ],
    question=nnlab.Question(
        "How many parameters does this network have?",
        ["12", "16", "21", "24"],
        "21",
        "W¹ has 4 × 3, b¹ has 4, W² has 4, and b² is one more.",
        feedback={
            "12": "That counts only W¹. The output weights and the biases are trained too.",
            "16": "That omits either the five biases or the last layer.",
            "24": "The three inputs are data, so training does not adjust them.",
        },
    ),
    challenge=nnlab.Challenge(
        "Find an input that makes f larger than 3. The signs in W² say which neurons to activate.",
        lambda desk: run_forward_pass(desk.knobs)["dense2"].item() > 3,
        {"x1": 0, "x2": -3, "x3": 1},
    ),
    views=[build_forward_tables],
    checks=run_checks,
    summary=(
        "A forward pass alternates dense layers, Wx + b, with activation functions. A dense layer"
        " with D inputs and J neurons has J × (D + 1) parameters."
    ),
    pytorch="torch.nn.Sequential of torch.nn.Linear layers; torch.softmax",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
