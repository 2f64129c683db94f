"""Weight sharing in convolutional layers."""

import math
from collections.abc import Iterator

import nnlab

TEXT = """
A dense layer has to learn a stroke separately at every position where it may appear. A convolution
instead slides a small grid of weights, the kernel or filter, over the image. At each position it
acts as a neuron on the patch below it:

    z = Σ kernel × patch + b

Take the kernel (−1, 1) and b = 0 on one row of pixels. It responds where the brightness changes:

    pixels  0  0  1  1  0
    z        0  1  0 −1

A kernel's outputs form a feature map, an image of where the kernel's pattern occurs. A layer has
several kernels, and each one's feature map is one channel of its output.

The view shows the first layer's feature maps for one digit. The filters knob sets the number of
kernels in each layer.
"""
EXPLANATION = """
Using the same weights at every position is weight sharing. A layer of K kernels of size 3 × 3 on C
input channels has:

    K (9 C + 1) parameters

A grayscale image has C = 1. The second layer here has C = K = 16, so it has 2,320. The image size
does not appear. A dense layer of 16 neurons on this image has 12,560.

Max pooling then keeps the largest activation in each 2 × 2 window. That halves the height and
width, and a slight shift changes little.

A second convolution detects patterns of patterns: its receptive field, the part of the image that
affects one output, is larger. Such a stack is a convolutional neural network (CNN).

Press v for the kernels and the parameter counts. The dense network has at least as many parameters
as the CNN. Train both.
"""
TERMS = {
    "convolution": (
        "A layer that slides kernels over its input, computing a weighted sum at each position."
    ),
    "kernel": "The small grid of weights that a convolution applies; also called a filter.",
    "feature map": "One kernel's outputs at all positions.",
    "channel": "One of the stacked planes of an image or of a layer's output.",
    "weight sharing": "Using the same weights at several positions or time steps.",
    "max pooling": "Downsampling that keeps the largest activation in each window.",
    "receptive field": "The region of the input that affects one output.",
    "convolutional neural network": "A network built mainly from convolutions (CNN).",
}
# Overrides the defaults of `conv` with those of `mlp`, so that only the layers differ.
PLAIN_TRAINING = {
    "batch_norm": False,
    "pixels": "auto",
    "augment": (),
    "optimizer": "adam",
    "betas": (0.9, 0.999),
    "schedule": "cosine",
    "warmup": 0,
    "label_smoothing": 0,
}


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    options = {"data": "mnist-5k", "epochs": 12, "lr": 0.01, "dropout": 0}
    filters = knobs["filters"]
    if knobs["network"] == "convolution":
        layers = {"architecture": "conv", "filters": (filters, filters), "hidden": "none"}
        return options | layers | PLAIN_TRAINING
    # Two 3 × 3 convolutions, then ten outputs on 7 × 7 feature maps.
    conv_parameters = 10 * filters + (9 * filters + 1) * filters + (49 * filters + 1) * 10
    # A hidden neuron has 784 input weights, a bias and 10 output weights.
    return options | {"architecture": "mlp", "hidden": math.ceil(conv_parameters / 795)}


def run_checks() -> Iterator[nnlab.Check]:
    conv = nnlab.Desk.trained(build_options({"network": "convolution", "filters": 8}))
    dense = nnlab.Desk.trained(build_options({"network": "dense", "filters": 8}))
    parameter_counts = conv.network.parameter_count, dense.network.parameter_count
    yield nnlab.Check.below("parameters, against the dense network's", *parameter_counts)
    accuracies = conv.score("accuracy"), dense.score("accuracy")
    yield nnlab.Check.above("accuracy, against the dense network's", *accuracies)


LESSON = nnlab.Lesson(
    name="convolution",
    title="Kernels and feature maps",
    unit="Deep networks",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[
        nnlab.Knob("network", ["convolution", "dense"]),
        nnlab.Knob("filters", [1, 2, 4, 8, 16], 16),
    ],
    question=nnlab.Question(
        "A layer applies 16 kernels of size 3 × 3 to a 28 × 28 grayscale image. How many "
        "parameters does it have?",
        ["144", "160", "12,560", "125,440"],
        "160",
        "Each kernel has nine weights and a bias, at however many positions it is applied.",
        feedback={
            "144": "That counts the weights. Each kernel also has a bias.",
            "12,560": "That is a dense layer of 16 neurons, with a weight for every pixel.",
            "125,440": "That gives each of the 784 positions its own kernels.",
        },
    ),
    challenge=nnlab.Challenge(
        "Reach a validation accuracy above 94% with fewer than 5,000 parameters.",
        lambda desk: desk.network.parameter_count < 5000 and desk.score("accuracy") > 0.94,
        {"filters": 8},
    ),
    experiment=build_options,
    views=["maps", "filters", "layers", "metric"],
    checks=run_checks,
    summary=(
        "A convolution applies the same small kernel at every position. On images it needs fewer "
        "parameters than a dense layer, and generalizes better."
    ),
    pytorch="torch.nn.Conv2d and torch.nn.MaxPool2d",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
