"""Training submitted options again: the parameter and operation counts, and the training itself."""

import math

from nnlab.engine.layers.attention import MultiHeadAttention
from nnlab.engine.layers.dense import Ridge
from nnlab.engine.network import Network
from nnlab.engine.state import DivergenceError
from nnlab.errors import InputError
from nnlab.experiments.experiment import Experiment
from nnlab.utils.arrays import Shape
from nnlab.utils.threads import use_threads

# Fixed overheads dominate the time of a small network, so they count as operations.
STEP_OPERATIONS, EPOCH_OPERATIONS = 500_000, 10_000_000
UPDATE_OPERATIONS = 10  # of the optimizer, for each parameter and step


def count_parameters(network: Network) -> int:
    """Return the trainable parameters plus those of `Ridge` layers, which are also fitted."""
    layers = [layer for layer in network.named_layers.values() if isinstance(layer, Ridge)]
    return network.parameter_count + sum(
        parameter.value.size for layer in layers for parameter in layer.parameters().values()
    )


def count_forward_operations(network: Network) -> int:
    """Return the multiply-adds for one example, plus one for each input and activation."""
    total = network.values_per_example
    for layer in network.named_layers.values():
        weight_count = sum(p.value.size for p in layer.parameters().values() if p.value.ndim > 1)
        shape = layer.input_shape if layer.loops else layer.output_shape
        total += weight_count * _count_positions(shape)
        if isinstance(layer, MultiHeadAttention):  # QKᵀ and its product with V: 2 T² F
            total += 2 * shape[0] * math.prod(shape)
    return total


def _count_positions(shape: Shape) -> int:
    """Return how often a weight is used: H × W for (C, H, W), T for (T, F), and 1 for (F,)."""
    return math.prod(shape[1:] if len(shape) == 3 else shape[:-1])


def count_training_operations(experiment: Experiment) -> int:
    """Return an estimate that depends only on the options and the data, not on the machine."""
    config, splits, network = experiment.config, experiment.data.splits, experiment.model.network
    row_count = len(splits.train)
    edited_sizes = [int(edit.value) for edit in config.edits if edit.name == "batch_size"]
    batch_size = min(size or row_count for size in (config.training.batch_size, *edited_sizes))
    step_cost = STEP_OPERATIONS + UPDATE_OPERATIONS * network.parameter_count
    # The backward pass costs two forward passes.
    pass_count = 3 * row_count + len(splits.validation)
    epoch_cost = pass_count * count_forward_operations(network) + EPOCH_OPERATIONS
    return config.training.epochs * (epoch_cost + math.ceil(row_count / batch_size) * step_cost)


def train_network(experiment: Experiment) -> None:
    """Train on one thread, store nothing, and load the weights that `--keep` selects."""
    trainer = experiment.create_trainer()
    try:
        with use_threads(1):
            for _ in trainer.train():
                pass
    except DivergenceError:
        seed = trainer.config.seed
        raise InputError(f"Training diverged with seed {seed}. Lower --lr.") from None
    trainer.load_selected_weights()
