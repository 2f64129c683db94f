"""Self-attention: one head number by number, the causal mask, and recall after a long delay."""

from collections.abc import Iterator

import numpy as np

import nnlab
from nnlab.engine.network import Network
from nnlab.lessons.common import build_table

TEXT = """
A recurrent layer passes everything through one hidden state. Attention lets each time step read the
other steps directly.

Three weight matrices turn each input into a query q (what this step looks for), a key k (what it is
matched by) and a value v (what it passes on), each of size d. One query is compared with every key,
and the output is a weighted mean of the values:

    score = q·k / √d
    weights = softmax(scores)
    output = Σ weight × v

The table has a row for each of three steps, with d = 2. The query (0, 1) and the first key (0, 1)
score 1/√2 = 0.71, and exp(0.71) = 2.03. So the first weight is:

    2.03 / (2.03 + 1 + 2.03)
    = 0.401

A causal mask sets the scores of later steps to −∞, so a text model cannot read the token that it
must predict.

A transformer alternates dense layers with attention, which it runs as several parallel copies
called heads. The first two knobs set the table. The other two set the task of the memory lesson:
name the first symbol after a delay. Train both models. Press v to see where the transformer's last
step attends.
"""
EXPLANATION = """
The softmax comes after the mask. As exp(−∞) = 0, a masked step gets a weight of exactly 0, and the
other weights grow until they sum to 1 again:

    2.03 / (2.03 + 1) = 0.670
    1    / (2.03 + 1) = 0.330

So a later input never changes an earlier output, and step 1 outputs its own value.

In training, the last step learns a query that matches the key of the first symbol, the only one
that is A, B, C or D. That path is one step long at any delay, so the gradient does not vanish along
it as in a vanilla RNN.

The price is a score for every pair of steps: twice the length takes four times as many.
"""
INPUTS = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 2.0]])  # (T, D)
# W_Q = I, W_K swaps the two features, and W_V = 2 I.
QKV_WEIGHT = np.array([[1, 0], [0, 1], [0, 1], [1, 0], [2, 0], [0, 2]])
MODELS: dict[str, dict[str, object]] = {
    "vanilla RNN": {"architecture": "recurrent", "cell": "plain", "hidden": 32},
    "transformer": {
        "architecture": "transformer",
        "blocks": 1,
        "width": 32,
        "heads": 4,
        "lr": 0.002,
    },
}


def build_options(knobs: nnlab.Knobs) -> dict[str, object]:
    data = {"data": "recall", "window": knobs["delay"] + 1, "size": 600}
    return data | MODELS[knobs["model"]] | {"epochs": 8, "batch_size": 8}


def compute_attention(inputs: nnlab.Array, causal: bool) -> tuple[nnlab.Array, nnlab.Array]:
    """Return the weights (queries, keys) and outputs (T, D) of one head with `QKV_WEIGHT`."""
    layer = nnlab.MultiHeadAttention(1, causal=causal)
    network = Network(layer, inputs.shape, nnlab.Init(np.random.default_rng(0)))
    layer.qkv_weight.value[...] = QKV_WEIGHT
    layer.output_weight.value[...] = np.eye(2)
    outputs = network.forward(inputs[None].astype(np.float32))
    return layer.attention_weights[0, 0], outputs[0]


def format_vector(vector: nnlab.Array) -> str:
    return f"({', '.join(f'{value:.3g}' for value in vector)})"


def build_head_table(desk: nnlab.Desk) -> nnlab.Figure:
    index, causal = desk["query step"] - 1, desk["causal mask"] == "on"
    queries, keys, values = np.split(INPUTS @ QKV_WEIGHT.T, 3, axis=1)
    weights, outputs = compute_attention(INPUTS, causal)
    scores = keys @ queries[index] / np.sqrt(keys.shape[1])
    steps = np.arange(len(INPUTS))
    columns = {
        "key": [format_vector(key) for key in keys],
        "score": [
            "−∞" if causal and step > index else f"{score:.2f}" for step, score in enumerate(scores)
        ],
        "weight": [f"{weight:.3f}" for weight in weights[index]],
        "value": [format_vector(value) for value in values],
    }
    title = f"Step {index + 1}: query {format_vector(queries[index])}"
    return build_table(title, columns, steps == index, f"Output: {format_vector(outputs[index])}")


def compute_last_step_weights(desk: nnlab.Desk) -> nnlab.Array:
    """Return the last query's attention weights (T,), averaged over the heads and 32 rows."""
    network = desk.network
    network.set_training(False)
    network.forward(desk.experiment.data.splits.validation.get_inputs(slice(32)))
    layers = network.named_layers.values()
    attention = next(layer for layer in layers if isinstance(layer, nnlab.MultiHeadAttention))
    return np.asarray(attention.attention_weights[:, :, -1].mean(axis=(0, 1)))


def plot_last_step_weights(desk: nnlab.Desk) -> nnlab.Figure:
    title = "Attention weights of the last step"
    if desk.experiment.config.architecture.name != "transformer":
        return nnlab.Words("An RNN has no attention. Set model to transformer.", title=title)
    weights = compute_last_step_weights(desk)
    series = nnlab.Series(np.arange(1, len(weights) + 1), weights, style="bars")
    return nnlab.Chart([series], "step", title=title, caption="Mean of the 4 heads.")


def run_checks() -> Iterator[nnlab.Check]:
    changed_inputs = np.vstack([INPUTS[:-1], [3, -1]])
    output_changes = {}
    for causal in False, True:
        weights, outputs = compute_attention(INPUTS, causal)
        name = f"row sums {'with' if causal else 'without'} the mask"
        yield nnlab.Check.near(name, weights.sum(axis=1), np.ones(len(INPUTS)))
        changed_outputs = compute_attention(changed_inputs, causal)[1]
        output_changes[causal] = float(np.abs(changed_outputs - outputs)[:-1].max())
    name = "effect of the last input on earlier outputs"
    yield nnlab.Check.near(f"{name}, with the mask", output_changes[True], 0, tolerance=0)
    yield nnlab.Check.above(f"{name}, without it", output_changes[False], 0.1)

    rnn, transformer = (
        nnlab.Desk.trained(build_options({"model": model, "delay": 50})) for model in MODELS
    )
    yield nnlab.Check.below("vanilla RNN accuracy, delay 50", rnn.score("accuracy"), 0.6)
    yield nnlab.Check.above("transformer accuracy, delay 50", transformer.score("accuracy"), 0.95)
    first_weight = float(compute_last_step_weights(transformer)[0])
    name = "weight on the first symbol, against 5 × uniform"
    yield nnlab.Check.above(name, first_weight, 5 / 51)


LESSON = nnlab.Lesson(
    name="attention",
    title="Queries, keys and values",
    unit="Sequences",
    text=TEXT,
    knobs=[
        nnlab.Knob("query step", [1, 2, 3], 2),
        nnlab.Knob("causal mask", ["off", "on"]),
        nnlab.Knob("delay", [5, 10, 20, 50], 20),
        nnlab.Knob("model", list(MODELS)),
    ],
    question=nnlab.Question(
        "Turn the causal mask on, which hides step 3 from step 2. The weights of steps 1 and 2…",
        ["Stay the same", "Both grow, in the same ratio", "Become 0.5 each"],
        "Both grow, in the same ratio",
        "Their scores are unchanged, but the softmax now divides by a smaller sum.",
        feedback={
            "Stay the same": "The mask changes the scores before the softmax normalizes them.",
            "Become 0.5 each": "That needs equal scores, and the mask does not change these two.",
        },
    ),
    explanation=EXPLANATION,
    challenge=nnlab.Challenge(
        "Reach a validation accuracy above 95% at a delay of 50.",
        lambda desk: desk["delay"] == 50 and desk.score("accuracy") > 0.95,
        {"delay": 50, "model": "transformer"},
    ),
    summary=(
        "Attention is a mean of values, weighted by how well their keys match a query. "
        "It reaches any step directly, and a causal mask restricts it to the past and present."
    ),
    pytorch="torch.nn.MultiheadAttention and torch.nn.functional.scaled_dot_product_attention",
    terms={
        "attention": (
            "A layer that outputs a mean of values, weighted by the softmax of query-key scores."
        ),
        "query": "The vector with which a step scores the keys of all steps.",
        "key": "The vector of a step that queries are compared with.",
        "value": "The vector that a step contributes to the output of attention.",
        "causal mask": "A mask that gives every later step an attention weight of 0.",
        "transformer": "A network that alternates attention with dense layers on each step.",
    },
    experiment=build_options,
    views=[build_head_table, plot_last_step_weights, "metric"],
    checks=run_checks,
)


@nnlab.hookimpl
def nnlab_lessons() -> list[nnlab.Lesson]:
    return [LESSON]
