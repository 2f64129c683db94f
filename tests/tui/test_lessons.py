"""Lessons in the lab."""

from dataclasses import replace
from pathlib import Path

import pytest

from nnlab import Challenge, Lesson, Question
from nnlab.teaching import completion
from nnlab.tui.presenters.lesson_pages import build_pages
from nnlab.tui.state import LessonState
from tests.support.components import PLUGINS
from tests.support.sample_lesson import LESSON, write_lesson_plugin
from tests.tui.driver import run_app_test

pytestmark = pytest.mark.usefixtures("processes")


def test_completion_requires_answer_and_challenge():
    async def run_scenario(lab):
        await lab.press_keys("l")
        await lab.wait_until("Lessons: 0 of")
        await lab.press_keys("up")
        await lab.wait_until("Arithmetic")
        await lab.submit_text("doubling")
        await lab.wait_until("Read 1/3")
        await lab.press_keys("enter", "enter", "right")
        await lab.wait_until("Answer the question to complete")
        assert completion.read_completed_lessons() == set()

        await lab.press_keys("enter")
        await lab.wait_until("Predict 2/3")
        await lab.press_keys("tab", "a")  # the figure's pane forwards the keys that it does not use
        await lab.wait_until("✗ No. That is x.")
        for expected in "What is y at 2?", "a✗ two", "b✓ four", "Add x to x.":
            assert expected in lab.text
        assert completion.read_completed_lessons() == {"doubling"}
        await lab.press_keys("b")
        await lab.wait_until("✓ Yes. Add x to x.")
        assert completion.read_answers() == {"doubling": "two"}
        for expected in "The slope is constant.", "✓ Met", "torch.mul", "Lessons: 1 of":
            await lab.press_keys("enter")
            await lab.wait_until(expected)

    run_app_test(run_scenario, plugin_file=Path(write_lesson_plugin()))


def test_glossary_opens_lesson_that_answer_and_challenge_complete():
    async def run_scenario(lab):
        await lab.press_keys("G", *"multiplicand")
        await lab.wait_until("doubling factor: The multiplicand 2.")
        await lab.press_keys("x")
        await lab.wait_until("No term or definition matches.")
        await lab.press_keys("backspace", "enter")
        await lab.wait_until("Read 1/3")
        strips = lab.app.screen._compositor.render_strips()
        bold_texts = [part.text for strip in strips for part in strip if part.style.bold]
        assert "doubling" in bold_texts and not any("Multiply" in text for text in bold_texts)
        await lab.press_keys("enter", "b")
        await lab.wait_until("✓ Yes")
        await lab.press_keys("enter", "enter", "enter")
        await lab.wait_until("enter challenge")
        await lab.press_keys("enter")
        await lab.wait_until("Not met yet.")
        assert completion.read_completed_lessons() == set() and "✓ Doubling" not in lab.text
        await lab.press_keys("right")
        await lab.wait_until("✓ Doubling")
        assert completion.read_completed_lessons() == {"doubling"}

    run_app_test(run_scenario, plugin_file=Path(write_lesson_plugin()))


def test_new_seed_keeps_the_lesson_open_until_a_knob_restores_its_seed():
    async def run_scenario(lab):
        state = lab.app.screen.state
        await lab.press_keys("l")
        await lab.wait_until("Lessons: 0 of")
        await lab.submit_text("doubling")
        await lab.wait_until("Read 1/3")
        await lab.press_keys("R")
        await lab.wait_until(lambda: state.user_options.get("seed") == 1)
        assert "Read 1/3" in lab.text
        await lab.press_keys("enter", "enter", "right")
        await lab.wait_until(lambda: "seed" not in state.user_options)

    run_app_test(run_scenario, plugin_file=Path(write_lesson_plugin()))


def test_formula_keeps_its_lines_and_term_is_bold_across_line_break():
    lines = build_pages(LessonState(LESSON, {}), 28, 14)[0].lines
    expected = ["Multiply x by the doubling", "factor:", "", "  y = 2 x", "    = x + x"]
    assert [line.text for line in lines] == expected
    bold_texts = [line.text[start:end] for line in lines for start, end in line.bold_spans]
    assert bold_texts == ["doubling", "factor"]


def test_lesson_without_optional_fields_has_three_sections_and_no_formula():
    question = Question("?", ["a", "b"], "a", "Reason.")
    text = "One\n    two.\n\n    Three\n    four."
    lesson = Lesson("old", "Old", text, [], question, Challenge("Goal.", bool, {}))
    pages = build_pages(LessonState(lesson, {}, choice="b"), 32, 14)
    assert [page.section for page in pages] == ["Read", "Predict", "Challenge"]
    assert [line.text for line in pages[0].lines] == ["One two.", "", "Three four."]


def test_formula_stays_on_the_page_of_its_introduction():
    lesson = replace(LESSON, text="One.\n\nIt is:\n\n    y = 2 x")
    pages = build_pages(LessonState(lesson, {}), 32, 4)
    texts = [[line.text for line in page.lines] for page in pages[:2]]
    assert texts == [["One."], ["It is:", "", "  y = 2 x"]]


def test_page_break_in_feedback_leaves_two_lines_on_each_side():
    question = Question("?", ["a", "b"], "a", "second third fourth fifth")
    pages = build_pages(LessonState(replace(LESSON, question=question), {}, choice="a"), 8, 9)
    first, second = (page.lines for page in pages if page.section == "Predict")
    assert [line.text for line in first[-3:]] == ["✓ Yes.", "second", "third"]
    assert [line.text for line in second] == ["fourth", "fifth"]


@pytest.mark.parametrize("height", [1, 2, 3, 5])
def test_pagination_preserves_every_line(height):
    def list_lines(pages):
        return [line for page in pages for line in page.lines if line.text]

    lesson = LessonState(LESSON, {}, choice="two")
    pages = build_pages(lesson, 12, height)
    assert all(0 < len(page.lines) <= height for page in pages)
    assert list_lines(pages) == list_lines(build_pages(lesson, 12, 100))


def test_every_lesson_opens_and_accepts_knob_change():
    async def run_scenario(lab):
        for name, lesson in PLUGINS.lessons.items():
            lab.screen.lesson_controller.open_lesson(name)
            await lab.press_keys("right", "v")
            await lab.wait_for_figures()
            assert (
                lesson.title in lab.text
                and "failed" not in lab.text
                and not lab.state.error_message
            )

    run_app_test(run_scenario)


def test_reset_keeps_lesson_open_and_another_dataset_closes_it():
    async def run_scenario(lab):
        await lab.press_keys("r")
        await lab.wait_for_figures()
        assert "Computing" not in lab.text
        await lab.press_keys("v", "v")
        await lab.wait_until("v Your neuron  boundary")
        await lab.press_keys("n")
        await lab.wait_until(lambda: lab.state.frame.step == 1)
        assert lab.state.lesson and not lab.state.frame.run_path
        await lab.press_keys("d")
        await lab.submit_text("iris")
        await lab.wait_until("on iris")
        assert lab.state.lesson is None

    run_app_test(run_scenario, lesson="perceptron")
