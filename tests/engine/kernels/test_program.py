"""Native replay of a tape, compared with running its calls in Python."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from nnlab.engine.kernels.elementwise import convert_numpy_call
from nnlab.engine.kernels.jit import call_and_record, kernel, record_calls
from nnlab.engine.kernels.matmul import matmul
from nnlab.engine.kernels.program import Program, call_branch
from nnlab.utils import threads


@kernel
def store_scalars(out, single, flag, count, double):
    out[0], out[1], out[2], out[3] = single, flag, count, double


def record_program(function):
    tape = []
    with record_calls(tape):
        function()
    return Program(tape)


def test_scalars_of_each_type_reach_the_kernel():
    out = np.zeros(4)
    program = record_program(lambda: store_scalars(out, np.float32(1.5), True, -(2**40), 0.1))
    out[:] = 0
    program.run()
    assert out.tolist() == [1.5, 1, -(2**40), 0.1]


@given(st.lists(st.integers(1, 9) | st.just(1500), min_size=1, max_size=3), st.randoms())
def test_elementwise_kernel_matches_numpy_on_any_view(shape, random):
    shape = [size if index == 0 else min(size, 9) for index, size in enumerate(shape)]

    def create_view():
        order = random.sample(range(len(shape)), len(shape))
        step = random.choice([1, 2])
        base = np.random.default_rng(random.randrange(99)).random(
            [step * shape[axis] + 1 for axis in order], np.float32
        )
        return base, base[*[slice(1, None, step)] * len(shape)].transpose(np.argsort(order))

    (_, a), (_, b), (base, out) = create_view(), create_view(), create_view()
    calls = (
        (np.add, (a, b, out)),
        (np.multiply, (a, b, out)),
        (np.copyto, (out, a)),
        (out.fill, (0,)),
    )
    for function, arguments in calls:
        original = base.copy()
        function(*arguments)
        expected = base.copy()
        base[...] = original
        convert_numpy_call(function, arguments)()
        np.testing.assert_array_equal(base, expected)


def test_branch_follows_the_data_of_each_replay():
    x, y = np.ones(3, np.float32), np.zeros(3, np.float32)
    program = record_program(
        lambda: call_branch(
            lambda: x[0] > 0,
            lambda: call_and_record(np.add, x, x, y),
            lambda: call_and_record(np.multiply, x, x, y),
        )
    )
    for value, expected in (-3, 9), (4, 8), (-5, 25):
        x[:] = value
        program.run()
        assert y.tolist() == [expected] * 3


@pytest.mark.parametrize("thread_count", [2, 5])
def test_threads_wait_for_the_results_of_the_previous_call(monkeypatch, thread_count):
    monkeypatch.setattr(threads, "count_available_cores", lambda: 8)
    rng = np.random.default_rng(0)
    matrices = rng.normal(0, 0.1, (9, 100, 100)).astype(np.float32)

    def multiply_chain():
        for index in range(1, len(matrices)):  # each row needs every row of the previous result
            matmul(matrices[0], matrices[index - 1], matrices[index])

    program = record_program(multiply_chain)
    expected = matrices.copy()
    with threads.use_threads(thread_count):
        for _ in range(20):
            matrices[1:] = np.nan
            program.run()
            np.testing.assert_array_equal(matrices, expected)
