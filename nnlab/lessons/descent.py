"""Gradient descent on cost functions of one and two weights."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

import nnlab
from nnlab.engine.optimizers import sgd
from nnlab.engine.schedules import SCHEDULES
from nnlab.lessons.common import build_table

TEXT = """
The loss, or cost C, is a function of the weights. The partial derivative ∂C/∂w is its slope along
one weight, with the others fixed. The gradient ∇C is the vector of all these slopes, and points
where C rises fastest.

Gradient descent repeatedly steps the opposite way, scaled by the learning rate η:

    w ← w − η ∇C

The plot shows 30 steps from (3, 1) on the quadratic surface, where each shaded band is a range of
C:

    C  = w1² / 2 + 2 w2²
    ∇C = (w1, 4 w2)

With η = 0.1, the first step lowers C from 6.5 to 4.365:

    ∇C = (3, 4)
    w  ← (3, 1) − 0.1 × (3, 4)
       = (2.7, 0.6)

The gradient's length ‖∇C‖ is 5 there. Of all steps of length 0.1, the best is about (−0.06, −0.08),
straight against it.
"""
EXPLANATION = """
For a small step, the cost changes by about:

    ΔC ≈ −η ‖∇C‖²

For the first step that is −0.1 × 25 = −2.5, and the actual change is −2.135. Press v to compare the
two at every step.

The estimate is never positive, but it ignores how the slope changes along the step. A large step
overshoots, and if each overshoot is larger than the last, the result is divergence. Here that
starts above η = 0.5.

Set the surface to non-convex, which has one weight and two minima. A local minimum is lower than
its surroundings; the global minimum is the lowest of all. Small steps stop in the first one that
they reach.

A learning rate schedule changes η over time: cosine starts with large steps, then decays toward 0.

Why not maximize accuracy directly? Press v until you see it plotted beside a cost. It is flat
between its jumps, so its gradient is zero almost everywhere.
"""
TERMS = {
    "partial derivative": "A function's derivative for one input, with the others held fixed.",
    "gradient": (
        "The vector of a function's partial derivatives, which points in the direction of "
        "steepest ascent."
    ),
    "gradient descent": "Minimizing a loss by repeated steps against its gradient.",
    "divergence": "Growth of the loss without bound during training.",
    "local minimum": "A point whose loss is lower than at all nearby points.",
    "global minimum": "A point with the lowest loss of all.",
    "learning rate schedule": "A rule that changes the learning rate during training.",
}
STEP_COUNT = 30


class CostSurface(NamedTuple):
    """A cost function and its gradient. Axis 0 of their argument indexes the weights."""

    compute_cost: Callable[[nnlab.Array], nnlab.Array]
    compute_gradient: Callable[[nnlab.Array], nnlab.Array]
    initial_weights: list[float]


SURFACES = {
    "quadratic": CostSurface(lambda w: w[0] ** 2 / 2 + 2 * w[1] ** 2, lambda w: w * [1, 4], [3, 1]),
    "non-convex": CostSurface(
        # A parabola plus a Gaussian bump, which has one minimum on each side.
        lambda w: w[0] ** 2 / 8 + 2 * np.exp(-((w[0] - 2.5) ** 2)),
        lambda w: w / 4 - 4 * (w - 2.5) * np.exp(-((w - 2.5) ** 2)),
        [5.5],
    ),
}


def run_descent(knobs: nnlab.Knobs) -> tuple[nnlab.Array, nnlab.Array, nnlab.Array]:
    """Return the weights (D, steps + 1), their costs, and each step's predicted change in cost."""
    compute_cost, compute_gradient, initial_weights = SURFACES[knobs["surface"]]
    schedule = SCHEDULES[knobs["schedule"]](np.arange(STEP_COUNT) / STEP_COUNT)
    weights = np.array(initial_weights, float)
    points, predicted_changes = [weights.copy()], []
    for learning_rate in knobs["η"] * schedule:
        gradient = compute_gradient(weights)
        predicted_changes.append(-learning_rate * np.square(gradient).sum())
        sgd(weights, gradient, np.empty((0, 0)), learning_rate, 1)
        points.append(weights.copy())
    path = np.transpose(points)
    return path, compute_cost(path), np.array(predicted_changes)


def plot_path(desk: nnlab.Desk) -> nnlab.Figure:
    compute_cost = SURFACES[desk["surface"]].compute_cost
    path, costs, _ = run_descent(desk.knobs)
    title = f"Cost after {STEP_COUNT} steps: {costs[-1]:.3g}"
    if len(path) == 1:
        x = np.linspace(-7, 7, 200)
        series = [
            nnlab.Series(x, compute_cost(x[None]), color=-1),
            nnlab.Series(path[0], costs, color=2),
            nnlab.Series(path[0, -1:], costs[-1:], "end", 3, "points"),
        ]
        return nnlab.Chart(series, "w", x_range=(-7, 7), y_range=(0, 8), title=title)
    grid = np.array(np.meshgrid(np.linspace(-4, 4, 80), np.linspace(2, -2, 60)))
    height = np.sqrt(compute_cost(grid))
    levels = nnlab.Shading(np.zeros(height.shape, int), np.floor(1.5 * height) / 6)
    series = [nnlab.Series(path[0], path[1], "path", 3)]
    return nnlab.Chart(series, "w1", x_range=(-4, 4), y_range=(-2, 2), shading=levels, title=title)


def build_change_table(desk: nnlab.Desk) -> nnlab.Figure:
    _, costs, predicted = run_descent(desk.knobs)
    actual = np.diff(costs)
    columns = {"step": np.arange(1, STEP_COUNT + 1), "−η‖∇C‖²": predicted, "actual": actual}
    return build_table("Change in cost", columns, actual > 0)


def plot_cost_and_accuracy(desk: nnlab.Desk) -> nnlab.Figure:
    x, y = np.arange(6.0)[:, None], np.array([0, 0, 1, 0, 1, 1.0])
    biases = np.linspace(-7, 2, 200)  # one neuron for each
    outputs = nnlab.by_hand((np.ones((len(biases), 1)), biases, "sigmoid")).forward(x).T
    cost = nnlab.Series(biases, ((outputs - y) ** 2).mean(axis=1) / 2, "cost", 2)
    accuracy = nnlab.Series(biases, ((outputs > 0.5) == y).mean(axis=1), "accuracy", 3)
    return nnlab.Chart([cost, accuracy], "bias", title="Smooth cost, stepwise accuracy")


def run_checks() -> Iterator[nnlab.Check]:
    knobs = {"surface": "quadratic", "η": 1e-4, "schedule": "constant"}
    path, costs, predicted = run_descent(knobs)
    yield nnlab.Check.near("ΔC ≈ −η‖∇C‖²", costs[1] - costs[0], predicted[0], 1e-6)
    compute_cost, compute_gradient, _ = SURFACES["quadratic"]
    start = path[:, 0]
    angles = np.linspace(0, 2 * np.pi, 3600)
    # The search uses short steps, for which the curvature is negligible.
    steps = 1e-3 * np.array([np.cos(angles), np.sin(angles)])
    best_step = 100 * steps[:, compute_cost(start[:, None] + steps).argmin()]
    yield nnlab.Check.near("∇C at the start", compute_gradient(start), [3, 4])
    yield nnlab.Check.near("best step of length 0.1", best_step, [-0.06, -0.08], 1e-3)
    change = compute_cost(start + best_step) - costs[0]
    yield nnlab.Check.near("ΔC of that step", change, -0.5, 0.02)
    first_costs = run_descent(knobs | {"η": 0.1})[1][:2]
    yield nnlab.Check.near("cost before and after one step at η = 0.1", first_costs, [6.5, 4.365])
    final_cost = run_descent(knobs | {"η": 0.55})[1][-1]
    yield nnlab.Check.above("final cost at η = 0.55, against the initial", final_cost, costs[0])
    compute_cost, compute_gradient, _ = SURFACES["non-convex"]
    w = np.linspace(-20, 20, 40001)
    slopes = np.gradient(compute_cost(w[None]), w, edge_order=2)
    minimum_count = ((slopes[:-1] < 0) & (slopes[1:] >= 0)).sum()
    yield nnlab.Check.near("minima of the non-convex surface", minimum_count, 2)
    gradient_error = abs(compute_gradient(w) - slopes).max()
    yield nnlab.Check.below("its gradient's error, by finite differences", gradient_error, 1e-4)
    local_cost = run_descent(knobs | {"surface": "non-convex", "η": 0.1})[1][-1]
    yield nnlab.Check.above("final cost at η = 0.1, in the local minimum", local_cost, 2)


LESSON = nnlab.Lesson(
    name="descent",
    title="Gradient descent",
    unit="Training",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("η", [0.01, 0.03, 0.1, 0.2, 0.3, 0.45, 0.55, 0.8, 1.2, 1.6, 2, 2.5], 0.1),
        nnlab.Knob("schedule", ["constant", "cosine"]),
        nnlab.Knob("surface", list(SURFACES)),
    ],
    question=nnlab.Question(
        "On this surface, you raise η to 0.55. The final cost is…",
        ["much lower", "about the same", "higher than at the start"],
        "higher than at the start",
        "Each step multiplies w2 by 1 − 4η = −1.2, so it changes sign and grows.",
        feedback={
            "much lower": "Larger steps help only until they overshoot. Try one step on w2 = 1.",
            "about the same": (
                "η determines whether the steps converge at all, not only how fast."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "On the non-convex surface, end at the global minimum: a cost below 0.01.",
        lambda desk: desk["surface"] == "non-convex" and run_descent(desk.knobs)[1][-1] < 0.01,
        {"surface": "non-convex", "η": 2, "schedule": "cosine"},
    ),
    views=[plot_path, build_change_table, plot_cost_and_accuracy],
    checks=run_checks,
    summary=(
        "Gradient descent steps against the gradient. Too small a learning rate is slow, too "
        "large a one diverges, and the minimum found may be only local."
    ),
    pytorch="torch.optim.SGD; torch.optim.lr_scheduler.CosineAnnealingLR",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
