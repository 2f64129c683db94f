"""The messages that controllers, presenters and widgets send to `MainScreen`."""

from collections.abc import Callable
from dataclasses import dataclass

from textual.message import Message

from nnlab.options import OptionValues
from nnlab.worker.client import WorkerClient
from nnlab.worker.protocol import EditWeight, Event

PostMessage = Callable[[Message], object]


@dataclass
class StateChanged(Message):
    """The widgets must be redrawn."""

    is_new_frame: bool = False


@dataclass
class WorkerEventReceived(Message):
    """`event` is None once the connection has closed."""

    client: WorkerClient
    event: Event | None


@dataclass
class ExitRequested(Message):
    exit_message: str


@dataclass
class PromptWeight(Message):
    """Prompt for a weight. `edit.value` is its current value."""

    label: str
    edit: EditWeight


@dataclass
class ChangeOptions(Message):
    """Merge `changes` into `LabState.user_options`, and apply them to the experiment."""

    changes: OptionValues


@dataclass
class StepKnob(Message):
    """Relative, so that no key press is lost while earlier ones are queued."""

    name: str
    step: int


@dataclass
class AnswerQuestion(Message):
    """`choice` is one of the choices of the open lesson's question."""

    choice: str


class FocusInput(Message):
    """Focus the text input below the panes."""


class ChooseLesson(Message):
    """Open the list of lessons."""
