"""The main screen. It composes the widgets, and routes keys and messages to the controllers."""

import asyncio
import re
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.geometry import Size
from textual.screen import Screen
from textual.widgets import Label

from nnlab.errors import InputError, format_exception_summary
from nnlab.figures import Words
from nnlab.options import OptionValues
from nnlab.storage.run_directory import RunDirectory
from nnlab.tui import messages
from nnlab.tui.bindings import KEYS, PAGES
from nnlab.tui.dialogs import workflows
from nnlab.tui.dialogs.base import Picker
from nnlab.tui.lesson_controller import LessonController
from nnlab.tui.options_controller import OptionsController
from nnlab.tui.state import FIRST_PAGE, LabState
from nnlab.tui.widgets.example_input import ExampleInput
from nnlab.tui.widgets.key_bar import FooterBar, PageBar
from nnlab.tui.widgets.pane_grid import PaneGrid
from nnlab.tui.widgets.settings import SettingsPanel
from nnlab.tui.widgets.status import Heading, MessageLine
from nnlab.tui.worker_controller import WorkerController
from nnlab.worker.protocol import EditOption, RequestFrame, StepUnit, WorkerState

if TYPE_CHECKING:
    from nnlab.tui.dialogs.sweep import SweepProcess

MIN_WIDTH, MIN_HEIGHT = 80, 24
# The output budget for slow SSH links. Above 120×40 it grows with the area of the window.
MAX_BYTES_PER_SECOND = 22_000
MIN_FRAME_INTERVAL_SECONDS = 0.1


def is_window_too_small(size: Size) -> bool:
    return size.width < MIN_WIDTH or size.height < MIN_HEIGHT


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(key.name, key.action, priority=key.shown.endswith("tab")) for key in KEYS),
        *(Binding(str(number), f"show_page('{page}')") for number, page in enumerate(PAGES, 1)),
    ]

    def __init__(self, state: LabState, connection: Connection | None) -> None:
        super().__init__()
        self.state = state
        self.worker_controller = WorkerController(state, self.post_message, connection)
        self.lesson_controller = LessonController(state, self.post_message, self.worker_controller)
        self.options_controller = OptionsController(
            state, self.post_message, self.worker_controller
        )
        self.settings_panel = SettingsPanel(state)
        self.top_bars = Heading(state), PageBar(state)
        self.pane_grid = PaneGrid(state)
        self.example_input = ExampleInput(state)
        self.message_line = MessageLine(state)
        self.footer = FooterBar(state)
        self._sweep: SweepProcess | None = None
        self._is_frame_request_scheduled = False

    def compose(self) -> ComposeResult:
        yield from self.top_bars
        yield Container(self.settings_panel, self.pane_grid, id="body")
        yield from (self.example_input, self.message_line, self.footer)
        yield Label(id="too-small")

    def update_widgets(self) -> int:
        """Redraw from the state, and return an estimate of the bytes sent to the terminal."""
        if self.state.page not in self.state.get_pages():
            self.state.page = FIRST_PAGE
        width, height = self.app.size
        self.example_input.sync_with_state()
        bar_height = 3 + self.message_line.update_height(width) + int(self.example_input.display)
        self.pane_grid.update_layout(
            *self.settings_panel.update_layout(Size(width, height - bar_height))
        )
        self.worker_controller.update_subscription(self.pane_grid.build_requests())
        widgets = *self.top_bars, self.message_line, self.footer, *self.pane_grid.visible_panes
        if self.settings_panel.display:
            widgets = *widgets, self.settings_panel
        return sum(widget.update_canvas() for widget in widgets)

    def on_state_changed(self, message: messages.StateChanged) -> None:
        self.lesson_controller.update_challenge_status()
        byte_count = self.update_widgets()
        if message.is_new_frame and not self._is_frame_request_scheduled:
            # Request the next frame only when the terminal has had time to receive this one.
            self._is_frame_request_scheduled = True
            bytes_per_second = MAX_BYTES_PER_SECOND * max(self.app.size.area / (120 * 40), 1)
            delay = max(byte_count / bytes_per_second, MIN_FRAME_INTERVAL_SECONDS)
            is_training = self.state.worker_state == WorkerState.TRAINING
            # `set_timer` never fires if the process is preempted for `delay` as the timer starts.
            loop = asyncio.get_running_loop()
            loop.call_later(delay if is_training else 0.001, self._request_frame)

    def _request_frame(self) -> None:
        self._is_frame_request_scheduled = False
        self.worker_controller.send_command(RequestFrame())

    def on_worker_event_received(self, message: messages.WorkerEventReceived) -> None:
        if self.worker_controller.apply_event(message.client, message.event):
            self.options_controller.apply_event(message.event)

    def on_exit_requested(self, message: messages.ExitRequested) -> None:
        self.app.exit(message.exit_message)

    def on_step_knob(self, message: messages.StepKnob) -> None:
        self.lesson_controller.step_knob(message.name, message.step)

    def on_answer_question(self, message: messages.AnswerQuestion) -> None:
        self.lesson_controller.answer_question(message.choice)

    def on_change_options(self, message: messages.ChangeOptions) -> None:
        self.lesson_controller.close_lesson()
        self.options_controller.change_options(message.changes)
        self.update_widgets()

    @work
    async def on_settings_panel_choose_value(self, message: SettingsPanel.ChooseValue) -> None:
        setting = message.setting
        if setting.name == "data":
            self.action_choose_data()
        elif setting.name == "architecture":
            self.action_choose_architecture()
        else:
            values = {setting.format_value(value): value for value in setting.choices}
            choices = {text: text for text in values}
            picker = Picker(setting.label, choices, setting.format_value(setting.value))
            if text := await self.app.push_screen_wait(picker):
                value = setting.option.parse(values[text])
                self.post_message(messages.ChangeOptions({setting.name: value}))

    def on_focus_input(self) -> None:
        self.set_focus(self.example_input)

    def on_choose_lesson(self) -> None:
        self.action_choose_lesson()

    @work
    async def on_prompt_weight(self, message: messages.PromptWeight) -> None:
        if edit := await workflows.prompt_weight(self.app, message.label, message.edit):
            self.worker_controller.send_command(edit)

    def on_input_changed(self) -> None:
        self.update_widgets()

    def on_key(self, event: events.Key) -> None:
        state, settings = self.state, self.settings_panel
        # These two step from a rejected value, which is displayed only until the error is cleared.
        if settings.is_selected and event.key in ("left", "right"):
            settings.apply_key(event.key)
            event.prevent_default().stop()
            return
        if state.notice or (state.error_message and state.frame and event.key != "f"):
            state.notice = state.error_message = ""
            self.update_widgets()
        if self.example_input.has_focus:
            if event.key in ("escape", "enter"):
                self.set_focus(None)
                event.prevent_default().stop()
        elif settings.is_selected and settings.apply_key(event.key):
            event.prevent_default().stop()
        elif message := self.pane_grid.forward_key(event.key):
            self.post_message(message)
            event.prevent_default().stop()
        elif settings.display and event.key in ("up", "down"):
            self.action_focus_settings()

    def on_resize(self, event: events.Resize) -> None:
        width, height = event.size
        label = self.query_one("#too-small", Label)
        label.display = is_window_too_small(event.size)
        requirement = f"The lab needs {MIN_WIDTH}×{MIN_HEIGHT}."
        label.update(f"{requirement} This window is {width}×{height}: enlarge it, or press q.")
        self.update_widgets()

    def on_unmount(self) -> None:
        self.worker_controller.close()

    def _load_experiment(self, options: OptionValues | None) -> None:
        """Load `options`, unless a dialog was canceled. Any other experiment closes the lesson."""
        if options is not None:
            self.options_controller.cancel_changes()
            if not self.lesson_controller.is_lesson_experiment(options):
                self.lesson_controller.close_lesson()
            self.worker_controller.load_experiment(options)

    def _open_run(self, run: RunDirectory | None) -> None:
        if run:
            self.options_controller.cancel_changes()
            self.lesson_controller.close_lesson()
            self.worker_controller.open_run(run)
        self.update_widgets()

    def action_toggle_training(self) -> None:
        self.options_controller.toggle_training()

    def action_focus_settings(self) -> None:
        if self.state.lesson:
            self.state.notice = "A lesson has knobs instead of settings. Press l to leave it."
        elif not self.settings_panel.display:
            self.state.select_page(FIRST_PAGE)
        self.update_widgets()
        if self.settings_panel.display:
            self.settings_panel.select_setting(self.settings_panel.selected_name)

    def action_step(self, unit: StepUnit) -> None:
        self.worker_controller.start_training(unit)

    def action_reset(self, reseed: bool = False) -> None:
        options = self.state.user_options
        if reseed:
            options = options | {"seed": options.get("seed", 0) + 1}
            if self.state.lesson:
                self.state.lesson.seed = options["seed"]
        self._load_experiment(options)

    def action_step_speed(self, step: int) -> None:
        self.worker_controller.step_speed(step)

    def action_show_page(self, page: str) -> None:
        if page in self.state.get_pages():
            self.state.select_page(page)
        elif page == "trace":
            self.state.notice = "The trace page needs a small dense network: try mlp on xor."
        else:
            self.state.notice = f"The {page} page is not available for this experiment."
        self.update_widgets()

    def action_cycle_pane(self, step: int) -> None:
        self.pane_grid.select_next_pane(step)
        self.set_focus(None)
        self.update_widgets()

    def action_cycle_view(self, step: int) -> None:
        self.pane_grid.select_next_view(step)
        self.update_widgets()

    def action_toggle_zoom(self) -> None:
        self.state.is_zoomed = not self.state.is_zoomed
        self.update_widgets()

    def action_show_help(self) -> None:
        workflows.show_help(self.app)

    @work
    async def action_choose_architecture(self) -> None:
        self._load_experiment(await workflows.choose_architecture(self.app, self.state))

    @work
    async def action_choose_data(self) -> None:
        self._load_experiment(await workflows.choose_data(self.app, self.state))

    @work
    async def action_edit_options(self) -> None:
        self._load_experiment(await workflows.edit_options(self.app, self.state))

    @work
    async def action_edit_live_options(self) -> None:
        changes = await workflows.edit_live_options(self.app, self.state)
        if changes and self.state.worker_state == WorkerState.READY:
            self._load_experiment(self.state.user_options | changes)
        else:
            for name, value in changes.items():
                self.worker_controller.send_command(EditOption(name, value))

    @work
    async def action_show_findings(self) -> None:
        self._load_experiment(await workflows.show_findings(self.app, self.state))

    @work
    async def action_show_command(self) -> None:
        await workflows.show_command(self.app, self.state)
        self.update_widgets()

    @work
    async def action_export_pane(self) -> None:
        from nnlab.exports.figure_files import export_to_new_file

        presenter = self.pane_grid.active_pane.presenter
        figure = presenter.get_figure()
        if isinstance(figure, Words) and not figure.text:
            self.state.notice = "This pane has no figure to export. Press tab to select another."
        else:
            self.state.notice = "Exporting…"
            self.update_widgets()
            stem = re.sub(r"\W+", "-", presenter.name).strip("-") or "figure"
            try:
                path = await asyncio.to_thread(export_to_new_file, figure, Path(f"{stem}.png"))
                self.state.notice = f"Saved {path} in {path.absolute().parent}"
            except InputError as error:
                self.state.notice = f"{error} Start the lab in a writable directory."
            except Exception as error:  # a plugin's figure must not close the lab
                self.state.notice = f"The export failed. {format_exception_summary(error)}"
        self.update_widgets()

    @work
    async def action_show_runs(self) -> None:
        self._open_run(await workflows.show_runs(self.app, self.state))

    @work
    async def action_show_sweep(self) -> None:
        self._sweep, run = await workflows.show_sweep(self.app, self.state, self._sweep)
        self._open_run(run)

    @work
    async def action_choose_lesson(self) -> None:
        name = await workflows.choose_lesson(self.app, self.state)
        if name == workflows.CLOSE_LESSON:
            self._load_experiment({})
        elif name:
            self.options_controller.cancel_changes()
            self.lesson_controller.open_lesson(name)

    @work
    async def action_show_glossary(self) -> None:
        name, lesson = await workflows.show_glossary(self.app, self.state), self.state.lesson
        if name and not (lesson and lesson.definition.name == name):
            self.options_controller.cancel_changes()
            self.lesson_controller.open_lesson(name)

    @work
    async def action_quit(self) -> None:
        keep_training = await workflows.confirm_quit(self.app, self.state)
        if keep_training is not None:
            self.worker_controller.request_exit(keep_training)
