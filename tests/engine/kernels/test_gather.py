import numpy as np
import pytest

from nnlab.engine.kernels.gather import IndexedRows


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_indexed_rows_match_numpy_indexing(dtype):
    rng = np.random.default_rng(0)
    source, indices = rng.integers(0, 256, (9, 3, 7)).astype(dtype), rng.integers(0, 9, 20)
    rows = IndexedRows(source, indices, scale=0.25, shift=-3.0)
    np.testing.assert_array_equal(rows.to_array(), source[indices] * 0.25 - 3)
    np.testing.assert_array_equal(rows[4:11].to_array(), source[indices[4:11]] * 0.25 - 3)
    assert rows[:0].to_array().shape == (0, 3, 7)


@pytest.mark.parametrize("index", [-1, 9])
def test_index_outside_the_source_is_rejected(index):
    with pytest.raises(IndexError, match=r"\[0, 9\)"):
        IndexedRows(np.zeros((9, 2), np.float32), np.array([0, index]))
