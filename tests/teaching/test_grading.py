from pathlib import Path

import pytest
import tomli_w

from nnlab.errors import InputError
from nnlab.teaching import sandbox
from nnlab.teaching.grades import Submission
from tests.support.components import PLUGINS
from tests.support.files import write_file
from tests.support.grading import (
    ASSIGNMENT_PATH,
    FORMAT_1_RUNS,
    create_grader,
    grade_directories,
    write_assignment,
    write_parts,
)


def test_grading_single_run_exits_with_1_on_failure(cli):
    cli("run --hidden 30")
    assert "fail" not in cli("grade", ASSIGNMENT_PATH, "last").stdout
    cli("run --hidden 40")
    assert "over the budget" in cli("grade", ASSIGNMENT_PATH, "last", code=1).stdout


def test_grades_do_not_overwrite_the_assignment(cli):
    path = write_assignment("digits")
    cli.assert_usage_error("grade", path, FORMAT_1_RUNS / "conv", "--out", path)
    assert "thresholds" in path.read_text()


def test_questions_and_runs_add_up_and_fail_separately(cli):
    run = {"kind": "run", "data": "iris", "metric": "accuracy", "seeds": [0]}
    path = write_parts(
        quiz={"kind": "questions", "points": 9, "lessons": ["nand", "sgd", "bits"]},
        first=run | {"points": 20, "thresholds": {"pass": 0, "merit": 1}},
        second=run | {"points": 5, "thresholds": {"pass": 0}},
    )
    nand, sgd = (PLUGINS.lessons[name].question for name in ("nand", "sgd"))
    incorrect = next(choice for choice in sgd.choices if choice != sgd.answer)
    write_file("student/answers.toml", tomli_w.dumps({"nand": nand.answer, "sgd": incorrect}))
    cli("run --data iris --epochs 1 --lr 0 --out student/first")
    (grade,) = grade_directories(path, "student")
    assert [part.points for part in grade.parts] == [3, 10, 0]
    assert (grade.points, grade.max_points, grade.mark) == (13, 34, "pass")
    assert "quiz: 1 of 3" in grade.reason and "no run directory second" in grade.reason
    assert incorrect in grade.parts[0].feedback[0]
    assert grade.parts[0].feedback[1] == "bits: no answer."

    grade = create_grader(path).grade_submission(Submission("a", "7", Path("student"), "Damaged."))
    assert (grade.id, grade.points, grade.max_points, grade.reason) == ("7", 0, 34, "Damaged.")


def test_exercise_requires_every_check_to_pass():
    try:
        sandbox.require_sandbox()
    except InputError as error:
        pytest.skip(str(error))
    source = "def forward(x): return x * (x > 0)\ndef backward(x, upstream): return (x > 0)"
    write_file("correct/relu.py", source + " * upstream")
    write_file("partial/relu.py", source + " * 1.0")
    path = write_parts(relu={"kind": "exercise", "points": 4})
    correct, partial, missing = grade_directories(path, "correct", "partial", "missing")
    assert [correct.points, partial.points, missing.points] == [4, 0, 0]
    assert partial.reason == "relu: The check of backward failed."
    assert any("chain rule" in line for line in partial.parts[0].feedback)
    assert "no relu.py" in missing.reason


def test_grader_rejects_unknown_names_and_a_missing_sandbox(monkeypatch):
    with pytest.raises(InputError, match="Did you mean 'relu'"):
        create_grader(write_parts(rellu={"kind": "exercise", "points": 1}))
    with pytest.raises(InputError, match="Did you mean 'nand'"):
        create_grader(write_parts(quiz={"kind": "questions", "points": 1, "lessons": ["nandd"]}))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="sandbox"):
        create_grader(write_parts(relu={"kind": "exercise", "points": 1}))


def test_answer_may_differ_in_whitespace():
    answer = PLUGINS.lessons["descent"].question.answer.replace(" ", "\N{NO-BREAK SPACE}")
    write_file("student/answers.toml", tomli_w.dumps({"descent": f"{answer} "}))
    path = write_parts(quiz={"kind": "questions", "points": 2, "lessons": ["descent"]})
    assert grade_directories(path, "student")[0].points == 2
