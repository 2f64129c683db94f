"""Grading of a submitted architecture. It trains in the sandbox, and is scored outside it."""

import statistics
from pathlib import Path
from typing import override

import numpy as np

from nnlab.engine.evaluation import predict_class_indices
from nnlab.engine.examples import Examples
from nnlab.engine.outcomes import ClassOutcomes, NumericOutcomes, Outcomes, compute_plugin_scores
from nnlab.errors import InputError
from nnlab.experiments.components import Components
from nnlab.teaching.assignment import RunPart
from nnlab.teaching.grades import PartGrade, RunResult
from nnlab.teaching.model_grading import ModelGrader
from nnlab.teaching.sandbox_training import train_plugin_in_sandbox, validate_plugin_task
from nnlab.teaching.submitted_files import read_submitted_file
from nnlab.utils.arrays import Array


class PluginGrader(ModelGrader):
    def __init__(self, part: RunPart, components: Components) -> None:
        super().__init__(part, components)
        validate_plugin_task(self._reference.problem)

    @override
    def fill_grade(self, path: Path, grade: PartGrade, result: RunResult) -> None:
        """`path` is the submission's directory."""
        part, data = self._part, self._reference
        source = read_submitted_file(path, f"{part.name}.py")
        train, validation, _ = data.splits
        test = self._select_test_examples(data)
        metric, scores = self._components.metrics[part.metric], []
        for seed in part.seeds:
            options = part.fixed | {"seed": seed, "threads": 1}
            call = train_plugin_in_sandbox(source, data.problem, train, validation, test, options)
            if call.error or not np.isfinite(call.outputs[0]).all():
                raise InputError(f"Training failed: {call.error or 'an output is not finite'}.")
            outcomes = _compare_outputs(call.outputs[0].astype(np.float64), test)
            metrics = outcomes.compute_metrics() | compute_plugin_scores([metric], outcomes)
            scores.append(metrics[part.metric])
            value = metric.format_value(scores[-1])
            grade.feedback.append(f"Trained with seed {seed}: test {metric.label} {value}.")
        result.score = statistics.mean(scores)
        self._assign_mark(result.score, grade, result)


def _compare_outputs(outputs: Array, test: Examples) -> Outcomes:
    if not test.class_output_count:
        return NumericOutcomes.from_outputs(outputs, test)
    predictions = predict_class_indices(outputs)
    class_count = max(test.class_output_count, 2)
    return ClassOutcomes(np.asarray(test.targets), predictions, class_count, outputs[:, -1])
