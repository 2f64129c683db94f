"""Exercise: one time step of a vanilla recurrent layer."""

from typing import Any

import numpy as np

import nnlab
from nnlab import Array
from nnlab.exercises.common import CopyingProxy, create_classifier
from nnlab.exercises.mutation import derive_mistake

TEXT = """
A recurrent cell computes the next hidden state from the current input and the
previous state. Write both passes of torch.nn.RNNCell, with a single bias.

Your cell then classifies digits, reading one row of pixels per time step.
nnlab calls your backward function from the last step to the first, passes each
dL/dh to the step before, and sums the weight gradients: backpropagation
through time.
"""


def rnn_cell_forward(x: Array, h: Array, w_input: Array, w_hidden: Array, bias: Array) -> Array:
    """Return the next hidden state (N, H).

    The input x is (N, D), and the previous state h is (N, H). Weights are
    outputs × inputs: w_input is (H, D) and w_hidden is (H, H). bias is (H,).

    h_next[n] = tanh(w_input @ x[n] + w_hidden @ h[n] + bias)
    """
    h_next: Array = np.tanh(x @ w_input.T + h @ w_hidden.T + bias)
    return h_next


def rnn_cell_backward(
    upstream: Array, x: Array, h: Array, h_next: Array, w_input: Array, w_hidden: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """Return (dL/dx, dL/dh, dL/dw_input, dL/dw_hidden, dL/dbias).

    Each has the shape of its variable. upstream = dL/dh_next (N, H), and
    h_next is the result of the forward pass. The derivative of tanh(z) is
    1 - tanh(z)².
    """
    dz = upstream * (1 - h_next**2)
    return dz @ w_input, dz @ w_hidden, dz.T @ x, dz.T @ h, dz.sum(axis=0)


def make_calls(rng: np.random.Generator, size: int) -> dict[str, dict[str, Any]]:
    batch_size, input_size, hidden_size = size + 2, size, size + 1
    inputs = {
        "x": rng.standard_normal((batch_size, input_size)),
        "h": rng.uniform(-1, 1, (batch_size, hidden_size)),
    }
    weights = {
        "w_input": rng.normal(0, input_size**-0.5, (hidden_size, input_size)),
        "w_hidden": rng.normal(0, hidden_size**-0.5, (hidden_size, hidden_size)),
    }
    forward = inputs | weights | {"bias": rng.normal(0, 0.5, hidden_size)}
    h_next = rnn_cell_forward(**forward)
    backward = {
        "upstream": rng.standard_normal(h_next.shape),
        **inputs,
        "h_next": h_next,
        **weights,
    }
    return {"rnn_cell_forward": forward, "rnn_cell_backward": backward}


def build_plugin(module: Any) -> list[Any]:
    module = CopyingProxy(module)

    class Recurrent(nnlab.Layer):
        """From a sequence (T, D) to its last hidden state (H,)."""

        loops = True
        units = 48

        def build(self, shape: tuple[int, ...], init: nnlab.Init) -> tuple[int, ...]:
            self.w_input = nnlab.Parameter(init.weights((self.units, shape[-1]), shape[-1]))
            self.w_hidden = nnlab.Parameter(init.weights((self.units, self.units), self.units))
            self.bias = nnlab.Parameter(init.biases((self.units,)))
            return (self.units,)

        def forward(self, x: Array) -> Array:
            values = self.w_input.value, self.w_hidden.value, self.bias.value
            self.x, self.h = x, np.zeros((x.shape[1] + 1, len(x), self.units), x.dtype)
            for t in range(x.shape[1]):
                self.h[t + 1] = module.rnn_cell_forward(x[:, t], self.h[t], *values)
            return np.array(self.h[-1])

        def backward(self, upstream: Array) -> Array:
            weights = self.w_input.value, self.w_hidden.value
            dx, dh, terms = np.zeros_like(self.x), upstream, []
            for t in reversed(range(self.x.shape[1])):
                cache = self.x[:, t], self.h[t], self.h[t + 1]
                dx[:, t], dh, *parameter_terms = module.rnn_cell_backward(dh, *cache, *weights)
                terms.append(parameter_terms)
            totals = [np.sum(by_step, axis=0) for by_step in zip(*terms, strict=True)]
            self.w_input.grad, self.w_hidden.grad, self.bias.grad = totals
            return dx

    return [create_classifier("my-rnn-cell", lambda: [nnlab.RowByRow(), Recurrent()], ("image",))]


MISTAKES = (
    derive_mistake(
        rnn_cell_forward,
        "w_hidden.T",
        "w_hidden",
        "w_hidden is outputs × inputs, so a batch of states needs h @ w_hidden.T.",
    ),
    derive_mistake(
        rnn_cell_backward,
        "h_next**2",
        "np.tanh(h_next) ** 2",
        "h_next is already tanh(z). The derivative is 1 - h_next**2, with no second tanh.",
    ),
    derive_mistake(
        rnn_cell_backward,
        " * (1 - h_next**2)",
        "",
        "The derivative of tanh is missing. Multiply upstream by 1 - h_next**2 first.",
    ),
    derive_mistake(
        rnn_cell_backward,
        "dz @ w_hidden",
        "dz @ w_hidden.T",
        "The forward pass multiplies h by w_hidden.T, so dL/dh uses w_hidden untransposed.",
    ),
    derive_mistake(
        rnn_cell_backward,
        "dz.T @ h,",
        "dz.T @ h_next,",
        "w_hidden multiplies the previous state, so its gradient uses h, not h_next.",
    ),
    derive_mistake(
        rnn_cell_backward,
        "dz.sum(",
        "dz.mean(",
        "dL/dbias is the sum over the batch, not the mean.",
    ),
)


@nnlab.hookimpl
def nnlab_exercises() -> list[nnlab.Exercise]:
    exercise = nnlab.Exercise(
        "rnn-cell",
        "A recurrent cell",
        TEXT,
        (rnn_cell_forward, rnn_cell_backward),
        make_calls,
        MISTAKES,
        build_plugin=build_plugin,
        options={"architecture": "my-rnn-cell", "data": "digits", "epochs": 12},
    )
    return [exercise]
