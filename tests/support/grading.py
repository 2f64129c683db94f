"""Writing assignments, and grading directories without the CLI."""

import tomllib
from pathlib import Path

import tomli_w

from nnlab.teaching.assignment import Assignment
from nnlab.teaching.grades import Submission
from nnlab.teaching.grading import Grader
from tests.support.components import COMPONENTS, PLUGINS
from tests.support.files import ROOT, write_file

ASSIGNMENT_PATH = ROOT / "docs" / "examples" / "digits.toml"
FORMAT_1_RUNS = ROOT / "tests" / "storage" / "stored" / "format-1"


def create_grader(path):
    assignment = Assignment.from_file(path, COMPONENTS)
    return Grader(assignment, COMPONENTS, PLUGINS.exercises, PLUGINS.lessons)


def grade_directories(path, *names):
    grader = create_grader(path)
    grades = [grader.grade_submission(Submission(name, name, Path(name))) for name in names]
    grader.record_identical_weights()
    return grades


def write_assignment(data, metric="accuracy", **options):
    thresholds = {"pass": 0.0 if metric == "accuracy" else -1e9}
    document = {"data": str(data), "metric": metric, **options, "thresholds": thresholds}
    return write_file("assignment.toml", tomli_w.dumps(document))


def append_edits(run, *edits):
    path = Path(run, "config.toml")
    write_file(path, tomli_w.dumps(tomllib.loads(path.read_text()) | {"edits": list(edits)}))


def write_parts(**parts):
    return write_file("assignment.toml", tomli_w.dumps({"parts": parts}))
