"""Exercise: softmax and the cross-entropy loss."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import create_classification_loss, draw_values

TEXT = """
Softmax turns the K logits z of one example into probabilities. The example's
cross-entropy loss is the negative logarithm of the probability of its class:

    p[k] = exp(z[k]) / sum(exp(z))
    loss = -log(p[label])

The gradient of that loss with respect to z is p, minus 1 at the label.

exp(1000) overflows. Subtracting a row's largest logit from the row leaves p
unchanged and prevents that. p[label] can still round to 0, so compute its
logarithm from the shifted logits.
"""


def softmax(logits: Array) -> Array:
    """Return the probabilities (N, K) of the logits. Each row sums to 1."""
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: Array = exponentials / exponentials.sum(axis=1, keepdims=True)
    return probabilities


def forward(logits: Array, labels: Array) -> Array:
    """Return each example's loss (N,).

    logits is (N, K), and labels (N,) holds the class indices.
    """
    losses: Array = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]
    return losses


def backward(logits: Array, labels: Array) -> Array:
    """Return dL/dlogits (N, K), where L is the mean of the N losses."""
    gradient = softmax(logits)
    gradient[np.arange(len(labels)), labels] -= 1
    return gradient / len(labels)


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    logits, labels = draw_values(rng, size, size + 1), rng.integers(size + 1, size=size)
    if size == 3:
        logits[0, labels[0] - 1] = 1000  # exp overflows, and p[label] underflows
    arguments = {"logits": logits, "labels": labels}
    return {"softmax": {"logits": logits}, "forward": arguments, "backward": arguments}


MISTAKES = (
    nnlab.Mistake(
        "exp overflows for a large logit. Subtract each row's maximum first.",
        {"softmax": lambda z: np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)},
    ),
    nnlab.Mistake(
        "Normalize each row separately: pass axis=1 and keepdims=True to max and sum.",
        {"softmax": lambda z: softmax(z.reshape(1, -1)).reshape(z.shape)},
    ),
    nnlab.Mistake(
        "p[label] rounds to 0. With shifted logits s, log(p[label]) = s[label] - log(sum(exp(s))).",
        {"forward": lambda z, labels: -np.log(softmax(z)[np.arange(len(z)), labels])},
    ),
    nnlab.Mistake(
        "Return one loss for each example, not their mean.",
        {"forward": lambda z, labels: forward(z, labels).mean()},
    ),
    nnlab.Mistake(
        "That is the gradient of the sum of the losses. The mean has a factor 1 / N.",
        {"backward": lambda z, labels: backward(z, labels) * len(z)},
    ),
    nnlab.Mistake(
        "The sign is reversed: a larger logit for the label lowers the loss.",
        {"backward": lambda z, labels: -backward(z, labels)},
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "softmax-cross-entropy",
        "Softmax, cross-entropy and their gradient",
        TEXT,
        (softmax, forward, backward),
        make_calls,
        MISTAKES,
        build_plugin=lambda module: [
            create_classification_loss("my-cross-entropy", "softmax", module)
        ],
        options={"loss": "my-cross-entropy", "data": "iris"},
    )
    return [exercise]
