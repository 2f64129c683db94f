"""The helper threads that run the parts of one call.

Waking a blocked thread takes longer than many kernels do. Each side therefore polls a counter
briefly, without the GIL, before it blocks on a queue. The queues alone provide the synchronization.
"""

import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np

from nnlab.engine.kernels.jit import nogil_kernel
from nnlab.engine.kernels.native import load_atomic
from nnlab.utils.arrays import Array

POLL_COUNT = 2_000_000  # about half a millisecond
GIL_DELAY_COUNT = 3_000  # about a microsecond, in which the caller releases the GIL
_JOBS, _RESULTS = 0, 16  # indices of the two counters, in different cache lines


def run_on_threads(function: Callable[..., Any], parts: Sequence[Sequence[Any]]) -> None:
    """Call `function` with the first of `parts` on this thread, and with each other on a helper."""
    helpers = _team.get_helpers(len(parts) - 1)
    try:
        for helper, arguments in zip(helpers, parts[1:], strict=True):
            helper.submit_job(function, arguments)
        function(*parts[0])
        for helper in helpers:
            helper.wait_for_job()
    except BaseException:
        _team.helpers = []  # their queues may still hold results
        raise


class _Helper:
    """A thread that runs jobs. It exits when this object is deleted."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Any] = SimpleQueue()
        self._results: SimpleQueue[Exception | None] = SimpleQueue()
        self._counters, self._job_count = np.zeros(2 * _RESULTS, np.int64), 0
        arguments = self._jobs, self._results, self._counters
        threading.Thread(target=_serve_jobs, args=arguments, daemon=True).start()

    def __del__(self) -> None:
        self._jobs.put(None)

    def submit_job(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._jobs.put((function, arguments))
        self._job_count += 1
        self._counters[_JOBS] = self._job_count

    def wait_for_job(self) -> None:
        _poll_counter(self._counters, _JOBS, self._job_count, _RESULTS, self._job_count, 0)
        if error := self._results.get():
            raise error


def _serve_jobs(jobs: SimpleQueue[Any], results: SimpleQueue[Any], counters: Array) -> None:
    count = 0
    np.seterr(all="ignore")  # the trainer detects overflow by its results
    while job := jobs.get():
        try:
            job[0](*job[1])
        except Exception as error:
            results.put(error)
        else:
            results.put(None)
        count += 1
        _poll_counter(counters, _RESULTS, count, _JOBS, count + 1, GIL_DELAY_COUNT)


@nogil_kernel
def _poll_counter(
    counters: Array, own_index: int, value: int, index: int, expected: int, delay: int
) -> None:
    """Publish `value`, then return once `counters[index]` reaches `expected`, or on a timeout."""
    counters[own_index] = value
    for _ in range(POLL_COUNT):
        if load_atomic(counters, index) >= expected:
            break
    for _ in range(delay):
        load_atomic(counters, index)


class _Team(threading.local):
    """The helpers of one calling thread."""

    def __init__(self) -> None:
        self.helpers: list[_Helper] = []
        self._pid = os.getpid()

    def get_helpers(self, count: int) -> list[_Helper]:
        if self._pid != os.getpid():  # threads do not survive a fork
            self.helpers, self._pid = [], os.getpid()
        while len(self.helpers) < count:
            self.helpers.append(_Helper())
        return self.helpers[:count]


_team = _Team()
