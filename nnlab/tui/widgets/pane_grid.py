"""A pane draws a border around one presenter. The grid assigns regions and presenters to panes."""

from textual import events
from textual.containers import Container
from textual.geometry import Region
from textual.message import Message

from nnlab.rendering.canvas import BOLD, Canvas, measure_width
from nnlab.rendering.style import PLAIN
from nnlab.tui.messages import StateChanged
from nnlab.tui.presenters.base import Presenter
from nnlab.tui.presenters.cache import PresenterCache
from nnlab.tui.state import LESSON_TEXT_VIEW, LabState
from nnlab.tui.widgets.canvas import CanvasWidget
from nnlab.tui.widgets.pane_layout import MAX_COLUMNS, MAX_ROWS, PaneLayout, compute_layouts
from nnlab.tui.widgets.settings import SettingsPanel
from nnlab.worker.protocol import Request


class Pane(CanvasWidget):
    class ViewClicked(Message):
        def __init__(self, pane_index: int, view_name: str) -> None:
            super().__init__()
            self.pane_index, self.view_name = pane_index, view_name

    def __init__(self, state: LabState, index: int) -> None:
        super().__init__(state)
        self.index = index
        self.presenter = Presenter("", state)
        self.pane_layout = PaneLayout(Region(), ())
        self.hidden_view_names: list[str] = []  # its views that no pane shows, in cycling order
        self._view_links: list[tuple[Region, str]] = []
        self.display = False

    @property
    def is_active(self) -> bool:
        return self.index == self.state.active_pane_index

    @property
    def is_highlighted(self) -> bool:
        """Whether the pane is active and the settings do not have the focus."""
        return self.is_active and not isinstance(self.screen.focused, SettingsPanel)

    def set_layout(self, layout: PaneLayout) -> None:
        if layout.region != self.pane_layout.region:
            self.styles.offset = layout.region.offset
            self.styles.width, self.styles.height = layout.region.size
        self.pane_layout = layout

    def update_canvas(self) -> int:
        if self.size == self.pane_layout.region.size:
            return super().update_canvas()
        self._canvas = None  # Textual repaints the pane once it has applied the new size
        return 0

    def draw_content(self, canvas: Canvas) -> None:
        width, height = canvas.width, canvas.height
        if width < 6 or height < 3:
            return
        self.presenter.draw_content(canvas.get_region(2, 1, width - 4, height - 2))
        color = canvas.style.get_color(0) if self.is_highlighted else canvas.style.muted
        self._draw_border(canvas, color)

        min_links_width = (
            len(f" v +{len(self.hidden_view_names)} ") if self.hidden_view_names else 0
        )
        title_area = canvas.get_region(1, 0, width - 2 - min_links_width, 1)
        title = f" {self.presenter.get_title()} "
        title_area.write_text(0, 0, title, color if self.is_highlighted else PLAIN, BOLD)

        hints = self.presenter.get_key_hints() if self.is_highlighted else []
        while measure_width("  ".join(hints)) > width - 4:
            hints.pop()
        hint_text = f" {'  '.join(hints)} " if hints else ""
        canvas.write_text(1, height - 1, hint_text, color)

        # The links go on the top border, unless the bottom border fits more of them.
        all_labels = [self.state.get_view_label(name) for name in self.hidden_view_names]
        top, bottom = (
            _fit_view_names(all_labels, width - 3 - measure_width(text))
            for text in (title, hint_text)
        )
        labels, y = (bottom, height - 1) if len(bottom) > len(top) else (top, 0)
        self._draw_view_links(canvas, labels, y, color)

    def _draw_view_links(self, canvas: Canvas, labels: list[str], y: int, color: int) -> None:
        self._view_links = []
        if not labels:
            return
        text = _format_view_links(labels)
        x = canvas.width - 1 - measure_width(text)
        canvas.write_text(x, y, text, canvas.style.muted)
        canvas.write_text(x + 1, y, "v", color, BOLD)
        self._view_links.append((Region(x, y, 3, 1), self.hidden_view_names[0]))
        x += 3
        for label, name in zip(labels, self.hidden_view_names, strict=False):
            self._view_links.append((Region(x, y, measure_width(label) + 1, 1), name))
            x += measure_width(label) + 2

    def _draw_border(self, canvas: Canvas, color: int) -> None:
        top, side, bottom = ("┏━┓", "┃", "┗━┛") if self.is_highlighted else ("╭─╮", "│", "╰─╯")
        if self.is_highlighted and canvas.style.ascii:
            top = bottom = "+=+"
        for y, edge in (0, top), (canvas.height - 1, bottom):
            canvas.write_text(0, y, edge[0] + edge[1] * (canvas.width - 2) + edge[2], color)
        canvas.characters[1:-1, [0, -1]] = ord(side)
        canvas.foreground[1:-1, [0, -1]] = color

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self.state.active_pane_index = self.index
        self.screen.set_focus(None)
        names = [name for region, name in self._view_links if region.contains(event.x, event.y)]
        if names:
            self.post_message(self.ViewClicked(self.index, names[0]))
        else:
            self._post_result(self.presenter.handle_mouse(event.x - 2, event.y - 1, event.button))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and self.is_active:
            self._post_result(self.presenter.handle_mouse(event.x - 2, event.y - 1, None))

    def on_mouse_scroll_down(self) -> None:
        self._post_result(self.presenter.handle_key("down"))

    def on_mouse_scroll_up(self) -> None:
        self._post_result(self.presenter.handle_key("up"))

    def _post_result(self, message: Message | None) -> None:
        self.post_message(message or StateChanged())


def _format_view_links(labels: list[str]) -> str:
    return f" v {'  '.join(labels)} "


def _fit_view_names(names: list[str], width: int) -> list[str]:
    """Return the leading `names` that fit in `width`, then "+N" if N are omitted."""
    labels = names
    for count in reversed(range(len(names))):
        if measure_width(_format_view_links(labels)) <= width:
            break
        labels = [*names[:count], f"+{len(names) - count}"]
    return labels


class PaneGrid(Container):
    def __init__(self, state: LabState) -> None:
        self.panes = [Pane(state, index) for index in range(MAX_COLUMNS * MAX_ROWS)]
        super().__init__(*self.panes)
        self.state = state
        self._pane_count = 1  # on this page, when it is not zoomed
        self._lesson = state.lesson
        self._presenters = PresenterCache(state)
        self._selected_views: dict[tuple[str, int], str] = {}  # by page and pane index

    @property
    def active_pane(self) -> Pane:
        return self.panes[self.state.active_pane_index]

    @property
    def visible_panes(self) -> list[Pane]:
        return [pane for pane in self.panes if pane.display]

    def update_layout(self, width: int, height: int) -> None:
        state, area = self.state, Region(0, 0, width, height)
        if state.lesson is not self._lesson:
            self._lesson = state.lesson
            self._selected_views.clear()
            self._presenters.discard_lesson_presenters()
        layouts = compute_layouts(state.page, state.get_pages(), area)
        self._pane_count = len(layouts)
        if state.active_pane_index >= len(layouts):
            state.active_pane_index = 0
        for pane in self.panes:
            pane.display = pane.is_active if state.is_zoomed else pane.index < len(layouts)
        for pane in self.visible_panes:
            layout = layouts[pane.index]
            pane.set_layout(layout._replace(region=area) if state.is_zoomed else layout)
            name = self._selected_views.get((state.page, pane.index), "")
            if name not in layout.view_names:
                name = layout.view_names[layout.default_index % len(layout.view_names)]
            pane.presenter = self._presenters.get_presenter(name)
        visible_names = {pane.presenter.name for pane in self.visible_panes}
        for pane in self.visible_panes:
            names = list(pane.pane_layout.view_names)
            index = names.index(pane.presenter.name)
            cycle = names[index:] + names[:index]
            pane.hidden_view_names = [name for name in cycle if name not in visible_names]

    def on_pane_view_clicked(self, message: Pane.ViewClicked) -> None:
        self._selected_views[self.state.page, message.pane_index] = message.view_name
        self.post_message(StateChanged())

    def build_requests(self) -> dict[str, Request]:
        """Return what the worker must compute for the visible panes, by view name."""
        requests = {}
        for pane in self.visible_panes:
            width, height = pane.pane_layout.region.size
            request = pane.presenter.build_request(max(width - 4, 1), max(height - 2, 1))
            if pane.presenter.name and request:
                requests[pane.presenter.name] = request
        return requests

    def forward_key(self, key: str) -> Message | None:
        """Offer `key` to the active pane, then to a lesson's text if it is visible."""
        message = self.active_pane.presenter.handle_key(key)
        first_pane = self.panes[0]
        if not message and first_pane.display and first_pane.presenter.name == LESSON_TEXT_VIEW:
            return first_pane.presenter.handle_key(key)
        return message

    def select_next_pane(self, step: int) -> None:
        self.state.is_zoomed = False
        self.state.active_pane_index = (self.state.active_pane_index + step) % self._pane_count

    def select_next_view(self, step: int) -> None:
        """Cycle the active pane, or else the first with several views. Skip the visible views."""
        candidates = self.active_pane, *self.visible_panes
        pane = next((p for p in candidates if len(p.pane_layout.view_names) > 1), self.active_pane)
        current = pane.presenter.name
        in_other_panes = {other.presenter.name for other in self.visible_panes} - {current}
        names = [name for name in pane.pane_layout.view_names if name not in in_other_panes]
        index = (names.index(current) + step) % len(names)
        self._selected_views[self.state.page, pane.index] = names[index]
