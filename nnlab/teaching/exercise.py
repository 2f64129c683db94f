"""A coding exercise: NumPy functions that a student writes, and that then train a network."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnlab.errors import InputError, make_unknown_name_error

Function = Callable[..., Any]
ArgumentsByFunction = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Mistake:
    """A common error in an exercise. Its hint is shown when a student's outputs match it.

    Args:
        hint: What is wrong, without giving away the solution.
        functions: The incorrect variants, by the name of the function that each replaces.
    """

    hint: str
    functions: Mapping[str, Function]


@dataclass(frozen=True)
class Exercise:
    """A coding exercise. A plugin returns exercises from its `nnlab_exercises` hook.

    Args:
        name: The name in `nnlab exercise NAME`.
        title: One line for the list of exercises.
        text: The task, which becomes the docstring of the stub file.
        functions: The reference solution. Each function returns an array, a number or a tuple
            of them. The stub has their signatures and docstrings.
        make_calls: `make_calls(rng, size)` returns random arguments, as
            `{function name: {parameter: value}}` in the order of the parameters. `size` grows
            from 1 to 5.
        mistakes: The common errors.
        build_plugin: `build_plugin(module)` returns the architecture classes, optimizers and
            losses that call the functions in the student's `module`.
        options: The keywords of `nnlab.train` that select those extensions.
    """

    name: str
    title: str
    text: str
    functions: Sequence[Function]
    make_calls: Callable[[np.random.Generator, int], ArgumentsByFunction]
    mistakes: Sequence[Mistake] = ()
    build_plugin: Callable[[Any], Iterable[Any]] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]*", self.name):
            raise InputError(f"An exercise name must be one word, not {self.name!r}.")
        if not self.functions:
            raise InputError(f"The exercise {self.name} requires at least one function.")
        for name in (name for mistake in self.mistakes for name in mistake.functions):
            if name not in self.functions_by_name:
                raise make_unknown_name_error("function", name, self.functions_by_name)

    @property
    def functions_by_name(self) -> dict[str, Function]:
        """The reference functions."""
        return {function.__name__: function for function in self.functions}

    def format_stub(self) -> str:
        """Return the source of the student's file, in which no function is implemented."""
        text = inspect.cleandoc(self.text).replace("\\", "\\\\").replace('"""', r"\"\"\"")
        command = f"nnlab exercise --check {self.name}.py"
        header = (
            f'# nnlab exercise: {self.name}\n"""{self.title}\n\n{text}\n\n'
            f'Check your code with: {command}\n"""\n\nimport numpy as np\n'
        )
        return "\n\n".join([header, *map(_format_function_stub, self.functions)])


def _format_function_stub(function: Function) -> str:
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    for node in ast.walk(definition.args):
        if isinstance(node, ast.arg):
            node.annotation = None  # it may name a type that the stub does not import
    definition.body = definition.body[: int(ast.get_docstring(definition) is not None)]
    definition.body.append(ast.Raise(ast.Name("NotImplementedError")))
    definition.returns, definition.decorator_list = None, []
    return ast.unparse(definition) + "\n"
