"""Activation functions: a = f(z), elementwise."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from nnlab.engine.kernels.jit import inline_kernel, vector_kernel
from nnlab.engine.kernels.memory import allocate_like, as_floating, match_strides
from nnlab.engine.kernels.parallel import ELEMENT_COST, map_rows
from nnlab.engine.kernels.scalar_math import ONE, TWO, ZERO, exp, sigmoid, tanh
from nnlab.engine.layers.base import Layer, OnnxGraph
from nnlab.engine.validation import validate_shape
from nnlab.errors import make_unknown_name_error
from nnlab.utils.arrays import Array

ACTIVATIONS = ("relu", "leaky-relu", "sigmoid", "tanh", "rbf", "step", "identity", "gelu", "silu")
RELU, LEAKY_RELU, SIGMOID, TANH, RBF, STEP, IDENTITY, GELU, SILU = range(len(ACTIVATIONS))
NEGATIVE_SLOPE = np.float32(0.01)
# (α, β) of a = z · σ(αz + βz³). For GELU this is the tanh approximation, as in GPT-2.
GELU_SLOPE = math.sqrt(8 / math.pi)
GATE_COEFFICIENTS = {GELU: (GELU_SLOPE, 0.044715 * GELU_SLOPE), SILU: (1.0, 0.0)}
MIN_GATE_LOGIT = np.float32(-40)


@vector_kernel
def activation_forward(zs: Array, out: Array, function: int) -> None:
    """a = f(z)"""
    for i in range(len(zs)):
        z = zs[i]
        if function == RELU:
            a = ZERO if z < 0 else z
        elif function == LEAKY_RELU:
            a = NEGATIVE_SLOPE * z if z < 0 else z
        elif function == SIGMOID:
            a = sigmoid(z)  # 1 / (1 + e⁻ᶻ)
        elif function == TANH:
            a = tanh(z)
        elif function == RBF:
            a = exp(-z * z)
        elif function == STEP:
            a = ONE if z > 0 else ZERO  # a perceptron outputs 0 at exactly zero
        else:
            a = z
        out[i] = a


@vector_kernel
def activation_backward(zs: Array, outputs: Array, da: Array, dz: Array, function: int) -> None:
    """∂L/∂z = ∂L/∂a · f′(z)"""
    for i in range(len(zs)):
        z, a = zs[i], outputs[i]
        if function == RELU:
            slope = ONE if a > 0 else ZERO
        elif function == LEAKY_RELU:
            slope = ONE if a > 0 else NEGATIVE_SLOPE
        elif function == SIGMOID:
            slope = a * (ONE - a)
        elif function == TANH:
            slope = ONE - a * a
        elif function == RBF:
            slope = -TWO * z * a
        elif function == STEP:
            slope = ZERO  # which is why gradient descent cannot train step units
        else:
            slope = ONE
        dz[i] = da[i] * slope


@vector_kernel
def gated_forward(zs: Array, out: Array, alpha: float, beta: float) -> None:
    """a = z · σ(u), where u = αz + βz³"""
    for i in range(len(zs)):
        z = zs[i]
        out[i] = z * _compute_gate(alpha, beta, z)


@vector_kernel
def gated_backward(zs: Array, da: Array, dz: Array, alpha: float, beta: float) -> None:
    """∂L/∂z = ∂L/∂a · σ(u) · (1 + z · (1 − σ(u)) · (α + 3βz²))"""
    for i in range(len(zs)):
        z = zs[i]
        gate = _compute_gate(alpha, beta, z)
        dz[i] = da[i] * gate * (ONE + z * (ONE - gate) * (alpha + np.float32(3) * beta * z * z))


@inline_kernel
def _compute_gate(alpha: float, beta: float, z: float) -> Any:
    """σ(αz + βz³). The argument is bounded below, so that no later product is denormal."""
    u = z * (alpha + beta * z * z)
    return sigmoid(MIN_GATE_LOGIT if u < MIN_GATE_LOGIT else u)


class Activation(Layer):
    """An elementwise activation function, for any shape: a = f(z).

    Args:
        name: One of `ACTIVATIONS`: relu, leaky-relu, sigmoid, tanh, rbf, step, identity, gelu
            (the tanh approximation) or silu.
    """

    replayable = is_causal = is_traceable = True

    def __init__(self, name: str) -> None:
        if name not in ACTIVATIONS:
            raise make_unknown_name_error("activation", str(name), ACTIVATIONS)
        self.name, self.function_index = name, ACTIVATIONS.index(name)

    @property
    def kind(self) -> str:
        return self.name

    @cached_property
    def is_affine(self) -> bool:  # type: ignore[override]
        """True only for the identity function."""
        return self.function_index == IDENTITY

    @property
    def gain(self) -> float:
        """The initialization gain for the preceding layer. A ReLU halves the variance."""
        return math.sqrt(2) if self.function_index in (RELU, LEAKY_RELU, GELU, SILU) else 1.0

    def forward(self, x: Array) -> Array:
        x = as_floating(x)
        self.a = allocate_like(x)
        self.z = match_strides(x, self.a)
        z, a = self.z.ravel("K"), self.a.ravel("K")
        if self.function_index in GATE_COEFFICIENTS:
            alpha, beta = np.array(GATE_COEFFICIENTS[self.function_index], z.dtype)
            map_rows(gated_forward, 2 * ELEMENT_COST * z.size, [z, a], alpha, beta)
        else:
            map_rows(activation_forward, ELEMENT_COST * z.size, [z, a], self.function_index)
        return self.a

    def backward(self, upstream: Array) -> Array:
        validate_shape(self, "upstream", upstream, self.a.shape)
        downstream = allocate_like(self.a)
        arrays = self.z, self.a, match_strides(upstream, self.a), downstream
        z, a, da, dz = (array.ravel("K") for array in arrays)
        if self.function_index in GATE_COEFFICIENTS:
            alpha, beta = np.array(GATE_COEFFICIENTS[self.function_index], z.dtype)
            map_rows(gated_backward, 2 * ELEMENT_COST * z.size, [z, da, dz], alpha, beta)
        else:
            map_rows(
                activation_backward, ELEMENT_COST * z.size, [z, a, da, dz], self.function_index
            )
        return downstream

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        if self.function_index in GATE_COEFFICIENTS:
            alpha, beta = GATE_COEFFICIENTS[self.function_index]
            factor = graph.op("Add", graph.op("Mul", graph.op("Mul", x, x), beta), alpha)
            return graph.op("Mul", x, graph.op("Sigmoid", graph.op("Mul", x, factor)))
        if self.function_index == RBF:
            return graph.op("Exp", graph.op("Neg", graph.op("Mul", x, x)))
        if self.function_index == LEAKY_RELU:
            return graph.op("LeakyRelu", x, alpha=float(NEGATIVE_SLOPE))
        if self.function_index == STEP:
            return graph.op("Relu", graph.op("Sign", x))
        return graph.op(self.name.capitalize(), x)
