"""The minimum scores of training with default options."""

import numpy as np
import pytest

import nnlab
from nnlab.data.builtin.catalog import BUILTIN_DATASETS
from nnlab.teaching.lesson import Desk
from tests.support.cli import ARCHITECTURES

BOOK_COMMAND = (
    "run mlp --data mnist --activation sigmoid --output sigmoid --loss quadratic "
    "--optimizer sgd --schedule constant --epochs 30"
)
SLOW_ON_MNIST = "deep", "residual", "conv", "recurrent", "autoencoder", "transformer"
BUNDLED_DATASETS = [dataset.name for dataset in BUILTIN_DATASETS if "download" not in dataset.help]


def compute_test_accuracy(**options):
    return Desk.trained(options).score("accuracy", "test")


def test_default_run_is_accurate_on_ten_seeds():
    scores = [compute_test_accuracy(seed=seed) for seed in range(10)]
    assert min(scores) >= 0.95 and np.mean(scores) >= 0.97


@pytest.mark.parametrize("seed", range(10))
def test_defaults_learn_logic_gates_and_spiral(seed):
    for gate in "and", "or", "nand":
        assert compute_test_accuracy(architecture="perceptron", data=gate, seed=seed) == 1
    assert compute_test_accuracy(architecture="perceptron", data="xor", seed=seed) <= 0.75
    assert (
        compute_test_accuracy(data="xor", seed=seed)
        == compute_test_accuracy(data="not-xor", seed=seed)
        == 1
    )
    assert compute_test_accuracy(data="spiral", seed=seed) >= 0.95


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_architecture_trains_on_each_dataset_or_suggests_another(cli, architecture):
    results = [
        cli(f"run {architecture} --data {name} --epochs 1 --json", code=None)
        for name in BUNDLED_DATASETS
    ]
    assert all(r.exit_code == 0 or f"{architecture} supports --data" in r.stderr for r in results)
    assert sum(r.exit_code == 0 for r in results) >= 2


def test_residual_network_trains_with_50_blocks():
    assert compute_test_accuracy(architecture="residual", blocks=50, width=32, epochs=12) > 0.93


@pytest.mark.parametrize(
    ("data", "metric", "minimum"),
    [
        ("recall", "accuracy", 0.99),
        ("adding", "r2", 0.95),
        pytest.param("counting", "accuracy", 0.9, marks=pytest.mark.slow),
    ],
)
def test_recurrent_network_learns_sequence_datasets(data, metric, minimum):
    assert Desk.trained({"architecture": "recurrent", "data": data}).score(metric, "test") > minimum


@pytest.mark.parametrize(
    ("options", "minimum"),
    [("--hidden 30 --lr 3 --batch-size 10", 0.95), ("--hidden none --lr 1 --batch-size 30", 0.91)],
)
def test_book_networks_reach_minimum_accuracy(shared, cli, options, minimum):
    assert cli.run_json(f"{BOOK_COMMAND} {options}")["metrics"]["test"]["accuracy"] >= minimum


@pytest.mark.parametrize(
    ("architecture", "minimum"),
    [
        pytest.param(name, minimum, marks=[pytest.mark.slow] if name in SLOW_ON_MNIST else [])
        for name, minimum in zip(
            ARCHITECTURES, [0.88, 0.977, 0.98, 0.98, 0.99, 0.984, 0, 0.97], strict=True
        )
    ],
)
def test_defaults_reach_minimum_score_on_mnist(shared, architecture, minimum):
    report = nnlab.train(architecture, "mnist").summary
    scores = report["metrics"]["test"]
    assert scores["accuracy"] >= minimum if minimum else scores["mse"] <= 0.008
    assert not report["findings"]


def test_language_model_doubles_baseline_accuracy_on_real_text(shared):
    report = nnlab.train("recurrent", shared / "alice.txt", epochs=5).summary
    assert report["metrics"]["test"]["accuracy"] > 2 * report["baseline"]["accuracy"]
