"""Atomic file writes, and checks that protect existing files."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from nnlab.errors import InputError


def get_temporary_path(path: Path) -> Path:
    """Return the path that an atomic write to `path` uses until it completes."""
    return path.with_name(f".{path.name}.partial")


@contextlib.contextmanager
def _replace_on_success(path: Path) -> Iterator[int]:
    """Yield the descriptor of a file that replaces `path` on success, and is deleted on failure.

    It has the permissions of an existing `path` before any content is written.
    """
    temporary_path = get_temporary_path(path)
    temporary_path.unlink(missing_ok=True)  # left by a killed process
    initial_mode = 0o600 if path.exists() else 0o666
    descriptor = os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, initial_mode)
    try:
        _copy_permissions(path, descriptor)
        yield descriptor
        temporary_path.replace(path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary_path.unlink()
        raise


def _copy_permissions(path: Path, descriptor: int) -> None:
    """Copy the owner, group and mode of `path`, if it exists and as far as the OS permits."""
    with contextlib.suppress(OSError):
        status = path.stat()
        for owner in -1, status.st_uid:  # only root can set the owner, but a member the group
            with contextlib.suppress(OSError):
                os.fchown(descriptor, owner, status.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def write_atomically(path: Path, content: bytes, durable: bool = False) -> None:
    """Replace `path`. `durable` calls fsync, so that a power cut cannot leave the file empty."""
    with _replace_on_success(path) as descriptor, open(descriptor, "wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(descriptor)


def is_device(path: Path) -> bool:
    """Whether `path` is a stream. /dev/stdout links to a regular file if stdout is redirected."""
    is_special = not os.path.isfile(path) or str(path.parent) in ("/dev", "/dev/fd")
    return os.path.exists(path) and is_special


@contextlib.contextmanager
def open_output_file(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a user's output file for an atomic write. Raises `InputError` if writing fails.

    An existing file keeps its permissions, and a symbolic link keeps its target.
    """
    mode, encoding, newline = ("wb", None, None) if binary else ("w", "utf-8", "")
    exists = os.path.exists(path)
    try:
        if exists and not os.access(path, os.W_OK):  # a rename would ignore a read-only mode
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with (
            contextlib.nullcontext(path)
            if is_device(path)
            else _replace_on_success(path.resolve()) as target,
            open(target, mode, encoding=encoding, newline=newline) as file,
        ):
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def reject_overwriting_inputs(path: Path, input_paths: Iterable[str | Path]) -> None:
    """Raise `InputError` if the output `path` is the same file as one of `input_paths`."""
    if os.path.exists(path) and any(map(path.samefile, filter(os.path.exists, input_paths))):
        raise InputError(f"{path} is your data file. Choose another output path.")
