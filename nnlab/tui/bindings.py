"""The key table, from which the bindings, footer, help and command palette are generated."""

from typing import NamedTuple


class Key(NamedTuple):
    name: str  # Textual's key names, separated by commas
    shown: str
    action: str
    help: str


KEYS = (
    Key("space", "space", "toggle_training", "Train or pause; extend a finished run"),
    Key("n", "n", "step('batch')", "Step one batch"),
    Key("e", "e", "step('epoch')", "Step one epoch"),
    Key("r", "r", "reset", "Reset to the initial weights"),
    Key("R", "R", "reset(True)", "Reset with a new seed"),
    Key("plus,equals_sign", "+", "step_speed(1)", "Increase the speed"),
    Key("minus", "-", "step_speed(-1)", "Decrease the speed"),
    Key("a", "a", "choose_architecture", "Choose the architecture"),
    Key("d", "d", "choose_data", "Choose a dataset, or open a file"),
    Key("o", "o", "edit_options", "Edit the options"),
    Key("t", "t", "edit_live_options", "Tune the learning rate, batch size or weight decay"),
    Key("f", "f", "show_findings", "Diagnostic findings, data notes and errors"),
    Key(
        "c", "c", "show_command", "Show the equivalent command and PyTorch code, and save the TOML"
    ),
    Key("x", "x", "export_pane", "Export this pane as a PNG file"),
    Key("h", "h", "show_runs", "History: open, compare, overlay or delete runs"),
    Key("w", "w", "show_sweep", "Start a sweep from this experiment"),
    Key("l", "l", "choose_lesson", "Lessons"),
    Key("G", "G", "show_glossary", "Glossary of the terms in the lessons"),
    Key("S", "S", "focus_settings", "Go to the settings; so do ↑ and ↓ on the loss curve"),
    Key("tab", "tab", "cycle_pane(1)", "Next pane"),
    Key("shift+tab", "shift+tab", "cycle_pane(-1)", "Previous pane"),
    Key("v", "v", "cycle_view(1)", "Next view in this pane"),
    Key("V", "V", "cycle_view(-1)", "Previous view in this pane"),
    Key("z", "z", "toggle_zoom", "Zoom this pane, or restore the layout"),
    Key("T", "T", "app.switch_theme", "Light or dark theme"),
    Key("question_mark", "?", "show_help", "Help"),
    Key("q,ctrl+c,ctrl+q", "q", "quit", "Quit"),
)
PAGES = ("lab", "curves", "network", "weights", "predictions", "trace", "try")
OTHER_KEYS = (
    ("1 to 7", "Pages: " + ", ".join(PAGES)),
    ("ctrl+p", "Command palette"),
    ("[ ]", "In a pane: previous or next layer or example"),
    ("arrows", "In a pane: scroll, or move the cursor"),
    ("↑↓ ←→", "In the settings: select one, and change it"),
    ("enter", "In the weight table: edit the weight under the cursor"),
    ("g s p", "On a curve: log scale, smoothing, previous runs"),
)
