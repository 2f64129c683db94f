"""Encoding of time series: each window of values predicts the next ones."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import msgspec
import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view

from nnlab.data.columns.sentinels import describe_sentinels
from nnlab.data.columns.target import infer_target_fields, validate_target_varies
from nnlab.data.columns.type_inference import list_fields
from nnlab.data.config import DataConfig, TaskName
from nnlab.data.covariates import CYCLE_DAYS, Covariates, fit_covariates
from nnlab.data.encoders.base import EncodedData, Encoder, FittedState, PreparedData
from nnlab.data.problem import Problem, Splits
from nnlab.data.seasonality import detect_season
from nnlab.data.series_layout import SeriesData, SeriesLayout, detect_series_layout
from nnlab.data.sources import Source
from nnlab.data.splitting import MIN_ROWS_TO_SPLIT, SplitIndices, SplitMethod, SplitPlan, Splitter
from nnlab.data.table import Table, normalize_name
from nnlab.engine.examples import Examples
from nnlab.errors import InputError, format_names
from nnlab.limits import MAX_DATA_VALUES, MAX_SERIES, check_limit
from nnlab.utils.arrays import Array
from nnlab.utils.formatting import format_count


class SeriesState(Struct):
    """What is fitted to one series with K targets.

    Attributes:
        input_scale: The standard deviation (K,) of its differenced training windows.
        target_scale: The standard deviation (K,) of its training changes, over all steps.
        last_window: Its final values (T, K + C), from which a forecast continues by default.
        is_seasonal: For each target, whether its baseline is seasonal-naive. Empty if none is.
    """

    input_scale: list[float]
    target_scale: list[float]
    last_window: list[list[float | None]] = []
    is_seasonal: list[bool] = []


class SeriesEncoder(Encoder):
    """Encodes windows and targets as differences from the last value of the window.

    A trending series then stays in the training range, and an output of zero is the naive forecast.
    An input is (T, K + C): K targets, then C covariates. An output is (H, K), flattened.

    Attributes:
        layout: The columns that hold, order and name the series.
        window: The number of time steps in each input.
        series: The state of each series by name. A single series has the name "".
        horizon: The number of steps H that one window predicts.
        season: The number of steps in a season, or 1 if there is none.
        covariates: The other inputs. There are none without `--horizon`.
    """

    layout: SeriesLayout
    window: int
    series: dict[str, SeriesState] = msgspec.field(default_factory=dict)
    horizon: int = 1
    season: int = 1
    covariates: Covariates = msgspec.field(default_factory=Covariates)

    @property
    def target_count(self) -> int:
        return len(self.layout.targets)

    @property
    def channel_names(self) -> list[str]:
        """The name of each of the K + C channels of a window."""
        return [*(field.name for field in self.layout.targets), *self.covariates.channel_names]

    @property
    def expected_columns(self) -> tuple[str, ...]:
        fields = *self.layout.targets, *self.covariates.fields
        return (*(field.name for field in fields), *self.layout.key_columns)

    def get_scales(self, names: Sequence[str]) -> tuple[Array, Array]:
        """Return the input and target scales (S, K). An unseen series gets the median scales."""
        fitted = {
            normalize_name(name): (s.input_scale, s.target_scale) for name, s in self.series.items()
        }
        median = np.median(list(fitted.values()), axis=0)
        scales = np.array([fitted.get(normalize_name(name), median) for name in names])
        return scales[:, 0], scales[:, 1]

    def get_forecastable_indices(self, data: SeriesData, with_targets: bool = False) -> Array:
        """Return the indices that follow a complete window. `with_targets` omits missing values."""
        is_known = ~np.isnan(data.fill_forward()[:, : self.target_count]).any(axis=1)
        indices = np.flatnonzero(np.arange(len(data.rows)) - data.starts >= self.window)
        indices = indices[is_known[indices - self.window]]
        return indices[~np.isnan(data.values[indices]).any(axis=1)] if with_targets else indices

    def select_complete_horizons(self, data: SeriesData, indices: Array) -> Array:
        """Return those of `indices` whose H targets are all among `indices`, in the same order.

        No series has a forecastable first observation, so a horizon cannot span two series.
        """
        is_member = np.zeros(len(data.rows) + self.horizon, bool)
        is_member[indices] = True
        counts = np.append(0, np.cumsum(is_member))
        return np.extract(counts[indices + self.horizon] - counts[indices] == self.horizon, indices)

    def extract_targets(self, data: SeriesData, indices: Array) -> Array:
        """Return the values (N, H, K) from each of `indices` on, with NaN after the series ends."""
        check_limit(
            len(indices) * self.horizon * self.target_count,
            MAX_DATA_VALUES,
            "values",
            "Lower --horizon.",
        )
        positions = indices[:, None] + np.arange(self.horizon)
        ends = np.searchsorted(data.series_indices, data.series_indices[indices], "right")
        values = data.values.take(positions, axis=0, mode="clip")
        return np.where((positions < ends[:, None])[..., None], values, np.nan)

    def predict_seasonal_changes(self, data: SeriesData, indices: Array) -> Array:
        """Return the seasonal-naive forecast (N, H, K) minus the last value; 0 without a season."""
        values = data.fill_forward()[:, : self.target_count]
        positions = indices[:, None] + np.arange(self.horizon) % self.season - self.season
        changes = values.take(positions, axis=0, mode="clip") - values[indices - 1, None]
        is_in_series = positions >= data.starts[indices, None]
        return np.where(is_in_series[..., None], np.nan_to_num(changes), 0.0)

    def extract_windows(self, data: SeriesData, indices: Array) -> Array:
        """Return the forward-filled window before each of `indices`, as (N, T, K + C)."""
        shape = len(indices), self.window, len(self.channel_names)
        check_limit(math.prod(shape), MAX_DATA_VALUES, "values", "Lower --window.")
        if not len(indices):
            return np.empty(shape)
        all_windows = sliding_window_view(data.fill_forward(), self.window, axis=0).swapaxes(1, 2)
        return np.ascontiguousarray(all_windows[indices - self.window])

    def encode_windows(self, windows: Array, input_scale: Array, target_scale: Array) -> Examples:
        """Convert `windows` (N, T, K + C) in the user's units, given the scales (N, K) of each."""
        count, inputs = self.target_count, np.empty(windows.shape, np.float32)
        last_values = windows[:, -1, :count]
        inputs[..., :count] = (windows[..., :count] - last_values[:, None]) / input_scale[:, None]
        inputs[..., count:] = self.covariates.encode_channels(windows[..., count:])
        offset, scale = np.tile(last_values, self.horizon), np.tile(target_scale, self.horizon)
        return Examples(inputs, target_offset=offset, target_scale=scale)

    def build_examples(self, data: SeriesData, indices: Array) -> Examples:
        """Encode the window before each of `indices`, with its targets and baseline forecast."""
        series = data.series_indices[indices]
        shape = len(indices), self.horizon * self.target_count
        input_scale, target_scale = (scales[series] for scales in self.get_scales(data.names))
        windows = self.extract_windows(data, indices)
        examples = self.encode_windows(windows, input_scale, target_scale)
        changes = self.extract_targets(data, indices) - windows[:, -1:, : self.target_count]
        flags = {normalize_name(name): state.is_seasonal for name, state in self.series.items()}
        default = [False] * self.target_count
        is_seasonal = np.array([flags.get(normalize_name(n)) or default for n in data.names])
        baseline = self.predict_seasonal_changes(data, indices) * is_seasonal[series, None]
        return replace(
            examples,
            targets=(changes / target_scale[:, None]).reshape(shape).astype(np.float32),
            baseline_outputs=(baseline / target_scale[:, None]).reshape(shape),
            series_indices=series if len(data.names) > 1 else None,
        )

    def read_source(self, source: Source) -> SeriesData:
        if not isinstance(source, Table):
            raise InputError("This run forecasts a time series. Pass a table that contains one.")
        data = self.layout.read_table(source)
        return data._replace(covariates=self.covariates.read_channels(source, self.layout, data))

    def encode(self, source: Source, problem: Problem, with_targets: bool) -> EncodedData:
        data = self.read_source(source)
        notes = list(data.notes)
        known = set(map(normalize_name, self.series))
        if unseen := [repr(name) for name in data.names if normalize_name(name) not in known]:
            names = format_names(unseen, 5)
            notes.append(f"Used the median scale for series unseen in training: {names}.")
        indices = self.get_forecastable_indices(data, with_targets)
        if with_targets:
            indices = self.select_complete_horizons(data, indices)
        return EncodedData(self.build_examples(data, indices), data.rows[indices], notes)

    def get_last_windows(self, data: SeriesData) -> dict[str, Array]:
        """Return the final values (T, K + C) of each series, padded with NaN if it is shorter."""
        ends = np.flatnonzero(np.diff(data.series_indices)) + 1
        padding = np.full((self.window, len(self.channel_names)), np.nan)
        names = [data.names[index] for index in np.unique(data.series_indices)]
        parts = np.split(data.fill_forward(), ends)
        return {
            name: np.vstack([padding, part[-self.window :]])[-self.window :]
            for name, part in zip(names, parts, strict=True)
        }

    def fit_series(self, data: SeriesData, train: Array) -> None:
        """Fit each series to its own observations among the indices `train`."""
        train = np.sort(train)
        windows = self.extract_windows(data, train)[..., : self.target_count]
        differences = windows - windows[:, -1:]
        changes = self.extract_targets(data, train) - windows[:, -1:]
        trained, starts = np.unique(data.series_indices[train], return_index=True)
        self.series = {}
        for index, rows in zip(trained, np.split(np.arange(len(train)), starts[1:]), strict=True):
            scales = _compute_scales(differences[rows]), _compute_scales(changes[rows])
            self.series[data.names[index]] = SeriesState(*scales)
        # A series without training rows gets the median scales.
        input_scales, target_scales = self.get_scales(data.names)
        last_windows = self.get_last_windows(data)
        self.series = {
            name: SeriesState(
                input_scales[i].tolist(), target_scales[i].tolist(), last_windows[name].tolist()
            )
            for i, name in enumerate(data.names)
            if name in last_windows
        }

    def select_baselines(self, data: SeriesData, validation: Array) -> None:
        """Select last-value or seasonal-naive for each series and target, by squared error."""
        last_values = data.fill_forward()[validation - 1, None, : self.target_count]
        changes = self.extract_targets(data, validation) - last_values
        seasonal_errors = changes - self.predict_seasonal_changes(data, validation)
        error_reductions = np.zeros((len(data.names), self.target_count))
        row_reductions = (np.square(changes) - np.square(seasonal_errors)).sum(axis=1)
        np.add.at(error_reductions, data.series_indices[validation], row_reductions)
        for name, reduction in zip(data.names, error_reductions, strict=True):
            if name in self.series and (reduction > 0).any():
                self.series[name].is_seasonal = (reduction > 0).tolist()


def _compute_scales(values: Array) -> list[float]:
    """Return the standard deviation of each target, along the last axis of `values`.

    A constant step, as in a counter, varies only by rounding errors, so its scale is |mean|.
    """
    columns = values.reshape(-1, values.shape[-1]).T
    pairs = ((float(column.std()), abs(float(column.mean()))) for column in columns)
    return [std if std > 1e-6 * magnitude else magnitude or 1.0 for std, magnitude in pairs]


def prepare_series(
    table: Table, config: DataConfig, splitter: Splitter, fitted: FittedState | None
) -> PreparedData:
    """Split the target columns in time order, fit a `SeriesEncoder`, and encode every split."""
    if fitted:
        encoder = cast(SeriesEncoder, fitted.encoder)
        data = encoder.read_source(table)
    else:
        encoder, data = _create_encoder(table, config, splitter)
    layout, positions = encoder.layout, _split_windows(encoder, data, splitter)
    indices = positions.map_through(data.rows)
    if not fitted:
        if config.horizon:
            encoder.covariates = fit_covariates(table, config, layout, data, positions.train)
            data = encoder.read_source(table)
        encoder.fit_series(data, positions.train)
        encoder.select_baselines(data, positions.validation)

    used_fields = layout.targets + encoder.covariates.fields
    notes = table.notes + describe_sentinels(used_fields) + data.notes + _describe_inputs(encoder)
    if layout.key_columns:
        keys = format_names(map(repr, layout.key_columns))
        notes.append(
            f"{keys} names {len(data.names):,} series, which are windowed, scaled and scored "
            "separately (see --group)."
        )
    if missing_count := int(np.isnan(data.values).sum()):
        count = format_count(missing_count, "missing value")
        notes.append(f"Forward-filled {count}, which the scores exclude.")
    names = tuple(field.name for field in layout.targets)
    problem = Problem(
        TaskName.FORECAST,
        "sequence",
        (encoder.window, len(encoder.channel_names)),
        encoder.horizon * len(names),
        len(indices.train),
        target_names=names if len(names) > 1 else (),
        horizon=config.horizon,
    )
    splits = Splits(*(encoder.build_examples(data, part) for part in positions))
    column = layout.time_axis.column_names[0] if layout.time_axis else None
    new_plan = SplitPlan(SplitMethod.TIME, column, separates_copies=True)
    plan = fitted.split_plan if fitted else new_plan
    fields = list_fields(table, config, used_fields)
    return PreparedData(table, encoder, problem, splits, indices, plan, notes, fields)


def _describe_inputs(encoder: SeriesEncoder) -> list[str]:
    notes, covariates = [], encoder.covariates
    if covariates.channel_names:
        names = [repr(field.name) for field in covariates.fields]
        names += [f"the time of {cycle}" for cycle in covariates.cycles]
        notes.append(f"Each window of {encoder.window} steps includes {format_names(names, 5)}.")
    if any(state.is_seasonal for state in encoder.series.values()):
        notes.append(
            f"The baseline repeats the last season of {encoder.season} steps, where that beats "
            "the last value on validation (see --season)."
        )
    return notes


def _split_observations(
    layout: SeriesLayout, data: SeriesData, usable: Array, splitter: Splitter
) -> SplitIndices:
    """Split the indices `usable` of `data` by time."""
    times = data.times[usable] if layout.merges_ties else usable  # otherwise times may be tied
    position_of_row = np.zeros(data.rows.max() + 1, np.intp)
    position_of_row[data.rows] = np.arange(len(data.rows))
    return splitter.split_by_time(data.rows[usable], times).map_through(position_of_row)


def _split_windows(encoder: SeriesEncoder, data: SeriesData, splitter: Splitter) -> SplitIndices:
    """Return the index of each example's first target. All its targets are in the same split."""
    usable = encoder.get_forecastable_indices(data, with_targets=True)
    if len(usable) < MIN_ROWS_TO_SPLIT:
        raise InputError(
            f"{len(data.rows) // len(data.names)} values are too few for windows of "
            f"{encoder.window}. Use a longer series or a smaller --window."
        )
    parts = _split_observations(encoder.layout, data, usable, replace(splitter, train_size=0))
    positions = SplitIndices(*(encoder.select_complete_horizons(data, part) for part in parts))
    for name, part in positions._asdict().items():
        if not len(part):
            raise InputError(
                f"--horizon {encoder.horizon} requires that many consecutive known values in each "
                f"split, and the {name} split has fewer. Lower it, or change --split."
            )
    return splitter.keep_latest_training_rows(positions)


def _create_encoder(
    table: Table, config: DataConfig, splitter: Splitter
) -> tuple[SeriesEncoder, SeriesData]:
    targets = infer_target_fields(table, config)
    for target in targets:
        if target.kind != "number":
            raise InputError(
                f"A forecast requires a numeric --target, and {target.name!r} has the kind "
                f"{target.kind}. Choose another column."
            )
    layout = detect_series_layout(table, config, targets)
    data = layout.read_table(table)
    check_limit(len(data.names), MAX_SERIES, "series", "Forecast fewer, or check --group.")
    for target, values in zip(targets, data.values.T, strict=True):
        target.missing_count = int(np.isnan(values).sum())
        validate_target_varies(f"The series {target.name!r}", values[~np.isnan(values)])
    typical_length = int(np.median(np.bincount(data.series_indices)))
    season, horizon = config.season or 1, config.horizon or 1
    known = np.flatnonzero(~np.isnan(data.values).any(axis=1))
    if not config.season and len(known) >= MIN_ROWS_TO_SPLIT:
        # Windows only move the boundaries later, so these rows precede the validation rows.
        parts = _split_observations(layout, data, known, replace(splitter, train_size=0))
        season = detect_season(data, parts.train)
    window = min(max(typical_length // 10, 2), 52)
    # Cover the season and the horizon, unless the windows would then exceed the size limit.
    covering_window = max(window, min(horizon, typical_length // 4), season)
    channel_count = len(table.columns) + 2 * len(CYCLE_DAYS) if config.horizon else len(targets)
    if len(data.rows) * covering_window * channel_count <= MAX_DATA_VALUES:
        window = covering_window
    return SeriesEncoder(layout, config.window or window, horizon=horizon, season=season), data
