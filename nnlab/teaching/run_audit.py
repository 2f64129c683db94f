"""Checks of a submitted run's files, and of its weights against its recorded history."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

from nnlab.engine.evaluation import run_evaluation
from nnlab.errors import InputError
from nnlab.experiments.experiment import Experiment
from nnlab.limits import MAX_PARAMETERS, check_limit
from nnlab.storage.run_directory import (
    CONFIG_FILE,
    HISTORY_FILE,
    MANIFEST_FILE,
    MODEL_FILE,
    RunDirectory,
)
from nnlab.utils.arrays import Array

REQUIRED_FILES = MANIFEST_FILE, CONFIG_FILE, MODEL_FILE
_MAX_FILE_BYTES = {
    MANIFEST_FILE: 50_000_000,
    CONFIG_FILE: 2_000_000,
    MODEL_FILE: 4 * MAX_PARAMETERS + 2_000_000,  # float32 values, and the header
    HISTORY_FILE: 50_000_000,
}
# Another CPU or thread count rounds float32 sums differently.
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-3, 1e-5


def validate_files(directory: Path, names: Iterable[str]) -> None:
    """Reject missing, linked, special or oversized files, which could block all grading."""
    hint = "Submit the run directory as nnlab saved it."
    for name in names:
        path = directory / name
        if path.is_symlink():
            raise InputError(f"{name} is a link. {hint}")
        if not path.is_file():
            raise InputError(f"The submission has no {name}. Submit the complete run directory.")
        check_limit(path.stat().st_size, _MAX_FILE_BYTES[name], f"bytes in {name}", hint)


def hash_weights(weights: Mapping[str, Array]) -> bytes:
    return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).digest()


def find_history_mismatch(
    run: RunDirectory, experiment: Experiment, weights: Mapping[str, Array], require_record: bool
) -> str:
    """Load `weights` into `experiment`, and return how they contradict the history, or "".

    With `require_record`, it is also a mismatch if the history has no loss for these weights.
    """
    try:
        experiment.model.network.load_state_dict(weights)
        if (recorded_loss := _read_recorded_loss(run, experiment)) is not None:
            _validate_recorded_loss(experiment, recorded_loss)
        elif require_record:
            return "The weights are not from the end of an epoch, and cannot be verified."
    except InputError as error:
        return f"The weights do not match the run's history. {error}"
    return ""


def _read_recorded_loss(run: RunDirectory, experiment: Experiment) -> float | None:
    """Return the saved weights' validation loss, or None unless they are from an epoch's end."""
    validate_files(run.path, [HISTORY_FILE])
    summary, history = run.read_manifest().summary, run.read_history()
    if not 0 < summary.kept_epoch <= len(history):
        return None
    record, config = history[summary.kept_epoch - 1], experiment.config
    has_later_steps = config.training.keep == "last" and summary.steps != record["step"]
    has_later_edit = any(edit.index and edit.step >= record["step"] for edit in config.edits)
    return None if has_later_steps or has_later_edit else float(record["validation_loss"])


def _validate_recorded_loss(experiment: Experiment, recorded_loss: float) -> None:
    """Raise `InputError` unless the loaded weights have `recorded_loss` on the validation split."""
    model = experiment.model
    result = run_evaluation(model.network, model.loss, experiment.data.splits.validation)
    loss = result.compute_metrics(())["loss"]
    if not math.isclose(
        loss, recorded_loss, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE
    ):
        raise InputError(
            f"Their validation loss is {loss:.4g}, but {HISTORY_FILE} records {recorded_loss:.4g}."
        )
