import shutil
import socket
import textwrap

import numpy as np
import psutil
import pytest

import nnlab
from nnlab.errors import InputError
from nnlab.teaching import sandbox, sandbox_bwrap
from nnlab.teaching.calls import Call
from nnlab.teaching.sandbox import require_sandbox, run_calls_in_sandbox, run_calls_locally

requires_bwrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")
both_runners = pytest.mark.parametrize(
    "run_calls", [run_calls_locally, pytest.param(run_calls_in_sandbox, marks=requires_bwrap)]
)


def run_bodies(*bodies, run_calls=run_calls_in_sandbox):
    """Call one function per body, in one process."""
    source = "import os, sys\nimport numpy as np\n"
    for index, body in enumerate(bodies):
        source += f"def f{index}():\n{textwrap.indent(body, '    ')}\n"
    return run_calls(source.encode(), [Call(f"f{index}", {}) for index in range(len(bodies))])


@both_runners
def test_arrays_round_trip_and_calls_do_not_share_arguments(run_calls):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    source = b"def scale(x, factor):\n    x *= factor\n    return x.T, 7, x[:0] > 0\n"
    results = run_calls(source, [Call("scale", {"x": x, "factor": 2})] * 2)
    assert len(results) == 2
    for result in results:
        scaled, scalar, empty = result.outputs
        np.testing.assert_array_equal(scaled, 2 * x.T, strict=True)
        assert (scalar.shape, scalar) == ((), 7)
        assert (empty.shape, empty.dtype) == ((0, 3), bool)


@both_runners
def test_errors_name_the_exception_and_line(run_calls):
    results = run_bodies(
        "return np.linalg.inv(np.zeros((2, 2)))",
        "pass",
        "raise ValueError('\\x1b[2J' + 'x' * 9999)",
        "sys.exit(0)",
        "import nnlab",
        "import pytest",
        "return np.random.default_rng().random()",
        run_calls=run_calls,
    )
    errors = [result.error for result in results]
    assert errors[0] == "LinAlgError at line 4: Singular matrix"
    assert errors[1] == "f1 returned None, expected real numbers"
    assert errors[2].isprintable() and len(errors[2]) == sandbox.MAX_ERROR_LENGTH
    assert errors[3] == "SystemExit at line 10: 0"
    assert errors[4].startswith("ModuleNotFoundError")
    assert errors[5].startswith("ModuleNotFoundError")
    assert errors[6] == ""


def test_syntax_error_fails_every_call():
    results = run_calls_locally(b"x = 1\ndef f(:\n", [Call("f", {}), Call("g", {})])
    assert [result.error.split(":")[0] for result in results] == ["SyntaxError at line 2"] * 2


@both_runners
def test_timeout_keeps_earlier_results_and_ends_the_process(run_calls, monkeypatch):
    monkeypatch.setattr(sandbox, "TIMEOUT_SECONDS", 3)
    descendants = []
    kill = sandbox.subprocess.Popen.kill

    def record_descendants_and_kill(process):
        root = psutil.Process(process.pid)
        descendants.extend([root, *root.children(recursive=True)])
        kill(process)

    monkeypatch.setattr(sandbox.subprocess.Popen, "kill", record_descendants_and_kill)
    loop = "import time\nwhile True: time.sleep(0.01)"
    results = run_bodies("return 1", loop, "return 2", run_calls=run_calls)
    assert [result.error for result in results] == ["", "timeout after 3 s", "timeout after 3 s"]
    _, alive = psutil.wait_procs(descendants, timeout=0.5)
    assert descendants and all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@requires_bwrap
def test_memory_and_process_limits():
    allocate, raise_limit, fork, memory_file, last = run_bodies(
        "return np.empty(2**31, np.uint8).size",
        "import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
        "for _ in range(3):\n    if os.fork() == 0: os._exit(0)",
        "import ctypes\nreturn ctypes.CDLL(None).memfd_create(b'file', 0)",
        "return 1",
    )
    assert "MemoryError" in allocate.error
    assert raise_limit.error.startswith("ValueError")
    assert fork.error.startswith("PermissionError")
    assert memory_file.outputs == (-1,)
    assert last.outputs == (1,)


@requires_bwrap
def test_early_exit_fails_the_remaining_calls():
    first, *remaining = run_bodies("return 1", "os._exit(0)", "return 2")
    assert first.outputs == (1,)
    assert [result.error for result in remaining] == [
        "the process exited with status 0 before returning"
    ] * 2


@requires_bwrap
def test_prints_do_not_affect_results():
    forged, flood = run_bodies(
        """print('{"outputs": []}\\nPASSED', flush=True)\nreturn 1""",
        "for _ in range(20): print('x' * 2**20); print('x' * 2**20, file=sys.stderr)\nreturn 2",
    )
    assert (forged.outputs, flood.outputs) == ((1,), (2,))


@requires_bwrap
def test_output_size_is_limited():
    small, large = run_bodies("return 1", "return np.zeros(2**21)")
    assert small.outputs == (1,)
    assert large.error == "the outputs exceed 8 MiB"


@requires_bwrap
def test_malformed_results_become_errors():
    lines = [
        b"PASSED",
        b"null",
        b'{"outputs": [["object", [1], "AAAAAAAAAAA="]]}',
        b'{"outputs": [["float64", [1000000000000], ""]]}',
    ]
    source = f"import os\nos.write(3, {b'\n'.join(lines) + b'\n'!r})\nos._exit(0)"
    results = run_calls_in_sandbox(source.encode(), [Call("f", {})] * len(lines))
    assert [result.error for result in results] == ["the process wrote a malformed result"] * 4


@both_runners
def test_only_the_sandbox_hides_files_and_the_network(run_calls, tmp_path):
    outside = tmp_path / "answers.txt"
    outside.write_text("42")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        results = run_bodies(
            f"return int(open({str(outside)!r}).read())",
            f"return len(open({nnlab.__file__!r}).read())",
            f"return len(open({pytest.__file__!r}).read())",
            f"import socket\nsocket.socket().connect({listener.getsockname()!r})\nreturn 1",
            run_calls=run_calls,
        )
    assert [bool(result.error) for result in results] == [run_calls is run_calls_in_sandbox] * 4


@requires_bwrap
def test_mounts_are_read_only_and_the_environment_is_cleared(monkeypatch):
    monkeypatch.setenv("NNLAB_TEST_VARIABLE", "1")
    variable, read_only, packages = run_bodies(
        "return 'NNLAB_TEST_VARIABLE' in os.environ",
        "paths = '/', '/usr/lib', np.__path__[0], os.path.dirname(os.__file__)\n"
        "return [bool(os.statvfs(path).f_flag & os.ST_RDONLY) for path in paths]",
        "import glob\npaths = glob.glob(os.path.dirname(os.__file__) + '/site-packages/*')\n"
        "return sum('numpy' not in os.path.basename(path) for path in paths)",
    )
    assert variable.outputs == (False,)
    assert read_only.outputs[0].tolist() == [True] * 4
    assert packages.outputs == (0,)


def test_missing_bwrap_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    marker = tmp_path / "marker"
    with pytest.raises(InputError, match="sudo apt install bubblewrap"):
        run_calls_in_sandbox(f"open({str(marker)!r}, 'w')".encode(), [Call("f", {})])
    assert not marker.exists()


@requires_bwrap
def test_failing_bwrap_is_rejected_with_its_message(monkeypatch):
    require_sandbox()
    monkeypatch.setattr(sandbox_bwrap, "build_bwrap_arguments", lambda *_: ["--invalid"])
    with pytest.raises(InputError, match=r"bwrap: .*--invalid"):
        require_sandbox()
