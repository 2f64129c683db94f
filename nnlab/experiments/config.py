"""The options of a run: validation, and conversion from TOML and to a shell command."""

import dataclasses
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from nnlab.data.config import DataConfig
from nnlab.engine.config import Edit, TrainingConfig
from nnlab.errors import InputError, make_unknown_name_error
from nnlab.experiments.components import Components
from nnlab.models.architecture import Architecture
from nnlab.options import (
    Option,
    OptionValues,
    format_flag,
    format_option_value,
    get_options,
    parse_dataclass,
)
from nnlab.storage.serialization import PATH_OPTIONS, read_toml

DEFAULT_ARCHITECTURE = "mlp"
SHARED_OPTIONS = get_options(DataConfig) | get_options(TrainingConfig)  # of every architecture


@dataclasses.dataclass(frozen=True)
class ExperimentConfig:
    """Every option of a run, resolved."""

    architecture: Architecture
    data: DataConfig
    training: TrainingConfig
    edits: tuple[Edit, ...] = ()

    @classmethod
    def from_options(cls, options: OptionValues, components: Components) -> ExperimentConfig:
        try:
            edits = msgspec.convert(options.get("edits", ()), tuple[Edit, ...])
        except msgspec.ValidationError as error:
            raise InputError(f"The `edits` in the TOML file are invalid: {error}.") from None
        architecture = components.get_architecture(options["architecture"])
        shared = select_shared_options(options, components)
        data = parse_dataclass(DataConfig, shared)
        training = parse_dataclass(TrainingConfig, shared)
        return cls(parse_dataclass(architecture, options), data, training, edits)

    def to_options(self) -> OptionValues:
        options: OptionValues = {"architecture": self.architecture.name}
        # The architecture's options come first in order, and override a shared one of their name.
        for section in self.architecture, self.data, self.training, self.architecture:
            options |= dataclasses.asdict(section)
        return options | ({"edits": msgspec.to_builtins(self.edits)} if self.edits else {})


def get_architecture_options(architecture: str, components: Components) -> dict[str, Option]:
    """Return every option that a run of `architecture` accepts, by name."""
    own = get_options(components.get_architecture(architecture))
    return own | SHARED_OPTIONS | own


def select_shared_options(options: OptionValues, components: Components) -> OptionValues:
    """Return `options` without the architecture's own, which may shadow a shared name."""
    own = get_options(components.get_architecture(options["architecture"]))
    return {name: value for name, value in options.items() if name not in own}


def normalize_option_names[T](options: Mapping[str, T]) -> dict[str, T]:
    return {name.replace("-", "_"): value for name, value in options.items()}


def validate_options(user_options: Mapping[str, Any], components: Components) -> OptionValues:
    """Return the parsed options. Raises `InputError` for an unknown name or an invalid value."""
    values = normalize_option_names(user_options)
    architecture = str(values.pop("architecture", DEFAULT_ARCHITECTURE))
    edits = {"edits": values.pop("edits")} if "edits" in values else {}
    options = get_architecture_options(architecture, components)
    if unknown_names := values.keys() - options.keys():
        raise make_unknown_option_error(min(unknown_names), architecture, components)
    parsed = {name: options[name].parse(value) for name, value in values.items()}
    return {"architecture": architecture} | parsed | edits


def make_unknown_option_error(name: str, architecture: str, components: Components) -> InputError:
    """Return an error that names the architectures with this option, or the closest option."""
    flag = format_flag(name)
    if owners := [a.name for a in components.architectures.values() if name in get_options(a)]:
        hint = f"It belongs to {', '.join(owners)}."
        return InputError(f"{architecture} has no option {flag}. {hint}")
    known_flags = map(format_flag, get_architecture_options(architecture, components))
    return make_unknown_name_error("option", flag, known_flags)


def read_config(path: Path, components: Components) -> OptionValues:
    """Read the options in a TOML file. Data paths are tried relative to the file first."""
    return rebase_paths(normalize_option_names(read_toml(path)), path.parent, components)


def rebase_paths(options: OptionValues, directory: Path, components: Components) -> OptionValues:
    """Return `options` with each data path that exists under `directory` joined to it."""
    options = dict(options)
    for name in PATH_OPTIONS:
        value = options.get(name)
        is_path = isinstance(value, str) and value and value not in components.datasets
        if is_path and (directory / options[name]).exists():
            options[name] = str(directory / options[name])
    return options


def resolve_paths(options: OptionValues, components: Components) -> OptionValues:
    """Return `options` with existing data paths made absolute. Dataset names are unchanged."""
    locations = {name: options[name] for name in PATH_OPTIONS if options.get(name)}
    paths = {k: Path(v).expanduser() for k, v in locations.items() if v not in components.datasets}
    return options | {k: str(path.absolute()) for k, path in paths.items() if os.path.exists(path)}


def format_command(options: OptionValues, components: Components) -> str:
    """Return the `nnlab run` command for `options`, quoted for a shell."""
    plugin_flags = (word for path in components.plugin_files for word in ("--plugin", str(path)))
    words = ["nnlab", *plugin_flags, "run", options["architecture"]]
    for name, option in get_architecture_options(options["architecture"], components).items():
        if name not in options:
            continue
        if option.value_type is bool and not option.is_tuple:
            words.append(option.flag if options[name] else format_flag(f"no_{name}"))
        else:
            items = options[name] if option.repeats else [format_option_value(options[name])]
            words += [word for item in items for word in (option.flag, item)]
    return " ".join(map(quote_argument, words))


def quote_argument(word: str) -> str:
    """Quote `word` for a shell. Control characters are escaped with ANSI-C quoting, $'...'."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\x{b:02x}" for b in os.fsencode(word)
    )
    return f"$'{''.join(escaped)}'"
