from nnlab.experiments.experiment import Experiment
from nnlab.teaching import retraining
from tests.support.components import COMPONENTS


def test_operation_count_of_dense_network():
    options = {"data": "iris", "hidden": 5, "epochs": 7, "batch_size": 50, "split": "100,25,25"}
    experiment = Experiment.from_options(options, COMPONENTS)
    train_count, validation_count, _ = map(len, experiment.data.splits)
    forward = 4 * 5 + 5 * 3 + experiment.model.network.values_per_example
    step = 500_000 + 10 * (4 * 5 + 5 + 5 * 3 + 3)
    epoch = (3 * train_count + validation_count) * forward + -(-train_count // 50) * step
    assert retraining.count_training_operations(experiment) == 7 * (epoch + 10_000_000)


def test_convolution_weights_count_once_for_each_pixel():
    options = {"architecture": "conv", "filters": 6}
    network = Experiment.from_options(options, COMPONENTS).model.network
    weights = {name: p.value for name, p in network.named_parameters.items() if p.value.ndim > 1}
    expected = sum(w.size * (8 * 8 if w.ndim == 4 else 1) for w in weights.values())
    assert retraining.count_forward_operations(network) == expected + network.values_per_example
