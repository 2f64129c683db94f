"""`nnlab exercise`, from the stub to a trained network."""

import re
from pathlib import Path

import pytest

from nnlab.plugin_host.discovery import BUILTIN_EXERCISES
from tests.exercises.test_builtin_exercises import format_solution
from tests.support.processes import NNLAB_COMMAND
from tests.support.pty_terminal import Terminal

PLUGIN = """
import nnlab

def step(w, gradient, lr):
    "Return the new weights."
    return w - lr * gradient

def build_plugin(module):
    def update(w, gradient, state, lr, t):
        w[:] = module.step(w, gradient, lr)
    return [nnlab.Optimizer("my-sgd", update, slots=0, lr=0.1)]

def make_calls(rng, size):
    return {"step": {"w": rng.normal(size=size), "gradient": rng.normal(size=size), "lr": 0.1}}

@nnlab.hookimpl
def nnlab_exercises():
    options = {"optimizer": "my-sgd", "data": "iris", "epochs": 1}
    return [nnlab.Exercise("sgd", "SGD", "Step.", [step], make_calls, (), build_plugin, options)]
"""


def write_solution(name, suffix=""):
    path = Path("solution.py")
    path.write_text(format_solution(name) + suffix, "utf-8")
    return path


def test_list_has_every_exercise_in_order(cli):
    assert tuple(entry["name"] for entry in cli.run_json("exercise")) == BUILTIN_EXERCISES
    assert "The ReLU activation" in cli("exercise").stdout
    assert "Did you mean 'relu'" in cli.assert_usage_error("exercise rellu")


def test_stub_fails_and_is_never_overwritten(cli):
    assert "nnlab exercise --check relu.py" in cli("exercise relu").stdout
    report = cli.run_json("exercise --check relu.py", code=1)
    assert [check["ok"] for check in report["checks"]] == [False, False]
    Path("relu.py").write_text("edited")
    assert "relu.py exists" in cli.assert_usage_error("exercise relu")
    assert Path("relu.py").read_text() == "edited"


def test_passing_check_prints_the_training_command(cli):
    result = cli("exercise --check", write_solution("dense"))
    assert "2 of 2 checks passed" in result.stdout
    assert "nnlab exercise --train solution.py" in result.stderr


def test_mistake_shows_input_values_and_hint_and_does_not_train(cli, home):
    path = write_solution("relu", "\ndef backward(x, upstream): return x > 0\n")
    stdout = cli("exercise --train", path, code=1).stdout
    for text in "FAIL  backward", "upstream = [[", "expected = [[", "actual = [[", "chain rule":
        assert text in stdout
    assert not (home / "runs").exists()


def test_hint_is_shown_for_a_mistake_that_raises(cli):
    path = write_solution("dense", "\ndef forward(x, weight, bias): return x @ weight + bias\n")
    assert "Hint: weight is (J, D)" in cli("exercise --check", path, code=1).stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def forward(x:", "SyntaxError at line 1"),
        ("def forward(x): pass", "Is `return` missing?"),
        ("import torch", "only NumPy and the standard library"),
        ("", "Keep the function names"),
    ],
)
def test_broken_file_fails(cli, source, message):
    Path("relu.py").write_text(source)
    check = cli.run_json("exercise --check relu.py", code=1)["checks"][0]
    assert not check["ok"]
    assert message in check["detail"]
    assert "x = " not in check["detail"]


def test_identity_relu_gets_hints(cli):
    Path("relu.py").write_text("def forward(x): return x\ndef backward(x, u): return u\n")
    checks = cli.run_json("exercise --check relu.py", code=1)["checks"]
    assert ["identity" in check["detail"] for check in checks] == [True, True]


def test_failure_shows_printed_text_of_a_file_with_bom_and_crlf(cli):
    source = "def forward(x):\n    print('shape', x.shape)\n    return x @ x"
    Path("relu.py").write_text(source, "utf-8-sig", newline="\r\n")
    stdout = cli("exercise --check relu.py", code=1).stdout
    for text in "ValueError at line 3", "Shapes: x (1, 2)", "this call:\n        shape (1, 2)":
        assert text in stdout
    assert max(map(len, stdout.splitlines())) <= 80


def test_file_without_a_header_requires_the_name(cli):
    Path("mine.py").write_text(format_solution("relu").partition("\n")[2])
    assert "does not name its exercise" in cli.assert_usage_error("exercise --check mine.py")
    assert cli.run_json("exercise relu --check mine.py")["ok"]
    assert "exercise --check mine.py" in cli.assert_usage_error("exercise mine.py")
    assert "does not exist" in cli.assert_usage_error("exercise --check missing.py")


@pytest.mark.parametrize("name", BUILTIN_EXERCISES)
def test_reference_trains_above_the_majority_class_baseline(cli, name):
    report = cli.run_json("exercise --train", write_solution(name))
    assert report["status"] == "finished"
    assert report["intervals"]["test"]["accuracy"]["low"] > report["baseline"]["accuracy"]


def test_plugin_exercise_trains_with_the_students_function(cli):
    Path("course.py").write_text(PLUGIN)
    cli("--plugin course.py exercise sgd")
    with Path("sgd.py").open("a") as file:
        file.write("def step(w, g, lr):\n    print('called', len(w))\n    return w - lr * g\n")
    result = cli("--plugin course.py exercise --train sgd.py --json")
    assert int(re.search(r"called (\d+)", result.stderr)[1]) >= result.json["parameters"]


def test_plugin_cannot_take_a_builtin_name(cli):
    Path("course.py").write_text(PLUGIN.replace('Exercise("sgd"', 'Exercise("relu"'))
    assert "'relu' is taken" in cli.assert_usage_error("--plugin course.py exercise")


def test_lab_trains_with_the_solution(processes):
    terminal = Terminal([*NNLAB_COMMAND, "exercise", "--train", str(write_solution("relu"))])
    try:
        terminal.wait_until(lambda: "epoch 0/" in terminal.text)
        terminal.child.send(" ")
        terminal.wait_until(lambda: re.search(r"epoch [1-9]\d*/\d", terminal.text))
        assert "my-relu" in terminal.text
    finally:
        terminal.child.close(force=True)
