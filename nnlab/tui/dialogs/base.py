"""Generic modal dialogs: a message with choices, a text prompt, and a filterable list."""

from collections.abc import Callable, Iterable, Mapping
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from nnlab.rendering.render import wrap_text
from nnlab.utils.formatting import escape_control_characters, escape_multiline_text


def escape_text(text: str) -> Content:
    """Return content that is never interpreted as markup or as an escape sequence."""
    return Content(escape_multiline_text(text))


def escape_line(text: str) -> Text:
    """Like `escape_text`, for one line that is truncated instead of wrapped."""
    return Text(escape_control_characters(text), no_wrap=True, overflow="ellipsis")


class Dialog[T](ModalScreen[T | None]):
    """The result is None if the user cancels."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "cancel")]
    key_hints = "enter accept  esc cancel"
    body_height = 200  # the style sheet limits it to the window

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self.note = Static(classes="note")

    def compose_body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        box = Vertical(*self.compose_body(), id="box")
        box.border_title = escape_text(self.heading)
        box.border_subtitle = escape_text(self.key_hints)
        box.styles.height = self.body_height + 2
        yield box

    def show_note(self, text: str, is_error: bool = False) -> None:
        self.note.update(escape_text(text))
        self.note.set_class(is_error, "error")

    def submit_result(self, result: T | None) -> None:
        if self.is_current:  # a second queued key must not dismiss the screen below
            self.dismiss(result)

    def action_cancel(self) -> None:
        self.submit_result(None)


class MessageDialog(Dialog[str]):
    """Text with optional `choices`, which maps keys to labels. The result is the key."""

    def __init__(self, heading: str, choices: Mapping[str, str], text: str = "") -> None:
        super().__init__(heading)
        self.choices, self.text = choices, text
        self.key_hints = "↑↓ scroll  esc close" if text.count("\n") > 12 else "esc close"
        self.body_height = len(wrap_text(text, 71)) + len(choices) + (1 if text and choices else 0)

    def compose_body(self) -> Iterable[Widget]:
        if self.text:
            yield VerticalScroll(Static(escape_text(self.text)))
        for key, label in self.choices.items():
            content = Content.assemble((f"{key}  ", "bold $primary"), escape_text(label))
            yield Static(content, name=key, classes="choice")

    def on_key(self, event: events.Key) -> None:
        if event.key in (self.choices or ("q", "enter", "question_mark")):
            event.stop()
            self.submit_result(event.key if self.choices else None)

    def on_click(self, event: events.Click) -> None:
        if event.widget and event.widget.name in self.choices:
            self.submit_result(event.widget.name)


class Prompt[T](Dialog[T]):
    """A text input. `parse` converts the text to the result, or raises an error to display."""

    body_height = 4

    def __init__(self, heading: str, value: str, parse: Callable[[str], T], note: str = "") -> None:
        super().__init__(heading)
        self.initial_value, self.parse = value, parse
        self.show_note(note)

    def compose_body(self) -> Iterable[Widget]:
        return Input(self.initial_value, compact=True), self.note

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self.submit_result(self.parse(event.value))
        except (ValueError, OSError) as error:
            self.show_note(str(error), is_error=True)


class Picker(Dialog[str]):
    """A list that typing filters. `choices` maps each result to its label.

    `headings` maps a choice to the heading that precedes it while the filter is empty.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move('cursor_up')"),
        Binding("down", "move('cursor_down')"),
        Binding("pageup", "move('page_up')"),
        Binding("pagedown", "move('page_down')"),
    ]
    key_hints = "↑↓ move  enter choose  esc cancel"

    def __init__(
        self,
        heading: str,
        choices: Mapping[str, str],
        default: str = "",
        headings: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(heading)
        self.choices, self.default = choices, default
        self.headings = headings or {}
        self.filter_input = Input(placeholder="Type to filter", compact=True)
        self.option_list = OptionList(compact=True)
        self.option_list.can_focus = False
        if choices:
            self.body_height = len(choices) + len(self.headings) + 1

    def compose_body(self) -> Iterable[Widget]:
        return self.filter_input, self.option_list

    def on_mount(self) -> None:
        self.update_list()

    def update_list(self) -> None:
        """List the matching choices: exact, prefix and substring matches of the key come first."""
        query = self.filter_input.value.casefold()
        keys = [key for key, label in self.choices.items() if query in label.casefold()]
        keys.sort(key=lambda key: _rank_match(key.casefold(), query))
        options = []
        for key in keys:
            if key in self.headings and not query:
                options.append(Option(escape_line(self.headings[key]), disabled=True))
            options.append(Option(escape_line(self.choices[key]), key))
        self.option_list.set_options(options)
        if keys:
            key = self.default if self.default in keys and not query else keys[0]
            self.option_list.highlighted = self.option_list.get_option_index(key)

    def select_choice(self, key: str) -> None:
        self.submit_result(key)

    def on_input_changed(self) -> None:
        self.update_list()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if option := self.option_list.highlighted_option:
            self.select_choice(str(option.id))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.select_choice(str(event.option.id))

    async def action_move(self, action: str) -> None:
        await self.option_list.run_action(action)


def _rank_match(key: str, query: str) -> tuple[bool, bool, bool]:
    return key != query, not key.startswith(query), query not in key


def format_choices(descriptions: Mapping[str, str]) -> dict[str, str]:
    """Return labels for a `Picker`, with the names and descriptions in aligned columns."""
    width = min(max(map(len, descriptions), default=0), 30) + 2
    return {name: f"{name:{width}}{text}" for name, text in descriptions.items()}
