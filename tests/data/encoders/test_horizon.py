"""Forecasts with `--horizon`: covariates, seasons, baselines and leaks."""

import numpy as np
import pytest

import nnlab
from nnlab.experiments.experiment import Experiment
from nnlab.models.linear import fit_linear_model
from nnlab.storage.migration import upgrade_options
from nnlab.views.sequences import build_forecast
from nnlab.views.user_input import build_series_forecast
from nnlab.views.view import ViewRequest
from tests.support.components import COMPONENTS
from tests.support.files import write_csv

DAY_COUNT, HORIZON = 200, 5
OPTIONS = {"data": "t.csv", "target": "sales", "task": "forecast", "horizon": HORIZON, "epochs": 2}
PANEL_OPTIONS = OPTIONS | {"target": ("sales", "returns")}


def create_columns(seed=0):
    """Return daily rows in which `sales` has a weekly season and `returns` is a random walk."""
    rng, days = np.random.default_rng(seed), np.arange(DAY_COUNT)
    return {
        "date": (np.datetime64("2024-01-01") + days).astype(str),
        "sales": 100 + np.array([0, 5, 9, 2, 30, 40, -20])[days % 7] + rng.normal(size=DAY_COUNT),
        "returns": rng.normal(size=DAY_COUNT).cumsum(),
        "price": rng.normal(50, 5, DAY_COUNT),
        "weather": rng.choice(["rain", "sun"], DAY_COUNT),
    }


def create_panel():
    first, second = create_columns(0), create_columns(1)
    second["sales"] *= 100
    second["price"][[0, 1, 50]] = np.nan
    columns = {name: np.append(first[name], second[name]) for name in first}
    return columns | {"store": np.repeat(["a", "b"], DAY_COUNT)}


def write_columns(columns, path="t.csv"):
    write_csv(path, [list(columns), *zip(*(c.tolist() for c in columns.values()), strict=True)])


def create_experiment(columns, options=OPTIONS):
    write_columns(columns)
    return Experiment.from_options(options, COMPONENTS)


def test_inputs_are_the_target_other_columns_and_calendar():
    encoder = create_experiment(create_columns(), OPTIONS | {"ignore": "returns"}).data.encoder
    expected = ["sales", "price", "weather=rain", "weather=sun", "sin(week)", "cos(week)"]
    assert encoder.channel_names == expected
    encoder = create_experiment(create_columns(), OPTIONS | {"horizon": 0}).data.encoder
    assert encoder.channel_names == ["sales"]


def test_changing_future_rows_changes_no_earlier_input():
    columns = create_columns()
    before = create_experiment(columns).data
    first_changed = before.indices.validation[0]
    for name in "sales", "returns", "price":
        columns[name][first_changed:] = 1e3 * np.sin(np.arange(DAY_COUNT - first_changed))
    columns["weather"][first_changed:] = "snow"
    after = create_experiment(columns).data
    np.testing.assert_array_equal(after.splits.train.inputs, before.splits.train.inputs)
    np.testing.assert_array_equal(after.splits.train.targets, before.splits.train.targets)
    old, new = before.splits.validation.inputs, after.splits.validation.inputs
    np.testing.assert_array_equal(new[0], old[0])  # the row being predicted is no input
    assert not np.array_equal(new[1], old[1])


@pytest.mark.parametrize("train_size", [0, 40])
def test_no_target_is_in_two_splits(train_size):
    data = create_experiment(create_panel(), PANEL_OPTIONS | {"train_size": train_size}).data
    train, validation, test = (rows % DAY_COUNT for rows in data.indices)
    assert train.max() + HORIZON == validation.min()
    assert validation.max() + HORIZON == test.min()
    assert test.max() + HORIZON == DAY_COUNT
    assert not train_size or len(train) == train_size


@pytest.mark.parametrize(("season", "length"), [(7, 200), (24, 1_000), (168, 2_000)])
def test_window_covers_the_detected_season(season, length):
    rng, steps = np.random.default_rng(0), np.arange(length)
    sales = rng.normal(size=season)[steps % season] + 0.05 * steps + rng.normal(0, 0.2, length)
    encoder = create_experiment({"sales": sales}).data.encoder
    assert encoder.season == season <= encoder.window


def test_season_is_detected_on_training_rows_only():
    sales = np.random.default_rng(0).normal(size=1_000)
    sales[700:] = 50 * np.sin(np.arange(300) * np.pi / 5)
    assert create_experiment({"sales": sales}).data.encoder.season == 1


def test_format_1_options_keep_the_last_value_baseline():
    options = upgrade_options({"data": "t.csv", "target": "sales", "task": "forecast"})
    data = create_experiment(create_columns(), options).data
    assert data.problem.input_shape == (20, 1)
    assert not data.splits.test.baseline_outputs.any()


def test_scores_match_a_loop_over_the_predictions():
    columns, horizon = create_panel(), 9  # longer than the season
    options = PANEL_OPTIONS | {"horizon": horizon}
    rows = create_experiment(columns, options).data.indices.test
    run = nnlab.train(**options)
    answers, sales = run.answers("t.csv"), columns["sales"]
    errors, baseline_errors = [], []
    for step in range(horizon):
        name = f"prediction_sales_step_{step + 1}" if step else "prediction_sales"
        errors.append(answers[name][rows] - sales[rows + step])
        baseline_errors.append(sales[rows + step % 7 - 7] - sales[rows + step])
    scores = run.summary["targets"]["sales"]
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-4)
    expected = np.sqrt(np.mean(np.square(baseline_errors)))
    assert scores["baseline_rmse"] == pytest.approx(expected, rel=1e-4)
    assert run.evaluate()["metrics"]["rmse"] == pytest.approx(run.metrics["test"]["rmse"])
    assert run.evaluate("t.csv")["series"].keys() == {"a", "b"}
    assert run.resume(epochs=3).summary["baseline"] == run.summary["baseline"]


def test_baseline_is_the_last_value_where_that_is_better():
    columns = create_columns() | {"returns": np.arange(DAY_COUNT) ** 1.5}
    (state,) = create_experiment(
        columns, PANEL_OPTIONS | {"season": 7}
    ).data.encoder.series.values()
    assert state.is_seasonal == [True, False]


def test_steps_beyond_the_horizon_hold_the_other_columns(cli):
    columns = create_columns()
    write_columns(columns)
    run = nnlab.train(**OPTIONS)
    future = run.sequel(steps=2 * HORIZON)
    np.testing.assert_array_equal(run.sequel("t.csv"), future[:HORIZON])
    extended = {name: np.append(c, c[-1:].repeat(HORIZON)) for name, c in columns.items()}
    extended["sales"][DAY_COUNT:] = future[:HORIZON]
    extended["date"][DAY_COUNT:] = np.datetime64(columns["date"][-1]) + np.arange(1, HORIZON + 1)
    np.testing.assert_allclose(run.sequel(extended), future[HORIZON:], rtol=1e-5)
    assert "keep their last values" in cli("predict last --steps 6").stderr
    assert "keep their last values" not in cli("predict last --steps 5").stderr
    with pytest.raises(nnlab.InputError, match="also reads 'returns', 'price'"):
        run.sequel(columns["sales"])


def test_onnx_matches_predictions():
    onnxruntime = pytest.importorskip("onnxruntime")
    write_columns(create_panel())
    run = nnlab.train(**PANEL_OPTIONS)
    run.export("m.onnx")
    (outputs,) = onnxruntime.InferenceSession("m.onnx").run(None, {"input": run.inputs("t.csv")})
    expected = np.column_stack(list(run.answers("t.csv").values())).reshape(-1, HORIZON, 2)
    expected = expected[~np.isnan(expected[:, 0, 0])]
    np.testing.assert_allclose(outputs, expected, rtol=1e-4, atol=1e-4)


def test_views_show_every_step_of_the_horizon():
    columns = create_panel()
    experiment = create_experiment(columns, PANEL_OPTIONS | {"horizon": 14})
    target, forecast = build_forecast(experiment, ViewRequest(80, 20)).series
    first_row = experiment.data.indices.validation.min()
    np.testing.assert_allclose(target.y, columns["sales"][first_row:][: len(target.y)], rtol=1e-5)
    assert forecast.name == "1 to 14 steps ahead"
    assert build_series_forecast(experiment, ViewRequest(80, 20)).series[1].x[-1] == 14


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 60}, "validation split has fewer"),
        ({"task": "regression"}, "Add --task forecast"),
        ({"train_size": 124}, "--train-size is 124"),
    ],
)
def test_invalid_horizon_is_rejected(options, message):
    with pytest.raises(nnlab.InputError, match=message):
        create_experiment(create_columns(), OPTIONS | options)


def test_mlp_corrects_a_fixed_ridge_forecast():
    linear_model = pytest.importorskip("sklearn.linear_model")
    experiment = create_experiment(create_columns())
    train, validation, _ = experiment.data.splits
    ridge = experiment.model.network.named_layers["ridge1"]
    initial_values = experiment.model.network.state_dict()
    list(experiment.create_trainer().train())

    x = train.inputs.reshape(len(train), -1)
    penalty = fit_linear_model(train, validation).penalty
    expected = linear_model.Ridge(penalty).fit(x.astype(float), train.targets).predict(x)
    np.testing.assert_allclose(ridge(x), expected, atol=1e-4)
    values = experiment.model.network.state_dict()
    unchanged = {name for name in values if (values[name] == initial_values[name]).all()}
    assert unchanged == {"ridge1.weight", "ridge1.bias"}


def test_ridge_layer_is_rejected_where_no_regression_applies():
    class Classifier(nnlab.Architecture):
        name = "classifier"

        def build(self, problem):
            return nnlab.Parallel(nnlab.Ridge(3), nnlab.Dense(3), merge="add")

    with pytest.raises(nnlab.InputError, match="must map the flattened inputs to numeric targets"):
        nnlab.train(Classifier, data="iris")
