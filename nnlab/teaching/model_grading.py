"""What run parts and plugin parts share: the assignment's data, and the mark for a score."""

from abc import ABC, abstractmethod
from pathlib import Path

from nnlab.data.encoders.base import PreparedData
from nnlab.data.pipeline import read_source_for_encoder
from nnlab.data.sources import Source
from nnlab.engine.examples import Examples
from nnlab.errors import InputError
from nnlab.experiments.components import Components
from nnlab.experiments.data_cache import DataCache
from nnlab.experiments.defaults import list_metric_names
from nnlab.experiments.experiment import build_data_config
from nnlab.models.tasks import TASKS, Reconstruction
from nnlab.teaching.assignment import RunPart
from nnlab.teaching.grades import PartGrade, RunResult


class ModelGrader(ABC):
    """Grades one part by a model's test score. The constructor raises the part's own errors."""

    def __init__(self, part: RunPart, components: Components) -> None:
        self._part = part
        self._components = components
        self._data_cache = DataCache()
        options = part.data_options
        if part.metric in Reconstruction.metrics:
            options = {"task": Reconstruction.name} | options
        self._config = build_data_config(options, components)
        self._reference = self._data_cache.get_data(self._config, 0, components)
        encoder, problem = self._reference.encoder, self._reference.problem
        task = TASKS[problem.task]
        metric_names = list_metric_names(problem, components)
        if part.metric not in metric_names:
            raise InputError(
                f"The task is {task.name}, so the metric must be {' or '.join(metric_names)}, "
                f"not {part.metric}."
            )
        self.notes: list[str] = []  # about the teacher's test file
        self._test_source: Source | None = None
        if part.test:
            test_path = Path(part.test)
            self._test_source = read_source_for_encoder(encoder, problem, test_path, self._config)
            self.notes = encoder.encode(self._test_source, problem, with_targets=True).notes

    @abstractmethod
    def fill_grade(self, path: Path, grade: PartGrade, result: RunResult) -> None:
        """Grade `path` into `grade` and `result`. Raise `InputError` if it fails."""

    def _select_test_examples(self, data: PreparedData) -> Examples:
        """Return the private test file encoded like `data`, or else the test split of `data`."""
        if self._test_source is None:
            return data.splits.test
        return data.encoder.encode(self._test_source, data.problem, with_targets=True).examples

    def _assign_mark(self, score: float, grade: PartGrade, result: RunResult) -> None:
        part, metric = self._part, self._components.metrics[self._part.metric]
        name = "test" if part.scoring == "weights" else "mean test"
        statement = f"The {name} {metric.label} is {metric.format_value(score)}"
        requirements = [
            f"{mark} requires {metric.format_value(threshold)}"
            for mark, threshold in reversed(part.rank_thresholds())
        ]
        if (mark := part.find_mark(score)) is None:
            raise InputError(f"{statement}, and {requirements[0]}.")
        result.mark, grade.points = mark, part.compute_points(mark)
        grade.feedback += f"{statement}, so the mark is {mark}.", f"({', '.join(requirements)})"
