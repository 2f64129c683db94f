import pkgutil
import re
import unicodedata
from collections import Counter

import pytest

from nnlab import Desk
from nnlab.lessons import backprop
from nnlab.plugin_host.discovery import BUILTIN_LESSONS
from nnlab.rendering.render import render_figure
from nnlab.rendering.style import TerminalStyle
from nnlab.views.catalog import list_supported_views
from tests.support.components import PLUGINS

FALLBACK_OPTIONS = {"architecture": "perceptron", "data": "and"}


def train_desk(lesson, knobs):
    return Desk.trained(lesson.experiment(knobs) if lesson.experiment else FALLBACK_OPTIONS, knobs)


@pytest.mark.parametrize("name", BUILTIN_LESSONS)
def test_lesson_checks_pass_offline(cli, name):
    checks = cli.run_json("lesson --check", name)["checks"]
    assert checks
    for check in checks:
        assert check["name"].startswith(name)
        assert "computed" in check["detail"]


def test_digits_lesson_uses_full_mnist_when_cached(shared, cli):
    assert "mnist-5k" not in cli("lesson digits --check").stdout


@pytest.mark.parametrize("name", BUILTIN_LESSONS)
def test_solution_meets_challenge_and_views_render(name):
    lesson = PLUGINS.get_lesson(name)
    assert lesson.question.answer in lesson.question.choices
    solution = lesson.initial_knobs | lesson.challenge.solution
    assert all(solution[knob.name] in knob.values for knob in lesson.knobs)

    assert not lesson.challenge.met(train_desk(lesson, lesson.initial_knobs))
    desk = train_desk(lesson, solution)
    assert lesson.challenge.met(desk)

    view_names = {"loss", "metric"}.union(*list_supported_views(desk.experiment).values())
    for view in lesson.views:
        if isinstance(view, str):
            assert view in view_names
        else:
            assert str(render_figure(view(desk), 40, 18, TerminalStyle())).strip()


@pytest.fixture(params=BUILTIN_LESSONS)
def lesson(request):
    return PLUGINS.get_lesson(request.param)


def test_lesson_has_every_field(lesson):
    fields = "title", "unit", "text", "explanation", "summary", "pytorch"
    assert [field for field in fields if not getattr(lesson, field).strip()] == []
    assert lesson.terms


def test_feedback_covers_exactly_the_wrong_choices(lesson):
    question = lesson.question
    assert 2 <= len(set(question.choices)) == len(question.choices) <= 4
    assert set(question.feedback) == set(question.choices) - {question.answer}
    assert all(question.feedback.values())


def test_formulas_fit_the_text_pane(lesson):
    for paragraph in f"{lesson.text}\n\n{lesson.explanation}".split("\n\n"):
        lines = paragraph.strip("\n").splitlines()
        if any(line.startswith(" ") for line in lines):
            assert all(line.startswith("    ") for line in lines), paragraph
            assert max(map(len, lines)) <= 4 + 32, paragraph


def test_text_has_no_combining_characters(lesson):
    # The canvas holds one code point in each cell, so it drops a combining accent.
    text = f"{lesson.text}{lesson.question}{lesson.explanation}{lesson.summary}{lesson.terms}"
    assert [character for character in text if unicodedata.combining(character)] == []


def test_terms_are_defined_and_occur_in_their_lesson(lesson):
    prose = " ".join(f"{lesson.text} {lesson.explanation}".split()).casefold()
    assert [term for term in lesson.terms if term.casefold() not in prose] == []
    assert all(lesson.terms.values())


def test_each_term_belongs_to_one_lesson():
    lessons = map(PLUGINS.get_lesson, BUILTIN_LESSONS)
    counts = Counter(term.casefold() for lesson in lessons for term in lesson.terms)
    assert [term for term, count in counts.items() if count > 1] == []


def test_pytorch_names_resolve(lesson):
    pytest.importorskip("torch", reason="PyTorch is in the extra `dev`")
    names = re.findall(r"\btorch(?:\.\w+)+", lesson.pytorch)
    assert names
    for name in names:
        assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("row", range(1, 5))
def test_backprop_table_and_trace_show_the_same_example(row):
    desk = Desk.from_options(backprop.OPTIONS, {"row": row, "h": 1e-5})
    table, trace = (view(desk) for view in backprop.LESSON.views)
    # The last parameter is the output bias, whose gradient is the output's δ.
    delta = re.search(r"∂L/∂z\s[^:]*?=\s[^=]*=\s(\S+)", trace.text)[1]
    assert float(table.rows[-1][1]) == pytest.approx(float(delta), rel=1e-3)
    assert f"row {row}" in table.title
    assert f"row {row}" in trace.title
