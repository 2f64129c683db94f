"""Backpropagation, compared with finite differences."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.engine.gradcheck import compute_finite_difference
from nnlab.lessons.common import build_table
from nnlab.views.trace import build_trace
from nnlab.views.view import ViewRequest

TEXT = """
Gradient descent needs the derivative of the loss L for every weight. A finite difference estimates
one by moving the weight by h each way:

    (L(w + h) − L(w − h)) / (2h)

That takes two forward passes for each weight. Backpropagation computes all the derivatives in one
backward pass, from the output to the input. It uses the chain rule: the derivative of a composition
is the product of its parts' derivatives. For one neuron with z = w x + b and output a = σ(z):

    ∂L/∂w = ∂L/∂a × ∂a/∂z × ∂z/∂w

The table compares both methods for a network with 2 hidden neurons, on the example of XOR that the
row knob selects. Such a comparison is a gradient check.
"""
EXPLANATION = """
Let δ be ∂L/∂z for a layer's pre-activations. At this network's sigmoid output a, with L = ½ (a −
y)²:

    δ = (a − y) a (1 − a)

Before training, row 4 has y = 0 and a = 0.4471:

    δ = 0.4471 × 0.4471 × 0.5529
      = 0.1105

A dense layer with input x turns its δ into its own gradients, and into the δ of the layer before,
whose pre-activation is z:

    ∂L/∂W = δ xᵀ
    ∂L/∂b = δ
    δ before = (Wᵀδ) × σ′(z)

The transpose ᵀ swaps rows and columns, so each weight's gradient is its neuron's δ times its input.
The output's bias b² gets δ itself, in the table's last row.

Press v for the whole pass on the same example. Tab selects that pane, ↓ scrolls it, and tab returns
here.

Backpropagation has no h, and is exact up to rounding. The finite difference is the inexact column:
its truncation error, from measuring over a distance, grows with h². Its rounding error grows with
1/h. Use it to test gradients, not to train.
"""
TERMS = {
    "finite difference": (
        "An estimate of a derivative from a function's values at two nearby points."
    ),
    "backpropagation": (
        "The algorithm that computes all gradients by applying the chain rule from the output"
        " backward."
    ),
    "backward pass": "One run of backpropagation through a network.",
    "chain rule": "The derivative of a composition is the product of its parts' derivatives.",
    "gradient check": "A test that compares computed gradients with finite differences.",
}
NETWORK = {"hidden": 2, "activation": "sigmoid", "output": "sigmoid"}
OPTIONS = NETWORK | {"data": "xor", "loss": "quadratic"}
TRACE_WIDTH = 38  # fits the view pane of an 80-column terminal


def compute_gradients(desk: nnlab.Desk, row: int, h: float) -> tuple[list[str], nnlab.Array]:
    """Return the P parameter names, and the analytic and numerical gradients, shaped (2, P)."""
    w1, b1, w2, b2 = desk.network.state_dict().values()
    network = nnlab.by_hand((w1, b1, "sigmoid"), (w2, b2, "identity"))  # a float64 copy
    loss = desk.experiment.model.loss
    batch = desk.experiment.data.splits.train.get_batch(slice(row - 1, row))
    x, y = (array.astype(float) for array in batch)
    network.backward(loss(network.forward(x), y)[1])

    def compute_loss() -> float:
        return loss(network.forward(x), y)[0]

    names, gradients = [], []
    parameters = network.named_parameters.values()
    for symbol, parameter in zip(["W¹", "b¹", "W²", "b²"], parameters, strict=True):
        for index in np.ndindex(parameter.value.shape):
            names.append(f"{symbol}[{','.join(str(i + 1) for i in index)}]")
            numerical = compute_finite_difference(compute_loss, parameter.value, index, h)
            gradients.append((parameter.grad[index], numerical))
    return names, np.array(gradients).T


def compute_max_error(desk: nnlab.Desk) -> float:
    _, (analytic, numerical) = compute_gradients(desk, desk["row"], desk["h"])
    return float(abs(analytic - numerical).max())


def build_gradient_table(desk: nnlab.Desk) -> nnlab.Figure:
    names, (analytic, numerical) = compute_gradients(desk, desk["row"], desk["h"])
    columns = {"": np.array(names), "backprop": analytic, "numerical": numerical}
    caption = f"The largest difference is {compute_max_error(desk):.1e}."
    return build_table(f"∂L/∂w for training row {desk['row']}", columns, caption=caption)


def build_row_trace(desk: nnlab.Desk) -> nnlab.Figure:
    """Trace the example that the `row` knob selects. The built-in view has its own selection."""
    return build_trace(desk.experiment, ViewRequest(TRACE_WIDTH, selection_index=desk["row"] - 1))


def run_checks() -> Iterator[nnlab.Check]:
    _, (analytic, _) = compute_gradients(nnlab.Desk.from_options(OPTIONS), 4, 1e-5)
    yield nnlab.Check.near("the output's δ for row 4, untrained", analytic[-1], 0.1105, 1e-4)
    desk = nnlab.Desk.trained(OPTIONS | {"epochs": 3})
    for row in range(1, 5):
        _, (analytic, numerical) = compute_gradients(desk, row, 1e-5)
        yield nnlab.Check.near(f"row {row}, against finite differences", analytic, numerical, 1e-9)


LESSON = nnlab.Lesson(
    name="backprop",
    title="Backpropagation",
    unit="Training",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("h", [1e-14, 1e-11, 1e-8, 1e-5, 0.01, 0.1, 1.0], 1.0),
        nnlab.Knob("row", range(1, 5), 4),
    ],
    question=nnlab.Question(
        "As h shrinks from 1 to 1e-14, the difference between the two columns…",
        ["keeps falling", "falls, then grows", "stays the same"],
        "falls, then grows",
        "A large h averages the slope over a wide interval. A tiny one subtracts two nearly equal "
        "losses, which leaves mostly rounding error.",
        feedback={
            "keeps falling": (
                "It would with exact arithmetic, but these numbers have only about 16 digits."
            ),
            "stays the same": (
                "The finite difference is a slope over a width of 2h, so it depends on h."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Find an h for which the largest difference is below 1e-10.",
        lambda desk: compute_max_error(desk) < 1e-10,
        {"h": 1e-5},
    ),
    experiment=lambda _: OPTIONS,
    views=[build_gradient_table, build_row_trace],
    checks=run_checks,
    summary=(
        "Backpropagation applies the chain rule from the output backward, and gets every gradient"
        " in one pass. Check it against finite differences with a moderate h."
    ),
    pytorch="torch.Tensor.backward; torch.autograd.gradcheck",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
