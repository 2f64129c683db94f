"""Diagnosing a run: findings that name a training problem, its evidence and a remedy."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnlab.data.table import Table
from nnlab.engine.metrics import METRICS, Metrics, get_primary_metric
from nnlab.engine.state import DivergenceError
from nnlab.engine.trainer import Trainer
from nnlab.experiments.defaults import resolve_defaults
from nnlab.experiments.experiment import Experiment
from nnlab.models.builder import build_model
from nnlab.models.inspection import LayerStatistics
from nnlab.models.linear import fit_ridge_layers
from nnlab.options import format_flag, format_option_value
from nnlab.storage.manifest import Finding
from nnlab.utils.formatting import format_number

SKILL_THRESHOLD = 0.9  # above this skill score, the causes of poor training are not investigated
MAX_INACTIVE_FRACTION = 0.5  # of a layer's units that are saturated or dead
MIN_GRADIENT_RATIO = 0.005  # the first layer's gradient norm over the last layer's
MAX_TRIAL_VALUES = 10_000_000  # parameters and batch activations; a trial allocates them again
ADVISED_WIDTH = 16  # units in a hidden layer
MAX_NARROW_WIDTH = 2  # a hidden layer of at most this many units is a likely cause of underfitting


def get_default_learning_rate(experiment: Experiment) -> float:
    """Return the learning rate that the experiment would have without `--lr`."""
    config = experiment.config
    options = {"architecture": config.architecture.name, "optimizer": config.training.optimizer}
    return float(resolve_defaults(experiment.data.problem, options, experiment.components)["lr"])


def run_learning_rate_trial(experiment: Experiment, lr: float, steps: int) -> Metrics | None:
    """Train a new model for `steps` steps. Return its training metrics, or None on divergence."""
    config, data = experiment.config, experiment.data
    training = dataclasses.replace(config.training, lr=lr, schedule="constant", epochs=steps)
    config = dataclasses.replace(config, training=training, edits=())
    model = build_model(
        config.architecture,
        training,
        data.problem,
        data.encoder,
        experiment.model.loss,
        require_causality=False,
    )
    fit_ridge_layers(model.network, data.splits.train, data.splits.validation)
    trainer = dataclasses.replace(experiment, config=config, model=model).create_trainer()
    with contextlib.suppress(DivergenceError):
        while trainer.progress.step < steps:
            list(trainer.train_time_slice(steps - trainer.progress.step))
        return model.evaluate(trainer.train_sample)
    return None


def is_linearly_inseparable(experiment: Experiment, accuracy: float) -> bool:
    """Return whether an affine network and least squares fail where 1-nearest-neighbor does not."""
    layers = experiment.model.network.named_layers.values()
    if accuracy > 0.9 or not all(layer.is_affine for layer in layers):
        return False
    if experiment.data.problem.inputs > 100:  # 500 points are no evidence in more dimensions
        return False
    sample = experiment.data.splits.train.sample(500)
    x, labels = sample.get_inputs(slice(None)).reshape(len(sample), -1), np.asarray(sample.targets)
    with_bias = np.column_stack([x, np.ones(len(x))])
    weights = np.linalg.lstsq(with_bias, np.eye(labels.max() + 1)[labels], rcond=None)[0]
    linear_error = ((with_bias @ weights).round(6).argmax(axis=1) != labels).mean()
    distances = np.square(x).sum(axis=1) - 2 * x @ x.T  # ‖xᵢ − xⱼ‖², less the constant ‖xᵢ‖²
    np.fill_diagonal(distances, np.inf)
    neighbor_error = (labels[distances.argmin(axis=1)] != labels).mean() if len(x) > 16 else 0
    return bool(linear_error >= max(0.1, 2 * neighbor_error, (1 - accuracy) / 3))


def _make_finding(code: str, text: str, alternative: str = "", **advice: Any) -> Finding:
    """Return a finding that recommends the options in `advice`, or else `alternative`."""
    advice = {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in advice.items()}
    flags = " ".join(
        format_flag(name) if value is True else f"{format_flag(name)} {format_option_value(value)}"
        for name, value in advice.items()
    )
    remedies = ", or ".join(filter(None, [flags, alternative]))
    return Finding(code, f"{text} Try {remedies}.", advice)


def diagnose_divergence(error: DivergenceError, experiment: Experiment, lr: float) -> Finding:
    """Return the finding for a run that diverged at the learning rate `lr`."""
    cause = f"The learning rate of {lr:g} is probably too high, so each step overshoots further."
    outcome = "The best checkpoint is kept, or the last finite weights if no epoch has ended."
    if experiment.config.training.keep == "last":
        outcome = "The last finite weights are kept."
    text = f"{error} {cause} {outcome}"
    suggested_lr = min(lr / 10, get_default_learning_rate(experiment))
    return _make_finding("diverged", text, lr=float(f"{suggested_lr:.2g}"))


class Diagnosis:
    """The checks on a run with at least one complete epoch. They never read the test split."""

    def __init__(self, experiment: Experiment, trainer: Trainer) -> None:
        self.experiment, self.trainer = experiment, trainer
        self.options = dataclasses.asdict(experiment.config.architecture)
        baselines = experiment.task.compute_baseline(trainer.examples, trainer.validation)
        # On imbalanced classes, a useful network can have less accuracy than the majority class.
        self.is_balanced = trainer.config.metric == "balanced_accuracy"
        name = trainer.config.metric if self.is_balanced else get_primary_metric(baselines)
        self.metric = METRICS[name]
        self.baseline = baselines[self.metric.name]
        self.scores = [record[f"validation_{self.metric.name}"] for record in trainer.history]
        self.best_score = max(self.scores, key=self._compute_skill)

    def collect_findings(self) -> list[Finding]:
        findings = list(self._diagnose_overfitting())
        if self._compute_skill(self.best_score) < SKILL_THRESHOLD and not findings:
            findings += list(self._diagnose_separability()) or self._diagnose_learning_rate()
            findings += self._diagnose_layers()
        return findings + list(self._compare_with_baseline())

    def _compute_skill(self, score: float) -> float:
        return self.metric.compute_skill(score, self.baseline)

    def _count_effective_targets(self) -> float:
        """Return the n for which the validation score p has the variance p (1 − p) / n."""
        targets = np.asarray(self.trainer.validation.targets)
        if not self.is_balanced:
            return targets.size
        class_sizes = np.unique(targets, return_counts=True)[1]
        return float(len(class_sizes) ** 2 / (1 / class_sizes).sum())

    def _describe_saved_score(self) -> str:
        """Describe the validation score of the saved weights, which the run's report also shows."""
        trainer = self.trainer
        epoch = trainer.progress.best_epoch if trainer.config.keep == "best" else 0
        score = self.scores[epoch - 1] if epoch else self.scores[-1]
        return f"Its validation {self.metric.label} is {self.metric.format_value(score)}"

    def _get_hidden_widths(self) -> tuple[int, ...] | None:
        """Return `--hidden`, or None if the architecture has no such list of widths."""
        widths = self.options.get("hidden")
        return widths if isinstance(widths, tuple) else None

    def _diagnose_overfitting(self) -> Iterator[Finding]:
        history, metric = self.trainer.history, self.metric
        losses = [record["validation_loss"] for record in history]
        train, validation = history[-1][f"train_sample_{metric.name}"], self.scores[-1]
        count = (
            self._count_effective_targets() if self.is_balanced else len(self.trainer.validation)
        )
        sampling_error = count**-0.5
        difference = self._compute_skill(train) - self._compute_skill(validation)
        if self.experiment.task.is_time_series:
            difference = train - validation  # a series drifts, and so does the baseline's error
        if losses[-1] > 1.3 * min(losses) and difference > 0.15 + sampling_error:
            text = (
                f"The network is overfitting. At epoch {len(history)}, its {metric.label} is "
                f"{metric.format_value(train)} on a sample of the training split but "
                f"{metric.format_value(validation)} on validation, "
                f"where the loss rose from {format_number(min(losses), 3)} at epoch "
                f"{losses.index(min(losses)) + 1} to {format_number(losses[-1], 3)}."
            )
            decay = max(10 * self.trainer.config.weight_decay, 0.02)
            alternative = "fewer epochs, or more data"
            yield _make_finding("overfitting", text, alternative, weight_decay=decay)

    def _diagnose_separability(self) -> Iterator[Finding]:
        if not self.experiment.task.predicts_label:
            return
        accuracy = self.trainer.history[-1]["train_sample_accuracy"]
        if not is_linearly_inseparable(self.experiment, accuracy):
            return
        text = "The classes are not linearly separable, and this network is linear. "
        text += f"{self._describe_saved_score()}."
        if "activation" not in self.options:
            text += " Try mlp, which has a nonlinear hidden layer."
            yield Finding("not-separable", text, {"architecture": "mlp"})
            return
        advice: dict[str, Any] = {}
        if (widths := self._get_hidden_widths()) is not None:
            advice["hidden"] = _widen_layers(widths)
        is_table = isinstance(self.experiment.data.source, Table)
        alternative = "--features products,squares" if is_table else ""
        yield _make_finding("not-separable", text, alternative, **advice, activation="tanh")

    def _diagnose_learning_rate(self) -> Iterator[Finding]:
        """If the learning rate is far from the default, compare it with 1× and 10× the default."""
        trainer, metric, lr = self.trainer, self.metric, self.trainer.config.lr
        default_lr = get_default_learning_rate(self.experiment)
        if default_lr / 3 < lr < default_lr * 3:
            return
        network = trainer.network
        if network.values.size + trainer.batch_size * network.values_per_example > MAX_TRIAL_VALUES:
            return
        steps = min(max(trainer.progress.step // 5, 20), 300, trainer.progress.step)
        score = self.experiment.model.evaluate(trainer.train_sample)[metric.name]
        # A short trial of a forecast must beat the last value, but may trail seasonal-naive.
        validation = dataclasses.replace(trainer.validation, baseline_outputs=None)
        baseline = self.experiment.task.compute_baseline(trainer.examples, validation)[metric.name]
        required_skill = max(metric.compute_skill(score, baseline), 0) + 0.05
        for trial_lr in default_lr, float(f"{10 * default_lr:g}"):
            if trial_lr / 3 < lr < trial_lr * 3:
                continue
            trial = run_learning_rate_trial(self.experiment, trial_lr, steps)
            if trial and metric.compute_skill(trial[metric.name], baseline) > required_skill:
                direction = "high" if trial_lr < lr else "low"
                text = (
                    f"The learning rate of {lr:g} is too {direction}. On a sample of the training "
                    f"split, the {metric.label} is {metric.format_value(score)} after "
                    f"{trainer.progress.step:,} steps, but "
                    f"{metric.format_value(trial[metric.name])} after {steps} at {trial_lr:g}."
                )
                yield _make_finding(f"learning-rate-{direction}", text, lr=trial_lr)
                return

    def _diagnose_layers(self) -> Iterator[Finding]:
        statistics = LayerStatistics.from_model(self.experiment.model, self.trainer.examples)
        config = self.trainer.config
        default_lr = get_default_learning_rate(self.experiment)
        # An unusual initialization or learning rate is a likelier cause than the activation.
        corrections: dict[str, Any] = {"init": "scaled"} if config.init != "scaled" else {}
        corrections |= {"lr": default_lr} if config.lr > 10 * default_lr else {}

        def get_advice(activation: str) -> dict[str, Any]:
            fallback = {"activation": activation} if "activation" in self.options else {}
            return corrections or fallback

        name, fraction = _find_maximum(statistics.saturated)
        if fraction > MAX_INACTIVE_FRACTION:
            text = f"Units are saturated: {fraction:.0%} of {name}'s outputs have almost no slope."
            yield _make_finding("saturated", text, "smaller inputs", **get_advice("relu"))
        name, fraction = _find_maximum(statistics.dead)
        # Weight decay disables redundant units, which is harmless.
        if fraction > (MAX_INACTIVE_FRACTION if corrections or not config.weight_decay else 0.95):
            text = f"Units are dead: {fraction:.0%} of {name}'s units output 0 for every sampled "
            text += "example, so they receive no gradient."
            yield _make_finding("dead-units", text, "a lower --lr", **get_advice("leaky-relu"))
        has_dead_layer = fraction == 1  # which explains a zero gradient
        if len(statistics.gradient_norms) < 4 or has_dead_layer:
            return
        (first_name, first_norm), *_, (last_name, last_norm) = statistics.gradient_norms.items()
        if first_norm < MIN_GRADIENT_RATIO * last_norm:
            text = "The gradient vanishes, so the early layers hardly learn. Its norm is "
            text += f"{format_number(last_norm, 2)} at {last_name} but "
            text += f"{format_number(first_norm, 2)} at {first_name}."
            advice = {"skips": True} if self.options.get("skips") is False else get_advice("relu")
            yield _make_finding("vanishing-gradient", text, "fewer layers", **advice)

    def _compare_with_baseline(self) -> Iterator[Finding]:
        metric, baseline = self.metric, self.baseline
        margin = 0.02
        if metric.is_proportion and self.experiment.data.indices.has_holdout and baseline < 1:
            # Two standard errors of the skill score, since the best epoch may be sampling noise.
            target_count = self._count_effective_targets()
            margin = min(max(2 * math.sqrt(baseline / (1 - baseline) / target_count), margin), 0.25)
        if self._compute_skill(self.best_score) > margin:
            return
        text = (
            f"The network is no better than the baseline. {self._describe_saved_score()}, "
            f"against {metric.format_value(baseline)} "
            f'for "{self.experiment.task.baseline_description}".'
        )
        advice: dict[str, Any] = {"init": "scaled"} if self.trainer.config.init == "zeros" else {}
        if self.options.get("cell") == "plain":
            advice["cell"] = "gru"
        elif "step" in self.options.get("activation", ()):
            advice["activation"] = "relu"
        widths = self._get_hidden_widths()
        if widths and min(widths) <= MAX_NARROW_WIDTH:
            advice["hidden"] = _widen_layers(widths)
        if "identity" in self.options.get("activation", ()):
            advice["activation"] = "tanh"
        alternative = "more epochs or another architecture, and check that the inputs are relevant"
        yield _make_finding("no-better-than-baseline", text, alternative, **advice)


def _widen_layers(widths: tuple[int, ...]) -> tuple[int, ...]:
    """Return at least one hidden layer, each with at least `ADVISED_WIDTH` units."""
    return tuple(max(width, ADVISED_WIDTH) for width in widths) or (ADVISED_WIDTH,)


def _find_maximum(fractions: dict[str, float]) -> tuple[str, float]:
    return max(fractions.items(), key=lambda item: item[1], default=("", 0))
