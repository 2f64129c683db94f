"""Locating the file or the run of one part in a student's directory, at any depth."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from nnlab.errors import InputError, format_names
from nnlab.limits import check_limit
from nnlab.storage.run_directory import MANIFEST_FILE, MODEL_FILE

MAX_SOURCE_BYTES = 1_000_000
_COPY_SUFFIX = r"(-\d+| ?\(\d+\))?"  # Canvas renames a resubmission, and a browser a download
_EDITOR_SUFFIX = r"(\.txt)?"  # Notepad and TextEdit append it
_UNSUPPORTED_ARCHIVE_SUFFIXES = (".rar", ".7z")


def is_hidden(name: str) -> bool:
    """Whether `name` is metadata, such as .git, .DS_Store, __MACOSX or __pycache__."""
    return name.startswith((".", "__"))


def is_run_directory(path: Path) -> bool:
    return any(os.path.lexists(path / name) for name in (MANIFEST_FILE, MODEL_FILE))


def walk_visible(directory: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each directory with its file names, without hidden ones. No link is followed."""
    for path, directory_names, file_names in directory.walk():
        directory_names[:] = sorted(name for name in directory_names if not is_hidden(name))
        yield path, sorted(name for name in file_names if not is_hidden(name))


def iter_visible_files(directory: Path) -> Iterator[Path]:
    return (path / name for path, names in walk_visible(directory) for name in names)


def list_runs(directory: Path) -> list[Path]:
    return [path for path, _ in walk_visible(directory) if is_run_directory(path)]


def find_submitted_run(directory: Path, name: str, is_only_run_part: bool) -> Path:
    """Return the run directory `name`. The only run needs no name, if `is_only_run_part`."""
    runs = list_runs(directory)
    matches = [path for path in runs if path.name.casefold() == name.casefold()]
    if is_only_run_part and not (matches := matches or runs):
        raise InputError(
            f"The submission has no {MANIFEST_FILE}. Submit the complete run directory."
        )
    return _select_only_path(directory, matches, f"run directory {name}")


def matches_file_name(submitted_name: str, name: str) -> bool:
    """Whether `submitted_name` is `name`, apart from case, _ for -, and an added suffix."""
    stem, suffix = map(re.escape, os.path.splitext(name.replace("_", "-")))
    pattern = stem + _COPY_SUFFIX + suffix + _EDITOR_SUFFIX
    return bool(re.fullmatch(pattern, submitted_name.replace("_", "-"), re.IGNORECASE))


def read_submitted_file(directory: Path, name: str) -> bytes:
    """Return the content of the file `name`. A link could name the teacher's or a peer's file."""
    paths = list(iter_visible_files(directory))
    matches = [path for path in paths if matches_file_name(path.name, name)]
    if not matches:
        raise InputError(f"The submission has no {name}.{_suggest_remedy(paths, name)}")
    stem, suffix = os.path.splitext(name.casefold())
    # A copy with _ for -, made to import the file, does not make the original ambiguous.
    originals = [p for p in matches if p.name.casefold().startswith(stem) and p.suffix == suffix]
    path = _select_only_path(directory, originals or matches, name)
    if path.is_symlink() or not path.is_file():
        raise InputError(f"{name} is a link or a special file. Submit the file itself.")
    hint = "Submit only your own code or answers."
    check_limit(path.stat().st_size, MAX_SOURCE_BYTES, f"bytes in {name}", hint)
    return path.read_bytes()


def _suggest_remedy(paths: list[Path], name: str) -> str:
    """Return a sentence on the one of `paths` that probably holds the file `name`, or ""."""
    stem = Path(name).stem.casefold().replace("_", "-")
    for path in paths:
        if path.suffix.lower() in _UNSUPPORTED_ARCHIVE_SUFFIXES:
            return f" {path.name} cannot be extracted. Submit a zip or tar archive."
        if stem in path.name.casefold().replace("_", "-"):
            return f" If {path.name} is that file, submit it as {name}."
    return ""


def _select_only_path(directory: Path, paths: list[Path], description: str) -> Path:
    if not paths:
        raise InputError(f"The submission has no {description}.")
    if len(paths) > 1:
        names = format_names([str(path.relative_to(directory)) for path in paths], 4)
        raise InputError(f"The submission has more than one {description}: {names}. Submit one.")
    return paths[0]
