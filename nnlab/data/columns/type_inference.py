"""Inference of each column's type and format from a sample of its cells."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from nnlab.data.columns import date_formats, dates, names, numbers
from nnlab.data.columns.field import Field, is_missing
from nnlab.data.config import DataConfig
from nnlab.data.table import Table, make_column_name, normalize_name
from nnlab.errors import InputError, make_unknown_name_error
from nnlab.utils.arrays import Array

MAX_SAMPLE_ROWS = 2_000
MIN_MATCH_FRACTION = 0.9  # of the cells that must parse, for a number or date column
KINDS = ("number", "category", "exact-category", "date")
KEEP_SENTINELS = "none"  # the value of --missing that disables the detection of sentinels
_REGION_WORDS = frozenset(["region", "continent", "country", "market", "territory", "server"])
_MEASUREMENT_UNITS = {
    "mg", "g", "kg", "t", "lb", "oz", "mm", "cm", "m", "km", "in", "ft", "mi", "ml", "l", "ms", "s",
    "min", "h", "day", "week", "month", "year", "k", "kb", "mb", "gb", "tb", "°c", "°f",
    "$", "€", "£",
}  # fmt: skip


def sample_evenly(values: Array) -> Array:
    """Return at most `MAX_SAMPLE_ROWS` evenly spaced elements."""
    return values[:: math.ceil(len(values) / MAX_SAMPLE_ROWS) or 1]


class ColumnTypeInferrer:
    """Infers fields from a sample of `rows` in `table`. Options in `config` override inference."""

    def __init__(self, table: Table, config: DataConfig, rows: Array) -> None:
        self.table, self.config, self.rows = table, config, sample_evenly(rows)
        self.kind_overrides = dict(map(self._parse_kind_option, config.kind))
        self._samples: dict[str, list[str]] = {}
        self._present_cells: dict[str, list[str]] = {}

    def infer_field(self, name: str, role: str = "input") -> Field:
        """Return an unfitted field. An uninformative input column gets the role "ignored"."""
        field = Field(name, "category", role, missing_markers=self._get_missing_markers(name))
        override = self.kind_overrides.get(name) or self.table.declared_kinds.get(name)
        candidates = self.get_present_cells(name)
        is_numeric_array = self.table.columns[name].numbers is not None
        if override in ("category", "exact-category"):
            field.exact = override == "exact-category"
            if numbers.detect_decimal_marks(set(candidates)) == {"comma"}:
                field.decimal = "comma"
        elif override == "date" or (not override and _is_compact_date(name, candidates)):
            self._infer_date_format(field)
        elif is_numeric_array:
            field.kind = "number"
        elif override == "number" or (not override and _is_numeric(field, candidates)):
            field.kind = "number"
            self._infer_number_format(field, candidates)
        elif date_formats.detect_text_format(candidates) or _matches_majority(
            candidates, dates.is_date
        ):
            self._infer_date_format(field)
        if field.kind == "category":
            field.literal_labels = self._find_literal_labels(field)
        if not override and role != "target" and (kind := self._detect_uninformative(field)):
            field.kind, field.role = kind, "ignored"
        return field

    def infer_date_field(self, name: str, is_year: bool = False) -> Field:
        """Return a field that reads the column `name` as times, even if it holds plain numbers."""
        field = Field(name, "date", missing_markers=self._get_missing_markers(name))
        self._infer_date_format(field, is_year)
        return field

    def detects_sentinels(self, name: str) -> bool:
        return KEEP_SENTINELS not in self._get_missing_options(name)

    def get_present_cells(self, name: str) -> list[str]:
        """Return the sampled cells that are not missing if the column holds numbers or dates."""
        if name not in self._present_cells:
            sample = self.get_sample(name)
            candidates = () if numbers.are_plain_numbers(sample) else set(sample)
            missing = {cell for cell in candidates if is_missing(cell, numeric=True)}
            missing.update(self._get_missing_markers(name))
            self._present_cells[name] = [cell for cell in sample if cell not in missing]
        return self._present_cells[name]

    def get_sample(self, name: str) -> list[str]:
        """Return the stripped cells of the column `name` in the sampled rows."""
        if name not in self._samples:
            cells = self.table.columns[name].get_cells_at(self.rows)
            self._samples[name] = [cell.strip() for cell in cells]
        return self._samples[name]

    def _parse_kind_option(self, value: str) -> tuple[str, str]:
        column, _, kind = value.rpartition("=")
        if not column:
            raise InputError(f"--kind requires COL=KIND, such as zip=category, not {value!r}.")
        if kind not in KINDS:
            raise make_unknown_name_error("kind", kind, KINDS)
        return self.table.find_column(column), kind

    def _get_missing_markers(self, name: str) -> tuple[str, ...]:
        return tuple(value for value in self._get_missing_options(name) if value != KEEP_SENTINELS)

    def _get_missing_options(self, name: str) -> tuple[str, ...]:
        """Return the values of `--missing` that apply to every column or to the column `name`."""
        options = (value.rpartition("=") for value in self.config.missing)
        find = self.table.find_column
        return tuple(v.strip() for column, _, v in options if not column or find(column) == name)

    def _infer_number_format(self, field: Field, cells: list[str]) -> None:
        """Set `field.unit` and `field.decimal`. Raise if the decimal mark is ambiguous."""
        if self.config.decimal == "auto" and numbers.are_plain_numbers(cells):
            marks_by_cell = (numbers.list_valid_decimal_marks(c) for c in cells if "." in c)
            if frozenset(["point"]) in marks_by_cell:  # the defaults of `field` hold
                return
        distinct, delimiter = set(cells), self.table.delimiter
        field.unit = numbers.detect_unit(distinct)
        punctuated = (cell for cell in distinct if "," in cell or "." in cell)
        marked = sorted(filter(numbers.list_valid_decimal_marks, punctuated))
        column_marks = numbers.detect_decimal_marks(marked)
        marks = column_marks if self.config.decimal == "auto" else {self.config.decimal}
        if not marks and (marked or delimiter == ";"):  # use all columns
            sample = (cell for name in self.table.columns for cell in self.get_sample(name)[:200])
            marks = numbers.detect_decimal_marks(sample)
        if len(marks) == 1:
            (field.decimal,) = marks
        elif marked and field.role != "ignored":
            with_comma = [cell for cell in marked if "," in cell]
            if len(column_marks) > 1 or delimiter == ";" or (with_comma and delimiter != ","):
                raise InputError(
                    f"In column {field.name!r}, the decimal mark of {(with_comma or marked)[0]!r} "
                    "is ambiguous. Add --decimal comma or --decimal point."
                )

    def _infer_date_format(self, field: Field, is_year: bool = False) -> None:
        """Make `field` a date, with the format and the century of its entire column."""
        field.kind, cells = "date", self.get_present_cells(field.name)
        name = date_formats.detect_number_format(cells)
        if name == "step" and is_year and all(re.fullmatch(r"\d\d?", cell) for cell in cells):
            name = "year"
        elif name is not None:
            field.date_format, field.date_separator = name, ""
            return
        field.date_format = name or date_formats.detect_text_format(cells)
        if field.role == "ignored":
            return
        days = date_formats.list_ambiguous_days(self.table.columns[field.name])
        if self.config.dates == "auto" or field.date_format:
            field.date_format = date_formats.resolve_year_position(days, field.date_format)
        field.date_separator = date_formats.detect_separator(days)
        if self.config.dates != "auto":
            field.day_first = self.config.dates == "day-first"
            field.date_separator = field.date_separator or "/"
        elif not field.date_format:
            field.day_first = _is_day_first(field.name, days)
        date_format = dates.DateFormat(field.date_format, field.day_first)
        field.century_start = date_formats.detect_century_start(days, date_format)

    def _find_literal_labels(self, field: Field) -> tuple[str, ...]:
        """Return the usual missing-value markers that are labels in the category `field`."""
        cells = set(self.get_sample(field.name)) - {""}
        markers = set(filter(is_missing, cells))
        if field.exact:
            return tuple(sorted(set(map(normalize_name, markers))))
        return ("na",) if _is_na_a_label(field.name, markers, cells - markers) else ()

    def _detect_uninformative(self, field: Field) -> str | None:
        """Return "constant", "id" or "text" if the column is of no use as a feature."""
        sample = self.get_sample(field.name)
        is_plain = numbers.are_plain_numbers(sample)
        distinct = {cell for cell in set(sample) if is_plain or not field.is_missing_cell(cell)}
        distinct.difference_update(field.missing_markers)
        cells = [cell for cell in sample if cell in distinct]
        distinct_count = len(set(map(str.lower if is_plain else normalize_name, distinct)))
        if field.kind == "number" and distinct_count > 1:
            values = numbers.parse_numbers(list(distinct), field.decimal, field.unit)
            if np.isfinite(values).all() and numbers.is_constant(values):
                distinct_count = 1
        has_missing = len(cells) < len(self.rows)  # then even a single value is informative
        if distinct_count == 0 or (distinct_count == 1 and not has_missing):
            return "constant"
        if field.kind == "category" and distinct_count >= 10 and distinct_count > 0.6 * len(cells):
            return "text" if sum(" " in cell for cell in cells) > 0.3 * len(cells) else "id"
        is_id_candidate = field.kind == "number" and distinct_count > 0.8 * len(cells)
        return "id" if is_id_candidate and self._is_row_identifier(field, cells) else None

    def _is_row_identifier(self, field: Field, cells: list[str]) -> bool:
        """Return whether a column of mostly distinct numbers only identifies the rows."""
        values = numbers.parse_numbers(cells, field.decimal, field.unit)
        if len(self.table.columns) < 3 or len(values) < 5 or (values != np.rint(values)).any():
            return False
        if names.is_id_name(field.name):
            return True
        if field.name != next(iter(self.table.columns)):
            return False
        is_row_number = len(values) == len(self.rows) and set(values - self.rows) in ({0}, {1})
        if not self.table.has_header:
            return is_row_number or values.min() >= 10_000
        if field.name in (make_column_name(0), "rownames"):  # the row names of R and pandas
            return True
        if not is_row_number or names.is_counter_name(field.name):
            return is_row_number
        # 1, 2, 3 under another name may be a dose. It is if the name or the other columns say so.
        return not names.is_quantity_name(field.name) and self._has_other_numeric_input(field.name)

    def _has_other_numeric_input(self, name: str) -> bool:
        excluded = {name, *map(self.table.find_column, (*self.config.target, *self.config.ignore))}
        samples = (self.get_present_cells(n) for n in self.table.columns if n not in excluded)
        return any(_matches_majority(cells, numbers.list_valid_decimal_marks) for cells in samples)


def list_fields(table: Table, config: DataConfig, used: Sequence[Field]) -> list[Field]:
    """Return a field for every column: the one in `used`, or else an ignored one."""
    inferrer = ColumnTypeInferrer(table, config, np.arange(len(table)))
    by_name = {field.name: field for field in used}
    return [by_name.get(name) or inferrer.infer_field(name, "ignored") for name in table.columns]


def _is_day_first(name: str, days: list[str]) -> bool:
    orders, ambiguous_day = date_formats.detect_date_orders(days)
    if ambiguous_day and len(orders) != 1:
        raise InputError(
            f"In column {name!r}, the order of day and month in {ambiguous_day!r} is "
            "ambiguous. Add --dates day-first or --dates month-first."
        )
    return orders == {"day-first"}


def _is_compact_date(name: str, cells: list[str]) -> bool:
    """Return whether numbers such as 20240131 are dates, which the column's name must confirm."""
    return names.is_date_name(name) and date_formats.detect_number_format(cells) == "compact"


def _is_na_a_label(name: str, markers: set[str], labels: set[str]) -> bool:
    """Return whether NA is a code among others, as in AS, EU, NA, or Na is an element."""
    if "Na" in markers:
        return len(labels) > 1 and all(re.fullmatch(r"[A-Z][a-z]?", label) for label in labels)
    if "NA" not in markers or not all(re.fullmatch(r"[A-Z]{2,5}", label) for label in labels):
        return False
    if labels & {"YES", "TRUE", "FALSE"}:
        return False
    has_region_name = not _REGION_WORDS.isdisjoint(names.split_words(name))
    return bool(labels) and (has_region_name or "EU" in labels or max(map(len, labels)) == 2)


def _is_numeric(field: Field, cells: list[str]) -> bool:
    """Return whether `cells` are numbers with at most one unit. Raise on mixed measurements."""
    if numbers.are_plain_numbers(cells):
        return True
    if not _matches_majority(cells, numbers.list_valid_decimal_marks):
        return False
    distinct = set(cells)
    cell_by_unit = {unit: cell for cell in distinct if (unit := numbers.extract_unit(cell))}
    if len(cell_by_unit) <= 1 or numbers.has_magnitude_suffixes(distinct):
        return True
    if cell_by_unit.keys() <= _MEASUREMENT_UNITS and len(distinct) > 10 and field.role != "ignored":
        first, second = sorted(cell_by_unit.values())[:2]
        raise InputError(
            f"Column {field.name!r} mixes units, as in {first!r} and {second!r}. Convert it to "
            f"one unit, --ignore it, or add --kind '{field.name}=category'."
        )
    return False  # 1st, 2nd and 3rd are categories


def _matches_majority(cells: Sequence[str], predicate: Callable[[str], object]) -> bool:
    """Return whether `predicate` holds for `MIN_MATCH_FRACTION` of `cells`, failing early."""
    allowed_failures = (1 - MIN_MATCH_FRACTION) * len(cells)
    for cell, count in Counter(cells).items():
        allowed_failures -= 0 if predicate(cell) else count
        if allowed_failures < 0:
            return False
    return bool(cells)
