"""Tables: named columns of unparsed cells or of numbers."""

import copy
import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from nnlab.errors import InputError, make_unknown_name_error
from nnlab.utils.arrays import Array

MAX_CACHED_CELLS = 30_000  # distinct strings that a column keeps; their indices fit into int16
_SEPARATOR = "\0"  # never occurs in a cell: a file that contains NUL is rejected as binary
_PADDING = " \t\r\n\xa0,;"  # a spreadsheet that assumes the wrong delimiter pads rows with it
_GENERATED_NAME = re.compile(r"column \d+")
_decode_json_numbers = msgspec.json.Decoder(list[float | None]).decode


class Column:
    """The cells of one column, joined into a few long strings.

    One string object per cell would use five times as much memory.

    Attributes:
        numbers: The values as float64 (N,) if they were passed as numbers, and otherwise None.
        dtype_kind: The NumPy dtype kind of the values that were passed, or "" for a file's cells.
    """

    def __init__(self, values: ArrayLike = ()) -> None:
        self._chunks: list[str] = []
        self._row_count = 0
        self._cache: dict[Hashable, Any] = {}
        self.numbers: Array | None = None
        array = np.asarray(values)
        self.dtype_kind = array.dtype.kind if array.size else ""
        if array.size and array.dtype.kind in "iuf":
            self.numbers, self._row_count = array.astype(np.float64), len(array)
        elif array.size:
            items = (
                v.decode(errors="replace") if isinstance(v, bytes) else v for v in array.tolist()
            )
            cells = ["" if value is None else str(value) for value in items]
            self.extend_cells(Column.from_cells([cell.replace(_SEPARATOR, "") for cell in cells]))

    @classmethod
    def from_cells(cls, cells: Sequence[str]) -> Column:
        column = cls()
        column._chunks, column._row_count = [_SEPARATOR.join(cells)], len(cells)
        return column

    def __len__(self) -> int:
        return self._row_count

    def extend_cells(self, other: Column) -> None:
        self._chunks += other._chunks
        self._row_count += len(other)
        self._cache.clear()

    def get_cached[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, which runs once for each `key`. Do not modify the result."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(T, self._cache[key])

    @property
    def is_empty(self) -> bool:
        has_text = any(chunk.strip(_SEPARATOR + _PADDING) for chunk in self._chunks)
        return self.numbers is None and not has_text

    def get_cells(self) -> list[str]:
        if self.numbers is not None:
            return list(map(format_numeric_cell, self.numbers.tolist()))
        return _SEPARATOR.join(self._chunks).split(_SEPARATOR) if self._chunks else []

    def get_cells_at(self, rows: Array) -> list[str]:
        """Return the cells at the indices `rows`, without creating a string for any other."""
        if self.numbers is not None:
            return list(map(format_numeric_cell, self.numbers[rows].tolist()))
        if not len(rows):
            return []
        text = _SEPARATOR + _SEPARATOR.join(self._chunks) + _SEPARATOR
        # Encode one byte per character, so that byte offsets equal string indices.
        offsets = np.flatnonzero(np.frombuffer(text.encode("ascii", "replace"), np.uint8) == 0)
        spans = zip(offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True)
        return [text[start + 1 : end] for start, end in spans]

    def get_first_cells(self, count: int) -> list[str]:
        return self.get_cells_at(np.arange(min(len(self), count)))

    def parse_json_numbers(self) -> Array | None:
        """Fast path: parse the column if every cell is empty or a JSON number, else return None."""
        if "numbers" in self._cache:
            return cast(Array | None, self._cache["numbers"])
        arrays = [np.empty(0)]
        for chunk in self._chunks:
            text = f",{chunk},".replace(_SEPARATOR, ",")
            # Adjacent empty cells share a comma, so one pass replaces only every other one.
            text = text.replace(",,", ",null,").replace(",,", ",null,")
            try:
                arrays.append(np.array(_decode_json_numbers(f"[{text[1:-1]}]"), float))
            except msgspec.DecodeError:
                return None
        return np.concatenate(arrays) if sum(map(len, arrays)) == len(self) else None

    def cache_json_numbers(self) -> None:
        """Keep the result of `parse_json_numbers`, at 8 bytes a cell, for repeated encoding."""
        if (values := self.get_cached("numbers", self.parse_json_numbers)) is not None:
            values.setflags(write=False)

    def index_cells(self) -> tuple[Array, list[str]]:
        """Return each cell's index (N,) into the distinct cells, and those. Do not modify them."""
        if "indices" in self._cache:
            return cast(tuple[Array, list[str]], self._cache["indices"])
        index: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        chunks = (
            [self.get_cells()]
            if self.numbers is not None
            else (chunk.split(_SEPARATOR) for chunk in self._chunks)
        )
        cells = itertools.chain.from_iterable(chunks)
        indices = np.fromiter(map(index.__getitem__, cells), np.int32, len(self))
        if len(index) <= MAX_CACHED_CELLS:
            indices = indices.astype(np.int16)
            self._cache["indices"] = indices, list(index)
        return indices, list(index)

    def map_cells(self, function: Callable[[str], float], dtype: type[np.generic]) -> Array:
        """Return `function(cell)` for every cell, calling it once per distinct cell."""
        indices, cells = self.index_cells()
        results: Array = np.fromiter(map(function, cells), dtype, len(cells))[indices]
        return results

    def factorize_cells(self) -> tuple[Array, list[str]]:
        """Return each cell's index (N,) into the sorted, normalized distinct cells, and those."""
        labels = sorted(set(map(normalize_name, self.index_cells()[1])))
        index = {label: i for i, label in enumerate(labels)}
        return self.map_cells(lambda cell: index[normalize_name(cell)], np.int64), labels


def format_numeric_cell(number: float) -> str:
    return "" if math.isnan(number) else repr(number).removesuffix(".0")


def has_content(cell: str) -> bool:
    return bool(cell.strip(_PADDING))


def make_column_name(index: int) -> str:
    return f"column {index + 1}"


def normalize_name(name: str) -> str:
    """Return a key for a column name or label that ignores case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


class Table:
    """Tabular dataset of named columns, such as `Table({"x": [0.5, 2], "color": ["red", "blue"]})`.

    Args:
        columns: A mapping from column name to values of shape (N,). Strings are parsed like the
            cells of a CSV file. None, NaN and empty strings are missing values.
        scale: Whether to standardize numeric columns. If False, the network receives them
            unchanged, so that its outputs can be checked by hand.

    Attributes:
        delimiter: The delimiter of the source file, or "" if there is none.
        has_header: False if the column names were generated, so columns are matched by position.
        declared_kinds: The `--kind` of each column whose type the file declares.
        notes: Messages from the reader to show to the user.

    Raises:
        InputError: If there are no columns, or they are not one-dimensional and of equal length.
    """

    def __init__(self, columns: Mapping[str, ArrayLike | Column], scale: bool = True) -> None:
        if not hasattr(columns, "items"):
            raise InputError(f"columns must map names to values, not be {type(columns).__name__}.")
        self.columns: dict[str, Column] = {}
        for name, values in columns.items():
            if not isinstance(values, Column) and np.ndim(values) != 1:
                raise InputError(f"Column {name!r} must have shape (N,), not {np.shape(values)}.")
            self.columns[str(name)] = values if isinstance(values, Column) else Column(values)
        lengths = sorted(set(map(len, self.columns.values())))
        if len(lengths) != 1:
            raise InputError(f"A table requires columns of equal length, not of lengths {lengths}.")
        self.scale = scale
        self.delimiter = ""
        self.has_header = True
        self.declared_kinds: dict[str, str] = {}
        self.notes: list[str] = []

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(next(iter(self.columns.values())))

    def drop_empty_columns(self) -> Table:
        """Return a copy without the unnamed empty columns that spreadsheets add at the edges."""
        is_unnamed = _GENERATED_NAME.fullmatch
        kept = {n: c for n, c in self.columns.items() if not (is_unnamed(n) and c.is_empty)}
        renamed = {make_column_name(i) if is_unnamed(n) else n: kept[n] for i, n in enumerate(kept)}
        table = copy.copy(self)
        table.columns = renamed if len(renamed) == len(kept) else kept  # names may collide
        return table

    def match_column(self, name: str) -> str | None:
        """Return the column name that equals `name` ignoring case and spacing, or None."""
        if name in self.columns:
            return name
        key = normalize_name(name)
        return next((column for column in self.columns if normalize_name(column) == key), None)

    def find_column(self, reference: str) -> str:
        """Return the name of the column that `reference` identifies.

        Args:
            reference: A column name, ignoring case and spacing, or a position counted from 1.

        Raises:
            InputError: If there is no such column.
        """
        if (name := self.match_column(reference)) is not None:
            return name
        if not reference.strip().isdecimal():
            raise make_unknown_name_error("column", reference, self.columns)
        if not 1 <= int(reference) <= len(self.columns):
            raise InputError(
                f"A column position must be 1 to {len(self.columns)}, not {reference}."
            )
        return list(self.columns)[int(reference) - 1]
