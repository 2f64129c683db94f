"""The reference solutions against PyTorch, and the plugins that wrap them."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest

import nnlab
from nnlab.engine.config import TrainingConfig
from nnlab.engine.network import Network
from nnlab.engine.optimizers import OPTIMIZERS
from nnlab.engine.train_step import TrainStep

SIZES = range(1, 6)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is in the extra `dev`")


def load_exercise(module_name):
    return importlib.import_module(f"nnlab.exercises.{module_name}").nnlab_exercises()[0]


def call_references(module_name, size):
    """Return (arguments, outputs) for each function of the exercise."""
    exercise = load_exercise(module_name)
    calls = exercise.make_calls(np.random.default_rng(size), size)
    return [
        (SimpleNamespace(**calls[name]), function(*calls[name].values()))
        for name, function in exercise.functions_by_name.items()
    ]


def to_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


def assert_outputs_equal(outputs, tensors):
    for actual, expected in zip(to_tuple(outputs), to_tuple(tensors), strict=True):
        np.testing.assert_allclose(actual, expected.detach().numpy(), atol=1e-9, strict=True)


def assert_matches_autograd(torch, compute, inputs, upstream, y, gradients):
    tensors = [torch.tensor(array, requires_grad=True) for array in inputs]
    expected = compute(*tensors)
    assert_outputs_equal(y, expected)
    assert_outputs_equal(gradients, torch.autograd.grad(expected, tensors, torch.tensor(upstream)))


@pytest.mark.parametrize("size", SIZES)
class TestAgainstPyTorch:
    def test_momentum(self, torch, size):
        [(call, outputs)] = call_references("momentum", size)
        w, velocity = torch.tensor(call.w), torch.tensor(call.velocity)
        optimizer = torch.optim.SGD([w], call.lr, call.momentum)
        w.grad, optimizer.state[w] = torch.tensor(call.gradient), {"momentum_buffer": velocity}
        optimizer.step()
        assert_outputs_equal(outputs, (w, velocity))

    def test_adam(self, torch, size):
        [(call, outputs)] = call_references("adam", size)
        w, w.grad, m, v = map(torch.tensor, (call.w, call.gradient, call.m, call.v))
        optimizer = torch.optim.Adam([w], call.lr, (call.beta1, call.beta2), call.eps)
        optimizer.state[w] = {"step": torch.tensor(call.t - 1.0), "exp_avg": m, "exp_avg_sq": v}
        optimizer.step()
        assert_outputs_equal(outputs, (w, m, v))

    def test_training_loop(self, torch, size):
        (_, starts), (call, batch), (step, new_w) = call_references("training_loop", size)
        dataset = torch.utils.data.TensorDataset(torch.tensor(call.x), torch.tensor(call.y))
        loader = torch.utils.data.DataLoader(dataset, call.batch_size, sampler=call.order.tolist())
        batches = dict(zip(starts, loader, strict=True))
        assert_outputs_equal(batch, tuple(batches[call.start]))
        w, w.grad = torch.tensor(step.w), torch.tensor(step.gradient_sum / step.row_count)
        torch.optim.SGD([w], step.lr).step()
        assert_outputs_equal(new_w, w)

    def test_dropout(self, torch, size):
        (call, y), (backward, dx) = call_references("dropout", size)
        exercise = load_exercise("dropout").functions_by_name
        x = torch.tensor(call.x, requires_grad=True)
        expected = torch.nn.functional.dropout(x, call.rate, training=True)
        draws = np.where(expected.detach().numpy() == 0, 0.0, 0.999)  # reproduce PyTorch's mask
        assert_outputs_equal(exercise["dropout_forward"](call.x, draws, call.rate, True), expected)
        assert_outputs_equal(
            exercise["dropout_backward"](backward.upstream, draws, call.rate),
            torch.autograd.grad(expected, x, torch.tensor(backward.upstream)),
        )
        np.testing.assert_array_equal(dx == 0, call.draws < call.rate)
        if not call.training:
            np.testing.assert_array_equal(y, call.x)

    def test_batch_norm(self, torch, size):
        (call, (y, *statistics)), (backward, gradients) = call_references("batch_norm", size)

        def compute(x, gamma, beta):
            return torch.nn.functional.batch_norm(x, None, None, gamma, beta, True, eps=call.eps)

        inputs = call.x, call.gamma, call.beta
        assert_matches_autograd(torch, compute, inputs, backward.upstream, y, gradients)
        variance, mean = torch.var_mean(torch.tensor(call.x), dim=0, correction=0)
        assert_outputs_equal(tuple(statistics), (mean, variance))

    def test_conv(self, torch, size):
        (call, y), (backward, gradients) = call_references("conv", size)
        inputs = call.x, call.weight, call.bias
        assert_matches_autograd(torch, torch.conv2d, inputs, backward.upstream, y, gradients)

    def test_max_pool(self, torch, size):
        (call, y), (backward, dx) = call_references("max_pool", size)
        pool = torch.nn.MaxPool2d(call.size)
        assert_matches_autograd(torch, pool, [call.x], backward.upstream, y, dx)

    def test_rnn_cell(self, torch, size):
        (call, y), (backward, gradients) = call_references("rnn_cell", size)

        def compute(x, h, w_input, w_hidden, bias):
            return torch.rnn_tanh_cell(x, h, w_input, w_hidden, bias, torch.zeros_like(bias))

        inputs = call.x, call.h, call.w_input, call.w_hidden, call.bias
        assert_matches_autograd(torch, compute, inputs, backward.upstream, y, gradients)

    def test_attention(self, torch, size):
        (call, (y, _)), (backward, gradients) = call_references("attention", size)
        compute, inputs = torch.nn.functional.scaled_dot_product_attention, (call.q, call.k, call.v)
        assert_matches_autograd(torch, compute, inputs, backward.upstream, y, gradients)


@pytest.mark.parametrize(
    "module_name", ["dropout", "batch_norm", "conv", "max_pool", "rnn_cell", "attention"]
)
def test_architecture_passes_the_plugin_checks(module_name):
    exercise = load_exercise(module_name)
    [architecture] = exercise.build_plugin(SimpleNamespace(**exercise.functions_by_name))
    checks = nnlab.check_architecture(architecture)
    assert checks
    assert [check for check in checks if not check.ok] == []


def create_train_step(loss=None, optimizer=None, class_weights=None):
    """Return a step of the training-loop network, by default with the exercise's extensions."""
    exercise = load_exercise("training_loop")
    architecture, own_loss, own_optimizer = exercise.build_plugin(
        SimpleNamespace(**exercise.functions_by_name)
    )
    body = architecture().build(SimpleNamespace(outputs=3))
    network = Network(body, (4,), nnlab.Init(np.random.default_rng(0)))
    return TrainStep(network, loss or own_loss, optimizer or own_optimizer, class_weights)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight_decay": 0.1, "l1_decay": 0.01},
        {"clip": 0.05},
        {"class_weights": "balanced"},
        {"label_smoothing": 0.2},
    ],
)
def test_training_loop_plugin_equals_builtin_mini_batch_sgd(options):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((70, 4), np.float32)
    y = np.eye(3, dtype=np.float32)[rng.integers(3, size=70)]
    config = TrainingConfig(loss="my-training-loop", **options)
    class_weights = np.array([0.5, 1, 2]) if "class_weights" in options else None
    loss = nnlab.Loss("cross-entropy", "softmax").configure_copy("softmax", config.label_smoothing)
    actual = create_train_step(class_weights=class_weights)
    expected = create_train_step(loss, OPTIMIZERS[0], class_weights)
    for epoch in 1, 2, 3:
        actual.run_steps(x, y, len(x), config, [0.1], epoch)
        order = np.random.default_rng([config.seed, epoch]).permutation(len(x))
        expected.run_steps(x[order], y[order], 32, config, [0.1] * 3, 1)
    np.testing.assert_allclose(actual.w, expected.w, atol=1e-5)
    logits = rng.standard_normal(y.shape, np.float32)
    np.testing.assert_allclose(
        actual.loss.compute_row_losses(logits, y)[0],
        loss.compute_row_losses(logits, y)[0],
        atol=1e-5,
    )


def test_training_loop_optimizer_rejects_another_loss():
    x, y = np.ones((3, 4), np.float32), np.eye(3, dtype=np.float32)
    with pytest.raises(nnlab.InputError, match="needs the architecture and the loss"):
        create_train_step().step(x, y, TrainingConfig(loss="hinge"), 0.1, 1)


@pytest.mark.parametrize("module_name", ["momentum", "adam"])
@pytest.mark.parametrize(
    "config", [TrainingConfig(), TrainingConfig(momentum=0.5, betas=(0.5, 0.7))]
)
def test_optimizer_plugin_equals_the_builtin_optimizer(module_name, config):
    exercise = load_exercise(module_name)
    [plugin] = exercise.build_plugin(SimpleNamespace(**exercise.functions_by_name))
    [builtin] = [optimizer for optimizer in OPTIMIZERS if optimizer.name == module_name]
    gradients = np.random.default_rng(0).standard_normal((5, 8), np.float32)
    actual, expected = np.ones((2, 8), np.float32)
    for optimizer, w in (plugin, actual), (builtin, expected):
        state = np.zeros((optimizer.slots, len(w)), np.float32)
        for t, gradient in enumerate(gradients, start=1):
            optimizer.create_update(None, config)(w, gradient, state, 0.1, t)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
