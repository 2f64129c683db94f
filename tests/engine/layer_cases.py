"""The layer cases, with irregular shapes, that the layer and replay tests share."""

import numpy as np

from nnlab import (
    ACTIVATIONS,
    GRU,
    LSTM,
    RNN,
    Activation,
    AveragePool,
    BatchNorm,
    Code,
    Context,
    Conv,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    GaussianLatent,
    GlobalAveragePool,
    Init,
    LastStep,
    LayerNorm,
    MaxPool,
    MultiHeadAttention,
    Noise,
    Parallel,
    Reshape,
    Residual,
    Ridge,
    RowByRow,
    Sequential,
    Upsample,
)
from nnlab.engine.network import Network

DETERMINISTIC_CASES = {
    **{name: (lambda name=name: Activation(name), (7,)) for name in ACTIVATIONS},
    "dense": (lambda: Dense(5), (7,)),
    "ridge": (lambda: Ridge(3), (7,)),
    "dense, one unit": (lambda: Dense(1), (3,)),
    "dense, one input": (lambda: Dense(70), (1,)),
    "dense, wide": (lambda: Dense(131), (301,)),
    "dense, at each step": (lambda: Dense(3), (4, 5)),
    "layer norm": (LayerNorm, (9,)),
    "conv": (lambda: Conv(3), (2, 6, 5)),
    "conv, 1×1": (lambda: Conv(1, 1), (3, 2, 3)),
    "conv, padded": (lambda: Conv(5, 3, 1, 2), (1, 4, 7)),
    "conv, strided": (lambda: Conv(7, 4, 3, 1), (3, 11, 9)),
    "max pool": (MaxPool, (3, 5, 7)),
    "max pool of 3": (lambda: MaxPool(3), (1, 7, 6)),
    "average pool": (AveragePool, (2, 7, 4)),
    "conv, sequence": (lambda: Conv(5, 3, 1, 1), (9, 2)),
    "conv, strided sequence": (lambda: Conv(3, 4, 2), (11, 3)),
    "max pool, sequence": (MaxPool, (7, 3)),
    "average pool, sequence": (lambda: AveragePool(3), (7, 2)),
    "global average pool": (GlobalAveragePool, (2, 3, 5)),
    "global average pool, sequence": (GlobalAveragePool, (5, 3)),
    "upsample": (Upsample, (2, 3, 4)),
    "upsample, sequence": (lambda: Upsample(3), (4, 2)),
    "batch norm": (BatchNorm, (3, 4, 5)),
    "batch norm, sequence": (BatchNorm, (5, 3)),
    "vanilla rnn": (lambda: RNN(5), (6, 3)),
    "gru": (lambda: GRU(19), (4, 3)),
    "lstm": (lambda: LSTM(7), (5, 2)),
    "lstm, one step": (lambda: LSTM(1), (1, 1)),
    "embedding": (lambda: Embedding(5), (4, 7)),
    "attention": (lambda: MultiHeadAttention(3), (5, 9)),
    "attention, causal and rotary": (lambda: MultiHeadAttention(2, True, True), (7, 8)),
    "flatten": (Flatten, (2, 3, 4)),
    "reshape": (lambda: Reshape(4, 6), (2, 3, 4)),
    "code": (Code, (5,)),
    "row by row": (RowByRow, (2, 3, 4)),
    "last step": (LastStep, (3, 4)),
    "average pool of 3": (lambda: AveragePool(3), (1, 7, 6)),
    "residual": (lambda: Residual(LayerNorm(), Dense(3), Activation("tanh"), Dense(5)), (5,)),
    "stages": (lambda: Sequential(Conv(4), MaxPool(), Activation("relu"), Conv(2, 2)), (1, 9, 8)),
    "parallel": (lambda: Parallel(Dense(3), Dense(2)), (5,)),
    "parallel images": (lambda: Parallel(Conv(2, 1), Conv(3, 3, padding=1)), (2, 4, 5)),
    "parallel sum": (lambda: Parallel(Dense(3), Dense(3), merge="add"), (5,)),
    "stacked": (lambda: Sequential(RowByRow(), GRU(4), LSTM(3), LastStep()), (2, 5, 3)),
}
STOCHASTIC_CASES = {"dropout": (lambda: Dropout(0.4), (11,)), "noise": (lambda: Noise(0.3), (4,))}
ALL_CASES = DETERMINISTIC_CASES | STOCHASTIC_CASES
ALL_CASES["latent"] = (lambda: GaussianLatent(kl_weight=0), (6,))
ALL_CASES["context"] = (lambda: Context(3), (5, 2))  # test_context.py has its reference


def build_case(name, dtype, batch_size=3):
    """Return a network of the case `name`, with every parameter perturbed, and an input batch."""
    create_layer, shape = ALL_CASES[name]
    rng = np.random.default_rng(0)
    network = Network(create_layer(), shape, Init(rng), dtype)
    network.values += rng.normal(0, 0.1, network.values.shape)
    network.set_training(True)
    for layer in network.iter_layers():
        layer.needs_input_gradient = True
    return network, rng.standard_normal((batch_size, *shape)).astype(dtype)
