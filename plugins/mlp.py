"""The multilayer perceptron: a hidden layer learns a basis, and the output layer combines it."""

from dataclasses import dataclass
from typing import Any

import nnlab


@dataclass(frozen=True)
class MLP(nnlab.Architecture):
    """A multilayer perceptron, with one hidden layer by default."""

    name = "mlp"
    tasks = ("classification", "regression", "forecast", "text")

    hidden: tuple[int, ...] = nnlab.option((128,), "Units in each hidden layer, or none", minimum=1)
    activation: tuple[str, ...] = nnlab.option(
        ("relu",), "Hidden activation, or one for each layer", choices=nnlab.ACTIVATIONS
    )
    dropout: tuple[float, ...] = nnlab.option(
        (0.0,), "Dropout rate, or one for each layer", minimum=0, maximum=0.95
    )
    batch_norm: bool = nnlab.option(False, "Apply batch normalization before each activation")
    embedding: int = nnlab.option(
        16, "For text: the embedding size of a character", minimum=1, tasks=("text",)
    )
    context: int = nnlab.option(
        8, "For text: characters read for each prediction", minimum=1, tasks=("text",)
    )

    def build(self, problem: nnlab.Problem) -> nnlab.Layer:
        inputs: list[nnlab.Layer] = [nnlab.Flatten()]
        if problem.task == "text":
            inputs = [nnlab.Embedding(self.embedding), nnlab.Context(self.context)]
        hidden = nnlab.build_dense_stack(
            self.hidden, self.activation, self.dropout, self.batch_norm
        )
        if problem.horizon and self.hidden:
            # y = ridge(x) + MLP(x). Most of a forecast is linear, and the hidden layers correct it.
            linear = nnlab.Ridge(problem.outputs)
            correction = nnlab.Sequential(hidden, nnlab.Dense(problem.outputs, gain=0.01))
            return nnlab.Sequential(*inputs, nnlab.Parallel(linear, correction, merge="add"))
        return nnlab.Sequential(*inputs, hidden, nnlab.Dense(problem.outputs))

    @classmethod
    def suggest(cls, problem: nnlab.Problem) -> dict[str, Any]:
        if problem.task == "text":
            return {"lr": 0.005}
        if problem.horizon:  # a wide window overfits; the loss is a sum over the outputs
            decay = 0.002 * problem.outputs
            return {"hidden": (64,), "dropout": 0.5, "lr": 0.001, "weight_decay": decay}
        if problem.rows <= 16:  # a truth table: few enough units to display each one
            return {"hidden": (8,), "activation": "tanh", "lr": 0.05, "epochs": 200}
        if problem.inputs <= 2:  # a sharp 2D decision boundary needs large weights
            return {"hidden": (64,), "lr": 0.05}
        if problem.kind == "image":
            return {"hidden": (256,)}
        return {"lr": 0.01 if problem.kind == "table" and problem.rows > 2_000 else 0.005}


@nnlab.hookimpl
def nnlab_architectures() -> list[type[nnlab.Architecture]]:
    return [MLP]
