import shutil

import numpy as np
import pytest

from tests.support.files import write_file
from tests.support.grading import append_edits, grade_directories, write_assignment


def test_private_test_file_determines_score(cli):
    write_file("course/secret.csv", "x1,x2,y\n0,0,1\n0,0.1,1\n2.4,0,0\n0,2.4,1\n")
    text = 'data = "circle"\ntest = "secret.csv"\nmetric = "accuracy"\n[thresholds]\npass = 0.7'
    write_file("course/assignment.toml", text)
    cli("run --data circle --out in/one")
    assert cli.run_json("grade course/assignment.toml in")["grades"][0]["score"] == 0.75


def test_grading_does_not_read_the_run_named_by_init_from(cli):
    cli("run --hidden 30 --out source")
    cli("run --hidden 30 --init-from source --out submission")
    shutil.rmtree("source")
    (grade,) = cli.run_json("grade", write_assignment("digits"), "submission")["grades"]
    assert grade["mark"] == "pass"


@pytest.mark.parametrize("keep", ["best", "last"])
def test_score_is_mean_over_assignment_seeds_whatever_the_students_seed(cli, keep):
    command = f"run --data penguins --target body_mass_g --epochs 6 --lr 0.2 --keep {keep}"
    reports = [cli.run_json(f"{command} --threads 1 --split-seed 5 --seed {n}") for n in (3, 4)]
    expected = np.mean([report["metrics"]["test"]["r2"] for report in reports])
    cli(f"{command} --seed 11 --out student-1")
    cli(f"{command} --seed 12 --split-seed 13 --out student-2")
    path = write_assignment("penguins", "r2", target="body_mass_g", split_seed=5, seeds=[3, 4])
    for name in "student-1", "student-2":
        (grade,) = grade_directories(path, name)
        assert grade.score == pytest.approx(expected, rel=1e-6)
        assert grade.flags == []


def test_foreign_weights_are_flagged_and_do_not_change_the_score(cli):
    cli("run --data iris --epochs 40 --out strong")
    for name in "honest-1", "honest-2", "copier":
        cli(f"run --data iris --epochs 1 --lr 0.0001 --out {name}")
    shutil.copy("strong/model.safetensors", "copier")
    names = "strong", "honest-1", "honest-2", "copier"
    strong, *honest, copier = grade_directories(write_assignment("iris"), *names)
    assert copier.score == honest[0].score < strong.score
    assert "validation loss" in copier.flags[0]
    assert copier.identical_to == ["strong"]
    for grade in strong, *honest:
        assert grade.flags == grade.identical_to == []

    strong, *_, copier = grade_directories(write_assignment("iris", scoring="weights"), *names)
    assert (
        copier.score == strong.score == cli.run_json("show strong")["metrics"]["test"]["accuracy"]
    )
    assert copier.flags and not strong.flags


def test_retraining_replays_option_edits_but_not_weight_edits_or_initial_weights(cli):
    command = "run --data curve --epochs 2"
    for name in "plain", "lr", "weight":
        cli(f"{command} --out {name}")
    cli(f"{command} --init-from plain --freeze dense1 --out transfer")
    append_edits("lr", {"step": 1, "name": "lr", "value": 0.0})
    append_edits("weight", {"step": 1, "name": "dense1.bias", "value": 50.0, "index": [0]})
    path = write_assignment("curve", "r2", seeds=[0])
    plain, lr, weight, transfer = grade_directories(path, "plain", "lr", "weight", "transfer")
    assert lr.score < plain.score == weight.score == transfer.score
    assert "omitted" in weight.parts[0].feedback[0]
