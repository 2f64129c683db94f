import pytest

from nnlab.errors import InputError
from nnlab.teaching.assignment import Assignment
from tests.support.components import COMPONENTS
from tests.support.files import write_file
from tests.support.grading import ASSIGNMENT_PATH

PARTS = """
title = "Homework"

[parts.relu]
kind = "exercise"
points = 10

[parts.quiz]
kind = "questions"
points = 6
lessons = ["nand"]

[parts.model]
kind = "run"
points = 30
data = "iris"
metric = "accuracy"
seeds = [4, 5]
thresholds = {pass = 0.5, distinction = 0.9, merit = 0.7}
fixed = {batch-size = 8}
bounds = {lr = [0.001, 0.1]}
"""


def read_assignment(text):
    return Assignment.from_file(write_file("assignment.toml", text), COMPONENTS)


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("max_parameters", "max_params", "max_parameters"),
        ("0.93", "93", "0.9 for 90%"),
        ('"accuracy"', '"r2"', "must be accuracy"),
    ],
)
def test_invalid_assignment_is_usage_error(cli, old, new, hint):
    path = write_file("assignment.toml", ASSIGNMENT_PATH.read_text().replace(old, new))
    write_file("in/student-1/run.json", "")
    assert hint in cli.assert_usage_error("grade", path, "in")


@pytest.mark.parametrize(
    ("metric", "expected_marks"),
    [
        ("r2", [None, "low", "low", "high"]),
        ("rmse", ["low", "low", "high", None]),
        ("mae", ["low", "low", "high", None]),
        ("average-precision", [None, "low", "low", "high"]),
    ],
)
def test_mark_is_strictest_threshold_reached(metric, expected_marks):
    text = f'data = "curve"\nmetric = "{metric}"\n[thresholds]\nlow = 0.2\nhigh = 0.8'
    (part,) = read_assignment(text).parts
    assert [part.find_mark(score) for score in (0.1, 0.2, 0.5, 0.9)] == expected_marks


def test_flat_file_is_one_run_part_of_100_points():
    assignment = read_assignment('kind = ["x1=category"]\n' + ASSIGNMENT_PATH.read_text())
    (part,) = assignment.parts
    assert assignment.is_single_run
    assert (part.points, part.seeds, part.scoring) == (100, (0, 1, 2), "retrain")
    assert part.data_options["kind"] == ("x1=category",)


def test_parts_name_their_files_and_resolve_paths_from_the_assignment():
    secret = write_file("course/secret.csv", "")
    path = write_file("course/homework.toml", PARTS + 'test = "secret.csv"')
    assignment = Assignment.from_file(path, COMPONENTS)
    assert not assignment.is_single_run
    assert (assignment.title, assignment.metric) == ("Homework", "accuracy")
    assert assignment.file_names == ["relu.py", "answers.toml", "model"]
    assert assignment.input_paths[0] == "iris"
    assert secret.samefile(assignment.input_paths[1])


@pytest.mark.parametrize(
    ("addition", "expected"),
    [("", [10, 20, 30]), ("mark_points = {pass = 18, merit = 25, distinction = 30}", [18, 25, 30])],
)
def test_points_of_each_mark(addition, expected):
    (part,) = read_assignment(PARTS + addition).run_parts
    points = [part.compute_points(mark) for mark in ("pass", "merit", "distinction")]
    assert points == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ('"exercise"', '"exercice"', "Did you mean 'exercise'"),
        ('kind = "exercise"', "", "requires `kind`"),
        ("points = 10", "", "missing required field `points`"),
        ("points = 10", "points = -1", "points"),
        ("points = 10", "points = nan", "points"),
        (
            "points = 10",
            "points = 10\nseeds = [1]",
            r"In \[parts.relu\] of assignment.toml: Unknown key 'seeds'",
        ),
        ("parts.relu", 'parts."../relu"', "part name"),
        ("title", "data", "`data` must be in a part"),
        ('["nand"]', "[]", "lessons"),
        ("[4, 5]", "[]", "seeds"),
        ("[4, 5]", "[4, 4]", "distinct"),
        ("seeds = [4, 5]", 'scoring = "weight"', "scoring"),
        ("seeds = [4, 5]", "mark_points = {pass = 5}", "each of pass, distinction, merit"),
        ("batch-size = 8", "batchsize = 8", "Did you mean 'batch_size'"),
        ("batch-size = 8", 'batch-size = "large"', "takes an integer"),
        ("batch-size = 8", "seed = 8", "Grading sets `seed`"),
        ("[0.001, 0.1]", "[0.1, 0.001]", "minimum, maximum"),
        ("{lr =", "{optimizer =", "not a number"),
    ],
)
def test_invalid_part_is_rejected(old, new, hint):
    with pytest.raises(InputError, match=hint):
        read_assignment(PARTS.replace(old, new))
