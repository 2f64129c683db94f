"""Vanishing gradients in deep networks, with ReLU and skip connections as remedies."""

from collections.abc import Iterator

import nnlab
from nnlab.models.inspection import LayerStatistics

TEXT = """
Backpropagation carries the error δ, the gradient of the loss with respect to a layer's
pre-activations z, from the output toward the input. At each layer it multiplies δ by the weights,
and by the derivative of the activation function:

    δ ← (Wᵀδ) × σ′(z)
    σ′(z) = σ(z) (1 − σ(z))

A layer's gradient norm is the length of its gradient vector. It determines how far a gradient
descent step moves that layer's weights.

This network classifies 8 × 8 digits with hidden layers of 30 neurons. The table's gradient column
is each layer's gradient norm, and dense1 is the layer nearest the input. The depth knob adds
layers.
"""
EXPLANATION = """
Unless the weights compensate, the gradient shrinks exponentially with depth, and the early layers
barely learn. This is the vanishing gradient problem. At depth 4, each layer here has about a fifth
of the next one's gradient norm before training. Nielsen measured 0.003, 0.017, 0.070 and 0.285 over
four hidden layers. Factors above 1 cause the opposite, an exploding gradient.

A ReLU's derivative is 1 wherever it is active, so it does not shrink the gradient there. The
weights still scale it.

A skip connection adds a block's input to its output, where F is the block's layers:

    y     = x + F(x)
    ∂y/∂x = 1 + F′(x)

The 1 is a path on which nothing scales the gradient. A residual network is a stack of such blocks.
Here each has two dense layers with a ReLU between them, and first rescales its input to mean 0 and
variance 1.

Train all three kinds at depth 30.
"""
TERMS = {
    "gradient norm": "The Euclidean length of a gradient vector.",
    "vanishing gradient": "A gradient that shrinks as it is propagated back through many layers.",
    "exploding gradient": "A gradient that grows as it is propagated back through many layers.",
    "skip connection": "A path that adds a block's input to its output.",
    "residual network": "A network built from blocks with skip connections.",
}


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    options = {"data": "digits", "epochs": 10, "lr": 0.003, "dropout": 0}
    if knobs["network"] == "residual":
        return options | {"architecture": "residual", "blocks": knobs["depth"] // 2, "width": 30}
    widths = (30,) * knobs["depth"]
    return options | {"architecture": "deep", "hidden": widths, "activation": knobs["network"]}


def run_checks() -> Iterator[nnlab.Check]:
    desk = nnlab.Desk.from_options(build_options({"network": "sigmoid", "depth": 4}))
    train = desk.experiment.data.splits.train
    statistics = LayerStatistics.from_model(desk.experiment.model, train)
    *hidden_norms, _ = statistics.gradient_norms.values()
    yield nnlab.Check.falling("gradient norm, last hidden layer to first", hidden_norms[::-1])
    sigmoid = nnlab.Desk.trained(build_options({"network": "sigmoid", "depth": 30}))
    yield nnlab.Check.below("accuracy of 30 sigmoid layers", sigmoid.score("accuracy"), 0.3)
    residual = nnlab.Desk.trained(build_options({"network": "residual", "depth": 30}))
    yield nnlab.Check.above("accuracy of 30 residual layers", residual.score("accuracy"), 0.9)


LESSON = nnlab.Lesson(
    name="vanishing",
    title="Gradients in deep networks",
    unit="Deep networks",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("depth", [2, 4, 8, 16, 30], 4),
        nnlab.Knob("network", ["sigmoid", "relu", "residual"]),
    ],
    question=nnlab.Question(
        "The gradient passes back through 10 sigmoids. Their derivatives together multiply it by "
        "at most about…",
        ["1/4", "1/40", "1/1,000", "1/1,000,000"],
        "1/1,000,000",
        "σ′ is at most 1/4, and 4¹⁰ = 1,048,576.",
        feedback={
            "1/4": "That is the bound for one sigmoid. Each of the ten contributes a factor.",
            "1/40": (
                "The chain rule multiplies the factors, so the bound is 1/4 to the power of 10."
            ),
            "1/1,000": "That uses σ(0) = 1/2. The derivative there is 1/2 × 1/2 = 1/4.",
        },
    ),
    challenge=nnlab.Challenge(
        "Train a network 30 layers deep to a validation accuracy above 93%.",
        lambda desk: desk["depth"] == 30 and desk.score("accuracy") > 0.93,
        {"depth": 30, "network": "residual"},
    ),
    experiment=build_options,
    views=["health", "metric", "layers"],
    checks=run_checks,
    summary=(
        "A gradient is a product with factors from every later layer, so it can vanish or "
        "explode. ReLUs and skip connections keep deep networks trainable."
    ),
    pytorch="torch.nn.ReLU; a skip connection is x + block(x) in torch.nn.Module.forward",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
