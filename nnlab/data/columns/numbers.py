"""Parsing of formatted numbers: 1,234.5 and 1.234,5, $12, 45 %, (3.50), 95.18K."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from nnlab.utils.arrays import Array

CURRENCIES = frozenset("$€£¥₹")
FLOAT32_EPSILON = 2.0**-23
MAGNITUDE_UNIT = "K/M/B"  # in upper case, so it differs from every result of `extract_unit`
_MAGNITUDE_EXPONENTS = {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9, "t": 12}
_NUMBER = re.compile(
    r"""(?P<open>\()? (?P<sign>[-+−–]?) \s* (?P<currency>[$€£¥₹]?) \s* (?P<inner_sign>[-−]?)
    (?P<digits> \d(?:[\d.,]|['’\s](?=\d{3}))* | [.,]\d+ ) (?P<exponent>[eE][-+]?\d+)?
    (?P<trailing_sign>-$)? \s*
    (?P<unit> (?:[^\W\d_]|[%°$€£¥₹‰"]) (?:[^\W\d_]|[/²³.^]|(?<=[m^])[23]){0,11} )? (?(open)\))""",
    re.VERBOSE,
)
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?\0)++")
_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(33, 127)}  # １２．５
_GROUP_SEPARATOR = re.compile(r"['’\s]")
# By decimal mark. A thousands separator precedes three digits, or two in Indian grouping.
_DIGIT_PATTERNS = {
    "point": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    "comma": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}


def _match_number(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(cell.strip().translate(_FULL_WIDTH_TO_ASCII))


@lru_cache(maxsize=4096)  # inference asks several times about each cell of a sample
def list_valid_decimal_marks(cell: str) -> frozenset[str]:
    """Return the marks under which `cell` is a number: both for 12 and 1,234, none for a word."""
    if not (match := _match_number(cell)):
        return frozenset()
    digits = _GROUP_SEPARATOR.sub("", match["digits"])
    return frozenset(mark for mark, pattern in _DIGIT_PATTERNS.items() if pattern.fullmatch(digits))


def are_plain_numbers(cells: Iterable[str]) -> bool:
    """Fast path: whether there are cells, and each is like -1.5e3, without a unit or grouping."""
    return bool(_PLAIN_NUMBERS.fullmatch("\0".join([*cells, ""])))


def detect_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that at least one cell requires."""
    alternatives = set(map(list_valid_decimal_marks, cells))
    return {mark for marks in alternatives if len(marks) == 1 for mark in marks}


def extract_unit(cell: str) -> str:
    """Return the currency or unit of a number, in lower case and singular, or ""."""
    if cell[:1].isdecimal() and cell.replace(".", "").isdecimal():  # fast path
        return ""
    match = _match_number(cell)
    unit = (match["currency"] or match["unit"] or "").casefold() if match else ""
    return unit.removesuffix("s") if len(unit) > 2 else unit  # 1 year, 2 years


def has_magnitude_suffixes(cells: Collection[str]) -> bool:
    """Return whether the letters in `cells` are multipliers, as in 95.18K, 1.16M and $2B.

    The same letters end codes (seat 12B) and measurements (1.5 m, 300 K), so a column requires
    evidence: a currency, both K and M, a fraction before a capital, or K among plain numbers.
    """
    matches = [match for cell in cells if cell[-1:].isalpha() and (match := _match_number(cell))]
    matches = [match for match in matches if match["unit"]]
    suffixes = {match["unit"].casefold() for match in matches}
    if not suffixes or not suffixes <= _MAGNITUDE_EXPONENTS.keys():
        return False
    if {"k", "m"} <= suffixes or any(match["currency"] for match in matches):
        return True
    adjacent = [match for match in matches if not match.string[match.start("unit") - 1].isspace()]
    if suffixes == {"k"} and adjacent and any(map(str.isdecimal, cells)):
        return True
    fractions = (m for m in adjacent if re.search(r"[.,]\d", m["digits"]))
    return any(match["unit"] in ("k", "K", "M", "B") for match in fractions)


def detect_unit(cells: Collection[str]) -> str:
    """Return the `unit` with which `parse_number` reads `cells`."""
    units = set(map(extract_unit, cells))
    if has_magnitude_suffixes(cells):
        return max(units & CURRENCIES, default="") + MAGNITUDE_UNIT
    return max(units, default="")


def parse_number(cell: str, decimal: str, unit: str = "") -> float:
    """Return the value of `cell`, or NaN if it is not a number or has a unit other than `unit`."""
    match = _match_number(cell)
    if not match:
        return math.nan
    exponent, allowed_units = match["exponent"] or "", ["", unit.removesuffix(MAGNITUDE_UNIT)]
    suffix = (match["unit"] or "").casefold()
    if unit.endswith(MAGNITUDE_UNIT) and suffix in _MAGNITUDE_EXPONENTS and not exponent:
        exponent = f"e{_MAGNITUDE_EXPONENTS[suffix]}"
        allowed_units.append(suffix)
    if extract_unit(cell) not in allowed_units:
        return math.nan
    digits = _GROUP_SEPARATOR.sub("", match["digits"])
    if not _DIGIT_PATTERNS[decimal].fullmatch(digits):
        return math.nan
    if decimal == "comma":
        digits = digits.replace(".", "").replace(",", ".")
    value = float(digits.replace(",", "") + exponent)
    has_minus = match["sign"] not in ("", "+") or match["inner_sign"] or match["trailing_sign"]
    return -value if has_minus or match["open"] else value


def is_constant(values: Array) -> bool:
    """Return whether the finite `values` differ only by rounding, as 0.3 and 0.1 + 0.2 do."""
    low, high = float(values.min()), float(values.max())
    magnitude = max(-low, high)
    if low == high or high - low > FLOAT32_EPSILON * magnitude or not (values % 1).any():
        return low == high
    # A value that passed through float32 has a larger error, but only a few spellings.
    is_float32_error = any(float(f"{low:.6g}") == float(f"{end:.15g}") for end in (low, high))
    return high - low <= 64 * math.ulp(magnitude) or (
        is_float32_error and len(np.unique(values)) <= 3
    )


def parse_numbers(cells: Sequence[str], decimal: str, unit: str = "") -> Array:
    """Parse every cell with `float` where possible, and otherwise with the slow `parse_number`."""
    if decimal == "point":
        with suppress(ValueError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
    slow_results: dict[str, float] = {}

    def parse_cell(cell: str) -> float:
        if cell not in slow_results:
            try:
                if decimal == "point" or "." not in cell:
                    return float(cell if decimal == "point" else cell.replace(",", "."))
            except ValueError:
                pass
            slow_results[cell] = parse_number(cell, decimal, unit)
        return slow_results[cell]

    return np.fromiter(map(parse_cell, cells), np.float64, len(cells))
