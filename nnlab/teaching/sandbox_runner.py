"""The script that calls a student's functions in the child process. It cannot import nnlab.

stdin holds a pickled request. stdout gets one JSON line once the limits are set, then one per call.
The student's code can write such lines too, but gains nothing: expected values never come here.
"""

import base64
import io
import json
import os
import pickle
import resource
import sys
import types
from typing import Any

FILENAME = "<student>"


class NullWriter(io.RawIOBase):
    """Discards what is written. The sandbox has no /dev/null."""

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return len(data)


def describe_exception(error: BaseException) -> str:
    """Name the exception and the innermost line of the student's file in its traceback."""
    line, message = None, str(error)
    entry = error.__traceback__
    while entry:
        if entry.tb_frame.f_code.co_filename == FILENAME:
            line = entry.tb_lineno
        entry = entry.tb_next
    if isinstance(error, SyntaxError) and error.filename == FILENAME:
        line, message = error.lineno, error.msg
    location = f" at line {line}" if line else ""
    return type(error).__name__ + location + (f": {message}" if message else "")


def call_function(module: types.ModuleType, name: str, arguments: list[Any]) -> dict[str, Any]:
    import numpy as np

    if not callable(function := getattr(module, name, None)):
        return {"error": f"the function {name} is not defined"}
    returned = function(*arguments)
    outputs = []
    for value in returned if isinstance(returned, tuple) else (returned,):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            found = "None" if value is None else f"{type(value).__name__} of dtype {array.dtype}"
            return {"error": f"{name} returned {found}, expected real numbers"}
        outputs.append([array.dtype.name, array.shape, base64.b64encode(array.tobytes()).decode()])
    return {"outputs": outputs}


def main() -> None:
    results = os.fdopen(os.dup(1), "w", buffering=1)
    sys.path.append(sys.argv[1])
    import numpy  # noqa: F401

    sys.path.pop()  # hides NumPy's neighbors in site-packages
    source, calls, limits = pickle.load(sys.stdin.buffer)
    for kind, limit in limits.items():
        _, hard_limit = resource.getrlimit(kind)
        if hard_limit != resource.RLIM_INFINITY:
            limit = min(limit, hard_limit)
        resource.setrlimit(kind, (limit, limit))
    for descriptor in (1, 2):
        os.dup2(0, descriptor)  # read-only, so direct writes fail
    sys.stdout = sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(NullWriter()), "utf-8", "backslashreplace"
    )
    results.write("{}\n")

    module = sys.modules["student"] = types.ModuleType("student")
    import_error = ""
    try:
        exec(compile(source, FILENAME, "exec"), vars(module))
    except BaseException as error:
        import_error = describe_exception(error)
    for name, arguments in calls:
        result = {"error": import_error}
        if not import_error:
            try:
                result = call_function(module, name, pickle.loads(arguments))
            except BaseException as error:
                result = {"error": describe_exception(error)}
        results.write(json.dumps(result) + "\n")
    os._exit(0)  # skips the student's exit handlers and the interpreter's slow shutdown


if __name__ == "__main__":
    main()
