"""Derive a wrong variant from a reference function, by replacing one fragment of its source."""

import inspect
from collections.abc import Callable
from typing import Any

import nnlab


def derive_mistake(function: Callable[..., Any], old: str, new: str, hint: str) -> nnlab.Mistake:
    """Return the mistake of writing `new` for `old`, which must occur once in the function body."""
    header, delimiter, body = inspect.getsource(function).rpartition('"""')
    if body.count(old) != 1:
        raise ValueError(
            f"{old!r} occurs {body.count(old)} times in {function.__name__}, not once."
        )
    source = header + delimiter + body.replace(old, new)
    namespace = dict(function.__globals__)
    exec(source, namespace)
    return nnlab.Mistake(hint, {function.__name__: namespace[function.__name__]})
