"""Self-attention: each time step takes a weighted mean of values from the whole sequence."""

from functools import lru_cache

import numpy as np

from nnlab.engine.kernels.jit import nogil_kernel, vector_kernel
from nnlab.engine.kernels.matmul import (
    matmul,
    matmul_batches,
    matmul_transpose_a,
    matmul_transpose_b,
)
from nnlab.engine.kernels.memory import allocate_aligned, as_matrix
from nnlab.engine.kernels.parallel import ELEMENT_COST, map_rows
from nnlab.engine.kernels.scalar_math import ONE, exp, flush_denormal
from nnlab.engine.layers.base import Init, Layer, OnnxGraph, Parameter
from nnlab.engine.validation import (
    make_argument_error,
    validate_axes,
    validate_integer,
    validate_number,
)
from nnlab.errors import InputError
from nnlab.utils.arrays import Array, Shape

ROTARY_BASE = 10_000
MAX_ATTENTION_WEIGHTS = 2**23  # heads · T², for one example
MASKED_SCORE = np.float32(-np.inf)


@nogil_kernel
def softmax_forward(scores: Array, scratch: Array, scale: float, causal: bool) -> None:
    """A = softmax(scale · S) over the keys, in place. `scores` is (N·H, keys, queries).

    The queries are the last axis so that every inner loop is elementwise, and vectorizes.
    """
    maxima, totals = scratch[0, 0], scratch[0, 1]
    length = len(maxima)
    for head in range(len(scores)):
        for query in range(length):
            maxima[query], totals[query] = MASKED_SCORE, 0
        for key in range(length):
            row, first_query = scores[head, key], key if causal else 0
            for query in range(length):
                score = row[query] * scale if query >= first_query else MASKED_SCORE
                row[query] = score
                maxima[query] = score if score > maxima[query] else maxima[query]
        for key in range(length):
            row = scores[head, key]
            for query in range(length):
                row[query] = flush_denormal(exp(row[query] - maxima[query]))
                totals[query] += row[query]
        for query in range(length):
            totals[query] = ONE / totals[query]
        for key in range(length):
            row = scores[head, key]
            for query in range(length):
                row[query] *= totals[query]


@nogil_kernel
def softmax_backward(weights: Array, gradient: Array, scratch: Array, scale: float) -> None:
    """∂L/∂S = scale · A ⊙ (∂L/∂A − Σ_keys A ⊙ ∂L/∂A), which replaces ∂L/∂A in `gradient`."""
    means = scratch[0]
    length = len(means)
    for head in range(len(weights)):
        for query in range(length):
            means[query] = 0
        for key in range(length):
            a, da = weights[head, key], gradient[head, key]
            for query in range(length):
                means[query] += a[query] * da[query]
        for key in range(length):
            a, da = weights[head, key], gradient[head, key]
            for query in range(length):
                da[query] = flush_denormal(scale * a[query] * (da[query] - means[query]))


@vector_kernel
def _rotate_pairs(sequences: Array, scratch: Array, factors: Array) -> None:
    """(a, b) → (a cos − b sin, b cos + a sin), for the leading pairs of each time step.

    `factors` (3, T, width) multiplies a feature's left neighbor, itself and its right neighbor, so
    every access is contiguous. `scratch` is (N, T, width + 2), and zero at both ends.
    """
    length, width, copy = factors.shape[1], factors.shape[2], scratch[0]
    for n in range(len(sequences)):
        for t in range(length):
            for j in range(width):
                copy[t, j + 1] = sequences[n, t, j]
        for t in range(length):
            for j in range(width):
                neighbors = factors[0, t, j] * copy[t, j] + factors[2, t, j] * copy[t, j + 2]
                sequences[n, t, j] = factors[1, t, j] * copy[t, j + 1] + neighbors


@lru_cache(maxsize=8)
def compute_rotations(length: int, head_size: int) -> Array:
    """Return exp(i·t·θⱼ), shaped (T, d/2), where θⱼ = ROTARY_BASE^(−2j/d)."""
    frequencies = ROTARY_BASE ** (-np.arange(0, head_size, 2) / head_size)
    return np.exp(1j * np.outer(np.arange(length), frequencies))


class MultiHeadAttention(Layer):
    """Multi-head self-attention without biases, from (T, D) to (T, D).

    One projection gives the queries Q, keys K and values V of H heads, each of size d = D / H.
    A head computes O = A V, with A = softmax(Q Kᵀ / √d). A second projection mixes the heads.

    Args:
        heads: The number of heads H, which must divide D.
        causal: If True, step t attends only to the steps up to t.
        rotary: If True, each adjacent pair of features in Q and K is rotated by an angle
            proportional to t, so that scores depend on relative positions. d must be even.
        gain: A factor on the standard deviation of the initial output projection.

    Attributes:
        attention_weights: A for the latest `forward` call, shaped (N, H, queries, keys).
    """

    replayable = has_fixed_input_shape = True

    def __init__(
        self, heads: int, causal: bool = False, rotary: bool = False, gain: float = 1.0
    ) -> None:
        self.heads = validate_integer(self, "heads", heads)
        self.gain = validate_number(self, "gain", gain)
        for name, value in ("causal", causal), ("rotary", rotary):
            if not isinstance(value, bool):
                raise make_argument_error(self, name, "True or False", value)
        self.causal, self.rotary = causal, rotary

    @property
    def kind(self) -> str:
        return "attention"

    @property
    def is_causal(self) -> bool:  # type: ignore[override]
        """True if future steps are masked."""
        return self.causal

    def build(self, shape: Shape, init: Init) -> Shape:
        length, width = validate_axes(self, shape, "T", "D")
        if width % self.heads:
            raise make_argument_error(self, "heads", f"a divisor of the width {width}", self.heads)
        self.head_size = width // self.heads
        if self.rotary and self.head_size % 2:
            expected = "even for rotary positions"
            raise make_argument_error(self, "width / heads", expected, self.head_size)
        if self.heads * length**2 > MAX_ATTENTION_WEIGHTS:
            raise InputError(
                f"{self.heads} heads on {length:,} steps exceed {MAX_ATTENTION_WEIGHTS:,} "
                "attention weights per example. Use fewer heads or a shorter window."
            )
        self.qkv_weight = Parameter(init.weights((width, 3 * width), width).T)
        self.output_weight = Parameter(init.weights((width, width), width, self.gain).T)
        return shape

    def forward(self, x: Array) -> Array:
        batch_size, length, width = x.shape
        dtype = self.qkv_weight.value.dtype
        self.x = as_matrix(x, dtype)  # (N·T, D)
        self.qkv = allocate_aligned((len(self.x), 3 * width), dtype)
        matmul(self.x, self.qkv_weight.value.T, self.qkv)
        if self.rotary:
            self._rotate_queries_and_keys(self.qkv, compute_rotations(length, self.head_size))
        q, k, v = self._split_heads(self.qkv)

        scores = allocate_aligned((batch_size, self.heads, length, length), dtype)  # Sᵀ, then Aᵀ
        matmul_batches(k, q.mT, scores)
        heads = scores.reshape(-1, length, length)
        by_head = [heads, np.empty((len(heads), 2, length), dtype)]
        map_rows(softmax_forward, 3 * ELEMENT_COST * heads.size, by_head, self._scale, self.causal)
        self.attention_weights = scores.mT

        self.attended = allocate_aligned(self.x.shape, dtype)  # O, with the heads concatenated
        matmul_batches(self.attention_weights, v, self._split_heads(self.attended)[0])
        y = allocate_aligned(self.x.shape, dtype)
        matmul(self.attended, self.output_weight.value.T, y)
        return y.reshape(x.shape)

    def backward(self, upstream: Array) -> Array:
        """Both projections are differentiated as in `Dense`. Between them, with S = Q Kᵀ:

        ∂L/∂V = Aᵀ ∂L/∂O,  ∂L/∂A = ∂L/∂O Vᵀ,  ∂L/∂Q = ∂L/∂S K,  ∂L/∂K = (∂L/∂S)ᵀ Q.
        """
        length, dtype = self.input_shape[0], self.x.dtype
        delta = as_matrix(upstream, dtype)  # (N·T, D)
        matmul_transpose_a(self.attended, delta, self.output_weight.grad.T)
        d_attended = allocate_aligned(delta.shape, dtype)
        matmul_transpose_b(delta, self.output_weight.value.T, d_attended)

        d_qkv = allocate_aligned(self.qkv.shape, dtype)
        q, k, v = self._split_heads(self.qkv)
        dq, dk, dv = self._split_heads(d_qkv)
        (d_output,) = self._split_heads(d_attended)
        weights = self.attention_weights.mT  # Aᵀ
        d_scores = allocate_aligned(weights.shape, dtype)  # (∂L/∂A)ᵀ, then (∂L/∂S)ᵀ
        matmul_batches(weights, d_output, dv)
        matmul_batches(v, d_output.mT, d_scores)
        by_head = [array.reshape(-1, length, length) for array in (weights, d_scores)]
        by_head.append(np.empty((len(by_head[0]), length), dtype))
        map_rows(softmax_backward, ELEMENT_COST * weights.size, by_head, self._scale)
        matmul_batches(d_scores.mT, k, dq)
        matmul_batches(d_scores, q, dk)
        if self.rotary:  # the transpose of a rotation is its inverse
            self._rotate_queries_and_keys(d_qkv, compute_rotations(length, self.head_size).conj())

        matmul_transpose_a(self.x, d_qkv, self.qkv_weight.grad.T)
        downstream = allocate_aligned(self.x.shape, dtype)
        matmul_transpose_b(d_qkv, self.qkv_weight.value.T, downstream)
        return downstream.reshape(upstream.shape)

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        length, width = self.input_shape

        def project_heads(weight: Array) -> str:
            shape = [-1, length, self.heads, self.head_size]
            heads = graph.op("Reshape", graph.op("MatMul", x, weight.T), shape)
            return graph.op("Transpose", heads, perm=[0, 2, 1, 3])

        def rotate_pairs(heads: str) -> str:
            """(a, b) → (a cos − b sin, b cos + a sin)"""
            rotations = compute_rotations(length, self.head_size).repeat(2, axis=1)
            sines = rotations.imag * np.tile([-1, 1], self.head_size // 2)
            swapped = graph.op("Gather", heads, np.arange(self.head_size) ^ 1, axis=3)
            cosine_terms = graph.op("Mul", heads, rotations.real)
            return graph.op("Add", cosine_terms, graph.op("Mul", swapped, sines))

        q, k, v = map(project_heads, np.split(self.qkv_weight.value, 3))
        if self.rotary:
            q, k = rotate_pairs(q), rotate_pairs(k)
        scores = graph.op("MatMul", q, graph.op("Transpose", k, perm=[0, 1, 3, 2]))
        scores = graph.op("Mul", scores, self._scale)
        if self.causal:
            scores = graph.op("Add", scores, np.triu(np.full((length, length), MASKED_SCORE), 1))
        heads = graph.op("MatMul", graph.op("Softmax", scores, axis=-1), v)
        heads = graph.op("Transpose", heads, perm=[0, 2, 1, 3])
        attended = graph.op("Reshape", heads, [-1, length, width])
        return graph.op("MatMul", attended, self.output_weight.value.T)

    @property
    def _scale(self) -> float:
        """1 / √d, in the dtype of the weights so that kernels do not promote to float64."""
        scale: float = self.qkv_weight.value.dtype.type(self.head_size**-0.5)
        return scale

    def _split_heads(self, matrix: Array) -> Array:
        """Return a view (P, N, H, T, d) of the P projections in `matrix` (N·T, P·D)."""
        length, width = self.input_shape
        shape = -1, length, matrix.shape[1] // width, self.heads, self.head_size
        return matrix.reshape(shape).transpose(2, 0, 3, 1, 4)

    def _rotate_queries_and_keys(self, qkv: Array, rotations: Array) -> None:
        """Multiply each pair of features, as a complex number, by `rotations` (T, d/2) in place."""
        by_feature = np.tile(rotations.repeat(2, axis=1), 2 * self.heads)  # (T, 2D)
        length, width = by_feature.shape
        is_second = np.arange(width) % 2
        sines = by_feature.imag
        factors = np.array([sines * is_second, by_feature.real, sines * (is_second - 1)], qkv.dtype)
        sequences = qkv.reshape(-1, length, qkv.shape[1])
        scratch = np.zeros((len(sequences), length, width + 2), qkv.dtype)  # a thread uses one row
        map_rows(_rotate_pairs, ELEMENT_COST * qkv.size, [sequences, scratch], factors)
