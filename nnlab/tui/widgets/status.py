"""The heading above the panes and the message line below them."""

from nnlab.engine.metrics import METRICS, format_metric
from nnlab.rendering.canvas import BOLD, Canvas
from nnlab.rendering.render import wrap_text
from nnlab.rendering.style import PLAIN
from nnlab.tui.state import LabState
from nnlab.tui.widgets.canvas import CanvasWidget
from nnlab.utils.formatting import format_count, format_number
from nnlab.views.summaries import (
    format_cross_validation,
    format_headline,
    format_run_status,
    format_split_method,
)
from nnlab.worker.protocol import Frame, WorkerState

MAX_MESSAGE_LINES = 4


class Heading(CanvasWidget):
    def draw_content(self, canvas: Canvas) -> None:
        frame, lesson = self.state.frame, self.state.lesson
        x = canvas.write_text(1, 0, "nnlab", canvas.style.get_color(0), BOLD) + 2
        if frame and self.state.can_train:
            canvas = canvas.get_region(0, 0, _draw_progress(canvas, frame) - 1, 1)
        if lesson:
            if lesson.is_completed:
                x = canvas.write_text(x, 0, "✓ ", canvas.style.get_color(0), BOLD)
            canvas.write_text(x, 0, lesson.definition.title, PLAIN, BOLD)
        elif frame:
            title = f"{frame.summary.architecture} on {frame.summary.data}"
            x = canvas.write_text(x, 0, title, PLAIN, BOLD) + 2
            model_size = format_count(frame.summary.parameters, "parameter")
            if x + len(model_size) <= canvas.width:
                canvas.write_text(x, 0, model_size, canvas.style.muted)


def _draw_progress(canvas: Canvas, frame: Frame) -> int:
    """Draw the state, epoch and progress bar at the right edge. Return their first column."""
    style, epochs = canvas.style, frame.live_options["epochs"]
    label = f"{frame.state}  epoch {int(frame.epoch):,}/{epochs:,} "
    bar_width = canvas.width // 10
    bar_x = canvas.width - bar_width - 1
    has_failed = frame.state in (WorkerState.DIVERGED, WorkerState.FAILED)
    canvas.write_text(bar_x - len(label), 0, label, style.get_color(1) if has_failed else PLAIN)
    track, fill = (".", "#") if style.ascii else ("─", "━")
    canvas.write_text(bar_x, 0, track * bar_width, style.muted)
    canvas.write_text(bar_x, 0, fill * round(bar_width * frame.epoch / epochs), style.get_color(0))
    return bar_x - len(label)


class MessageLine(CanvasWidget):
    def update_height(self, width: int) -> int:
        """Grow to fit the message, and return the height."""
        line_count = len(wrap_text(format_message(self.state)[0], width - 2))
        self.styles.height = height = min(max(line_count, 1), MAX_MESSAGE_LINES)
        return height

    def draw_content(self, canvas: Canvas) -> None:
        message, is_warning = format_message(self.state)
        color, emphasis = (canvas.style.get_color(1), BOLD) if is_warning else (PLAIN, 0)
        for y, line in enumerate(wrap_text(message, canvas.width - 2)):
            canvas.write_text(1, y, line, color, emphasis)


def format_message(state: LabState) -> tuple[str, bool]:
    """Return the most urgent message, and whether it is a warning."""
    if state.error_message:
        hint = " Press f for the traceback." if state.traceback else ""
        return state.error_message + hint, True
    if state.progress_message:
        return f"{state.progress_message}…", False
    if state.notice or not state.frame:
        return state.notice, False
    if findings := state.frame.summary.findings:
        return f"{findings[0].message.partition('. ')[0]}. Press f for advice.", True
    return _format_training_status(state, state.frame), False


def _format_training_status(state: LabState, frame: Frame) -> str:
    summary = frame.summary
    match frame.state:
        case WorkerState.READY if state.lesson:
            hint = "Enter and backspace turn the pages."
            if not state.lesson.is_answered:
                return f"{hint} Only your first answer is recorded."
            return f"{hint} Press space to train." if state.can_train else hint
        case WorkerState.READY:
            hint = "New here? Press l for the lessons."
            if summary.notes:
                hint = f"Press f for {format_count(len(summary.notes), 'note')} on the data."
            split = format_split_method(summary)
            return f"Press space to train. {split[0].upper()}{split[1:]}. {hint}"
        case WorkerState.FINISHED:
            location = f" Saved: {state.run_name}" if state.run_name else ""
            if summary.cross_validation:
                return f"{format_cross_validation(summary)} {format_headline(summary)}{location}"
            return format_headline(summary) + location
        case WorkerState.STOPPED:
            return f"{format_run_status(summary)} Press space to resume."
    fold_count = state.experiment.resolved_options.get("folds") if state.experiment else 0
    if fold_count and not (summary.cross_validation or frame.step):
        return f"Cross-validating in {fold_count} folds. The run starts after them."
    batch_size = frame.live_options["batch_size"] or "all"
    status = (
        f"Step {frame.step:,}  lr {format_number(frame.live_options['lr'])}  batch {batch_size}"
    )
    if metric := frame.curves.metric:
        _, scores = frame.curves.lines[f"validation_{metric}"]
        status += f"  validation {METRICS[metric].label} {format_metric(metric, scores[-1])}"
    return status
