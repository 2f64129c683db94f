import csv
import json
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.support.files import ROOT, write_csv, write_file
from tests.support.grading import FORMAT_1_RUNS, grade_directories, write_assignment


@pytest.mark.parametrize("architecture", ["conv", "deep", "mlp", "recurrent", "residual"])
@pytest.mark.parametrize("added_options", ["", 'split_by = "time"\ngroup = "island"\n'])
def test_format_1_submission_keeps_its_score_whatever_split_it_claims(
    cli, architecture, added_options
):
    run = shutil.copytree(FORMAT_1_RUNS / architecture, Path("run"))
    config = (run / "config.toml").read_text()
    write_file(run / "config.toml", added_options + config)
    options = tomllib.loads(config)
    scores = json.loads((run / "run.json").read_text())["summary"]["metrics"]["test"]
    metric = "accuracy" if "accuracy" in scores else "r2"
    path = write_assignment(options["data"], metric, target=options["target"], scoring="weights")
    (grade,) = cli.run_json("grade", path, run, code=None)["grades"]
    assert grade["reason"] == ""
    assert grade["score"] == pytest.approx(scores[metric], rel=1e-4)


def test_format_1_submission_keeps_its_sentinels_as_numbers(cli):
    rows = list(csv.reader((ROOT / "datasets" / "penguins.csv").read_text().splitlines()))
    for row in rows[1::10]:
        row[rows[0].index("bill_length_mm")] = "-9999"
    data = write_csv("penguins.csv", rows)
    flags = "--target body_mass_g --missing none --split-by random --epochs 1"
    cli(f"run --data {data} {flags} --out a")
    # The stored run stands in for one that was trained on this file, with -9999 as a number.
    run = shutil.copytree(FORMAT_1_RUNS / "mlp", Path("run"))
    manifest = json.loads((run / "run.json").read_text())
    manifest["data_checksum"] = json.loads(Path("a/run.json").read_text())["data_checksum"]
    write_file(run / "run.json", json.dumps(manifest))
    path = write_assignment(data, "r2", target="body_mass_g")
    assert cli.run_json("grade", path, run)["grades"][0]["mark"] == "pass"


def test_format_1_submission_cannot_replace_a_group_split(cli):
    path = write_assignment(
        "penguins", "r2", target="body_mass_g", group="island", scoring="weights"
    )
    (grade,) = cli.run_json("grade", path, FORMAT_1_RUNS / "mlp", code=1)["grades"]
    assert "group split on 'island'" in grade["reason"] and grade["score"] is None


@pytest.mark.parametrize("architecture", ["conv", "deep", "mlp", "recurrent", "residual"])
def test_format_1_submission_is_retrained_and_not_flagged(architecture):
    options = tomllib.loads((FORMAT_1_RUNS / architecture / "config.toml").read_text())
    metric = "accuracy" if options["task"] == "classification" else "r2"
    path = write_assignment(options["data"], metric, target=options["target"], seeds=[1])
    (grade,) = grade_directories(path, FORMAT_1_RUNS / architecture)
    assert (grade.mark, grade.points, grade.flags) == ("pass", 100, [])


def test_format_1_submission_is_retrained_on_the_assignments_group_split():
    run, options = FORMAT_1_RUNS / "mlp", {"target": "body_mass_g", "seeds": [0]}
    grades = [
        grade_directories(write_assignment("penguins", "r2", **options, **split), run)[0]
        for split in ({}, {"group": "island"})
    ]
    assert [grade.mark for grade in grades] == ["pass", "pass"]
    assert grades[0].score != grades[1].score
