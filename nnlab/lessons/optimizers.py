"""SGD, momentum and Adam on an ill-conditioned quadratic loss."""

import math
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

import nnlab
from nnlab.engine.optimizers import OPTIMIZERS

TEXT = """
An optimizer is the rule that converts each gradient g into an update of the weights. SGD subtracts
ηg.

Curvature is the second derivative of the loss: how fast the gradient changes. This loss is a narrow
valley, with a curvature of 1 along it and 100 across it:

    L = (w₁² + 100 w₂²) / 2

A learning rate that is stable across the valley makes little progress along it.

With momentum, the update follows a velocity v, a decaying sum of past gradients:

    v ← 0.9 v + g
    w ← w − η v

A constant gradient of 1 gives v = 1, 1.9, 2.71, and so on.

Adam keeps two moving averages for each weight:

    m ← 0.9 m + 0.1 g
    s ← 0.999 s + 0.001 g²

Both start at 0, so at step t it corrects them to M and S, then updates w:

    M = m / (1 − 0.9ᵗ)
    S = s / (1 − 0.999ᵗ)
    w ← w − η M / (√S + ε)

The tiny ε prevents division by 0. The plot shows the path of the weights. Press v to compare the
optimizers, each at its best η.
"""
EXPLANATION = """
After one gradient, m = 0.1 g and s = 0.001 g², so M = g and S = g². The step is −ηg/|g|: it has
length η in each coordinate. Adam's steps do not depend on the scale of a weight's gradient, so one
learning rate suits many layers.

SGD diverges here when η exceeds 2/100, that is, 2 over the largest curvature. Below that, each step
removes at most 2% of the distance along the valley.

Across the valley the gradient alternates in sign, so it cancels in the velocity. Along the valley
it accumulates, to as much as 10 times one gradient.

Adam scales each weight separately, so its path depends on the axes. Rotate the valley: SGD and
momentum need the same number of steps as before. At η = 0.1, Adam needs over twice as many.
"""
STEP_COUNT = 400
TARGET_LOSS = 1e-3
CURVATURES = np.array([1, 100])  # along and across the valley
START = np.array([-4, 0.5])  # along and across the valley
ROTATIONS = {"aligned": np.eye(2), "rotated": np.array([[1, -1], [1, 1]]) / math.sqrt(2)}
OPTIMIZER_NAMES = ["sgd", "momentum", "adam"]
LEARNING_RATES = [0.001, 0.003, 0.01, 0.015, 0.019, 0.021, 0.03, 0.1, 0.3, 1]


def compute_loss(weights: nnlab.Array, valley: str) -> nnlab.Array:
    """Return ½ Σ curvature · u² for `weights` (..., 2), where u is in the valley's axes."""
    return np.asarray(np.square(weights @ ROTATIONS[valley]) @ CURVATURES / 2)


@cache
def compute_path(optimizer_name: str, learning_rate: float, valley: str) -> nnlab.Array:
    """Return the weights (steps + 1, 2). The path ends early if it diverges."""
    optimizer = next(optimizer for optimizer in OPTIMIZERS if optimizer.name == optimizer_name)
    rotation = ROTATIONS[valley]
    hessian = (rotation * CURVATURES @ rotation.T).astype(np.float32)
    weights = (rotation @ START).astype(np.float32)
    state, path = np.zeros((optimizer.slots, 2), np.float32), [weights.copy()]
    for step in range(1, STEP_COUNT + 1):
        optimizer.update(weights, hessian @ weights, state, float(learning_rate), step)
        path.append(weights.copy())
        if math.hypot(*weights) > 100:
            break
    return np.array(path, float)


def count_steps(optimizer_name: str, learning_rate: float, valley: str) -> float:
    """Return the step from which the loss stays below `TARGET_LOSS`, or infinity if none."""
    losses = compute_loss(compute_path(optimizer_name, learning_rate, valley), valley)
    step_count = int(np.flatnonzero(losses >= TARGET_LOSS)[-1]) + 1
    return step_count if step_count < len(losses) else math.inf


def find_best_rate(optimizer_name: str, learning_rates: Iterable[float], valley: str) -> float:
    return min(learning_rates, key=lambda rate: count_steps(optimizer_name, rate, valley))


def plot_path(desk: nnlab.Desk) -> nnlab.Figure:
    settings = desk["optimizer"], desk["η"], desk["valley"]
    path, step_count = compute_path(*settings), count_steps(*settings)
    if math.isfinite(step_count):
        title = f"Converged in {step_count} steps"
    else:
        title = "Diverged" if len(path) <= STEP_COUNT else f"Not converged in {STEP_COUNT} steps"
    x_range, y_range = (-5, 2), ((-1, 1) if desk["valley"] == "aligned" else (-4, 2))
    grid = np.meshgrid(np.linspace(*x_range, 80), np.linspace(*y_range[::-1], 60))
    height = np.sqrt(compute_loss(np.stack(grid, axis=-1), desk["valley"]))
    levels = nnlab.Shading(np.zeros(height.shape, int), np.floor(6 * height / height.max()) / 7)
    series = [nnlab.Series(path[:, 0], path[:, 1], "path", 3)]
    return nnlab.Chart(series, "w1", x_range=x_range, y_range=y_range, shading=levels, title=title)


def plot_losses(desk: nnlab.Desk) -> nnlab.Figure:
    valley, series = desk["valley"], []
    for color, name in enumerate(OPTIMIZER_NAMES):
        path = compute_path(name, find_best_rate(name, LEARNING_RATES, valley), valley)
        losses = compute_loss(path, valley)
        visible_losses = np.where(losses > TARGET_LOSS / 100, losses, np.nan)
        series.append(nnlab.Series(np.arange(len(path)), visible_losses, name, color))
    return nnlab.Chart(series, "step", log=True, title="Loss at each optimizer's best η")


def run_checks() -> Iterator[nnlab.Check]:
    path = compute_path("adam", 0.01, "aligned")
    yield nnlab.Check.near("Adam's first step at η = 0.01", path[1] - path[0], [0.01, -0.01])
    sgd_rate = find_best_rate("sgd", np.linspace(0.001, 0.021, 101), "aligned")
    sgd_steps = count_steps("sgd", sgd_rate, "aligned")
    yield nnlab.Check.near("SGD's best η is 2 / (1 + 100)", sgd_rate, 2 / 101, 5e-4)
    momentum_rate = find_best_rate("momentum", LEARNING_RATES, "aligned")
    momentum_steps = count_steps("momentum", momentum_rate, "aligned")
    yield nnlab.Check.below("steps of momentum, against SGD's fewest", momentum_steps, sgd_steps)
    step_counts = [count_steps(name, 0.015, "rotated") for name in ("sgd", "momentum")]
    expected = [count_steps(name, 0.015, "aligned") for name in ("sgd", "momentum")]
    yield nnlab.Check.near("steps of SGD and momentum after rotation", step_counts, expected)
    aligned, rotated = (count_steps("adam", 0.1, valley) for valley in ROTATIONS)
    yield nnlab.Check.above("factor on Adam's steps after rotation, η = 0.1", rotated / aligned, 2)


LESSON = nnlab.Lesson(
    name="optimizers",
    title="Momentum and Adam",
    unit="Training",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("optimizer", OPTIMIZER_NAMES),
        nnlab.Knob("η", LEARNING_RATES, 0.019),
        nnlab.Knob("valley", list(ROTATIONS)),
    ],
    question=nnlab.Question(
        "The first gradient is (−4, 50), and η = 0.01. What is Adam's first step?",
        ["(0.04, −0.5)", "(0.01, −0.01)", "(0.0008, −0.00997)"],
        "(0.01, −0.01)",
        "Adam divides each coordinate by its own magnitude, which leaves only the sign.",
        {
            "(0.04, −0.5)": "That is −ηg, the first step of SGD and of momentum.",
            "(0.0008, −0.00997)": "That divides by the length of the whole gradient.",
        },
    ),
    challenge=nnlab.Challenge(
        f"Converge, to a loss that stays below {TARGET_LOSS}, in fewer than 100 steps.",
        lambda desk: count_steps(desk["optimizer"], desk["η"], desk["valley"]) < 100,
        {"optimizer": "momentum", "η": 0.01},
    ),
    summary="The largest curvature limits SGD's learning rate. Momentum accumulates the consistent "
    "part of the gradient, and Adam also scales the step of each weight separately.",
    pytorch="torch.optim.SGD with momentum=0.9, and torch.optim.Adam",
    terms={
        "optimizer": "The rule that converts gradients into updates of the parameters.",
        "curvature": "The second derivative of the loss along a direction.",
        "momentum": "An optimizer that steps along a decaying sum of past gradients.",
        "Adam": "An optimizer that divides each weight's average gradient by the root of its "
        "average squared gradient.",
    },
    views=[plot_path, plot_losses],
    checks=run_checks,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
