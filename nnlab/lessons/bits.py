"""One-hot and binary encodings of the output."""

from collections.abc import Iterator
from functools import cache

import numpy as np

import nnlab
from nnlab.engine.evaluation import predict
from nnlab.engine.examples import Examples
from nnlab.engine.network import Network
from nnlab.engine.train_step import TrainStep
from nnlab.engine.trainer import Trainer
from nnlab.lessons.common import build_table

TEXT = """
One-hot encoding takes ten outputs for ten digits. Binary encoding writes the digit in base 2, and
takes only four:

    6 → 0 1 1 0

A network can be trained on either. Or an output layer, the last one, can convert ten outputs into
four by hand. Each bit's neuron sums the outputs of the digits that set that bit:

    bit = σ(weight × sum + bias)

The bits are worth 8, 4, 2 and 1, so the 8s bit sums the outputs for 8 and 9. The grid has a row for
each digit and a column for each bit. It shows the worst case: the correct digit's output may be
only 0.99, and the others as high as 0.01.
"""
EXPLANATION = """
"Is it a 7?" follows from the shape. "Is the 2s bit set?" groups 2, 3, 6 and 7, which share no
obvious stroke. The hidden layer has a harder task, although there are fewer outputs. Press v to
compare the two on 8 × 8 digits, with 15 hidden neurons each.

If you do need bits, classify first and convert afterward. For a bit that should be on, the sum is
about 1, and for one that should be off, about 0. With the initial weight of 4 and bias of 0, the 8s
bit gives:

    on:  σ(4 × 0.99) = 0.981
    off: σ(4 × 0.02) = 0.520

A large weight is not enough. With no bias, an off bit outputs at least σ(0) = 0.5. A negative bias
must put z = 0 between the two sums.
"""
TERMS = {
    "binary encoding": "Representing a class by the bits of its index.",
    "output layer": "The last layer of a network, which produces the prediction.",
}
BITS = (np.arange(10)[:, None] >> np.arange(3, -1, -1)) & 1  # (digit, bit)


def compute_bits(weight: float, bias: float) -> nnlab.Array:
    """Return the worst-case outputs (digit, bit): the lowest for a 1, and the highest for a 0."""
    layer = nnlab.by_hand((weight * BITS.T, bias, "sigmoid"))
    return np.where(BITS, layer.forward(0.99 * np.eye(10)), layer.forward(0.01 + 0.99 * np.eye(10)))


def plot_bits(desk: nnlab.Desk) -> nnlab.Figure:
    bits = compute_bits(desk["weight"], desk["bias"])
    caption = f"Lowest on: {bits[BITS == 1].min():.3f}. Highest off: {bits[BITS == 0].max():.3f}."
    title = "Each digit's four bits"
    return nnlab.Heat(bits, list("0123456789"), list("8421"), scale=1, title=title, caption=caption)


@cache
def compute_accuracies() -> tuple[float, float]:
    """Return the validation accuracy with ten outputs and with four, both on 15 hidden neurons."""
    options = {"hidden": 15, "activation": "sigmoid", "output": "sigmoid", "keep": "last"}
    desk = nnlab.Desk.trained(options)
    train, validation, _ = desk.experiment.data.splits
    loss = desk.experiment.model.loss
    layers = nnlab.Sequential(nnlab.Flatten(), nnlab.hidden_layers([15], "sigmoid"), nnlab.Dense(4))
    network = Network(layers, train.input_shape, nnlab.Init(np.random.default_rng(0)))
    examples = Examples(train.inputs, BITS[train.targets].astype(np.float32))
    train_step = TrainStep(network, loss, desk.session.trainer.train_step.optimizer)
    trainer = Trainer(train_step, examples, examples.sample(10), desk.experiment.config.training)
    list(trainer.train())
    predictions = (predict(network, loss, validation) > 0.5) @ [8, 4, 2, 1]
    return desk.score("accuracy"), float((predictions == validation.targets).mean())


def build_accuracy_table(desk: nnlab.Desk) -> nnlab.Figure:
    accuracies = [f"{accuracy:.1%}" for accuracy in compute_accuracies()]
    columns = {"outputs": ["ten (one-hot)", "four (binary)"], "accuracy": accuracies}
    return build_table("Validation accuracy", columns)


def is_solved(desk: nnlab.Desk) -> bool:
    bits = compute_bits(desk["weight"], desk["bias"])
    return bool(bits[BITS == 1].min() > 0.99 and bits[BITS == 0].max() < 0.02)


def run_checks() -> Iterator[nnlab.Check]:
    bits, without_bias = compute_bits(10, -5), compute_bits(10, 0)
    yield nnlab.Check.above("lowest bit that is on", bits[BITS == 1].min(), 0.99)
    yield nnlab.Check.below("highest bit that is off", bits[BITS == 0].max(), 0.02)
    yield nnlab.Check.above("lowest bit that is off, no bias", without_bias[BITS == 0].min(), 0.5)
    yield nnlab.Check.above("accuracy of ten outputs, against four", *compute_accuracies())


LESSON = nnlab.Lesson(
    name="bits",
    title="Ten outputs, or four?",
    unit="Training",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("weight", range(0, 21, 2), 4), nnlab.Knob("bias", range(-10, 1), 0)],
    question=nnlab.Question(
        "Two networks have the same hidden layer size and training. Which output encoding is more"
        " accurate?",
        ["One-hot, ten outputs", "Binary, four outputs", "No difference"],
        "One-hot, ten outputs",
        "Each one-hot output detects one shape. With bits, all four harder decisions must be "
        "right.",
        feedback={
            "Binary, four outputs": (
                "There are fewer outputs, but each must group digits that look different."
            ),
            "No difference": (
                "Both carry the same information, but they are not equally easy to learn."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Get every bit above 0.99 when on, and below 0.02 when off.",
        is_solved,
        {"weight": 10, "bias": -5},
    ),
    views=[plot_bits, build_accuracy_table],
    checks=run_checks,
    summary=(
        "The encoding of the targets changes how hard a task is. Use one output for each class, "
        "and convert afterward if you need another code."
    ),
    pytorch="torch.nn.functional.one_hot, and torch.argmax to decode it",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
