"""Tasks. Each owns its loss, output shape, metrics, baseline and prediction columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import ClassVar, NamedTuple, cast, override

import numpy as np

from nnlab.data.encoders.base import EncodedData
from nnlab.data.encoders.series import SeriesEncoder
from nnlab.data.problem import Problem
from nnlab.data.sources import Source, Text
from nnlab.data.table import Table
from nnlab.engine.evaluation import predict_class_indices
from nnlab.engine.examples import Examples
from nnlab.engine.metrics import BINARY_METRICS, CLASSIFICATION_METRICS, REGRESSION_METRICS, Metrics
from nnlab.engine.outcomes import ClassOutcomes, MeanOutcomes, NumericOutcomes, Outcomes
from nnlab.errors import InputError
from nnlab.models.model import Model
from nnlab.options import OptionValues
from nnlab.utils.arrays import Array, Shape

Columns = dict[str, Array]


class Sampling(NamedTuple):
    """The options of autoregressive generation."""

    steps: int  # 0 selects the task's default
    temperature: float
    seed: int


class Task(ABC):
    """What a network learns. Other modules test these attributes, never the name."""

    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]  # of some problem; the first is the primary metric
    baseline_description: ClassVar[str]
    example_datasets: ClassVar[Mapping[str, str]]  # a built-in dataset for each kind of input

    predicts_label: ClassVar[bool] = False  # one class for each example
    predicts_number: ClassVar[bool] = False  # numbers in the user's units
    predicts_text: ClassVar[bool] = False  # the next character at each position
    is_time_series: ClassVar[bool] = False  # the rows are consecutive values of one series
    is_supervised: ClassVar[bool] = True  # False if the target is the input
    is_autoregressive: ClassVar[bool] = False  # a prediction can be fed back as an input

    def get_output_shape(self, problem: Problem) -> Shape:
        """Return the shape that the network must produce for one example."""
        return (problem.outputs,)

    @abstractmethod
    def select_loss(self, problem: Problem, options: OptionValues) -> OptionValues:
        """Return `loss` and `output`, filling in whichever `options` lacks."""

    @abstractmethod
    def predict_baseline(self, train: Examples, test: Examples) -> Outcomes:
        """Return the outcomes on `test` of the best prediction that ignores the inputs."""

    def compute_baseline(self, train: Examples, test: Examples) -> Metrics:
        return self.predict_baseline(train, test).compute_metrics()

    def get_metric_names(self, problem: Problem) -> tuple[str, ...]:
        """Return those of `metrics` that are defined for `problem`."""
        is_binary = len(problem.classes) == 2
        return tuple(name for name in self.metrics if is_binary or name not in BINARY_METRICS)

    @abstractmethod
    def build_columns(
        self, model: Model, source: Source, encoded: EncodedData, outputs: Array
    ) -> Columns:
        """Convert `outputs` (N, K) into prediction columns, in the user's labels and units."""

    def generate_columns(self, model: Model, source: Source | None, sampling: Sampling) -> Columns:
        """Continue `source` autoregressively, and return the prediction columns."""
        raise InputError("Only a series or a text can be continued. Pass a file, without --steps.")


class Classification(Task):
    name = "classification"
    example_datasets = MappingProxyType({"image": "digits", "table": "iris", "sequence": "recall"})
    metrics: ClassVar[tuple[str, ...]] = CLASSIFICATION_METRICS + BINARY_METRICS
    baseline_description = "always the majority class"
    predicts_label = True

    @override
    def select_loss(self, problem: Problem, options: OptionValues) -> OptionValues:
        output = options.get("output", "softmax")
        default_loss = {"identity": "quadratic", "step": "perceptron"}.get(output, "cross-entropy")
        return {"output": output, "loss": options.get("loss", default_loss)}

    @override
    def predict_baseline(self, train: Examples, test: Examples) -> Outcomes:
        predictions = np.full(len(test), _find_majority_class(train))
        class_count = max(test.class_output_count, 2)
        labels = np.asarray(test.targets)
        return ClassOutcomes(labels, predictions, class_count, margins=np.zeros(len(test)))

    @override
    def build_columns(
        self, model: Model, source: Source, encoded: EncodedData, outputs: Array
    ) -> Columns:
        classes = model.problem.classes
        labels = np.array(classes)[predict_class_indices(outputs)]
        probabilities = model.compute_probabilities(outputs)
        return {"prediction": labels} | split_columns("probability", probabilities, classes)


class LanguageModeling(Classification):
    """Classification of the next character, at every position of a window."""

    name, metrics = "text", ("accuracy",)
    example_datasets = MappingProxyType({"sequence": "counting"})
    baseline_description = "always the most frequent character"
    predicts_label = False
    predicts_text = is_autoregressive = True

    @override
    def get_output_shape(self, problem: Problem) -> Shape:
        return problem.input_shape[0], problem.outputs

    @override
    def predict_baseline(self, train: Examples, test: Examples) -> Outcomes:
        is_correct = np.asarray(test.targets) == _find_majority_class(train)
        return MeanOutcomes("accuracy", is_correct.sum(axis=1), is_correct.shape[1])

    @override
    def generate_columns(self, model: Model, source: Source | None, sampling: Sampling) -> Columns:
        from nnlab.models.generation import generate_text  # it imports Numba

        prompt = source.text if isinstance(source, Text) else "\n"
        steps, temperature, seed = sampling
        text = generate_text(model, prompt, steps or 300, temperature, seed)
        return {"prediction": np.array([text])}


class Regression(Task):
    name, metrics = "regression", REGRESSION_METRICS
    example_datasets = MappingProxyType({"table": "curve", "sequence": "adding"})
    baseline_description = "always the mean"
    predicts_number = True

    @override
    def select_loss(self, problem: Problem, options: OptionValues) -> OptionValues:
        loss = options.get("loss", "quadratic")
        if options.get("output", "identity") != "identity" or loss == "cross-entropy":
            flags = "--output identity and --loss quadratic, mse, mae or huber"
            raise InputError(f"This {self.name} has unbounded targets, so it requires {flags}.")
        return {"output": "identity", "loss": loss}

    @override
    def predict_baseline(self, train: Examples, test: Examples) -> Outcomes:
        mean = np.asarray(train.targets).mean(axis=0, dtype=np.float64)
        return NumericOutcomes.from_outputs(mean, test)

    @override
    def build_columns(
        self, model: Model, source: Source, encoded: EncodedData, outputs: Array
    ) -> Columns:
        offset, scale = model.encoder.get_target_scaling()
        return _name_predictions(offset + scale * outputs.astype(float), model)


class Forecast(Regression):
    """Regression of the change from the last value of a window."""

    name = "forecast"
    example_datasets = MappingProxyType({"sequence": "sunspots"})
    baseline_description = "same as last value or season"
    is_time_series = is_autoregressive = True

    @override
    def predict_baseline(self, train: Examples, test: Examples) -> Outcomes:
        outputs = 0.0 if test.baseline_outputs is None else test.baseline_outputs
        return NumericOutcomes.from_outputs(outputs, test)

    @override
    def build_columns(
        self, model: Model, source: Source, encoded: EncodedData, outputs: Array
    ) -> Columns:
        assert isinstance(source, Table)
        predictions = np.full((len(source), outputs.shape[1]), np.nan)  # NaN without a full window
        predictions[encoded.row_indices] = encoded.examples.inverse_transform_targets(outputs)
        # A row also has the later steps that its window predicts, as NAME_step_2 and so on.
        steps = np.split(predictions, model.problem.horizon or 1, axis=1)
        return {
            name if step == 1 else f"{name}_step_{step}": column
            for step, values in enumerate(steps, 1)
            for name, column in _name_predictions(values, model).items()
        }

    @override
    def generate_columns(self, model: Model, source: Source | None, sampling: Sampling) -> Columns:
        from nnlab.models.generation import forecast_series  # it imports Numba

        encoder = cast(SeriesEncoder, model.encoder)
        windows = {name: np.array(s.last_window, float) for name, s in encoder.series.items()}
        if source is not None:
            windows = encoder.get_last_windows(encoder.read_source(source))
        # Among several series, one that is too short gets missing predictions.
        if all(np.isnan(window[:, : encoder.target_count]).any() for window in windows.values()):
            raise InputError(f"A forecast needs the last {encoder.window} values. Pass more rows.")
        steps = sampling.steps or model.problem.horizon or 12
        future = forecast_series(model, windows, steps).reshape(len(windows) * steps, -1)
        columns = {"series": np.repeat(list(windows), steps)} if encoder.layout.key_columns else {}
        columns["step"] = np.tile(np.arange(1, steps + 1), len(windows))
        return columns | _name_predictions(future, model)


class Reconstruction(Task):
    name, metrics = "reconstruction", ("mse",)
    example_datasets = MappingProxyType({"image": "digits", "table": "iris"})
    baseline_description = "always the mean input"
    is_supervised = False

    @override
    def select_loss(self, problem: Problem, options: OptionValues) -> OptionValues:
        if problem.kind != "image":
            return Regression().select_loss(problem, options)
        output = options.get("output", "sigmoid")
        if output not in ("sigmoid", "identity"):
            raise InputError(f"Pixels require --output sigmoid or identity, not {output}.")
        return {"output": output, "loss": options.get("loss", "quadratic")}

    @override
    def predict_baseline(self, train: Examples, test: Examples) -> Outcomes:
        def iter_batches(examples: Examples) -> Iterable[Array]:
            return (examples.get_inputs(slice(i, i + 256)) for i in range(0, len(examples), 256))

        mean = sum(x.sum(axis=0, dtype=np.float64) for x in iter_batches(train)) / len(train)
        errors = [np.square(x - mean).reshape(len(x), -1).sum(axis=1) for x in iter_batches(test)]
        return MeanOutcomes("mse", np.concatenate(errors), test.inputs[0].size)

    @override
    def build_columns(
        self, model: Model, source: Source, encoded: EncodedData, outputs: Array
    ) -> Columns:
        """The prediction is the reconstruction error, which is high for an unusual row."""
        inputs = encoded.examples.get_inputs(slice(None)).reshape(outputs.shape)
        error = np.square(outputs - inputs).mean(axis=1)
        columns = {"prediction": error, "error": error}
        if model.encoder_layer_count:
            latents = model.compute_latents(encoded.examples)
            columns |= split_columns("code", latents, range(1, latents.shape[1] + 1))
        return columns


TASKS = {
    task.name: task
    for task in (Classification(), Regression(), Reconstruction(), Forecast(), LanguageModeling())
}


def _find_majority_class(examples: Examples) -> int:
    return int(np.bincount(np.asarray(examples.targets).ravel()).argmax())


def get_prediction_names(model: Model) -> list[str]:
    """Return the name of the prediction column of each target.

    Several targets of a table give `prediction_NAME`. Those of an array have no names of their
    own, and give `prediction`, `prediction_2` and so on.
    """
    names = model.problem.target_names
    if names and model.encoder.expected_columns:
        return [f"prediction_{name}" for name in names]
    return ["prediction", *(f"prediction_{number}" for number in range(2, len(names) + 1))]


def _name_predictions(values: Array, model: Model) -> Columns:
    """Return the columns of `values` (N, K) by name."""
    return dict(zip(get_prediction_names(model), values.T, strict=True))


def split_columns(prefix: str, matrix: Array, names: Iterable[object]) -> Columns:
    """Return each column of `matrix` under the key PREFIX_NAME."""
    return {f"{prefix}_{name}": column for name, column in zip(names, matrix.T, strict=True)}
