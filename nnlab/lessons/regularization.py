"""Weight decay, dropout, data augmentation and early stopping on a small training set."""

from collections.abc import Iterator

import numpy as np

import nnlab

TEXT = """
This network has 55,050 parameters and only 100 training images, so it overfits. Regularization is
any change to training that is meant to reduce overfitting. Each knob is one method.

Weight decay penalizes large weights, as in the last lesson.

Dropout sets each hidden activation to 0 with probability p, anew at every step, and divides the
others by 1 − p. No neuron can rely on another one being present. With p = 0.5, one step might
compute:

    (2, 1, 3, 4) → (4, 0, 0, 8)

The division keeps each activation's mean unchanged. So at inference, when the trained network makes
predictions, nothing is dropped or scaled.

Data augmentation applies random changes that preserve the label. Here each image is shifted by up
to 2 pixels, differently in every epoch.

Early stopping ends training when the validation loss has not improved for 5 epochs, and restores
the weights of the best epoch.
"""
EXPLANATION = """
Without regularization, the network memorizes its 100 images. The training loss approaches 0, while
the network becomes more confident in its errors on new images, so the validation loss rises.

Each method makes memorizing harder, or stops it sooner. The training loss ends higher even when the
validation loss ends lower, so never choose a method by its training loss.

No method is sure to help. This network was chosen to suit dropout. Even so, p = 0.5 lowers the
validation loss for only 7 of 10 seeds. A seed is the number that determines a run's random draws,
such as its initial weights. Compare methods by their mean over several seeds.

More is not always better. With too much regularization, the network underfits: both losses are
high. Try a dropout of 0.8.

An augmentation must suit the data. A shifted 2 is still a 2, but a mirrored one is not.

Early stopping selects its epoch on the validation set, so that loss is slightly optimistic. Report
the final result on the test set.
"""
NO_REGULARIZATION = {"weight decay": 0, "dropout": 0, "augment": "none", "early stop": "off"}
METHODS = {"weight decay": 0.01, "dropout": 0.5, "augment": "shift", "early stop": "on"}
SEED_COUNT = 3


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    data = {"data": "mnist-5k", "split": (80, 10, 10), "train_size": 100}
    model = {"architecture": "deep", "hidden": (64, 64), "batch_norm": False}
    training = {"epochs": 50, "batch_size": 20, "lr": 0.003, "schedule": "constant"}
    stops_early = knobs["early stop"] == "on"
    regularization = {
        "weight_decay": knobs["weight decay"],
        "dropout": knobs["dropout"],
        "augment": ("shift",) if knobs["augment"] == "shift" else (),
        "early_stopping": 5 if stops_early else 0,
        "keep": "best" if stops_early else "last",
        "metric": "loss",
    }
    return data | model | training | regularization


def compute_mean_losses(knobs: nnlab.Knobs) -> tuple[float, float]:
    """Return the final training loss and validation loss, averaged over `SEED_COUNT` seeds."""
    desks = (nnlab.Desk.trained(build_options(knobs) | {"seed": s}) for s in range(SEED_COUNT))
    losses = [(desk.score("loss", "train"), desk.score("loss")) for desk in desks]
    train_loss, validation_loss = np.mean(losses, axis=0)
    return train_loss, validation_loss


def run_checks() -> Iterator[nnlab.Check]:
    baseline_train, baseline_validation = compute_mean_losses(NO_REGULARIZATION)
    for knob_name, value in METHODS.items():
        train, validation = compute_mean_losses(NO_REGULARIZATION | {knob_name: value})
        label = f"{knob_name} against none, {SEED_COUNT} seeds"
        yield nnlab.Check.below(f"validation loss, {label}", validation, baseline_validation)
        yield nnlab.Check.above(f"training loss, {label}", train, baseline_train)


LESSON = nnlab.Lesson(
    name="regularization",
    title="Regularization",
    unit="Generalization",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("weight decay", [0, 0.001, 0.01, 0.1]),
        nnlab.Knob("dropout", [0, 0.2, 0.5, 0.8]),
        nnlab.Knob("augment", ["none", "shift"]),
        nnlab.Knob("early stop", ["off", "on"]),
    ],
    question=nnlab.Question(
        "A method lowers the final validation loss here. What does it do to the training loss?",
        ["Lowers it", "Raises it", "Leaves it unchanged"],
        "Raises it",
        "It gives up some fit to the training images for a better fit to new ones.",
        {
            "Lowers it": "Unregularized training already minimizes that loss, to almost 0.",
            "Leaves it unchanged": "Each method changes the final weights, and so both losses.",
        },
    ),
    challenge=nnlab.Challenge(
        "Combine methods to bring the validation loss below 0.72.",
        lambda desk: desk.score("loss") < 0.72,
        {"weight decay": 0.01, "augment": "shift"},
    ),
    summary="Regularization accepts a higher training loss for a lower loss on new data. Choose "
    "the methods and their strength on the validation set, because too much causes underfitting.",
    pytorch="torch.nn.Dropout, and the weight_decay argument of torch.optim.Adam",
    terms={
        "regularization": "Any change to training that is meant to reduce overfitting.",
        "dropout": "Setting a random fraction of the activations to 0 at each training step.",
        "inference": "Using a trained network to make predictions.",
        "data augmentation": "Applying random, label-preserving changes to the training inputs.",
        "early stopping": "Ending training when the validation score stops improving, and keeping "
        "the weights of the best epoch.",
    },
    experiment=build_options,
    views=["loss", "metric", "mistakes"],
    checks=run_checks,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
