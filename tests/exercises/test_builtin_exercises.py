"""Properties of every built-in exercise, and independent oracles for the first five."""

import inspect
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from nnlab.plugin_host.discovery import BUILTIN_EXERCISES
from nnlab.plugin_host.loader import PluginSet
from nnlab.teaching.calls import CallResult
from nnlab.teaching.exercise_checks import SIZES, call_function, check_exercise

EXERCISES = PluginSet().exercises
each_exercise = pytest.mark.parametrize("name", BUILTIN_EXERCISES)


def check_functions(name, functions, seed=0):
    def run_calls(calls):
        return [call_function(functions[call.function], call) for call in calls]

    return check_exercise(EXERCISES[name], run_calls, np.random.default_rng(seed))


def load_source(source):
    exec(source, namespace := {})
    return namespace


def format_solution(name):
    """Return the stub, followed by the reference functions."""
    exercise = EXERCISES[name]
    return "\n\n".join([exercise.format_stub(), *map(inspect.getsource, exercise.functions)])


@each_exercise
def test_stub_fails_every_check(name):
    checks = check_functions(name, load_source(EXERCISES[name].format_stub()))
    assert len(checks) == len(EXERCISES[name].functions)
    for check in checks:
        assert not check.ok
        assert "NotImplementedError" in check.detail
        assert not any(mistake.hint in check.detail for mistake in EXERCISES[name].mistakes)


@each_exercise
def test_stub_fits_in_80_columns(name):
    assert [line for line in EXERCISES[name].format_stub().splitlines() if len(line) > 80] == []


@each_exercise
def test_reference_source_passes(name):
    assert [c for c in check_functions(name, load_source(format_solution(name))) if not c.ok] == []


@each_exercise
def test_arguments_follow_the_signatures(name):
    for size in SIZES:
        calls = EXERCISES[name].make_calls(np.random.default_rng(0), size)
        for function_name, arguments in calls.items():
            function = EXERCISES[name].functions_by_name[function_name]
            assert list(arguments) == list(inspect.signature(function).parameters)


@each_exercise
def test_each_mistake_fails_with_only_its_hint(name):
    exercise = EXERCISES[name]
    assert len(exercise.mistakes) >= 3
    for seed, mistake in itertools.product(range(5), exercise.mistakes):
        checks = check_functions(name, exercise.functions_by_name | dict(mistake.functions), seed)
        details = "\n".join(check.detail for check in checks if not check.ok)
        assert [m.hint for m in exercise.mistakes if m.hint in details] == [mistake.hint]


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: None, "is not an array of real numbers"),
        (lambda x: x * np.nan, "has NaN or inf"),
        (lambda x: np.maximum(x, 0)[None], "has shape (1, 1, 2), but must have shape (1, 2)"),
        (lambda x: (np.maximum(x, 0), x), "Expected 1 return value, not 2"),
        (lambda x: np.maximum(x, 0) + 1e-3, "is incorrect at [0, 0]"),
    ],
)
def test_malformed_output_fails(forward, message):
    check, other = check_functions(
        "relu", EXERCISES["relu"].functions_by_name | {"forward": forward}
    )
    assert (check.ok, other.ok) == (False, True)
    assert message in check.detail


def test_all_calls_are_in_one_batch():
    batches = []

    def run_calls(calls):
        batches.append(calls)
        return [CallResult(error="timeout")] * len(calls)

    checks = check_exercise(EXERCISES["dense"], run_calls, np.random.default_rng(0))
    assert len(batches) == 1
    assert not any(check.ok for check in checks)


def compute_finite_differences(function, array):
    gradient = np.zeros_like(array)
    for index in np.ndindex(array.shape):
        step = np.zeros_like(array)
        step[index] = 1e-6
        gradient[index] = (function(array + step) - function(array - step)) / 2e-6
    return gradient


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("sigmoid", lambda x: 1 / (1 + math.exp(-x))), ("relu", lambda x: x * (x > 0))],
)
def test_activation_matches_oracle(name, oracle):
    forward, backward = EXERCISES[name].functions
    x, upstream = np.random.default_rng(0).normal(size=(2, 3, 4))
    np.testing.assert_allclose(forward(x), np.vectorize(oracle)(x))
    expected = compute_finite_differences(lambda x: (forward(x) * upstream).sum(), x)
    np.testing.assert_allclose(backward(x, upstream), expected, atol=1e-7)


def test_dense_matches_oracle():
    forward, backward = EXERCISES["dense"].functions
    rng = np.random.default_rng(0)
    x, weight, bias, upstream = (rng.normal(size=s) for s in [(2, 3), (4, 3), (4,), (2, 4)])
    expected = [[math.sumprod(row, w) + b for w, b in zip(weight, bias, strict=True)] for row in x]
    np.testing.assert_allclose(forward(x, weight, bias), expected)
    gradients = [
        compute_finite_differences(lambda a: (forward(a, weight, bias) * upstream).sum(), x),
        compute_finite_differences(lambda a: (forward(x, a, bias) * upstream).sum(), weight),
        compute_finite_differences(lambda a: (forward(x, weight, a) * upstream).sum(), bias),
    ]
    for actual, expected in zip(backward(x, weight, upstream), gradients, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-7)


LOSS_ORACLES = {
    "softmax-cross-entropy": lambda z, y: -math.log(math.exp(z[y]) / sum(map(math.exp, z))),
    "hinge": lambda z, y: sum(max(0, z[k] - z[y] + 1) for k in range(len(z)) if k != y),
}


@pytest.mark.parametrize("name", LOSS_ORACLES)
def test_loss_and_its_adapter_match_oracle(name):
    module = SimpleNamespace(**EXERCISES[name].functions_by_name)
    logits, labels = np.random.default_rng(0).normal(size=(5, 4)), np.array([0, 3, 1, 1, 2])
    losses = list(map(LOSS_ORACLES[name], logits, labels, strict=True))
    gradient = compute_finite_differences(lambda z: module.forward(z, labels).mean(), logits)
    np.testing.assert_allclose(module.forward(logits, labels), losses)
    np.testing.assert_allclose(module.backward(logits, labels), gradient, atol=1e-7)
    (loss,) = EXERCISES[name].build_plugin(module)
    adapter_loss, adapter_gradient = loss(logits, np.eye(4)[labels])
    assert adapter_loss == pytest.approx(np.mean(losses))
    np.testing.assert_allclose(adapter_gradient, gradient, atol=1e-7)
