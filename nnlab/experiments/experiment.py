"""An experiment: resolved options, prepared data and an initialized model."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nnlab import limits
from nnlab.data.config import DataConfig
from nnlab.data.encoders.base import FittedState, PreparedData
from nnlab.data.pipeline import use_single_output
from nnlab.data.problem import Problem
from nnlab.engine.config import LIVE_OPTIONS, SCHEDULE_EPOCHS, Edit
from nnlab.engine.freezing import find_frozen_layers
from nnlab.engine.metrics import Metric, select_metrics
from nnlab.engine.train_step import TrainStep
from nnlab.engine.trainer import Trainer
from nnlab.errors import InputError, make_unknown_name_error
from nnlab.experiments.components import Components
from nnlab.experiments.config import (
    SHARED_OPTIONS,
    ExperimentConfig,
    resolve_paths,
    select_shared_options,
    validate_options,
)
from nnlab.experiments.data_cache import DataCache
from nnlab.experiments.defaults import IMBALANCED_METRIC, resolve_defaults
from nnlab.experiments.trajectory import Trajectory
from nnlab.experiments.transfer import load_initial_weights
from nnlab.models.architecture import Architecture
from nnlab.models.builder import build_model
from nnlab.models.linear import fit_ridge_layers
from nnlab.models.model import Model
from nnlab.models.tasks import TASKS, Forecast, Reconstruction, Task
from nnlab.options import OptionValues, get_options, parse_dataclass
from nnlab.utils.arrays import Array

_KIND_DESCRIPTIONS = {"table": "a table", "image": "images", "sequence": "a sequence"}


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    config: ExperimentConfig
    data: PreparedData
    model: Model
    user_options: OptionValues  # without the defaults
    components: Components
    transfer_note: str = ""  # what `--init-from` loaded
    trajectory: Trajectory = dataclasses.field(default_factory=Trajectory)  # `Session` fills it

    @classmethod
    def from_options(
        cls,
        options: Mapping[str, Any],
        components: Components,
        cache: DataCache | None = None,
        fitted: FittedState | None = None,
    ) -> Experiment:
        """Validate `options`, prepare the data, resolve the defaults and build the model."""
        user_options = validate_options(options, components)
        architecture = components.get_architecture(user_options["architecture"])
        cache, seed = cache or DataCache(), user_options.get("seed", 0)
        data_config = build_data_config(user_options, components)
        data = cache.get_data(data_config, seed, components, fitted)
        if not fitted and data.problem.task in architecture.data_defaults:
            # With `--task auto`, only the prepared data determines which defaults apply.
            data_config = build_data_config(user_options, components, data.problem.task)
            data = cache.get_data(data_config, seed, components)
        problem = data.problem
        if not architecture.supports_problem(problem):
            raise _make_mismatch_error(architecture, problem, data_config, components)
        resolved = user_options | select_shared_options(
            user_options | dataclasses.asdict(data_config), components
        )
        resolved = resolve_defaults(problem, resolved, components, data.splits.train)
        resolved["task"] = problem.task
        config = ExperimentConfig.from_options(resolved, components)
        is_binary = TASKS[problem.task].predicts_label and len(problem.classes) == 2
        if is_binary and config.training.output != "softmax":
            data = use_single_output(data)
        model = build_model(
            config.architecture,
            config.training,
            data.problem,
            data.encoder,
            components.get_loss(config.training.loss),
            require_causality=not fitted,
        )
        find_frozen_layers(model.network, config.training.freeze)  # validates the names
        transfer_note = ""
        if config.training.init_from and not fitted:  # a stored run has weights of its own
            path, transfer_note = load_initial_weights(model.network, config.training.init_from)
            # A name such as "last" would later refer to another run.
            training = dataclasses.replace(config.training, init_from=str(path))
            config = dataclasses.replace(config, training=training)
        if not fitted:
            fit_ridge_layers(model.network, data.splits.train, data.splits.validation)
        experiment = cls(config, data, model, user_options, components, transfer_note)
        for edit in *config.edits, Edit(0, "batch_size", config.training.batch_size):
            experiment.validate_edit(edit)
        return experiment

    @property
    def task(self) -> Task:
        return TASKS[self.data.problem.task]

    @property
    def metric_name(self) -> str:
        """The metric that ranks this run in a sweep: `--metric`, or else the primary metric."""
        return self.config.training.metric or self.task.metrics[0]

    @property
    def plugin_metrics(self) -> dict[str, Metric]:
        return select_metrics(self.components.metrics, self.data.problem.task)

    @property
    def has_holdout(self) -> bool:
        """False if the test rows are the training rows."""
        return self.data.indices.has_holdout or self.data.test_source is not None

    def list_notes(self) -> list[str]:
        """Return the notes on the data, on `--init-from`, and on a metric selected by default."""
        notes = [*self.data.notes, *filter(None, [self.transfer_note])]
        if "metric" in self.user_options or self.metric_name != IMBALANCED_METRIC:
            return notes
        note = (
            "The classes are imbalanced, so balanced accuracy, the mean recall of the classes, "
            "selects the best epoch and ranks sweeps (see --metric and --class-weights)."
        )
        return [*notes, note]

    def create_trainer(self) -> Trainer:
        config, model, splits = self.config, self.model, self.data.splits
        optimizer = self.components.get_optimizer(config.training.optimizer)
        train_step = TrainStep(model.network, model.loss, optimizer, self._compute_class_weights())
        trainer = Trainer(
            train_step, splits.train, splits.validation, config.training, config.edits
        )
        trainer.plugin_metric = self.plugin_metrics.get(config.training.metric)
        return trainer

    def validate_edit(self, edit: Edit) -> None:
        """Raise `InputError` if the trainer could not apply `edit`."""
        parameters = self.model.network.named_parameters
        if edit.name == SCHEDULE_EPOCHS:
            SHARED_OPTIONS["epochs"].parse(edit.value)
        elif edit.name in LIVE_OPTIONS:
            SHARED_OPTIONS[edit.name].parse(edit.value)
        elif edit.name not in parameters:
            raise make_unknown_name_error("parameter", edit.name, [*LIVE_OPTIONS, *parameters])
        else:
            shape = parameters[edit.name].value.shape
            in_bounds = all(0 <= i < size for i, size in zip(edit.index, shape, strict=False))
            if len(edit.index) != len(shape) or not in_bounds:
                raise InputError(f"{edit.name} has no element {list(edit.index)}.")
            if not abs(edit.value) < 1e30:
                raise InputError(f"A weight must be a finite number below 1e30, not {edit.value}.")
        if edit.name == "batch_size":
            row_count = min(int(edit.value) or self.data.problem.rows, self.data.problem.rows)
            value_count = row_count * self.model.network.values_per_example
            hint = "Lower --batch-size, or use smaller layers."
            limits.check_limit(value_count, limits.MAX_BATCH_VALUES, "activations per batch", hint)

    def _compute_class_weights(self) -> Array | None:
        """Return n / (K · count) for each class, so that all K have the same total weight."""
        problem, targets = self.data.problem, self.data.splits.train.targets
        if self.config.training.class_weights == "none":
            return None
        if not self.task.predicts_label or targets is None:
            raise InputError(f"--class-weights is for classification, not {problem.task}.")
        counts = np.bincount(targets, minlength=len(problem.classes))
        weights: Array = len(targets) / (np.count_nonzero(counts) * np.maximum(counts, 1))
        return weights.astype(np.float32)


def build_data_config(options: OptionValues, components: Components, task: str = "") -> DataConfig:
    """Return the data options in `options`, with the dataset's defaults for the others.

    The architecture's `data_defaults` for `task` apply to the options that neither of them sets.
    """
    shared = select_shared_options(options, components)
    overrides = {name: value for name, value in shared.items() if name in get_options(DataConfig)}
    dataset = components.datasets.get(overrides.get("data", DataConfig.data))
    defaults = dict(dataset.defaults) if dataset else {}
    default_target = parse_dataclass(DataConfig, defaults).target
    if parse_dataclass(DataConfig, defaults | overrides).target != default_target:
        defaults.pop("task", None)  # the dataset's task applies only to its own target
    if overrides.get("task") == "auto":
        del overrides["task"]
    architecture = components.get_architecture(options["architecture"])
    defaults = dict(architecture.data_defaults.get(task, {})) | defaults
    if architecture.tasks == (Reconstruction.name,) and defaults.get("task") != Forecast.name:
        defaults["task"] = Reconstruction.name
    return parse_dataclass(DataConfig, defaults | resolve_paths(overrides, components))


def _make_mismatch_error(
    architecture: type[Architecture], problem: Problem, config: DataConfig, components: Components
) -> InputError:
    """Return an error that suggests other architectures for the data, and other data."""
    name, data_name = architecture.name, Path(config.data).name
    if problem.kind not in architecture.kinds:
        expected = " or ".join(_KIND_DESCRIPTIONS[kind] for kind in architecture.kinds)
        reason = f"needs {expected}, and {data_name} is {_KIND_DESCRIPTIONS[problem.kind]}"
    else:
        expected = " or ".join(architecture.tasks)
        reason = f"supports {expected}, and the task on {data_name} is {problem.task}"
    compatible = [a.name for a in components.architectures.values() if a.supports_problem(problem)]
    examples = [
        dataset
        for task in architecture.tasks
        for kind, dataset in TASKS[task].example_datasets.items()
        if kind in architecture.kinds and dataset != data_name
    ]
    hints = [f"Use {' or '.join(compatible[:3])} on it."] if compatible else []
    hints += [f"{name} supports --data {dataset}." for dataset in examples[:1]]
    return InputError(" ".join([f"{name} {reason}.", *hints]))
