"""Tables with several series, repeated times or missing dates."""

import datetime

import numpy as np
import pytest

import nnlab
from nnlab.experiments.experiment import Experiment
from tests.support.components import COMPONENTS
from tests.support.files import write_csv

OPTIONS = {"data": "t.csv", "target": "sales", "task": "forecast", "epochs": 5}
DATES = [datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in range(80)]
LEVELS = {"A": 10.0, "B": 1_000.0, "C": 100_000.0}


def create_panel():
    rng = np.random.default_rng(0)
    return [
        [date, store, level * (1 + 0.1 * np.sin(day / 3) + 0.01 * rng.normal())]
        for store, level in LEVELS.items()
        for day, date in enumerate(DATES)
    ]


def prepare_data(**options):
    return Experiment.from_options(OPTIONS | options, COMPONENTS).data


@pytest.mark.parametrize("has_dates", [True, False])
def test_each_series_is_windowed_and_scaled_separately(has_dates):
    rows = [["date", "store", "sales"], *create_panel()]
    write_csv("t.csv", [row[not has_dates :] for row in rows])
    data = prepare_data()
    train = data.splits.train
    for index, level in enumerate(LEVELS.values()):
        own = train.select_rows(train.series_indices == index)
        assert own.inputs.std() == pytest.approx(1, 1e-3) == own.targets.std()
        assert np.allclose(own.target_offset, level, rtol=0.2)
    assert (data.indices.train % 80).max() < (data.indices.test % 80).min()


@pytest.mark.parametrize("seed", range(2))
def test_row_order_does_not_change_the_forecast_of_a_panel(cli, seed):
    rows, forecasts = create_panel(), []
    for order in range(len(rows)), np.random.default_rng(seed).permutation(len(rows)):
        write_csv("t.csv", [["date", "store", "sales"], *(rows[i] for i in order)])
        nnlab.train(**OPTIONS)
        forecasts.append(cli("predict last --steps 2").rows)
    assert forecasts[0] == forecasts[1]
    assert [row["series"] for row in forecasts[0]] == list("AABBCC")
    for row in forecasts[0]:
        assert float(row["prediction"]) == pytest.approx(LEVELS[row["series"]], rel=0.2)


def test_two_columns_can_name_the_series():
    rows = [
        [date, store, item, sales * (1 + item)]
        for date, store, sales in create_panel()
        for item in (0, 1)
    ]
    write_csv("t.csv", [["date", "store", "item", "sales"], *rows])
    assert len(prepare_data().encoder.series) == 6


def test_repeated_times_with_no_series_column_are_rejected_with_the_flags(cli):
    write_csv("t.csv", [["date", "sales"], *([date, sales] for date, _, sales in create_panel())])
    error = cli.assert_usage_error("run --data t.csv --target sales --task forecast")
    assert "--group" in error and "--ignore" in error
    assert "Averaged 160 rows" in prepare_data(group="none").notes[-1]


def test_undated_row_is_excluded_and_the_others_are_sorted():
    rows = [[date, 5 * day + day % 2] for day, date in enumerate(DATES)][::-1]
    rows[40][0] = ""
    write_csv("t.csv", [["date", "sales"], *rows])
    run = nnlab.train(**OPTIONS)
    assert run.sequel(steps=1)[0] == pytest.approx(400, abs=10)
    assert any("no 'date'" in note for note in run.summary["notes"])


def test_several_targets_of_a_forecast_have_their_own_scales():
    rng = np.random.default_rng(0)
    rows = zip(DATES, rng.normal(size=80), 1e4 * rng.normal(size=80), strict=True)
    write_csv("t.csv", [["date", "small", "large"], *rows])
    train = prepare_data(target=["small", "large"]).splits.train
    assert train.targets.std(axis=0) == pytest.approx([1, 1], 1e-3)


def test_measurement_does_not_name_the_series(cli):
    rng = np.random.default_rng(0)
    rows = ([date, rng.integers(50), sales] for date, _, sales in create_panel())
    write_csv("t.csv", [["date", "wind", "sales"], *rows])
    assert "repeat" in cli.assert_usage_error("run --data t.csv --target sales --task forecast")
