"""The parts of an assignment and their requirements, read from a TOML file."""

import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from nnlab.data.config import DataConfig
from nnlab.engine.metrics import normalize_metric_name
from nnlab.errors import InputError, make_unknown_name_error
from nnlab.experiments.components import Components
from nnlab.experiments.config import (
    get_architecture_options,
    normalize_option_names,
    rebase_paths,
    validate_options,
)
from nnlab.options import Option, OptionValues, get_options
from nnlab.storage.serialization import read_toml

ANSWERS_FILE = "answers.toml"
DEFAULT_MAX_OPERATIONS = 1e13
_DERIVED_FIELDS = ("name", "data_options", "higher_is_better")
# Grading sets these itself, so [fixed] and [bounds] cannot constrain them.
_GRADER_OPTIONS = ("data", "test", "split_seed", "seed", "threads", "folds", "init_from")


class Part(Struct, frozen=True):
    """Every field is a key of the part's TOML table, except for `_DERIVED_FIELDS`."""

    name: str
    points: Annotated[float, Meta(ge=0, le=1e6)]


class ExercisePart(Part, frozen=True):
    @property
    def file_name(self) -> str:
        return f"{self.name}.py"


class QuestionsPart(Part, frozen=True):
    lessons: Annotated[list[str], Meta(min_length=1)]


class RunPart(Part, frozen=True):
    data_options: OptionValues  # the other keys, required of every submission
    metric: str
    thresholds: dict[str, float]  # the score that each mark requires
    architectures: list[str] = []  # empty allows any installed architecture
    max_parameters: Annotated[int, Meta(ge=0)] = 0  # 0 means unlimited
    test: str = ""  # the path of the teacher's private test file
    scoring: Literal["retrain", "weights"] = "retrain"
    seeds: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(min_length=1)] = (0, 1, 2)
    max_operations: Annotated[float, Meta(gt=0)] = DEFAULT_MAX_OPERATIONS  # for each seed
    fixed: OptionValues = {}
    bounds: dict[str, tuple[float, float]] = {}  # inclusive
    mark_points: dict[str, float] = {}
    higher_is_better: bool = True  # the direction of `metric`

    def rank_thresholds(self) -> list[tuple[str, float]]:
        """Return each (mark, threshold), the strictest first."""
        return sorted(
            self.thresholds.items(), key=lambda item: item[1], reverse=self.higher_is_better
        )

    def find_mark(self, score: float) -> str | None:
        """Return the best mark whose threshold `score` reaches, if any."""
        sign = 1 if self.higher_is_better else -1
        for mark, threshold in self.rank_thresholds():
            if sign * score >= sign * threshold:
                return mark
        return None

    def compute_points(self, mark: str) -> float:
        """Return `mark_points[mark]`, or else points × k / n for the k-th lowest of n marks."""
        if self.mark_points:
            return self.mark_points[mark]
        marks = [name for name, _ in self.rank_thresholds()]
        return self.points * (1 - marks.index(mark) / len(marks))


class PluginPart(RunPart, frozen=True):
    """The architecture in NAME.py, trained with the options `fixed`."""


_PART_TYPES = {
    "exercise": ExercisePart,
    "questions": QuestionsPart,
    "run": RunPart,
    "plugin": PluginPart,
}
# A plugin controls its process, so these could not be enforced.
_RUN_ONLY_KEYS = ("architectures", "max_parameters", "max_operations", "bounds", "scoring")


class Assignment(Struct, frozen=True):
    title: str
    parts: list[Part]
    is_single_run: bool = False  # the file has the keys of one run part, and no [parts]

    @classmethod
    def from_file(cls, path: Path, components: Components) -> Assignment:
        """Read and validate the TOML file at `path`."""
        document = read_toml(path)
        title = document.pop("title", "") or path.stem
        if not isinstance(title, str):
            raise InputError(f"`title` in {path.name} must be a string, not {title!r}.")
        if "parts" not in document:
            table = {"points": 100} | document | {"kind": "run"}
            if "kind" in document:  # the data option --kind
                table["column_kind"] = document["kind"]
            with _prefix_errors(path.name):
                return cls(title, [_parse_part("run", table, path.parent, components)], True)
        tables = document.pop("parts")
        if document:
            raise InputError(
                f"{path.name} has [parts], so `{min(document)}` must be in a part, "
                "under a header such as [parts.NAME]."
            )
        if not isinstance(tables, dict) or not tables:
            raise InputError(f"`parts` in {path.name} must be tables, each headed [parts.NAME].")
        parts = []
        for name, table in tables.items():
            with _prefix_errors(f"[parts.{name}] of {path.name}"):
                parts.append(_parse_part(name, table, path.parent, components))
        return cls(title, parts)

    @property
    def run_parts(self) -> list[RunPart]:
        return [part for part in self.parts if isinstance(part, RunPart)]

    @property
    def metric(self) -> str:
        """The metric of the first run part, or "" if there is none."""
        return self.run_parts[0].metric if self.run_parts else ""

    @property
    def input_paths(self) -> list[str]:
        """The `data` and `test` of each run part."""
        return [p for part in self.run_parts for p in (part.data_options["data"], part.test) if p]

    @property
    def file_names(self) -> list[str]:
        """The files and the run directories of a complete submission."""
        names = [part.file_name for part in self.parts if isinstance(part, ExercisePart)]
        if any(isinstance(part, QuestionsPart) for part in self.parts):
            names.append(ANSWERS_FILE)
        for part in self.run_parts:
            names.append(f"{part.name}.py" if isinstance(part, PluginPart) else part.name)
        return names


@contextlib.contextmanager
def _prefix_errors(location: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In {location}: {error}") from None


def _parse_part(name: str, table: Any, directory: Path, components: Components) -> Part:
    """Validate the `table` of one part. Its data paths are tried relative to `directory` first."""
    if not re.fullmatch(r"[^\W_][\w-]*", name):
        raise InputError(f"The part name {name!r} must consist of letters, digits, - and _.")
    if not isinstance(table, dict) or "kind" not in table:
        raise InputError(f"A part requires `kind`: one of {', '.join(_PART_TYPES)}.")
    table = rebase_paths(normalize_option_names(table), directory, components)
    if (kind := str(table.pop("kind"))) not in _PART_TYPES:
        raise make_unknown_name_error("kind", kind, _PART_TYPES)
    part_type = _PART_TYPES[kind]
    part_keys = [key for key in part_type.__struct_fields__ if key not in _DERIVED_FIELDS]
    if part_type is PluginPart:
        part_keys = [key for key in part_keys if key not in _RUN_ONLY_KEYS]
    data_keys = [*get_options(DataConfig), "column_kind"] if issubclass(part_type, RunPart) else []
    for key in table:
        if key not in part_keys and key not in data_keys:
            raise make_unknown_name_error("key", key, part_keys + data_keys)
    options = {k.removeprefix("column_"): v for k, v in table.items() if k not in part_keys}
    derived = {"name": name, "data_options": validate_options(options, components)}
    try:
        part: Part = msgspec.convert(table | derived, part_type)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}. See docs/grading.md.") from None
    return _resolve_run_part(part, components) if isinstance(part, RunPart) else part


def _resolve_run_part(part: RunPart, components: Components) -> RunPart:
    """Validate `part`, and return it with normalized names and the direction of its metric."""
    metric = normalize_metric_name(part.metric)
    if metric not in (metric_names := [name for name in components.metrics if name != "loss"]):
        raise make_unknown_name_error("metric", metric, metric_names)
    definition = components.metrics[metric]
    part = msgspec.structs.replace(
        part,
        metric=metric,
        higher_is_better=definition.higher_is_better,
        fixed=normalize_option_names(part.fixed),
        bounds=normalize_option_names(part.bounds),
    )
    if "data" not in part.data_options or not part.thresholds:
        raise InputError("A run requires `data` and a [thresholds] table, e.g. pass = 0.9.")
    if any(map(math.isnan, part.thresholds.values())):
        raise InputError("The thresholds must be numbers, not nan.")
    maximum = max(part.thresholds.values())
    if definition.is_proportion and maximum > 1:
        raise InputError(
            f"Thresholds for {metric} are fractions of at most 1, not "
            f"{maximum:g}. Write 0.9 for 90%."
        )
    if len(set(part.seeds)) < len(part.seeds):
        raise InputError(f"`seeds` must be distinct, not {list(part.seeds)}.")
    has_all_marks = part.mark_points.keys() == part.thresholds.keys()
    is_in_range = all(0 <= points <= part.points for points in part.mark_points.values())
    if part.mark_points and not (has_all_marks and is_in_range):
        raise InputError(
            f"[mark_points] must give each of {', '.join(part.thresholds)} "
            f"between 0 and {part.points:g} points."
        )
    _validate_constraints(part, components)
    return part


def _validate_constraints(part: RunPart, components: Components) -> None:
    """Raise `InputError` unless an allowed architecture accepts each of [fixed] and [bounds]."""
    declarations: dict[str, list[Option]] = {}
    for architecture in part.architectures or components.architectures:
        for name, option in get_architecture_options(architecture, components).items():
            declarations.setdefault(name, []).append(option)
    for name in *part.fixed, *part.bounds:
        if name in _GRADER_OPTIONS:
            raise InputError(f"Grading sets `{name}`. Remove it from [fixed] and [bounds].")
        if name not in declarations:
            raise make_unknown_name_error("option", name, declarations)
    for name, value in part.fixed.items():
        errors = []
        for option in declarations[name]:
            try:
                option.parse(value)
            except InputError as error:
                errors.append(error)
        if len(errors) == len(declarations[name]):
            raise InputError(f"[fixed] is invalid: {errors[0]}")
    for name, (minimum, maximum) in part.bounds.items():
        if any(option.value_type not in (int, float) for option in declarations[name]):
            raise InputError(f"`{name}` is not a number. Move it to [fixed].")
        if not minimum <= maximum:
            raise InputError(f"The bounds of `{name}` must be [minimum, maximum].")
