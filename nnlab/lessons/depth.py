"""Feature reuse in deep networks, shown with Boolean circuits."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.lessons.common import make_binary_inputs

TEXT = """
A network's depth is its number of layers. A shallow network has at most one hidden layer, and a
deep network has more. Both diagrams start with this function, where ∧ is AND and ∨ is OR:

    (x1 ∧ x2 ∧ x3) ∨ (x1 ∧ x2 ∧ x4)

Each bracket is a branch, with one input of its own. All branches share x1 and x2.

The shallow network wires the shared inputs to every branch. The deep one first combines them in one
neuron. We count connections, the nonzero weights, except those that only copy an input (─).
"""
EXPLANATION = """
With S shared inputs and B branches, the connection counts are:

    shallow: B (S + 2)
    deep:    S + 3 B

The deep network pays for the shared inputs once. This is feature reuse. At S = 2 and B = 2 it saves
nothing, but at S = 4 and B = 5 it needs 19 connections against 30. Press v for the two counts
against B.

One hidden layer can already compute any truth table, with a neuron for each row whose output is 1.
Depth adds no new Boolean functions, but it can make them much cheaper.

Trained networks do the same. In images, early layers detect edges, and many later neurons reuse
them to detect shapes.
"""
TERMS = {
    "depth": "The number of layers in a network.",
    "shallow network": "A network with at most one hidden layer.",
    "deep network": "A network with more than one hidden layer.",
    "feature reuse": "The use of one computed feature by several later neurons.",
}
LayerSpecs = list[tuple[nnlab.Array, float, str]]  # the arguments of `nnlab.by_hand`


def build_networks(shared_count: int, branch_count: int) -> tuple[LayerSpecs, LayerSpecs]:
    """Return the shallow and the deep network. The inputs are the shared ones, then the others."""

    def build_branch_layers(common_count: int) -> LayerSpecs:
        """Each branch is the AND of `common_count` inputs and its own; the output is their OR."""
        weight = np.hstack([np.ones((branch_count, common_count)), np.eye(branch_count)])
        return [(weight, -common_count - 0.5, "step"), (np.ones((1, branch_count)), -0.5, "step")]

    # Neuron 0 is the AND of the shared inputs. The others copy one input each.
    first_weight = np.zeros((1 + branch_count, shared_count + branch_count))
    first_weight[0, :shared_count] = 1 / shared_count
    first_weight[1:, shared_count:] = np.eye(branch_count)
    first_layer = first_weight, 0.5 / shared_count - 1, "step"
    return build_branch_layers(shared_count), [first_layer, *build_branch_layers(1)]


def count_connections(shared_count: int, branch_count: int) -> tuple[int, int]:
    """Count the nonzero weights of the shallow and the deep network, except those that copy."""
    networks = build_networks(shared_count, branch_count)
    shallow, deep = (sum(np.count_nonzero(layer[0]) for layer in layers) for layers in networks)
    return int(shallow), int(deep - branch_count)


def plot_networks(desk: nnlab.Desk) -> nnlab.Figure:
    shared_count, branch_count = desk["shared inputs"], desk["branches"]
    inputs = [f"x{i + 1}" for i in range(shared_count + branch_count)]
    networks = build_networks(shared_count, branch_count)
    counts = count_connections(shared_count, branch_count)
    diagrams: list[nnlab.Figure] = []
    for name, layers, count in zip(["shallow", "deep"], networks, counts, strict=True):
        labels = [inputs, ["∧"] * branch_count, ["∨"]]
        if name == "deep":
            labels.insert(1, ["∧"] + ["─"] * branch_count)
        weights = [np.sign(weight) for weight, *_ in layers]
        title = f"{name}: {count} connections"
        diagrams.append(nnlab.Wiring(labels, weights, [""] * len(labels), title=title))
    return nnlab.Stack(diagrams, title="The same function twice")


def plot_connection_counts(desk: nnlab.Desk) -> nnlab.Figure:
    x = np.arange(1, 9)
    shallow, deep = np.transpose([count_connections(desk["shared inputs"], n) for n in x.tolist()])
    series = [nnlab.Series(x, shallow, "shallow", 2), nnlab.Series(x, deep, "deep", 3)]
    return nnlab.Chart(series, "branches", title="Connections")


def run_checks() -> Iterator[nnlab.Check]:
    for shared_count, branch_count in (2, 2), (4, 5):
        x = make_binary_inputs(shared_count + branch_count)
        expected = x[:, :shared_count].all(axis=1) & x[:, shared_count:].any(axis=1)
        networks = build_networks(shared_count, branch_count)
        outputs = [nnlab.by_hand(*layers).forward(x)[:, 0] for layers in networks]
        errors = np.not_equal(outputs, expected).sum(axis=1)
        yield nnlab.Check.near(f"errors at {branch_count} branches, shallow, deep", errors, [0, 0])
    counts = [count_connections(2, branch_count) for branch_count in (2, 4, 8)]
    yield nnlab.Check.near("connections at 2, 4, 8 branches", counts, [(8, 8), (16, 14), (32, 26)])
    yield nnlab.Check.near("connections at S = 4, B = 5", count_connections(4, 5), (30, 19))


LESSON = nnlab.Lesson(
    name="depth",
    title="Shallow and deep networks",
    unit="Hidden layers",
    text=TEXT,
    explanation=EXPLANATION,
    knobs=[nnlab.Knob("branches", range(1, 9), 2), nnlab.Knob("shared inputs", range(2, 8))],
    question=nnlab.Question(
        "With 6 shared inputs, one more branch adds 8 connections to the shallow network. How "
        "many does it add to the deep one?",
        ["1", "3", "8"],
        "3",
        "One from the shared neuron, one from its own input, and one to the OR, however many "
        "inputs are shared.",
        feedback={
            "1": (
                "Besides its own input, the branch needs the shared result and a connection "
                "to the OR."
            ),
            "8": (
                "The six shared inputs are already combined, so the branch needs one "
                "connection for all."
            ),
        },
    ),
    challenge=nnlab.Challenge(
        "Find a case where the deep network needs at most half the connections.",
        lambda desk: np.divide(*count_connections(desk["shared inputs"], desk["branches"])) >= 2,
        {"branches": 6, "shared inputs": 6},
    ),
    views=[plot_networks, plot_connection_counts],
    checks=run_checks,
    summary=(
        "A deep network computes a feature once and reuses it, so it can need far fewer "
        "connections than a shallow one for the same function."
    ),
    pytorch="torch.nn.Sequential, with more layers",
    terms=TERMS,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
