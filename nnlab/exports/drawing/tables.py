"""Drawing a `Sheet` or `Words`."""

import numpy as np
from matplotlib.axes import Axes

from nnlab.exports.drawing.style import CHARACTER_WIDTH, LINE_HEIGHT, LITERAL, get_color
from nnlab.figures import NEGATIVE_COLOR, POSITIVE_COLOR, Sheet, Words
from nnlab.rendering.canvas import measure_width
from nnlab.rendering.render import wrap_text
from nnlab.rendering.tables import is_numeric_cell, shorten_text
from nnlab.utils.formatting import escape_control_characters

MAX_LINES = 100
TEXT_WIDTH, MAX_CELL_WIDTH, BAR_WIDTH, COLUMN_SPACING = 80, 60, 24, 2  # characters
ROW_HEIGHT = 1.25 * LINE_HEIGHT


def _wrap_words(words: Words) -> list[str]:
    lines = wrap_text(words.text, TEXT_WIDTH)
    omitted_count = len(lines) - MAX_LINES
    return lines[:MAX_LINES] + [f"… {omitted_count:,} more lines"] * (omitted_count > 0)


def measure_words(words: Words) -> tuple[float, float]:
    return TEXT_WIDTH * CHARACTER_WIDTH, LINE_HEIGHT * max(len(_wrap_words(words)), 1)


def draw_words(words: Words, axes: Axes) -> None:
    axes.set_axis_off()
    text = "\n".join(_wrap_words(words))
    axes.text(0, 1, text, va="top", family="monospace", in_layout=False, **LITERAL)


def _format_text(cell: str) -> str:
    return shorten_text(escape_control_characters(cell), MAX_CELL_WIDTH)


def _measure_columns(table: Sheet) -> list[int]:
    return [
        max(measure_width(_format_text(c)) if isinstance(c, str) else BAR_WIDTH for c in column)
        for column in zip(table.header, *table.rows[:MAX_LINES], strict=True)
    ]


def _count_lines(table: Sheet) -> int:
    return max(any(table.header) + min(len(table.rows), MAX_LINES + 1), 1)


def measure_table(table: Sheet) -> tuple[float, float]:
    width = sum(width + COLUMN_SPACING for width in _measure_columns(table))
    return max(width * CHARACTER_WIDTH, 2), _count_lines(table) * ROW_HEIGHT


def draw_table(table: Sheet, axes: Axes) -> None:
    """Draw `table` in units of characters and rows, with horizontal rules only."""
    axes.set_axis_off()
    rows, top = table.rows[:MAX_LINES], int(any(table.header))
    x = COLUMN_SPACING / 2
    for index, width in enumerate(_measure_columns(table)):
        cells = [row[index] for row in rows]
        is_numeric = all(map(is_numeric_cell, cells))
        text_x, alignment = (x + width, "right") if is_numeric else (x, "left")
        options = {"ha": alignment, "va": "center", "in_layout": False, **LITERAL}
        axes.text(text_x, -0.5, _format_text(table.header[index]), fontweight="bold", **options)
        for y, cell in enumerate(cells):
            is_highlighted = y in table.highlighted_rows
            color = get_color(NEGATIVE_COLOR if is_highlighted else POSITIVE_COLOR)
            if isinstance(cell, str):
                text = axes.text(text_x, y + 0.5, _format_text(cell), **options)
                if is_highlighted:
                    text.set(color=color, fontweight="bold")
            else:
                length = width * np.clip(np.nan_to_num(cell), 0, 1)
                axes.barh(y + 0.5, length, 0.7, left=x, color=color)
        x += width + COLUMN_SPACING
    if len(table.rows) > MAX_LINES:
        note = f"… {len(table.rows) - MAX_LINES:,} more rows"
        axes.text(COLUMN_SPACING / 2, MAX_LINES + 0.5, note, va="center")
    right, bottom = max(x - COLUMN_SPACING / 2, 1), _count_lines(table) - top
    axes.hlines([-top, 0, bottom], 0, right, color="black", linewidth=0.6, clip_on=False)
    axes.set(xlim=(0, right), ylim=(bottom, -top))
