from unittest import mock

import numpy as np
import pytest

import nnlab
from nnlab.engine import replay
from nnlab.engine.config import TrainingConfig
from nnlab.engine.layers import blocking
from nnlab.engine.layers.calls import register_forward_hook
from nnlab.engine.losses import Loss
from nnlab.engine.network import Network
from nnlab.engine.optimizers import OPTIMIZERS
from nnlab.engine.train_step import TrainStep
from tests.engine.layer_cases import ALL_CASES
from tests.engine.training import create_trainer, train_to_end, train_to_step
from tests.support.components import COMPONENTS


def count_backward_calls(network):
    """Return a mock whose `call_count` is the number of steps that were not replayed."""
    network.backward = mock.Mock(wraps=network.backward)
    return network.backward


def run_four_steps(layer, shape):
    """Return the trained values, and the number of steps that were not replayed."""
    rng = np.random.default_rng(0)
    body = nnlab.Sequential(nnlab.LayerNorm(), layer, nnlab.Flatten(), nnlab.Dense(2))
    network = Network(body, shape, nnlab.Init(rng))
    backward = count_backward_calls(network)
    x, y = rng.standard_normal((12, *shape), np.float32), rng.standard_normal((12, 2), np.float32)
    step = TrainStep(network, Loss("quadratic", "identity"), OPTIMIZERS[-1])
    step.run_steps(x, y, 3, TrainingConfig(), [0.01] * 4, 1)
    return network.values.tobytes(), backward.call_count


@pytest.mark.parametrize("architecture", COMPONENTS.architectures)
def test_replay_is_active_for_every_builtin_architecture(architecture):
    trainer = create_trainer(architecture=architecture)
    backward = count_backward_calls(trainer.network)
    train_to_step(trainer, 5)
    assert backward.call_count == 1


@pytest.mark.parametrize("name", ALL_CASES)
def test_replay_of_each_layer_matches_direct_execution(name, monkeypatch):
    create_layer, shape = ALL_CASES[name]
    values, direct_step_count = run_four_steps(create_layer(), shape)
    assert direct_step_count == 1
    monkeypatch.setattr(replay, "MAX_REPLAY_VALUES", 0)
    assert run_four_steps(create_layer(), shape) == (values, 4)


def test_subclass_with_numpy_arithmetic_is_replayed_as_one_call(monkeypatch):
    class Negated(nnlab.Dense):
        def forward(self, x):
            return super().forward(-x)

    values, direct_step_count = run_four_steps(Negated(3), (5,))
    assert direct_step_count == 1
    monkeypatch.setattr(replay, "MAX_REPLAY_VALUES", 0)
    assert run_four_steps(Negated(3), (5,)) == (values, 4)


@pytest.mark.parametrize(
    "options",
    [
        {"class_weights": "balanced", "hidden": 600, "data": "mnist-5k"},
        {"architecture": "autoencoder", "denoise": 0.2, "hidden": 16},
        {"architecture": "residual"},
        {"architecture": "conv"},
        {"architecture": "conv", "pool": "average"},
        {"architecture": "conv", "filters": "3,2", "padding": 0, "kernel": 2, "batch_size": 1},
        {"architecture": "conv", "stride": 2, "pool": "none", "activation": "rbf"},
        {"architecture": "recurrent", "cell": "plain", "hidden": "9,5"},
        {"architecture": "recurrent", "cell": "gru", "hidden": "9,5"},
        {"architecture": "recurrent", "cell": "lstm", "hidden": "9,5"},
        {"architecture": "recurrent", "data": "counting", "hidden": 8},
        {"architecture": "mlp", "data": "counting", "hidden": 8, "batch_norm": True},
    ],
    ids=str,
)
def test_replayed_training_matches_direct_training(options, monkeypatch):
    if "denoise" not in options:  # the autoencoder has no dropout option
        options = options | {"dropout": 0.2}
    replayed, direct = (create_trainer(**options, clip=1) for _ in range(2))
    replayed_backward = count_backward_calls(replayed.network)
    direct_backward = count_backward_calls(direct.network)
    train_to_end(replayed)
    monkeypatch.setattr(replay, "MAX_REPLAY_VALUES", 0)
    train_to_end(direct)
    assert replayed_backward.call_count <= 2  # one recording for each batch size
    assert direct_backward.call_count == direct.progress.step > 2
    assert replayed.network.values.tobytes() == direct.network.values.tobytes()


@pytest.mark.parametrize("pool_class", [nnlab.MaxPool, nnlab.AveragePool])
def test_blocked_convolution_matches_the_full_batch(monkeypatch, pool_class):
    def train_network():
        layers = nnlab.Conv(3, padding=1), pool_class(), nnlab.Conv(4, 2), pool_class()
        body = nnlab.Sequential(*layers, nnlab.Flatten(), nnlab.Dense(2))
        rng = np.random.default_rng(0)
        network = Network(body, (2, 9, 11), nnlab.Init(rng))
        x, y = rng.standard_normal((69, 2, 9, 11), np.float32), np.ones((69, 2), np.float32)
        calls = []
        step = TrainStep(network, Loss("quadratic", "identity"), OPTIMIZERS[0])
        with register_forward_hook(lambda layer, x, y: calls.append(layer)):
            step.run_steps(x, y, 23, TrainingConfig(), [0.01] * 3, 1)
        return network.values, [calls.count(layer) for layer in layers]

    expected, call_counts = train_network()
    assert call_counts == [1, 1, 1, 1]
    monkeypatch.setattr(blocking, "BLOCK_VALUES", 300)
    values, call_counts = train_network()
    assert call_counts == [23, 23, 4, 4]
    np.testing.assert_allclose(values, expected, atol=1e-6)
