"""`make bench` runs every benchmark, and `make bench BENCH="training lab"` a selection."""

import os
import sys
import tempfile
from importlib import import_module

from benchmarks.timing import ROOT
from nnlab.errors import make_unknown_name_error
from nnlab.utils import threads

MODULES_BY_SELECTOR = {
    "training": "training",
    "predicting": "inference",
    "drawn": "drawn",
    "plugin-layer": "plugin_layer",
    "threads": "threads",
    "processes": "processes",
    "chores": "commands",
    "figures": "figures",
    "lab": "lab",
    "tables": "tables",
    "table-scores": "table_scores",
    "images": "images",
    "readers": "readers",
    "sweeps": "sweeps",
    "folds": "folds",
    "grading": "grading",
    "estimator": "estimator",
    "accuracy": "accuracy",
    "forecast": "forecast",
    "published": "published",
}


def main(selectors):
    for selector in selectors:
        if selector not in MODULES_BY_SELECTOR:
            sys.exit(str(make_unknown_name_error("benchmark", selector, MODULES_BY_SELECTOR)))

    # NumPy and JAX read these variables on import, so the benchmarks are imported afterwards.
    threads.set_default_thread_count()
    os.environ.setdefault("NNLAB_DATA", str(ROOT.parent / "shared" / "data"))
    for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(variable, None)  # let each library select its fastest kernels
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

    for selector in selectors:
        module = import_module(f"benchmarks.{MODULES_BY_SELECTOR[selector]}")
        print(f"\n## {selector}: {module.__doc__}")
        with tempfile.TemporaryDirectory() as home_directory:
            os.environ["NNLAB_HOME"] = home_directory
            module.main()


if __name__ == "__main__":
    main(sys.argv[1:] or MODULES_BY_SELECTOR)
