"""The public lesson API: `Lesson`, its parts, and the `Desk` that its callbacks receive."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from nnlab.data.problem import Splits
from nnlab.engine.metrics import METRICS, normalize_metric_name
from nnlab.engine.network import Network
from nnlab.engine.state import EpochRecord
from nnlab.errors import InputError, format_exception_summary, make_unknown_name_error
from nnlab.experiments.components import Components
from nnlab.experiments.experiment import Experiment
from nnlab.experiments.session import Session
from nnlab.figures import Figure
from nnlab.storage.manifest import RunStatus
from nnlab.teaching.check import Check

Knobs = Mapping[str, Any]
"""The current value of each knob, by name."""

_lesson_components: ContextVar[Components | None] = ContextVar("components", default=None)


@contextlib.contextmanager
def use_components(components: Components) -> Iterator[None]:
    """Bind `components` while a lesson's code runs, because `Desk.trained` does not take them."""
    with _lesson_components.set(components):
        yield


@dataclass(frozen=True)
class Desk:
    """The state of a lesson: knob values and a training session. `desk[name]` is a knob's value.

    The lab passes one to each view and to the challenge. Checks create their own with `trained`.

    Args:
        knobs: The current value of each knob, by name.
        session: The training session of the lesson's experiment.
    """

    knobs: Knobs
    session: Session

    # Set by `api.py` to the plugins of the Python program, for calls from outside a lesson.
    get_default_components: ClassVar[Callable[[], Components]]

    def __post_init__(self) -> None:
        _validate_argument(self, "knobs", isinstance(self.knobs, Mapping), "a dict")
        _validate_argument(self, "session", isinstance(self.session, Session), "a Session")

    @classmethod
    def from_options(cls, options: Mapping[str, Any], knobs: Knobs | None = None) -> Desk:
        """Return a desk whose network is initialized but not trained.

        Args:
            options: The experiment's options, as keywords of `nnlab.train`.
            knobs: The knob values that the desk exposes. They do not affect the experiment.
        """
        components = _lesson_components.get() or cls.get_default_components()
        return cls(
            knobs or {}, Session(Experiment.from_options(options, components), is_stored=False)
        )

    @classmethod
    def trained(cls, options: Mapping[str, Any], knobs: Knobs | None = None) -> Desk:
        """Train a network as the lab would, without saving a run, and return its desk.

        Args:
            options: The experiment's options, as keywords of `nnlab.train`.
            knobs: The knob values that the desk exposes. They do not affect the experiment.
        """
        desk = cls.from_options(options, knobs)
        desk.session.train_to_end()
        return desk

    def __getitem__(self, name: str) -> Any:
        _validate_name("knob", name, self.knobs)
        return self.knobs[name]

    @property
    def experiment(self) -> Experiment:
        """The resolved options, the prepared data and the model."""
        return self.session.experiment

    @property
    def network(self) -> Network:
        """The network, with the weights of the latest training step."""
        return self.experiment.model.network

    @property
    def history(self) -> list[EpochRecord]:
        """The metrics of each completed epoch."""
        return self.session.trainer.history

    @property
    def finished(self) -> bool:
        """Whether training has completed without diverging."""
        return self.session.summary.status == RunStatus.FINISHED

    def score(self, metric: str, split: str = "validation") -> float:
        """Return a final metric, or NaN until training finishes, so that `<` and `>` are false.

        Args:
            metric: `loss`, or a metric such as `accuracy` or `r2`. NaN if the task lacks it.
            split: `train`, `validation` or `test`.
        """
        metric = normalize_metric_name(str(metric))
        _validate_name("metric", metric, METRICS)
        _validate_name("split", split, Splits._fields)
        value = self.session.summary.metrics.get(split, {}).get(metric)
        return value if self.finished and value is not None else math.nan


@dataclass(frozen=True)
class Knob:
    """A discrete parameter of a lesson, which the student sets with the arrow keys.

    Args:
        name: Its label, and its key in `Desk` and `Knobs`.
        values: The values that it can take, in order.
        start: The initial value, one of `values`. Defaults to the first.
    """

    name: str
    values: Sequence[Any]
    start: Any = None

    def __post_init__(self) -> None:
        _validate_argument(self, "name", isinstance(self.name, str), "a string")
        has_values = _is_collection(self.values) and len(self.values) > 0
        _validate_argument(self, "values", has_values, "a non-empty list")
        is_listed = self.start is None or self.start in self.values
        _validate_argument(self, "start", is_listed, f"one of {self.values!r}")


@dataclass(frozen=True)
class Question:
    """A multiple-choice question, which the student answers before experimenting.

    Args:
        text: The question.
        choices: The possible answers. The lab shows at most six.
        answer: The correct answer, one of `choices`.
        why: The explanation that is shown after the student has answered.
        feedback: By wrong choice, why it is wrong. It is shown before `why`.
    """

    text: str
    choices: Sequence[str]
    answer: str
    why: str
    feedback: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _validate_argument(self, "choices", _is_collection(self.choices), "a list")
        _validate_argument(self, "answer", self.answer in self.choices, f"one of {self.choices!r}")
        is_valid = _is_text_mapping(self.feedback) and all(
            choice in self.choices and choice != self.answer for choice in self.feedback
        )
        _validate_argument(self, "feedback", is_valid, "a dict from wrong choices to strings")


@dataclass(frozen=True)
class Challenge:
    """The goal that completes a lesson, once its question is answered.

    Args:
        text: The instructions.
        met: A predicate on the `Desk`, evaluated whenever the knobs or the network change.
        solution: Knob values that satisfy `met` after training. Omitted knobs keep their initial
            values.
    """

    text: str
    met: Callable[[Desk], object]
    solution: Knobs

    def __post_init__(self) -> None:
        _validate_argument(self, "met", callable(self.met), "a function of the Desk")
        _validate_argument(self, "solution", isinstance(self.solution, Mapping), "a dict")


@dataclass(frozen=True)
class Lesson:
    """An interactive tutorial. A plugin returns lessons from its `nnlab_lessons` hook.

    Args:
        name: The argument of `nnlab lesson`, under which completion is stored.
        title: A one-line heading.
        text: What the student reads before the question. Blank lines separate paragraphs, and a
            paragraph that is indented more than the others is a formula, which keeps its lines.
        knobs: The parameters that the student can change, with distinct names.
        question: What the student predicts before experimenting.
        challenge: The goal that completes the lesson.
        experiment: A function from the knob values to options, as keywords of `nnlab.train`.
            `None` if the lesson trains no network.
        views: Each is the name of a built-in view, or a function from the `Desk` to a `Figure`.
        checks: A function that yields a `Check` for each numerical claim of the lesson.
        unit: The heading under which the lesson is listed.
        explanation: Paragraphs like `text`, which are shown once the question is answered.
        summary: What to remember, shown at the end.
        pytorch: The PyTorch name of the idea, shown after `summary`.
        terms: The glossary's definition of each term that the lesson introduces.
    """

    name: str
    title: str
    text: str
    knobs: Sequence[Knob]
    question: Question
    challenge: Challenge
    experiment: Callable[[Knobs], Mapping[str, Any]] | None = None
    views: Sequence[str | Callable[[Desk], Figure]] = ("loss",)
    checks: Callable[[], Iterable[Check]] = tuple
    unit: str = ""
    explanation: str = ""
    summary: str = ""
    pytorch: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        field_types = {"name": str, "text": str, "question": Question, "challenge": Challenge}
        field_types |= dict.fromkeys(("unit", "explanation", "summary", "pytorch"), str)
        for name, field_type in field_types.items():
            has_type = isinstance(getattr(self, name), field_type)
            _validate_argument(self, name, has_type, f"a {field_type.__name__}")
        has_knobs = _is_collection(self.knobs, Knob) and len(self.initial_knobs) == len(self.knobs)
        _validate_argument(self, "knobs", has_knobs, "a list of Knob with distinct names")
        for name in self.challenge.solution:
            _validate_name("solution knob", name, self.initial_knobs)
        has_experiment = self.experiment is None or callable(self.experiment)
        _validate_argument(self, "experiment", has_experiment, "a function of the knobs, or None")
        has_views = _is_collection(self.views, (str, Callable))
        _validate_argument(self, "views", has_views, "a list of view names and functions")
        _validate_argument(self, "checks", callable(self.checks), "a function that yields Check")
        has_terms = _is_text_mapping(self.terms) and all(
            isinstance(term, str) and term.strip() for term in self.terms
        )
        _validate_argument(self, "terms", has_terms, "a dict from non-empty terms to definitions")

    @property
    def initial_knobs(self) -> dict[str, Any]:
        """The initial value of each knob, by name."""
        return {
            knob.name: knob.values[0] if knob.start is None else knob.start for knob in self.knobs
        }

    def run_checks(self, components: Components) -> list[Check]:
        """Return the checks, prefixed with the lesson's name. An exception is a failed check.

        Args:
            components: The architectures, datasets and optimizers that `Desk.trained` can use.
        """
        results: list[Check] = []
        try:
            with use_components(components):
                for check in self.checks():
                    results.append(replace(check, name=f"{self.name}: {check.name}"))
        except Exception as error:
            results.append(Check(f"{self.name}: runs", False, format_exception_summary(error)))
        return results


def group_by_unit(lessons: Iterable[Lesson]) -> dict[str, list[Lesson]]:
    """Group `lessons` in order. If any has a unit, those without one are under "Other"."""
    lessons = list(lessons)
    default_unit = "Other" if any(lesson.unit for lesson in lessons) else ""
    units: dict[str, list[Lesson]] = {}
    for lesson in lessons:
        units.setdefault(lesson.unit or default_unit, []).append(lesson)
    return units


def _is_text_mapping(value: object) -> bool:
    return isinstance(value, Mapping) and _is_collection(value.values(), str)


def _is_collection(value: object, item_type: Any = object) -> bool:
    if isinstance(value, str) or not isinstance(value, Collection):
        return False
    return all(isinstance(item, item_type) for item in value)


def _validate_argument(instance: object, name: str, is_valid: bool, expected: str) -> None:
    if not is_valid:
        argument = f"{type(instance).__name__}.{name}"
        raise InputError(f"{argument} must be {expected}, not {getattr(instance, name)!r}.")


def _validate_name(category: str, name: str, known_names: Collection[str]) -> None:
    if name not in known_names:
        raise make_unknown_name_error(category, str(name), known_names)
