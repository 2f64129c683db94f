"""Hook specifications. Each hook is called once, when its plugin loads, and returns a list.

This module imports only pluggy at run time, because every plugin imports it as `nnlab.hookimpl`.
"""

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from collections.abc import Iterable

    from nnlab.data.sources import DataSet
    from nnlab.engine.losses import Loss
    from nnlab.engine.metrics import Metric
    from nnlab.engine.optimizers import Optimizer
    from nnlab.models.architecture import Architecture
    from nnlab.teaching.exercise import Exercise
    from nnlab.teaching.lesson import Lesson
    from nnlab.views.view import View

hookspec = pluggy.HookspecMarker("nnlab")
hookimpl = pluggy.HookimplMarker("nnlab")  # the decorator that marks a plugin's hook functions


@hookspec
def nnlab_architectures() -> Iterable[type[Architecture]]:  # type: ignore[empty-body]
    """Return subclasses of `nnlab.Architecture`."""


@hookspec
def nnlab_data_sets() -> Iterable[DataSet]:  # type: ignore[empty-body]
    """Return instances of `nnlab.DataSet`, for `--data`."""


@hookspec
def nnlab_optimizers() -> Iterable[Optimizer]:  # type: ignore[empty-body]
    """Return instances of `nnlab.Optimizer`, for `--optimizer`."""


@hookspec
def nnlab_losses() -> Iterable[Loss]:  # type: ignore[empty-body]
    """Return instances of subclasses of `nnlab.Loss`, for `--loss`."""


@hookspec
def nnlab_metrics() -> Iterable[Metric]:  # type: ignore[empty-body]
    """Return instances of `nnlab.Metric`, which runs report and `--metric` selects."""


@hookspec
def nnlab_views() -> Iterable[View]:  # type: ignore[empty-body]
    """Return instances of `nnlab.View`, for the lab and `nnlab show --view`."""


@hookspec
def nnlab_lessons() -> Iterable[Lesson]:  # type: ignore[empty-body]
    """Return instances of `nnlab.Lesson`. They are listed after the built-in lessons, in order."""


@hookspec
def nnlab_exercises() -> Iterable[Exercise]:  # type: ignore[empty-body]
    """Return instances of `nnlab.Exercise`, for `nnlab exercise`."""
