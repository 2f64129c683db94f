"""Render tables and heatmaps."""

import math
import re
from itertools import accumulate

import numpy as np

from nnlab.figures import Heat, Sheet
from nnlab.rendering.canvas import BOLD, REVERSE, Canvas, measure_width
from nnlab.rendering.style import PLAIN

BAR_WIDTH, MAX_BAR_WIDTH = 12, 40
MAX_HEADING_WIDTH = 24
_NUMERIC_PATTERN = re.compile(r"[-+\d.,e%× ±]*(n/a| s)?")


def draw_table(table: Sheet, canvas: Canvas, scroll: int = 0) -> None:
    style = canvas.style
    columns = list(zip(table.header, *table.rows, strict=True))
    widths = [max(map(_measure_cell, column)) for column in columns]
    spacing = 2 if sum(widths) + 2 * (len(widths) - 1) <= canvas.width else 1
    while sum(widths) + spacing * (len(widths) - 1) > canvas.width and max(widths) > 8:
        widths[widths.index(max(widths))] -= 1
    spare_width = max(canvas.width - sum(widths) - spacing * (len(widths) - 1), 0)
    bar_indices = [i for i, cells in enumerate(columns) if not isinstance(cells[-1], str)]
    for i in bar_indices:
        widths[i] += min(spare_width // len(bar_indices), MAX_BAR_WIDTH - BAR_WIDTH)
    top = 1 if any(table.header) else 0
    x = 0
    for (heading, *cells), width in zip(columns, widths, strict=True):
        if x and x + width > canvas.width:
            break
        region = canvas.get_region(x, 0, width, canvas.height)
        is_numeric = all(map(is_numeric_cell, cells))
        indent = width - measure_width(heading) if is_numeric else 0
        region.write_text(indent, top - 1, heading, style.muted, BOLD)
        for y, cell in enumerate(cells[scroll : scroll + canvas.height - top]):
            is_highlighted = y + scroll in table.highlighted_rows
            if isinstance(cell, str):
                color = style.get_color(1) if is_highlighted else PLAIN
                indent = width - measure_width(cell) if is_numeric else 0
                region.write_text(indent, top + y, cell, color)
            else:
                color = style.get_color(1 if is_highlighted else 0)
                region.write_text(0, top + y, _format_bar(cell, width), color)
        x += width + spacing


def _measure_cell(cell: str | float) -> int:
    return measure_width(cell) if isinstance(cell, str) else BAR_WIDTH


def _format_bar(fraction: float, width: int) -> str:
    eighths = 0 if math.isnan(fraction) else round(min(max(fraction, 0), 1) * width * 8)
    return "█" * (eighths // 8) + ("", *"▏▎▍▌▋▊▉")[eighths % 8]


def is_numeric_cell(cell: object) -> bool:
    """Return whether `cell` is a formatted number, such as 1,024, 95% or 0.9 ± 0.1, or is empty."""
    return isinstance(cell, str) and bool(_NUMERIC_PATTERN.fullmatch(cell))


def shorten_text(text: str, width: int) -> str:
    """Replace the middle with "…": names such as "island=Dream" often differ only at the end."""
    if measure_width(text) <= width:
        return text
    for count in range(min(width - 1, len(text)), 0, -1):
        shortened = f"{text[: count // 2]}…{text[count // 2 - count :]}"
        if measure_width(shortened) <= width:
            return shortened
    return "…"


def compute_heatmap_layout(
    heatmap: Heat, width: int, height: int
) -> tuple[list[int], range, range]:
    """Return the x coordinates of the column edges, and the cursor's page of rows and columns."""
    values = np.asarray(heatmap.values)
    row_count, column_count = heatmap.shape or values.shape
    label_width = min(max(map(measure_width, [heatmap.corner, *heatmap.rows])), max(width // 4, 4))
    value_width = 1 + (len(str(values.max(initial=0))) if values.dtype.kind in "iu" else 6)
    available = width - label_width
    widths = [
        max(value_width, 1 + min(max(measure_width(heading), 3), MAX_HEADING_WIDTH))
        for heading in heatmap.columns
    ]
    cursor_row, cursor_column = heatmap.cursor or (0, 0)
    rows = _get_page(cursor_row, max(height - 1, 1), row_count)
    if len(widths) == column_count and value_width * column_count <= available:
        columns = range(column_count)
        while sum(widths) > available:
            widths[widths.index(max(widths))] -= 1
    else:  # pages of equal columns, widened for their headings while at least 6 fit
        cell_width = max(value_width, min(max(widths, default=0), available // 6))
        columns = _get_page(cursor_column, max(available // cell_width, 1), column_count)
        widths = [cell_width] * len(columns)
    return list(accumulate(widths, initial=label_width)), rows, columns


def _get_page(index: int, page_size: int, total: int) -> range:
    """Return the page that contains `index`. The last page is shifted back until it is full."""
    return range(max(min(index // page_size * page_size, total - page_size), 0), total)[:page_size]


def draw_heatmap(heatmap: Heat, canvas: Canvas) -> None:
    style = canvas.style
    values = np.asarray(heatmap.values)
    edges, rows, columns = compute_heatmap_layout(heatmap, canvas.width, canvas.height)
    magnitudes = np.nan_to_num(abs(values - heatmap.floor), posinf=0)
    intensity = magnitudes / (heatmap.scale or magnitudes.max(initial=0) or 1)
    backgrounds = style.blend_palette((values < 0).astype(int), 0.6 * np.minimum(intensity, 1))
    # (position on the page, index in `values`), for the part of the page inside the window
    visible_rows, visible_columns = (
        [(offset, index - start) for offset, index in enumerate(page) if 0 <= index - start < size]
        for page, start, size in zip((rows, columns), heatmap.origin, values.shape, strict=True)
    )
    labels = canvas.get_region(0, 0, edges[0], canvas.height)
    labels.write_text(0, 0, heatmap.corner, style.muted)
    for x, j in visible_columns:
        heading = shorten_text(heatmap.columns[j], edges[x + 1] - edges[x] - 1)
        canvas.write_text(edges[x + 1] - measure_width(heading), 0, heading, style.muted, BOLD)
    for y, i in visible_rows:
        labels.write_text(0, y + 1, heatmap.rows[i], style.muted, BOLD)
        for x, j in visible_columns:
            value = values[i, j].item()
            start, cell_width = edges[x], edges[x + 1] - edges[x]
            is_plain = style.supports_shading or intensity[i, j] < 0.2
            color = PLAIN if is_plain else style.get_color(int(value < 0))
            emphasis = REVERSE if (rows[y], columns[x]) == heatmap.cursor else 0
            canvas.write_text(start, y + 1, format_cell(value).rjust(cell_width), color, emphasis)
            if style.supports_shading and y + 1 < canvas.height:
                canvas.background[y + 1, start : start + cell_width] = backgrounds[i, j]


def format_cell(value: float) -> str:
    """Format an integer in full, and a float in at most six characters."""
    if isinstance(value, int):
        return str(value) if value else "·"
    if math.isnan(value):
        return "n/a"
    if not value or 0.001 <= abs(value) < 99_999:
        return next(text for d in (3, 2, 1, 0) if len(text := f"{value + 0.0:.{d}f}") <= 6)
    return f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("+", "")
