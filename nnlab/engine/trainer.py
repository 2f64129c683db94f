"""The training loop. It performs no I/O, and can pause and resume between any two steps."""

import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nnlab.engine.augmentation import Augmentation
from nnlab.engine.config import LIVE_OPTIONS, SCHEDULE_EPOCHS, Edit, TrainingConfig
from nnlab.engine.evaluation import EvaluationResult, evaluate_in_chunks, run_evaluation
from nnlab.engine.examples import Examples
from nnlab.engine.kernels.gather import IndexedRows
from nnlab.engine.metrics import METRICS, Metric, Metrics
from nnlab.engine.outcomes import compute_plugin_scores
from nnlab.engine.schedules import compute_lr_factor
from nnlab.engine.state import (
    AUXILIARY_PREFIX,
    DivergenceError,
    EpochRecord,
    Snapshot,
    TrainingProgress,
)
from nnlab.engine.train_step import TrainStep
from nnlab.utils.arrays import Array
from nnlab.utils.seeding import create_rng

GATHER_VALUES = 60_000  # batches are gathered in groups of about this many values
TIME_SLICE_SECONDS = 0.01  # how long `train` runs before it yields
ROLLBACK_SECONDS = 0.5  # training time between the snapshots that divergence rolls back to
TRAIN_SAMPLE_ROWS = 1_000  # scored after each epoch; scoring all rows would add a third to the time
MIN_ROWS_TO_SELECT_BY_ACCURACY = 1_000  # with fewer validation rows, accuracy is too coarse
HISTORY_METRICS = ("accuracy", "r2", "rmse", "mse")  # recorded if the task has them


class Trainer:
    """Runs the epochs and selects the best. How steps are grouped never changes the result."""

    def __init__(
        self,
        train_step: TrainStep,
        train: Examples,
        validation: Examples,
        config: TrainingConfig,
        edits: Sequence[Edit] = (),
    ) -> None:
        self.train_step, self.network = train_step, train_step.network
        self.examples, self.validation = train, validation
        self.train_sample = train.sample(min(len(validation), TRAIN_SAMPLE_ROWS))
        self.config, self.schedule_epochs = config, float(config.epochs)
        self.augmentation = (
            Augmentation(train, config.augment, config.seed) if config.augment else None
        )
        self.edits = sorted(edits, key=lambda edit: edit.step)
        self.progress = TrainingProgress()
        self.plugin_metric: Metric | None = None  # set if `config.metric` names a plugin's
        self.history: list[EpochRecord] = []
        self.best_values: Array | None = None  # `network.values` at `progress.best_epoch`
        self.train_seconds = 0.0
        self._row_order = -1, np.empty(0, np.intp)  # (epoch, permutation)
        self._rollback: tuple[float, Snapshot] | None = None  # (train_seconds, snapshot)
        self._steps_per_slice = 1
        self._apply_due_edits()

    @property
    def finished(self) -> bool:
        return self.progress.epoch >= self.config.epochs or self.has_stopped_early

    @property
    def has_stopped_early(self) -> bool:
        """Whether `early_stopping` has ended the run before its last epoch."""
        is_due = 0 < self.config.early_stopping <= self.progress.epochs_without_improvement
        return is_due and self.progress.epoch < self.config.epochs

    @property
    def batch_size(self) -> int:
        return min(self.config.batch_size or len(self.examples), len(self.examples))

    @property
    def steps_left_in_epoch(self) -> int:
        return math.ceil((len(self.examples) - self.progress.row) / self.batch_size)

    def train(self) -> Iterator[TrainingProgress]:
        """Train to the last epoch, yielding about every `TIME_SLICE_SECONDS`."""
        while not self.finished:
            yield from self.train_time_slice()

    def train_time_slice(self, max_steps: float = math.inf) -> Iterator[TrainingProgress]:
        """Train for about `TIME_SLICE_SECONDS`, up to `max_steps` steps or the end of the epoch.

        Validates if the epoch ends. Raises `DivergenceError` if the loss or a weight is not finite.
        """
        self.run_timed_steps(max_steps)
        if not self.steps_left_in_epoch:
            yield from self._finish_epoch()
        self._apply_due_edits()
        yield self.progress

    def run_timed_steps(self, max_steps: float = math.inf) -> None:
        """Take the steps of one time slice, and size the next slice from their duration."""
        if step_count := int(min(self._steps_per_slice, max_steps, self.steps_left_in_epoch)):
            start_seconds = self.train_seconds
            self._run_steps_with_rollback(step_count)
            elapsed = max(self.train_seconds - start_seconds, 1e-6)
            self._steps_per_slice = 1 + int(step_count * TIME_SLICE_SECONDS / elapsed)

    def apply_edit(self, name: str, value: float, index: tuple[int, ...] = ()) -> None:
        """Set an option or a weight now, and record the edit so that the run is reproducible."""
        self.edits.insert(self.progress.edits, Edit(self.progress.step, name, value, index))
        self._apply_due_edits()

    def load_selected_weights(self) -> int:
        """Load the weights that `config.keep` selects into the network, and return their epoch."""
        if self.config.keep == "last" or self.best_values is None:
            return self.progress.epoch
        self.network.values[:] = self.best_values
        return self.progress.best_epoch

    def take_snapshot(self) -> Snapshot:
        values, state = self.network.values.copy(), self.train_step.optimizer_state.flatten()
        rng_state = dict(self.network.rng.bit_generator.state)
        return Snapshot(dataclasses.replace(self.progress), values, state, rng_state)

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        self.progress = dataclasses.replace(snapshot.progress)
        self._rollback = None
        self.network.grads[:] = 0
        for edit in self.edits[: self.progress.edits]:
            self._set_value(edit)
        self.network.values[:] = snapshot.values
        self.train_step.optimizer_state.reshape(-1)[:] = snapshot.optimizer_state
        self.network.rng.bit_generator.state = snapshot.rng

    def warm_up(self) -> None:
        """Take one step and undo it, so that loading the kernels is not timed as training."""
        # Freeing a block this large raises glibc's mmap threshold, so each step's arrays are no
        # longer unmapped and mapped again. The memory is never touched.
        np.empty(31 << 20, np.uint8)
        snapshot, train_seconds = self.take_snapshot(), self.train_seconds
        self.progress.row = 0
        self._run_steps(1)
        self.restore_snapshot(snapshot)
        self.train_seconds = train_seconds

    def compute_learning_rates(self, rows: Array) -> Array:
        """Return the learning rates of the steps that start at `rows` of the current epoch."""
        fraction = (self.progress.epoch + rows / len(self.examples)) / self.schedule_epochs
        return self.config.lr * compute_lr_factor(
            self.config.schedule, self.config.warmup, fraction
        )

    def get_row_order(self) -> Array:
        """Return this epoch's permutation of the rows. It depends only on the seed and epoch."""
        if self._row_order[0] != self.progress.epoch:
            rng = create_rng(self.config.seed, "shuffle", self.progress.epoch)
            self._row_order = self.progress.epoch, rng.permutation(len(self.examples))
        return self._row_order[1]

    @property
    def _indexes_inputs(self) -> bool:
        """Whether a step reads its inputs directly from `examples`, so that only y is gathered."""
        has_targets = self.examples.targets is not None
        return has_targets and self.augmentation is None and self.examples.can_index_inputs

    def _get_batch(self, rows: Array) -> tuple[Array | IndexedRows, Array]:
        if self._indexes_inputs:
            return self.examples.index_inputs(rows), self.examples.get_targets(rows)
        if self.augmentation is None:
            return self.examples.get_batch(rows)
        return self.augmentation.get_batch(rows, self.progress.epoch)

    def _run_steps(self, step_count: int) -> bool:
        """Take `step_count` steps, and return whether the loss and the weights are finite."""
        start_time = time.perf_counter()
        progress, batch_size, order = self.progress, self.batch_size, self.get_row_order()
        end_row = min(progress.row + step_count * batch_size, len(order))
        all_lrs = self.compute_learning_rates(np.arange(progress.row, end_row, batch_size))
        shape = self.network.output_shape if self._indexes_inputs else self.network.input_shape
        group_size = max(GATHER_VALUES // (batch_size * math.prod(shape)), 1)
        self.train_step.loss_sum[0] = progress.loss_sum
        with np.errstate(all="ignore"):
            for start in range(0, len(all_lrs), group_size):
                lrs = all_lrs[start : start + group_size].tolist()
                x, y = self._get_batch(order[progress.row :][: len(lrs) * batch_size])
                self.train_step.run_steps(x, y, batch_size, self.config, lrs, progress.step + 1)
                progress.row += len(x)
                progress.step += len(lrs)
        progress.loss_sum = float(self.train_step.loss_sum[0])
        self.train_seconds += time.perf_counter() - start_time
        return math.isfinite(progress.loss_sum) and bool(np.isfinite(self.network.values).all())

    def _run_steps_with_rollback(self, step_count: int) -> None:
        """Stop early at the next edit. On divergence, restore the last finite step and raise."""
        if self.progress.edits < len(self.edits):
            step_count = min(step_count, self.edits[self.progress.edits].step - self.progress.step)
        if self._rollback is None or self.train_seconds > self._rollback[0] + ROLLBACK_SECONDS:
            self._rollback = self.train_seconds, self.take_snapshot()
        if self._run_steps(step_count):
            return
        # Checking every step would be slow, so roll back and repeat the steps one at a time.
        last_finite = self._rollback[1]
        self.restore_snapshot(last_finite)
        while self.steps_left_in_epoch and self._run_steps(1):
            last_finite = self.take_snapshot()
        self.restore_snapshot(last_finite)
        raise DivergenceError(last_finite.progress.step + 1)

    def _finish_epoch(self) -> Iterator[TrainingProgress]:
        for result in evaluate_in_chunks(self.network, self.train_step.loss, self.validation):
            if result is None:
                yield self.progress
        assert result is not None
        metrics = self._compute_history_metrics(result)
        progress = self.progress
        if not math.isfinite(metrics["loss"]):
            raise DivergenceError(progress.step)
        record: EpochRecord = {"epoch": progress.epoch + 1, "step": progress.step}
        record["train_running_loss"] = progress.loss_sum / progress.row
        sample_result = run_evaluation(self.network, self.train_step.loss, self.train_sample)
        scores = self._compute_history_metrics(sample_result)
        record |= {f"train_sample_{name}": scores[name] for name in scores if name != "loss"}
        record |= {f"validation_{name}": value for name, value in metrics.items()}
        for name, value in result.auxiliary_losses.items():
            record[AUXILIARY_PREFIX + name] = value
        self.history.append(record)
        best = self.history[progress.best_epoch - 1] if progress.best_epoch else record
        rank, best_rank = self._rank_epoch(record), self._rank_epoch(best)
        has_improved = best is record or rank < best_rank
        progress.epochs_without_improvement = (
            0 if has_improved else progress.epochs_without_improvement + 1
        )
        if rank <= best_rank:
            self.best_values, progress.best_epoch = self.network.values.copy(), progress.epoch + 1
        progress.epoch += 1
        progress.row, progress.loss_sum = 0, 0.0
        self._rollback = None

    def _compute_history_metrics(self, result: EvaluationResult) -> Metrics:
        """The selecting metric follows the loss, because the curves show the first one."""
        candidates = dict.fromkeys([self.config.metric, *HISTORY_METRICS])
        scores = result.compute_metrics(n for n in candidates if n in result.outcomes.metric_names)
        if self.plugin_metric is None:
            return scores
        plugin_scores = compute_plugin_scores([self.plugin_metric], result.outcomes)
        return {"loss": scores["loss"]} | plugin_scores | scores

    def _rank_epoch(self, record: EpochRecord) -> tuple[float, float]:
        """Return a sort key; lower is better. The loss breaks ties, also if the metric is NaN."""
        if name := self.config.metric:
            error = (self.plugin_metric or METRICS[name]).compute_error(
                record[f"validation_{name}"]
            )
            return math.inf if math.isnan(error) else error, record["validation_loss"]
        # The perceptron loss says little about accuracy.
        is_large = len(self.validation) >= MIN_ROWS_TO_SELECT_BY_ACCURACY
        use_accuracy = is_large or self.config.loss == "perceptron"
        accuracy = record.get("validation_accuracy", 0) if use_accuracy else 0
        return -accuracy, record["validation_loss"]

    def _apply_due_edits(self) -> None:
        for edit in self.edits[self.progress.edits :]:
            if edit.step > self.progress.step:
                break
            self._set_value(edit)
            if edit.index:  # otherwise an earlier best epoch would discard the edited weight
                self.best_values, self.progress.best_epoch = None, 0
            if edit.index or edit.name == SCHEDULE_EPOCHS:  # an extended run must not stop at once
                self.progress.epochs_without_improvement = 0
            self.progress.edits += 1
            self._rollback = None

    def _set_value(self, edit: Edit) -> None:
        if edit.name == SCHEDULE_EPOCHS:
            self.schedule_epochs = edit.value
        elif edit.name in LIVE_OPTIONS:
            change: dict[str, Any] = {edit.name: type(getattr(self.config, edit.name))(edit.value)}
            self.config = dataclasses.replace(self.config, **change)
        else:
            self.network.named_parameters[edit.name].value[edit.index] = edit.value
