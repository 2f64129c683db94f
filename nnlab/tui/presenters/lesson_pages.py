"""Laying out a lesson as pages of styled lines."""

import inspect
import re
import textwrap
from collections.abc import Collection, Iterator
from enum import StrEnum
from itertools import batched
from string import ascii_lowercase
from typing import NamedTuple

from nnlab.rendering.canvas import measure_width
from nnlab.rendering.render import wrap_text
from nnlab.teaching.lesson import Question
from nnlab.tui.state import LessonState

_OPERATOR = r"[-=+−×·/*<>≤≥≈≠←→⊙±^]"
_SYMBOL = r"(?![aAI] )[^\W\d][₀-₉⁰¹²³]?"  # a one-letter variable
_TERM = r"(?:[^\s()]*\([^\s(),]{1,6}(?:, [^\s(),]{1,6})+\)\S*|\S+)"  # includes f(x, y)
_PRODUCT = rf"(?:{_SYMBOL} (?={_SYMBOL}\b))*{_TERM}"  # includes w x
_FORMULA_PATTERN = re.compile(rf"(?<!\S){_PRODUCT}(?: {_OPERATOR} {_PRODUCT})*")
_SPACE_PLACEHOLDER = "␣"
_FORMULA_INDENT = 2  # reduced if the pane is too narrow
_MIN_SPLIT_LINES = 2  # on each side of a page break inside a paragraph
_ACCENT_COLOR, _WARNING_COLOR = 0, 1  # indices for `TerminalStyle.get_color`


class Section(StrEnum):
    READ = "Read"
    PREDICT = "Predict"
    EXPLANATION = "Explanation"
    CHALLENGE = "Challenge"
    SUMMARY = "Summary"


class Line(NamedTuple):
    text: str
    bold_spans: tuple[tuple[int, int], ...] = ()  # (start, end) indices in `text`
    color_index: int | None = None  # None for plain text


type Paragraph = list[Line]


class TextPage(NamedTuple):
    section: Section
    lines: list[Line]


def get_choices(question: Question) -> dict[str, str]:
    """Return the choices by the letter that selects them."""
    return dict(zip(ascii_lowercase, question.choices, strict=False))


def build_pages(lesson: LessonState, width: int, height: int) -> list[TextPage]:
    """Start each section on a new page, and avoid splitting a paragraph that fits on one."""
    pages = []
    for section, paragraphs in _build_sections(lesson, width):
        # Feedback starts directly below the choices, even if it must continue on the next page.
        is_continuous = section == Section.PREDICT and lesson.is_answered
        page_lines = _paginate_paragraphs(
            _attach_formulas(paragraphs, height), height, is_continuous
        )
        pages += [TextPage(section, lines) for lines in page_lines]
    return pages


def _attach_formulas(paragraphs: list[Paragraph], height: int) -> list[Paragraph]:
    """Merge a paragraph that ends in a colon with the next one, if both fit in `height` lines."""
    merged: list[Paragraph] = []
    for lines in paragraphs:
        if merged and merged[-1][-1].text.endswith(":") and len(merged[-1] + lines) < height:
            merged[-1] = [*merged[-1], Line(""), *lines]
        else:
            merged.append(lines)
    return merged


def _paginate_paragraphs(
    paragraphs: list[Paragraph], height: int, is_continuous: bool
) -> list[list[Line]]:
    """Return the lines of each page. `is_continuous` allows a page break in any paragraph."""
    pages: list[list[Line]] = []
    for lines in paragraphs:
        free_count = height - len(pages[-1]) - 1 if pages else 0
        if len(lines) <= free_count:
            head_count = len(lines)
        elif is_continuous or len(lines) > height:
            head_count = min(free_count, len(lines) - _MIN_SPLIT_LINES)
            head_count = head_count if head_count >= _MIN_SPLIT_LINES else 0
        else:
            head_count = 0
        if head_count:
            pages[-1] += [Line(""), *lines[:head_count]]
        pages += map(list, batched(lines[head_count:], height, strict=False))
    return pages


def _build_sections(lesson: LessonState, width: int) -> Iterator[tuple[Section, list[Paragraph]]]:
    definition, terms = lesson.definition, lesson.definition.terms
    yield Section.READ, _format_text(definition.text, width, terms)
    yield Section.PREDICT, _format_question(definition.question, lesson.choice, width)
    if lesson.is_answered:
        yield Section.EXPLANATION, _format_text(definition.explanation, width, terms)
    summary = _format_text(definition.summary, width, terms) if lesson.is_answered else []
    if lesson.is_answered and definition.pytorch:
        summary.append(_format_pytorch_names(definition.pytorch, width))
    status = _format_status(lesson, width, has_summary=bool(summary))
    yield Section.CHALLENGE, [*_format_text(definition.challenge.text, width), status]
    if summary:
        yield Section.SUMMARY, summary


def _format_pytorch_names(names: str, width: int) -> Paragraph:
    """Wrap `names` below a label. A name that is wider than `width` breaks after a dot."""

    def split_name(match: re.Match[str]) -> str:
        head, dot, tail = match.group().rpartition(".")
        return f"{head}{dot} {tail}" if len(match.group()) > width else match.group()

    text = re.sub(r"[\w.]+\w,?", split_name, _join_lines(names))
    return [Line("In PyTorch:", color_index=_ACCENT_COLOR), *map(Line, wrap_text(text, width))]


def _format_status(lesson: LessonState, width: int, has_summary: bool) -> Paragraph:
    if lesson.is_completed:
        target = "summary" if has_summary else "next lesson"
        text = f"✓ Met: lesson completed. Press enter for the {target}."
    else:
        text = "✓ Met." if lesson.is_challenge_met else "Not met yet."
    if not lesson.is_answered:
        text += " The lesson also requires an answer: press enter for its question."
    color_index = _ACCENT_COLOR if lesson.is_challenge_met else None
    return [Line(line, color_index=color_index) for line in wrap_text(text, width)]


def _format_question(question: Question, selected: str | None, width: int) -> list[Paragraph]:
    """Return the question and its choices. After an answer, mark them and append the reasons."""
    marks: dict[str, tuple[str, int | None]] = {}
    if selected is not None:
        marks = {selected: ("✗", _WARNING_COLOR), question.answer: ("✓", _ACCENT_COLOR)}
    choice_lines = []
    for letter, choice in get_choices(question).items():
        mark, color_index = marks.get(choice, (")", None))
        for index, line in enumerate(wrap_paragraph(_join_lines(choice), width - 3)):
            prefix = "   " if index else f"{letter}{mark} "
            choice_lines.append(Line(prefix + line, color_index=color_index))
    if selected is None:
        texts = ["Press a letter to answer."]
    elif selected == question.answer:
        texts = [f"✓ Yes. {_join_lines(question.why)}"]
    else:
        texts = [f"✗ No. {_join_lines(question.feedback.get(selected, ''))}", question.why]
    # One paragraph, because at 80×24 a blank line often moves `why` to the next page.
    feedback = [line for text in texts for lines in _format_text(text, width) for line in lines]
    return [*_format_text(question.text, width), choice_lines, feedback]


def _format_text(text: str, width: int, terms: Collection[str] = ()) -> list[Paragraph]:
    """Wrap each paragraph of `text`. An indented paragraph is a formula, and keeps its lines."""
    # In a string that starts directly after its quotes, the first line lacks the common indent.
    is_docstring_style = re.match(r".+\n +\S", text) or re.search(r"\n +\Z", text)
    text = inspect.cleandoc(text) if is_docstring_style else textwrap.dedent(text)
    paragraphs = []
    for paragraph in filter(str.strip, re.split(r"\n(?:[ \t]*\n)+", text.strip("\n"))):
        if all(line[:1].isspace() for line in paragraph.splitlines()):
            paragraphs.append(_format_formula(textwrap.dedent(paragraph).rstrip(), width))
        else:
            paragraphs.append(_mark_terms(wrap_paragraph(_join_lines(paragraph), width), terms))
    return paragraphs


def _format_formula(formula: str, width: int) -> Paragraph:
    lines = wrap_text(formula, width)
    indent = " " * min(_FORMULA_INDENT, width - max(map(measure_width, lines)))
    return [Line(indent + line, color_index=_ACCENT_COLOR) for line in lines]


def _mark_terms(lines: list[str], terms: Collection[str]) -> Paragraph:
    """Find each term and its plural, also across a line break."""
    names = sorted(terms, key=len, reverse=True)
    alternatives = "|".join(r"\s+".join(map(re.escape, name.split())) for name in names)
    pattern = rf"(?<!\w)(?:{alternatives})(?:e?s)?(?!\w)"
    matches = re.finditer(pattern, "\n".join(lines), re.IGNORECASE) if terms else ()
    spans = [match.span() for match in matches]
    paragraph, offset = [], 0
    for line in lines:
        clipped = ((max(start - offset, 0), min(end - offset, len(line))) for start, end in spans)
        paragraph.append(Line(line, tuple((start, end) for start, end in clipped if start < end)))
        offset += len(line) + 1
    return paragraph


def wrap_paragraph(text: str, width: int) -> list[str]:
    """Wrap `text`, breaking a formula only if it is wider than `width`."""

    def protect_spaces(match: re.Match[str]) -> str:
        formula = match.group()
        return (
            formula if measure_width(formula) > width else formula.replace(" ", _SPACE_PLACEHOLDER)
        )

    lines = wrap_text(_FORMULA_PATTERN.sub(protect_spaces, text), width)
    return [line.replace(_SPACE_PLACEHOLDER, " ") for line in lines]


def _join_lines(text: str) -> str:
    return " ".join(text.split())
