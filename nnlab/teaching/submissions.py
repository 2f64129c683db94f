"""Finding each student's files, in a directory or in a learning platform's archive."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from nnlab.data.readers.archives import write_members
from nnlab.data.readers.formats import FileFormat
from nnlab.errors import InputError
from nnlab.limits import MAX_FILE_BYTES, check_limit
from nnlab.teaching.grades import Submission
from nnlab.teaching.submitted_files import (
    is_hidden,
    is_run_directory,
    iter_visible_files,
    list_runs,
    matches_file_name,
)

_ARCHIVE_FORMATS = {".zip": FileFormat.ZIP} | dict.fromkeys((".tar", ".tgz", ".gz"), FileFormat.TAR)
# The names of the entries in a download of all submissions. `file` is the student's own name.
_ENTRY_PATTERNS = {
    "moodle": re.compile(r"(?P<label>.+?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)"),
    "canvas": re.compile(r"(?P<label>[^_]+)(?:_(?i:late))?_(?P<id>\d+)_\d+_(?P<file>.+)"),
}


@dataclass
class StudentFiles:
    """`entries` has each file or directory of one student, with its name in the submission."""

    label: str
    id: str
    platform: str = ""  # a key of `_ENTRY_PATTERNS`, if it named the entries
    entries: list[tuple[Path, str]] = field(default_factory=list)


@contextlib.contextmanager
def open_class_directory(path: Path) -> Iterator[Path]:
    """Yield the directory `path`, or a temporary one with the content of the archive `path`."""
    if path.is_dir():
        yield path
        return
    if not (path.is_file() and _is_archive(path)):
        raise InputError(
            f"{path} is not a directory, or a zip or tar archive. "
            "Pass one that has the submitted files."
        )
    with tempfile.TemporaryDirectory(prefix="nnlab-") as name:
        directory = Path(name) / path.stem
        directory.mkdir()
        write_members(path, _ARCHIVE_FORMATS[path.suffix.lower()], directory)
        entries = _list_entries(directory)
        is_wrapped = len(entries) == 1 and entries[0].is_dir() and not _match_entry(entries[0])
        yield entries[0] if is_wrapped else directory


def is_one_submission(directory: Path, file_names: Collection[str]) -> bool:
    """Whether `directory` is a run, or itself has one of the assignment's `file_names`."""
    entries = _list_entries(directory)
    has_own_file = any(
        matches_file_name(entry.name, name) if entry.is_file() else entry.name == name
        for entry in entries
        for name in file_names
    )
    return is_run_directory(directory) or (has_own_file and not any(map(_match_entry, entries)))


def list_students(directory: Path, has_row_per_run: bool) -> list[StudentFiles]:
    """Group the entries of `directory` by student. A platform's student is always one row."""
    students: dict[tuple[str, str], StudentFiles] = {}
    for entry in _list_entries(directory):
        if platform_match := _match_entry(entry):
            platform, match = platform_match
            default = StudentFiles(match["label"], match["id"], platform)
            student = students.setdefault((platform, match["id"]), default)
            student.entries.append((entry, match["file"] or "files"))
        elif entry.is_dir() or _is_archive(entry):
            name = entry.name if entry.is_dir() else entry.stem.removesuffix(".tar")
            runs = list_runs(entry) if has_row_per_run and entry.is_dir() else []
            for path in runs or [entry]:
                label = str(path.relative_to(directory)) if runs else name
                student = students.setdefault(("", label), StudentFiles(label, name))
                student.entries.append((path, path.name))
    return list(students.values())


def list_skipped_names(directory: Path) -> list[str]:
    """Return the entries of `directory` that `list_students` assigns to no student."""
    entries = _list_entries(directory)
    return [e.name for e in entries if not (e.is_dir() or _is_archive(e) or _match_entry(e))]


@contextlib.contextmanager
def open_submission(student: StudentFiles) -> Iterator[Submission]:
    """Yield the files as one directory. It is a temporary copy if they need to be unpacked."""
    path = student.entries[0][0]
    if (
        len(student.entries) == 1
        and path.is_dir()
        and not any(map(_is_archive, iter_visible_files(path)))
    ):
        yield Submission(student.label, student.id, path)
        return
    with tempfile.TemporaryDirectory(prefix="nnlab-") as name:
        message = ""
        try:
            _unpack_entries(student.entries, Path(name))
        except InputError as error:
            message = str(error).replace(f"{path.parent}/", "")
        except OSError as error:
            message = f"The files cannot be read: {error.strerror}."
        yield Submission(student.label, student.id, Path(name), message)


def _unpack_entries(entries: list[tuple[Path, str]], directory: Path) -> None:
    """Copy the regular files and extract the archives, but not the archives within those."""
    for entry, name in entries:
        for path in iter_visible_files(entry) if entry.is_dir() else [entry]:
            if path.is_symlink() or not path.is_file():
                continue
            output_path = directory / name.lstrip(".") / path.relative_to(entry)
            if _is_archive(path):
                output_path = output_path.with_suffix("")
                output_path.mkdir(parents=True, exist_ok=True)
                write_members(path, _ARCHIVE_FORMATS[path.suffix.lower()], output_path)
                byte_count = sum(file.stat().st_size for file in iter_visible_files(directory))
                check_limit(byte_count, MAX_FILE_BYTES, "uncompressed bytes", "Submit less.")
            else:
                check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes", "Submit less.")
                output_path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, output_path)


def _list_entries(directory: Path) -> list[Path]:
    return sorted(entry for entry in directory.iterdir() if not is_hidden(entry.name))


def _is_archive(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in _ARCHIVE_FORMATS and (suffix != ".gz" or path.stem.lower().endswith(".tar"))


def _match_entry(entry: Path) -> tuple[str, re.Match[str]] | None:
    """Return the platform that named `entry`, and the fields. Canvas creates no directories."""
    for platform, pattern in _ENTRY_PATTERNS.items():
        if (match := pattern.fullmatch(entry.name)) and (platform != "canvas" or entry.is_file()):
            return platform, match
    return None
