"""nnlab grade"""

import itertools
import shutil
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnlab.cli import output
from nnlab.cli.arguments import PATH, make_out_option
from nnlab.cli.context import get_plugins
from nnlab.errors import InputError, format_names

if TYPE_CHECKING:
    from nnlab.teaching.assignment import Assignment
    from nnlab.teaching.gradebook import Gradebook, Rows
    from nnlab.teaching.grades import Grade
    from nnlab.teaching.submissions import StudentFiles

MIN_COMMENT_WIDTH = 24


@click.command("grade", cls=output.Command)
@click.argument("assignment_path", metavar="ASSIGNMENT.toml", type=PATH)
@click.argument("path", metavar="SUBMISSIONS", type=PATH)
@make_out_option("F.csv", "Output file. Default: grades.csv in the current directory.")
@output.json_option
@output.ascii_option
def command(assignment_path: Path, path: Path, output_path: Path | None, as_json: bool) -> int:
    """Grade a directory or a zip of submissions, or check your own.

    \b
    Examples:
      nnlab grade homework.toml submissions.zip
      nnlab grade homework.toml my-homework/
      nnlab grade digits.toml last
    """
    from nnlab.cli.progress import show_progress
    from nnlab.teaching import submissions
    from nnlab.teaching.assignment import Assignment
    from nnlab.teaching.gradebook import format_feedback
    from nnlab.utils.files import reject_overwriting_inputs

    if assignment_path.is_dir() or assignment_path.suffix == ".zip":
        raise InputError(f"{assignment_path} is not a TOML file. Pass the assignment first.")
    assignment = Assignment.from_file(assignment_path, get_plugins().components)
    if output_path:
        reject_overwriting_inputs(output_path, [assignment_path, *assignment.input_paths])
    if not path.exists():
        path = _find_saved_run(path)
    with show_progress(), submissions.open_class_directory(path) as directory:
        file_names = () if assignment.is_single_run else assignment.file_names
        if is_single := submissions.is_one_submission(directory, file_names):
            name = directory.resolve().name
            students = [submissions.StudentFiles(name, name, entries=[(directory, "files")])]
        else:
            students = _list_students(assignment, directory, path)
        gradebook = _select_gradebook(output_path) if output_path or not is_single else None
        grades = _grade_students(assignment, students)
    if gradebook:
        gradebook.write_files(
            assignment.title, grades, _build_import_rows(assignment, students, grades)
        )
    if as_json:
        report = {"assignment": assignment.title, "metric": assignment.metric, "grades": grades}
        output.print_json(report | {"csv": gradebook and str(gradebook.path)})
    elif is_single:
        output.print_stdout(format_feedback(assignment.title, grades[0]))
    else:
        _print_grades(assignment, grades)
        if len(grades) == 1:  # probably a student's own files, one directory down
            output.print_stdout("\n" + format_feedback(assignment.title, grades[0]))
    if gradebook:
        paths = gradebook.path, gradebook.details_path, gradebook.feedback_directory
        output.print_stderr(f"Wrote {', '.join(str(path) for path in paths if path.exists())}")
    return 1 if is_single and grades[0].reason else 0


def _find_saved_run(path: Path) -> Path:
    """Return the directory of the run that `path` names, such as `last`."""
    from nnlab.storage.run_store import find_run

    if len(path.parts) > 1 or path.suffix == ".zip":
        raise InputError(f"There is no directory or archive {path}. Check the path.")
    try:
        return find_run(str(path)).path
    except InputError as error:
        raise InputError(f"There is no directory or archive {path}. {error}") from None


def _list_students(assignment: Assignment, directory: Path, path: Path) -> list[StudentFiles]:
    """`directory` has the content of the command's argument `path`."""
    from nnlab.teaching.submissions import list_skipped_names, list_students

    if not (students := list_students(directory, assignment.is_single_run)):
        own_files = "a run" if assignment.is_single_run else format_names(assignment.file_names)
        raise InputError(
            f"{path} has no submissions. It needs a directory or an archive for each student, "
            f"or else one student's files: {own_files}."
        )
    if skipped_names := list_skipped_names(directory):
        names = format_names(skipped_names)
        output.print_notes([f"Skipped files that belong to no student's submission: {names}."])
    return students


def _select_gradebook(output_path: Path | None) -> Gradebook:
    """By default, use the first of grades.csv, grades-2.csv, ... that replaces nothing."""
    from nnlab.teaching.gradebook import Gradebook

    if output_path:
        gradebook = Gradebook(output_path)
        gradebook.validate_existing_files()  # before the grading, which may take minutes
        return gradebook
    # Not beside the submissions, which students may be able to read.
    names = itertools.chain(["grades.csv"], (f"grades-{n}.csv" for n in itertools.count(2)))
    gradebooks = (Gradebook(Path(name)) for name in names)
    return next(gradebook for gradebook in gradebooks if not gradebook.list_existing_files())


def _grade_students(assignment: Assignment, students: list[StudentFiles]) -> list[Grade]:
    from nnlab.teaching.grading import Grader
    from nnlab.teaching.submissions import open_submission
    from nnlab.utils.progress import report_progress, use_progress_callback

    plugins = get_plugins()
    exercises = {} if assignment.is_single_run else plugins.exercises
    lessons = {} if assignment.is_single_run else plugins.lessons
    grader = Grader(assignment, plugins.components, exercises, lessons)
    output.print_notes(grader.notes)
    grades = []
    for index, student in enumerate(students):
        report_progress(f"Grading {index + 1}/{len(students)}", index / len(students))
        # A training's own progress would restart the bar.
        with use_progress_callback(lambda *_: None), open_submission(student) as submission:
            grades.append(grader.grade_submission(submission))
    grader.record_identical_weights()
    return grades


def _build_import_rows(
    assignment: Assignment, students: list[StudentFiles], grades: list[Grade]
) -> Rows | None:
    """Return the rows for the platform that named the files, or None for a lone run's table."""
    from nnlab.teaching.gradebook import build_canvas_rows, build_moodle_rows

    platforms = {student.platform for student in students}
    if "moodle" in platforms:
        return build_moodle_rows(grades)
    if "canvas" in platforms or not assignment.is_single_run:
        return build_canvas_rows(assignment.title, grades, "canvas" in platforms)
    return None


def _print_grades(assignment: Assignment, grades: list[Grade]) -> None:
    """Print a row for each grade. On a terminal, a long comment continues in the rows below."""
    from nnlab.engine.metrics import format_metric
    from nnlab.figures import Sheet

    metric = assignment.metric
    header = ["submission", "points", *(["mark", metric] if metric else [])]
    cell_rows = []
    for grade in grades:
        score = "" if grade.score is None else format_metric(metric, grade.score)
        run_cells = [grade.mark, score] if metric else []
        cell_rows.append([grade.submission, f"{grade.points:g}", *run_cells])
    used_width = sum(max(map(len, column)) + 2 for column in zip(header, *cell_rows, strict=True))
    width = max(shutil.get_terminal_size().columns - used_width, MIN_COMMENT_WIDTH)
    is_terminal = output.get_stdout().isatty()
    rows: list[list[str | float]] = []
    for grade, cells in zip(grades, cell_rows, strict=True):
        comment = _format_comment(grade)
        lines = textwrap.wrap(comment, width, break_on_hyphens=False) if is_terminal else []
        first_line, *other_lines = lines or [comment]
        rows.append([*cells, first_line])
        rows.extend([*[""] * len(cells), line] for line in other_lines)
    output.print_figure(Sheet([*header, ""], rows, title=assignment.title))


def _format_comment(grade: Grade) -> str:
    """Return the flags, and why points are missing. Of several parts, it has only the names."""
    sentences = list(grade.flags)
    if grade.identical_to:
        sentences.append(f"Identical weights to {', '.join(grade.identical_to)}.")
    names = [part.name for part in grade.parts if part.reason]
    if len(grade.parts) == 1:
        sentences.append(grade.reason)
    elif len(names) == len(grade.parts):
        sentences.append("Errors in every part")
    elif names:
        sentences.append(f"Errors in {', '.join(names)}")
    return " ".join(sentences).strip()
