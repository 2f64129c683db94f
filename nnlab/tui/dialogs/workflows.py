"""Sequences of dialogs, as coroutines that run in a Textual worker.

Those that return options return the complete user options, or None if the user cancels.
"""

import asyncio
import contextlib
import dataclasses
import math
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual.app import App

from nnlab.data.config import DataConfig
from nnlab.engine.config import LIVE_OPTIONS, TrainingConfig
from nnlab.errors import InputError
from nnlab.experiments.components import Components
from nnlab.experiments.config import SHARED_OPTIONS, ExperimentConfig, format_command
from nnlab.models.tasks import TASKS
from nnlab.options import OptionValues, get_options
from nnlab.storage.run_directory import RunDirectory
from nnlab.storage.serialization import format_toml
from nnlab.teaching.completion import read_completed_lessons
from nnlab.teaching.glossary import build_glossary
from nnlab.teaching.lesson import group_by_unit
from nnlab.tui.bindings import KEYS, OTHER_KEYS
from nnlab.tui.dialogs.base import MessageDialog, Picker, Prompt, format_choices
from nnlab.tui.dialogs.file_picker import FilePicker
from nnlab.tui.dialogs.glossary import GlossaryDialog
from nnlab.tui.dialogs.options_form import OptionsForm
from nnlab.tui.dialogs.run_list import RunList
from nnlab.tui.first_experiment import remove_first_experiment
from nnlab.tui.state import LabState
from nnlab.views.data_summary import preview_file
from nnlab.worker.protocol import EditWeight, ExperimentLoaded, WorkerState

if TYPE_CHECKING:
    from nnlab.tui.dialogs.sweep import SweepProcess

OPEN_FILE = "(your own file)"
CLOSE_LESSON = "(back to the lab)"
_DATA_OPTIONS = get_options(DataConfig)
_DATA_DEPENDENT_OPTIONS = (*_DATA_OPTIONS, "loss", "output", "class_weights")


def merge_options(state: LabState, changes: OptionValues) -> OptionValues:
    """Apply `changes`. A new architecture or dataset resets the options that depend on it."""
    options = state.user_options
    if changes.get("architecture", state.architecture) != state.architecture:
        options = {name: options[name] for name in options if name in (*_DATA_OPTIONS, "seed")}
        architecture = state.plugins.components.get_architecture(changes["architecture"])
        task_names = options.get("task"), *architecture.tasks
        if any(not TASKS[name].is_supervised for name in task_names if name in TASKS):
            options.pop("task", None)
    if "data" in changes:
        options = remove_first_experiment(options, changes["data"])
        options = {name: options[name] for name in options if name not in _DATA_DEPENDENT_OPTIONS}
    return options | changes


async def choose_architecture(app: App[Any], state: LabState) -> OptionValues | None:
    architectures = state.plugins.components.architectures
    choices = format_choices({name: cls.get_description() for name, cls in architectures.items()})
    name = await app.push_screen_wait(Picker("Architecture", choices, state.architecture))
    return merge_options(state, {"architecture": name}) if name else None


async def choose_data(app: App[Any], state: LabState) -> OptionValues | None:
    """Choose a built-in dataset, or a file and, if it is a table, its target column."""
    descriptions = {OPEN_FILE: "A table, a text, arrays or a directory of images"}
    descriptions |= {name: data.help for name, data in state.plugins.components.datasets.items()}
    current = state.user_options.get("data", DataConfig.data)
    data = await app.push_screen_wait(Picker("Data", format_choices(descriptions), current))
    columns = {}
    if data == OPEN_FILE and (data := await app.push_screen_wait(FilePicker(state))):
        with contextlib.suppress(InputError):  # the worker reports it when it loads the file
            columns = preview_file(Path(data))[1]
    if not columns:
        return merge_options(state, {"data": data}) if data else None
    picker = Picker("Target column", format_choices(columns), list(columns)[-1])
    target = await app.push_screen_wait(picker)
    return merge_options(state, {"data": data, "target": target}) if target else None


async def edit_options(app: App[Any], state: LabState) -> OptionValues | None:
    components = state.plugins.components
    training = dict(get_options(TrainingConfig))
    for name, choices in ("optimizer", components.optimizers), ("loss", components.losses):
        training[name] = dataclasses.replace(training[name], choices=tuple(choices))
    sections = {
        state.architecture: get_options(components.get_architecture(state.architecture)).values(),
        "Training": training.values(),
        "Data": _DATA_OPTIONS.values(),
    }
    heading = "Options (gray values are defaults)"
    form = OptionsForm(heading, sections, state.user_options, state.resolved_options)
    return await app.push_screen_wait(form)


async def edit_live_options(app: App[Any], state: LabState) -> OptionValues:
    """Return only the changed `LIVE_OPTIONS`."""
    if not state.frame:
        return {}
    sections = {"": [SHARED_OPTIONS[name] for name in LIVE_OPTIONS]}
    form = OptionsForm("Change during training", sections, {}, state.frame.live_options)
    return await app.push_screen_wait(form) or {}


async def prompt_weight(app: App[Any], label: str, edit: EditWeight) -> EditWeight | None:
    """Return `edit` with the value that the user enters."""

    def parse_edit(text: str) -> EditWeight:
        with contextlib.suppress(ValueError):
            if math.isfinite(value := float(text.replace(",", "."))):
                return EditWeight(edit.selection_index, edit.cursor, value)
        raise InputError(f"Expected a finite number such as -0.5, but received {text!r}.")

    note = "The edit is recorded in the run, and marked on its curve."
    return await app.push_screen_wait(Prompt(label, f"{edit.value:.6g}", parse_edit, note))


async def show_findings(app: App[Any], state: LabState) -> OptionValues | None:
    """Show the traceback, findings and notes, and offer to apply the first finding's advice."""
    findings = state.frame.summary.findings if state.frame else []
    notes = state.frame.summary.notes if state.frame else []
    paragraphs = [state.traceback, *(f"{item.code}: {item.message}" for item in findings), *notes]
    text = "\n\n".join(filter(None, paragraphs)) or "No problems were detected."
    advice = next((finding.advice for finding in findings if finding.advice), {})
    choices = {"enter": "Restart with the suggested options"} if advice else {}
    is_accepted = await app.push_screen_wait(MessageDialog("Findings", choices, text))
    return merge_options(state, advice) if is_accepted else None


async def show_command(app: App[Any], state: LabState) -> None:
    """Show the command and the TOML that reproduce the run, and offer its PyTorch code."""
    if not (state.experiment and (options := state.resolved_options)):
        return
    flags, note, toml = state.experiment.user_options, "", format_toml(options)
    if "edits" in options:
        flags = flags | {"epochs": options["epochs"]}
        note = "\n\nOnly the TOML contains your edits: pass it to --config."
    command = format_command(flags, state.plugins.components)
    text = f"{command}{note}\n\n{toml}"
    experiment, choices = state.experiment, {"p": "Show the PyTorch code", "s": "Save the TOML"}
    key = await app.push_screen_wait(MessageDialog("Equivalent command", choices, text))
    if key == "p":
        code = await asyncio.to_thread(_format_pytorch_code, experiment, state.plugins.components)
        export_command = f"nnlab export {shlex.quote(state.run_name or 'RUN')} model.py"
        text = f"# {command}\n# To save this code with its weights: {export_command}\n\n{code}"
        await app.push_screen_wait(MessageDialog("Equivalent PyTorch code", {}, text))
    elif key == "s":
        prompt = Prompt("Save the TOML as", "experiment.toml", partial(_write_new_file, toml))
        if path := await app.push_screen_wait(prompt):
            state.notice = f"Saved. Reproduce it with: nnlab run --config {path}"


def _format_pytorch_code(experiment: ExperimentLoaded, components: Components) -> str:
    """Return the code, or the reason that there is none. It builds an untrained model."""
    from nnlab.exports.pytorch.module import format_module
    from nnlab.models.builder import build_model

    try:
        config = ExperimentConfig.from_options(experiment.resolved_options, components)
        training, loss = config.training, components.get_loss(config.training.loss)
        model = build_model(
            config.architecture, training, experiment.problem, experiment.encoder, loss, False
        )
        return format_module(model, training)
    except Exception as error:  # a plugin's `build` may raise anything
        return str(error)


def _write_new_file(text: str, path: str) -> str:
    try:
        with Path(path).expanduser().open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another name.") from None
    return path


async def show_runs(app: App[Any], state: LabState) -> RunDirectory | None:
    """Return the run to open."""
    return await app.push_screen_wait(RunList(state))


async def show_sweep(
    app: App[Any], state: LabState, process: SweepProcess | None
) -> tuple[SweepProcess | None, RunDirectory | None]:
    """Monitor `process`, or launch a sweep. Return the current sweep and the trial to open."""
    from nnlab.tui.dialogs import sweep  # deferred, to keep start-up fast

    if process is None:
        launch = partial(sweep.SweepProcess, state)
        prompt = Prompt("Options to vary", sweep.EXAMPLE, launch, sweep.HELP)
        process = await app.push_screen_wait(prompt)
    if process is None:
        return None, None
    dialog = sweep.SweepList(state, process)
    run = await app.push_screen_wait(dialog)
    return await show_sweep(app, state, None) if dialog.is_new_sweep_requested else (process, run)


async def choose_lesson(app: App[Any], state: LabState) -> str | None:
    """Return a lesson's name or `CLOSE_LESSON`. The default is the next incomplete lesson."""
    lessons = state.plugins.lessons
    completed = read_completed_lessons() & lessons.keys()
    units = group_by_unit(lessons.values())
    headings = {members[0].name: unit for unit, members in units.items() if unit}
    names = [lesson.name for members in units.values() for lesson in members]
    choices = format_choices({name: lessons[name].title for name in names})
    for number, name in enumerate(names, 1):
        choices[name] = f"{'✓' if name in completed else ' '} {number:2} {choices[name]}"
    if state.lesson:
        choices[CLOSE_LESSON] = CLOSE_LESSON
        names = names[names.index(state.lesson.definition.name) :]
    default = next((name for name in names if name not in completed), "")
    heading = f"Lessons: {len(completed)} of {len(lessons)} completed"
    return await app.push_screen_wait(Picker(heading, choices, default, headings))


async def show_glossary(app: App[Any], state: LabState) -> str | None:
    """Return the name of the lesson to open."""
    entries = build_glossary(state.plugins.lessons.values())
    return await app.push_screen_wait(GlossaryDialog(entries))


async def confirm_quit(app: App[Any], state: LabState) -> bool | None:
    """Return whether to keep training in the background, or None to stay in the lab."""
    if state.worker_state != WorkerState.TRAINING or not state.run_name:
        return False
    choices = {"k": "Keep training in the background", "s": "Stop and save"}
    key = await app.push_screen_wait(MessageDialog("This run is still training.", choices))
    return None if key is None else key == "k"


def show_help(app: App[Any]) -> None:
    rows = [*((key.shown, key.help) for key in KEYS), *OTHER_KEYS]
    text = "\n".join(f"{key:>10}  {description}" for key, description in rows)
    app.push_screen(MessageDialog("Keys", {}, text))
