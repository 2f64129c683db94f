"""nnlab lesson"""

from typing import TYPE_CHECKING

import click

from nnlab.cli import output
from nnlab.cli.context import get_plugins
from nnlab.errors import InputError

if TYPE_CHECKING:
    from nnlab.teaching.lesson import Lesson


@click.command("lesson", cls=output.Command)
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Run the lesson's checks without opening the lab.")
@click.option("--glossary", is_flag=True, help="Print the glossary, or the entries matching NAME.")
@click.option("--answers", is_flag=True, help="Print your first answers as TOML, to hand in.")
@output.json_option
@output.ascii_option
def command(name: str | None, check: bool, glossary: bool, answers: bool, as_json: bool) -> int:
    """List the lessons, open one, or run their checks.

    \b
    Examples:
      nnlab lesson
      nnlab lesson perceptron
      nnlab lesson --check
      nnlab lesson --glossary "learning rate"
      nnlab lesson --answers > answers.toml
    """
    from nnlab.cli.commands.lab import open_lab
    from nnlab.cli.reports import print_checks

    if check + glossary + answers > 1:
        raise InputError("Use only one of --check, --glossary and --answers.")
    if glossary:
        return _print_glossary(name or "", as_json)
    if answers:
        return _print_answers(name, as_json)
    plugins = get_plugins()
    lessons = [plugins.get_lesson(name)] if name else plugins.lessons.values()
    if check:
        checks = (result for lesson in lessons for result in lesson.run_checks(plugins.components))
        return print_checks(checks, as_json)
    if name and not as_json:
        return open_lab(lesson=name)
    return _print_lessons(list(lessons), as_json)


def _print_lessons(lessons: list[Lesson], as_json: bool) -> int:
    from nnlab.teaching.completion import read_completed_lessons
    from nnlab.teaching.lesson import group_by_unit

    completed = read_completed_lessons()
    if as_json:
        output.print_json(
            [
                {"name": x.name, "title": x.title, "unit": x.unit, "done": x.name in completed}
                for x in lessons
            ]
        )
        return 0
    name_width = max(len(lesson.name) for lesson in lessons)
    for unit, members in group_by_unit(lessons).items():
        if unit:
            output.print_stdout(unit)
        for lesson in members:
            status = "done" if lesson.name in completed else ""
            output.print_stdout(f"  {status:4}  {lesson.name:{name_width}}  {lesson.title}")
    if remaining := [lesson.name for lesson in lessons if lesson.name not in completed]:
        progress = f"{len(lessons) - len(remaining)} of {len(lessons)} completed"
        output.print_stderr(f"\n{progress}. Open the next lesson with: nnlab lesson {remaining[0]}")
    return 0


def _print_glossary(query: str, as_json: bool) -> int:
    from nnlab.figures import Words
    from nnlab.teaching.glossary import build_glossary, search_glossary

    entries = search_glossary(build_glossary(get_plugins().lessons.values()), query)
    if as_json:
        output.print_json([entry._asdict() for entry in entries])
    else:
        texts = (f"{term} (lesson {lesson})\n  {text}" for term, text, lesson in entries)
        output.print_figure(Words("\n".join(texts)))
    return 0


def _print_answers(name: str | None, as_json: bool) -> int:
    from nnlab.teaching.completion import format_answers, read_answers

    answers = read_answers()
    if name:
        get_plugins().get_lesson(name)  # rejects an unknown name
        answers = {name: answers[name]} if name in answers else {}
    if as_json:
        output.print_json(answers)
    else:
        # Not transliterated to ASCII, because grading compares the text of each choice.
        output.get_utf8_stdout().write(format_answers(answers))
    if not answers:
        output.print_stderr("No answer is recorded yet. Answer a lesson's question in the lab.")
    return 0
