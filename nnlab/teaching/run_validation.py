"""The requirements of a run part: its architectures, options, data, split and budgets."""

from collections.abc import Iterable
from pathlib import Path

from nnlab.data.config import DataConfig
from nnlab.data.encoders.base import PreparedData
from nnlab.data.encoders.table import TableEncoder
from nnlab.data.table import Table
from nnlab.errors import InputError, format_names
from nnlab.experiments.components import Components
from nnlab.experiments.config import ExperimentConfig, get_architecture_options
from nnlab.experiments.experiment import Experiment
from nnlab.options import format_flag, format_option_value
from nnlab.storage.manifest import FORMAT
from nnlab.teaching.assignment import RunPart
from nnlab.teaching.retraining import count_parameters, count_training_operations

# A student may select inputs with --ignore, --features and --kind, but not the rows or the target.
_FIXED_OPTIONS = ("split", "size", "noise", "missing", "test", "horizon")
_FIXED_IF_SET_OPTIONS = ("window", "train_size")


class RunValidator:
    """Each method raises `InputError` with the requirement of `part` that a run violates."""

    def __init__(
        self, part: RunPart, config: DataConfig, reference: PreparedData, components: Components
    ) -> None:
        """`config` is the part's data options, and `reference` is the data that they give."""
        self._part, self._config, self._reference = part, config, reference
        self._components = components

    def validate_architecture(self, name: str) -> None:
        if (allowed := self._part.architectures) and name not in allowed:
            raise InputError(f"{name} is not allowed. Use {' or '.join(allowed)}.")

    def validate_parameter_count(self, experiment: Experiment) -> None:
        count, budget = count_parameters(experiment.model.network), self._part.max_parameters
        if 0 < budget < count:
            raise InputError(f"{count:,} parameters is over the budget of {budget:,}.")

    def validate_operation_count(self, experiment: Experiment) -> None:
        count, budget = count_training_operations(experiment), self._part.max_operations
        if count > budget:
            raise InputError(
                f"{count:.3g} operations is over the budget of {budget:.3g}. "
                "Use fewer epochs, smaller layers or larger batches."
            )

    def validate_constraints(self, submitted: ExperimentConfig) -> None:
        """Apply [fixed] and [bounds] to the initial options, and to each edit of one."""
        part, options = self._part, submitted.to_options()
        declarations = get_architecture_options(options["architecture"], self._components)
        values = [*options.items(), *((edit.name, edit.value) for edit in submitted.edits)]
        for name, value in values:
            if name in part.fixed and value != declarations[name].parse(part.fixed[name]):
                requirement = format_option_value(part.fixed[name])
            elif name in part.bounds and not _is_within_bounds(value, *part.bounds[name]):
                requirement = "between " + " and ".join(map(format_option_value, part.bounds[name]))
            else:
                continue
            received = format_option_value(value)
            raise InputError(f"{format_flag(name)} must be {requirement}, not {received}.")

    def validate_data_config(self, submitted: DataConfig) -> None:
        config = self._config
        # The path of a data file differs between machines, so `validate_data` compares its rows.
        if not Path(config.data).is_absolute() and submitted.data != config.data:
            raise InputError(f"The run's data is {Path(submitted.data).name}, not {config.data}.")
        set_names = [name for name in _FIXED_IF_SET_OPTIONS if getattr(config, name)]
        if self._part.scoring == "weights":
            set_names.append("split_seed")
        self.require_equal_options(submitted, [*_FIXED_OPTIONS, *set_names])

    def require_equal_options(self, submitted: DataConfig, names: Iterable[str]) -> None:
        for name in names:
            expected = getattr(self._config, name)
            if getattr(submitted, name) != expected:
                is_default = expected == getattr(DataConfig, name)
                value = "omitted" if is_default else format_option_value(expected)
                raise InputError(f"{format_flag(name)} must be {value}, as in the assignment.")

    def validate_split(self, experiment: Experiment, run_format: int = FORMAT) -> None:
        """Reject an easier split: format 1's, or one that --kind causes by retyping a column."""
        expected, actual = self._reference.split_plan, experiment.data.split_plan
        is_same = (actual.method, actual.column) == (expected.method, expected.column)
        if is_same or self._part.test:
            return
        column = f" on {expected.column!r}" if expected.column else ""
        hint = "with this version of nnlab" if run_format == 1 else "without --kind or --ignore"
        raise InputError(
            f"The assignment has a {expected.method} split{column}, and the run has another. "
            f"Train it again {hint}."
        )

    def validate_data(self, experiment: Experiment) -> None:
        data = experiment.data
        expected_task = self._reference.problem.task
        if data.problem.task != expected_task:
            raise InputError(f"The run's task is {data.problem.task}, not {expected_task}.")
        table = self._reference.source
        if isinstance(table, Table) and self._config.target:
            expected = list(map(table.find_column, self._config.target))
            if list(map(table.find_column, experiment.config.data.target)) != expected:
                names = format_names(map(repr, expected))
                raise InputError(f"--target must be {names}, as in the assignment.")
            ignored = {table.find_column(name) for name in self._config.ignore}
            # `fields` includes the columns that are used only through --features.
            for column in data.encoder.fields if isinstance(data.encoder, TableEncoder) else []:
                if column.name in ignored:
                    raise InputError(f"The run uses {column.name!r}, which the assignment ignores.")


def _is_within_bounds(value: float | tuple[float, ...], minimum: float, maximum: float) -> bool:
    items = value if isinstance(value, tuple) else (value,)
    return all(minimum <= item <= maximum for item in items)
