"""Grading of a submission: the points for each part of an assignment, and their total."""

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from nnlab.errors import InputError, format_exception_summary, format_names, make_unknown_name_error
from nnlab.experiments.components import Components
from nnlab.teaching import sandbox
from nnlab.teaching.assignment import (
    ANSWERS_FILE,
    Assignment,
    ExercisePart,
    Part,
    PluginPart,
    QuestionsPart,
    RunPart,
)
from nnlab.teaching.completion import parse_answers
from nnlab.teaching.exercise import Exercise
from nnlab.teaching.exercise_checks import check_exercise
from nnlab.teaching.grades import Grade, PartGrade, RunResult, Submission
from nnlab.teaching.lesson import Lesson
from nnlab.teaching.plugin_grading import PluginGrader
from nnlab.teaching.run_grading import RunGrader
from nnlab.teaching.submitted_files import find_submitted_run, read_submitted_file

MAX_SANDBOX_COUNT = 4  # at once


class Grader:
    """Grades submissions. Errors in the assignment itself are raised by the constructor."""

    def __init__(
        self,
        assignment: Assignment,
        components: Components,
        exercises: Mapping[str, Exercise],
        lessons: Mapping[str, Lesson],
    ) -> None:
        self._assignment, self._exercises, self._lessons = assignment, exercises, lessons
        for part in assignment.parts:
            if isinstance(part, ExercisePart) and part.name not in exercises:
                raise make_unknown_name_error("exercise", part.name, exercises)
            if isinstance(part, QuestionsPart) and (unknown := set(part.lessons) - set(lessons)):
                raise make_unknown_name_error("lesson", min(unknown), lessons)
        if any(isinstance(part, ExercisePart | PluginPart) for part in assignment.parts):
            sandbox.require_sandbox()
        self._model_graders = {
            p.name: (PluginGrader if isinstance(p, PluginPart) else RunGrader)(p, components)
            for p in assignment.run_parts
        }
        self.notes = [note for grader in self._model_graders.values() for note in grader.notes]
        self._graded_runs: list[tuple[Grade, RunResult]] = []

    def grade_submission(self, submission: Submission) -> Grade:
        """Return the grade. A part that is missing or invalid has 0 points and a reason."""
        assignment = self._assignment
        results = {name: RunResult() for name in self._model_graders}
        grade_part = partial(self._grade_part, submission=submission, results=results)
        # An exercise mostly waits for its sandbox, so it overlaps with the other parts.
        with ThreadPoolExecutor(min(os.process_cpu_count() or 1, MAX_SANDBOX_COUNT)) as executor:
            exercise_parts = [p for p in assignment.parts if isinstance(p, ExercisePart)]
            futures = {p.name: executor.submit(grade_part, p) for p in exercise_parts}
            others = {p.name: grade_part(p) for p in assignment.parts if p.name not in futures}
        parts = [others.get(p.name) or futures[p.name].result() for p in assignment.parts]
        first = next(iter(results.values()), RunResult(mark=""))
        grade = Grade(
            submission.label, first.mark, first.score, first.architecture, first.parameters
        )
        grade.id, grade.parts = submission.id, parts
        grade.points = round(sum(part.points for part in parts), 2)
        grade.max_points = round(sum(part.max_points for part in parts), 2)
        prefixes = {p.name: "" if assignment.is_single_run else f"{p.name}: " for p in parts}
        reasons = [prefixes[part.name] + part.reason for part in parts if part.reason]
        grade.reason = submission.error or " ".join(reasons)
        for name, result in results.items():
            self._graded_runs.append((grade, result))
            if result.flag:
                grade.flags.append(prefixes[name] + _remove_directory(result.flag, submission))
        return grade

    def record_identical_weights(self) -> None:
        """Set `identical_to` of each flagged grade. Unflagged runs may just have equal options."""
        for grade, result in self._graded_runs:
            if not result.flag:
                continue
            for peer, peer_result in self._graded_runs:
                is_copy = peer is not grade and peer_result.weights_digest == result.weights_digest
                if is_copy and peer.submission not in grade.identical_to:
                    grade.identical_to.append(peer.submission)

    def _grade_part(
        self, part: Part, submission: Submission, results: Mapping[str, RunResult]
    ) -> PartGrade:
        grade = PartGrade(part.name, part.points, reason=submission.error)
        if submission.error:
            return grade
        directory = submission.directory
        try:
            if isinstance(part, ExercisePart):
                self._grade_exercise(part, directory, grade)
            elif isinstance(part, QuestionsPart):
                self._grade_questions(part, directory, grade)
            elif isinstance(part, PluginPart):
                self._model_graders[part.name].fill_grade(directory, grade, results[part.name])
            else:
                run_count = sum(type(other) is RunPart for other in self._assignment.parts)
                path = find_submitted_run(directory, part.name, run_count == 1)
                self._model_graders[part.name].fill_grade(path, grade, results[part.name])
        except InputError as error:
            grade.reason = str(error)
        except Exception as error:  # a corrupt submission must not abort the others
            grade.reason = f"The files cannot be graded. {format_exception_summary(error)}"
        grade.reason = _remove_directory(grade.reason, submission)
        grade.points = round(grade.points, 2)
        return grade

    def _grade_exercise(self, part: ExercisePart, directory: Path, grade: PartGrade) -> None:
        source = read_submitted_file(directory, part.file_name)
        # Regrading repeats the inputs, yet a file cannot contain the answers to its own.
        rng = np.random.default_rng(int.from_bytes(hashlib.sha256(source).digest()))
        run_calls = partial(sandbox.run_calls_in_sandbox, source)
        checks = check_exercise(self._exercises[part.name], run_calls, rng)
        for check in checks:
            summary, *details = check.detail.split("\n")
            grade.feedback += [f"{check.name}: {summary}", *(f"  {line}" for line in details)]
        if failed_names := [check.name for check in checks if not check.ok]:
            grade.reason = f"The check of {format_names(failed_names)} failed."
        else:
            grade.points = part.points

    def _grade_questions(self, part: QuestionsPart, directory: Path, grade: PartGrade) -> None:
        answers = parse_answers(read_submitted_file(directory, ANSWERS_FILE))
        questions = {name: self._lessons[name].question for name in part.lessons}
        correct_count = 0
        for name, question in questions.items():
            # Pasting can add spaces, or turn them into no-break spaces.
            words = answers.get(name, "").split()
            answer = next((c for c in question.choices if c.split() == words), answers.get(name))
            if answer == question.answer:
                correct_count += 1
            elif answer is None:
                grade.feedback.append(f"{name}: no answer.")
            elif answer not in question.choices:
                grade.feedback.append(f"{name}: the answer is not one of the choices.")
            else:
                cause = " ".join(question.feedback.get(answer, question.why).split())
                grade.feedback.append(f'{name}: "{answer}" is incorrect. {cause}')
        grade.points = part.points * correct_count / len(questions)
        if correct_count < len(questions):
            grade.reason = f"{correct_count} of {len(questions)} answers are correct."


def _remove_directory(message: str, submission: Submission) -> str:
    """Return `message` with paths relative to the submission, which may be in a temporary one."""
    return message.replace(f"{submission.directory.absolute()}{os.sep}", "")
