"""ONNX export. Each layer adds its own nodes; docs/export.md describes the input and output."""

import importlib.util
import json
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import DTypeLike

import nnlab
from nnlab.data.covariates import MAX_STANDARD_SCORE
from nnlab.data.encoders.arrays import ArrayEncoder
from nnlab.data.encoders.series import SeriesEncoder
from nnlab.data.sources import Source
from nnlab.data.table import normalize_name
from nnlab.engine.layers.activations import Activation
from nnlab.errors import InputError
from nnlab.models.model import Model
from nnlab.models.tasks import TASKS
from nnlab.utils.arrays import Array, Shape

OPSET, IR_VERSION = 17, 8  # the first with LayerNormalization; runtimes support it since 2022
MAX_FLOAT32_SPACING = 3e-4  # between adjacent values of a column, in standard deviations
UNSEEN_SERIES = -1  # the series index that selects the median scales


class GraphBuilder:
    """The implementation of `OnnxGraph`: it collects nodes and constant tensors."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return the name of its output. `inputs` are names or constants."""
        from onnx import helper

        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        output_name = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output_name], **attributes))
        return output_name

    def add_constant(self, value: Any, float_dtype: DTypeLike = np.float32) -> str:
        """Add a tensor of int64 or else of `float_dtype`, and return its name."""
        from onnx import numpy_helper

        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else float_dtype)
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def add_cast(self, x: str, dtype: DTypeLike) -> str:
        from onnx import helper

        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class _Tensor(NamedTuple):
    """The value that is the graph's input or output. `shape` excludes the batch axis."""

    name: str
    shape: Shape
    dtype: DTypeLike


def export_onnx(model: Model) -> bytes:
    """Return `model` as a serialized ONNX model with a dynamic batch axis."""
    if not importlib.util.find_spec("onnx"):
        raise InputError("ONNX export needs the onnx package. Install it with `pip install onnx`.")
    from onnx import checker, helper

    graph, encoder, problem = GraphBuilder(), model.encoder, model.problem
    metadata = {
        "inputs": encoder.feature_names,
        "classes": problem.classes,
        "targets": problem.target_names,
    }
    input_tensor = _describe_input(model)
    if isinstance(encoder, SeriesEncoder):
        output_tensor = _add_forecaster(graph, model, encoder, input_tensor.dtype)
        metadata["series"] = list(encoder.series) if _has_series_channel(encoder) else []
        if problem.horizon:
            metadata["inputs"] = encoder.channel_names
    else:
        x = _add_input_scaling(graph, model, input_tensor.dtype)
        output_tensor = _add_output(graph, model, model.network.onnx(graph, x))
    graph.nodes.append(helper.make_node("Identity", [output_tensor.name], ["output"]))

    def make_value_info(name: str, tensor: _Tensor) -> Any:
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
        return helper.make_tensor_value_info(name, element_type, ["batch", *tensor.shape])

    inputs = [make_value_info("input", input_tensor)]
    outputs = [make_value_info("output", output_tensor)]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "nnlab", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="nnlab",
        producer_version=nnlab.__version__,
    )
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in metadata.items()})
    checker.check_model(exported)
    return bytes(exported.SerializeToString())


def build_onnx_inputs(model: Model, source: Source) -> Array:
    """Return the input (N, ...) of the exported model, which does its own scaling."""
    encoder, dtype = model.encoder, _describe_input(model).dtype
    if not isinstance(encoder, SeriesEncoder):
        examples = encoder.encode(source, model.problem, with_targets=False).examples
        offset, scale = _get_unstandardized_scaling(model)
        return np.asarray(offset + scale * examples.get_pixels(slice(None)), dtype)
    data = encoder.read_source(source)
    indices = encoder.get_forecastable_indices(data)
    windows = encoder.extract_windows(data, indices)
    covariates = windows[..., encoder.target_count :]  # NaN before a column's first value
    np.copyto(covariates, encoder.covariates.get_scaling()[0], where=np.isnan(covariates))
    if _has_series_channel(encoder):
        index_by_name = {normalize_name(name): index for index, name in enumerate(encoder.series)}
        names = map(normalize_name, data.names)
        series = np.array([index_by_name.get(name, UNSEEN_SERIES) for name in names])
        channel = series[data.series_indices[indices], None, None].repeat(encoder.window, axis=1)
        windows = np.concatenate([windows, channel], axis=2)
    return windows.astype(dtype)


def _select_dtype(offset: Array, scale: Array) -> DTypeLike:
    """Return float32, unless it cannot resolve values that vary by `scale` around `offset`."""
    with np.errstate(all="ignore"):  # the spacing of an overflow is NaN
        spacing = np.spacing((abs(offset) + scale).astype(np.float32))
    return np.float32 if (spacing <= MAX_FLOAT32_SPACING * scale).all() else np.float64


def _has_series_channel(encoder: SeriesEncoder) -> bool:
    return len(encoder.series) > 1


def _get_unstandardized_scaling(model: Model) -> tuple[Array, Array]:
    """Return the (offset, scale) that converts the user's units into `Examples.get_pixels`."""
    encoder = model.encoder
    if isinstance(encoder, ArrayEncoder):
        encoder = structs.replace(encoder, pixel_mean=0.0, pixel_std=1.0)
    return encoder.get_input_scaling()


def _describe_input(model: Model) -> _Tensor:
    encoder, shape = model.encoder, model.problem.input_shape
    if not isinstance(encoder, SeriesEncoder):
        return _Tensor("input", shape, _select_dtype(*_get_unstandardized_scaling(model)))
    windows = np.array([state.last_window for state in encoder.series.values()], float)
    levels = abs(np.nan_to_num(windows[..., : encoder.target_count])).max(axis=1)  # (S, K)
    dtype = _select_dtype(levels, np.minimum(*encoder.get_scales(list(encoder.series))))
    dtype = np.promote_types(dtype, _select_dtype(*encoder.covariates.get_scaling()))
    channel_count = shape[1] + 1 if _has_series_channel(encoder) else shape[1]
    return _Tensor("input", (shape[0], channel_count), dtype)


def _add_input_scaling(graph: GraphBuilder, model: Model, dtype: DTypeLike) -> str:
    """Convert the input from the user's units into the network's float32 input."""
    offset, scale = _get_unstandardized_scaling(model)
    rounded_offset = offset.astype(dtype)
    x = graph.op("Sub", "input", graph.add_constant(rounded_offset, dtype))
    x = graph.op("Sub", x, graph.add_constant(offset - rounded_offset, dtype))
    x = graph.add_cast(graph.op("Div", x, graph.add_constant(scale, dtype)), np.float32)
    is_finite = graph.op("Less", graph.op("Abs", x), np.inf)
    x = graph.op("Where", is_finite, x, 0.0)  # impute a missing value with the offset
    if isinstance(model.encoder, ArrayEncoder) and model.problem.kind == "image":
        x = graph.op("Div", graph.op("Sub", x, model.encoder.pixel_mean), model.encoder.pixel_std)
    return x


def _add_output(graph: GraphBuilder, model: Model, z: str) -> _Tensor:
    """Convert the logits `z` into probabilities, or into values in the user's units."""
    task, shape = TASKS[model.problem.task], model.network.output_shape
    if task.predicts_label or task.predicts_text:
        shape = (*shape[:-1], len(model.problem.classes))
        return _Tensor(_add_probabilities(graph, model, z), shape, np.float32)
    if task.predicts_number:
        offset, scale = model.encoder.get_target_scaling()
    else:  # a reconstruction is a flattened input
        offset, scale = (
            np.broadcast_to(array, model.problem.input_shape).ravel()
            for array in model.encoder.get_input_scaling()
        )
    dtype = _select_dtype(offset, scale)
    values = graph.add_cast(Activation(model.loss.output).onnx(graph, z), dtype)
    values = graph.op("Mul", values, graph.add_constant(scale, dtype))
    return _Tensor(graph.op("Add", values, graph.add_constant(offset, dtype)), shape, dtype)


def _add_probabilities(graph: GraphBuilder, model: Model, z: str) -> str:
    """Add the output activation, followed by `Model.compute_probabilities`."""
    output, is_binary = model.loss.output, model.problem.outputs == 1
    if output == "softmax":
        return graph.op("Softmax", z)
    if output == "step" and not is_binary:
        return graph.op("Hardmax", z)
    if output == "sigmoid" and not is_binary:
        # σ / Σ σ = softmax(ln σ). A runtime's Sigmoid has no relative accuracy near zero.
        return graph.op("Softmax", graph.op("Neg", graph.op("Softplus", graph.op("Neg", z))))
    a = Activation(output).onnx(graph, z)
    if is_binary:
        a = graph.op("Concat", graph.op("Sub", 1.0, a), a, axis=-1)
    if output != "identity":
        return a
    shift = graph.op("Min", graph.op("ReduceMin", a, axes=[-1]), 0.0)
    positive = graph.op("Add", graph.op("Sub", a, shift), 1e-30)
    return graph.op("Div", positive, graph.op("ReduceSum", positive, [-1]))


def _add_forecaster(
    graph: GraphBuilder, model: Model, encoder: SeriesEncoder, dtype: DTypeLike
) -> _Tensor:
    """Add the network, whose inputs and targets are relative to the last value of the window."""
    target_count, channel_count = encoder.target_count, len(encoder.channel_names)
    scales = list(encoder.get_scales(list(encoder.series)))  # each (S, K)
    if _has_series_channel(encoder):
        scales = [np.vstack([array, np.median(array, axis=0)]) for array in scales]
        window = graph.op("Slice", "input", [0], [channel_count], [2])
        last_step = graph.op("Gather", "input", -1, axis=1)
        series_indices = graph.add_cast(graph.op("Gather", last_step, -1, axis=1), np.int64)
    else:
        window = "input"
        series_indices = graph.add_constant([0])
    input_scale, target_scale = (
        graph.op("Gather", graph.add_constant(array, dtype), series_indices) for array in scales
    )
    channels = _add_forward_fill(graph, window, encoder.window)
    window = graph.op("Slice", channels, [0], [target_count], [2])
    last = graph.op("Gather", window, [-1], axis=1)  # (N, 1, K)
    x = graph.op("Div", graph.op("Sub", window, last), graph.op("Unsqueeze", input_scale, [1]))
    x = graph.add_cast(x, np.float32)
    if channel_count > target_count:
        offset, scale = (graph.add_constant(a, dtype) for a in encoder.covariates.get_scaling())
        z = graph.op("Slice", channels, [target_count], [channel_count], [2])
        z = graph.add_cast(graph.op("Div", graph.op("Sub", z, offset), scale), np.float32)
        z = graph.op("Where", graph.op("IsNaN", z), 0.0, z)
        z = graph.op("Clip", z, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        x = graph.op("Concat", x, z, axis=2)
    change = graph.add_cast(model.network.onnx(graph, x), dtype)
    change = graph.op("Reshape", change, [-1, encoder.horizon, target_count])
    change = graph.op("Mul", change, graph.op("Unsqueeze", target_scale, [1]))
    shape = (encoder.horizon, target_count) if model.problem.horizon else (target_count,)
    return _Tensor(graph.op("Reshape", graph.op("Add", last, change), [-1, *shape]), shape, dtype)


def _add_forward_fill(graph: GraphBuilder, window: str, length: int) -> str:
    """Replace NaN in `window` (N, T, K) with the previous value, or at the start with the next.

    Each pass doubles the distance that a value is carried, so log₂ T passes cover the window.
    """
    for direction in -1, 1:
        for exponent in range((length - 1).bit_length()):
            steps = np.clip(np.arange(length) + direction * 2**exponent, 0, length - 1)
            shifted = graph.op("Gather", window, steps, axis=1)
            window = graph.op("Where", graph.op("IsNaN", window), shifted, window)
    return window
