"""A plugin with one small lesson, so that tests do not depend on the built-in lessons' text."""

from pathlib import Path

from nnlab import Challenge, Knob, Lesson, Question, Words, hookimpl

LESSON = Lesson(
    "doubling",
    "Doubling",
    """
    Multiply x by the doubling
    factor:

        y = 2 x
          = x + x
    """,
    [Knob("x", [1, 2])],
    Question("What is y at 2?", ["two", "four"], "four", "Add x to x.", {"two": "That is x."}),
    Challenge("Make y four.", lambda desk: desk["x"] == 2, {"x": 2}),
    views=[lambda desk: Words(f"y is {2 * desk['x']}")],
    unit="Arithmetic",
    explanation="The slope is constant.",
    summary="Doubling is linear.",
    pytorch="torch.mul",
    terms={"doubling factor": "The multiplicand 2."},
)


@hookimpl
def nnlab_lessons():
    return [LESSON]


def write_lesson_plugin():
    """Copy this module to the working directory, and return the copy's name."""
    return Path(__file__).copy("doubling.py").name
