"""A session: the training of one experiment, with checkpoints in its run directory."""

import contextlib
import dataclasses
import math
import os
import socket
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from nnlab.data.pipeline import compute_data_checksum
from nnlab.engine.config import SCHEDULE_EPOCHS, Edit
from nnlab.engine.evaluation import evaluate_in_chunks
from nnlab.engine.kernels.jit import notify_on_compilation
from nnlab.engine.state import DivergenceError
from nnlab.engine.trainer import TIME_SLICE_SECONDS
from nnlab.errors import InputError, StorageError
from nnlab.experiments.checkpoints import CheckpointWriter
from nnlab.experiments.components import Components
from nnlab.experiments.config import SHARED_OPTIONS
from nnlab.experiments.cross_validation import CrossValidator
from nnlab.experiments.diagnosis_scheduler import DiagnosisScheduler
from nnlab.experiments.diagnostics import diagnose_divergence
from nnlab.experiments.experiment import Experiment
from nnlab.experiments.loading import load_experiment
from nnlab.experiments.scoring import clear_scores, record_scores
from nnlab.options import OptionValues
from nnlab.storage import run_store
from nnlab.storage.manifest import FORMAT, CrossValidation, Finding, Manifest, RunStatus, Summary
from nnlab.storage.run_directory import RunDirectory, compute_config_checksum
from nnlab.storage.serialization import make_damaged_file_error
from nnlab.utils.progress import report_notice
from nnlab.utils.signals import stop_on_signals
from nnlab.utils.threads import IdleCoreMonitor, select_thread_count, use_threads

MAX_SCORED_TRAIN_ROWS = 10_000  # scoring every training row would take a third of an epoch


class Session:
    """Trains an experiment. It writes nothing before `start_run`, and only if `is_stored`."""

    is_listed = True  # whether `nnlab runs` lists a run outside NNLAB_HOME
    folds_exclude_test_rows = False  # true in a sweep, which ranks by the folds

    def __init__(
        self, experiment: Experiment, output_directory: Path | None = None, is_stored: bool = True
    ) -> None:
        self.experiment, self.output_directory = experiment, output_directory
        self.is_stored = is_stored
        self.trainer = experiment.create_trainer()
        self.directory: RunDirectory | None = None
        config, data = experiment.config, experiment.data
        summary = Summary(
            status=RunStatus.STOPPED,
            architecture=config.architecture.name,
            data=Path(config.data.data).name,
            task=data.problem.task,
            parameters=experiment.model.network.parameter_count,
            rows={name: len(split) for name, split in data.splits._asdict().items()},
            baseline=dict(experiment.task.compute_baseline(data.splits.train, data.splits.test)),
            notes=experiment.list_notes(),
            split=data.split_summary,
            has_holdout=experiment.has_holdout,
            metric=experiment.metric_name,
        )
        encoder: Any = data.encoder
        self.manifest = Manifest(
            FORMAT, summary, data.problem, encoder, data.split_plan, compute_data_checksum(data)
        )
        experiment.trajectory.snapshots = {}
        self._writer = CheckpointWriter(self.trainer, experiment.trajectory)
        self._diagnosis = DiagnosisScheduler(experiment, self.trainer)
        self._fold_slices: Generator[None, None, CrossValidation] | None = None
        self._core_monitor = IdleCoreMonitor()
        self._resumed_options: OptionValues = {}  # config.toml as `from_checkpoint` found it
        with notify_on_compilation(lambda: report_notice("Compiling kernels, once only")):
            self.trainer.warm_up()

    @classmethod
    def from_checkpoint(cls, directory: RunDirectory, components: Components) -> Session:
        """Restore the session of a stored run to its last checkpoint."""
        manifest = directory.read_manifest()
        snapshot, best_values = directory.read_checkpoint()
        history = directory.read_history(include_unsaved=True)[: snapshot.progress.epoch]
        session = cls(load_experiment(directory, components))
        trainer = session.trainer
        has_same_shape = snapshot.values.shape == trainer.network.values.shape
        if len(history) < snapshot.progress.epoch or not has_same_shape:
            raise make_damaged_file_error(directory.path, "contains files from different runs")
        trainer.restore_snapshot(snapshot)
        trainer.history, trainer.best_values = history, best_values
        trainer.train_seconds = manifest.summary.train_seconds
        session.directory, session.manifest = directory, manifest
        session.experiment.trajectory.snapshots = {
            step: values
            for step, values in directory.read_trajectory().items()
            if step <= snapshot.progress.step and values.shape == snapshot.values.shape
        }
        session._resumed_options = directory.read_raw_options()
        if manifest.summary.status in (RunStatus.RUNNING, RunStatus.FAILED):
            manifest.summary.status = RunStatus.STOPPED  # the checkpoint predates the failure
        return session

    @property
    def summary(self) -> Summary:
        return self.manifest.summary

    @property
    def is_running(self) -> bool:
        return self.summary.status == RunStatus.RUNNING

    @property
    def has_pending_folds(self) -> bool:
        return bool(self.experiment.config.training.folds) and not self.summary.cross_validation

    @property
    def fractional_epoch(self) -> float:
        """The number of complete epochs, plus the completed fraction of the current one."""
        return self.trainer.progress.epoch + self.trainer.progress.row / len(self.trainer.examples)

    def get_options(self) -> OptionValues:
        """Return the options that reproduce this run, with the edits made during training."""
        config, edits = self.experiment.config, tuple(self.trainer.edits)
        training = dataclasses.replace(config.training, epochs=self.trainer.config.epochs)
        return dataclasses.replace(config, training=training, edits=edits).to_options()

    def _get_options_to_store(self) -> OptionValues:
        """Return the content of config.toml. A resumed run changes only `epochs` and `edits`.

        The checksum in run.json omits those two, so a crash between the two writes is harmless.
        """
        options = self.get_options()
        if not self._resumed_options:
            return options
        changes = {name: options[name] for name in ("epochs", "edits") if name in options}
        return self._resumed_options | changes

    def start_run(self, address: str = "") -> None:
        """Create or lock the run directory, and save a checkpoint. A worker passes its address."""
        if self.has_pending_folds:
            self._advance_folds()  # an invalid --folds fails here, before there is a directory
        summary = self.summary
        is_new = self.directory is None
        is_users_directory = bool(self.output_directory and os.path.exists(self.output_directory))
        if is_new and self.is_stored:
            name = f"{summary.architecture}-{Path(summary.data).name.split('.')[0]}"
            self.directory = run_store.create_run_directory(self.output_directory, name)
        elif self.directory and not self.directory.holds_lock:
            self.directory.acquire_lock()
            if self.directory.read_manifest().checksum != self.manifest.checksum:
                self.directory.release_lock()
                raise InputError("Another nnlab has changed this run. Open it again.")
        summary.status = RunStatus.RUNNING
        summary.findings = []
        clear_scores(summary)
        self.manifest.host, self.manifest.address = socket.gethostname(), address
        self.manifest.config_checksum = compute_config_checksum(self._get_options_to_store())
        self._writer.start_run()
        self._diagnosis.start_run()
        try:
            self.save_checkpoint()
        except StorageError:
            if is_new:
                self._discard_directory(should_delete=not is_users_directory)
            raise
        if self.directory and self.is_listed:
            run_store.register_external_run(self.directory)

    def _discard_directory(self, should_delete: bool) -> None:
        """Undo `start_run` after its first save has failed, so that it can be repeated."""
        assert self.directory is not None
        if should_delete:
            with contextlib.suppress(OSError, InputError, StorageError):
                run_store.delete_run(self.directory)
        self.directory.release_lock()
        self.directory = None
        self.summary.status = RunStatus.STOPPED
        self._writer.reset_history()

    def detach_directory(self) -> None:
        """Make the next `start_run` create a new run, leaving the saved one unchanged."""
        self.directory = self.output_directory = None
        self._resumed_options = {}
        self._writer.reset_history()

    def extend_epochs(self, epochs: int) -> None:
        """Set the total epoch count. The learning-rate schedule is rescaled from this step on."""
        trainer = self.trainer
        minimum = trainer.progress.epoch + (1 if trainer.progress.row else 0)
        if SHARED_OPTIONS["epochs"].parse(epochs) < minimum:
            raise InputError(f"--epochs is the total, and {minimum} are done. Pass a larger one.")
        if epochs != trainer.config.epochs or trainer.has_stopped_early:
            if all(edit.name != SCHEDULE_EPOCHS for edit in trainer.edits):
                trainer.edits.insert(0, Edit(0, SCHEDULE_EPOCHS, trainer.schedule_epochs))
                trainer.progress.edits += 1
            trainer.apply_edit(SCHEDULE_EPOCHS, epochs)
            trainer.config = dataclasses.replace(trainer.config, epochs=epochs)

    def train_folds(self) -> None:
        """Complete the cross-validation, if any. Otherwise `train_time_slice` starts with it."""
        while self.has_pending_folds:
            self._advance_folds()

    def _advance_folds(self) -> None:
        """Train the folds for one time slice. After an error, the next call restarts them."""
        slices, self._fold_slices = self._fold_slices, None
        if slices is None:
            validator = CrossValidator.from_experiment(
                self.experiment, self.folds_exclude_test_rows
            )
            slices = validator.train_folds(self.experiment.components)
        deadline = time.monotonic() + TIME_SLICE_SECONDS
        try:
            with self._use_threads():
                next(slices)
                while time.monotonic() < deadline:  # a small fold yields far more often
                    next(slices)
        except StopIteration as stop:
            self.summary.cross_validation = stop.value
        else:
            self._fold_slices = slices

    def train_time_slice(self, max_steps: float = math.inf) -> Iterator[object]:
        """Train for one time slice and save what is due. Yields when the network can be read."""
        if self.has_pending_folds:
            self._advance_folds()
            yield None
            return
        trainer = self.trainer
        try:
            if not trainer.finished:
                with self._use_threads():
                    yield from self._train_and_record(max_steps)
        except DivergenceError as error:
            self.summary.findings = [diagnose_divergence(error, self.experiment, trainer.config.lr)]
            yield from self._finalize_run(RunStatus.DIVERGED)
            return
        if trainer.finished:
            self.experiment.trajectory.add_snapshot(trainer.progress.step, trainer.network.values)
            self.summary.findings = []
            yield from self._finalize_run(RunStatus.FINISHED)
            return
        if self._diagnosis.is_due:
            self.summary.findings = self._diagnosis.collect_findings()
        if self._writer.is_checkpoint_due:
            self.save_checkpoint()
        elif self.directory:
            self._writer.write_history_if_due(self.directory, self.manifest)

    def _train_and_record(self, max_steps: float) -> Iterator[object]:
        """Train for one time slice, pausing at each step that the trajectory records."""
        trainer, trajectory = self.trainer, self.experiment.trajectory
        values, deadline = trainer.network.values, time.monotonic() + TIME_SLICE_SECONDS
        last_step = trainer.progress.step + max_steps
        while True:
            if trainer.progress.step >= trajectory.get_next_step(values.size):
                trajectory.add_snapshot(trainer.progress.step, values)
            next_step = trajectory.get_next_step(values.size)
            yield from trainer.train_time_slice(min(next_step, last_step) - trainer.progress.step)
            if trainer.progress.step < next_step:
                return
            trajectory.add_snapshot(trainer.progress.step, values)
            if not trainer.progress.row or next_step >= last_step or time.monotonic() > deadline:
                return

    def train_to_end(self) -> None:
        """Train until the run ends. Ctrl-C saves a checkpoint, then raises `KeyboardInterrupt`."""
        interrupts: list[bool] = []
        if self.directory is None:
            self.train_folds()
        try:
            self.start_run()
            with stop_on_signals(lambda: interrupts.append(True), ["SIGINT"]):
                while self.is_running and not interrupts:
                    list(self.train_time_slice())
            self.stop_run()
        except BaseException as error:
            self.mark_failed(error)
            raise
        if interrupts:
            raise KeyboardInterrupt

    def stop_run(self, status: RunStatus = RunStatus.STOPPED) -> None:
        """Save a checkpoint with `status`, diagnose a finished run, and release the lock."""
        if not self.is_running:
            return
        self.summary.status = status
        self.manifest.host = self.manifest.address = ""
        try:
            self.save_checkpoint()
            if status == RunStatus.FINISHED:
                self._diagnose_saved_run()
        finally:
            if self.directory:
                self.directory.release_lock()

    def mark_failed(self, error: BaseException) -> None:
        """Record `error` without a new checkpoint, since the state may be partly updated."""
        self.summary.status = RunStatus.FAILED
        self.summary.findings = [Finding("failed", f"{type(error).__name__}: {error}")]
        if self.directory and self.directory.holds_lock:
            with contextlib.suppress(OSError, InputError, StorageError):
                manifest = self.directory.read_manifest()
                manifest.summary.status = RunStatus.FAILED
                manifest.summary.findings = self.summary.findings
                self.directory.write_manifest(manifest)
            self.directory.release_lock()

    def save_checkpoint(self) -> None:
        """Update the summary's progress, and write every file of the run if it is stored."""
        trainer, summary = self.trainer, self.summary
        self._writer.schedule_checkpoint()
        summary.epochs, summary.steps = trainer.progress.epoch, trainer.progress.step
        summary.stopped_early = trainer.has_stopped_early
        summary.train_seconds = round(trainer.train_seconds, 6)
        with self._use_selected_weights() as selected_epoch:
            summary.kept_epoch = selected_epoch
            weights = trainer.network.state_dict()
        if self.directory:
            options = self._get_options_to_store()
            self._writer.write_checkpoint(self.directory, self.manifest, options, weights)

    def _use_threads(self) -> contextlib.AbstractContextManager[None]:
        return use_threads(select_thread_count(self.trainer.config.threads, self._core_monitor))

    def _diagnose_saved_run(self) -> None:
        """Add the findings to run.json. The run is complete even if the process is killed here."""
        self.summary.findings = self._diagnosis.collect_findings()
        if self.directory and self.summary.findings:
            self._writer.write_findings(self.directory, self.manifest)

    def _finalize_run(self, status: RunStatus) -> Iterator[object]:
        """Evaluate every split with the selected weights, then stop the run with `status`."""
        model, splits, results = self.experiment.model, self.experiment.data.splits, {}
        if self.experiment.has_holdout:
            splits = splits._replace(train=splits.train.sample(MAX_SCORED_TRAIN_ROWS))
        with self._use_selected_weights(), self._use_threads():
            for name, examples in splits._asdict().items():
                for result in evaluate_in_chunks(model.network, model.loss, examples):
                    yield result
                assert result is not None
                results[name] = result
        record_scores(self.summary, self.experiment, results)
        self.stop_run(status)

    @contextlib.contextmanager
    def _use_selected_weights(self) -> Iterator[int]:
        """Load the weights that `--keep` selects for the enclosed block, and yield their epoch."""
        trainer = self.trainer
        latest_values = trainer.network.values.copy()
        try:
            yield trainer.load_selected_weights()
        finally:
            trainer.network.values[:] = latest_values
