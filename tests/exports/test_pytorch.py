import csv
import runpy
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import nnlab
from nnlab.engine.network import Network
from nnlab.experiments.experiment import Experiment
from nnlab.experiments.loading import load_experiment, load_model
from nnlab.exports.pytorch.module import export_module
from nnlab.exports.pytorch.network import TorchNetwork
from nnlab.storage.run_store import find_run
from tests.support.components import COMPONENTS
from tests.support.files import ROOT, write_csv, write_file
from tests.support.series import create_store_columns

torch = pytest.importorskip("torch")

RNG = np.random.default_rng(0)
IMAGES = RNG.integers(150, 256, (40, 8, 8, 3), dtype=np.uint8)
SEQUENCES = RNG.normal(50, 9, (40, 8))
LABELS = np.array(["b", "a"] * 20)
PENGUINS = ROOT / "datasets/penguins.csv"


def export_and_import(run):
    run.export("model.py")
    assert "import nnlab" not in Path("model.py").read_text()
    module = SimpleNamespace(**runpy.run_path("model.py"))
    return module, module.load_network()


def read_rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("perceptron", {"target": "sex"}),
        ("perceptron", {"target": "species"}),
        ("mlp", {"target": "species", "features": "squares,sines", "activation": "rbf"}),
        ("mlp", {"target": "sex", "output": "identity", "loss": "mse"}),
        ("deep", {"target": "species", "batch_norm": True, "output": "sigmoid"}),
        ("residual", {"target": "island"}),
    ],
    ids=str,
)
def test_classifier_matches_on_raw_penguin_rows(architecture, options):
    run = nnlab.train(architecture, data=PENGUINS, epochs=1, **options)
    module, network = export_and_import(run)
    rows = read_rows(PENGUINS)
    assert_close(module.predict_probabilities(network, rows), run.predict_proba(PENGUINS))
    assert module.predict(network, rows) == run.predict(PENGUINS).tolist()
    assert module.encode_targets(module.CLASSES[::-1])[-1] == 0


@pytest.mark.parametrize(
    ("architecture", "data", "options"),
    [
        ("conv", IMAGES, {"batch_norm": True}),
        ("conv", SEQUENCES, {"shape": 8, "pool": "average"}),
        *(("recurrent", IMAGES, {"cell": cell}) for cell in ("plain", "gru", "lstm")),
        ("transformer", IMAGES[..., 0], {"blocks": 1}),
    ],
    ids=lambda value: str(getattr(value, "shape", value)),
)
def test_classifier_matches_on_arrays(architecture, data, options):
    run = nnlab.train(architecture, data=(data, LABELS), epochs=1, **options)
    module, network = export_and_import(run)
    assert_close(module.predict_probabilities(network, data), run.predict_proba(data))


def test_autoencoder_matches_and_trains():
    run = nnlab.train("autoencoder", data=PENGUINS, epochs=1, variational=True, denoise=0.1)
    module, network = export_and_import(run)
    rows = read_rows(PENGUINS)
    x, y = module.encode_inputs(rows), module.encode_targets(rows)
    with torch.no_grad():
        assert_close((network(x) - y).square().mean(1), run.answers(PENGUINS)["error"])
    column = load_model(find_run("last"), COMPONENTS).encoder.feature_names.index("body_mass_g")
    assert 3_500 < module.predict(network, rows)[:, column].mean() < 5_000
    first, *_, last = module.train(module.build_network(), x, y, epochs=5)
    assert last < first


def test_regression_matches_on_dates_units_and_missing_values():
    name, labels = 'it\'s """{x}\\', ["Red", "red ", "');exit(#", "NA", "1.0", "1"]
    rows = [
        (
            f"{1 + i % 28}/{1 + i % 12}/{98 + i % 2} {i % 3}:30" if i % 9 else "",
            f"${1_000 + 37 * i % 900:,}.50" if i % 7 else "?",
            f"{i % 11},25",
            -999 if i % 8 == 0 else i % 13,
            labels[i % 6],
            f"{i % 17}.18{'KM'[i % 2]}",
            f"{i % 24:02}.00.00",
            i / 7,
        )
        for i in range(90)
    ]
    write_csv(
        "data.csv", [("date", "price", "comma", "marked", name, "volume", "time", "y"), *rows]
    )
    run = nnlab.train("mlp", data="data.csv", target="y", missing="-999", epochs=1)
    module, network = export_and_import(run)
    source = Path("model.py").read_text()
    assert all(call in source for call in ("parse_date(row", "parse_date(str", "expand_suffix(row"))
    rows = read_rows("data.csv")
    assert_close(module.predict(network, rows)[:, 0], run.predict("data.csv"))
    with pytest.raises(ValueError, match="12 pears"):
        module.predict(network, [rows[0] | {"price": "12 pears"}])


@pytest.mark.parametrize(
    ("architecture", "horizon"), [("recurrent", 0), ("recurrent", 3), ("mlp", 3)]
)
def test_forecast_matches_for_each_series(architecture, horizon):
    columns = create_store_columns() | {
        "price": np.where(np.arange(240) % 7, RNG.normal(9, 2, 240), np.nan),
        "weather": RNG.choice(["rain", "sun", "fog", ""], 240),
    }
    write_csv("data.csv", [tuple(columns), *zip(*columns.values(), strict=True)])
    options = {"task": "forecast", "target": ["sales", "returns"], "window": 5, "epochs": 1}
    run = nnlab.train(architecture, data="data.csv", group="store", horizon=horizon, **options)
    module, network = export_and_import(run)
    splits = load_experiment(find_run("last"), COMPONENTS).data.splits
    model, examples = load_model(find_run("last"), COMPONENTS), splits.train
    expected = examples.inverse_transform_targets(model.compute_outputs(examples))
    assert model.problem.input_shape == (5, 8 if horizon else 2)
    for index, series in enumerate("ab"):
        rows, mask = read_rows("data.csv")[index::3], examples.series_indices == index
        times = [[datetime.fromisoformat(row["date"]) for row in rows]] if horizon else []
        all_windows = module.build_windows(rows, *times)
        windows, future = all_windows[: mask.sum()], all_windows[5:, : horizon or 1, :2]
        assert_close(module.predict(network, windows, series).flatten(1), expected[mask])
        targets = module.encode_targets(windows, future[: len(windows)], series)
        assert_close(targets, examples.targets[mask])


def test_language_model_matches_and_trains():
    text = 'one \'two\' """three\\\n' * 40
    path = write_file("text.txt", text)
    run = nnlab.train("transformer", data=path, window=8, blocks=1, epochs=1)
    module, network = export_and_import(run)
    model = load_model(find_run("last"), COMPONENTS)
    expected = model.compute_outputs(model.encoder.build_examples(text))
    assert_close(module.predict_probabilities(network, text[:8]), expected[0, -1])
    assert len(module.predict(network, "one", length=5)) == 5
    x, y = module.encode_inputs(text), module.encode_targets(text)
    first, *_, last = module.train(network, x, y, epochs=3)
    assert last < first


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "sgd", "weight_decay": 0.1, "l1_decay": 0.01, "clip": 0.1},
        {"optimizer": "momentum", "schedule": "step", "loss": "quadratic", "freeze": "dense1"},
        {"optimizer": "rmsprop", "output": "sigmoid", "label_smoothing": 0.2, "target": "sex"},
        {"optimizer": "adam", "class_weights": "balanced", "weight_decay": 0.1},
        {"optimizer": "adamw", "weight_decay": 2, "label_smoothing": 0.2, "warmup": 0.3},
        {"optimizer": "muon", "weight_decay": 0.5, "schedule": "linear"},
        *({"loss": loss, "target": "body_mass_g"} for loss in ("mse", "mae", "huber")),
        *(
            {"loss": loss, "optimizer": "sgd", "target": target}
            for loss in ("hinge", "perceptron")
            for target in ("sex", "species")
        ),
    ],
    ids=str,
)
def test_full_batch_training_reaches_the_same_weights(options):
    common = {"architecture": "mlp", "data": str(PENGUINS), "target": "species", "keep": "last"}
    options = common | {"hidden": 6, "dropout": 0, "batch_size": 0, "epochs": 6} | options
    experiment = Experiment.from_options(options, COMPONENTS)
    model, examples = experiment.model, experiment.data.splits.train
    export_module(model, experiment.config.training, Path("model.py"))
    module = SimpleNamespace(**runpy.run_path("model.py"))
    network, y = module.load_network(), torch.tensor(examples.targets)
    x = torch.tensor(examples.get_inputs(slice(None)))
    losses = module.train(network, x, y if y.is_floating_point() else y.long())
    run = nnlab.train(**options)
    assert_close(losses, [record["train_running_loss"] for record in run.history])
    model.network.load_state_dict(run.weights)
    for key, expected in TorchNetwork(model.network).build_state_dict().items():
        assert_close(network.state_dict()[key], expected)


def test_branches_and_shared_layers_match():
    shared = nnlab.Dense(4)
    branches = nnlab.Parallel(nnlab.Sequential(), nnlab.Conv(2, padding=1))
    layers = nnlab.Reshape(4, 2), nnlab.Upsample(), branches, shared
    body = nnlab.Sequential(*layers, nnlab.Parallel(shared, nnlab.BatchNorm(), merge="add"))
    body = nnlab.Sequential(body, nnlab.GlobalAveragePool())
    original = Network(body, (8,), nnlab.Init(np.random.default_rng(0)))
    translated, names = TorchNetwork(original), {"torch": torch, "nn": torch.nn}
    exec(translated.format_source(), names)
    network = names["build_network"]().eval()
    network.load_state_dict({k: torch.tensor(v) for k, v in translated.build_state_dict().items()})
    x = SEQUENCES.astype(np.float32) / 50
    assert_close(network(torch.tensor(x)).detach(), original(x))
    assert sum(p.numel() for p in network.parameters()) == original.parameter_count


def test_subclass_with_its_own_forward_is_rejected_by_name():
    class Doubled(nnlab.Dense):
        def forward(self, x):
            return 2 * super().forward(x)

    with pytest.raises(nnlab.InputError, match="Doubled has no PyTorch form"):
        TorchNetwork(Network(Doubled(2), (2,), nnlab.Init(np.random.default_rng(0))))


def test_unsupported_date_format_is_rejected_by_name(cli):
    rows = [(f"2024{1 + i % 12:02}{1 + i % 28:02}", i / 7) for i in range(40)]
    write_csv("data.csv", [("date", "y"), *rows])
    cli("run --data data.csv --target y --task regression --kind date=date --epochs 1")
    assert "compact of the column 'date'" in cli.assert_usage_error("export last model.py")
    assert not list(Path().glob("model.*"))


def test_weights_replace_only_an_earlier_export(cli):
    for name in "ab":
        cli(f"run --data iris --epochs 1 --out {name}")
    write_file("mine.safetensors", "content")
    for stem in "a/model", "b/model", "mine":
        content = Path(f"{stem}.safetensors").read_bytes()
        assert "Choose another path" in cli.assert_usage_error(f"export a {stem}.py")
        assert Path(f"{stem}.safetensors").read_bytes() == content
        assert not Path(f"{stem}.py").exists()
    for _ in range(2):
        cli("export a model.py")
