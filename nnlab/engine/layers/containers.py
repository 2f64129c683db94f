"""Layers composed of other layers."""

from functools import reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Self

import numpy as np

from nnlab.engine.kernels.jit import call_and_record, get_active_tape
from nnlab.engine.kernels.memory import allocate_aligned, allocate_like, as_contiguous
from nnlab.engine.layers.base import Init, Layer, OnnxGraph
from nnlab.engine.validation import make_argument_error
from nnlab.utils.arrays import Array, Shape

if TYPE_CHECKING:
    from nnlab.engine.layers.blocking import Steps


class Sequential(Layer):
    """A sequential container: the output of each layer is the input of the next.

    Args:
        *layers: The layers, in order. A nested `Sequential` is flattened.
    """

    replayable = is_affine = is_causal = True
    _steps: Steps | None = None  # `layers`, as a recorded step runs them

    def __init__(self, *layers: Layer) -> None:
        self.layers: list[Layer] = []
        for layer in layers:
            if not isinstance(layer, Layer):
                raise make_argument_error(self, "each argument", "a Layer instance", layer)
            self.layers += layer.layers if type(layer) is Sequential else [layer]

    def build(self, shape: Shape, init: Init) -> Shape:
        for index in range(len(self.layers)):
            shape = _connect_child(self.layers, index, shape, init)
        return shape

    def forward(self, x: Array) -> Array:
        self._steps = None
        if get_active_tape() is not None:
            from nnlab.engine.layers.blocking import Steps  # it imports Numba

            self._steps = Steps(self.layers, len(x))
        for layer in self._steps or self.layers:
            x = layer(x)
        return x

    def backward(self, upstream: Array) -> Array:
        """Backpropagation: the chain rule, applied from the last layer to the first."""
        for layer in reversed(self._steps or self.layers):
            upstream = layer.backward(upstream)
            if not layer.needs_input_gradient:
                break  # no earlier layer has parameters
        return upstream

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        for layer in self.layers:
            x = layer.onnx(graph, x)
        return x

    def copy_for_reuse(self) -> Self:
        container = super().copy_for_reuse()
        container.layers = [layer.copy_for_reuse() for layer in self.layers]
        return container


class Residual(Sequential):
    """A residual block: y = x + f(x).

    Args:
        *layers: The layers of f, in order. Together they must preserve the input shape.
    """

    replayable = is_affine = is_causal = True

    def build(self, shape: Shape, init: Init) -> Shape:
        if (output_shape := super().build(shape, init)) != shape:
            expected = f"the input shape {shape}"
            raise make_argument_error(self, "the output shape of layers", expected, output_shape)
        return shape

    def forward(self, x: Array) -> Array:
        return _add_arrays(x, super().forward(x))

    def backward(self, upstream: Array) -> Array:
        """∂L/∂x = ∂L/∂y + ∂L/∂y · f′(x). The first term does not vanish with depth."""
        return _add_arrays(upstream, super().backward(upstream))

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        return graph.op("Add", x, super().onnx(graph, x))


class Parallel(Layer):
    """Branches that receive the same input, and whose outputs are merged.

    Args:
        *branches: One layer for each branch. An empty `Sequential()` is the identity.
        merge: "concat" joins the channels of images (C, H, W), or else the last axis. "add" sums
            outputs of equal shapes.
    """

    replayable = is_affine = is_causal = True

    def __init__(self, *branches: Layer, merge: str = "concat") -> None:
        if not branches or not all(isinstance(branch, Layer) for branch in branches):
            raise make_argument_error(self, "branches", "one or more Layer instances", branches)
        if merge not in ("concat", "add"):
            raise make_argument_error(self, "merge", '"concat" or "add"', merge)
        self.branches, self.merge = list(branches), merge

    def build(self, shape: Shape, init: Init) -> Shape:
        shapes = [_connect_child(self.branches, i, shape, init) for i in range(len(self.branches))]
        if self.merge == "add":
            if len(set(shapes)) > 1:
                raise make_argument_error(self, "the output shapes of branches", "equal", shapes)
            return shapes[0]
        axis = 0 if len(shapes[0]) == 3 else len(shapes[0]) - 1
        if len({(len(s), s[:axis], s[axis + 1 :]) for s in shapes}) > 1:
            expected = f"equal except on axis {axis}"
            raise make_argument_error(self, "the output shapes of branches", expected, shapes)
        self.axis = axis + 1  # of a batch
        return (*shapes[0][:axis], sum(s[axis] for s in shapes), *shapes[0][axis + 1 :])

    def forward(self, x: Array) -> Array:
        outputs = [branch(x) for branch in self.branches]
        if self.merge == "add":
            return reduce(_add_arrays, outputs)
        shape = list(outputs[0].shape)
        *self.boundaries, shape[self.axis] = accumulate(y.shape[self.axis] for y in outputs)
        merged = allocate_aligned(tuple(shape), outputs[0].dtype)
        for view, y in zip(np.split(merged, self.boundaries, self.axis), outputs, strict=True):
            call_and_record(np.copyto, view, y)
        return merged

    def backward(self, upstream: Array) -> Array:
        """∂L/∂x is the sum over the branches. Each receives ∂L/∂y, or its own slice of it."""
        if self.merge == "add":
            upstreams = [upstream] * len(self.branches)
        else:
            upstreams = [as_contiguous(u) for u in np.split(upstream, self.boundaries, self.axis)]
        pairs = zip(reversed(self.branches), reversed(upstreams), strict=True)
        return reduce(_add_arrays, [branch.backward(u) for branch, u in pairs])

    def onnx(self, graph: OnnxGraph, x: str) -> str:
        outputs = [branch.onnx(graph, x) for branch in self.branches]
        if self.merge == "add":
            return graph.op("Sum", *outputs)
        return graph.op("Concat", *outputs, axis=self.axis)

    def copy_for_reuse(self) -> Self:
        container = super().copy_for_reuse()
        container.branches = [branch.copy_for_reuse() for branch in self.branches]
        return container


def _connect_child(layers: list[Layer], index: int, shape: Shape, init: Init) -> Shape:
    """Connect `layers[index]`, after replacing it with a copy if the network already uses it."""
    if layers[index].is_connected_with(init):
        layers[index] = layers[index].copy_for_reuse()
    return layers[index].connect(shape, init)


def _add_arrays(a: Array, b: Array) -> Array:
    total = allocate_like(b)
    call_and_record(np.add, a, b, total)
    return total
