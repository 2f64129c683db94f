"""One saturated sigmoid neuron under the quadratic loss and under cross-entropy."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.engine.losses import Loss
from nnlab.engine.network import Network
from nnlab.engine.optimizers import sgd
from nnlab.lessons.common import build_table

TEXT = """
One sigmoid neuron has the input x = 1 and the target y = 0. Its logit z = wx + b is its value
before the output activation, and its output is a = σ(z).

The quadratic loss is half the squared error:

    L = (a − y)² / 2

The cross-entropy reads a as the probability of class 1. It is the negative logarithm of the
probability given to the correct class:

    L = −y ln a − (1−y) ln(1−a)

With y = 0, an output of 0.1 costs −ln 0.9 = 0.11, and an output of 0.9 costs −ln 0.1 = 2.3.

The plot shows the output during gradient descent. The knob w = b sets both initial parameters, so
it sets how wrong the neuron starts. Press v for the loss and its gradient.
"""
EXPLANATION = """
By the chain rule, the gradient of the quadratic loss contains the sigmoid's derivative:

    ∂L/∂w = (a − y) a (1 − a) x

The factor a(1 − a) is almost 0 when a is near 0 or 1. This is saturation: the activation is flat,
so a confidently wrong neuron barely learns.

The derivative of the logarithm in the cross-entropy cancels that factor:

    ∂L/∂w = (a − y) x

Now the gradient is proportional to the error. At w = b = 2 it is 0.982, against 0.017.

With several classes, softmax converts one logit for each class into probabilities. The loss is
still −ln of the correct class's probability, and each logit's gradient is still a − y. Set loss to
cross-entropy, and press v for the softmax table: its first logit is the neuron's initial one, and
the second class is correct.

PyTorch's cross-entropy losses take logits, not probabilities. They apply the activation themselves,
which avoids computing ln 0.
"""
STEP_COUNT = 100
LOSS_NAMES = ["quadratic", "cross-entropy"]
INPUT, TARGET = np.ones((1, 1)), np.zeros((1, 1))


def build_neuron(initial_value: float) -> Network:
    """Return the network z = wx + b, with w = b = `initial_value`. The loss applies the sigmoid."""
    return nnlab.by_hand(([initial_value], initial_value, "identity"))


def backpropagate_loss(neuron: Network, loss_name: str) -> tuple[float, float, float]:
    """Set `neuron.grads`, and return the output a, the loss L and ∂L/∂w."""
    loss, logits = Loss(loss_name, "sigmoid"), neuron.forward(INPUT)
    loss_value, upstream = loss(logits, TARGET)
    neuron.backward(upstream)
    return loss.activate_logits(logits).item(), loss_value, float(neuron.grads[0])


def train_neuron(knobs: nnlab.Knobs) -> list[float]:
    """Return the output before the first step and after each step."""
    neuron, outputs = build_neuron(knobs["w = b"]), []
    for step in range(1, STEP_COUNT + 2):
        outputs.append(backpropagate_loss(neuron, knobs["loss"])[0])
        sgd(neuron.values, neuron.grads, np.empty((0, 0)), knobs["η"], step)
    return outputs


def plot_output(desk: nnlab.Desk) -> nnlab.Figure:
    outputs = train_neuron(desk.knobs)
    series = nnlab.Series(np.arange(len(outputs)), outputs, color=2)
    title = f"Output: {outputs[0]:.3f} to {outputs[-1]:.3f}"
    return nnlab.Chart([series], "step", y_range=(0, 1), title=title)


def build_gradient_table(desk: nnlab.Desk) -> nnlab.Figure:
    values = backpropagate_loss(build_neuron(desk["w = b"]), desk["loss"])
    names = ["output a", "loss L", "∂L/∂w"]
    return build_table("Before the first step", {"quantity": names, "value": values})


def build_softmax_table(desk: nnlab.Desk) -> nnlab.Figure:
    logits = np.array([[build_neuron(desk["w = b"]).forward(INPUT).item(), 0.5, 0]])
    targets, loss = np.array([[0, 1, 0.0]]), Loss(desk["loss"], "softmax")
    loss_value, gradient = loss(logits, targets)
    probabilities = loss.activate_logits(logits)
    columns = {"logit": logits, "y": targets, "a": probabilities, "∂L/∂z": gradient}
    return build_table(f"Softmax: L = {loss_value:.3f}", columns, targets[0])


def run_checks() -> Iterator[nnlab.Check]:
    for loss_name, expected in zip(LOSS_NAMES, [0.01735, 0.98201], strict=True):
        gradient = backpropagate_loss(build_neuron(2), loss_name)[2]
        yield nnlab.Check.near(f"{loss_name} ∂L/∂w at w = b = 2", gradient, expected, 1e-5)
    gradients = [backpropagate_loss(build_neuron(w), "quadratic")[2] for w in (0.5, 1, 2, 3)]
    yield nnlab.Check.falling("quadratic ∂L/∂w as the error grows", gradients)
    logits, targets = np.array([[4, 0.5, 0]]), np.array([[0, 1, 0.0]])
    errors = np.exp(logits) / np.exp(logits).sum() - targets
    logit_gradient = Loss("cross-entropy", "softmax")(logits, targets)[1]
    yield nnlab.Check.near("softmax cross-entropy ∂L/∂z = a − y", logit_gradient, errors, 1e-5)


LESSON = nnlab.Lesson(
    name="cross-entropy",
    title="Cross-entropy and logits",
    unit="Training",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("w = b", [0.5, 1, 2, 3]),
        nnlab.Knob("loss", LOSS_NAMES),
        nnlab.Knob("η", [0.05, 0.15, 0.5, 1], 0.15),
    ],
    question=nnlab.Question(
        "Raise the initial output from 0.73 to 0.98, further from the target. What happens to the "
        "quadratic loss's gradient?",
        ["It grows", "It stays the same", "It shrinks"],
        "It shrinks",
        "It falls from 0.144 at w = b = 0.5 to 0.017 at w = b = 2.",
        {
            "It grows": "The error grows by a third, but σ′ is 11 times smaller.",
            "It stays the same": "It depends on the error and on σ′, and both change.",
        },
    ),
    challenge=nnlab.Challenge(
        f"Start at w = b = 3, and bring the output below 0.1 in {STEP_COUNT} steps.",
        lambda desk: desk["w = b"] == 3 and train_neuron(desk.knobs)[-1] < 0.1,
        {"w = b": 3, "loss": "cross-entropy"},
    ),
    summary="Under the quadratic loss, a saturated output learns slowly even when it is wrong. "
    "Under cross-entropy, a logit's gradient is the error a − y, so use it for classification.",
    pytorch="torch.nn.CrossEntropyLoss and torch.nn.BCEWithLogitsLoss",
    terms={
        "cross-entropy": "The loss −ln p, where p is the probability that the model gives to the "
        "correct class.",
        "logit": "The value of an output neuron before the sigmoid or softmax.",
        "saturation": "The state of a neuron whose activation function is almost flat at its "
        "input, so that little gradient passes through it.",
    },
    views=[plot_output, build_gradient_table, build_softmax_table],
    checks=run_checks,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
