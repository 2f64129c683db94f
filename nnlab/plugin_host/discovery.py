"""Plugin discovery. The current directory is never searched."""

import importlib
import importlib.metadata
import importlib.util
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path

import nnlab
from nnlab.utils import paths

BUILTIN_ARCHITECTURES = (
    "perceptron", "mlp", "deep", "residual", "conv", "recurrent", "autoencoder", "transformer",
)  # fmt: skip

BUILTIN_LESSONS = (
    "perceptron", "nand", "sigmoid", "basis", "forward", "collapse", "approximation", "not-xor",
    "m-of-n", "depth", "descent", "sgd", "backprop", "digits", "bits", "linear", "cross-entropy",
    "optimizers", "data", "regularization", "evaluation", "vanishing", "initialization",
    "convolution", "memory", "embeddings", "attention", "autoencoder", "vae",
)  # fmt: skip

BUILTIN_EXERCISES = (
    "sigmoid", "relu", "dense", "softmax-cross-entropy", "hinge", "momentum", "adam",
    "training-loop", "dropout", "batch-norm", "conv", "max-pool", "rnn-cell", "attention",
)  # fmt: skip


@dataclass(frozen=True)
class Candidate:
    """A discovered plugin. `load` imports it and returns its module."""

    name: str
    origin: str
    version: str
    load: Callable[[], object]


def create_builtin_candidate(package: str, name: str) -> Candidate:
    load = partial(importlib.import_module, f"nnlab.{package}.{name.replace('-', '_')}")
    return Candidate(name, "built in", nnlab.__version__, load)


def discover_installed() -> Iterator[Candidate]:
    """Yield the built-in architectures, then the entry points in the group `nnlab`."""
    for name in BUILTIN_ARCHITECTURES:
        yield create_builtin_candidate("plugins", name)
    # Pluggy's entry-point loader is not used, because it stops at the first plugin that fails.
    for entry in sorted(importlib.metadata.entry_points(group="nnlab"), key=lambda e: e.name):
        package, version = (entry.dist.name, entry.dist.version) if entry.dist else ("", "")
        yield Candidate(entry.name, f"package {package}", version, entry.load)


def discover_plugins() -> Iterator[Candidate]:
    """Yield the installed plugins, then the files in the user's plugin directory."""
    yield from discover_installed()
    for path in sorted((paths.get_home_directory() / "plugins").glob("[!._]*.py")):
        yield create_file_candidate(path.resolve())


def create_file_candidate(path: Path, source: bytes | None = None) -> Candidate:
    """Return a single-file plugin. If `source` is passed, `path` need not exist on this machine."""

    def load_module() -> object:
        name = f"nnlab_plugin_{zlib.crc32(bytes(path)):08x}"  # numpy.py must not shadow numpy
        loader = SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        # Always compile: the bytecode cache misses a same-size edit within one second.
        exec(loader.source_to_code(source or path.read_bytes(), path), vars(module))
        return module

    return Candidate(path.stem, str(path), "", load_module)
