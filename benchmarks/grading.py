"""Grading 200 students, each with a digits run and three exercises, against the training alone."""

import inspect
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import tomli_w

from benchmarks.timing import ROOT, print_header, print_row
from nnlab.experiments.experiment import Experiment
from nnlab.experiments.session import Session
from nnlab.plugin_host.loader import load_plugins

STUDENT_COUNT = int(os.environ.get("STUDENT_COUNT", 200))
SECONDS_PER_STUDENT = 0.5


def write_assignment(path):
    """Write the example without its questions, and with one seed, so each run trains once."""
    document = msgspec.toml.decode((ROOT / "docs/examples/homework.toml").read_bytes())
    del document["parts"]["questions"]
    document["parts"]["digits"]["seeds"] = [0]
    path.write_text(tomli_w.dumps(document))
    return [name for name, part in document["parts"].items() if part["kind"] == "exercise"]


def write_submission(directory, index, plugins, exercise_names):
    """Return the seconds of the run's training steps and validation. No two runs are equal."""
    options = {"hidden": 16 + index % 16, "lr": 0.005 + index * 1e-5, "threads": 1}
    session = Session(Experiment.from_options(options, plugins.components), directory / "digits")
    session.train_to_end()
    for name in exercise_names:
        sources = map(inspect.getsource, plugins.exercises[name].functions)
        header = f"from __future__ import annotations\nimport numpy as np  # {index}"
        (directory / f"{name}.py").write_text("\n".join([header, *sources]))
    return session.trainer.train_seconds


def main():
    plugins = load_plugins()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        exercise_names = write_assignment(directory / "homework.toml")
        training_seconds = sum(
            write_submission(directory / f"in/student-{index}", index, plugins, exercise_names)
            for index in range(STUDENT_COUNT)
        )
        command = [sys.executable, "-m", "nnlab", "grade", "homework.toml", "in", "--json"]
        start = time.perf_counter()
        result = subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE)
        seconds = time.perf_counter() - start
    parts = [part for g in msgspec.json.decode(result.stdout)["grades"] for part in g["parts"]]
    assert all(part["points"] for part in parts if part["name"] in exercise_names)
    budget = 2 * training_seconds + SECONDS_PER_STUDENT * STUDENT_COUNT
    print_header("students", "training", "grading", "budget", "ratio")
    values = training_seconds, seconds, budget, seconds / budget
    print_row(str(STUDENT_COUNT), *(f"{value:.2f}" for value in values))
