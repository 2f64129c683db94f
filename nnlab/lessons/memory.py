"""Long-term dependencies in vanilla and gated recurrent networks."""

from collections.abc import Iterator

import numpy as np

import nnlab

TEXT = """
A recurrent neural network (RNN) reads a sequence one element at a time. At each time step, its cell
combines the input x with its hidden state h, a vector that summarizes what came before. The vanilla
cell is:

    h ← tanh(W x + U h + b)

W weights the input and U the previous state, and h starts at 0. Unrolled, the RNN is a deep network
with a layer for each time step, all sharing one set of weights.

The task: read A, B, C or D, each equally likely, then a delay of other symbols, then predict the
first symbol. At a delay of 5:

    C x z w x y → C
"""
EXPLANATION = """
So 25% is the baseline: a cell that scores no better has not learned to keep the symbol.

Backpropagation through time runs the backward pass over the unrolled network. A vanilla cell
rewrites its whole state at every step, so over a long delay both the information and its gradient
tend to vanish. The plot shows the norm of the gradient with respect to each step's input, on a log
scale.

A gate is a learned sigmoid output g that controls how much of a signal passes. The gated recurrent
unit (GRU) mixes its state with a candidate c:

    h ← g h + (1 − g) c

With g near 1 the state is copied, as in a skip connection. After 100 steps, g = 0.99 keeps 37% of
it, and g = 0.5 keeps about 10⁻³⁰.

The long short-term memory (LSTM) has a second vector, the cell state, with three gates that control
what is kept, written and read.

Train, and press v: a neuron that holds its value is a long stripe.
"""
TERMS = {
    "recurrent neural network": (
        "A network that reads a sequence step by step, feeding its state back to itself (RNN)."
    ),
    "time step": "One position in a sequence.",
    "hidden state": "The vector that a recurrent network carries from one time step to the next.",
    "backpropagation through time": (
        "Backpropagation over a recurrent network that is unrolled over its time steps."
    ),
    "gate": "A learned factor between 0 and 1 that controls how much of a signal passes.",
    "GRU": "The gated recurrent unit, a cell whose gates mix its old state with a candidate.",
    "LSTM": (
        "The long short-term memory, a cell whose gates write, keep and read a separate cell state."
    ),
}
CELLS = {"vanilla RNN": "plain", "GRU": "gru", "LSTM": "lstm"}  # knob value → value of --cell


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    data = {"data": "recall", "window": knobs["delay"] + 1, "size": 1500}
    network = {"architecture": "recurrent", "cell": CELLS[knobs["cell"]], "hidden": 16}
    return data | network | {"epochs": 15}


def plot_input_gradients(desk: nnlab.Desk) -> nnlab.Figure:
    """Plot the norm of ∂L/∂x at each time step, below a diagram of the unrolled network."""
    network = desk.network
    x, y = desk.experiment.data.splits.validation.get_batch(slice(32))
    cell = network.layers[0]
    cell.needs_input_gradient = True
    try:
        gradient = network.backward(desk.experiment.model.loss(network.forward(x), y)[1])
    finally:
        cell.needs_input_gradient = False
    norms = np.linalg.norm(gradient.astype(float), axis=(0, 2))
    length = len(norms)
    diagram = nnlab.Words(
        f"h0 → h1 → h2 → … → h{length} → prediction\n"
        "     ↑    ↑        ↑\n"
        f"     x1   x2       x{length}"
    )
    series = nnlab.Series(np.arange(1, length + 1), norms, color=2)
    chart = nnlab.Chart([series], "step", log=True, title="Gradient norm at each time step")
    return nnlab.Stack([diagram, chart], title="The network, unrolled")


def run_checks() -> Iterator[nnlab.Check]:
    def compute_accuracy(cell: str) -> float:
        return nnlab.Desk.trained(build_options({"cell": cell, "delay": 100})).score("accuracy")

    yield nnlab.Check.below("vanilla RNN accuracy, delay 100", compute_accuracy("vanilla RNN"), 0.6)
    for cell in "GRU", "LSTM":
        yield nnlab.Check.above(f"{cell} accuracy, delay 100", compute_accuracy(cell), 0.95)


LESSON = nnlab.Lesson(
    name="memory",
    title="Memory in recurrent networks",
    unit="Sequences",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("delay", [2, 5, 10, 20, 50, 100], 10), nnlab.Knob("cell", list(CELLS))],
    question=nnlab.Question(
        "A cell that has forgotten the first symbol has an accuracy of about…",
        ["0%", "25%", "50%"],
        "25%",
        "Any guess that ignores the first symbol is correct one time in four.",
        feedback={
            "0%": "To be wrong every time, it would have to know the symbol.",
            "50%": "That is chance with two classes. This task has four.",
        },
    ),
    challenge=nnlab.Challenge(
        "Reach a validation accuracy above 95% at a delay of 100.",
        lambda desk: desk["delay"] == 100 and desk.score("accuracy") > 0.95,
        {"delay": 100, "cell": "GRU"},
    ),
    experiment=build_options,
    views=[plot_input_gradients, "states", "metric"],
    checks=run_checks,
    summary=(
        "An RNN carries a hidden state from step to step. Gates let a GRU or an LSTM preserve "
        "that state, and its gradient, over long delays."
    ),
    pytorch="torch.nn.RNN, torch.nn.GRU and torch.nn.LSTM",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
