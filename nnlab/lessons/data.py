"""Training set size, overfitting and regularization."""

from collections.abc import Iterator
from functools import cache

import numpy as np

import nnlab
from nnlab.lessons.common import build_table

TEXT = """
Generalization is a model's performance on examples that it was not trained on. We estimate it on
the validation set.

A model's capacity is the range of functions that it can fit. The small network here has 4 hidden
neurons, and the large one has two layers of 64.

The data is two interleaved crescents, with so much noise that the classes overlap. Even the best
decision boundary misclassifies some points.

The rows knob sets the size of the training set. The validation set always has 1,000 rows.
"""
EXPLANATION = """
With few rows, the large network bends its boundary around each one, noise included. This is
overfitting: the training loss keeps falling while the validation loss rises. Train it, and press v
for both curves. Underfitting is the opposite: the model is too limited to fit even the training
set.

Weight decay pulls every weight toward zero, which keeps the boundary smooth. Its classic form adds
a penalty of strength λ, the L2 penalty:

    loss + ½ λ Σ w²

The penalty adds λw to the gradient of w. An SGD step with η = 0.1 and λ = 0.01 therefore shrinks
each weight by 0.1%. The weight decay knob is λ, and too large a value underfits.

More data helps more still. Press v for a table of both networks at each size. It trains all eight,
which takes a few seconds.

One accuracy can hide a lot. The last view splits it by group: points near the middle, where the
classes overlap, score much worse.
"""
TERMS = {
    "generalization": "A model's performance on examples that it was not trained on.",
    "capacity": "The range of functions that a model can fit.",
    "overfitting": "Fitting the noise in the training set, at the expense of new examples.",
    "underfitting": "Failing to fit even the training set.",
    "weight decay": "Shrinking every weight toward zero at each update.",
    "L2 penalty": "A term of the loss that is proportional to the sum of the squared weights.",
}
HIDDEN_WIDTHS = {"small": (4,), "large": (64, 64)}
TRAIN_SIZES = [20, 50, 200, 1000]


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    row_count = knobs["rows"]
    data = {"data": "moons", "noise": 0.6, "size": row_count + 2000}
    training = {"epochs": 200, "batch_size": max(row_count // 10, 10), "lr": 0.02, "keep": "last"}
    model = {"hidden": HIDDEN_WIDTHS[knobs["model"]], "weight_decay": knobs["weight decay"]}
    return data | training | model | {"split": (row_count, 1000, 1000)}


@cache
def compute_accuracy(model: str, row_count: int, weight_decay: float = 0) -> float:
    options = build_options({"model": model, "rows": row_count, "weight decay": weight_decay})
    return nnlab.Desk.trained(options).score("accuracy")


def build_size_table(desk: nnlab.Desk) -> nnlab.Figure:
    columns = {"rows": [str(row_count) for row_count in TRAIN_SIZES]}
    for model in HIDDEN_WIDTHS:
        columns[model] = [f"{compute_accuracy(model, row_count):.1%}" for row_count in TRAIN_SIZES]
    return build_table("Validation accuracy, no weight decay", columns)


def build_group_table(desk: nnlab.Desk) -> nnlab.Figure:
    validation = desk.experiment.data.splits.validation
    is_central = abs(validation.inputs[:, 1]) < 0.7
    accuracies = []
    for mask in np.ones_like(is_central), is_central, ~is_central:
        metrics = desk.experiment.model.evaluate(validation.select_rows(mask))
        accuracies.append(f"{metrics['accuracy']:.1%}")
    groups = ["all", "near the middle", "further out"]
    return build_table("Accuracy by group", {"group": groups, "accuracy": accuracies})


def run_checks() -> Iterator[nnlab.Check]:
    small, large = compute_accuracy("small", 1000), compute_accuracy("large", 20)
    yield nnlab.Check.above("small model on 1,000 rows, against large on 20", small, large)
    accuracies = compute_accuracy("large", 50, 0.01), compute_accuracy("large", 50)
    yield nnlab.Check.above("large model on 50 rows, weight decay against none", *accuracies)


LESSON = nnlab.Lesson(
    name="data",
    title="Data, overfitting and weight decay",
    unit="Generalization",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("rows", TRAIN_SIZES, 50),
        nnlab.Knob("model", list(HIDDEN_WIDTHS), "large"),
        nnlab.Knob("weight decay", [0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]),
    ],
    question=nnlab.Question(
        "Which generalizes better to new points?",
        ["4 neurons and 1,000 rows", "128 neurons and 20 rows", "They are about equal"],
        "4 neurons and 1,000 rows",
        "No network can learn what its data does not show. So compare methods on the same data.",
        feedback={
            "128 neurons and 20 rows": (
                "It can fit its 20 rows perfectly, but much of what it fits is noise."
            ),
            "They are about equal": (
                "Capacity cannot replace data: 20 noisy points do not locate the boundary."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Keep the large model and 50 rows, and bring the validation loss below 0.4.",
        lambda desk: desk["model"] == "large" and desk["rows"] == 50 and desk.score("loss") < 0.4,
        {"weight decay": 0.01},
    ),
    experiment=build_options,
    views=["boundary", "loss", build_size_table, build_group_table],
    checks=run_checks,
    summary=(
        "A model overfits when it fits the noise in its training set. Detect that on the "
        "validation set, and reduce it with more data or weight decay."
    ),
    pytorch="the weight_decay argument of torch.optim.SGD or torch.optim.AdamW",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
