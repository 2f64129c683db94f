"""The searchable glossary."""

from collections.abc import Iterable

from textual.widget import Widget

from nnlab.teaching.glossary import GlossaryEntry
from nnlab.tui.dialogs.base import Picker, format_choices


class GlossaryDialog(Picker):
    """Lists the terms above the highlighted one's definition. The result is a lesson's name."""

    key_hints = "↑↓ move  enter open its lesson  esc close"

    def __init__(self, entries: Iterable[GlossaryEntry]) -> None:
        self._entries = {entry.term: entry for entry in entries}
        definitions = {term: entry.definition for term, entry in self._entries.items()}
        super().__init__("Glossary", format_choices(definitions))
        self.body_height = len(definitions) + 7

    def compose_body(self) -> Iterable[Widget]:
        return *super().compose_body(), self.note

    def update_list(self) -> None:
        super().update_list()
        self._show_definition()

    def on_option_list_option_highlighted(self) -> None:
        self._show_definition()

    def select_choice(self, key: str) -> None:
        self.submit_result(self._entries[key].lesson)

    def _show_definition(self) -> None:
        if option := self.option_list.highlighted_option:
            term, definition, lesson = self._entries[str(option.id)]
            self.show_note(f"{term}: {definition}\nLesson: {lesson}")
        else:
            self.show_note("No term or definition matches.")
