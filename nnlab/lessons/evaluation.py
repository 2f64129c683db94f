"""Misleading scores: data leakage between splits, and accuracy on imbalanced classes."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import nnlab
from nnlab.lessons.common import build_table
from nnlab.models.metrics import compute_class_scores, compute_confusion_matrix
from nnlab.utils.csv_writer import write_rows
from nnlab.utils.files import open_output_file
from nnlab.utils.paths import get_home_directory

TEXT = """
Each of 400 generated patients has 5 similar rows of measurements, and one label: sick or healthy.

With the labels "random", a coin toss decides who is sick. A random split shuffles the rows. A group
split keeps all the rows of a patient together.

With the labels "rare", the measurements do carry a signal, but only 1 patient in 10 is sick. This
is class imbalance. A baseline is the score of a trivial method, which a model must beat: always
answering healthy, the majority class, has an accuracy of 90%.

So count the true positives TP (sick and flagged), false positives FP (healthy but flagged) and
false negatives FN (sick but missed):

    precision = TP / (TP + FP)
    recall    = TP / (TP + FN)

Of 100 rows, say 10 are sick. A model flags 4 of them and 1 healthy row. Its accuracy is 93% and its
precision 4/5, but its recall is only 4/10.

The confusion matrix counts the rows for each label and prediction. The ROC curve plots recall, the
true positive rate, against the false positive rate, the fraction of healthy rows flagged, at every
decision threshold. AUC is the area under it: 0.5 for guessing, and 1 for a perfect ranking. Train,
and press v for both.
"""
EXPLANATION = """
A random split puts rows of the same patient in the training and validation sets. The network
recognizes the patient and repeats the label that it memorized.

This is data leakage: the score uses information that will be missing in real use. A group split
scores unseen patients, and accuracy falls to about 50%. Split by whatever will be new: the patient,
the speaker or the date.

On rare labels, the model has no hidden layer, so it cannot memorize its few sick patients. Even
without leakage, its accuracy hides missed patients.

Class weights multiply each row's loss by a factor for its class. Balanced ones make an error on a
sick row cost 9 times as much. Recall rises, usually at the cost of precision.
"""
PATIENT_COUNT, ROWS_PER_PATIENT, FEATURE_COUNT = 400, 5, 12
POSITIVE_FRACTIONS = {"random": 0.5, "rare": 0.1}  # by value of the knob "labels"


def write_patient_table(labels: str) -> Path:
    """Write the generated rows as CSV, which the training process reads, and return the path."""
    rng = np.random.default_rng(0)
    is_positive = rng.permutation(PATIENT_COUNT) < POSITIVE_FRACTIONS[labels] * PATIENT_COUNT
    means = rng.standard_normal((PATIENT_COUNT, FEATURE_COUNT))
    if labels == "rare":
        means[is_positive, :4] += 0.8
    patients = np.arange(PATIENT_COUNT).repeat(ROWS_PER_PATIENT)
    measurements = rng.normal(means[patients], 0.1).round(3).tolist()
    header = ["patient", *(f"x{index + 1}" for index in range(FEATURE_COUNT)), "diagnosis"]
    rows = [
        [f"patient-{patient + 1}", *values, "sick" if is_positive[patient] else "healthy"]
        for patient, values in zip(patients, measurements, strict=True)
    ]
    content = io.StringIO()
    write_rows(content, [header, *rows])
    path = get_home_directory() / "data" / f"patients-{labels}.csv"
    if not path.is_file() or path.read_bytes() != content.getvalue().encode():
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_output_file(path) as file:
            file.write(content.getvalue())
    return path


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    data = {"data": str(write_patient_table(knobs["labels"])), "target": "diagnosis"}
    split: dict[str, object] = {"group": "patient"}
    if knobs["split"] == "random":
        split = {"split_by": "random", "ignore": "patient"}
    # Rare labels get a linear model, which cannot memorize its few sick patients.
    network = {"architecture": "mlp", "hidden": (128,) if knobs["labels"] == "random" else ()}
    # Selecting the best epoch on the validation set would inflate a score that is due to chance.
    training = {"class_weights": knobs["class weights"], "epochs": 30, "lr": 0.03, "keep": "last"}
    return data | split | network | training | {"split": (60, 30, 10), "weight_decay": 0}


def compute_scores(desk: nnlab.Desk) -> dict[str, float]:
    """Return the validation scores, with sick as the positive class. 0 / 0 is NaN."""
    model, data = desk.experiment.model, desk.experiment.data
    confusion = compute_confusion_matrix(model, data.splits.validation)
    positive_scores = compute_class_scores(confusion, data.problem.classes)["sick"]
    metrics = model.evaluate(data.splits.validation)
    scores = {
        "accuracy": metrics["accuracy"],
        "majority baseline": confusion.sum(axis=1).max() / confusion.sum(),
        "precision": positive_scores["precision"],
        "recall": positive_scores["recall"],
        "AUC": metrics.get("auc"),
    }
    return {name: np.nan if value is None else float(value) for name, value in scores.items()}


def build_score_table(desk: nnlab.Desk) -> nnlab.Figure:
    if not desk.history:
        return nnlab.Words("Train the network to see its scores.", title="Validation scores")
    scores = compute_scores(desk)
    cells = ["undefined" if np.isnan(value) else f"{value:.3f}" for value in scores.values()]
    return build_table("Validation scores", {"": list(scores), "value": cells})


def is_challenge_met(desk: nnlab.Desk) -> bool:
    if not desk.finished or (desk["labels"], desk["split"]) != ("rare", "group"):
        return False
    return compute_scores(desk)["recall"] > 0.55


def run_checks() -> Iterator[nnlab.Check]:
    def compute_mean_scores(labels: str, split: str, weights: str = "none") -> dict[str, float]:
        """Average over three seeds, since a validation set has only 120 patients."""
        options = build_options({"labels": labels, "split": split, "class weights": weights})
        runs = [compute_scores(nnlab.Desk.trained(options | {"seed": seed})) for seed in range(3)]
        return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}

    leaked, grouped = (compute_mean_scores("random", split) for split in ("random", "group"))
    yield nnlab.Check.above("accuracy on random labels, random split", leaked["accuracy"], 0.9)
    yield nnlab.Check.near("accuracy on random labels, group split", grouped["accuracy"], 0.5, 0.1)

    plain, balanced = (compute_mean_scores("rare", "group", name) for name in ("none", "balanced"))
    yield nnlab.Check.above("accuracy on rare labels", plain["accuracy"], 0.85)
    yield nnlab.Check.below("recall on rare labels", plain["recall"], 0.5)
    yield nnlab.Check.above("recall with class weights", balanced["recall"], plain["recall"])
    yield nnlab.Check.below("its precision", balanced["precision"], plain["precision"])


LESSON = nnlab.Lesson(
    name="evaluation",
    title="What a score measures",
    unit="Generalization",
    text=TEXT,
    knobs=[
        nnlab.Knob("labels", list(POSITIVE_FRACTIONS)),
        nnlab.Knob("split", ["random", "group"]),
        nnlab.Knob("class weights", ["none", "balanced"]),
    ],
    question=nnlab.Question(
        "With random labels and a random split, the validation accuracy is…",
        ["Far below 50%", "About 50%", "Far above 50%"],
        "Far above 50%",
        "Nearly every validation row has a similar row, with the same label, in the training set.",
        feedback={
            "Far below 50%": "That needs validation labels that contradict the training labels.",
            "About 50%": "That holds for new patients, but these validation patients are not new.",
        },
    ),
    explanation=EXPLANATION,
    challenge=nnlab.Challenge(
        "On rare labels, reach a recall above 0.55 for patients that the network has never seen.",
        is_challenge_met,
        {"labels": "rare", "split": "group", "class weights": "balanced"},
    ),
    summary=(
        "Split by the unit that will be new in real use, or the score measures memorization. "
        "On imbalanced classes, report precision and recall beside accuracy."
    ),
    pytorch="torch.utils.data.Subset, and pos_weight of torch.nn.BCEWithLogitsLoss",
    terms={
        "data leakage": (
            "Information that reaches a model in training or evaluation but is missing in real "
            "use, which inflates its score."
        ),
        "class imbalance": "A dataset in which some classes have far fewer examples than others.",
        "baseline": "The score of a trivial method, against which a model is compared.",
        "class weights": "Factors on the loss of each class's examples.",
        "confusion matrix": "A table that counts the examples for each label and prediction.",
        "precision": "The fraction of predicted positives that are truly positive.",
        "recall": "The fraction of truly positive examples that are predicted positive.",
        "ROC curve": "A plot of the true positive rate against the false positive rate.",
        "AUC": "The area under the ROC curve: 0.5 for guessing, and 1 for a perfect ranking.",
    },
    experiment=build_options,
    views=[build_score_table, "roc", "confusion", "metric"],
    checks=run_checks,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
