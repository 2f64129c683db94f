"""The variational autoencoder: reconstruction error against KL divergence from the prior."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.lessons.common import build_table

TEXT = """
An autoencoder's latent space has gaps and an arbitrary scale, so a random point in it may decode to
nothing like a digit.

A variational autoencoder (VAE) encodes each image as a distribution: a mean μ and a standard
deviation σ for each latent dimension. In training, the decoder receives a sample z:

    z = μ + σ ε,  ε ~ N(0, 1)

With μ = 2 and σ = 0.5, the draw ε = −1 gives z = 1.5. This is the reparameterization trick. All the
randomness is in ε, so gradients reach μ and σ.

The prior is the distribution that z should follow, N(0, 1). The KL divergence measures how far the
encoder's distribution is from it, and is added to the loss with a weight β:

    KL = ½ Σ (μ² + σ² − 1 − ln σ²)
    L = reconstruction + β KL

The reconstruction term is the autoencoder's loss, 32 times the MSE. The sum in KL is over the 2
latent dimensions.

Train, then press v for the latent space and for images decoded from a grid over it.
"""
EXPLANATION = """
The KL divergence is 0 only at μ = 0 and σ = 1. In one dimension, μ = 1 and σ = 1 give 0.5, and μ =
0 and σ = 0.1 give 1.8. To tell images apart, the encoder must give them different means and a small
σ, and both raise it.

With a large β, that costs more than a good reconstruction saves. Every image gets the prior, z
carries no information, and the decoder outputs the mean image. This is called posterior collapse.

With β = 0, σ shrinks and nothing keeps the means near the prior. In between, the distributions of
the images together cover the prior, so a z drawn from N(0, 1) decodes to a new digit.
"""


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    network = {"architecture": "autoencoder", "variational": True, "hidden": (64,), "code": 2}
    return network | {"kl_weight": knobs["KL weight β"], "epochs": 40}


def compute_kl(parameters: nnlab.Array) -> float:
    """Return the mean unweighted KL divergence of `parameters` (N, 2D): μ, then ln σ²."""
    layer = nnlab.GaussianLatent(kl_weight=1)
    layer.build(parameters.shape[1:], nnlab.Init(np.random.default_rng(0)))
    layer.forward(parameters)
    return float(layer.auxiliary_losses["kl"][0])


def compute_loss_terms(desk: nnlab.Desk) -> tuple[float, float]:
    """Return the MSE and the unweighted KL divergence on the validation set."""
    validation = desk.experiment.data.splits.validation
    mse = desk.experiment.model.evaluate(validation)["mse"]
    desk.network.set_training(False)
    desk.network.forward(validation.get_inputs(slice(None)))
    latent = next(layer for layer in desk.network.layers if isinstance(layer, nnlab.GaussianLatent))
    return mse, compute_kl(latent.x)


def build_loss_table(desk: nnlab.Desk) -> nnlab.Figure:
    names = ["reconstruction MSE", "KL divergence"]
    return build_table("On the validation set", {"": names, "value": compute_loss_terms(desk)})


def is_challenge_met(desk: nnlab.Desk) -> bool:
    return desk.score("mse") < 0.05 and compute_loss_terms(desk)[1] < 3


def run_checks() -> Iterator[nnlab.Check]:
    yield nnlab.Check.near("KL of N(1, 1) from N(0, 1)", compute_kl(np.array([[1.0, 0.0]])), 0.5)
    yield nnlab.Check.near("KL of N(0, 1) from N(0, 1)", compute_kl(np.zeros((1, 2))), 0)

    desks = [nnlab.Desk.trained(build_options({"KL weight β": beta})) for beta in (0, 0.2, 5)]
    errors, divergences = zip(*map(compute_loss_terms, desks), strict=True)
    yield nnlab.Check.falling("KL at β = 0, 0.2 and 5", divergences)
    yield nnlab.Check.falling("MSE at β = 5, 0.2 and 0", errors[::-1])
    yield nnlab.Check.below("KL at β = 5", divergences[-1], 0.01)
    train, validation, _ = desks[-1].experiment.data.splits
    mean_image = train.get_batch(slice(None))[1].mean(axis=0)
    deviation = np.abs(desks[-1].experiment.model.compute_outputs(validation) - mean_image).mean()
    yield nnlab.Check.below("mean |output − mean image| at β = 5", float(deviation), 0.02)


LESSON = nnlab.Lesson(
    name="vae",
    title="Generating new digits",
    unit="Autoencoders",
    text=TEXT,
    knobs=[nnlab.Knob("KL weight β", [0, 0.01, 0.05, 0.2, 1, 5], 0.01)],
    question=nnlab.Question(
        "Train with a very large β. What does the decoder then output?",
        ["Sharper digits", "Random noise", "One blurred image for every input"],
        "One blurred image for every input",
        "The KL term wins: every input is encoded as the prior, so z says nothing about it.",
        feedback={
            "Sharper digits": "Only the reconstruction term rewards detail, and β outweighs it.",
            "Random noise": "z is noise, but the decoder lowers its error by ignoring it.",
        },
    ),
    explanation=EXPLANATION,
    challenge=nnlab.Challenge(
        "Reach a validation MSE below 0.05 with a KL divergence below 3.",
        is_challenge_met,
        {"KL weight β": 0.2},
    ),
    summary=(
        "A VAE trades reconstruction error against the KL divergence from a prior. "
        "With the two in balance, samples from the prior decode to new data."
    ),
    pytorch="torch.distributions.Normal.rsample and torch.distributions.kl_divergence",
    terms={
        "variational autoencoder": (
            "An autoencoder that encodes each input as a distribution close to a prior, so that "
            "it can generate new data."
        ),
        "KL divergence": (
            "A measure of how far one probability distribution is from another, which is 0 only "
            "if they are equal."
        ),
        "prior": "The distribution that latent vectors are assumed to follow, usually N(0, 1).",
        "posterior collapse": (
            "The failure of a VAE that encodes every input as the prior, so that its decoder "
            "ignores z."
        ),
        "reparameterization trick": (
            "Sampling z as μ + σ ε with independent noise ε, so that gradients reach μ and σ."
        ),
    },
    experiment=build_options,
    views=[build_loss_table, "codes", "samples", "reconstructions"],
    checks=run_checks,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
