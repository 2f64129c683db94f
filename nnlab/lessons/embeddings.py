"""Character embeddings in a model that predicts the next character."""

from collections.abc import Iterator

import numpy as np

import nnlab

TEXT = """
A network reads numbers, so text is first cut into tokens. Here a token is one character. In a large
language model it is a word or part of one. The vocabulary is the set of all V distinct tokens.

One-hot encoding makes every two tokens equally far apart. An embedding instead gives each token a
vector of E numbers, looked up in a table. The table starts random, and is trained with the rest of
the network. With E = 2, it might hold:

    e → (1.5, 0.1)
    n → (0.4, −0.9)
    t → (−0.9, −1.0)

This model reads lines such as "nineteen, twenty, twenty-one". It embeds the last few characters,
the context, joins their vectors, and predicts the next character with one hidden layer.

Train, and watch each character move on the map, where sp is the space and \\n the line break. Press
v for the table, and for text that the model writes.
"""
EXPLANATION = """
Write the table as a matrix W with one column for each token. A one-hot x has a single 1, at the
token's index i, so the product selects that column:

    W x = column i of W

An embedding is therefore a dense layer on one-hot inputs, with no bias and no activation. The
lookup only skips the multiplications by 0. It has V × E parameters, and the loss gradient is 0 for
the tokens that are not in the batch.

The model is never told what a token means. Tokens that call for similar predictions receive similar
gradients, so they tend to move together. A larger E leaves room for more distinctions, and the map
then shows only the two directions in which the vectors vary most (PCA).
"""


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    network = {"embedding": knobs["embedding size"], "context": knobs["context"], "hidden": 64}
    training = {"data": "counting", "size": 600, "epochs": 20, "lr": 0.02}
    return {"architecture": "mlp"} | network | training


def get_embedding(desk: nnlab.Desk) -> nnlab.Embedding:
    return next(layer for layer in desk.network.layers if isinstance(layer, nnlab.Embedding))


def build_vector_table(desk: nnlab.Desk) -> nnlab.Figure:
    vectors = get_embedding(desk).weight.value.T[1:]  # token 0 does not occur in training
    labels = [repr(token) for token in desk.experiment.data.problem.classes[1:]]
    columns = [f"e{index + 1}" for index in range(vectors.shape[1])]
    return nnlab.Heat(vectors.copy(), labels, columns, title="The vector of each token")


def run_checks() -> Iterator[nnlab.Check]:
    desks = [
        nnlab.Desk.trained(build_options({"embedding size": size, "context": 4})) for size in (1, 8)
    ]
    losses = [desk.score("loss") for desk in desks]
    yield nnlab.Check.falling("validation loss at embedding sizes 1 and 8", losses)

    embedding = get_embedding(desks[-1])
    weight = embedding.weight.value  # (E, V)
    tokens = np.array([3, 7, 3, 12])
    one_hot = np.eye(weight.shape[1])[tokens]
    vectors = embedding.forward(one_hot).copy()
    yield nnlab.Check.near("the embedding is a table lookup", vectors, weight.T[tokens])
    dense_outputs = nnlab.by_hand((weight, 0, "identity")).forward(one_hot)
    yield nnlab.Check.near("it equals a dense layer on one-hot inputs", vectors, dense_outputs)
    embedding.backward(np.ones_like(vectors))
    updated_tokens = np.flatnonzero(embedding.weight.grad.any(axis=0))
    yield nnlab.Check.near("tokens with a gradient", updated_tokens, np.unique(tokens))


LESSON = nnlab.Lesson(
    name="embeddings",
    title="From tokens to vectors",
    unit="Sequences",
    text=TEXT,
    knobs=[nnlab.Knob("embedding size", [1, 2, 4, 8, 16], 2), nnlab.Knob("context", [1, 2, 4, 8])],
    question=nnlab.Question(
        "Can a dense layer on one-hot inputs compute the same vectors as the table?",
        ["Yes, exactly", "Only approximately", "Only with an activation function"],
        "Yes, exactly",
        "Multiplying a matrix by a one-hot vector selects one of its columns.",
        feedback={
            "Only approximately": "Each token has its own weights, which can hold any vector.",
            "Only with an activation function": (
                "One-hot inputs are linearly independent, so a linear map can send each anywhere."
            ),
        },
    ),
    explanation=EXPLANATION,
    challenge=nnlab.Challenge(
        "Reach a validation loss below 0.6 with an embedding size of 4 or less.",
        lambda desk: desk["embedding size"] <= 4 and desk.score("loss") < 0.6,
        {"embedding size": 4, "context": 8},
    ),
    summary=(
        "An embedding is a trained table with one vector for each token. "
        "It equals a dense layer without a bias on one-hot inputs."
    ),
    pytorch="torch.nn.Embedding",
    terms={
        "token": "One unit of text that a model reads: a character, a word or part of a word.",
        "vocabulary": "The set of all distinct tokens that a model can read.",
        "context": "The preceding tokens from which a model predicts the next one.",
        "embedding": "A trained table that maps each token to a vector.",
    },
    experiment=build_options,
    views=["embeddings", build_vector_table, "sample", "loss"],
    checks=run_checks,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
