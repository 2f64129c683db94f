"""The `@kernel` decorator: Numba compilation on first use, a disk cache, and call recording."""

import contextlib
import zlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

# Sums may be reassociated, so that they vectorize. NaN and infinity keep their IEEE semantics,
# because the trainer detects divergence by them.
_NUMBA_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so array arguments need no reference counting
}
Tape = list[tuple[Callable[..., object], tuple[Any, ...]]]
_active_tape: ContextVar[Tape | None] = ContextVar("tape", default=None)


@cache
def _hash_sources(kernel_file: str) -> str:
    """Return the cache key for `kernel_file`: a checksum of that file and of this package.

    Numba's own key ignores the files that a kernel imports from. A kernel may therefore use
    functions and constants only from its own file and from this package.
    """
    sources = [Path(kernel_file), *sorted(Path(__file__).parent.glob("*.py"))]
    return f"{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"


class Kernel:
    """A lazy proxy for a compiled function, so that Numba is imported only when one is called."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        self.function, self.options = function, options
        self._name = function.__qualname__
        self.__module__, self.__doc__ = function.__module__, function.__doc__

    @cached_property
    def dispatcher(self) -> Any:
        import numba

        from nnlab.engine.kernels.disk_cache import KernelCache
        from nnlab.engine.kernels.lowering import VectorCompiler

        # Numba names its cache files after `__qualname__`.
        source_hash = _hash_sources(self.function.__code__.co_filename)
        self.function.__qualname__ = f"{self._name}_{source_hash}"
        options: dict[str, Any] = _NUMBA_OPTIONS | self.options
        if options.pop("has_independent_iterations", False):
            options["pipeline_class"] = VectorCompiler
        dispatcher = numba.njit(**options)(self.function)
        if "forceinline" not in self.options:  # an inlined function is cached with its callers
            with contextlib.suppress(RuntimeError):  # no writable directory: compile in memory
                dispatcher._cache = KernelCache(self.function)
        return vars(self).setdefault("dispatcher", dispatcher)  # racing threads get the same one

    def __call__(self, *arguments: Any) -> Any:
        result = self.dispatcher(*arguments)
        if (tape := _active_tape.get()) is not None:
            tape.append((self, arguments))
        return result

    def get_overload(self, *arguments: Any) -> Any:
        """Return the compiled entry point for these argument types. It skips type dispatch."""
        return self.compile_for(*arguments).entry_point

    def compile_for(self, *arguments: Any) -> Any:
        """Return Numba's `CompileResult` for these argument types."""
        types = tuple(map(self.dispatcher.typeof_pyval, arguments))
        if types not in self.dispatcher.overloads:
            self.dispatcher.compile(types)
        return self.dispatcher.overloads[types]

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this when one kernel calls another."""
        return self.dispatcher._numba_type_


def call_and_record(function: Callable[..., object], *arguments: Any) -> None:
    """Call a `function` that writes into its arguments, and record it as a single tape entry."""
    if (tape := _active_tape.get()) is None or isinstance(function, Kernel):  # it records itself
        function(*arguments)
        return
    tape.append((function, arguments))
    with record_calls(None):
        function(*arguments)


def get_active_tape() -> Tape | None:
    """Return the tape that is recording, if there is one."""
    return _active_tape.get()


@contextlib.contextmanager
def record_calls(tape: Tape | None) -> Iterator[None]:
    """Append each kernel call and each `call_and_record` to `tape`. None suspends recording."""
    with _active_tape.set(tape):
        yield


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a loop over arrays."""
    return cast(F, Kernel(function))


def nogil_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a loop that releases the GIL, so that several threads can run it."""
    return cast(F, Kernel(function, nogil=True))


def vector_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `nogil_kernel`. In an innermost loop, no iteration may access what another writes."""
    return cast(F, Kernel(function, nogil=True, has_independent_iterations=True))


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a scalar function that is inlined into the loops of other kernels."""
    return cast(F, Kernel(function, forceinline=True, no_cpython_wrapper=True))


@contextlib.contextmanager
def notify_on_compilation(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once if any kernel is compiled rather than loaded from the cache."""
    from numba.core import event

    call_once = cache(callback)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            call_once()

        def on_end(self, _: object) -> None:
            """Required by the abstract base class."""

    with event.install_listener("numba:compile", Listener()):
        yield
