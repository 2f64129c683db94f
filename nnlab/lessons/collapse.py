"""A composition of affine layers is one affine layer."""

from collections.abc import Iterator

import numpy as np

import nnlab

TEXT = """
Why put an activation function between two layers? Replace it with the identity function, which
returns its input unchanged, and see.

A dense layer alone is an affine function: a matrix product plus a constant. Here are two, each with
one neuron:

    h = W¹x + b¹ = 2x + 3
    f = W²h + b² = 5h + 7

At x = 1, h is 5 and f is 32. The plot compares this pair with a single layer, whose weight and bias
you set:

    f = W x + b

If one layer can match the pair for every x, the second layer has added nothing.
"""
EXPLANATION = """
Substitute the first layer into the second:

    f = W²(W¹x + b¹) + b²
    W = W²W¹
    b = W²b¹ + b²

The same holds for matrices, and for any number of layers. A hundred affine layers collapse into
one, whose decision boundary is still a straight line.

A nonlinearity, an activation function that is not affine, prevents the collapse. The most common is
the rectified linear unit, or ReLU:

    ReLU(z) = max(0, z)

Set the activation to relu. The pair now bends where h = 0, and no choice of W and b matches it.
"""
TERMS = {
    "identity function": "The function that returns its input unchanged.",
    "affine function": "A linear function plus a constant, Wx + b.",
    "nonlinearity": "An activation function that is not affine.",
    "ReLU": "The rectified linear unit, the activation function max(0, z).",
}
X = np.linspace(-4, 2, 61)[:, None]


def apply_two_layers(activation: str, x: nnlab.Array = X) -> nnlab.Array:
    return nnlab.by_hand(([2], 3, activation), ([5], 7, "identity")).forward(x)[:, 0]


def apply_one_layer(knobs: nnlab.Knobs) -> nnlab.Array:
    return nnlab.by_hand(([knobs["W"]], knobs["b"], "identity")).forward(X)[:, 0]


def plot_outputs(desk: nnlab.Desk) -> nnlab.Figure:
    two = nnlab.Series(X[:, 0], apply_two_layers(desk["activation"]), "two layers", 2)
    one = nnlab.Series(X[:, 0], apply_one_layer(desk.knobs), "your layer", 3)
    return nnlab.Chart([two, one], "x", y_range=(-20, 45), title="Two layers and one")


def run_checks() -> Iterator[nnlab.Check]:
    output = apply_two_layers("identity", np.ones((1, 1)))[0]
    yield nnlab.Check.near("two layers at x = 1", output, 32)
    errors = apply_two_layers("identity") - apply_one_layer({"W": 10, "b": 5 * 3 + 3})
    yield nnlab.Check.near("error with b¹ instead of b²", errors.max(), 4)
    rng = np.random.default_rng(0)
    w1, b1, w2, b2, x = (rng.normal(size=shape) for shape in [(4, 3), (4,), (2, 4), (2,), (3, 3)])
    expected = nnlab.by_hand((w1, b1, "identity"), (w2, b2, "identity")).forward(x)
    collapsed = nnlab.by_hand((w2 @ w1, w2 @ b1 + b2, "identity")).forward(x)
    yield nnlab.Check.near("W = W²W¹, b = W²b¹ + b²", collapsed, expected)


LESSON = nnlab.Lesson(
    name="collapse",
    title="Why layers need an activation",
    unit="Hidden layers",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("W", range(16), 7),
        nnlab.Knob("b", range(31), 15),
        nnlab.Knob("activation", ["identity", "relu", "sigmoid"]),
    ],
    question=nnlab.Question(
        "What is the bias of the single layer that matches the pair?",
        ["b¹ + b²", "W²b¹ + b¹", "W²b¹ + b²"],
        "W²b¹ + b²",
        "b¹ goes through the second layer like any input, and that layer adds its own bias. Here "
        "it is 5 × 3 + 7.",
        feedback={
            "b¹ + b²": "b¹ is part of the second layer's input, so W² multiplies it.",
            "W²b¹ + b¹": (
                "The second layer adds its own bias. This would give 28 at x = 1, not 32."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "With the identity activation, set W and b so that your one layer matches the two.",
        lambda desk: np.allclose(apply_one_layer(desk.knobs), apply_two_layers(desk["activation"])),
        {"W": 10, "b": 22},
    ),
    views=[plot_outputs],
    checks=run_checks,
    summary=(
        "A composition of affine layers is one affine layer. Only a nonlinearity between them "
        "lets a network compute more."
    ),
    pytorch="torch.nn.ReLU, in place of torch.nn.Identity",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
