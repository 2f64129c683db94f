"""Scheduling the diagnosis of a run while it trains."""

import math
import time

from nnlab.engine.trainer import Trainer
from nnlab.errors import format_exception_summary
from nnlab.experiments.diagnostics import Diagnosis
from nnlab.experiments.experiment import Experiment
from nnlab.storage.manifest import Finding

DIAGNOSIS_SECONDS = 2.0  # the minimum interval


class DiagnosisScheduler:
    """Diagnoses between epochs, after a quarter of them, for up to 1/30 of the time."""

    def __init__(self, experiment: Experiment, trainer: Trainer) -> None:
        self._experiment, self._trainer = experiment, trainer
        self._due_time = 0.0

    @property
    def is_due(self) -> bool:
        progress, first_epoch = self._trainer.progress, max(self._trainer.config.epochs / 4, 2)
        can_diagnose = not progress.row and progress.epoch >= first_epoch
        return can_diagnose and time.monotonic() > self._due_time

    def start_run(self) -> None:
        self._due_time = time.monotonic() + DIAGNOSIS_SECONDS

    def collect_findings(self) -> list[Finding]:
        """Diagnose now, and schedule the next diagnosis.

        An exception, such as `MemoryError`, becomes a finding and ends the schedule, not the run.
        """
        start_time = time.monotonic()
        try:
            findings = Diagnosis(self._experiment, self._trainer).collect_findings()
        except Exception as error:
            self._due_time = math.inf
            cause = format_exception_summary(error)
            message = f"The diagnosis failed, which does not affect the run. {cause}"
            return [Finding("not-diagnosed", message)]
        duration = time.monotonic() - start_time
        self._due_time = start_time + max(DIAGNOSIS_SECONDS, 30 * duration)
        return findings
