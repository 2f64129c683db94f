"""The `nnlab` command group, and the conversion of exceptions to messages and exit codes."""

import contextlib
import errno
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import click

import nnlab
from nnlab.cli import output
from nnlab.cli.context import get_plugins
from nnlab.errors import InputError, StorageError, make_unknown_name_error
from nnlab.utils import threads

COMMANDS = (
    "lab", "lesson", "exercise", "run", "runs", "show", "compare", "attach", "stop", "resume",
    "data", "predict", "eval", "export", "sweep", "grade", "plugins",
)  # fmt: skip


class LazyGroup(click.Group):
    """A group that imports a command's module on first use."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return _import_command(cmd_name)
        if ctx.resilient_parsing or cmd_name.startswith("-"):
            return None
        raise make_unknown_name_error("command", cmd_name, COMMANDS)


def _import_command(name: str) -> click.Command:
    command: click.Command = import_module(f"nnlab.cli.commands.{name}").command
    return command


@click.group(
    cls=LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--plugin", multiple=True, metavar="FILE.py", help="Load a single-file plugin.")
@output.ascii_option
@click.version_option(nnlab.__version__, message="nnlab %(version)s")
@click.pass_context
def cli(ctx: click.Context, plugin: tuple[str, ...]) -> None:
    """A neural-network lab for the terminal. With no command, it opens the lab.

    \b
    Examples:
      nnlab                        watch a small network train
      nnlab lesson                 take the course
      nnlab run --data my.csv --target price
    """
    for path in plugin:
        get_plugins().require_file(Path(path))
    if ctx.invoked_subcommand is None:
        name = "lab" if output.has_terminal() else "run"
        command = _import_command(name)
        ctx.exit(command.invoke(command.make_context(name, [], parent=ctx)))


def run_command_line(arguments: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit code. An expected error prints one line."""
    if sys.platform == "win32":
        return _report_error("nnlab requires Linux or macOS. On Windows, run it in WSL.", 1)
    try:
        return int(cli.main(arguments, "nnlab", standalone_mode=False) or 0)
    except click.UsageError as error:
        return _report_error(_format_usage_error(error), 2)
    except InputError as error:
        return _report_error(str(error), 2)
    except StorageError as error:
        return _report_error(str(error), 1)
    except (click.Abort, KeyboardInterrupt) as error:
        if isinstance(error.__cause__, EOFError):  # click takes a truncated file for Ctrl-D
            raise error.__cause__ from None
        return 130
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return _report_error(f"{error.strerror}. Free some disk space and try again.", 1)
    except MemoryError:
        return _report_error("Out of memory. Use less data or smaller layers.", 1)


def _format_usage_error(error: click.UsageError) -> str:
    if isinstance(error, click.NoSuchOption) and error.possibilities:
        return str(make_unknown_name_error("option", error.option_name, error.possibilities))
    command_path = error.ctx.command_path if error.ctx else "nnlab"
    return f"{error.format_message()} See `{command_path} --help`."


def _report_error(message: str, code: int) -> int:
    output.print_stderr(f"Error: {message}")
    return code


def main() -> None:
    threads.set_default_thread_count()
    gc.set_threshold(100_000, 20)  # imports allocate many objects and produce no garbage
    code = run_command_line()
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(code)  # skip interpreter shutdown, where Numba takes a tenth of a short run
