"""Opening and closing lessons, changing their knobs, and recording their completion."""

from nnlab.experiments.config import validate_options
from nnlab.options import OptionValues
from nnlab.teaching.completion import mark_lesson_completed, record_answer
from nnlab.tui.messages import PostMessage, StateChanged
from nnlab.tui.state import FIRST_PAGE, LESSON_TEXT_VIEW, LabState, LessonState
from nnlab.tui.worker_controller import WorkerController
from nnlab.worker.protocol import ChallengeResult

# The worker needs a session even for a lesson that trains nothing.
_PLACEHOLDER_OPTIONS = {"architecture": "perceptron", "data": "and"}


class LessonController:
    def __init__(self, state: LabState, post: PostMessage, worker: WorkerController) -> None:
        self._state, self._post, self._worker = state, post, worker

    def open_lesson(self, name: str) -> None:
        definition = self._state.plugins.get_lesson(name)
        lesson = LessonState(definition, definition.initial_knobs)
        self._set_lesson(lesson)
        self._worker.load_experiment(self._build_options(lesson))

    def close_lesson(self) -> None:
        if self._state.lesson:
            self._set_lesson(None)

    def is_lesson_experiment(self, options: OptionValues) -> bool:
        """Return whether a lesson is open and `options` describe its current experiment."""
        lesson, components = self._state.lesson, self._state.plugins.components
        if lesson is None:
            return False
        return validate_options(options, components) == self._build_options(lesson)

    def step_knob(self, name: str, step: int) -> None:
        """Move a knob by `step` values, and reload the experiment if its options change."""
        lesson = self._state.lesson
        if lesson is None or name not in lesson.knobs:
            return
        values = next(list(knob.values) for knob in lesson.definition.knobs if knob.name == name)
        previous_options = self._build_options(lesson)
        index = values.index(lesson.knobs[name]) + step
        lesson.knobs[name] = values[min(max(index, 0), len(values) - 1)]
        lesson.seed = None  # the challenge is known to be solvable with the lesson's own seed
        if (options := self._build_options(lesson)) != previous_options:
            self._worker.load_experiment(options)
        self._post(StateChanged())

    def answer_question(self, choice: str) -> None:
        """Show the feedback for `choice`. Only a lesson's first answer is recorded."""
        lesson = self._state.lesson
        if lesson is None or choice not in lesson.definition.question.choices:
            return
        is_first_answer, lesson.choice = not lesson.is_answered, choice
        if is_first_answer:
            record_answer(lesson.definition.name, str(choice))
            if lesson.is_completed:
                self._complete_lesson(lesson)
        self._post(StateChanged())

    def update_challenge_status(self) -> None:
        """Update the lesson when the latest frame first reports its challenge met."""
        lesson, frame = self._state.lesson, self._state.frame
        if not (lesson and frame) or lesson.is_challenge_met:
            return
        name = lesson.definition.name
        if frame.results.get(LESSON_TEXT_VIEW) == ChallengeResult(name, is_met=True):
            lesson.is_challenge_met = True
            if lesson.is_completed:
                self._complete_lesson(lesson)
            else:
                self._state.notice = "✓ Challenge met. Answer the question to complete the lesson."

    def _complete_lesson(self, lesson: LessonState) -> None:
        mark_lesson_completed(lesson.definition.name)
        self._state.notice = "✓ Challenge met: lesson completed. Press enter to continue."

    def _set_lesson(self, lesson: LessonState | None) -> None:
        state = self._state
        state.lesson = lesson
        state.frame = None
        state.cached_results.clear()
        state.reference_curves.clear()
        state.select_page(FIRST_PAGE)
        self._post(StateChanged())

    def _build_options(self, lesson: LessonState) -> OptionValues:
        build_options = lesson.definition.experiment
        options = build_options(lesson.knobs) if build_options else _PLACEHOLDER_OPTIONS
        if lesson.seed is not None:
            options = {**options, "seed": lesson.seed}
        return validate_options(options, self._state.plugins.components)
