"""Running a student's functions in a child process, with or without a sandbox."""

import base64
import json
import pickle
import platform
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nnlab.errors import InputError
from nnlab.teaching import sandbox_bwrap
from nnlab.teaching.calls import Call, CallResult
from nnlab.teaching.sandbox_bwrap import NUMPY, PYTHON, RUNNER

TIMEOUT_SECONDS = 10.0  # wall time for all calls together
MEMORY_BYTES = 2**30
OUTPUT_BYTES = 8 * 2**20
MAX_ERROR_LENGTH = 300

_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_DTYPES = {np.dtype(code).name: np.dtype(code) for code in "?bhiqBHIQefdg"}


class _StartError(Exception):
    """The child process failed before it reached the student's code."""


def run_calls_locally(source: bytes, calls: Sequence[Call]) -> list[CallResult]:
    """Run the user's own `source` in a child process that has limits but is not confined."""
    try:
        return _run_calls(source, calls)
    except _StartError as error:
        raise InputError(f"cannot start {PYTHON}: {error}") from None


def run_calls_in_sandbox(
    source: bytes,
    calls: Sequence[Call],
    *,
    mounts: Mapping[str, Path] | None = None,
    timeout: float | None = None,
    memory_bytes: int = MEMORY_BYTES,
) -> list[CallResult]:
    """Run the untrusted `source` in a sandbox. Raise InputError if there is no working one.

    `mounts` maps a path in the sandbox to the host's file or directory, which becomes readable.
    """
    try:
        if sys.platform != "linux" or platform.machine() not in sandbox_bwrap.ARCHITECTURES:
            raise _StartError("the sandbox requires Linux on x86_64 or aarch64")
        if not (bwrap := shutil.which("bwrap")):
            raise _StartError("bwrap is not on PATH")
        with tempfile.TemporaryFile() as seccomp:
            seccomp.write(sandbox_bwrap.build_seccomp_filter())
            seccomp.seek(0)
            wrapper = [bwrap, *sandbox_bwrap.build_bwrap_arguments(seccomp.fileno(), mounts or {})]
            return _run_calls(source, calls, wrapper, [seccomp.fileno()], timeout, memory_bytes)
    except _StartError as error:
        raise InputError(
            f"students' code runs only in a sandbox, and none works here ({error}). "
            "Run `sudo apt install bubblewrap` and allow unprivileged user namespaces"
        ) from None


def require_sandbox() -> None:
    """Raise InputError unless a sandbox starts and can import NumPy."""
    run_calls_in_sandbox(b"", [])


def _run_calls(
    source: bytes,
    calls: Sequence[Call],
    wrapper: Sequence[str] = (),
    pass_fds: Sequence[int] = (),
    timeout: float | None = None,
    memory_bytes: int = MEMORY_BYTES,
) -> list[CallResult]:
    timeout = timeout or TIMEOUT_SECONDS
    limits = {
        resource.RLIMIT_FSIZE: OUTPUT_BYTES,
        resource.RLIMIT_NOFILE: 64,
        resource.RLIMIT_CORE: 0,
    }
    if sys.platform == "linux":  # macOS rejects this limit
        limits[resource.RLIMIT_AS] = memory_bytes
    # One pickle per call, so that a function that modifies an argument affects no other call.
    # Protocol 5 would preserve an array's read-only flag.
    requests = [(call.function, pickle.dumps([*call.arguments.values()], 4)) for call in calls]
    # stdout is a file rather than a pipe, so that RLIMIT_FSIZE bounds it.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.run(
                [*wrapper, str(PYTHON), "-I", "-S", "-B", str(RUNNER), str(NUMPY.parent)],
                input=pickle.dumps((source, requests, limits)),
                stdout=output,
                stderr=subprocess.PIPE,  # closed by the runner before the student's code starts
                env=_ENVIRONMENT,
                pass_fds=pass_fds,
                timeout=timeout,
            )
            failure = f"the process exited with status {process.returncode} before returning"
            stderr = process.stderr.decode(errors="replace").strip()
        except subprocess.TimeoutExpired:
            failure, stderr = f"timeout after {timeout:g} s", ""
        except OSError as error:
            raise _StartError(error) from None
        output.seek(0)
        data = output.read(OUTPUT_BYTES)
    if not data and (stderr or not calls):
        raise _StartError(_sanitize_message(stderr.rpartition("\n")[2] or failure))
    if len(data) == OUTPUT_BYTES:
        failure = f"the outputs exceed {OUTPUT_BYTES / 2**20:g} MiB"
    lines = data.split(b"\n", len(calls) + 1)[1:-1]  # complete lines after the start marker
    return [*map(_parse_result, lines), *[CallResult(error=failure)] * (len(calls) - len(lines))]


def _parse_result(line: bytes) -> CallResult:
    """Decode one untrusted line of the runner's output."""
    try:
        result = json.loads(line)
        if "error" in result:
            return CallResult(error=_sanitize_message(result["error"]) or "unknown error")
        return CallResult(
            tuple(
                np.frombuffer(base64.b64decode(data), _DTYPES[dtype]).reshape(shape).copy()
                for dtype, shape, data in result["outputs"]
            )
        )
    except ValueError, TypeError, LookupError, OverflowError, RecursionError:
        return CallResult(error="the process wrote a malformed result")


def _sanitize_message(message: object) -> str:
    text = str(message)[:MAX_ERROR_LENGTH]
    return "".join(character if character.isprintable() else " " for character in text).strip()
