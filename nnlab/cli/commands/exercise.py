"""nnlab exercise"""

import re
import shlex
import textwrap
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnlab.cli import output
from nnlab.cli.context import get_components, get_plugins
from nnlab.errors import InputError

if TYPE_CHECKING:
    from nnlab.teaching.check import Check
    from nnlab.teaching.exercise import Exercise

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("exercise", cls=output.Command)
@click.argument("name", required=False)
@click.option("--check", type=_FILE, metavar="FILE.py", help="Check a solution on random inputs.")
@click.option("--train", type=_FILE, metavar="FILE.py", help="Check it, then train with it.")
@output.json_option
@output.ascii_option
def command(name: str | None, check: Path | None, train: Path | None, as_json: bool) -> int:
    """List the coding exercises, start one, or check a solution.

    \b
    Examples:
      nnlab exercise
      nnlab exercise relu
      nnlab exercise --check relu.py
      nnlab exercise --train relu.py
    """
    if check and train:
        raise InputError("--train also checks the file. Omit --check.")
    if path := check or train:
        return _check_solution(name, path, should_train=bool(train), as_json=as_json)
    if name and name.endswith(".py"):
        raise InputError(f"To check a file, run: nnlab exercise --check {shlex.quote(name)}")
    if name:
        _write_stub(get_plugins().get_exercise(name), as_json)
    else:
        _list_exercises(as_json)
    return 0


def _list_exercises(as_json: bool) -> None:
    from nnlab.figures import Sheet

    exercises = list(get_plugins().exercises.values())
    if as_json:
        output.print_json([{"name": item.name, "title": item.title} for item in exercises])
    else:
        output.print_figure(Sheet([""] * 2, [[item.name, item.title] for item in exercises]))
        output.print_stderr(f"\nStart one with: nnlab exercise {exercises[0].name}")


def _write_stub(exercise: Exercise, as_json: bool) -> None:
    path, stub = Path(f"{exercise.name}.py"), exercise.format_stub()
    next_step = f"nnlab exercise --check {path}"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(stub)
    except FileExistsError:
        raise InputError(
            f"{path} exists. Check it with `{next_step}`, or rename it to start again."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Change directory.") from None
    if as_json:
        output.print_json({"name": exercise.name, "path": str(path.absolute())})
    else:
        output.print_stdout(f"Wrote {path}. Implement its functions, then run:\n  {next_step}")


def _identify_exercise(path: Path, source: bytes) -> str:
    """Return the name in the stub's header comment, or else the file's stem."""
    header = re.search(r"# nnlab exercise: ([\w-]+)", source.decode(errors="replace"))
    name = header[1] if header else path.stem.replace("_", "-")
    if not header and name not in get_plugins().exercises:
        raise InputError(
            f"{path} does not name its exercise. Pass the name, as in "
            f"`nnlab exercise relu --check {shlex.quote(str(path))}`."
        )
    return name


def _check_solution(name: str | None, path: Path, should_train: bool, as_json: bool) -> int:
    import numpy as np

    from nnlab.cli.reports import print_checks
    from nnlab.teaching.calls import capture_printed_text
    from nnlab.teaching.exercise_checks import check_exercise
    from nnlab.teaching.sandbox import run_calls_locally

    source = path.read_bytes()
    exercise = get_plugins().get_exercise(name or _identify_exercise(path, source))
    if should_train and not exercise.build_plugin:
        raise InputError(f"The exercise {exercise.name} has no network to train. Use --check.")
    checks = check_exercise(
        exercise,
        partial(run_calls_locally, source),
        np.random.default_rng(),
        partial(capture_printed_text, run_calls_locally, source),
    )
    if should_train and all(check.ok for check in checks):
        if not as_json:
            print_checks(checks, as_json)
        return _train_network(exercise, path, source, as_json)
    if not as_json:
        checks = [check if check.ok else _wrap_detail(check) for check in checks]
    exit_code = print_checks(checks, as_json)
    if exit_code == 0 and exercise.build_plugin:
        words = ["nnlab", *_get_plugin_flags(), "exercise", *([name] if name else [])]
        next_step = shlex.join([*words, "--train", str(path)])
        output.print_stderr(f"Train a network with your code:\n  {next_step}")
    return exit_code


def _wrap_detail(check: Check) -> Check:
    """Wrap a failure to 80 columns, and indent it under the name in `FAIL  name: detail`."""
    indent, prefix = " " * len("FAIL  "), f"{check.name}: "
    lines = [
        textwrap.fill(line, 80, initial_indent=indent, subsequent_indent=indent)
        for line in (prefix + check.detail).splitlines()
    ]
    return replace(check, detail="\n".join(lines)[len(indent + prefix) :])


def _get_plugin_flags() -> list[str]:
    return [word for path in get_components().plugin_files for word in ("--plugin", str(path))]


def _train_network(exercise: Exercise, path: Path, source: bytes, as_json: bool) -> int:
    from nnlab.cli.commands.lab import open_lab
    from nnlab.cli.progress import show_progress
    from nnlab.cli.training import train_in_foreground
    from nnlab.experiments.config import validate_options
    from nnlab.experiments.experiment import Experiment
    from nnlab.experiments.session import Session
    from nnlab.plugin_host.exercise_plugin import write_exercise_plugin

    plugin_path = write_exercise_plugin(exercise.name, path, source, get_components().plugin_files)
    get_plugins().require_file(plugin_path)
    options = validate_options(dict(exercise.options), get_components())
    prefix = shlex.join(["nnlab", *_get_plugin_flags()])
    output.print_stderr(f"To use your code in other commands, start them with:\n  {prefix}")
    if output.has_terminal() and not as_json:
        return open_lab(options=options, output_directory="")
    with show_progress():
        session = Session(Experiment.from_options(options, get_components()), None)
    return train_in_foreground(session, as_json)
