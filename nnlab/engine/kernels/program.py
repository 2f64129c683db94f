"""Running a tape: each run of consecutive kernel calls becomes one native call without the GIL.

With several threads, each has its own part of every large call, and they meet at a barrier between
calls. That takes under a microsecond, so even one step of a recurrent layer is worth sharing.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from nnlab.engine.kernels import native
from nnlab.engine.kernels.elementwise import convert_numpy_call
from nnlab.engine.kernels.jit import (
    Kernel,
    Tape,
    call_and_record,
    get_active_tape,
    nogil_kernel,
    record_calls,
)
from nnlab.engine.kernels.parallel import MIN_PARALLEL_COST, Partitioned, run_parts
from nnlab.utils.arrays import Array
from nnlab.utils.threads import get_thread_count

MIN_SHARED_COST = 40_000  # multiply-adds; a smaller call takes no longer than a barrier
SPIN_COUNT = 20_000  # polls before a waiting thread yields its core
BARRIER = -1


class Program:
    """The calls of `tape`, prepared for each thread count on first use."""

    def __init__(self, tape: Tape) -> None:
        self._calls = [_convert_call(*entry) for entry in tape]
        self._steps: dict[int, list[Callable[[], object]]] = {}

    def run(self) -> None:
        for step in self.get_steps():
            step()

    def get_steps(self) -> list[Callable[[], object]]:
        """Return the functions that `run` calls with the current thread count."""
        if (thread_count := get_thread_count()) not in self._steps:
            self._steps[thread_count] = self._link_steps(thread_count)
        return self._steps[thread_count]

    def _link_steps(self, thread_count: int) -> list[Callable[[], object]]:
        steps: list[Callable[[], object]] = []
        for is_native, group in groupby(self._calls, _is_native):
            calls = list(group)
            steps += [_NativeRun(calls, thread_count)] if is_native else calls
        return steps


def call_branch(
    test: Callable[[], object], if_true: Callable[[], None], if_false: Callable[[], None]
) -> None:
    """Call one of two functions, by a test of the data. A replay records each on first use."""
    if get_active_tape() is None:
        (if_true if test() else if_false)()
        return
    programs: dict[Callable[[], None], Program] = {}

    def run_branch() -> None:
        branch = if_true if test() else if_false
        if branch in programs:
            programs[branch].run()
            return
        tape: Tape = []
        with record_calls(tape):
            branch()
        programs[branch] = Program(tape)

    call_and_record(run_branch)


def _convert_call(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Return a `Partitioned`, or else a Python function without arguments."""
    if isinstance(function, Kernel):
        return Partitioned(function, 0, lambda _: [arguments])
    return convert_numpy_call(function, arguments) or (
        partial(function, *arguments) if arguments else function
    )


def _is_native(call: object) -> bool:
    return isinstance(call, Partitioned) and isinstance(call.function, Kernel)


class _NativeRun:
    """Consecutive kernel calls. A thread's schedule lists indices into `_words`, and barriers."""

    def __init__(self, calls: list[Partitioned], thread_count: int) -> None:
        shared_cost = sum(call.cost for call in calls if call.cost >= MIN_SHARED_COST)
        thread_count = thread_count if shared_cost >= MIN_PARALLEL_COST else 1
        schedules: list[list[int]] = [[] for _ in range(thread_count)]
        words: list[int] = []
        self._arguments = []  # keeps the memory alive that `words` points to
        was_shared = False
        for call in calls:
            parts = call.split(thread_count if call.cost >= MIN_SHARED_COST else 1)
            self._arguments.append(parts)
            if words and (was_shared or len(parts) > 1):
                for schedule in schedules:
                    schedule.append(BARRIER)
            was_shared = len(parts) > 1
            for schedule, arguments in zip(schedules, parts, strict=False):
                schedule.append(len(words))
                words += native.encode_call(call.function, arguments)  # type: ignore[arg-type]
        self._arrivals = np.zeros(1, np.int64)
        shared = np.array(words, np.int64), self._arrivals, thread_count
        self._parts = [(np.array(schedule, np.int64), *shared) for schedule in schedules]
        self._run_schedule = _run_schedule.get_overload(*self._parts[0])  # type: ignore[attr-defined]

    def __call__(self) -> None:
        if len(self._parts) == 1:
            self._run_schedule(*self._parts[0])
            return
        self._arrivals[0] = 0
        try:
            run_parts(self._run_schedule, self._parts)
        except BaseException:
            self._arrivals[0] = 2**62  # releases the threads that wait for this one
            raise


@nogil_kernel
def _run_schedule(schedule: Array, words: Array, arrivals: Array, thread_count: int) -> None:
    expected = 0
    for i in range(len(schedule)):
        if schedule[i] != BARRIER:
            native.call_encoded(words, schedule[i])
            continue
        expected += thread_count
        native.increment_atomic(arrivals, 0)
        poll_count = 0
        while native.load_atomic(arrivals, 0) < expected:
            poll_count += 1
            if poll_count > SPIN_COUNT:
                native.yield_processor()
