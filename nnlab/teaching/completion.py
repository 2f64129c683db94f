"""A student's progress: the completed lessons, and the first answer to each lesson's question."""

import contextlib
import tomllib
from collections.abc import Mapping

import tomli_w

from nnlab.errors import InputError
from nnlab.utils.paths import get_home_directory

_COMPLETION_FILE = "lessons-done.txt"
_ANSWERS_FILE = "answers.toml"


def read_completed_lessons() -> set[str]:
    """Return the names of the completed lessons, or none if the file is unreadable."""
    with contextlib.suppress(OSError):
        text = (get_home_directory() / _COMPLETION_FILE).read_text("utf-8", "replace")
        return set(text.splitlines())
    return set()


def mark_lesson_completed(name: str) -> None:
    """Record `name`. I/O errors are ignored, so that a full disk does not interrupt a lesson."""
    _append_text(_COMPLETION_FILE, f"{name}\n")


def parse_answers(content: bytes) -> dict[str, str]:
    """Return the choice for each lesson name, from the TOML that `format_answers` produces."""
    remedy = "`nnlab lesson --answers` prints the expected format."
    try:
        answers = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The answers are not valid UTF-8 TOML: {error}. {remedy}") from None
    for name, choice in answers.items():
        if not isinstance(choice, str):
            raise InputError(f"The answer for lesson {name[:40]!r} must be a string. {remedy}")
    return answers


def format_answers(answers: Mapping[str, str]) -> str:
    """Return one `lesson = "choice"` line of TOML for each answer."""
    return tomli_w.dumps(answers)


def read_answers() -> dict[str, str]:
    """Return the recorded choice for each lesson name. Raise InputError if the file is invalid."""
    path = get_home_directory() / _ANSWERS_FILE
    try:
        return parse_answers(path.read_bytes())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError:
        raise InputError(f'{path} must have `lesson = "choice"` lines. Fix or delete it.') from None


def record_answer(lesson_name: str, choice: str) -> None:
    """Record `choice`, unless the lesson already has an answer. I/O errors are ignored."""
    with contextlib.suppress(InputError):  # an invalid file is left unchanged
        if lesson_name not in (answers := read_answers()):
            # The leading newline ends a last line that an editor left unterminated.
            separator = "\n" if answers else ""
            _append_text(_ANSWERS_FILE, separator + format_answers({lesson_name: choice}))


def _append_text(file_name: str, text: str) -> None:
    path = get_home_directory() / file_name
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(text)
