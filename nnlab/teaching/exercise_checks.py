"""Comparison of a student's functions with an exercise's reference, on random inputs."""

import copy
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnlab.teaching.calls import Call, CallResult, RunCalls
from nnlab.teaching.check import Check
from nnlab.teaching.exercise import Exercise, Function
from nnlab.utils.arrays import Array
from nnlab.utils.formatting import format_count

SIZES = (1, 2, 3, 4, 5)
DRAWS_PER_SIZE = 3
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-5, 1e-7
LINE_WIDTH = 74  # of an array; the command indents it by 6 columns

ReadPrintedText = Callable[[Call], str]
_Case = tuple[Call, CallResult]

# Errors that no argument causes.
_HINTS_BY_ERROR_PATTERN = {
    r"NotImplementedError": "Replace `raise NotImplementedError` with your code.",
    r"(Syntax|Indentation|Tab)Error": "No function can run until that line is corrected.",
    r"ModuleNotFoundError": "The file can import only NumPy and the standard library.",
    r"the function \w+ is not defined": "Keep the function names of the stub.",
    r"\w+ returned None": "Is `return` missing?",
}


def check_exercise(
    exercise: Exercise,
    run_calls: RunCalls,
    rng: np.random.Generator,
    read_printed_text: ReadPrintedText | None = None,
) -> list[Check]:
    """Return one check for each function. `run_calls` is called once, with all the inputs.

    If `read_printed_text` is passed, a failure includes its result for the failing call.
    """
    calls = [
        Call(name, arguments)
        for size in SIZES
        for _ in range(DRAWS_PER_SIZE)
        for name, arguments in exercise.make_calls(rng, size).items()
    ]
    cases = list(zip(calls, run_calls(copy.deepcopy(calls)), strict=True))
    return [
        _check_function(
            exercise, name, [case for case in cases if case[0].function == name], read_printed_text
        )
        for name in exercise.functions_by_name
    ]


def call_function(function: Function, call: Call) -> CallResult:
    """Call trusted code in this process, on copies of the arguments."""
    try:
        with np.errstate(all="ignore"):
            result = function(*copy.deepcopy(list(call.arguments.values())))
    except Exception as error:
        return CallResult(error=f"{type(error).__name__}: {error}")
    return CallResult(tuple(map(np.asarray, result if isinstance(result, tuple) else (result,))))


def _check_function(
    exercise: Exercise, name: str, cases: Sequence[_Case], read_printed_text: ReadPrintedText | None
) -> Check:
    if not cases:
        return Check(name, False, f"The exercise's make_calls returns no arguments for {name}.")
    for call, actual in cases:  # from the smallest input to the largest
        expected = call_function(exercise.functions_by_name[name], call)
        if expected.error:
            return Check(name, False, f"The exercise's reference failed. {expected.error}")
        if actual.error:
            lines = _describe_error(call, actual.error)
        elif not (lines := _describe_difference(call, actual.outputs, expected.outputs)):
            continue
        if read_printed_text and (text := read_printed_text(call)):
            lines += ["Printed by this call:", *(f"  {line}" for line in text.splitlines())]
        lines += [f"Hint: {hint}" for hint in _find_hints(exercise, name, cases)]
        return Check(name, False, "\n".join(lines))
    return Check(name, True, f"matches the reference on {len(cases)} random inputs")


def _describe_error(call: Call, error: str) -> list[str]:
    """Return the lines that report `error`, with the arguments if they may have caused it."""
    for pattern, hint in _HINTS_BY_ERROR_PATTERN.items():
        if re.match(pattern, error):
            return [error, f"Hint: {hint}"]
    shapes = [f"{name} {np.shape(a)}" for name, a in call.arguments.items() if np.ndim(a)]
    return [error, *_format_arguments(call), *([f"Shapes: {', '.join(shapes)}"] if shapes else [])]


def _describe_difference(
    call: Call, outputs: Sequence[Array], expected_outputs: Sequence[Array]
) -> list[str]:
    """Return the lines that report the first unacceptable output, or [] if there is none."""
    if len(outputs) != len(expected_outputs):
        return [
            f"Expected {format_count(len(expected_outputs), 'return value')}, not {len(outputs)}."
        ]
    for number, (actual, expected) in enumerate(zip(outputs, expected_outputs, strict=True), 1):
        if cause := _describe_array_difference(actual, expected):
            return [
                f"{f'Return value {number}' if len(outputs) > 1 else 'The return value'} {cause}.",
                *_format_arguments(call),
                _format_value("expected", expected),
                _format_value("actual", actual),
            ]
    return []


def _describe_array_difference(actual: Array, expected: Array, equal_nan: bool = False) -> str:
    """Return how `actual` differs from `expected`, or "" if they agree within the tolerances."""
    if actual.dtype.kind not in "biuf":
        return "is not an array of real numbers"
    if actual.shape != expected.shape:
        return f"has shape {actual.shape}, but must have shape {expected.shape}"
    with np.errstate(all="ignore"):
        is_close = np.isclose(actual, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan)
    if is_close.all():
        return ""
    # A large array is printed in part, so name an element that differs.
    index = tuple(np.argwhere(~is_close)[0].tolist())
    cause = "is incorrect" if np.isfinite(actual[index]) else "has NaN or inf"
    location = f" at {list(index)}" if index else ""
    return f"{cause}{location}: {float(actual[index]):.7g} instead of {float(expected[index]):.7g}"


def _find_hints(exercise: Exercise, name: str, cases: Sequence[_Case]) -> list[str]:
    """Return the hints of the mistakes that behave as the student's function on every input."""
    return [
        mistake.hint
        for mistake in exercise.mistakes
        if (variant := mistake.functions.get(name))
        and all(_compare_results(actual, call_function(variant, call)) for call, actual in cases)
    ]


def _compare_results(actual: CallResult, variant: CallResult) -> bool:
    """Return whether both have the same error, or outputs that agree within the tolerances."""
    if actual.error or variant.error:
        # The child process truncates a long message, and adds the line number.
        kind, _, message = variant.error.partition(": ")
        return (
            bool(kind) and actual.error.startswith(kind) and message[:200].strip() in actual.error
        )
    return len(actual.outputs) == len(variant.outputs) and not any(
        _describe_array_difference(output, variant_output, equal_nan=True)
        for output, variant_output in zip(actual.outputs, variant.outputs, strict=True)
    )


def _format_arguments(call: Call) -> list[str]:
    return [_format_value(name, value) for name, value in call.arguments.items()]


def _format_value(label: str, value: Any) -> str:
    prefix = f"{label} = "
    text = np.array2string(
        np.asarray(value),
        LINE_WIDTH,
        precision=6,
        suppress_small=True,
        separator=", ",
        prefix=prefix,
        threshold=64,
        edgeitems=2,
    )
    return prefix + re.sub(r"\n+", "\n", text)
