"""The disk cache of compiled kernels. A damaged or unwritable cache only costs a compilation.

Numba's own cache numbers a function's files through a shared index. Two processes that compile at
once can take the same number, and one then loads code for another processor or signature. Here
the file name is a hash of both, so there is no index.
"""

import contextlib
import hashlib
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from nnlab.utils.files import write_atomically

_CHECKSUM_BYTES = 4


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Raises `RuntimeError` if no cache directory is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import everything that it can compile, which takes 0.2 s."""
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk or quota; the kernel is in memory
            super().save_overload(sig, data)


class _CacheFiles:
    """One file for each key: (signature, processor name and features, bytecode hash)."""

    def __init__(self, directory: Path, stem: str) -> None:
        self._directory = directory
        self._stem = stem

    def load(self, key: object) -> Any:
        """Return the compiled function's state, or None if its file is missing or damaged."""
        try:
            content = self._get_path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if not payload or checksum != _compute_checksum(payload):
            return None
        return pickle.loads(payload)

    def save(self, key: object, state: Any) -> None:
        payload = serialize.dumps(state)
        write_atomically(self._get_path(key), _compute_checksum(payload) + payload)

    def _get_path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()
        return self._directory / f"{self._stem}.{digest[:16]}.nbc"


def _compute_checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(_CHECKSUM_BYTES)
