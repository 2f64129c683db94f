"""Exercise: scaled dot-product attention with one head."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import CopyingProxy, create_classifier
from nnlab.exercises.mutation import derive_mistake

TEXT = """
Attention compares each query with every key, turns the scores into weights
with a softmax, and returns the weighted average of the values. Write both
passes of torch.nn.functional.scaled_dot_product_attention, without a mask.

Your functions then compute the self-attention of a digit classifier whose
tokens are rows of pixels. It has no skip connection, so all information passes
through your code.
"""


def attention_forward(q: Array, k: Array, v: Array) -> tuple[Array, Array]:
    """Return (y, weights).

    The queries q are (N, T, D), the keys k (N, S, D), the values v (N, S, E).

    scores[n] = q[n] @ k[n].T / sqrt(D), of shape (T, S)
    weights[n] = softmax of each row of scores[n], of shape (T, S)
    y[n] = weights[n] @ v[n], of shape (T, E)

    Scores may exceed 1000, where np.exp overflows.
    """
    scores = q @ k.mT / q.shape[-1] ** 0.5
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights = exponentials / exponentials.sum(axis=-1, keepdims=True)
    return weights @ v, weights


def attention_backward(
    upstream: Array, q: Array, k: Array, v: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Return (dL/dq, dL/dk, dL/dv), with the shapes of q, k and v.

    upstream = dL/dy (N, T, E), and weights (N, T, S) is the result of the
    forward pass. With g = dL/dweights, the gradient through the softmax of
    each row is

    dL/dscores = weights * (g - sum over the row of (g * weights))
    """
    g = upstream @ v.mT
    d_scores = weights * (g - (g * weights).sum(axis=-1, keepdims=True))
    d_products = d_scores / q.shape[-1] ** 0.5
    return d_products @ k, d_products.mT @ q, weights.mT @ upstream


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    batch_size, query_count, key_count = min(size, 2), size + 1, size + 2
    q = rng.standard_normal((batch_size, query_count, size + 3))
    k = rng.standard_normal((batch_size, key_count, size + 3))
    v = rng.standard_normal((batch_size, key_count, size))
    if size > 1:  # one query with a score of 2000, which overflows an unshifted softmax
        q[-1, -1] = 2000 * q.shape[-1] ** 0.5 * k[-1, 0] / (k[-1, 0] @ k[-1, 0])
    y, weights = attention_forward(q, k, v)
    shared = {"q": q, "k": k, "v": v}
    backward = {"upstream": rng.standard_normal(y.shape), **shared, "weights": weights}
    return {"attention_forward": shared, "attention_backward": backward}


def build_plugin(module: Any) -> list[Any]:
    module = CopyingProxy(module)

    class Attention(nnlab.Layer):
        """From concatenated queries, keys and values (T, 3D) to (T, D)."""

        def build(self, shape: tuple[int, ...], init: nnlab.Init) -> tuple[int, ...]:
            return shape[0], shape[1] // 3

        def forward(self, x: Array) -> Array:
            self.x = x
            y, self.attention_weights = module.attention_forward(*np.split(x, 3, axis=-1))
            return np.asarray(y, x.dtype)

        def backward(self, upstream: Array) -> Array:
            q, k, v = np.split(self.x, 3, axis=-1)
            gradients = module.attention_backward(upstream, q, k, v, self.attention_weights)
            return np.concatenate(gradients, axis=-1, dtype=upstream.dtype)

    class PositionEmbedding(nnlab.Layer):
        def build(self, shape: tuple[int, ...], init: nnlab.Init) -> tuple[int, ...]:
            self.table = nnlab.Parameter(init.weights(shape, 1))
            return shape

        def forward(self, x: Array) -> Array:
            return np.add(x, self.table.value)

        def backward(self, upstream: Array) -> Array:
            self.table.grad = upstream.sum(axis=0)
            return upstream

    def build_hidden_layers() -> list[nnlab.Layer]:
        tokens = nnlab.RowByRow(), nnlab.Dense(24), PositionEmbedding()
        return [*tokens, nnlab.Dense(3 * 24), Attention()]

    return [create_classifier("my-attention", build_hidden_layers, ("image",))]


MISTAKES = (
    derive_mistake(
        attention_forward,
        " / q.shape[-1] ** 0.5",
        "",
        "The scores are not scaled. Divide them by sqrt(D), the root of the key size.",
    ),
    derive_mistake(
        attention_forward,
        "scores - scores.max(axis=-1, keepdims=True)",
        "scores",
        "np.exp overflows. Subtract each row's maximum first; the softmax is unchanged.",
    ),
    derive_mistake(
        attention_forward,
        "exponentials / exponentials.sum(axis=-1, keepdims=True)",
        "np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))",
        "The softmax runs over the queries. Each query's weights sum to 1: use axis=-1.",
    ),
    derive_mistake(
        attention_backward,
        " / q.shape[-1] ** 0.5",
        "",
        "The scores were divided by sqrt(D), so divide dL/dq and dL/dk by it too.",
    ),
    derive_mistake(
        attention_backward,
        "(g - (g * weights).sum(axis=-1, keepdims=True))",
        "(1 - weights) * g",
        "This is only the diagonal of the softmax Jacobian. A score affects its whole row.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "attention",
        "Scaled dot-product attention",
        TEXT,
        (attention_forward, attention_backward),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"architecture": "my-attention", "data": "digits", "epochs": 12},
    )
    return [exercise]
