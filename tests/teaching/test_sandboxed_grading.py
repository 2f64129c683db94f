"""A submission that breaks a rule of the sandbox is one failed row."""

import shutil
import socket

import pytest

from nnlab.teaching import sandbox
from tests.support.files import write_file

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")

SOLUTION = """
def forward(x):
    return x * (x > 0)

def backward(x, upstream):
    return upstream * (x > 0)
"""


def test_each_faulty_submission_fails_only_its_own_row(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "TIMEOUT_SECONDS", 5.0)
    outside_path = write_file(tmp_path / "outside.txt", "")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # The solution follows each of these, so only the confinement can fail them.
        prefixes = {
            "valid": "",
            "loop": "while True: pass",
            "memory": "data = bytearray(2**31)",
            "exit": "import os; os._exit(0)",
            "verdict": "print('{\"ok\": true}', flush=True); raise SystemExit",
            "file": f"open({str(outside_path)!r})",
            "network": f"import socket; socket.create_connection({listener.getsockname()})",
        }
        for name, prefix in prefixes.items():
            write_file(f"in/{name}/relu.py", prefix + SOLUTION)
        path = write_file("a.toml", '[parts.relu]\nkind = "exercise"\npoints = 1')
        grades = cli.run_json("grade", path, "in")["grades"]
    points = {grade["id"]: grade["points"] for grade in grades}
    assert points == dict.fromkeys(prefixes, 0) | {"valid": 1}
