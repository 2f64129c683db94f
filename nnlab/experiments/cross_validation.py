"""K-fold cross-validation. Each fold fits its own encoder and network, and writes no files."""

import dataclasses
import math
from collections.abc import Generator, Sequence

import numpy as np

from nnlab.data.config import DataConfig
from nnlab.data.encoders.base import PreparedData
from nnlab.data.pipeline import prepare_data
from nnlab.data.sources import Source
from nnlab.data.splitting import Fold, SplitMethod, SplitPlan
from nnlab.data.table import Table
from nnlab.engine.evaluation import evaluate_in_chunks
from nnlab.engine.outcomes import compute_plugin_scores
from nnlab.engine.state import DivergenceError
from nnlab.errors import InputError
from nnlab.experiments.components import Components
from nnlab.experiments.data_cache import FixedDataCache, get_split_seed
from nnlab.experiments.experiment import Experiment
from nnlab.options import OptionValues
from nnlab.storage.manifest import CrossValidation, FoldResult
from nnlab.utils.arrays import Array
from nnlab.utils.progress import report_progress


@dataclasses.dataclass(frozen=True, eq=False)
class CrossValidator:
    """Everything that the folds of one run need. It can be pickled for another process.

    Attributes:
        options: The run's resolved options, without its edits.
        excluded_rows: Source rows that are in no fold, besides a predefined test set.
        includes_test_rows: Whether the folds cover the run's test rows.
    """

    options: OptionValues
    data_config: DataConfig
    source: Source
    test_source: Source | None
    split_plan: SplitPlan
    split_seed: int
    fold_count: int
    excluded_rows: Array | None
    includes_test_rows: bool

    @classmethod
    def from_experiment(cls, experiment: Experiment, excludes_test_rows: bool) -> CrossValidator:
        """A sweep sets `excludes_test_rows`, because the folds' scores rank its trials."""
        config, data = experiment.config, experiment.data
        is_predefined = data.split_summary["method"] == SplitMethod.PREDEFINED
        should_exclude = excludes_test_rows and experiment.has_holdout and not is_predefined
        return cls(
            dataclasses.replace(config, edits=()).to_options(),
            config.data,
            data.source,
            data.test_source,
            data.split_plan,
            get_split_seed(config.data, config.training.seed),
            config.training.folds,
            data.indices.test if should_exclude else None,
            includes_test_rows=not (is_predefined or should_exclude),
        )

    def prepare_fold(self, index: int) -> PreparedData:
        """Return the data of fold `index`, whose test split holds the rows that it scores."""
        if isinstance(self.source, Table):
            for column in self.source.columns.values():
                column.cache_json_numbers()
        fold = Fold(index, self.fold_count, self.excluded_rows, self.split_plan)
        try:
            return prepare_data(
                self.source, self.data_config, self.split_seed, self.test_source, fold=fold
            )
        except InputError as error:
            if "--folds" in str(error):
                raise
            raise InputError(f"In fold {index + 1} of --folds {self.fold_count}: {error}") from None

    def train_fold(self, index: int, components: Components) -> Generator[None, None, FoldResult]:
        """Train and score fold `index`. Yields after preparing it, and after each time slice."""
        cache = FixedDataCache(self.prepare_fold(index))
        experiment = Experiment.from_options(self.options, components, cache)
        model, splits = experiment.model, experiment.data.splits
        rows = {name: len(examples) for name, examples in splits._asdict().items()}
        trainer = experiment.create_trainer()
        trainer.warm_up()
        yield
        try:
            while not trainer.finished:
                for _ in trainer.train_time_slice(math.inf):
                    yield
                fraction = (
                    index + trainer.progress.epoch / trainer.config.epochs
                ) / self.fold_count
                report_progress(f"Fold {index + 1}/{self.fold_count}", fraction)
                yield
        except DivergenceError:
            return FoldResult(rows, {})
        trainer.load_selected_weights()
        for result in evaluate_in_chunks(model.network, model.loss, splits.test):  # noqa: B007
            yield
        assert result is not None
        scores = dict(result.compute_metrics())
        scores |= compute_plugin_scores(experiment.plugin_metrics.values(), result.outcomes)
        return FoldResult(rows, {name: _replace_nonfinite(x) for name, x in scores.items()})

    def train_folds(self, components: Components) -> Generator[None, None, CrossValidation]:
        """Train every fold in this process. Yields as `train_fold` does."""
        results = []
        for index in range(self.fold_count):
            results.append((yield from self.train_fold(index, components)))
        return self.summarize_results(results)

    def summarize_results(self, results: Sequence[FoldResult]) -> CrossValidation:
        """A metric that some fold lacks has no mean, since omitting that fold would bias it."""
        names = dict.fromkeys(name for result in results for name in result.metrics)
        scores = {name: np.array([r.metrics.get(name) for r in results], float) for name in names}
        return CrossValidation(
            self.fold_count,
            mean={name: _replace_nonfinite(x.mean()) for name, x in scores.items()},
            std={name: _replace_nonfinite(x.std(ddof=1)) for name, x in scores.items()},
            includes_test_rows=self.includes_test_rows,
            results=list(results),
        )


def _replace_nonfinite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
