"""The page bar and the footer: single lines of clickable key hints."""

from collections.abc import Sequence
from typing import NamedTuple

from textual import events

from nnlab.rendering.canvas import BOLD, REVERSE, Canvas, measure_width
from nnlab.tui.bindings import KEYS, PAGES
from nnlab.tui.state import FIRST_PAGE
from nnlab.tui.widgets.canvas import CanvasWidget
from nnlab.worker.protocol import WorkerState

_ACTIONS = {key.shown: key.action for key in KEYS}
_FOOTER_LABELS = {
    "space": "Train", "r": "Reset", "a": "Model", "d": "Data", "o": "Options", "l": "Lessons",
    "G": "Glossary",
    "n": "Step", "t": "Tune", "h": "Runs", "c": "Command", "w": "Sweep", "tab": "Pane",
    "z": "Zoom", "?": "Help", "q": "Quit",
}  # fmt: skip
_SPACE_LABELS = {WorkerState.TRAINING: "Pause", WorkerState.FINISHED: "Extend"}
_LESSON_KEYS = {"l", "G", "tab", "z", "?", "q"}
_TRAINING_KEYS = {"space", "r", "n"}


class KeyHint(NamedTuple):
    key: str
    label: str
    action: str
    is_selected: bool = False
    is_available: bool = True


class KeyBar(CanvasWidget):
    _click_targets: Sequence[tuple[range, str]] = ()  # the columns of each action

    def draw_hints(self, canvas: Canvas, hints: list[KeyHint]) -> int:
        """Draw the hints that fit, always including the last two. Return the next free column."""
        while (
            len(hints) > 2 and sum(measure_width(h.key + h.label) + 3 for h in hints) > canvas.width
        ):
            del hints[-3]
        accent = canvas.style.get_color(0)
        self._click_targets = []
        x = 1
        for key, label, action, is_selected, is_available in hints:
            end = canvas.write_text(x, 0, f"{key} {label}")
            canvas.write_text(x, 0, key, accent, BOLD)
            if not is_available:
                canvas.write_text(x, 0, f"{key} {label}", canvas.style.muted)
            elif is_selected:
                canvas.write_text(x - 1, 0, f" {key} {label} ", accent, BOLD | REVERSE)
            self._click_targets.append((range(x, end), action))
            x = end + 2
        return x

    async def on_click(self, event: events.Click) -> None:
        for columns, action in self._click_targets:
            if event.x in columns:
                await self.screen.run_action(action)


class PageBar(KeyBar):
    def draw_content(self, canvas: Canvas) -> None:
        hints = []
        pages = self.state.get_pages()
        for page in PAGES if self.state.can_train else pages:
            key = str(PAGES.index(page) + 1)
            label = "Lesson" if page == FIRST_PAGE and self.state.lesson else page.capitalize()
            action = f"show_page('{page}')"
            hints.append(KeyHint(key, label, action, page == self.state.page, page in pages))
        self.draw_hints(canvas, hints)


class FooterBar(KeyBar):
    def draw_content(self, canvas: Canvas) -> None:
        state, labels = self.state, dict(_FOOTER_LABELS)
        if state.worker_state in _SPACE_LABELS:
            labels["space"] = _SPACE_LABELS[state.worker_state]
        if state.lesson:
            keys = _LESSON_KEYS | _TRAINING_KEYS if state.can_train else _LESSON_KEYS
            labels = {key: label for key, label in labels.items() if key in keys}
        else:
            del labels["G"]
        x = self.draw_hints(canvas, [KeyHint(key, labels[key], _ACTIONS[key]) for key in labels])
        speed = f"speed {state.frame.speed} (+ -)" if state.frame and state.can_train else ""
        if x + len(speed) < canvas.width:
            canvas.write_text(canvas.width - len(speed) - 1, 0, speed, canvas.style.muted)
