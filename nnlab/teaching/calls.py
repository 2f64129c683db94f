"""Calls of a student's functions. They run in another process, and only arrays come back."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nnlab.utils.arrays import Array


class Call(NamedTuple):
    function: str  # a name in the student's module
    arguments: Mapping[str, Array | float | int | bool]  # passed by position, in this order


class CallResult(NamedTuple):
    outputs: tuple[Array, ...] = ()  # a returned tuple gives several, and a scalar has shape ()
    error: str = ""  # why there are no outputs: an exception and its line, a timeout, an exit


RunCalls = Callable[[Sequence[Call]], list[CallResult]]


MAX_PRINTED_BYTES = 2000

# Appended to a student's source, since the child process discards stdout.
_CAPTURE_SOURCE = """

def _nnlab_capture_stdout(*arguments):
    import contextlib, io
    with contextlib.redirect_stdout(io.StringIO()) as stream, contextlib.suppress(Exception):
        {function}(*arguments)
    return list(stream.getvalue().encode(errors="replace")[:{limit}])
"""


def capture_printed_text(
    run_source: Callable[[bytes, Sequence[Call]], list[CallResult]], source: bytes, call: Call
) -> str:
    """Repeat `call` with `run_source(source, calls)`, and return the start of its stdout."""
    if b"print" not in source:  # saves a process
        return ""
    suffix = _CAPTURE_SOURCE.format(function=call.function, limit=MAX_PRINTED_BYTES).encode()
    [result] = run_source(source + suffix, [Call("_nnlab_capture_stdout", call.arguments)])
    return "" if result.error else bytes(result.outputs[0].tolist()).decode(errors="replace")
