"""Exercise: the multiclass hinge loss."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import create_classification_loss, draw_values

TEXT = """
The hinge loss requires the logit of an example's class to exceed every other
logit by a margin of 1. For one example with logits z:

    loss = sum over k != label of max(0, z[k] - z[label] + 1)

A term that is positive violates the margin. It adds 1 to the gradient at z[k],
and -1 to the gradient at z[label]. The other terms add nothing.
"""


def forward(logits: Array, labels: Array) -> Array:
    """Return each example's loss (N,).

    logits is (N, K), and labels (N,) holds the class indices.
    """
    rows = np.arange(len(labels))
    terms = np.maximum(0, logits - logits[rows, labels, None] + 1)
    terms[rows, labels] = 0
    losses: Array = terms.sum(axis=1)
    return losses


def backward(logits: Array, labels: Array) -> Array:
    """Return dL/dlogits (N, K), where L is the mean of the N losses."""
    rows = np.arange(len(labels))
    gradient: Array = (logits - logits[rows, labels, None] + 1 > 0).astype(logits.dtype)
    gradient[rows, labels] -= gradient.sum(axis=1)  # cancels the label's own term, too
    return gradient / len(labels)


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    logits, labels = draw_values(rng, size, size + 1), rng.integers(size + 1, size=size)
    logits[np.arange(size), labels] += 0.05  # no term is 0, where the gradient is undefined
    arguments = {"logits": logits, "labels": labels}
    return {"forward": arguments, "backward": arguments}


MISTAKES = (
    nnlab.Mistake(
        "Each loss is too large by 1. Leave the term k = label out of the sum.",
        {"forward": lambda z, labels: forward(z, labels) + 1},
    ),
    nnlab.Mistake(
        "The difference is reversed: the loss grows with z[k] and falls with z[label].",
        {"forward": lambda z, labels: forward(-z, labels)},
    ),
    nnlab.Mistake(
        "That is the gradient of the sum of the losses. The mean has a factor 1 / N.",
        {"backward": lambda z, labels: backward(z, labels) * len(z)},
    ),
    nnlab.Mistake(
        "z[label] occurs in every term, so it receives -1 for each violation.",
        {"backward": lambda z, labels: np.maximum(backward(z, labels), 0)},
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "hinge",
        "The multiclass hinge loss of an SVM",
        TEXT,
        (forward, backward),
        make_calls,
        MISTAKES,
        build_plugin=lambda module: [create_classification_loss("my-hinge", "step", module)],
        options={"loss": "my-hinge", "data": "iris"},
    )
    return [exercise]
