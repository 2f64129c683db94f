"""The networks and datasets to time, and nnlab's trainer behind the baselines' interface."""

import numpy as np

import nnlab
from nnlab.experiments.data_cache import IN_MEMORY, DataCache
from nnlab.experiments.experiment import Experiment
from nnlab.plugin_host.loader import load_plugins
from nnlab.utils.seeding import create_rng

_DEFAULT_OPTIONS = {
    "data": "mnist",
    "schedule": "constant",
    "epochs": 1000,
    "dropout": 0,
    "lr": 0.001,
    "batch_size": 64,
    "clip": 0,
    "warmup": 0,
    "weight_decay": 0,
}
# Fixed here, because not every baseline implements the layers and options that `conv` suggests.
_CONV_OPTIONS = {
    "filters": (16, 32),
    "hidden": (64,),
    "batch_norm": False,
    "optimizer": "adam",
    "label_smoothing": 0,
    "betas": (0.9, 0.999),
    "augment": (),
    "pixels": "unit",
}


class Workload:
    """The options of a run, and the number of steps in one timed epoch.

    `input_shape` replaces the dataset with uniform noise. An option set to None is omitted.
    """

    def __init__(self, step_count, input_shape=None, **options):
        self.step_count = step_count
        self.input_shape = input_shape
        if options.get("architecture") == "conv":
            options = _CONV_OPTIONS | options
        options = _DEFAULT_OPTIONS | options
        self.options = {name: value for name, value in options.items() if value is not None}
        self.row_count = step_count * self.options["batch_size"]


_SGD = {"optimizer": "sgd", "batch_size": 10}
MAIN_WORKLOADS = {
    "2-8-8-2 tanh, SGD, batch 10": Workload(
        2000, data="spiral", size=30_000, hidden=(8, 8), activation="tanh", lr=0.03, **_SGD
    ),
    "784-30-10 sigmoid, SGD, batch 10": Workload(
        2000, hidden=30, activation="sigmoid", output="sigmoid", loss="quadratic", lr=3, **_SGD
    ),
    "784-256-128-10": Workload(300, hidden=(256, 128)),
    "8 residual blocks, 64 wide": Workload(
        300, architecture="residual", blocks=8, width=64, norm=False
    ),
    "Autoencoder 784-128-32-128-784": Workload(
        300, architecture="autoencoder", hidden=128, code=32, dropout=None
    ),
    "Conv 8 and 16 filters": Workload(
        100, architecture="conv", filters=(8, 16), padding=0, hidden=()
    ),
    "LSTM 64, 28 steps": Workload(100, architecture="recurrent", hidden=64),
}
COMPONENTS = load_plugins().components
_DATA_CACHE = DataCache()


def create_experiment(workload, components=COMPONENTS):
    options, data_cache = workload.options, _DATA_CACHE
    if shape := workload.input_shape:
        inputs = np.random.default_rng(0).random((2 * workload.row_count + 200, *shape), np.float32)
        source = nnlab.Arrays(inputs, np.arange(len(inputs)) % 10, sequences=len(shape) == 2)
        options = options | {"data": IN_MEMORY}
        data_cache = DataCache(source)
    return Experiment.from_options(options, components, data_cache)


class NnlabTrainer:
    """The trainer of `nnlab run`, restricted to the rows that make `workload.step_count` steps.

    Each baseline copies its `network`, `config`, `inputs` and `targets`.
    """

    def __init__(self, workload, components=COMPONENTS):
        experiment = create_experiment(workload, components)
        self._trainer = trainer = experiment.create_trainer()
        trainer.examples = trainer.examples.select_rows(slice(workload.row_count))
        trainer.warm_up()

        self.model = experiment.model
        self.network = experiment.model.network
        self.config = trainer.config
        self.inputs, self.targets = trainer.examples.get_batch(slice(None))

    def get_row_order(self, epoch):
        """Return the permutation of the rows that nnlab uses in `epoch`."""
        return create_rng(self.config.seed, "shuffle", epoch).permutation(len(self.inputs))

    def train_epoch(self, row_order=None):
        """Return the mean loss. `row_order` is ignored: nnlab derives it from the seed."""
        trainer, progress = self._trainer, self._trainer.progress
        while trainer.steps_left_in_epoch:  # without validation, which the baselines omit too
            trainer.run_timed_steps()
        mean_loss = progress.loss_sum / progress.row
        progress.epoch, progress.row, progress.loss_sum = progress.epoch + 1, 0, 0.0
        return mean_loss
