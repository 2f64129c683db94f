"""Loading plugins, and registering the extensions that their hooks return."""

import contextlib
import dataclasses
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from nnlab.data.builtin.catalog import BUILTIN_DATASETS
from nnlab.data.sources import DataSet
from nnlab.engine.losses import Loss
from nnlab.engine.metrics import Metric
from nnlab.engine.optimizers import OPTIMIZERS, Optimizer
from nnlab.errors import InputError, format_exception_summary, make_unknown_name_error
from nnlab.experiments.components import Components
from nnlab.experiments.config import SHARED_OPTIONS
from nnlab.models.architecture import Architecture
from nnlab.options import get_options
from nnlab.plugin_host import discovery, hookspecs
from nnlab.plugin_host.builtins import BuiltinScores, BuiltinViews
from nnlab.plugin_host.discovery import BUILTIN_EXERCISES, BUILTIN_LESSONS, Candidate
from nnlab.storage.migration import FORMAT_1_OPTIONS
from nnlab.teaching.exercise import Exercise
from nnlab.teaching.lesson import Lesson
from nnlab.views.view import View

# A plugin may have used the name of a shared option before nnlab added it, and then keeps it.
RESERVED_OPTION_NAMES = {
    "architecture", "edits", "config", "out", "json", "detach", "help", "ascii", "vary", "seeds",
    "jobs", "scheduler", "sample", "csv", "name",
    *(SHARED_OPTIONS.keys() - FORMAT_1_OPTIONS.keys()),
}  # fmt: skip

# The names of the built-in extensions that load on first use, by base class.
_ReservedNames = Mapping[type, tuple[str, ...]]
_RESERVED_NAMES: _ReservedNames = {Lesson: BUILTIN_LESSONS, Exercise: BUILTIN_EXERCISES}


@dataclass
class Plugin:
    """A plugin that loaded, or failed with `error`. The fields are keys of `plugins --json`."""

    name: str
    origin: str
    version: str
    provides: dict[str, list[str]] = field(default_factory=dict)  # extension names, by kind
    error: str | None = None
    file: Path | None = None


class _Registry(NamedTuple):
    """The extensions that one hook has returned, by name."""

    kind: str  # a key of `Plugin.provides`
    base_class: type
    extensions: dict[str, Any]


class PluginSet:
    """The plugins, and the extensions that they provide."""

    def __init__(self) -> None:
        self.plugins: list[Plugin] = []
        self._architectures: dict[str, type[Architecture]] = {}
        self._datasets = {dataset.name: dataset for dataset in BUILTIN_DATASETS}
        self._optimizers = {optimizer.name: optimizer for optimizer in OPTIMIZERS}
        self._losses: dict[str, Loss] = {}
        self._metrics: dict[str, Metric] = {}
        self._views: dict[str, View] = {}
        self._lessons: dict[str, Lesson] = {}
        self._exercises: dict[str, Exercise] = {}
        self._files: dict[Path, Plugin] = {}  # from `add_file`; a worker must load them too
        self._registries_by_hook = {
            "nnlab_architectures": _Registry("architecture", Architecture, self._architectures),
            "nnlab_data_sets": _Registry("data set", DataSet, self._datasets),
            "nnlab_optimizers": _Registry("optimizer", Optimizer, self._optimizers),
            "nnlab_losses": _Registry("loss", Loss, self._losses),
            "nnlab_metrics": _Registry("metric", Metric, self._metrics),
            "nnlab_views": _Registry("view", View, self._views),
            "nnlab_lessons": _Registry("lesson", Lesson, self._lessons),
            "nnlab_exercises": _Registry("exercise", Exercise, self._exercises),
        }
        self._has_builtin_views = False
        self._load_builtin(Candidate("scores", "built in", "", BuiltinScores))

    @property
    def components(self) -> Components:
        errors = {plugin.name: plugin.error for plugin in self.plugins if plugin.error}
        files = tuple(self._files)
        return Components(
            self._architectures,
            self._datasets,
            self._optimizers,
            self._losses,
            self._metrics,
            self.load_views,
            files,
            errors,
        )

    @property
    def lessons(self) -> dict[str, Lesson]:
        """The built-in lessons, which load on first use, followed by those of plugins."""
        return self._load_package("lessons", BUILTIN_LESSONS, self._lessons)

    @property
    def exercises(self) -> dict[str, Exercise]:
        """The built-in exercises, which load on first use, followed by those of plugins."""
        return self._load_package("exercises", BUILTIN_EXERCISES, self._exercises)

    def _load_package[T](
        self, package: str, names: tuple[str, ...], extensions: dict[str, T]
    ) -> dict[str, T]:
        for name in names:
            if name not in extensions:
                self._load_builtin(discovery.create_builtin_candidate(package, name))
        return {name: extensions[name] for name in (*names, *extensions)}

    def load_views(self) -> dict[str, View]:
        """Return the built-in views, which load on first use, followed by those of plugins."""
        if not self._has_builtin_views:
            self._has_builtin_views = True
            self._load_builtin(Candidate("views", "built in", "", BuiltinViews))
        return self._views

    def get_lesson(self, name: str) -> Lesson:
        if name not in self.lessons:
            raise make_unknown_name_error("lesson", name, self.lessons)
        return self._lessons[name]

    def get_exercise(self, name: str) -> Exercise:
        if name not in self.exercises:
            raise make_unknown_name_error("exercise", name, self.exercises)
        return self._exercises[name]

    def find_hook_name(self, extension: object) -> str:
        """Return the name of the hook that registers an architecture class or other extension."""
        cls = extension if isinstance(extension, type) else type(extension)
        for hook_name, registry in self._registries_by_hook.items():
            if issubclass(cls, registry.base_class):
                return hook_name
        raise InputError(f"Expected an architecture, an optimizer or a loss, not {extension!r}.")

    def get_plugin(self, name: str) -> Plugin:
        """Return the plugin that is called `name` or provides an extension called `name`."""
        owners = {n: p for p in self.plugins for names in p.provides.values() for n in names}
        owners |= {plugin.name: plugin for plugin in self.plugins}
        if name not in owners:
            raise make_unknown_name_error("plugin", name, owners)
        return owners[name]

    def add_architecture(self, architecture: type[Architecture]) -> str:
        """Register a class without a plugin, and return its name.

        It replaces an earlier class of that name, as when a notebook cell is run again, unless
        a plugin provided that class.
        """
        _validate_architecture(architecture)
        name = architecture.name
        is_taken = any(name in plugin.provides.get("architecture", ()) for plugin in self.plugins)
        if is_taken and self._architectures[name] is not architecture:
            raise InputError(f"The architecture name {name!r} is taken. Choose another.")
        self._architectures[name] = architecture
        return name

    def add_file(self, path: Path) -> Plugin:
        """Load a single-file plugin once. A failure is recorded in `Plugin.error`."""
        path = path.expanduser().resolve()
        if not path.is_file():
            raise InputError(f"The plugin file {path} does not exist. Pass the path of a .py file.")
        if path not in self._files:
            # It may be loaded already, from an editable install or the user's plugin directory.
            loaded = next((plugin for plugin in self.plugins if plugin.file == path), None)
            self._files[path] = loaded or self.add_candidate(discovery.create_file_candidate(path))
        return self._files[path]

    def require_file(self, path: Path) -> None:
        """As `add_file`, but raise `InputError` if the plugin does not load."""
        if error := self.add_file(path).error:
            raise InputError(f"The plugin {path} did not load. {error}")

    def add_candidate(self, candidate: Candidate) -> Plugin:
        plugin = self._load_plugin(candidate, _RESERVED_NAMES)
        self.plugins.append(plugin)
        return plugin

    def _load_builtin(self, candidate: Candidate) -> None:
        if error := self._load_plugin(candidate, reserved_names={}).error:
            raise RuntimeError(f"The built-in plugin {candidate.name} did not load: {error}")

    def _load_plugin(self, candidate: Candidate, reserved_names: _ReservedNames) -> Plugin:
        """Register all of a plugin's extensions, or none of them if anything fails."""
        plugin = Plugin(candidate.name, candidate.origin, candidate.version)
        try:
            with contextlib.redirect_stdout(sys.stderr):
                module = candidate.load()
                plugin.file = Path(getattr(module, "__file__", "")).resolve()
                extensions = list(self._collect_extensions(module, reserved_names))
        except (Exception, SystemExit) as error:
            plugin.error = _format_load_error(error)
            return plugin
        plugin.version = plugin.version or str(getattr(module, "__version__", ""))
        for registry, extension in extensions:
            registry.extensions[extension.name] = extension
            plugin.provides.setdefault(registry.kind, []).append(extension.name)
        return plugin

    def _collect_extensions(
        self, module: object, reserved_names: _ReservedNames
    ) -> Iterator[tuple[_Registry, Any]]:
        """Call the hooks of `module`, and yield each validated extension with its registry."""
        manager = pluggy.PluginManager("nnlab")  # one for each plugin, to isolate failures
        manager.add_hookspecs(hookspecs)
        manager.register(module)
        if not (hooks := manager.get_hookcallers(module)):
            raise InputError("The module has no function decorated with @nnlab.hookimpl.")
        for hook in hooks:
            if hook.name not in self._registries_by_hook:
                raise make_unknown_name_error("hook", hook.name, self._registries_by_hook)
            kind, base_class, registered = registry = self._registries_by_hook[hook.name]
            if base_class is View:
                self.load_views()
            taken_names = {*registered, *reserved_names.get(base_class, ())}
            for extension in (extension for result in hook() for extension in result):
                if base_class is Architecture:
                    _validate_architecture(extension)
                elif not isinstance(extension, base_class):
                    raise InputError(
                        f"{hook.name} must return a list of nnlab.{base_class.__name__}."
                    )
                if extension.name in taken_names:
                    raise InputError(
                        f"The {kind} name {extension.name!r} is taken. Choose another."
                    )
                taken_names.add(extension.name)
                yield registry, extension


def _validate_architecture(cls: Any) -> None:
    if not (isinstance(cls, type) and issubclass(cls, Architecture)):
        raise InputError(f"An architecture must be a subclass of nnlab.Architecture, not {cls!r}.")
    if not re.fullmatch(r"\w[\w.-]*", str(getattr(cls, "name", ""))):
        raise InputError(
            f'{cls.__name__} requires a one-word class attribute, as in name = "mine".'
        )
    if any(isinstance(value, dataclasses.Field) for value in vars(cls).values()):
        raise InputError(f"{cls.__name__} requires the decorator @dataclass(frozen=True).")
    if reserved := get_options(cls).keys() & RESERVED_OPTION_NAMES:
        raise InputError(f"The option name {min(reserved)!r} is reserved by nnlab. Choose another.")


def _format_load_error(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, SyntaxError):
        return f"SyntaxError on line {error.lineno}: {error.msg}"
    prefix = "The plugin called sys.exit. " if isinstance(error, SystemExit) else ""
    return prefix + format_exception_summary(error)


def load_plugins(candidates: Iterable[Candidate] | None = None) -> PluginSet:
    """Load `candidates`: by default the built-in plugins, installed ones, then the user's own."""
    plugins = PluginSet()
    for candidate in discovery.discover_plugins() if candidates is None else candidates:
        plugins.add_candidate(candidate)
    return plugins
