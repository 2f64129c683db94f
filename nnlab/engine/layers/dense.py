"""The dense layer: every output is a weighted sum of every input."""

from nnlab.engine.kernels.matmul import matmul, matmul_transpose_a, matmul_transpose_b, sum_rows
from nnlab.engine.kernels.memory import allocate_aligned, as_matrix
from nnlab.engine.layers.base import Init, Layer, OnnxGraph, Parameter
from nnlab.engine.validation import validate_integer, validate_last_axis, validate_number
from nnlab.utils.arrays import Array, Shape


class Dense(Layer):
    """A fully connected layer, from (..., D) to (..., J): z = W x + b, with W shaped (J, D).

    Args:
        units: The number of outputs J.
        gain: A factor on the standard deviation of the initial weights.
    """

    replayable = is_affine = is_causal = is_traceable = True

    def __init__(self, units: int, gain: float = 1.0) -> None:
        self.units = validate_integer(self, "units", units)
        self.gain = validate_number(self, "gain", gain)

    def build(self, shape: Shape, init: Init) -> Shape:
        fan_in = shape[-1]
        # Wᵀ is contiguous in memory, so the weights of a zero input can be skipped.
        self.weight = Parameter(init.weights((fan_in, self.units), fan_in, self.gain).T)
        self.bias = Parameter(init.biases((self.units,)))
        return (*shape[:-1], self.units)

    def forward(self, x: Array) -> Array:
        weight = self.weight.value
        validate_last_axis(self, x, weight.shape[1])
        self.x = as_matrix(x, weight.dtype)  # (N, D)
        z = allocate_aligned((len(self.x), self.units), weight.dtype)  # (N, J)
        matmul(self.x, weight.T, z, self.bias.value, self._may_be_sparse)
        return z if x.ndim == 2 else z.reshape(*x.shape[:-1], self.units)

    def backward(self, upstream: Array) -> Array:
        """With δ = ∂L/∂z:  ∂L/∂W = Σ δ xᵀ,  ∂L/∂b = Σ δ,  ∂L/∂x = Wᵀ δ, summed over the batch."""
        delta = as_matrix(upstream, self.x.dtype)  # (N, J)
        matmul_transpose_a(self.x, delta, self.weight.grad.T, self._may_be_sparse)
        sum_rows(delta, self.bias.grad)
        if not self.needs_input_gradient:
            return upstream
        downstream = allocate_aligned(self.x.shape, delta.dtype)  # (N, D)
        matmul_transpose_b(delta, self.weight.value.T, downstream)
        return downstream if upstream.ndim == 2 else downstream.reshape(*upstream.shape[:-1], -1)

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        return graph.op("Add", graph.op("MatMul", x, self.weight.value.T), self.bias.value)

    @property
    def _may_be_sparse(self) -> bool:
        """True for a first layer with many inputs, such as pixels or one-hot vectors."""
        return not self.needs_input_gradient and self.input_shape[-1] >= 128


class Ridge(Dense):
    """A dense layer that is solved in closed form, instead of trained by gradient descent.

    Before training, a run sets it to the ridge regression from the flattened inputs to the numeric
    targets. Add its output to another branch's, which then learns only the residuals.

    Args:
        units: The number of outputs, `problem.outputs`.
    """

    def __init__(self, units: int) -> None:
        super().__init__(units, gain=0.0)

    def build(self, shape: Shape, init: Init) -> Shape:
        output_shape = super().build(shape, init)
        self.weight.trainable = self.bias.trainable = False
        return output_shape
