"""The linear baseline: ridge or logistic regression on the encoded rows that the network gets.

Both minimize Σᵢ lossᵢ + ½ penalty ‖W‖², with an unpenalized bias. The loss is ½‖y − z‖² or the
cross-entropy, so `penalty` is scikit-learn's `alpha`.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nnlab.engine.evaluation import predict_class_indices
from nnlab.engine.examples import Examples
from nnlab.engine.layers.dense import Ridge
from nnlab.engine.network import Network
from nnlab.engine.outcomes import ClassOutcomes, NumericOutcomes, Outcomes
from nnlab.errors import InputError
from nnlab.utils.arrays import Array
from nnlab.utils.threads import use_threads

PENALTIES = tuple(10 ** (exponent / 2) for exponent in range(10, -7, -1))  # 1e5 down to 1e-3
# Limits on a fit to N rows with D inputs and K outputs. A sample of the rows keeps within them.
MAX_ROWS = 50_000
MAX_INPUT_VALUES = 5_000_000  # N D
MAX_GRAM_PRODUCTS = 5_000_000_000  # N D min(N, D)
MAX_LOGITS = 200_000  # N K, in classification
MAX_LOGIT_PRODUCTS = 20_000_000  # N D K, likewise
MIN_SAMPLE_ROWS = 100  # a smaller sample would misrepresent a linear model
MIN_SAMPLE_ROWS_PER_CLASS = 5  # likewise
MAX_VALIDATION_ROWS = 10_000
MAX_ITERATIONS = 30  # for each penalty, starting from the previous penalty's solution
TOLERANCE = 1e-7  # of the predicted decrease of the objective, relative to its value


@dataclass(frozen=True)
class LinearModel:
    weights: Array  # (K, D); two classes have one output
    bias: Array  # (K,)
    penalty: float
    row_count: int  # of the training sample

    def compute_outputs(self, examples: Examples) -> Array:
        """Return the logits or scaled targets (N, K)."""
        outputs: Array = _read_inputs(examples) @ self.weights.T + self.bias
        return outputs

    def predict_outcomes(self, examples: Examples) -> Outcomes:
        size = max(MAX_INPUT_VALUES // max(self.weights.shape), 1)
        chunks = (
            self.compute_outputs(examples.select_rows(slice(start, start + size)))
            for start in range(0, len(examples), size)
        )
        if not examples.class_output_count:
            return NumericOutcomes.from_outputs(np.concatenate(list(chunks)), examples)
        columns = [(predict_class_indices(z, 0.0), z[:, -1].copy()) for z in chunks]
        predictions, margins = map(np.concatenate, zip(*columns, strict=True))
        class_count = max(examples.class_output_count, 2)
        return ClassOutcomes(np.asarray(examples.targets), predictions, class_count, margins)


def fit_linear_model(
    train: Examples,
    validation: Examples,
    is_balanced: bool = False,
    penalties: Sequence[float] = PENALTIES,
) -> LinearModel | None:
    """Return the model with the lowest validation loss, or None if the limits allow too few rows.

    `is_balanced` gives every class the same total weight. `penalties` must be in descending order.
    """
    row_limit = _compute_row_limit(train)
    min_rows = max(MIN_SAMPLE_ROWS, MIN_SAMPLE_ROWS_PER_CLASS * train.class_output_count)
    if row_limit < min(len(train), min_rows):
        return None
    train = train.sample(row_limit)
    validation = validation.sample(min(row_limit, MAX_VALIDATION_ROWS))
    x = _read_inputs(train)
    mean = x.mean(axis=0)
    x -= mean
    # A rotation leaves ‖W‖ unchanged, and makes the columns of x orthogonal.
    axes = _compute_principal_axes(x)  # (R, D)
    x, validation_x = axes @ x.T, axes @ (_read_inputs(validation) - mean).T  # (R, N)
    y, validation_y = np.asarray(train.targets), np.asarray(validation.targets)
    if train.class_output_count:
        class_count = max(train.class_output_count, 2)
        counts = np.bincount(y, minlength=class_count)
        class_weights = (counts > 0).astype(float)  # no penalty can predict an absent class
        if is_balanced:
            class_weights *= len(y) / np.count_nonzero(counts) / np.maximum(counts, 1)
        path = _iter_logistic_fits(x, y, class_weights, penalties)
    else:
        path = _iter_ridge_fits(x, y.astype(np.float64), penalties)

    best, best_loss = None, math.inf
    for penalty, (weights, bias) in zip(penalties, path, strict=True):
        z = weights @ validation_x + bias[:, None]  # (K, N)
        if train.class_output_count:
            loss, _ = _compute_cross_entropy(z, validation_y, class_weights[validation_y])
        else:
            loss = float(np.square(z - validation_y.T).sum())
        if best is None or loss < best_loss:
            best, best_loss = (weights, bias, penalty), loss
        elif train.class_output_count and loss > 1.05 * best_loss:
            break  # weaker penalties overfit more, and converge slowest
    assert best is not None
    weights, bias, penalty = best
    weights = weights @ axes
    return LinearModel(weights, bias - weights @ mean, penalty, len(train))


def fit_ridge_layers(network: Network, train: Examples, validation: Examples) -> None:
    """Set the weights of each `Ridge` layer. They stay unchanged if the inputs are too wide."""
    layers = {name: x for name, x in network.named_layers.items() if isinstance(x, Ridge)}
    if not layers:
        return
    shapes = (math.prod(train.input_shape),), network.output_shape
    for name, layer in layers.items():
        has_numeric_targets = train.targets is not None and not train.class_output_count
        if not has_numeric_targets or (layer.input_shape, layer.output_shape) != shapes:
            raise InputError(
                f"{name} (Ridge) must map the flattened inputs to numeric targets. Use Dense."
            )
    with use_threads(1):  # BLAS results depend on the thread count
        model = fit_linear_model(train, validation)
    if model is not None:
        for layer in layers.values():
            layer.weight.value, layer.bias.value = model.weights, model.bias


def _compute_row_limit(examples: Examples) -> int:
    input_count = math.prod(examples.input_shape)
    gram_limit = max(
        MAX_GRAM_PRODUCTS // input_count**2, math.isqrt(MAX_GRAM_PRODUCTS // input_count)
    )
    limits = [MAX_ROWS, MAX_INPUT_VALUES // input_count, gram_limit]
    if (class_count := examples.class_output_count) > 2:
        limits += [MAX_LOGITS // class_count, MAX_LOGIT_PRODUCTS // (input_count * class_count)]
    return min(limits)


def _read_inputs(examples: Examples) -> Array:
    """Return a float64 copy (N, D) of the inputs, with a window's steps and channels flattened."""
    inputs = examples.get_inputs(slice(None))
    return inputs.reshape(len(inputs), math.prod(examples.input_shape)).astype(np.float64)


def _compute_principal_axes(x: Array) -> Array:
    """Return the right singular vectors (R, D) of `x` (N, D), from its smaller Gram matrix."""
    is_tall = len(x) >= x.shape[1]
    eigenvalues, vectors = np.linalg.eigh(x.T @ x if is_tall else x @ x.T)
    is_nonzero = eigenvalues > 1e-12 * max(eigenvalues[-1], 0)
    vectors = vectors[:, is_nonzero]
    axes: Array = vectors.T if is_tall else (vectors / np.sqrt(eigenvalues[is_nonzero])).T @ x
    return axes


def _iter_ridge_fits(
    x: Array, y: Array, penalties: Sequence[float]
) -> Iterator[tuple[Array, Array]]:
    """Yield W (K, R) and b (K,) for each penalty. The rows of `x` (R, N) are orthogonal."""
    products, squared_norms, bias = (x @ y).T, np.einsum("rn,rn->r", x, x), y.mean(axis=0)
    for penalty in penalties:
        yield products / (squared_norms + penalty), bias


def _iter_logistic_fits(
    x: Array, labels: Array, class_weights: Array, penalties: Sequence[float]
) -> Iterator[tuple[Array, Array]]:
    """Yield W (K, R) and b (K,) for each penalty. The rows of `x` (R, N) are orthogonal."""
    x = np.vstack([x, np.ones(len(labels))])  # the last parameter of each output is its bias
    row_weights, squared_norms = class_weights[labels], np.einsum("rn,rn->r", x, x)
    is_penalized = np.arange(len(x)) < len(x) - 1
    log_counts = np.log(np.bincount(labels, row_weights, len(class_weights)) + 1e-3)
    bias = np.diff(log_counts) if len(class_weights) == 2 else log_counts
    parameters = np.outer(bias, ~is_penalized)  # the optimum at an infinite penalty
    for penalty in penalties:
        decay = penalty * is_penalized

        def compute_objective(w: Array, decay: Array = decay) -> tuple[float, Array]:
            loss, dz = _compute_cross_entropy(w @ x, labels, row_weights)
            return loss + float((decay * w * w).sum()) / 2, dz @ x.T + decay * w

        # The Hessian is nearly diagonal: ‖xᵣ‖² p (1 − p) + penalty, where |dz| is p or 1 − p.
        errors = np.abs(_compute_cross_entropy(parameters @ x, labels, np.ones(len(labels)))[1])
        curvatures = (errors * (1 - errors)) @ row_weights / len(labels) + 1e-6
        hessian_diagonal = np.outer(curvatures, squared_norms) + decay
        parameters = _minimize_lbfgs(compute_objective, parameters, hessian_diagonal)
        yield parameters[:, :-1], parameters[:, -1]


def _compute_cross_entropy(z: Array, labels: Array, row_weights: Array) -> tuple[float, Array]:
    """Return the weighted sum of the losses of the logits `z` (K, N), and its gradient."""
    if len(z) == 1:
        exponentials = np.exp(-np.abs(z[0]))
        losses = np.maximum(z[0], 0) + np.log1p(exponentials) - labels * z[0]
        probabilities = np.where(z > 0, 1, exponentials) / (1 + exponentials)
        return float(losses @ row_weights), (probabilities - labels) * row_weights
    z = z - z.max(axis=0)
    dz, label_indices = np.exp(z), (labels, np.arange(len(labels)))
    totals = dz.sum(axis=0)
    dz *= row_weights / totals
    dz[label_indices] -= row_weights
    return float((np.log(totals) - z[label_indices]) @ row_weights), dz


def _minimize_lbfgs(
    compute_objective: Callable[[Array], tuple[float, Array]], w: Array, hessian_diagonal: Array
) -> Array:
    """Minimize a convex objective, given as (value, gradient), by L-BFGS with backtracking."""
    value, gradient = compute_objective(w)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=8)  # Δw, Δgradient, their product
    for _ in range(MAX_ITERATIONS):
        step, coefficients = -gradient, []
        for s, y, product in reversed(history):  # the two-loop recursion
            coefficients.append(np.vdot(s, step) / product)
            step -= coefficients[-1] * y
        step /= hessian_diagonal
        if history:
            _, y, product = history[-1]
            step *= product / np.vdot(y, y / hessian_diagonal)
        for s, y, product in history:
            step += (coefficients.pop() - np.vdot(y, step) / product) * s
        while (decrease := -float(np.vdot(gradient, step))) > TOLERANCE * max(value, 1):
            new_value, new_gradient = compute_objective(w + step)
            if new_value <= value - 1e-4 * decrease:  # the Armijo condition
                break
            step /= 4
        else:
            break
        if (product := float(np.vdot(step, new_gradient - gradient))) > 0:
            history.append((step, new_gradient - gradient, product))
        w, value, gradient = w + step, new_value, new_gradient
    return w
