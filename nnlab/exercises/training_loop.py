"""Exercise: mini-batches and the SGD step."""

import threading
from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.engine.config import TrainingConfig
from nnlab.engine.kernels.jit import call_and_record
from nnlab.engine.network import Network
from nnlab.engine.optimizers import Update, sgd
from nnlab.engine.train_step import TrainStep
from nnlab.exercises.common import CopyingProxy, create_classifier
from nnlab.exercises.mutation import derive_mistake

NAME = "my-training-loop"  # of the architecture, the loss and the optimizer
BATCH_SIZE = 32

TEXT = """
An epoch shuffles the training rows, splits them into mini-batches, and takes
one SGD step for each. Write the three functions of this loop:

    for start in list_batch_starts(...):
        x_batch, y_batch = select_batch(...)
        gradient_sum = ...  # backpropagation
        w = apply_sgd_step(...)

They then train a digit classifier: they choose the rows of every batch of 32
and make every weight update. nnlab draws each epoch's order, runs the for
statement and computes the gradients. It counts one pass of your loop as one
full-batch step, so the run shows a batch size of 0, and one step per epoch.
"""


def list_batch_starts(row_count: int, batch_size: int) -> Array:
    """Return the index at which each mini-batch starts, as integers (B,).

    The batches cover all row_count rows, so the last may be smaller than
    batch_size. For row_count=5 and batch_size=2, return the array [0, 2, 4].
    """
    return np.arange(0, row_count, batch_size)


def select_batch(
    x: Array, y: Array, order: Array, start: int, batch_size: int
) -> tuple[Array, Array]:
    """Return (x_batch, y_batch), rows of the inputs x and the targets y.

    x is (N, D) and y is (N, K). order (N,) is this epoch's permutation of the
    row indices. The batch has the rows that order lists from index start on:
    batch_size of them, or as many as remain.
    """
    rows = order[start : start + batch_size]
    return x[rows], y[rows]


def apply_sgd_step(w: Array, gradient_sum: Array, row_count: int, lr: float) -> Array:
    """Return the weights (P,) after one step against the mean gradient.

    gradient_sum (P,) is the sum of the gradients of the batch's row_count
    rows.
    """
    return w - lr * gradient_sum / row_count


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    batch_size = size + 1
    row_count = 2 * batch_size + 1  # the last batch is partial
    w, gradient_sum = rng.standard_normal((2, size + 2))
    return {
        "list_batch_starts": {"row_count": row_count, "batch_size": batch_size},
        "select_batch": {
            "x": rng.standard_normal((row_count, 3)),
            "y": rng.standard_normal((row_count, 2)),
            "order": rng.permutation(row_count),
            "start": batch_size * (2 if size % 3 == 0 else 1),
            "batch_size": batch_size,
        },
        "apply_sgd_step": {"w": w, "gradient_sum": gradient_sum, "row_count": size + 1, "lr": 0.1},
    }


def build_plugin(module: Any) -> list[Any]:
    """The engine takes one full-batch step per epoch, whose update runs the student's loop.

    An optimizer receives no data, so the first layer records the inputs and the loss the targets.
    """
    import autograd.numpy as anp  # slow to import

    module, recorded = CopyingProxy(module), threading.local()

    class InputRecorder(nnlab.Layer):
        def forward(self, x: Array) -> Array:
            recorded.x = x
            return x

        def backward(self, upstream: Array) -> Array:
            return upstream

    def record_targets(y: Array, class_weights: Array | None) -> None:
        recorded.y, recorded.class_weights = y, class_weights

    class RecordingCrossEntropy(nnlab.Loss):
        def compute(self, logits: Array, targets: Array) -> Any:
            shifted = logits - anp.max(logits, axis=1, keepdims=True)
            return anp.log(anp.sum(anp.exp(shifted), axis=1)) - anp.sum(targets * shifted, axis=1)

        def accumulate_loss(
            self, total: Array, z: Array, y: Array, class_weights: Array | None = None
        ) -> Array:
            call_and_record(record_targets, y, class_weights)
            return super().accumulate_loss(total, z, y, class_weights)

    def run_epoch(network: Network, config: TrainingConfig, lr: float, epoch: int) -> None:
        x, y = np.array(recorded.x).reshape(len(recorded.x), -1), np.array(recorded.y)

        def update(w: Array, g: Array, state: Array, lr: float, t: int) -> None:
            w[:] = module.apply_sgd_step(w, g * len(x_batch), len(x_batch), lr)

        # The engine's step applies the class weights, clipping, weight decay and freezing.
        loss = nnlab.Loss("cross-entropy", "softmax")
        loss.label_smoothing = config.label_smoothing
        train_step = TrainStep(network, loss, nnlab.Optimizer(NAME, update), recorded.class_weights)
        order = np.random.default_rng([config.seed, epoch]).permutation(len(x))
        for start in module.list_batch_starts(len(x), BATCH_SIZE):
            x_batch, y_batch = module.select_batch(x, y, order, int(start), BATCH_SIZE)
            x_batch = np.array(x_batch, x.dtype).reshape(-1, *network.input_shape)
            train_step.step(x_batch, np.array(y_batch, y.dtype), config, lr, epoch)

    class EpochLoop(nnlab.Optimizer):
        def create_update(self, network: Network, config: TrainingConfig) -> Update:
            has_recorder = any(isinstance(v, InputRecorder) for v in network.named_layers.values())
            if not has_recorder or config.loss != NAME:
                raise nnlab.InputError(
                    f"The optimizer {NAME} needs the architecture and the loss of that name."
                )
            return lambda w, g, state, lr, t: run_epoch(network, config, lr, t)

    def build_hidden_layers() -> list[nnlab.Layer]:
        return [InputRecorder(), nnlab.Flatten(), nnlab.Dense(64), nnlab.Activation("relu")]

    return [
        create_classifier(NAME, build_hidden_layers),
        RecordingCrossEntropy(NAME, "softmax"),
        EpochLoop(NAME, sgd, lr=0.1),  # `create_update` replaces `sgd`
    ]


MISTAKES = (
    derive_mistake(
        list_batch_starts,
        "0, row_count,",
        "0, row_count - batch_size + 1,",
        "The last, smaller batch is missing. An epoch uses every row.",
    ),
    derive_mistake(
        select_batch,
        "y[rows]",
        "y[start : start + batch_size]",
        "The inputs are shuffled but the targets are not. Index x and y with the same rows.",
    ),
    derive_mistake(
        select_batch,
        "order[start : start + batch_size]",
        "slice(start, start + batch_size)",
        "The batch ignores order. Slice order, and use the result to index x and y.",
    ),
    derive_mistake(
        apply_sgd_step,
        " / row_count",
        "",
        "The step uses the sum of the gradients. Divide it by row_count for the mean.",
    ),
    derive_mistake(
        apply_sgd_step,
        "w - lr",
        "w + lr",
        "The gradient points toward a higher loss, so subtract the step from w.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "training-loop",
        "The training loop",
        TEXT,
        (list_batch_starts, select_batch, apply_sgd_step),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={
            "architecture": NAME,
            "data": "digits",
            "loss": NAME,
            "optimizer": NAME,
            "batch_size": 0,
            "lr": 0.1,
            "epochs": 15,
        },
    )
    return [exercise]
