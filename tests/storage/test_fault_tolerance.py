"""Kills, signals, write failures, concurrent access and damaged files."""

import errno
import fcntl
import json
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest

import nnlab
from tests.support.files import ROOT, has_same_training, read_saved_step_count, write_file
from tests.support.processes import LONG_RUN_COMMAND, drop_root_capabilities, wait_until

# Checkpoints every 4 ms, so that some kills interrupt a write. `patch` raises on a stale name.
FAST_CHECKPOINT_PLUGIN = """
from unittest.mock import patch
import nnlab
intervals = {"CHECKPOINT_SECONDS": 0.004, "HISTORY_SECONDS": 0.004}
patch.multiple("nnlab.experiments.checkpoints", **intervals).start()
@nnlab.hookimpl
def nnlab_optimizers(): return []
"""


def start_training(processes, line=f"{LONG_RUN_COMMAND} --out a"):
    process = processes.start_command(line)
    wait_until(Path("a/run.json").exists)
    return process


def test_resume_after_fifty_sigkills_matches_uninterrupted_run(cli, processes):
    options = "deep --hidden 24,16 --dropout 0.2 --epochs 3000"
    rng = random.Random(0)
    write_file("fast.py", FAST_CHECKPOINT_PLUGIN)
    for kill_count in range(50):
        steps = read_saved_step_count("a")
        process = processes.start_command(
            "--plugin fast.py " + ("resume a" if kill_count else f"run {options} --out a")
        )
        wait_until(lambda: read_saved_step_count("a") > steps)  # noqa: B023
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.communicate()
        report = cli.run_json("show a")
        assert report["status"] == "stopped"
        assert [record["epoch"] for record in nnlab.load("a").history] == [
            *range(1, report["epochs"] + 1)
        ]
    cli("resume a")
    cli(f"run {options} --out b")
    assert has_same_training("a", "b")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_signal_saves_a_checkpoint_and_prints_the_resume_command(cli, processes, name):
    line = "run deep --dropout 0.2 --epochs 100"
    process = start_training(processes, f"{line} --out a --json")
    time.sleep(0.1)
    process.send_signal(getattr(signal, name))
    result = processes.wait_for_exit(process)
    assert result.exit_code == 130 and "nnlab resume" in result.stderr
    assert result.json["status"] == "stopped" and result.json["steps"] > 0
    cli("resume a")
    cli(f"{line} --out b")
    assert has_same_training("a", "b")


def test_write_failure_leaves_the_last_checkpoint_intact(cli, processes):
    process = start_training(processes)
    steps = wait_until(lambda: read_saved_step_count("a"))
    psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    result = processes.wait_for_exit(process)
    assert (
        result.exit_code == 1 and "Cannot save" in result.stderr and "nnlab resume" in result.stderr
    )
    report = cli.run_json("show a")
    assert report["status"] == "failed" and report["steps"] == steps
    assert not list(Path("a").glob("*.partial"))
    assert cli.run_json("resume a --epochs", report["epochs"] + 2)["status"] == "finished"


def test_read_only_output_directory_is_a_usage_error(processes, home):
    home.mkdir(0o555)
    for line in "run", f"run --out {home}/a", "sweep --vary lr=1,2":
        result = processes.run(f"{line} --epochs 1", preexec_fn=drop_root_capabilities)
        assert result.exit_code == 2 and "Cannot write" in result.stderr
    assert processes.run("run --epochs 1 --out a", preexec_fn=drop_root_capabilities).exit_code == 0


def test_read_only_run_opens_but_does_not_resume(cli, processes):
    cli("run --data iris --epochs 1 --out a")
    for path in Path("a"), *Path("a").iterdir():
        path.chmod(0o555)
    for line in (
        "show a",
        "eval a",
        f"predict a {ROOT}/datasets/iris.csv",
        "show a --view confusion",
    ):
        assert processes.run(line, preexec_fn=drop_root_capabilities).exit_code == 0
    assert (
        "Cannot write"
        in processes.run("resume a --epochs 2", preexec_fn=drop_root_capabilities).stderr
    )


def test_deleting_the_run_directory_stops_training(processes):
    process = start_training(processes)
    shutil.rmtree("a")
    result = processes.wait_for_exit(process)
    assert (
        result.exit_code == 1 and "was deleted or moved" in result.stderr and not Path("a").exists()
    )


def test_run_does_not_overwrite_a_new_run_that_reuses_its_directory(cli, processes):
    process = start_training(processes)
    wait_until(lambda: read_saved_step_count("a"))
    process.send_signal(signal.SIGSTOP)
    shutil.rmtree("a")
    cli("run --data iris --epochs 1 --out a")
    before = {path: path.read_bytes() for path in Path("a").iterdir()}
    process.send_signal(signal.SIGCONT)
    result = processes.wait_for_exit(process)
    assert result.exit_code == 1 and "was deleted or moved" in result.stderr
    assert before == {path: path.read_bytes() for path in Path("a").iterdir()}


@pytest.mark.parametrize("directory_exists", [False, True])
@pytest.mark.parametrize("name", ["checkpoint.safetensors", "run.json"])
def test_command_can_be_repeated_after_a_full_disk_at_the_first_save(
    cli, monkeypatch, name, directory_exists
):
    def replace_until_full(source, target):
        if target.name == name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.replace(source, target)

    if directory_exists:
        os.mkdir("a")
    line = "run --data iris --epochs 1 --out a"
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_full)
        assert "No space left" in cli(line, code=1).stderr
    assert cli.run_json(line)["status"] == "finished"


@pytest.mark.parametrize(
    "names", [["config.toml"], [".lock", "notes.txt"], [".lock", "metrics.jsonl"]]
)
def test_files_that_are_not_from_a_first_save_are_not_overwritten(cli, names):
    for name in names:
        write_file(f"a/{name}", "content")
    assert "already in use" in cli.assert_usage_error("run --data iris --epochs 1 --out a")


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_file_system_without_flock_is_reported_and_nothing_is_left(
    cli, monkeypatch, home, error_number
):
    def fail_to_lock(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", fail_to_lock)
    for flags in "", "--out parent/a":
        message = cli.assert_usage_error(f"run --data iris --epochs 1 {flags}")
        assert "file locks" in message and "--out" in message
    assert not os.listdir() and not os.listdir(home / "runs")


def test_only_one_of_two_concurrent_resumes_acquires_the_lock(cli, processes):
    cli("run --epochs 1 --out a")
    started = [processes.start_command("resume a --epochs 100000") for _ in range(2)]
    (rejected,) = wait_until(lambda: [process for process in started if process.poll()])
    assert rejected.returncode == 2 and "in use by another" in rejected.stderr.read()
    wait_until(lambda: cli.run_json("show a")["status"] == "running")
    assert cli.run_json("stop a")["status"] == "stopped"


def test_concurrent_runs_get_distinct_directories(cli, processes):
    started = [processes.start_command("run --data xor --json --seed", seed) for seed in range(20)]
    assert len({processes.wait_for_exit(process).json["run"] for process in started}) == 20
    assert [report["status"] for report in cli.run_json("runs")] == ["finished"] * 20


def test_resume_rejects_changed_or_missing_data(cli):
    iris = (ROOT / "datasets" / "iris.csv").read_text()
    cli("run --target species --epochs 1 --out a --data", write_file("iris.csv", iris))
    before = {path: path.read_bytes() for path in Path("a").iterdir()}
    write_file("iris.csv", iris.replace("5.1", "5.2", 1))
    assert "iris.csv has changed" in cli.assert_usage_error("resume a --epochs 2")
    os.remove("iris.csv")
    assert "no file" in cli.assert_usage_error("resume a --epochs 2")
    assert before == {path: path.read_bytes() for path in Path("a").iterdir()}


@pytest.mark.parametrize("damage", ["truncated", "edited", "deleted"])
@pytest.mark.parametrize(
    "name",
    ["config.toml", "metrics.jsonl", "model.safetensors", "checkpoint.safetensors", "run.json"],
)
def test_error_names_the_damaged_file(cli, name, damage):
    cli("run --epochs 2 --out a")
    path = Path("a", name)
    content = path.read_bytes()
    edits = {
        "config.toml": (b"seed = 0", b"seed = 1"),
        "metrics.jsonl": (b":0.", b":1."),
        "run.json": (b'"9"\n', b'"nine"\n'),
    }
    edited = (
        content.replace(*edits[name]) if name in edits else content[:-1] + bytes([content[-1] ^ 1])
    )
    assert edited != content
    if damage == "deleted":
        path.unlink()
    else:
        path.write_bytes(edited if damage == "edited" else content[: len(content) // 2])
    assert name in cli.assert_usage_error(
        "resume a --epochs 3" if "checkpoint" in name else "show a"
    )
    cli("runs")


def test_newer_format_is_rejected(cli):
    cli("run --epochs 1 --out a")
    write_file("a/run.json", json.dumps({"format": 3, "all else": "differs"}))
    assert "run.json has format 3, from a newer nnlab" in cli.assert_usage_error("show a")
