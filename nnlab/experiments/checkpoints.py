"""Writing a session's checkpoints and history: when they are due, and in which order."""

import contextlib
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from nnlab.engine.trainer import Trainer
from nnlab.errors import StorageError
from nnlab.experiments.trajectory import Trajectory
from nnlab.options import OptionValues
from nnlab.storage.manifest import Manifest
from nnlab.storage.run_directory import MANIFEST_FILE, RunDirectory
from nnlab.utils.arrays import Array
from nnlab.utils.progress import report_notice

HISTORY_SECONDS = 1.0
FSYNC_SECONDS = 5.0  # fsync is slow, so it is skipped while a power cut would lose less training
CHECKPOINT_SECONDS = 20.0  # the maximum interval; it starts at 2 seconds and doubles


class CheckpointWriter:
    """Saves a trainer's state. Options, history and trajectory are written only if they changed."""

    def __init__(self, trainer: Trainer, trajectory: Trajectory) -> None:
        self._trainer, self._trajectory = trainer, trajectory
        self._saved_options: OptionValues = {}
        self._saved_trajectory: tuple[RunDirectory, list[int]] | None = None
        self._saved_record_count = self._history_offset = 0
        self._start_time = self._history_due = self._checkpoint_due = 0.0

    @property
    def is_checkpoint_due(self) -> bool:
        return time.monotonic() > self._checkpoint_due

    @property
    def _elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def start_run(self) -> None:
        """Restart the timer, and make the next checkpoint write config.toml."""
        self._saved_options = {}
        self._start_time = time.monotonic()

    def reset_history(self) -> None:
        """Make the next write start from the first record, as a new run directory requires."""
        self._saved_record_count = self._history_offset = 0

    def schedule_checkpoint(self) -> None:
        interval = min(max(self._elapsed_seconds, 2), CHECKPOINT_SECONDS)
        self._checkpoint_due = time.monotonic() + interval

    def write_checkpoint(
        self,
        directory: RunDirectory,
        manifest: Manifest,
        options: OptionValues,
        weights: dict[str, Array],
    ) -> None:
        """Replace each file atomically, in an order that leaves the run usable after any crash."""
        trainer, snapshots = self._trainer, self._trajectory.snapshots
        has_earlier_steps = bool(trainer.progress.step and not self._saved_options)  # on resuming
        durable = self._elapsed_seconds > FSYNC_SECONDS or has_earlier_steps
        with _convert_write_errors(directory.path):
            if options != self._saved_options:
                directory.write_options(options, durable)
                self._saved_options = options
            self._write_history(directory, manifest, durable)
            if snapshots and self._saved_trajectory != (directory, list(snapshots)):
                directory.write_trajectory(snapshots)
                self._saved_trajectory = directory, list(snapshots)
            directory.write_checkpoint(trainer.take_snapshot(), trainer.best_values, durable)
            directory.write_weights(weights, durable)
            directory.write_manifest(manifest, durable)

    def write_history_if_due(self, directory: RunDirectory, manifest: Manifest) -> None:
        if time.monotonic() > self._history_due:
            with _convert_write_errors(directory.path):
                self._write_history(directory, manifest, durable=False)

    def write_findings(self, directory: RunDirectory, manifest: Manifest) -> None:
        """Rewrite run.json after the last checkpoint. A write error is only a notice."""
        try:
            directory.write_manifest(manifest, self._elapsed_seconds > FSYNC_SECONDS)
        except (OSError, StorageError) as error:
            report_notice(f"The run is saved, but its findings are not: {error}")

    def _write_history(self, directory: RunDirectory, manifest: Manifest, durable: bool) -> None:
        """Append the unsaved records, and update `manifest.history_checksum`."""
        records = self._trainer.history[self._saved_record_count :]
        lines = msgspec.json.Encoder().encode_lines(records)
        if not self._saved_record_count:  # a resumed run rewrites the file from offset 0
            manifest.history_checksum = 0
        if lines or durable or not self._saved_record_count:
            directory.append_history(lines, self._history_offset, durable)
        self._saved_record_count += len(records)
        self._history_offset += len(lines)
        manifest.history_checksum = zlib.crc32(lines, manifest.history_checksum)
        self._history_due = time.monotonic() + HISTORY_SECONDS


@contextlib.contextmanager
def _convert_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` from writing to the run directory `path` into a `StorageError`."""
    try:
        yield
    except OSError as error:
        if not path.exists():
            raise StorageError(f"{path} was deleted or moved, so training stopped.") from None
        hint = "Fix that, or choose another directory with --out."
        if (path / MANIFEST_FILE).exists():
            hint = f"The last checkpoint is intact: fix that, then `nnlab resume {path}`."
        raise StorageError(f"Cannot save to {path}: {error.strerror}. {hint}") from None
