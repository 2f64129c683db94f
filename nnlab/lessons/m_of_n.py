"""A threshold neuron as an "at least M of N" rule."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.lessons.common import build_table, make_binary_inputs, make_range

TEXT = """
Take a perceptron with N binary inputs, and set every weight to 1. Its weighted sum then counts the
inputs that are on:

    z = count + bias
    a = 1 if z > 0, else 0

It is now an M-of-N rule: it outputs 1 when at least M of its N inputs are on. AND is N of N, and OR
is 1 of N. The majority function requires more than half.

The table has one row for each count. Only the bias is left to determine M. With a bias of −0.5, a
count of 0 gives z = −0.5 and a count of 1 gives z = 0.5. That rule is OR.
"""
EXPLANATION = """
M inputs must raise z above zero, and M − 1 must not. The midpoint leaves equal room on both sides:

    bias = 0.5 − M

So a bias is a threshold with its sign reversed: the more negative it is, the more evidence the
neuron requires.

A weight of −1 counts an input that is off instead. Add 1 to the bias for each such weight. "Both
off" is 2 of 2 with two of them:

    bias = 0.5 − 2 + 2 = 0.5
    z    = −x1 − x2 + 0.5

Seen this way, a network is rules about rules. Not-XOR is "both on" or "both off": two 2-of-2 rules
under a 1-of-2 rule. Press v to see that network. A trained neuron is similar, but gives each input
its own weight.
"""
TERMS = {
    "M-of-N rule": "A Boolean function that is 1 when at least M of its N inputs are 1.",
    "majority function": (
        "The Boolean function that is 1 when more than half of its inputs are 1."
    ),
}
X = make_binary_inputs(2)
NOT_XOR_LAYERS = ([[1, 1], [-1, -1]], [-1.5, 0.5], "step"), ([1, 1], -0.5, "step")


def apply_rule(bias: float, x: nnlab.Array) -> nnlab.Array:
    return nnlab.by_hand((np.ones(x.shape[1]), bias, "step")).forward(x)[:, 0]


def compute_outputs_by_count(knobs: nnlab.Knobs) -> nnlab.Array:
    """Return the output with 0, 1, … N inputs on."""
    return apply_rule(knobs["bias"], np.tri(knobs["N"] + 1, knobs["N"], -1))


def build_rule_table(desk: nnlab.Desk) -> nnlab.Figure:
    counts = np.arange(desk["N"] + 1)
    outputs = compute_outputs_by_count(desk.knobs)
    columns = {"inputs on": counts, "z": counts + desk["bias"], "output": outputs}
    rule = f"At least {outputs.argmax()} of {desk['N']}." if outputs.any() else "It never fires."
    return build_table("Your rule", columns, caption=rule)


def plot_not_xor_network(desk: nnlab.Desk) -> nnlab.Figure:
    hidden = nnlab.by_hand(NOT_XOR_LAYERS[0]).forward(X)
    output = nnlab.by_hand(*NOT_XOR_LAYERS).forward(X)
    labels = [["x1", "x2"], ["both on", "both off"], ["either"]]
    weights = [np.atleast_2d(weight) for weight, *_ in NOT_XOR_LAYERS]
    diagram = nnlab.Wiring(labels, weights, ["", "2 of 2", "1 of 2"])
    header = [label for layer_labels in labels for label in layer_labels]
    columns = dict(zip(header, np.hstack([X, hidden, output]).T, strict=True))
    return nnlab.Stack([diagram, build_table("", columns)], title="Not-XOR as rules")


def run_checks() -> Iterator[nnlab.Check]:
    for n in range(1, 6):
        x = make_binary_inputs(n)
        errors = [(apply_rule(0.5 - m, x) != (x.sum(axis=1) >= m)).sum() for m in range(1, n + 1)]
        yield nnlab.Check.near(f"errors for each M of {n}", errors, [0] * n)
    outputs = nnlab.by_hand(*NOT_XOR_LAYERS).forward(X)[:, 0]
    yield nnlab.Check.near("not-xor from three rules", outputs, [1, 0, 0, 1])


LESSON = nnlab.Lesson(
    name="m-of-n",
    title="A neuron as an M-of-N rule",
    unit="Hidden layers",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("bias", make_range(-5.5, 0.5, 0.5), -0.5), nnlab.Knob("N", range(1, 6), 3)],
    question=nnlab.Question(
        "Which bias makes the rule 'at least 2'?",
        ["−2", "−1.5", "2"],
        "−1.5",
        "Two inputs give z = 0.5, and one gives z = −0.5.",
        feedback={
            "−2": "Two inputs then give z = 0, which outputs 0. That rule is 'at least 3'.",
            "2": "A positive bias makes z > 0 even when no input is on.",
        },
    ),
    challenge=nnlab.Challenge(
        "Make a majority vote of five inputs.",
        lambda desk: compute_outputs_by_count(desk.knobs).tolist() == [0, 0, 0, 1, 1, 1],
        {"N": 5, "bias": -2.5},
    ),
    views=[build_rule_table, plot_not_xor_network],
    checks=run_checks,
    summary=(
        "With weights of 1 and a bias of 0.5 − M, a perceptron tests whether at least M inputs "
        "are on. Layers combine such rules."
    ),
    pytorch="torch.nn.Linear, with its weight set by torch.nn.init.ones_",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
