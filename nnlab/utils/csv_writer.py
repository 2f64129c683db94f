"""CSV output that escapes spreadsheet formulas and terminal control characters."""

import csv
import math
import re
from collections.abc import Iterable
from typing import IO, Any

from nnlab.utils.formatting import escape_multiline_text

_FORMULA = re.compile(r"\s*(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?$|[-+]$)[-+=@]")  # but not a number


def format_cell(value: Any) -> str:
    """Format one value. A missing or non-finite value is empty, and a formula is quoted."""
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if not isinstance(value, str):
        return str(value)
    text = escape_multiline_text(value)
    return f"'{text}" if _FORMULA.match(text) else text


def write_rows(stream: IO[str], rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(stream, lineterminator="\n").writerows(map(format_cell, row) for row in rows)
