"""A perceptron as a NAND gate, and a half adder built from five of them."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.lessons.common import build_table, make_binary_inputs, make_range

TEXT = """
A NAND gate outputs 1 unless both of its inputs are 1. Its truth table lists the output for every
combination of inputs. The upper table compares it with your perceptron g, and highlights the rows
that differ:

    z = w1 x1 + w2 x2 + b
    g = 1 if z > 0, else 0

In a neural network, the outputs of some neurons are the inputs of others. The lower table wires
five copies of g into a half adder, a circuit that adds two bits:

    m     = g(x1, x2)
    carry = g(m, m)
    sum   = g(g(x1, m), g(x2, m))
"""
EXPLANATION = """
Each row of the truth table is one inequality:

    (0, 0): b > 0
    (1, 0): w1 + b > 0
    (0, 1): w2 + b > 0
    (1, 1): w1 + w2 + b ≤ 0

So both weights are negative. One alone must not cancel the bias, and the two together must.

Every Boolean function can be built from NAND gates, so a network of perceptrons can compute any of
them. The sum bit is XOR, which no single perceptron computes.

Setting weights by hand does not scale to thousands of neurons. Most of this course is about
learning them from data.
"""
TERMS = {
    "NAND gate": "A logic gate that outputs 1 unless both inputs are 1.",
    "truth table": "A Boolean function's output for every combination of inputs.",
    "neural network": "A set of neurons in which the outputs of some are the inputs of others.",
    "half adder": "A circuit that adds two bits, giving a sum bit and a carry bit.",
}
X1, X2 = make_binary_inputs(2).T
NAND, SUM, CARRY = [1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]


def evaluate_circuit(knobs: nnlab.Knobs) -> nnlab.Array:
    """Return the truth tables of the neuron, the sum bit and the carry bit, shaped (3, 4)."""
    neuron = nnlab.by_hand(([knobs["w1"], knobs["w2"]], knobs["b"], "step"))

    def apply_gate(left: nnlab.Array, right: nnlab.Array) -> nnlab.Array:
        return neuron.forward(np.column_stack([left, right]))[:, 0]

    m = apply_gate(X1, X2)
    return np.array([m, apply_gate(apply_gate(X1, m), apply_gate(X2, m)), apply_gate(m, m)])


def build_truth_tables(desk: nnlab.Desk) -> nnlab.Figure:
    output, sum_bit, carry = evaluate_circuit(desk.knobs)
    inputs = {"x1": X1, "x2": X2}
    gate = build_table("Your neuron", inputs | {"output": output, "NAND": NAND}, output != NAND)
    columns = inputs | {"carry": carry, "sum": sum_bit, "expected": ["0 0", "0 1", "0 1", "1 0"]}
    adder = build_table("Five copies as a half adder", columns, (sum_bit != SUM) | (carry != CARRY))
    return nnlab.Stack([gate, adder], title="Truth tables")


def run_checks() -> Iterator[nnlab.Check]:
    output, sum_bit, carry = evaluate_circuit({"w1": -2, "w2": -2, "b": 3})
    yield nnlab.Check.near("truth table", output, NAND)
    yield nnlab.Check.near("half adder's sum", sum_bit, SUM)
    yield nnlab.Check.near("half adder's carry", carry, CARRY)


LESSON = nnlab.Lesson(
    name="nand",
    title="From one gate to any circuit",
    unit="Neurons",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("w1", make_range(-4, 4, 1), 1),
        nnlab.Knob("w2", make_range(-4, 4, 1), 1),
        nnlab.Knob("b", make_range(-4, 4, 1), 0),
    ],
    question=nnlab.Question(
        "NAND must output 1 when both inputs are 0. What does that imply about the bias?",
        ["It is negative", "It is zero", "It is positive"],
        "It is positive",
        "With both inputs at 0, z is just b, and that must be above zero.",
        feedback={
            "It is negative": (
                "Then z < 0 at (0, 0) whatever the weights are, and the output is 0."
            ),
            "It is zero": "Then z = 0 at (0, 0), and a perceptron outputs 0 there.",
        },
    ),
    challenge=nnlab.Challenge(
        "Set the weights and the bias so that the neuron computes NAND. The adder then works.",
        lambda desk: (evaluate_circuit(desk.knobs) == [NAND, SUM, CARRY]).all(),
        {"w1": -2, "w2": -2, "b": 3},
    ),
    views=[build_truth_tables],
    checks=run_checks,
    summary=(
        "One perceptron can be a NAND gate, so a network of perceptrons can compute any Boolean "
        "function."
    ),
    pytorch="torch.nn.Module, which composes neurons into a network",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
