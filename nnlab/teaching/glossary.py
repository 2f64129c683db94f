"""The glossary, which is built from the `terms` of the lessons."""

from collections.abc import Iterable
from typing import NamedTuple

from nnlab.errors import InputError, make_unknown_name_error
from nnlab.teaching.lesson import Lesson


class GlossaryEntry(NamedTuple):
    term: str
    definition: str
    lesson: str  # the name of the lesson that introduces the term


def build_glossary(lessons: Iterable[Lesson]) -> list[GlossaryEntry]:
    """Return the entries in alphabetical order. The first lesson to define a term provides it."""
    entries: dict[str, GlossaryEntry] = {}
    for lesson in lessons:
        for term, definition in lesson.terms.items():
            entry = GlossaryEntry(term, " ".join(definition.split()), lesson.name)
            entries.setdefault(term.casefold(), entry)
    return [entries[key] for key in sorted(entries)]


def search_glossary(entries: list[GlossaryEntry], query: str) -> list[GlossaryEntry]:
    """Return the entries whose term contains `query`, or else those whose definition does."""
    key = query.casefold()
    matches = [entry for entry in entries if key in entry.term.casefold()]
    matches = matches or [entry for entry in entries if key in entry.definition.casefold()]
    if not entries:
        raise InputError("The glossary is empty, because no lesson has `terms`.")
    if not matches:
        raise make_unknown_name_error("term", query, [entry.term for entry in entries])
    return sorted(matches, key=lambda entry: entry.term.casefold() != key)
