"""Five folds should cost at most the training of five runs, plus one load. In CPU seconds."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import print_header, print_row
from nnlab.experiments.experiment import Experiment
from nnlab.experiments.session import Session
from nnlab.plugin_host.loader import load_plugins

FOLD_COUNT, ROUND_COUNT = 5, 7


def measure_phases(options, components):
    """Return the CPU seconds of loading, of the folds, and of training the ordinary run."""
    times = [time.process_time()]
    session = Session(Experiment.from_options(options, components), is_stored=False)
    times.append(time.process_time())
    session.train_folds()
    times.append(time.process_time())
    session.train_to_end()
    return np.diff([*times, time.process_time()])


def write_table(path, row_count=50_000, column_count=20):
    x = np.random.default_rng(0).normal(size=(row_count, column_count))
    header = ",".join([*(f"x{i}" for i in range(column_count)), "y"])
    rows = np.column_stack([x, x[:, 0] * x[:, 1] > 0])
    np.savetxt(path, rows, "%.5g", ",", header=header, comments="")


def main():
    components = load_plugins().components
    print_header("data", "load", "one run", "5 folds", "5 runs + load", "ratio")
    with tempfile.TemporaryDirectory() as directory:
        write_table(path := Path(directory) / "table.csv")
        workloads = {
            "penguins": {"data": "penguins"},
            "digits": {"data": "digits"},
            "CSV, 50,000 x 20": {"data": str(path), "target": "y"},
        }
        for label, options in workloads.items():
            options |= {"folds": FOLD_COUNT, "threads": 1}
            measure_phases(options | {"epochs": 1}, components)  # loads the kernels
            rounds = [measure_phases(options, components) for _ in range(ROUND_COUNT)]
            # A median would discard bursts of contention from the short phases only.
            load, folds, run = np.mean(rounds, axis=0)
            budget = FOLD_COUNT * run + load
            print_row(label, *(f"{x:.2f}" for x in (load, run, folds, budget, folds / budget)))
