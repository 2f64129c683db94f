"""The Python API: train a run, load one, and predict with it."""

import contextlib
import os
import threading
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nnlab.data.config import DataConfig
from nnlab.data.in_memory import convert_data_for_encoder, convert_training_data
from nnlab.data.pipeline import read_source_for_encoder
from nnlab.data.sources import Source, Text
from nnlab.engine.metrics import Scores
from nnlab.engine.state import EpochRecord
from nnlab.errors import InputError
from nnlab.experiments.components import Components
from nnlab.experiments.config import DEFAULT_ARCHITECTURE
from nnlab.experiments.data_cache import IN_MEMORY, DataCache
from nnlab.experiments.evaluation import Evaluation
from nnlab.experiments.experiment import Experiment
from nnlab.experiments.loading import load_model
from nnlab.experiments.session import Session
from nnlab.exports.dispatch import export_run
from nnlab.exports.stored_views import RunViews
from nnlab.models.architecture import Architecture
from nnlab.models.model import Model
from nnlab.models.onnx_export import build_onnx_inputs
from nnlab.models.prediction import (
    convert_class_labels,
    iter_samples,
    predict_continuation,
    predict_rows,
    stack_target_columns,
)
from nnlab.models.tasks import TASKS, Columns
from nnlab.options import Option
from nnlab.plugin_host.loader import load_plugins
from nnlab.storage.run_directory import MODEL_FILE, RunDirectory
from nnlab.storage.run_store import find_run, validate_output_directory
from nnlab.teaching.lesson import Desk as Desk
from nnlab.utils.arrays import Array

if TYPE_CHECKING:
    import matplotlib.figure

MAX_SAMPLE_COUNT = 1_000_000

_get_plugins = cache(load_plugins)  # one set for the program, which `use_plugin` adds to
_plugins_lock = threading.RLock()  # `cache` alone would let two threads each load a set


def get_components() -> Components:
    with _plugins_lock:
        return _get_plugins().components


Desk.get_default_components = get_components


class Run:
    """A trained model with its saved run directory. `nnlab.train` and `nnlab.load` return one.

    A `data` argument is a file path, columns by name (a dict or a DataFrame), an array
    (N, ...) or a pair `(x, y)`. Values are raw: the run applies its own scaling and encoding.
    Methods use the latest saved weights, and may be called from several threads.

    Args:
        directory: The open run directory. To open a path, call `nnlab.load`.

    Attributes:
        path: The absolute path of the run directory.
    """

    def __init__(self, directory: RunDirectory) -> None:
        if not isinstance(directory, RunDirectory):
            raise InputError(f"Run() cannot open {directory!r}. Call nnlab.load(path) instead.")
        self._directory = directory
        self.path = directory.path
        self._lock = threading.RLock()  # a forward pass stores its activations in the layers
        self._cached_model: Model | None = None
        self._weights_version: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return f"nnlab.load({str(self.path)!r})"

    def _repr_html_(self) -> str | None:
        """The display in a notebook. None, if the directory is gone, falls back to `repr`."""
        from nnlab.exports.notebook import render_run_html

        try:
            return render_run_html(self._directory)
        except InputError, OSError:
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.path,)

    @property
    def summary(self) -> dict[str, Any]:
        """The report that `nnlab show --json` prints."""
        return self._directory.read_report()

    @property
    def metrics(self) -> dict[str, Scores]:
        """The final metrics by split and name, as in `run.metrics["test"]["accuracy"]`."""
        return self._directory.read_summary().metrics

    @property
    def history(self) -> list[EpochRecord]:
        """One dict for each epoch, with its step count and its training and validation metrics."""
        return self._directory.read_history()

    @property
    def weights(self) -> dict[str, Array]:
        """The state dict, with keys such as `dense1.weight`. A matrix is (outputs, inputs)."""
        return self._directory.read_weights()

    @property
    def classes(self) -> Array:
        """The class labels (K,), in the order of `predict_proba`. Empty if there are none."""
        return convert_class_labels(self._model.problem)

    def predict(self, data: Any) -> Array:
        """Predict a label, a number or, for an autoencoder, the reconstruction error.

        Args:
            data: N rows of inputs.

        Returns:
            An array (N,), or (N, K) for K targets. Labels have the type that they had in the
            training data. Those of a file are integers or booleans if all are, or else strings.
        """
        model = self._model
        problem, task = model.problem, TASKS[model.problem.task]
        columns = self._predict_columns(model, data)
        if task.predicts_number:
            return stack_target_columns(columns, model)
        if not task.predicts_label:
            return columns["prediction"]
        class_indices = {label: index for index, label in enumerate(problem.classes)}
        indices = [class_indices[label] for label in columns["prediction"].tolist()]
        return convert_class_labels(problem)[indices]

    def predict_proba(self, data: Any) -> Array:
        """Predict the probability of each class.

        Args:
            data: N rows of inputs.

        Returns:
            An array (N, K) whose rows sum to 1, with the columns in the order of `classes`.

        Raises:
            InputError: If the run's task is not classification.
        """
        model = self._model
        if not TASKS[task_name := model.problem.task].predicts_label:
            raise InputError(f"predict_proba requires classification, and this run is {task_name}.")
        columns = self._predict_columns(model, data)
        return np.column_stack([columns[f"probability_{name}"] for name in model.problem.classes])

    def answers(self, data: Any) -> dict[str, Array]:
        """Predict every column that `nnlab predict --rebuilt` writes, such as probabilities.

        Args:
            data: N rows of inputs.

        Returns:
            An array (N,) for each column name.
        """
        return self._predict_columns(self._model, data, rebuilt=True)

    def sequel(
        self, data: Any = None, steps: int = 0, temperature: float = 0.7, seed: int = 0
    ) -> Any:
        """Generate autoregressively: forecast a series, or continue a text.

        Args:
            data: The past values or the prompt. A series defaults to the end of its data file.
            steps: How many values or characters to generate. 0 means the run's `horizon`, or
                else 12 values, or 300 characters.
            temperature: The sampling temperature for text. 0 takes the most probable character.
            seed: The random seed for sampling text.

        Returns:
            For a text, a string without the prompt. For a series, an array (steps,), or
            (steps, K) for K targets. For several series, a dict of such arrays by series name.
        """
        steps = Option("steps", int, False, 0, minimum=0).parse(steps)
        temperature = Option("temperature", float, False, 0.7, minimum=0).parse(temperature)
        seed = Option("seed", int, False, 0, minimum=0).parse(seed)
        model = self._model
        predicts_text = TASKS[model.problem.task].predicts_text
        if predicts_text and isinstance(data, str):
            data = Text(data)
        source = None if data is None else _load_source(model, data)
        with self._lock:
            columns = predict_continuation(model, source, steps, temperature, seed).columns
        if predicts_text:
            return str(columns["prediction"][0])
        values = stack_target_columns(columns, model)
        if "series" not in columns:
            return values
        names = list(dict.fromkeys(columns["series"].tolist()))
        return dict(zip(names, np.split(values, len(names)), strict=True))

    def sample(self, count: int, seed: int = 0) -> Array:
        """Generate new examples with a variational autoencoder, as `nnlab predict --samples` does.

        Args:
            count: The number of examples.
            seed: The random seed for the latent vectors.

        Returns:
            An array (count, *input_shape) in the units of the training data. A table has one
            column for each encoded feature, so a category has one for each of its values.

        Raises:
            InputError: If the run is not a variational autoencoder.
        """
        count = Option("count", int, False, 1, minimum=1, maximum=MAX_SAMPLE_COUNT).parse(count)
        seed = Option("seed", int, False, 0, minimum=0).parse(seed)
        model = self._model
        with self._lock:
            return np.concatenate(list(iter_samples(model, count, seed)))

    def evaluate(self, data: Any = None, by: str | None = None) -> dict[str, Any]:
        """Compute the report that `nnlab eval --json` prints.

        Args:
            data: Inputs with their targets. Defaults to the run's test split.
            by: A column of the table. The report then has metrics for each of its groups.
        """
        model = self._model
        source = None if data is None else _load_source(model, data)
        evaluation = Evaluation.from_run(self._directory, source, model, get_components())
        with self._lock:
            return evaluation.build_report(by)

    def inputs(self, data: Any) -> Array:
        """Build the input tensor of the exported ONNX model.

        Args:
            data: N rows of inputs.

        Returns:
            An array (N, *input_shape) of float32, or of float64 if float32 cannot resolve one of
            the columns. A series has one row for each complete window. With several series, an
            extra last channel holds the series index.
        """
        model = self._model
        return build_onnx_inputs(model, _load_source(model, data))

    def export(self, path: str | os.PathLike[str], view: str | None = None) -> None:
        """Export the run, as `nnlab export` does.

        Args:
            path: The output file: `.onnx` for the model, `.npz` for weights or `.csv` for history.
                `.py` is PyTorch code. `.svg`, `.png` and `.pdf` hold a figure.
            view: The view that a figure shows. Defaults to the loss curves.
        """
        export_run(self._directory, _convert_path("path", path), get_components(), view)

    def plot(self, view: str = "loss") -> matplotlib.figure.Figure:
        """Draw a view as a matplotlib figure, which a notebook displays and `savefig` saves.

        Args:
            view: A name that `nnlab show --view` accepts, such as "confusion" or "boundary".

        Raises:
            InputError: If the run has no such view.
        """
        from nnlab.exports.drawing.layout import draw_figure

        return draw_figure(RunViews(self._directory, get_components()).build_figure(view))

    def resume(self, epochs: int | None = None) -> Run:
        """Resume training from the last checkpoint, and return this run, updated.

        Args:
            epochs: The total epoch count, completed ones included. Defaults to the run's own.
        """
        directory = RunDirectory(self.path)  # its own file lock excludes other threads too
        session = Session.from_checkpoint(directory, get_components())
        if epochs:
            session.extend_epochs(epochs)
        try:
            session.train_to_end()
        finally:
            with self._lock:
                self._weights_version = ()  # file times may be too coarse to differ
        return self

    @property
    def _model(self) -> Model:
        """The model, reloaded after any process has saved new weights. Run it under `_lock`."""
        with self._lock:
            version = self._weights_version
            with contextlib.suppress(OSError):  # a loaded model outlives its directory
                status = (self.path / MODEL_FILE).stat()
                version = status.st_ino, status.st_mtime_ns
            if self._cached_model is None or version != self._weights_version:
                self._cached_model = load_model(self._directory, get_components())
                self._weights_version = version
            return self._cached_model

    def _predict_columns(self, model: Model, data: Any, rebuilt: bool = False) -> Columns:
        if TASKS[model.problem.task].predicts_text:
            raise InputError('A language model continues a prompt: call run.sequel("Once upon").')
        source = _load_source(model, data)
        with self._lock:
            return predict_rows(model, source, rebuilt).columns


def train(
    architecture: str | type[Architecture] = DEFAULT_ARCHITECTURE,
    data: Any = "digits",
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Run:
    """Train a model and save its run, as `nnlab run` does.

    Args:
        architecture: The name of an architecture, or a subclass of `Architecture`.
        data: A dataset name, a path, columns by name (a dict or a DataFrame), or a pair
            (x, y), where x is an array (N, ...) or columns by name, and y is (N,) or (N, K).
            In-memory data is not saved, so its run cannot resume.
        out: A new or empty directory for the run. Defaults to a new one under `NNLAB_HOME`.
        **options: Any option of `nnlab run`, with underscores: `batch_size=64, hidden=(32, 32)`.

    Raises:
        InputError: If an argument, an option or the data is invalid.
    """
    if isinstance(architecture, type) and issubclass(architecture, Architecture):
        with _plugins_lock:
            architecture = _get_plugins().add_architecture(architecture)
    elif not isinstance(architecture, str):
        expected = "a name or a subclass of nnlab.Architecture"
        raise InputError(f"architecture must be {expected}, but received {architecture!r}.")
    output_directory = None if out is None else _convert_path("out", out)
    if output_directory:
        validate_output_directory(output_directory)
    data_cache = None
    if not isinstance(data, str | os.PathLike):
        source, target_options = convert_training_data(data, options)
        options |= target_options
        data_cache = DataCache(source)
        data = IN_MEMORY
    options |= {"architecture": architecture, "data": data}
    options = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
    experiment = Experiment.from_options(options, get_components(), data_cache)
    session = Session(experiment, output_directory)
    session.train_to_end()
    assert session.directory is not None
    return Run(session.directory)


def load(run: str | os.PathLike[str] = "last") -> Run:
    """Load a saved run.

    Args:
        run: Its directory, its name in `nnlab runs`, or "last" for the most recent one.

    Raises:
        InputError: If there is no such run.
    """
    _convert_path("run", run)
    return Run(find_run(os.fspath(run)))


def use_plugin(path: str | os.PathLike[str]) -> None:
    """Load a plugin file for the rest of this program, as `nnlab --plugin FILE.py` does.

    Args:
        path: A Python file with at least one function marked `@nnlab.hookimpl`.

    Raises:
        InputError: If the file does not exist or the plugin fails to load.
    """
    with _plugins_lock:
        _get_plugins().require_file(_convert_path("path", path))


def _load_source(model: Model, data: Any) -> Source:
    if isinstance(data, str | os.PathLike):
        return read_source_for_encoder(model.encoder, model.problem, Path(data), DataConfig())
    return convert_data_for_encoder(data, model.encoder)


def _convert_path(argument_name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{argument_name} must be a string or a path, but received {value!r}.")
    return Path(value)
