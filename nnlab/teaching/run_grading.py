"""Grading of a submitted run. Its recorded scores are never used."""

import statistics
from pathlib import Path
from typing import override

import numpy as np

from nnlab.data.columns.type_inference import KEEP_SENTINELS
from nnlab.data.config import DataConfig
from nnlab.data.pipeline import compute_data_checksum
from nnlab.data.table import Table
from nnlab.engine.config import LIVE_OPTIONS, SCHEDULE_EPOCHS
from nnlab.engine.evaluation import run_evaluation
from nnlab.engine.outcomes import compute_plugin_scores
from nnlab.errors import InputError
from nnlab.experiments.components import Components
from nnlab.experiments.config import ExperimentConfig, select_shared_options
from nnlab.experiments.data_cache import get_split_seed
from nnlab.experiments.experiment import Experiment
from nnlab.experiments.loading import load_config
from nnlab.options import OptionValues
from nnlab.storage import migration
from nnlab.storage.run_directory import RunDirectory
from nnlab.teaching import run_audit
from nnlab.teaching.assignment import RunPart
from nnlab.teaching.grades import PartGrade, RunResult
from nnlab.teaching.model_grading import ModelGrader
from nnlab.teaching.retraining import count_parameters, train_network
from nnlab.teaching.run_validation import RunValidator
from nnlab.utils.threads import use_threads

# These take the assignment's value. Another value passes if it gives the same splits.
_OVERRIDDEN_OPTIONS = ("split_by", "group", "sheet")


class RunGrader(ModelGrader):
    def __init__(self, part: RunPart, components: Components) -> None:
        super().__init__(part, components)
        self._validator = RunValidator(part, self._config, self._reference, components)
        self._scores_by_options: dict[str, float] = {}  # students often submit equal options

    @override
    def fill_grade(self, path: Path, grade: PartGrade, result: RunResult) -> None:
        """`path` is the run directory."""
        part = self._part
        run_audit.validate_files(path, run_audit.REQUIRED_FILES)
        run = RunDirectory(path, trusted=False)
        weights = run.read_weights()
        result.weights_digest = run_audit.hash_weights(weights)
        result.architecture = str(run.read_options()["architecture"])
        self._validator.validate_architecture(result.architecture)
        submitted = load_config(run, self._components)
        self._validator.validate_data_config(submitted.data)
        self._validator.validate_constraints(submitted)
        experiment = self._rebuild_experiment(run, submitted.data)
        network = experiment.model.network
        result.parameters = count_parameters(network)
        result.flag = run_audit.find_history_mismatch(
            run, experiment, weights, part.scoring == "weights"
        )
        if part.scoring == "weights":
            self._validator.validate_split(experiment, run.read_manifest().format)
            network.load_state_dict(weights)
            result.score = self._compute_test_score(experiment)
            self._validator.validate_parameter_count(experiment)
            if not np.isfinite(network.values).all():
                raise InputError("The weights contain NaN or infinite values.")
        else:
            result.score = self._compute_mean_score(submitted, grade.feedback)
        self._assign_mark(result.score, grade, result)

    def _create_experiment(self, options: OptionValues, **overrides: object) -> Experiment:
        """Build on the assignment's data. `init_from` is an untrusted path, and is never read."""
        overrides |= {"architecture": options["architecture"], "init_from": ""}
        options = options | {"data": self._config.data}
        options |= select_shared_options(overrides, self._components)
        experiment = Experiment.from_options(options, self._components, self._data_cache)
        self._validator.validate_data(experiment)
        return experiment

    def _get_data_options(self, *names: str) -> OptionValues:
        return {name: getattr(self._config, name) for name in names}

    def _rebuild_experiment(self, run: RunDirectory, submitted: DataConfig) -> Experiment:
        """Return the untrained experiment on the run's own split of the assignment's data."""
        manifest, options = run.read_manifest(), run.read_options()
        if manifest.format == 1:
            options = self._migrate_options(options)
        else:
            options |= self._get_data_options(*_OVERRIDDEN_OPTIONS)
        experiment = self._create_experiment(options, freeze=())
        if compute_data_checksum(experiment.data) != manifest.data_checksum:
            if manifest.format > 1:
                self._validator.require_equal_options(submitted, _OVERRIDDEN_OPTIONS)
            raise InputError("The run was trained on different rows from the assignment's.")
        return experiment

    def _compute_mean_score(self, submitted: ExperimentConfig, feedback: list[str]) -> float:
        """Retrain `submitted` on the assignment's split, once for each of its seeds."""
        part, metric = self._part, self._components.metrics[self._part.metric]
        options = submitted.to_options() | self._get_data_options(*_OVERRIDDEN_OPTIONS)
        options["edits"] = [
            {"step": edit.step, "name": edit.name, "value": edit.value}
            for edit in submitted.edits
            if edit.name in (*LIVE_OPTIONS, SCHEDULE_EPOCHS)
        ]
        if len(options["edits"]) < len(submitted.edits):
            feedback.append("Edits of individual weights are omitted in retraining.")
        overrides: OptionValues = {"threads": 1, "folds": 0}
        overrides["split_seed"] = get_split_seed(self._config, 0)
        if submitted.training.init_from:
            overrides["freeze"] = ()
            feedback.append("--init-from and --freeze are omitted in retraining.")
        scores = []
        for seed in part.seeds:
            experiment = self._create_experiment(options, seed=seed, **overrides)
            self._validator.validate_split(experiment)
            self._validator.validate_parameter_count(experiment)
            self._validator.validate_operation_count(experiment)
            if (key := repr(experiment.config.to_options())) not in self._scores_by_options:
                train_network(experiment)
                self._scores_by_options[key] = self._compute_test_score(experiment)
            scores.append(self._scores_by_options[key])
            value = metric.format_value(scores[-1])
            feedback.append(f"Retrained with seed {seed}: test {metric.label} {value}.")
        return statistics.mean(scores)  # exact, so equal scores on a threshold reach it

    def _compute_test_score(self, experiment: Experiment) -> float:
        model, test = experiment.model, self._select_test_examples(experiment.data)
        with use_threads(1):
            result = run_evaluation(model.network, model.loss, test)
        plugin_scores = compute_plugin_scores(experiment.plugin_metrics.values(), result.outcomes)
        return float((result.compute_metrics() | plugin_scores)[self._part.metric])

    def _migrate_options(self, options: OptionValues) -> OptionValues:
        """Return the options that prepare data as format 1 did, whatever config.toml adds."""
        options = migration.upgrade_options(migration.downgrade_options(options))
        options["sheet"] = self._config.sheet
        if isinstance(self._reference.source, Table):  # format 1 detected no sentinels
            options["missing"] = [*self._config.missing, KEEP_SENTINELS]
        return options
