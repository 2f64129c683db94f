"""The output of grading: a CSV for a learning platform, a detailed one, and feedback files."""

import hashlib
import io
import re
from collections.abc import Sequence
from pathlib import Path

from nnlab.errors import InputError
from nnlab.teaching.grades import Grade
from nnlab.utils.csv_writer import write_rows
from nnlab.utils.files import is_device, open_output_file
from nnlab.utils.formatting import escape_control_characters

Rows = list[list[object]]
_CHECKSUM_FILE = ".checksums"  # in the feedback directory: the SHA-256 of each file written
_DETAIL_FIELDS = "submission", "mark", "score", "architecture", "parameters", "reason"


def build_detail_rows(grades: Sequence[Grade]) -> Rows:
    part_names = [part.name for part in max((grade.parts for grade in grades), key=len)]
    header = [*_DETAIL_FIELDS, "identical_to", "id", "points", "max_points", "flags"]
    rows: Rows = [[*header, *(f"points:{name}" for name in part_names)]]
    for grade in grades:
        points = {part.name: part.points for part in grade.parts}
        row = [getattr(grade, name) for name in _DETAIL_FIELDS]
        row += "; ".join(grade.identical_to), grade.id, grade.points, grade.max_points
        rows.append([*row, " ".join(grade.flags), *(points.get(name, 0) for name in part_names)])
    return rows


def build_canvas_rows(title: str, grades: Sequence[Grade], has_canvas_ids: bool) -> Rows:
    """Canvas matches a row by `ID`, then by the SIS ids. Each later column is an assignment."""
    rows: Rows = [["Student", "ID", "SIS User ID", "SIS Login ID", "Section", title]]
    for grade in grades:
        ids = [grade.id, "", ""] if has_canvas_ids else ["", grade.id, grade.id]
        rows.append([grade.submission, *ids, "", round(grade.points, 2)])
    return rows


def build_moodle_rows(grades: Sequence[Grade]) -> Rows:
    """The columns of an offline grading worksheet, under their English names."""
    rows: Rows = [["Identifier", "Full name", "Grade", "Last modified (grade)"]]
    return rows + [[f"Participant {g.id}", g.submission, round(g.points, 2), "-"] for g in grades]


def format_feedback(title: str, grade: Grade) -> str:
    """Return what the student reads. It omits the flags, which can name other students."""
    lines = [title, f"{grade.submission}: {grade.points:g} of {grade.max_points:g} points"]
    if grade.reason and not any(part.reason for part in grade.parts):
        lines.append(grade.reason)
    for part in grade.parts:
        lines += "", f"{part.name}: {part.points:g} of {part.max_points:g}"
        details = [part.reason] if part.reason not in ("", *part.feedback) else []
        lines += (f"  {line}" for text in details + part.feedback for line in text.splitlines())
    return "\n".join(map(escape_control_characters, lines))


class Gradebook:
    """The files of one grading. It replaces only files that it wrote, and that nobody edited."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.details_path = path.with_name(f"{path.stem}-details.csv")
        self.feedback_directory = path.with_name(f"{path.stem}-feedback")

    def list_existing_files(self) -> list[Path]:
        if is_device(self.path):
            return []
        feedback_paths = sorted(self.feedback_directory.glob("[!.]*.txt"))
        return [path for path in (self.path, self.details_path, *feedback_paths) if path.is_file()]

    def validate_existing_files(self) -> None:
        """Raise `InputError` if writing would replace someone's work."""
        checksum_path = self.feedback_directory / _CHECKSUM_FILE
        checksums = checksum_path.read_bytes().split() if checksum_path.is_file() else []
        for path in self.list_existing_files():
            if _compute_checksum(path.read_bytes()).encode() not in checksums:
                raise InputError(
                    f"{path} was edited, or nnlab did not write it. Choose another path with --out."
                )

    def write_files(self, title: str, grades: Sequence[Grade], import_rows: Rows | None) -> None:
        """Without `import_rows`, `path` gets the details, and there is no second CSV."""
        details = _format_csv(build_detail_rows(grades))
        contents = {self.path: details}
        if import_rows:
            contents = {self.path: _format_csv(import_rows), self.details_path: details}
        if is_device(self.path):  # such as /dev/stdout, which has no siblings
            with open_output_file(self.path) as stream:
                stream.write(contents[self.path])
            return
        for grade in grades:
            contents[self._find_feedback_path(grade, contents)] = (
                format_feedback(title, grade) + "\n"
            )
        self.validate_existing_files()
        try:
            self.feedback_directory.mkdir(exist_ok=True)
        except OSError as error:
            message = f"Cannot create {self.feedback_directory}: {error.strerror}."
            raise InputError(f"{message} Choose another path with --out.") from None
        stale_paths = set(self.list_existing_files()) - contents.keys()
        encoded = {path: text.encode(errors="replace") for path, text in contents.items()}
        with (self.feedback_directory / _CHECKSUM_FILE).open("a", encoding="ascii") as file:
            file.writelines(f"{_compute_checksum(content)}\n" for content in encoded.values())
        for path, content in encoded.items():
            with open_output_file(path, binary=True) as output_file:
                output_file.write(content)
        for path in stale_paths:
            path.unlink()

    def _find_feedback_path(self, grade: Grade, used_paths: dict[Path, str]) -> Path:
        stem = re.sub(r"[^\w@-]+", "_", grade.id)[:50]
        path, number = self.feedback_directory / f"{stem}.txt", 1
        while path in used_paths:
            number += 1
            path = self.feedback_directory / f"{stem}-{number}.txt"
        return path


def _format_csv(rows: Rows) -> str:
    stream = io.StringIO()
    write_rows(stream, rows)
    return stream.getvalue()


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
