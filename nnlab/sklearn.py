"""scikit-learn estimators. They train in memory, and write no run directory."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from nnlab.api import get_components
from nnlab.data.config import DataConfig, TaskName
from nnlab.data.encoders.arrays import prepare_arrays
from nnlab.data.encoders.base import FittedState, PreparedData
from nnlab.data.encoders.table import prepare_table
from nnlab.data.in_memory import convert_data_for_encoder, convert_training_data
from nnlab.data.sources import Arrays, Source
from nnlab.data.splitting import Splitter
from nnlab.data.table import Table
from nnlab.engine.state import DivergenceError
from nnlab.engine.trainer import Trainer
from nnlab.errors import InputError
from nnlab.experiments.components import Components
from nnlab.experiments.config import DEFAULT_ARCHITECTURE, ExperimentConfig
from nnlab.experiments.data_cache import IN_MEMORY, DataCache, get_split_seed
from nnlab.experiments.experiment import Experiment
from nnlab.models.builder import build_model
from nnlab.models.model import Model
from nnlab.options import Option
from nnlab.utils.arrays import Array
from nnlab.utils.threads import IdleCoreMonitor, select_thread_count, use_threads

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError:
    raise ImportError(
        "nnlab.sklearn requires scikit-learn. Install it: pip install 'scikit-learn>=1.10'"
    ) from None

__all__ = ["NNLabClassifier", "NNLabRegressor"]

_TABLE_OPTIONS = frozenset(["ignore", "features", "kind", "missing", "group"])
_REPLACEMENT_BY_OPTION = {
    "data": "pass X to fit",
    "target": "pass y to fit",
    "test": "call score",
    "task": "the estimator's class sets it",
    "split": "set validation_fraction",
    "seed": "set random_state",
    "folds": "call cross_val_score",
}
_VALIDATION_FRACTION = Option("validation_fraction", float, False, 0.15, minimum=0, maximum=0.9)
_ARRAY_CHECKS = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class _TrainingData(DataCache):
    """Splits a source into training and validation rows, with no test rows."""

    def __init__(self, source: Source, validation_fraction: float) -> None:
        super().__init__()
        self._source = source
        self._ratios = 1 - validation_fraction, validation_fraction, 0.0

    def get_data(
        self,
        config: DataConfig,
        seed: int,
        components: Components,
        fitted: FittedState | None = None,
    ) -> PreparedData:
        splitter = Splitter(self._ratios, get_split_seed(config, seed), config.train_size)
        if isinstance(self._source, Table):
            return prepare_table(self._source, config, splitter, fitted)
        assert isinstance(self._source, Arrays)
        return prepare_arrays(self._source, config, splitter, fitted)


class _NNLabEstimator(BaseEstimator):  # type: ignore[misc]
    """The parameters, training and inference that both estimators share."""

    def __init__(
        self,
        architecture: str = DEFAULT_ARCHITECTURE,
        *,
        hidden: int | Sequence[int] | None = None,
        activation: str | Sequence[str] | None = None,
        dropout: float | Sequence[float] | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        optimizer: str | None = None,
        loss: str | None = None,
        schedule: str | None = None,
        weight_decay: float | None = None,
        class_weights: str | None = None,
        early_stopping: int | None = None,
        metric: str | None = None,
        shape: Sequence[int] | None = None,
        threads: int | None = None,
        validation_fraction: float = 0.15,
        random_state: int | np.random.RandomState | None = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.architecture = architecture
        self.hidden = hidden
        self.activation = activation
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.optimizer = optimizer
        self.loss = loss
        self.schedule = schedule
        self.weight_decay = weight_decay
        self.class_weights = class_weights
        self.early_stopping = early_stopping
        self.metric = metric
        self.shape = shape
        self.threads = threads
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _collect_options(self) -> dict[str, Any]:
        """Return the options of `nnlab.train` that the parameters set."""
        parameters = self.get_params(deep=False)
        del parameters["validation_fraction"], parameters["random_state"], parameters["options"]
        if not isinstance(self.options, Mapping | None):
            raise InputError(f"options must be a dict, but received {self.options!r}.")
        options = {name.replace("-", "_"): value for name, value in (self.options or {}).items()}
        for name in options:
            if name in parameters or name in _REPLACEMENT_BY_OPTION:
                remedy = _REPLACEMENT_BY_OPTION.get(name, f"set the parameter {name}")
                raise InputError(f"options must not contain {name!r}: {remedy}.")
        options |= {name: value for name, value in parameters.items() if value is not None}
        seed: Any = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        # The automatic split could take a column of subjects away from the inputs.
        split_by = "auto" if "group" in options else "random"
        return {"split_by": split_by} | options | {"data": IN_MEMORY, "seed": int(seed)}

    def _validate_training_data(self, X: Any, y: Any) -> Any:
        """Return `X` as a float array, or unchanged if it is a DataFrame that needs encoding."""
        self.__dict__.pop("weights_", None)  # a failed fit must not leave the previous model
        validate_data(self, X, y, skip_check_array=True)
        if hasattr(X, "columns") and len(X):
            has_table_options = not _TABLE_OPTIONS.isdisjoint(self._collect_options())
            if has_table_options or not all(_is_numeric(X[name]) for name in X.columns):
                return X
        return validate_data(self, X, ensure_min_samples=2, **_ARRAY_CHECKS)

    def _fit_network(self, X: Any, y: Array, task: TaskName, can_validate: bool = True) -> None:
        check_consistent_length(X, y)
        options = self._collect_options() | {"task": str(task)}
        if isinstance(X, np.ndarray) and not _TABLE_OPTIONS.isdisjoint(options):
            X = {f"x{index}": column for index, column in enumerate(X.T)}
        elif hasattr(X, "columns"):
            kinds = [f"{name}=category" for name in X.columns if _is_categorical(X[name])]
            options["kind"] = (*kinds, *_list_values(options, "kind"))
        source, target_options = convert_training_data((X, y), options)
        options |= target_options
        if isinstance(source, Table):  # y is never missing, even if it is -999
            markers = [f"{name}=none" for name in options["target"]]
            options["missing"] = (*_list_values(options, "missing"), *markers)
        fraction = _VALIDATION_FRACTION.parse(self.validation_fraction) if can_validate else 0.0
        data = _TrainingData(source, fraction)
        experiment = Experiment.from_options(options, get_components(), data)
        trainer = _train_experiment(experiment)

        self._problem, self._encoder = experiment.model.problem, experiment.model.encoder
        self._column_names = list(map(str, getattr(X, "columns", X))) if target_options else []
        self.options_ = experiment.config.to_options()
        self.notes_ = experiment.list_notes()
        self.history_ = trainer.history
        self.n_iter_ = trainer.progress.epoch
        self.weights_ = trainer.network.state_dict()

    def _build_model(self) -> Model:
        """Layers store their activations, so each call gets its own, and threads share nothing."""
        components = get_components()
        config = ExperimentConfig.from_options(self.options_, components)
        training = config.training
        loss = components.get_loss(training.loss)
        model = build_model(config.architecture, training, self._problem, self._encoder, loss)
        model.network.load_state_dict(self.weights_)
        return model

    def _compute_outputs(self, X: Any) -> tuple[Model, Array]:
        """Return the model and its outputs (N, K). Columns are matched by position."""
        check_is_fitted(self)
        if not self._column_names:
            X = validate_data(self, X, reset=False, **_ARRAY_CHECKS)
        elif hasattr(X, "columns") and len(X):
            validate_data(self, X, reset=False, skip_check_array=True)
            X = dict(zip(self._column_names, (X[name] for name in X.columns), strict=True))
        else:
            X = validate_data(self, X, reset=False, dtype=object, ensure_all_finite=False)
            X = dict(zip(self._column_names, X.T, strict=True))
        model, source = self._build_model(), convert_data_for_encoder(X, self._encoder)
        encoded = self._encoder.encode(source, self._problem, with_targets=False)
        with np.errstate(all="ignore"):
            return model, model.compute_outputs(encoded.examples)


class NNLabClassifier(ClassifierMixin, _NNLabEstimator):  # type: ignore[misc]
    """A neural-network classifier that scales, encodes and imputes its own inputs.

    `X` is an array (N, D), or a DataFrame that may have text, categorical and date columns. A
    parameter that is None takes nnlab's default for the data. Those not listed below are the
    options of `nnlab run` with the same names.

    Args:
        architecture: The name of a built-in or a plugin's architecture.
        shape: Read each row as an image (H, W) or (C, H, W), or as a sequence (T,).
        validation_fraction: The fraction of the rows that select the best epoch. With 0, every
            row is a training row, and the last epoch is kept.
        random_state: The seed, a `RandomState`, or None for NumPy's global generator.
        options: Any other options of `nnlab run`, such as `{"batch_norm": True}`.

    Attributes:
        classes_: The sorted class labels (K,).
        options_: Every option, with the defaults resolved.
        weights_: The state dict.
        history_: The metrics of each epoch.
        notes_: Messages about the data.
        n_iter_: The number of epochs trained.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train on `X` (N, D) and the labels `y` (N,)."""
        X = self._validate_training_data(X, y)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, indices, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            raise InputError(f"y has only one class, {y[0]}. Training requires two or more.")
        # A class with fewer than 3 rows has none in the validation split.
        can_validate = int(counts.max()) >= 3
        self._fit_network(X, indices, TaskName.CLASSIFICATION, can_validate)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return the class probabilities (N, K), in the order of `classes_`."""
        model, outputs = self._compute_outputs(X)
        order = np.argsort(list(map(int, model.problem.classes)))
        return model.compute_probabilities(outputs)[:, order]

    def predict(self, X: Any) -> Array:
        """Return the most probable label (N,)."""
        indices = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[indices]
        return labels


class NNLabRegressor(RegressorMixin, _NNLabEstimator):  # type: ignore[misc]
    """A neural-network regressor for one or several targets, which it standardizes itself.

    It has the parameters and attributes of `NNLabClassifier`, except for `classes_`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Train on `X` (N, D) and the targets `y`, (N,) or (N, K)."""
        X = self._validate_training_data(X, y)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self._fit_network(X, y, TaskName.REGRESSION)
        return self

    def predict(self, X: Any) -> Array:
        """Return the predictions in the units of `y`: (N,), or (N, K) for several targets."""
        model, outputs = self._compute_outputs(X)
        offset, scale = model.encoder.get_target_scaling()
        values: Array = offset + scale * outputs
        return values[:, 0] if values.shape[1] == 1 else values


def _train_experiment(experiment: Experiment) -> Trainer:
    """Train to the end, and leave the selected weights in the network."""
    trainer, monitor = experiment.create_trainer(), IdleCoreMonitor()
    if not experiment.has_holdout:  # otherwise each epoch would score every training row
        trainer.validation = trainer.train_sample
    trainer.warm_up()
    try:
        while not trainer.finished:
            with use_threads(select_thread_count(trainer.config.threads, monitor)):
                list(trainer.train_time_slice())
    except DivergenceError:
        location = f"in epoch {trainer.progress.epoch + 1} with lr={trainer.config.lr:g}"
        raise InputError(f"Training diverged {location}. Lower lr.") from None
    if experiment.has_holdout:
        trainer.load_selected_weights()
    return trainer


def _is_categorical(column: Any) -> bool:
    return str(column.dtype).lower().startswith("categor")


def _is_numeric(column: Any) -> bool:
    return not _is_categorical(column) and np.asarray(column).dtype.kind in "biuf"


def _list_values(options: Mapping[str, Any], name: str) -> list[Any]:
    """Return the values of a repeatable option, which may be absent or a single value."""
    return list(np.atleast_1d(options.get(name, ())).tolist())
