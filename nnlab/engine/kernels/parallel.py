"""Running one kernel on several threads, each with a part of the rows.

A row's result never depends on the partition, so the thread count does not change any bit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from nnlab.engine.kernels.jit import call_and_record, get_active_tape
from nnlab.utils.threads import get_thread_count

MIN_PARALLEL_COST = 1_500_000  # multiply-adds, which take about 40 µs
ELEMENT_COST = 16  # the cost of a simple elementwise operation, in multiply-adds
ALIGNMENT = 64  # a long axis is split at multiples of this, so threads share no cache line


@dataclass(frozen=True, slots=True)
class Partitioned:
    """A call that threads can share. `split(n)` returns the arguments of at most n parts."""

    function: Callable[..., Any]  # it must release the GIL
    cost: int  # in multiply-adds
    split: Callable[[int], Sequence[Sequence[Any]]]

    def __call__(self) -> None:
        part_count = get_thread_count() if self.cost >= MIN_PARALLEL_COST else 1
        run_parts(self.function, self.split(part_count))


def map_rows(function: Callable[..., Any], cost: int, rows: Sequence[Any], *shared: Any) -> None:
    """Call `function(*rows, *shared)`, in parallel if it is large enough.

    Args:
        function: It must release the GIL, and treat each row independently.
        cost: The total work, in multiply-adds.
        rows: Arrays or lists of equal length. Each thread receives the same slice of all of them.
        *shared: Arguments that every thread receives whole.
    """
    if cost < MIN_PARALLEL_COST and get_active_tape() is None:
        function(*rows, *shared)
    else:
        call_and_record(Partitioned(function, cost, partial(split_rows, rows, shared)))


def split_rows(rows: Sequence[Any], shared: Sequence[Any], part_count: int) -> list[Sequence[Any]]:
    row_count = len(rows[0])
    if (part_count := min(part_count, row_count)) <= 1:
        return [(*rows, *shared)]
    unit = ALIGNMENT if row_count >= 8 * ALIGNMENT * part_count else 1
    edges = [row_count * i // part_count // unit * unit for i in range(part_count)] + [row_count]
    return [(*[array[a:b] for array in rows], *shared) for a, b in pairwise(edges)]


def run_parts(function: Callable[..., Any], parts: Sequence[Sequence[Any]]) -> None:
    """Call `function` with each of `parts` as its arguments, all at once, on separate threads."""
    if len(parts) == 1:
        function(*parts[0])
        return
    from nnlab.engine.kernels import team  # it imports Numba, which `nnlab show` does not need

    team.run_on_threads(function, parts)
