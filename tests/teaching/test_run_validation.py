import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from nnlab.teaching import run_grading
from tests.support.files import write_csv, write_file
from tests.support.grading import (
    ASSIGNMENT_PATH,
    FORMAT_1_RUNS,
    append_edits,
    grade_directories,
    write_assignment,
)


def test_invalid_submissions_fail_only_their_own_rows(cli):
    options_by_submission = {
        "valid": "--hidden 30",
        "underfit": "--hidden 2 --epochs 1",
        "large": "--epochs 1",
        "disallowed": "perceptron --epochs 1",
        "other-data": "--data iris --epochs 1",
        "other-split": "--hidden 30 --split 100,0,0 --epochs 1",
    }
    for name, options in options_by_submission.items():
        cli(f"run {options} --out {name}")
    for name in "corrupt", "linked":
        shutil.copytree("valid", f"{name}/run")
    write_file("corrupt/run/model.safetensors", b"invalid")
    Path("linked/run/config.toml").unlink()
    Path("linked/run/config.toml").symlink_to(Path("valid/config.toml").absolute())
    write_file("empty/essay.txt", "")
    manifest = json.loads(Path("underfit/run.json").read_text())
    manifest["summary"]["metrics"]["test"]["accuracy"] = 1
    write_file("underfit/run.json", json.dumps(manifest))
    expected_reasons = {
        "underfit": "pass requires 93",
        "large": "parameters is over the budget",
        "disallowed": "not allowed",
        "other-data": "iris",
        "other-split": "--split",
        "corrupt": "model.safetensors",
        "linked": "is a link",
        "empty": "no run.json",
    }
    *failures, valid = grade_directories(ASSIGNMENT_PATH, *expected_reasons, "valid")
    assert valid.mark != "fail" and valid.points > 0
    for grade, reason in zip(failures, expected_reasons.values(), strict=True):
        assert (grade.mark, grade.points) == ("fail", 0)
        assert reason in grade.reason


def test_ignored_column_is_detected_when_used_only_in_a_feature(cli):
    text = 'data = "circle"\ntarget = "y"\nignore = ["x2"]\nmetric = "accuracy"\n'
    write_file("assignment.toml", text + "[thresholds]\npass = 0.0")
    cli("run --data circle --target y --epochs 1 --ignore x2 --out in/allowed")
    cli("run --data circle --target y --epochs 1 --ignore x2 --features x1*x2 --out in/feature")
    allowed, feature = cli.run_json("grade assignment.toml in")["grades"]
    assert allowed["mark"] == "pass"
    assert "'x2', which the assignment ignores" in feature["reason"]


@pytest.mark.parametrize("name", ["run.json", "config.toml", "model.safetensors"])
def test_oversized_file_fails_only_its_own_row(cli, name):
    for submission in "oversized", "valid":
        shutil.copytree(FORMAT_1_RUNS / "conv", f"in/{submission}")
    os.truncate(f"in/oversized/{name}", 3_000_000_000)
    oversized, valid = cli.run_json("grade", write_assignment("digits"), "in")["grades"]
    assert f"bytes in {name} is over the limit" in oversized["reason"]
    assert valid["mark"] == "pass"


def test_submission_cannot_choose_an_easier_split_or_other_rows(cli):
    rng = np.random.default_rng(0)
    rows = [[f"p{i % 20}", rng.normal(), i % 20 + rng.normal()] for i in range(120)]
    data = write_csv("visits.csv", [["patient_id", "x", "y"], *rows])
    expected_reasons = {
        "": "",
        "--group patient_id": "",
        "--split-by random": "--split-by must be omitted",
        "--group none": "--group must be omitted",
        "--missing none": "--missing must be omitted",
        "--kind patient_id=category": "group split on 'patient_id'",
    }
    for index, flags in enumerate(expected_reasons):
        cli(f"run --data {data} --target y --epochs 1 --out in/{index} {flags}")
    grades = cli.run_json("grade", write_assignment(data, "r2", target="y"), "in")["grades"]
    for grade, reason in zip(grades, expected_reasons.values(), strict=True):
        assert reason in grade["reason"]
        assert grade["mark"] == ("fail" if reason else "pass")


def test_fixed_values_and_bounds_apply_to_options_and_edits(cli):
    expected_reasons = {
        "--hidden 4,8": "",
        "--hidden 4,9": "--hidden must be between 4 and 8, not 4,9.",
        "--hidden 4 --optimizer sgd": "--optimizer must be adam, not sgd.",
        "--hidden 4": "--lr must be between 0 and 0.1, not 0.5.",
    }
    for index, flags in enumerate(expected_reasons):
        cli(f"run --data iris --epochs 1 {flags} --out {index}")
    append_edits("3", {"step": 2, "name": "lr", "value": 0.5})
    bounds = {"hidden": [4, 8], "lr": [0, 0.1]}
    path = write_assignment("iris", fixed={"optimizer": "adam"}, bounds=bounds)
    reasons = [grade.reason for grade in grade_directories(path, *"0123")]
    assert reasons == list(expected_reasons.values())


def test_operation_budget_is_checked_before_training(cli, monkeypatch):
    cli("run --data iris --epochs 1 --out run")
    monkeypatch.setattr(run_grading, "train_network", lambda _: pytest.fail("training started"))
    (grade,) = grade_directories(write_assignment("iris", max_operations=1000), "run")
    assert "operations is over the budget of 1e+03" in grade.reason
    config = Path("run/config.toml")
    write_file(config, config.read_text().replace("epochs = 1\n", "epochs = 1000000\n"))
    (grade,) = grade_directories(write_assignment("iris"), "run")
    assert "operations is over the budget of 1e+13" in grade.reason


def test_parameter_budget_includes_ridge_weights(cli):
    data = write_csv("series.csv", [["y"], *([np.sin(t / 3)] for t in range(200))])
    flags = "--task forecast --target y --window 8 --horizon 2 --hidden 3 --epochs 1"
    cli(f"run --data {data} {flags} --out run")
    count = sum(array.size for array in load_file("run/model.safetensors").values())
    options = {"task": "forecast", "target": "y", "window": 8, "horizon": 2, "seeds": [0]}
    within, over = (
        grade_directories(write_assignment(data, "r2", max_parameters=budget, **options), "run")[0]
        for budget in (count, count - 1)
    )
    assert (within.mark, within.parameters) == ("pass", count)
    assert f"{count} parameters is over the budget" in over.reason
