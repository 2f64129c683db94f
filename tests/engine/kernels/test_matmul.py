"""The tiled matrix products, compared with NumPy's in float64."""

import os
import sys

import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from nnlab.engine.kernels import matmul
from tests.support.files import ROOT

SIZE = st.integers(1, 20) | st.integers(1, 300)


def allocate_guarded(*shape):
    """Return an output array and the NaN guard region after it, which detects overruns."""
    buffer = np.full(np.prod(shape) + 256, np.nan, np.float32)
    return buffer[:-256].reshape(shape), buffer[-256:]


@given(SIZE, SIZE, SIZE, st.sampled_from([0.0, 0.1, 1.0]))
@example(300, 520, 400, 1.0)
@example(65, 784, 256, 0.1)
@example(7, 131, 99, 0.1)
def test_matmul_matches_numpy_for_any_shape_and_density(m, k, n, density):
    rng = np.random.default_rng(0)
    x, w, delta = (rng.standard_normal(shape, np.float32) for shape in [(m, k), (k, n), (m, n)])
    x *= rng.random(x.shape) < density
    bias = rng.standard_normal(n, np.float32)
    (z, z_guard), (dw, dw_guard), (dx, dx_guard) = (
        allocate_guarded(m, n),
        allocate_guarded(k, n),
        allocate_guarded(m, k),
    )

    matmul.matmul(x, w, z, bias, sparse=True)
    matmul.matmul_transpose_a(x, delta, dw, sparse=True)
    matmul.matmul_transpose_b(delta, w, dx)

    np.testing.assert_allclose(z, x.astype(float) @ w + bias, atol=3e-4)
    np.testing.assert_allclose(dw, x.astype(float).T @ delta, atol=3e-4)
    np.testing.assert_allclose(dx, delta.astype(float) @ w.T, atol=3e-4)
    assert np.isnan([z_guard, dw_guard, dx_guard]).all()


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="It compiles for another x86 processor")
@pytest.mark.parametrize(("name", "features"), [("x86-64", ""), ("haswell", "+avx,+avx2,+fma")])
def test_matmul_matches_numpy_on_an_older_cpu(processes, tmp_path, name, features):
    overrides = {
        "NUMBA_CPU_NAME": name,
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    node_id = f"{__file__}::test_matmul_matches_numpy_for_any_shape_and_density"
    result = processes.run(
        "-m pytest -q -p no:cacheprovider",
        node_id,
        program=[sys.executable],
        env=os.environ | overrides,
        cwd=ROOT,
    )
    assert "1 passed" in result.stdout, result.stdout
