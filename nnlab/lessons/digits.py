"""MNIST classification with the networks of Nielsen's chapter 1."""

from collections.abc import Iterator

import nnlab
from nnlab.data.builtin.downloads import MNIST
from nnlab.lessons.common import build_table

TEXT = """
MNIST is a dataset of handwritten digits, each 28 × 28 = 784 pixels. An image's label is its correct
class. The network has ten sigmoid outputs, and the target is the label's one-hot encoding, a 1
among 0s:

    3 → 0 0 0 1 0 0 0 0 0 0

The largest output is the prediction. Training uses squared error and SGD, as in chapter 1 of
Michael Nielsen's Neural Networks and Deep Learning. The network knob lists the sizes of the input
and of each layer.

Normal initialization draws each weight from N(0, 1), with mean 0 and variance 1. Scaled
initialization divides them by √n, for a neuron with n inputs. With 784 pixels, that is 28.
"""
EXPLANATION = """
A sum of n independent terms has √n times their standard deviation. With normal initialization, most
neurons therefore start in the flat tails of the sigmoid. Its derivative is near zero there, so they
learn slowly. Scaled initialization starts them in the steep middle. Train both.

784-10 has no hidden layer. It is a linear classifier, and each neuron's weights form a template for
one digit. Press v to see them as images, where neuron 1 is the digit 0. With scaled weights it
reaches about 90%; the 30 hidden neurons of 784-30-10 do better.

The table reports accuracy on the test set, examples used neither to train nor to choose settings.
Choose by validation accuracy, or the test score becomes optimistic.

The other rows are published results on all of MNIST. An SVM, or support vector machine, is a
classifier that is not a neural network. Convolutions have a later lesson.
"""
TERMS = {
    "MNIST": "A dataset of 70,000 handwritten digits, each 28 × 28 pixels.",
    "label": "The correct class of an example.",
    "one-hot encoding": "A vector with a 1 at the index of the class and 0 elsewhere.",
    "linear classifier": "A classifier whose class scores are affine functions of the input.",
    "test set": (
        "Examples used only for the final score, never for training or for choosing settings."
    ),
}
PUBLISHED_ACCURACIES = {
    "Linear (LeCun)": 0.88,
    "784-30-10 (Nielsen)": 0.9542,
    "784-100-10 (Nielsen)": 0.9659,
    "Tuned SVM (Nielsen)": 0.985,
    "Convolutions (Nielsen)": 0.9923,
}
NETWORKS: dict[str, dict[str, object]] = {
    "784-10": {"hidden": "none", "lr": 1, "batch_size": 30},
    "784-30-10": {"hidden": 30, "lr": 3, "batch_size": 10},
}
MIN_ACCURACIES = {
    "mnist": {"784-10": 0.91, "784-30-10": 0.95},
    "mnist-5k": {"784-10": 0.86, "784-30-10": 0.9},
}


def select_dataset() -> str:
    return "mnist" if MNIST.is_cached else "mnist-5k"


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    model = {"activation": "sigmoid", "output": "sigmoid", "init": knobs["initialization"]}
    training = {"loss": "quadratic", "optimizer": "sgd", "schedule": "constant", "epochs": 30}
    return model | training | NETWORKS[knobs["network"]] | {"data": select_dataset()}


def build_accuracy_table(desk: nnlab.Desk) -> nnlab.Figure:
    accuracy = f"{desk.score('accuracy', 'test'):.2%}" if desk.finished else "after training"
    published = [f"{value:.2%}" for value in PUBLISHED_ACCURACIES.values()]
    columns = {"model": ["Yours", *PUBLISHED_ACCURACIES], "test": [accuracy, *published]}
    note = "MNIST is not downloaded, so yours trains on mnist-5k: 1/14 of the rows. Expect less."
    return build_table("Accuracy on MNIST", columns, caption="" if MNIST.is_cached else note)


def run_checks() -> Iterator[nnlab.Check]:
    dataset = select_dataset()
    for network, minimum in MIN_ACCURACIES[dataset].items():
        desk = nnlab.Desk.trained(build_options({"network": network, "initialization": "scaled"}))
        yield nnlab.Check.above(f"{network} on {dataset}", desk.score("accuracy", "test"), minimum)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    """The lesson is built on each call, because its challenge depends on the available dataset."""
    threshold = 0.95 if MNIST.is_cached else 0.91
    lesson = nnlab.Lesson(
        name="digits",
        title="Classifying handwritten digits",
        unit="Training",
        text=TEXT,
        explanation=EXPLANATION,
        knobs=[
            nnlab.Knob("network", list(NETWORKS)),
            nnlab.Knob("initialization", ["normal", "scaled"]),
        ],
        question=nnlab.Question(
            "An image has 100 pixels of 1, and the rest 0. With normal initialization, where do "
            "most sigmoid outputs start?",
            ["Near 0.5", "Evenly from 0 to 1", "Near 0 or near 1"],
            "Near 0 or near 1",
            "z sums about 100 weights of variance 1, so its standard deviation is about 10. σ(10)"
            " is 0.99995.",
            feedback={
                "Near 0.5": (
                    "z is 0 on average over neurons, but any one neuron's z is usually far from 0."
                ),
                "Evenly from 0 to 1": (
                    "That needs a standard deviation of z below 2. Here 100 variances add up."
                ),
            },
        ),
        challenge=nnlab.Challenge(
            f"Reach a validation accuracy above {threshold:.0%}. The data is {select_dataset()}.",
            lambda desk: desk.score("accuracy") > threshold,
            {"network": "784-30-10", "initialization": "scaled"},
        ),
        experiment=build_options,
        views=[build_accuracy_table, "filters", "guesses", "metric"],
        checks=run_checks,
        summary=(
            "A classifier has one output for each class and one-hot targets. Scale the initial "
            "weights to the layer's size, and keep the test set for the final score."
        ),
        pytorch="torch.nn.functional.one_hot; torch.nn.init.normal_",
        terms=TERMS,
    )
    return [lesson]
