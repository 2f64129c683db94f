"""Training a student's plugin architecture in the sandbox, without the test targets."""

import importlib.util
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nnlab.data.encoders.base import Encoder
from nnlab.data.problem import Problem
from nnlab.engine.examples import Examples
from nnlab.engine.losses import LOSSES
from nnlab.engine.metrics import METRICS
from nnlab.engine.optimizers import OPTIMIZERS
from nnlab.engine.train_step import TrainStep
from nnlab.engine.trainer import Trainer
from nnlab.errors import InputError
from nnlab.experiments.components import Components
from nnlab.experiments.config import ExperimentConfig, validate_options
from nnlab.experiments.defaults import resolve_defaults
from nnlab.models.builder import build_model
from nnlab.teaching.calls import Call, CallResult
from nnlab.teaching.sandbox import run_calls_in_sandbox
from nnlab.teaching.sandbox_runner import FILENAME
from nnlab.utils.arrays import Array

MEMORY_BYTES = 4 * 2**30
_HIDDEN_PACKAGES = ("datasets", "exercises", "lessons")
# An allowlist, because other installed packages, such as scikit-learn, contain datasets.
_DEPENDENCIES = (
    "autograd", "lazy_loader", "llvmlite", "msgspec", "numba", "packaging",
    "pluggy", "safetensors", "tomli_w", "threadpoolctl",
)  # fmt: skip
_ENTRY_POINT = f"import sys; sys.path.append('/packages'); from {__name__} import _train_plugin"


def validate_plugin_task(problem: Problem) -> None:
    """The test inputs of the other tasks contain their targets."""
    if problem.task not in ("classification", "regression"):
        raise InputError(f"A plugin is graded on classification or regression, not {problem.task}.")


def train_plugin_in_sandbox(
    source: bytes,
    problem: Problem,
    train: Examples,
    validation: Examples,
    test: Examples,
    options: Mapping[str, Any] | None = None,
    timeout: float = 120.0,
) -> CallResult:
    """Train the one architecture in the plugin `source`, and return its outputs for `test`.

    `options` are training options, such as `epochs`. The result is an error, or one array of
    shape (len(test), problem.outputs) after the output activation. Only the inputs of `test`
    enter the sandbox.
    """
    validate_plugin_task(problem)
    test_inputs = Examples(test.get_inputs(slice(None)))
    arguments: dict[str, Any] = {
        "source": source, "problem": problem, "train": train, "validation": validation,
        "test": test_inputs, "options": dict(options or {}),
    }  # fmt: skip
    (result,) = run_calls_in_sandbox(
        _ENTRY_POINT.encode(),
        [Call("_train_plugin", arguments)],
        mounts=_find_mounts(),
        timeout=timeout,
        memory_bytes=MEMORY_BYTES,
    )
    shape = len(test), problem.outputs
    if not result.error and [output.shape for output in result.outputs] != [shape]:
        return CallResult(error=f"the test outputs are not one array of shape {shape}")
    return result


def _find_mounts() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    children = [path for path in package.iterdir() if path.name not in _HIDDEN_PACKAGES]
    mounts = {f"/packages/nnlab/{path.name}": path for path in children}
    for name in _DEPENDENCIES:
        if (spec := importlib.util.find_spec(name)) and spec.origin:
            path = Path(spec.origin)
            path = path.parent if spec.submodule_search_locations else path
            mounts[f"/packages/{path.name}"] = path
            mounts[f"/packages/{name}.libs"] = path.with_name(f"{name}.libs")
    return mounts


def _train_plugin(
    source: bytes,
    problem: Problem,
    train: Examples,
    validation: Examples,
    test: Examples,
    options: dict[str, Any],
) -> Array:
    """Runs the student's code, so it must be called only inside the sandbox."""
    module = sys.modules["student_plugin"] = types.ModuleType("student_plugin")
    exec(compile(source, FILENAME, "exec"), vars(module))
    architectures = list(getattr(module, "nnlab_architectures", list)())
    if len(architectures) != 1:
        raise InputError(f"nnlab_architectures must return 1 class, not {len(architectures)}.")
    (architecture,) = architectures
    components = Components(
        {architecture.name: architecture},
        {},
        {optimizer.name: optimizer for optimizer in OPTIMIZERS},
        {loss.name: loss for loss in LOSSES},
        METRICS,
        dict,
    )
    options = validate_options(options | {"architecture": architecture.name}, components)
    options = resolve_defaults(problem, options, components, train) | {"task": problem.task}
    config = ExperimentConfig.from_options(options, components)
    training = config.training
    loss = components.get_loss(training.loss)
    model = build_model(config.architecture, training, problem, Encoder(), loss)
    step = TrainStep(model.network, model.loss, components.get_optimizer(training.optimizer))
    trainer = Trainer(step, train, validation, training, config.edits)
    while not trainer.finished:
        list(trainer.train_time_slice())
    trainer.load_selected_weights()
    return model.compute_outputs(test)
