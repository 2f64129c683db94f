"""Submissions and their grades. The field names of a grade are JSON keys."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Submission:
    """One student's files. `directory` may itself be a run, and its content is untrusted."""

    label: str  # the directory's or the student's name
    id: str  # what the learning platform matches
    directory: Path
    error: str = ""  # why the files are unusable, such as a damaged archive


@dataclass
class PartGrade:
    name: str
    max_points: float
    points: float = 0.0
    reason: str = ""  # one line on why points are missing
    feedback: list[str] = field(default_factory=list)  # lines of the student's feedback file


@dataclass
class RunResult:
    """What is known of a run. A run that fails has the fields that were set until then."""

    mark: str = "fail"
    score: float | None = None
    architecture: str = ""
    parameters: int | None = None
    weights_digest: bytes = b""
    flag: str = ""  # why the weights are suspect


@dataclass
class Grade:
    """The result for one submission. `mark` to `parameters` describe its first run part."""

    submission: str
    mark: str = "fail"
    score: float | None = None
    architecture: str = ""
    parameters: int | None = None
    reason: str = ""  # why points are missing
    identical_to: list[str] = field(default_factory=list)  # submissions with copied weights
    id: str = ""
    points: float = 0.0
    max_points: float = 0.0
    flags: list[str] = field(default_factory=list)  # for the teacher; they change no points
    parts: list[PartGrade] = field(default_factory=list)
