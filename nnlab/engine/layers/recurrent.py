"""Recurrent layers and backpropagation through time.

A cell kernel computes one step. It takes `z` = W xₜ + b and `uh` = U hₜ₋₁, both (N, gates, units),
and the states (N, units) before the step, `h_in` and `c_in`, and after it, `h` and `c`. A gated
cell overwrites z with its gates.
Backward, `dh` is ∂L/∂hₜ, `carry` is the gradient that bypasses U, and `dz` and `duh` are outputs.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from nnlab.engine.kernels.jit import call_and_record, vector_kernel
from nnlab.engine.kernels.matmul import matmul, matmul_transpose_a, matmul_transpose_b, sum_rows
from nnlab.engine.kernels.memory import allocate_aligned, allocate_like, as_contiguous, as_matrix
from nnlab.engine.kernels.parallel import ELEMENT_COST, map_rows
from nnlab.engine.kernels.scalar_math import ONE, flush_denormal, sigmoid, tanh
from nnlab.engine.layers.base import Init, Layer, OnnxGraph, Parameter
from nnlab.engine.validation import (
    make_shape_error,
    validate_axes,
    validate_integer,
    validate_shape,
)
from nnlab.utils.arrays import Array, Shape

PROJECTION_ROWS = 128  # rows of W x computed at once; more would be evicted from the cache


class Recurrent(Layer):
    """hₜ = cell(W xₜ + b, U hₜ₋₁), from h₀ = 0. A sequence (T, F) becomes (T, units).

    Memory is time-major, so that the batch of each step is contiguous.
    """

    loops = replayable = is_causal = True
    gate_count: ClassVar[int]  # pre-activations for each unit
    cell_forward: ClassVar[Callable[..., None]]
    cell_backward: ClassVar[Callable[..., None]]
    has_reset_gate: ClassVar[bool] = False  # if so, U h and W x have different gradients
    onnx_operator: ClassVar[str]
    onnx_gate_order: ClassVar[tuple[int, ...]]  # the index in W of each of ONNX's gates

    def __init__(self, units: int) -> None:
        self.units = validate_integer(self, "units", units)

    def build(self, shape: Shape, init: Init) -> Shape:
        step_count, fan_in = validate_axes(self, shape, "T", "F")
        width = self.gate_count * self.units
        self.input_weight = Parameter(init.weights((fan_in, width), fan_in).T)  # W
        self.loop_weight = Parameter(init.weights((self.units, width), self.units, 0.7).T)  # U
        self.bias = Parameter(init.biases((width,)))
        return step_count, self.units

    def forward(self, x: Array) -> Array:
        w, u, b = self.input_weight.value.T, self.loop_weight.value.T, self.bias.value
        if x.shape[2:] != w.shape[:1] or not x.size:
            raise make_shape_error(self, "x", f"(N ≥ 1, T ≥ 1, {len(w)})", x)
        batch_size, step_count, _ = x.shape
        self.x = as_matrix(x.swapaxes(0, 1), b.dtype)  # (T·N, F)
        self.z = allocate_aligned((step_count, batch_size, len(b)), b.dtype)
        self.h, self.c = allocate_aligned((2, step_count + 1, batch_size, self.units), b.dtype)
        self.h[0] = self.c[0] = 0
        uh = allocate_like(self.z[0])
        z_by_gate, uh_by_gate = self._split_gates(self.z), self._split_gates(uh)
        lookahead = max(PROJECTION_ROWS // batch_size, 1)
        for t in range(step_count):
            if t % lookahead == 0:  # W xₜ does not depend on h, so several steps share a product
                rows = slice(t * batch_size, (t + lookahead) * batch_size)
                matmul(self.x[rows], w, as_matrix(self.z)[rows], b, self._may_be_sparse)
            matmul(self.h[t], u, uh)
            states = self.h[t], self.c[t], self.h[t + 1], self.c[t + 1]
            map_rows(
                self.cell_forward, 2 * ELEMENT_COST * uh.size, [z_by_gate[t], uh_by_gate, *states]
            )
        y: Array = self.h[1:].swapaxes(0, 1)
        return y

    def advance_state(self, x: Array, state: Array | None) -> Array:
        """Return the state (2, N, units), which holds h and c, after one time step `x` (N, F).

        `state` is the previous result, or None before the first step. This is for inference only.
        """
        w, u, b = self.input_weight.value.T, self.loop_weight.value.T, self.bias.value
        states = allocate_aligned((2, 2, len(x), self.units), b.dtype)  # h and c, before and after
        states.fill(0)
        if state is not None:
            states[:, 0] = state
        h, c = states
        z, uh = x.astype(b.dtype) @ w + b, h[0] @ u
        self.cell_forward(self._split_gates(z), self._split_gates(uh), h[0], c[0], h[1], c[1])
        return states[:, 1]

    def backward(self, upstream: Array) -> Array:
        """hₜ affects the loss directly and through the next step, so the two gradients add.

        Every step uses the same W, U and b, so their gradients are sums over time.
        """
        step_count, batch_size, _ = self.z.shape
        validate_shape(self, "upstream", upstream, (batch_size, step_count, self.units))
        u = as_contiguous(self.loop_weight.value)
        dz = allocate_like(self.z)
        duh = allocate_like(dz) if self.has_reset_gate else dz
        dh, carry = state_grads = allocate_aligned((2, batch_size, self.units), dz.dtype)
        call_and_record(state_grads.fill, 0)
        gates, dz_by_gate, duh_by_gate = map(self._split_gates, (self.z, dz, duh))
        h, c = self.h, self.c
        for t in reversed(range(step_count)):
            call_and_record(np.add, dh, upstream[:, t], dh)
            cache = gates[t], h[t], c[t], h[t + 1], c[t + 1]
            by_row = [*cache, dh, carry, dz_by_gate[t], duh_by_gate[t]]
            map_rows(self.cell_backward, 2 * ELEMENT_COST * dz[t].size, by_row)
            if t > 0:
                matmul(duh[t], u, dh)
        matmul_transpose_a(as_matrix(h[:-1]), as_matrix(duh), self.loop_weight.grad.T)
        matmul_transpose_a(self.x, as_matrix(dz), self.input_weight.grad.T, self._may_be_sparse)
        sum_rows(as_matrix(dz), self.bias.grad)
        if not self.needs_input_gradient:
            return upstream
        downstream = allocate_like(self.x)
        matmul_transpose_b(as_matrix(dz), self.input_weight.value.T, downstream)
        return downstream.reshape(step_count, batch_size, -1).swapaxes(0, 1)

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        rows = np.arange(self.bias.value.size).reshape(self.gate_count, self.units)
        rows = rows[list(self.onnx_gate_order)].reshape(1, -1)  # ONNX adds a direction axis
        w, u, b = (p.value[rows] for p in (self.input_weight, self.loop_weight, self.bias))
        biases = np.hstack([b, np.zeros_like(b)])  # ONNX has a second bias, for U h
        options = {"linear_before_reset": 1} if self.has_reset_gate else {}
        x = graph.op("Transpose", x, perm=[1, 0, 2])
        h = graph.op(self.onnx_operator, x, w, u, biases, hidden_size=self.units, **options)
        return graph.op("Transpose", graph.op("Squeeze", h, [1]), perm=[1, 0, 2])

    @property
    def _may_be_sparse(self) -> bool:
        """True for a first layer that may read rows of pixels or one-hot characters."""
        return not self.needs_input_gradient and self.input_shape[-1] >= 16

    def _split_gates(self, z: Array) -> Array:
        return z.reshape(*z.shape[:-1], self.gate_count, self.units)


@vector_kernel
def _rnn_forward(z: Array, uh: Array, h_in: Array, c_in: Array, h: Array, c: Array) -> None:
    for n in range(len(z)):
        for j in range(z.shape[2]):
            h[n, j] = tanh(z[n, 0, j] + uh[n, 0, j])


@vector_kernel
def _rnn_backward(
    z: Array,
    h_in: Array,
    c_in: Array,
    h: Array,
    c: Array,
    dh: Array,
    carry: Array,
    dz: Array,
    duh: Array,
) -> None:
    for n in range(len(z)):
        for j in range(z.shape[2]):
            dz[n, 0, j] = flush_denormal(dh[n, j] * (ONE - h[n, j] * h[n, j]))


class RNN(Recurrent):
    """A vanilla RNN, from (T, F) to (T, units): hₜ = tanh(W xₜ + U hₜ₋₁ + b).

    Args:
        units: The size of the hidden state h.
    """

    gate_count = 1
    cell_forward, cell_backward = _rnn_forward, _rnn_backward
    onnx_operator, onnx_gate_order = "RNN", (0,)


@vector_kernel
def _gru_forward(z: Array, uh: Array, h_in: Array, c_in: Array, h: Array, c: Array) -> None:
    for n in range(len(z)):
        for j in range(z.shape[2]):
            reset = sigmoid(z[n, 0, j] + uh[n, 0, j])
            update = sigmoid(z[n, 1, j] + uh[n, 1, j])
            candidate = tanh(z[n, 2, j] + reset * uh[n, 2, j])
            z[n, 0, j], z[n, 1, j], z[n, 2, j] = reset, update, candidate
            h[n, j] = (ONE - update) * candidate + update * h_in[n, j]
            c[n, j] = uh[n, 2, j]  # cached for the backward pass


@vector_kernel
def _gru_backward(
    z: Array,
    h_in: Array,
    c_in: Array,
    h: Array,
    c: Array,
    dh: Array,
    carry: Array,
    dz: Array,
    duh: Array,
) -> None:
    for n in range(len(z)):
        for j in range(z.shape[2]):
            reset, update, candidate = z[n, 0, j], z[n, 1, j], z[n, 2, j]
            total = flush_denormal(dh[n, j] + carry[n, j])
            carry[n, j] = total * update
            dz[n, 2, j] = d_candidate = total * (ONE - update) * (ONE - candidate * candidate)
            dz[n, 1, j] = duh[n, 1, j] = total * (h_in[n, j] - candidate) * update * (ONE - update)
            dz[n, 0, j] = duh[n, 0, j] = d_candidate * c[n, j] * reset * (ONE - reset)
            duh[n, 2, j] = d_candidate * reset


class GRU(Recurrent):
    """A gated recurrent unit, from (T, F) to (T, units).

    The reset gate r and the update gate u are each σ(W x + U h + b).
    n = tanh(W x + b + r · U h),  hₜ = (1 − u) n + u hₜ₋₁. The rows of W are in the order r, u, n.

    Args:
        units: The size of the hidden state h.
    """

    gate_count, has_reset_gate = 3, True
    cell_forward, cell_backward = _gru_forward, _gru_backward
    onnx_operator, onnx_gate_order = "GRU", (1, 0, 2)

    def build(self, shape: Shape, init: Init) -> Shape:
        output_shape = super().build(shape, init)
        self.bias.value.reshape(3, -1)[1] += _compute_chrono_bias(self.units, shape[0])
        return output_shape


@vector_kernel
def _lstm_forward(z: Array, uh: Array, h_in: Array, c_in: Array, h: Array, c: Array) -> None:
    for n in range(len(z)):
        for j in range(z.shape[2]):
            i, forget = sigmoid(z[n, 0, j] + uh[n, 0, j]), sigmoid(z[n, 1, j] + uh[n, 1, j])
            g, o = tanh(z[n, 2, j] + uh[n, 2, j]), sigmoid(z[n, 3, j] + uh[n, 3, j])
            z[n, 0, j], z[n, 1, j], z[n, 2, j], z[n, 3, j] = i, forget, g, o
            c[n, j] = cell = forget * c_in[n, j] + i * g
            h[n, j] = o * tanh(cell)


@vector_kernel
def _lstm_backward(
    z: Array,
    h_in: Array,
    c_in: Array,
    h: Array,
    c: Array,
    dh: Array,
    carry: Array,
    dz: Array,
    duh: Array,
) -> None:
    for n in range(len(z)):
        for j in range(z.shape[2]):
            i, forget, g, o = z[n, 0, j], z[n, 1, j], z[n, 2, j], z[n, 3, j]
            tanh_c = tanh(c[n, j])
            dc = flush_denormal(carry[n, j] + dh[n, j] * o * (ONE - tanh_c * tanh_c))  # ∂L/∂cₜ
            dz[n, 0, j] = dc * g * i * (ONE - i)
            dz[n, 1, j] = dc * c_in[n, j] * forget * (ONE - forget)
            dz[n, 2, j] = dc * i * (ONE - g * g)
            dz[n, 3, j] = flush_denormal(dh[n, j] * tanh_c * o * (ONE - o))
            carry[n, j] = dc * forget


class LSTM(Recurrent):
    """Long short-term memory, from (T, F) to (T, units).

    The input, forget and output gates i, f and o are each σ(W x + U h + b), and g uses tanh.
    cₜ = f cₜ₋₁ + i g,  hₜ = o tanh(cₜ). The rows of W are in the order i, f, g, o.

    Args:
        units: The size of the hidden state h.
    """

    gate_count = 4
    cell_forward, cell_backward = _lstm_forward, _lstm_backward
    onnx_operator, onnx_gate_order = "LSTM", (0, 3, 1, 2)

    def build(self, shape: Shape, init: Init) -> Shape:
        output_shape = super().build(shape, init)
        input_bias, forget_bias, *_ = self.bias.value.reshape(4, -1)
        forget_bias += _compute_chrono_bias(self.units, shape[0])
        input_bias -= _compute_chrono_bias(self.units, shape[0])
        return output_shape


def _compute_chrono_bias(units: int, step_count: int) -> Array:
    """Chrono initialization: a gate with bias ln n retains a value for about n ≤ T steps."""
    return np.linspace(0, np.log(step_count), units)
