"""Magnitude suffixes multiply a number, unless they are codes or units."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies as st

from nnlab.data.columns import numbers
from nnlab.data.columns.field import Field
from nnlab.data.columns.type_inference import ColumnTypeInferrer
from nnlab.data.config import DataConfig
from nnlab.data.table import Column, Table
from nnlab.errors import InputError


def infer_field(cells):
    return ColumnTypeInferrer(Table({"x": cells}), DataConfig(), np.arange(len(cells))).infer_field(
        "x"
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["95.18K", "1.16M", "2B", "850", "-"], [95_180, 1_160_000, 2e9, 850, np.nan]),
        (["95,18K", "-1,16M"], [95_180, -1_160_000]),
        (["$1.2m", "$300k", "$2bn", "$5"], [1_200_000, 300_000, 2e9, 5]),
        (["12k", "850"], [12_000, 850]),
        (["1.5m", "2.25m"], [1.5, 2.25]),
        (["273.15 K", "300 K"], [273.15, 300]),
        (["12B", "14B"], [12, 14]),
    ],
)
def test_suffix_is_a_multiplier_or_a_unit(cells, expected):
    np.testing.assert_array_equal(infer_field(cells).parse_column(Column(cells)), expected)


@pytest.mark.parametrize("cells", [["12B", "3K"], ["12A", "12B", "3K", "4M"]])
def test_seat_codes_are_categories(cells):
    assert infer_field(cells * 5).kind == "category"


def test_new_rows_may_have_another_suffix():
    assert infer_field(["95.18K", "20.5K"]).parse_column(Column(["1.16M"])) == [1_160_000]


def test_stored_field_keeps_its_parsing():
    values = Field("x", "number", unit="k").parse_column(Column(["95.18K", "1.16M"]))
    np.testing.assert_array_equal(values, [95.18, np.nan])
    assert Field("x", "number", unit="$").parse_column(Column(["$1.2M"])) == [1.2]


@given(
    st.lists(
        st.from_regex(r"-?[0-9]{1,4}([.,][0-9]{1,4})?(e-?[0-9])?[K%]?", fullmatch=True), min_size=1
    )
)
def test_plain_number_fast_path_infers_the_same_field(cells):
    def infer_or_fail():
        try:
            return infer_field(cells)
        except InputError as error:
            return str(error)

    with mock.patch.object(numbers, "are_plain_numbers", return_value=False):
        expected = infer_or_fail()
    assert infer_or_fail() == expected
