"""Extraction of an archive into a temporary directory, within the size and count limits.

Only regular files are written, each to a validated relative path. The limits apply to the bytes
that are written, because a header can declare any size.
"""

import contextlib
import re
import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple, cast

from nnlab.data.readers import formats
from nnlab.data.readers.formats import FileFormat
from nnlab.data.readers.image_layout import list_files
from nnlab.errors import InputError, format_names
from nnlab.limits import MAX_ARCHIVE_ENTRIES, MAX_FILE_BYTES, check_limit
from nnlab.utils.progress import report_progress

BLOCK_BYTES = 2**20
MAX_HEADER_BYTES = 2**20  # of one tar member; `tarfile` reads an extended header into memory
MAX_PATH_DEPTH = 32
_EXTRACT_HINT = "Extract it, and pass the file or directory in it."
_DOCUMENTATION_NAME = re.compile(
    r"(readme|licen[cs]e|copying|citation|index$|thumbs\.db).*|.*\.(md|rst|names|pdf|html?|docx?)",
    re.IGNORECASE,
)


class _Member(NamedTuple):
    name: str
    size: int  # as declared
    stream: IO[bytes] | None  # None for a directory


class _BoundedStream:
    """A tar file's decompressed stream, which raises an error past the offset `limit`."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.offset, self.limit = stream, 0, MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        self.offset += len(data)
        if self.offset > self.limit:
            raise tarfile.ReadError("oversized header")
        return data


@contextlib.contextmanager
def extract_archive(path: Path, file_format: FileFormat) -> Iterator[Path]:
    """Yield the only data file of the archive, or else its directory, and then delete them."""
    with tempfile.TemporaryDirectory(prefix="nnlab-") as directory:
        try:
            write_members(path, file_format, Path(directory))
            yield _select_content(path, Path(directory))
        except InputError as error:  # report ARCHIVE/MEMBER, because the copy no longer exists
            raise InputError(str(error).replace(directory, str(path))) from None


def write_members(path: Path, file_format: FileFormat, directory: Path) -> None:
    """Extract every member of the archive `path` into `directory`."""
    iter_members = {FileFormat.ZIP: _iter_zip_members, FileFormat.TAR: _iter_tar_members}.get(
        file_format, _iter_compressed_member
    )
    byte_count, hint = 0, f"Use a subset of {path.name}."
    directories = {directory}
    try:
        with contextlib.ExitStack() as stack:
            for count, member in enumerate(iter_members(path, stack), 1):
                report_progress(f"Extracting {path.name}")
                check_limit(count, MAX_ARCHIVE_ENTRIES, "archive entries", hint)
                check_limit(byte_count + member.size, MAX_FILE_BYTES, "uncompressed bytes", hint)
                output_path = directory.joinpath(*_split_member_name(path, member.name))
                if member.stream is None:
                    continue
                if output_path.parent not in directories:
                    directories.update(output_path.parents)
                    check_limit(len(directories), MAX_ARCHIVE_ENTRIES, "directories", hint)
                    output_path.parent.mkdir(parents=True, exist_ok=True)
                with member.stream, output_path.open("xb") as file:
                    while block := member.stream.read(BLOCK_BYTES):
                        byte_count += len(block)
                        check_limit(byte_count, MAX_FILE_BYTES, "uncompressed bytes", hint)
                        file.write(block)
    except InputError:
        raise
    except FileExistsError, NotADirectoryError:
        raise InputError(f"{path} has two entries with one name. {_EXTRACT_HINT}") from None
    except tarfile.TarError, zipfile.BadZipFile, ValueError, NotImplementedError:
        raise InputError(f"{path} is a truncated or corrupt archive. Copy it again.") from None
    except OSError as error:
        raise InputError(
            f"Cannot extract {path} into {directory.parent}: {error.strerror or error}. "
            "Check the archive, or set TMPDIR to a directory with free space."
        ) from None


def _split_member_name(path: Path, name: str) -> tuple[str, ...]:
    member_path = PureWindowsPath(name)  # accepts both separators, and recognizes a drive
    if member_path.anchor or ".." in member_path.parts:
        raise InputError(
            f"{path} has the entry {name!r}, which is outside the archive's directory. "
            "Create the archive with relative paths."
        )
    check_limit(len(member_path.parts), MAX_PATH_DEPTH, "nested directories", _EXTRACT_HINT)
    return member_path.parts


def _make_link_error(path: Path, name: str) -> InputError:
    return InputError(
        f"{path} has the entry {name!r}, which is a link or a special file. "
        "Create the archive with regular files only."
    )


def _iter_zip_members(path: Path, stack: contextlib.ExitStack) -> Iterator[_Member]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    members, hint = archive.infolist(), f"Use a subset of {path.name}."
    check_limit(len(members), MAX_ARCHIVE_ENTRIES, "archive entries", hint)
    check_limit(sum(m.file_size for m in members), MAX_FILE_BYTES, "uncompressed bytes", hint)
    for member in members:
        if stat.S_ISLNK(member.external_attr >> 16):
            raise _make_link_error(path, member.filename)
        if member.flag_bits & 1:
            raise InputError(f"{path} is encrypted. {_EXTRACT_HINT}")
        # `zipfile` decompresses a block of any other method without a bound on its output.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{path} uses a compression other than Deflate. {_EXTRACT_HINT}")
        is_directory = member.filename.endswith(("/", "\\"))
        yield _Member(
            member.filename, member.file_size, None if is_directory else archive.open(member)
        )


def _iter_tar_members(path: Path, stack: contextlib.ExitStack) -> Iterator[_Member]:
    stream = _BoundedStream(stack.enter_context(formats.open_decompressed(path)))
    with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r|") as archive:
        for member in archive:
            if not (member.isfile() or member.isdir()):
                raise _make_link_error(path, member.name)
            stream.limit = member.offset_data + member.size + MAX_HEADER_BYTES
            yield _Member(member.name, member.size, archive.extractfile(member))
    stream.stream.read(MAX_HEADER_BYTES)  # the decompressor verifies its checksum at the end


def _iter_compressed_member(path: Path, stack: contextlib.ExitStack) -> Iterator[_Member]:
    has_compression_suffix = path.suffix.lower() in (".bz2", ".xz", ".zst", ".gz")
    name = path.stem if has_compression_suffix else path.name
    yield _Member(name, 0, formats.open_decompressed(path))


def _select_content(path: Path, directory: Path) -> Path:
    """Return the one data file in `directory`, or the directory of its images or IDX files."""
    files = [Path(file) for file in list_files(directory)]
    files = [file for file in files if not _DOCUMENTATION_NAME.fullmatch(file.name)] or files
    if sum(file.suffix.lower() in formats.IMAGE_SUFFIXES for file in files) > 1:
        return directory
    if len(files) == 4 and all("ubyte" in file.name for file in files):
        return directory / files[0].parent
    suffixes = (*formats.TABLE_SUFFIXES, *formats.FORMATS_BY_SUFFIX, ".npz")
    files = [file for file in files if formats.get_suffix(file) in suffixes] or files
    if not files:
        raise InputError(f"{path} is an empty archive. Pass a file that contains data.")
    if len(files) > 1:
        raise InputError(
            f"{path} has several data files: {format_names(map(str, files), 4)}. "
            "Extract it, and pass one of them."
        )
    if formats.detect_format(directory / files[0]) in formats.ARCHIVE_FORMATS:
        raise InputError(f"{path} contains another archive, {files[0]}. {_EXTRACT_HINT}")
    return directory / files[0]
