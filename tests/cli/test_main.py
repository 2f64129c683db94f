"""Help, shell completion, and what happens at start-up."""

import os
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

import nnlab
from nnlab.cli.main import COMMANDS
from nnlab.utils import threads
from tests.support.files import write_file


def run_python(processes, code, **variables):
    """Return the stdout of `code`, run without the inherited thread-count variables."""
    environment = {k: v for k, v in os.environ.items() if k not in threads.THREAD_VARIABLES}
    result = processes.run("-c", code, program=[sys.executable], env=environment | variables)
    return result.stdout.strip()


@pytest.mark.parametrize("command", ["", *COMMANDS, "plugins new", "plugins check"])
def test_help_contains_an_example(cli, command):
    assert f"nnlab {command}" in cli(f"{command} --help").stdout.partition("Example")[2]


def test_native_windows_gets_one_line(cli, monkeypatch):
    monkeypatch.setattr("nnlab.cli.main.sys", SimpleNamespace(platform="win32"))
    (line,) = cli("lab", code=1).stderr.splitlines()
    assert "WSL" in line


def test_eof_error_is_not_reported_as_an_interrupt(cli, monkeypatch):
    monkeypatch.setattr("nnlab.storage.run_store.list_runs", Mock(side_effect=EOFError))
    with pytest.raises(EOFError):
        cli("runs")


def test_version_flag_prints_the_version(cli):
    assert cli("--version").stdout == f"nnlab {nnlab.__version__}\n"


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [
        ("sw", "sweep"),
        ("run re", "recurrent"),
        ("run --data mo", "moons"),
        ("run --hid", "--hidden"),
        ("show l", "last"),
    ],
)
def test_shell_completion_expands_a_prefix(processes, prefix, expected):
    variables = {
        "_NNLAB_COMPLETE": "bash_complete",
        "COMP_WORDS": f"nnlab {prefix}",
        "COMP_CWORD": str(len(prefix.split())),
    }
    assert f"plain,{expected}" in processes.run("", env=os.environ | variables).stdout.split()


@pytest.mark.parametrize(("variables", "thread_count"), [({}, 1), ({"OMP_NUM_THREADS": "2"}, 2)])
def test_blas_uses_one_thread_unless_the_environment_overrides(processes, variables, thread_count):
    write_file(
        "count.py",
        "import numpy, threadpoolctl, os\n"
        "os.write(1, b'%d' % threadpoolctl.threadpool_info()[0]['num_threads'])\nos._exit(0)",
    )
    code = "import sys; sys.argv[1:] = ['--plugin', 'count.py', 'run']; import nnlab.__main__"
    expected = min(thread_count, threads.count_available_cores())
    assert run_python(processes, code, **variables) == str(expected)


def test_importing_nnlab_changes_no_variable_and_loads_no_ui_library(processes):
    code = """
import os, sys
before = dict(os.environ)
import nnlab
nnlab.train, nnlab.Dense
print(before == os.environ, {"click", "textual"} & {*sys.modules})
"""
    assert run_python(processes, code) == "True set()"


def test_help_and_hook_specifications_do_not_import_numpy(processes):
    code = """
import sys, nnlab.cli.main, nnlab.plugin_host.hookspecs
nnlab.cli.main.cli.main(["--help"], "nnlab", standalone_mode=False)
print("numpy" in sys.modules)
"""
    assert run_python(processes, code).splitlines()[-1] == "False"


@pytest.mark.parametrize("arguments", [["show", "last"], ["runs"]])
def test_reading_a_stored_run_does_not_import_numba(cli, processes, arguments):
    cli("run --epochs 1")
    code = f"""
import sys, nnlab.cli.main
nnlab.cli.main.cli.main({arguments}, "nnlab", standalone_mode=False)
print("numba" in sys.modules)
"""
    assert run_python(processes, code).splitlines()[-1] == "False"


def test_every_module_imports_without_posix_only_names(processes):
    code = """
import importlib, os, pkgutil, select, signal, socket
import nnlab, numba, textual.app, distributed, filelock
del signal.SIGHUP, select.poll, socket.AF_UNIX, os.sched_getaffinity
modules = pkgutil.walk_packages(nnlab.__path__, "nnlab.")
names = [module.name for module in modules if "__main__" not in module.name]
print(len(list(map(importlib.import_module, names))) > 150)
"""
    assert run_python(processes, code) == "True"
