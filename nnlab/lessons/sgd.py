"""Mini-batch gradients as estimates of the full gradient."""

from collections.abc import Iterator

import numpy as np

import nnlab

TEXT = """
The loss is a mean over the training set, and so is its gradient. One exact step therefore costs a
pass through every example.

Stochastic gradient descent (SGD) estimates the gradient from a mini-batch, a small random sample of
examples. Their number m is the batch size. An epoch is one pass through all n examples:

    steps per epoch = ⌈n / m⌉

The brackets round up. Here n = 420 points lie in two crescents, so m = 64 makes 7 steps. Each dot
in the plot is one mini-batch's gradient for two of the weights, and the larger marker is the full
gradient.

The scatter around it is the estimate's noise. Its variance is the mean squared distance from the
mean, and its standard deviation (std) is the square root of that.
"""
EXPLANATION = """
The estimate is unbiased: on average it equals the full gradient. For m much smaller than n, its
standard deviation is:

    std(m) ≈ std(1) / √m

A batch of 64 costs 64 times the work of one example, and has only 8 times less noise. For the same
work, many noisy steps usually make more progress than a few exact ones. The full batch makes one
step in an epoch. A batch size of 1, called online learning, makes 420.

In practice, hardware processes a batch in parallel, so sizes from 32 to 256 are common. Like the
learning rate, the batch size is a hyperparameter: you choose it, and training does not. Press space
to train with a few sizes, and v for the loss and the decision boundary.
"""
TERMS = {
    "stochastic gradient descent": (
        "Gradient descent with each gradient estimated from a random mini-batch (SGD)."
    ),
    "mini-batch": "The sample of training examples used for one update.",
    "batch size": "The number of examples in a mini-batch.",
    "epoch": "One pass through the whole training set.",
    "variance": "The mean squared distance of values from their mean.",
    "standard deviation": "The square root of the variance, a measure of spread (std).",
    "online learning": "Updating the weights after each single example.",
    "hyperparameter": "A setting that is chosen before training rather than learned.",
}
ROW_COUNT = 420  # in the training split of `moons`


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    training = {"optimizer": "sgd", "lr": 0.1, "schedule": "constant", "epochs": 10}
    return training | {"data": "moons", "hidden": 16, "batch_size": knobs["batch size"]}


def compute_gradients(desk: nnlab.Desk, batch_size: int) -> nnlab.Array:
    """Return the gradient of each batch of one epoch at the current weights, (batch, parameter)."""
    network = desk.network
    order = np.random.default_rng(0).permutation(ROW_COUNT)
    gradients = []
    for start in range(0, ROW_COUNT, batch_size):
        x, y = desk.experiment.data.splits.train.get_batch(order[start : start + batch_size])
        network.backward(desk.experiment.model.loss(network.forward(x), y)[1])
        gradients.append(network.grads.copy())
    return np.array(gradients)


def plot_gradients(desk: nnlab.Desk) -> nnlab.Figure:
    weight_indices = [0, 16]  # the two weights of the first hidden neuron
    per_row, per_batch, full = (
        compute_gradients(desk, batch_size)[:, weight_indices]
        for batch_size in (1, desk["batch size"], ROW_COUNT)
    )
    radius = 2 * float(per_row.std()) or 1.0
    x_range, y_range = ((center - radius, center + radius) for center in full[0].tolist())
    batches = nnlab.Series(per_batch[:, 0], per_batch[:, 1], "mini-batch", 2, "dots")
    mean = nnlab.Series(full[:, 0], full[:, 1], "full batch", 3, "points")
    title = f"Gradients: {len(per_batch)} in an epoch"
    return nnlab.Chart([batches, mean], x_range=x_range, y_range=y_range, title=title)


def run_checks() -> Iterator[nnlab.Check]:
    desk = nnlab.Desk.trained(build_options({"batch size": 64}) | {"epochs": 1})
    batch_sizes = np.bincount(np.arange(ROW_COUNT) // 64)  # the last batch is smaller
    mean = np.average(compute_gradients(desk, 64), axis=0, weights=batch_sizes)
    full = compute_gradients(desk, ROW_COUNT)[0]
    yield nnlab.Check.near("batch gradients average to the full one", mean, full)
    yield nnlab.Check.near("updates for 420 rows in batches of 64", desk.history[0]["step"], 7)
    stds = [compute_gradients(desk, size).std(axis=0).mean() for size in (1, 4, 20, 60)]
    yield nnlab.Check.falling("standard deviation at batch sizes 1, 4, 20 and 60", stds)


LESSON = nnlab.Lesson(
    name="sgd",
    title="Stochastic gradient descent",
    unit="Training",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("batch size", [1, 2, 4, 16, 64, 210, ROW_COUNT], 64)],
    question=nnlab.Question(
        "Make a small batch four times as large. The standard deviation of its gradient roughly…",
        ["stays the same", "halves", "falls to a quarter"],
        "halves",
        "The gradient is a mean of m terms, so its variance falls as 1/m, and its standard "
        "deviation as 1/√m.",
        feedback={
            "stays the same": (
                "The mean stays the same. The errors of more examples partly cancel."
            ),
            "falls to a quarter": (
                "The variance falls to a quarter. The standard deviation is its square root."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Reach a validation accuracy above 97% within these 10 epochs.",
        lambda desk: desk.score("accuracy") > 0.97,
        {"batch size": 2},
    ),
    experiment=build_options,
    views=[plot_gradients, "loss", "boundary"],
    checks=run_checks,
    summary=(
        "SGD follows a cheap, noisy, unbiased estimate of the gradient. Four times the batch size"
        " only halves the noise."
    ),
    pytorch="torch.optim.SGD with torch.utils.data.DataLoader",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
