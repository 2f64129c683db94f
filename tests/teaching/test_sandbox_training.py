import shutil

import numpy as np
import pytest

from nnlab.data.problem import Problem
from nnlab.engine.examples import Examples
from nnlab.errors import InputError
from nnlab.teaching.sandbox_training import train_plugin_in_sandbox
from tests.support.files import write_file

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")

PROBLEM = Problem("classification", "table", (2,), 2, 200, ("a", "b"))
PLUGIN = b"""
from dataclasses import dataclass
import autograd.numpy as np
import nnlab

class Square(nnlab.Layer):
    def forward(self, x):
        return np.square(x)

@dataclass(frozen=True)
class SquareNet(nnlab.Architecture):
    name = "square"
    def build(self, problem):
        return nnlab.Sequential(Square(), nnlab.Dense(problem.outputs))

@nnlab.hookimpl
def nnlab_architectures():
    return [SquareNet]
"""


def create_splits():
    """Points inside and outside a circle, which no linear model of x separates."""
    inputs = np.random.default_rng(0).normal(size=(3, 200, 2)).astype(np.float32)
    return [Examples(x, ((x**2).sum(1) > 1.4).astype(int), class_output_count=2) for x in inputs]


ASSIGNMENT = """
[parts.net]
kind = "plugin"
points = 10
data = "circle"
metric = "accuracy"
seeds = [0]
fixed = { epochs = 30, lr = 0.1 }
thresholds = { pass = 0.9 }
"""


def test_plugin_part_is_trained_in_the_sandbox_and_scored_outside(cli):
    write_file("in/student-1/net.py", PLUGIN)
    write_file("in/student-2/net.py", "raise SystemExit")
    valid, invalid = cli.run_json("grade", write_file("a.toml", ASSIGNMENT), "in")["grades"]
    assert valid["score"] > 0.9
    assert (valid["points"], invalid["points"]) == (10, 0)
    assert "Training failed" in invalid["reason"]


def test_plugin_sees_no_test_targets_datasets_or_exercises():
    source = b"""import sys, importlib.util
names = "nnlab.engine", "nnlab.datasets", "nnlab.exercises", "sklearn"
visible = [name for name in names if importlib.util.find_spec(name)]
raise ValueError(visible, sys._getframe(1).f_locals["test"].targets)
"""
    result = train_plugin_in_sandbox(source, PROBLEM, *create_splits())
    assert result.error == "ValueError at line 4: (['nnlab.engine'], None)"


def test_task_whose_inputs_contain_the_targets_is_rejected():
    problem = Problem("reconstruction", "table", (2,), 2, 200)
    with pytest.raises(InputError, match="not reconstruction"):
        train_plugin_in_sandbox(PLUGIN, problem, *create_splits())
