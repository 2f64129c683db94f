import inspect
import math
from dataclasses import replace

import numpy as np
import pytest

from nnlab import Challenge, Check, Desk, InputError, Knob, Lesson, Question
from nnlab.plugin_host.discovery import BUILTIN_LESSONS
from nnlab.teaching.completion import parse_answers, record_answer
from tests.support.components import COMPONENTS
from tests.support.files import write_file
from tests.support.sample_lesson import write_lesson_plugin

OPTIONS = {"data": "xor", "hidden": 2, "epochs": 2}
KNOB = Knob("width", [1, 2], 2)
QUESTION = Question("?", ["a", "b"], "a", "")
CHALLENGE = Challenge("", bool, {"width": 1})
LESSON = Lesson("sample", "Sample", "Text", [KNOB], QUESTION, CHALLENGE)
FAILING_LESSON_PLUGIN = """
from nnlab import *
@hookimpl
def nnlab_lessons():
    parts = "Sums", "Text", [], Question("?", ["a"], "a", ""), Challenge("", bool, {})
    return [Lesson("sums", *parts, checks=lambda: [Check.near("two and two", 2 + 2, 5)])]
"""


@pytest.mark.parametrize("cls", [Challenge, Check, Desk, Knob, Lesson, Question])
def test_docstring_describes_each_constructor_argument(cls):
    names = inspect.signature(cls).parameters
    assert names
    for name in names:
        assert f"    {name}: " in cls.__doc__


@pytest.mark.parametrize(
    ("instance", "argument", "value"),
    [
        (KNOB, "name", 1),
        (KNOB, "values", []),
        (KNOB, "values", 5),
        (KNOB, "start", 3),
        (QUESTION, "choices", "ab"),
        (QUESTION, "answer", "c"),
        (QUESTION, "feedback", ["b"]),
        (QUESTION, "feedback", {"a": "The correct choice."}),
        (QUESTION, "feedback", {"c": "An unknown choice."}),
        (QUESTION, "feedback", {"b": 1}),
        (LESSON, "unit", 1),
        (LESSON, "explanation", ["Text"]),
        (LESSON, "summary", None),
        (LESSON, "pytorch", ["torch.nn.Linear"]),
        (LESSON, "terms", ["bias"]),
        (LESSON, "terms", {" ": "A blank term."}),
        (CHALLENGE, "met", True),
        (CHALLENGE, "solution", [1]),
        (LESSON, "text", ["Text"]),
        (LESSON, "knobs", KNOB),
        (LESSON, "knobs", [KNOB, KNOB]),
        (LESSON, "question", CHALLENGE),
        (LESSON, "challenge", QUESTION),
        (LESSON, "experiment", OPTIONS),
        (LESSON, "views", "loss"),
        (LESSON, "views", [3]),
        (LESSON, "checks", []),
    ],
)
def test_invalid_argument_is_named_in_error(instance, argument, value):
    with pytest.raises(InputError, match=f"{type(instance).__name__}.{argument} must be"):
        replace(instance, **{argument: value})


def test_solution_with_unknown_knob_is_rejected():
    with pytest.raises(InputError, match=r"'widht'.*'width'"):
        replace(LESSON, challenge=Challenge("", bool, {"widht": 1}))


def test_initial_knobs_use_start_or_first_value():
    lesson = replace(LESSON, knobs=[KNOB, Knob("bias", np.arange(3, 6)), Knob("x", [-1, 0], 0)])
    assert lesson.initial_knobs == {"width": 2, "bias": 3, "x": 0}


def test_desk_has_no_score_until_trained(home):
    untrained = Desk.from_options(OPTIONS)
    assert not untrained.finished
    assert untrained.history == []
    assert math.isnan(untrained.score("loss"))

    trained = Desk.trained(OPTIONS)
    assert trained.finished
    assert len(trained.history) == 2
    assert trained.score("loss") > 0
    assert not np.array_equal(trained.network.values, untrained.network.values)
    assert not (home / "runs").exists()


def test_desk_rejects_unknown_names_and_invalid_session():
    desk = Desk.from_options(OPTIONS, {"width": 2})
    assert desk["width"] == 2
    with pytest.raises(InputError, match=r"knob.*'width'"):
        desk["widht"]
    with pytest.raises(InputError, match=r"metric.*'accuracy'"):
        desk.score("acuracy")
    with pytest.raises(InputError, match=r"split.*'validation'"):
        desk.score("loss", "valid")
    with pytest.raises(InputError, match=r"Desk\.session must be"):
        Desk({}, OPTIONS)


def test_exception_in_checks_becomes_failed_check():
    def run_checks():
        yield Check("first", True)
        raise RuntimeError("broken")

    passed, failed = replace(LESSON, checks=run_checks).run_checks(COMPONENTS)
    assert passed == Check("sample: first", True)
    assert not failed.ok
    assert "RuntimeError: broken (test_lesson.py" in failed.detail


def test_plugin_lesson_is_listed_last_and_failed_check_exits_with_1(cli):
    write_file("sums.py", FAILING_LESSON_PLUGIN)
    stdout = cli("--plugin sums.py lesson sums --check", code=1).stdout
    assert "sums: two and two: computed 4, expected 5" in stdout
    names = [lesson["name"] for lesson in cli.run_json("--plugin sums.py lesson")]
    assert names == [*BUILTIN_LESSONS, "sums"]


def test_lessons_are_listed_under_their_unit(cli):
    command = f"--plugin {write_lesson_plugin()} lesson"
    heading, row = cli(command).stdout.splitlines()[-2:]
    assert (heading, row.split()) == ("Arithmetic", ["doubling", "Doubling"])
    assert cli.run_json(command)[-1]["unit"] == "Arithmetic"


def test_glossary_searches_terms_and_then_definitions(cli):
    command = f"--plugin {write_lesson_plugin()} lesson --glossary"
    expected = {
        "term": "doubling factor",
        "definition": "The multiplicand 2.",
        "lesson": "doubling",
    }
    entries = cli.run_json(command)
    assert expected in entries
    assert entries == sorted(entries, key=lambda entry: entry["term"].casefold())
    assert cli.run_json(f"{command} DOUBLING") == [expected]
    stdout = cli(f"{command} multiplicand").stdout
    assert stdout == "doubling factor (lesson doubling)\n  The multiplicand 2.\n"
    assert "'doubling factor'" in cli.assert_usage_error(f"{command} dubling-factor")
    assert "only one" in cli.assert_usage_error(f"{command} --answers")


def test_printed_answers_keep_their_text_in_ascii_mode(cli, monkeypatch):
    monkeypatch.setenv("NNLAB_ASCII", "1")
    record_answer("nand", "σ ≥ 0.5")
    assert parse_answers(cli("lesson --answers").stdout.encode()) == {"nand": "σ ≥ 0.5"}
