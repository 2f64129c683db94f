"""The presenters of a lesson: its paginated text above its knobs, and its own figures."""

from textual.geometry import clamp
from textual.message import Message

from nnlab.options import format_option_value
from nnlab.rendering.canvas import BOLD, REVERSE, Canvas, measure_width
from nnlab.rendering.style import PLAIN
from nnlab.tui.messages import AnswerQuestion, ChooseLesson, StateChanged, StepKnob
from nnlab.tui.presenters.base import LEFT_BUTTON, Presenter
from nnlab.tui.presenters.lesson_pages import Section, TextPage, build_pages, get_choices
from nnlab.tui.state import LabState
from nnlab.worker.protocol import LessonRequest

_PAGE_STEPS = {"enter": 1, "pagedown": 1, "backspace": -1, "pageup": -1}


class LessonFigurePresenter(Presenter):
    def __init__(self, name: str, state: LabState) -> None:
        super().__init__(name, state)
        assert state.lesson is not None
        self.lesson = state.lesson  # a pane may still draw this presenter after the lesson closes

    def build_request(self, width: int, height: int) -> LessonRequest:
        view_index = self.lesson.view_names.index(self.name)
        return LessonRequest(self.lesson.definition.name, self.lesson.knobs, view_index)

    def get_title(self) -> str:
        return self.get_figure().title

    def draw_content(self, canvas: Canvas) -> None:
        super().draw_content(canvas)
        state = self.state
        results = state.cached_results | (state.frame.results if state.frame else {})
        if self.name not in results and not state.error_message:
            canvas.write_text(0, 0, "Computing…", canvas.style.muted)  # may wait for the JIT


class LessonTextPresenter(LessonFigurePresenter):
    def __init__(self, name: str, state: LabState) -> None:
        super().__init__(name, state)
        self._page_index = self._knob_index = 0
        self._pages = [TextPage(Section.READ, [])]
        self._choices = get_choices(self.lesson.definition.question)
        self._layout_key: object = None  # the arguments for which `_pages` was built

    @property
    def _section(self) -> Section:
        return self._pages[self._page_index].section

    @property
    def _is_last_page(self) -> bool:
        return self._page_index == len(self._pages) - 1

    def build_request(self, width: int, height: int) -> LessonRequest:
        """Request the result of the challenge."""
        return LessonRequest(self.lesson.definition.name, self.lesson.knobs)

    def get_title(self) -> str:
        return f"{self._section} {self._page_index + 1}/{len(self._pages)}"

    def get_key_hints(self) -> list[str]:
        if not self._is_last_page:
            target = "next"
        elif self.lesson.is_completed:
            target = "lessons"
        else:
            target = "challenge" if self.lesson.is_answered else "answer"
        return [f"enter {target}", "↑↓ knob", "←→ value", "backspace back"]

    def draw_content(self, canvas: Canvas) -> None:
        text_height = canvas.height - len(self.lesson.knobs) - 1
        layout_key = canvas.width, text_height, self.lesson.choice, self.lesson.is_challenge_met
        if layout_key != self._layout_key:
            self._layout_key = layout_key
            self._pages = build_pages(self.lesson, canvas.width, max(text_height, 1))
        self._page_index = min(self._page_index, len(self._pages) - 1)
        for y, (text, bold_spans, color_index) in enumerate(self._pages[self._page_index].lines):
            color = PLAIN if color_index is None else canvas.style.get_color(color_index)
            canvas.write_text(0, y, text, color)
            for start, end in bold_spans:
                canvas.write_text(measure_width(text[:start]), y, text[start:end], color, BOLD)
        canvas.write_text(0, text_height, "─" * canvas.width, canvas.style.muted)
        self._draw_knobs(canvas, text_height + 1)

    def _draw_knobs(self, canvas: Canvas, top: int) -> None:
        value_x = max(map(len, self.lesson.knobs), default=0) + 2
        for index, knob in enumerate(self.lesson.definition.knobs):
            is_selected = index == self._knob_index
            color, emphasis = (PLAIN, BOLD) if is_selected else (canvas.style.muted, 0)
            canvas.write_text(0, top + index, knob.name, color, emphasis)
            value = self.lesson.knobs[knob.name]
            left_arrow = " " if value == knob.values[0] else "◀"
            right_arrow = " " if value == knob.values[-1] else "▶"
            text = f"{left_arrow} {format_option_value(value)} {right_arrow}"
            emphasis = BOLD | REVERSE if is_selected else BOLD
            canvas.write_text(value_x, top + index, text, canvas.style.get_color(0), emphasis)

    def handle_key(self, key: str) -> Message | None:
        knobs = self.lesson.definition.knobs
        if key == "enter" and self._is_last_page:
            return self._show_remaining_task()
        if key.lower() in self._choices and self._section == Section.PREDICT:
            return AnswerQuestion(self._choices[key.lower()])
        if key in ("left", "right") and knobs:
            return StepKnob(knobs[self._knob_index].name, 1 if key == "right" else -1)
        if key in ("up", "down") and knobs:
            self._knob_index = (self._knob_index + (1 if key == "down" else -1)) % len(knobs)
        elif key in _PAGE_STEPS:
            self._page_index = clamp(self._page_index + _PAGE_STEPS[key], 0, len(self._pages) - 1)
        else:
            return None
        return StateChanged()

    def _show_remaining_task(self) -> Message:
        """Go to the unanswered question, else to the unmet challenge, else to the lesson list."""
        if self.lesson.is_completed:
            return ChooseLesson()
        section = Section.CHALLENGE if self.lesson.is_answered else Section.PREDICT
        self._page_index = [page.section for page in self._pages].index(section)
        return StateChanged()

    def handle_mouse(self, x: int, y: int, button: int | None) -> Message | None:
        if button is None:
            return None
        return self.handle_key("enter" if button == LEFT_BUTTON else "backspace")
