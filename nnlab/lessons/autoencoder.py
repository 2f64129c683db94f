"""Unsupervised learning with an autoencoder, compared with PCA."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.lessons.common import build_table

TEXT = """
Unsupervised learning finds structure in data without labels. An autoencoder does so by learning to
reconstruct its input. Its encoder compresses the input x into a short vector z, and its decoder
expands z again:

    z  = encoder(x)
    x′ = decoder(z)
    L  = ½ Σ (x′ − x)²

The sum is over the 64 pixels of an 8 × 8 digit. The views report the mean squared error (MSE) of a
pixel, which is L / 32.

Copying would be easy but for the bottleneck, the narrow layer that holds z: 64 pixels must pass
through a few numbers. The latent size knob sets how many.

Principal component analysis (PCA) also compresses. It projects the data onto the directions of
greatest variance. If points lie near the line x₂ = x₁, it keeps only the position along that line:
(1, 1.2) is reconstructed as (1.1, 1.1).
"""
EXPLANATION = """
Among linear maps through a bottleneck of a given size, PCA has the lowest squared error on the
training set. With activation functions, an autoencoder can follow curved structure and do better.
The last view compares the two.

The space of the vectors z is the latent space. With a latent size of 2, every image is a point in a
plane. Train, and press v to see it. The digits form clusters, though the network never saw a label.
A larger latent size reconstructs more detail, and compresses less.

The noise knob makes a denoising autoencoder: the input is corrupted, and the target is the clean
image.
"""
TERMS = {
    "unsupervised learning": "Learning the structure of data without labels.",
    "autoencoder": "A network trained to reconstruct its input from a compressed representation.",
    "encoder": "The part of a network that maps an input to a latent vector.",
    "decoder": "The part of a network that maps a latent vector to an output.",
    "bottleneck": "The narrowest layer of an autoencoder.",
    "principal component analysis": (
        "Projection of data onto its directions of greatest variance (PCA)."
    ),
    "latent space": "The space of the vectors that an encoder produces.",
    "denoising autoencoder": (
        "An autoencoder trained to reconstruct a clean input from a corrupted one."
    ),
}


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    network = {"architecture": "autoencoder", "hidden": (128, 32), "code": knobs["latent size"]}
    return network | {"denoise": knobs["noise"], "epochs": 120}


def compute_errors(desk: nnlab.Desk) -> tuple[float, float]:
    """Return the validation MSE of the current network, and of PCA with the same latent size."""
    train, validation, _ = desk.experiment.data.splits
    train_pixels = train.get_batch(slice(None))[1]
    mean = train_pixels.mean(axis=0)
    components = np.linalg.svd(train_pixels - mean, full_matrices=False).Vh[: desk["latent size"]]
    centered = validation.get_batch(slice(None))[1] - mean
    pca_error = np.square(centered - centered @ components.T @ components).mean()
    return desk.experiment.model.evaluate(validation)["mse"], float(pca_error)


def build_error_table(desk: nnlab.Desk) -> nnlab.Figure:
    title = f"Latent size {desk['latent size']}"
    return build_table(title, {"": ["autoencoder", "PCA"], "MSE": compute_errors(desk)})


def run_checks() -> Iterator[nnlab.Check]:
    for size in 2, 8:
        knobs = {"latent size": size, "noise": 0}
        errors = compute_errors(nnlab.Desk.trained(build_options(knobs), knobs))
        yield nnlab.Check.below(f"MSE at latent size {size}, against PCA's", *errors)


LESSON = nnlab.Lesson(
    name="autoencoder",
    title="Learning without labels",
    unit="Autoencoders",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("latent size", [1, 2, 4, 8, 16, 32], 2),
        nnlab.Knob("noise", [0, 0.1, 0.3, 0.5]),
    ],
    question=nnlab.Question(
        "Suppose that the autoencoder had no activation functions. How would its training error "
        "compare with PCA's, at the same latent size?",
        ["It can be lower", "At best it is equal", "It is always much higher"],
        "At best it is equal",
        "Its layers collapse into one linear map through the bottleneck, and PCA is the best such"
        " map.",
        feedback={
            "It can be lower": (
                "More layers do not help: without activation functions they collapse into one."
            ),
            "It is always much higher": (
                "The encoder and decoder can represent PCA's projection exactly."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Reconstruct the digits to a validation MSE below 0.018, with a latent size of 8 or less.",
        lambda desk: desk["latent size"] <= 8 and desk.score("mse") < 0.018,
        {"latent size": 8},
    ),
    experiment=build_options,
    views=["reconstructions", "codes", build_error_table],
    checks=run_checks,
    summary=(
        "An autoencoder learns a compact representation by reconstructing its input through a "
        "bottleneck. Its nonlinearities are what let it beat PCA."
    ),
    pytorch="two torch.nn.Sequential modules with torch.nn.MSELoss; torch.pca_lowrank",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
