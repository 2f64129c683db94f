"""The state of the lab. Controllers update it, and widgets and presenters draw only from it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nnlab.experiments.config import DEFAULT_ARCHITECTURE
from nnlab.options import OptionValues
from nnlab.plugin_host.loader import PluginSet
from nnlab.rendering.style import TerminalStyle
from nnlab.teaching.lesson import Lesson
from nnlab.tui.bindings import PAGES
from nnlab.utils.arrays import Array
from nnlab.views.curves import Curves
from nnlab.views.view import Interaction
from nnlab.worker.protocol import ExperimentLoaded, Frame, Result, ViewInfo, WorkerState

FIRST_PAGE = PAGES[0]  # the overview, or the open lesson
# The views that the lab adds to those of the worker.
SKETCHPAD_VIEW, LESSON_TEXT_VIEW, LESSON_FIGURE_PREFIX = "sketchpad", "lesson", "figure "
DIAGRAM_VIEW = "diagram"
SKETCH_SIZE = 16
_MAX_VIEW_LABEL_LENGTH = 20


@dataclass
class LessonState:
    definition: Lesson
    knobs: dict[str, Any]
    is_challenge_met: bool = False
    choice: str | None = None  # the latest answer to the question
    seed: int | None = None  # replaces the experiment's own, until a knob changes

    @property
    def is_answered(self) -> bool:
        return self.choice is not None

    @property
    def is_completed(self) -> bool:
        return self.is_answered and self.is_challenge_met

    @property
    def view_names(self) -> list[str]:
        """The name of each of `definition.views`. A function is named by its position, from 1."""
        views = enumerate(self.definition.views, 1)
        return [
            view if isinstance(view, str) else f"{LESSON_FIGURE_PREFIX}{i}" for i, view in views
        ]


@dataclass
class LabState:
    plugins: PluginSet
    style: TerminalStyle
    user_options: OptionValues = field(default_factory=dict)  # even if the worker rejected them
    pending_changes: OptionValues = field(default_factory=dict)  # not yet applied by the worker
    rejected_changes: OptionValues = field(default_factory=dict)  # the cause of `error_message`
    speed: str = "normal"
    experiment: ExperimentLoaded | None = None
    frame: Frame | None = None
    # The latest result for each view, which is displayed until the worker recomputes it.
    cached_results: dict[str, Result] = field(default_factory=dict)
    reference_curves: dict[str, Curves] = field(default_factory=dict)  # by run name
    lesson: LessonState | None = None

    page: str = FIRST_PAGE
    active_pane_index: int = 0
    is_zoomed: bool = False
    focused_neurons: dict[str, tuple[str, int]] = field(default_factory=dict)  # page: layer, unit
    typed_text: str = ""
    sketch: Array = field(default_factory=lambda: np.zeros((SKETCH_SIZE, SKETCH_SIZE), bool))

    progress_message: str = "Starting"
    error_message: str = ""
    traceback: str = ""
    notice: str = ""  # cleared by the next key press

    @property
    def worker_state(self) -> WorkerState | None:
        return self.frame.state if self.frame else None

    @property
    def run_name(self) -> str:
        return Path(self.frame.run_path).name if self.frame else ""

    @property
    def architecture(self) -> str:
        return str(self.user_options.get("architecture", DEFAULT_ARCHITECTURE))

    @property
    def can_train(self) -> bool:
        """False in a lesson that has no experiment."""
        return self.lesson is None or self.lesson.definition.experiment is not None

    @property
    def resolved_options(self) -> OptionValues:
        """The options that reproduce this run, including its edits."""
        if not (self.experiment and self.frame):
            return {}
        live_options = self.frame.live_options
        options = self.experiment.resolved_options | {"epochs": live_options["epochs"]}
        return options | {"edits": live_options["edits"]} if live_options["edits"] else options

    @property
    def views(self) -> dict[str, ViewInfo]:
        """The worker's views. Until it reports them, a placeholder keeps the layout stable."""
        return self.experiment.views if self.experiment else {"weights": ViewInfo("weights")}

    def get_interaction(self, view_name: str) -> Interaction | None:
        return self.views[view_name].interaction if view_name in self.views else None

    def get_view_label(self, view_name: str) -> str:
        """Return `view_name`, or the title of a lesson's figure once it has been computed."""
        is_figure = view_name.startswith(LESSON_FIGURE_PREFIX)
        title = getattr(self.cached_results.get(view_name), "title", "") if is_figure else ""
        return title if 0 < len(title) <= _MAX_VIEW_LABEL_LENGTH else view_name

    def get_pages(self) -> dict[str, list[str]]:
        """Return the view names on each available page. The overview lists none of its own."""
        pages = {FIRST_PAGE: [LESSON_TEXT_VIEW, *self.lesson.view_names] if self.lesson else []}
        for page in PAGES[1:] if self.can_train else ():
            names = [name for name, view in self.views.items() if view.page == page]
            names.sort(key=lambda name: name != DIAGRAM_VIEW)
            drawing_names = [
                name for name in names if self.get_interaction(name) == Interaction.DRAW
            ]
            if page == "curves":
                curves = self.frame.curves if self.frame else Curves({}, 0)
                pages[page] = [*curves.list_views(), *names]
            elif drawing_names:
                pages[page] = [SKETCHPAD_VIEW, drawing_names[0]]
            elif names:
                pages[page] = names
        return pages

    def select_page(self, page: str) -> None:
        self.page = page
        self.active_pane_index = 0
        self.is_zoomed = False
