"""Drawing a `Chart`."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from nnlab.exports.drawing.style import (
    GRAY,
    LITERAL,
    MARKERS,
    SMALL_FONT_SIZE,
    escape_text,
    get_color,
)
from nnlab.figures import Chart, Series, Shading
from nnlab.rendering.images import resize_image
from nnlab.rendering.style import PALETTE
from nnlab.rendering.tables import shorten_text

MAX_INSET_LEGEND_ENTRIES = 5
MAX_VECTOR_MARKERS = 5_000  # more are rasterized, which bounds the size of an SVG or PDF
_LINE_STYLES = "-", "--", "-.", ":"


def draw_chart(chart: Chart, axes: Axes) -> None:
    if chart.log and any(np.any(np.asarray(series.y) > 0) for series in chart.series):
        axes.set_yscale("log", nonpositive="mask")
    # Named lines differ in their dashes too, so that they can be told apart in grayscale.
    colors = Counter(s.color for s in chart.series if s.style == "line" and s.name and s.color >= 0)
    styles = {color: _LINE_STYLES[i % len(_LINE_STYLES)] for i, color in enumerate(colors)}
    entries = [
        (_draw_series(series, axes, styles.get(series.color, "-")), series.name)
        for series in chart.series
    ]
    for index, x in enumerate(chart.marks):
        (mark,) = axes.plot(x, 0, "k^", transform=axes.get_xaxis_transform(), clip_on=False)
        entries.append((mark, "edit" if index == 0 and chart.x_label == "epoch" else ""))
    if chart.cursor is not None:
        axes.axvline(chart.cursor, color=GRAY, linewidth=0.8)
    _set_limits(chart, axes)
    if chart.shading:
        _draw_shading(chart.shading, axes)
    else:
        axes.grid(alpha=0.25, linewidth=0.5)
        axes.set_axisbelow(True)
    axes.set_xlabel(escape_text(chart.x_label), **LITERAL)
    axes.set_ylabel(escape_text(chart.y_label), **LITERAL)
    _draw_legend(chart, [entry for entry in entries if entry[1]], axes)


def _draw_series(series: Series, axes: Axes, line_style: str) -> Artist:
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    color = get_color(series.color)
    if series.style == "bars":
        is_finite = np.isfinite(x) & np.isfinite(y)
        spacings = np.diff(np.unique(x[is_finite]))
        if len(spacings) + 1 < is_finite.sum():  # an x repeats, as in the outline of a histogram
            return axes.fill_between(x, y, color=color, linewidth=0)
        width = spacings.min() if len(spacings) else 1
        bars = axes.bar(x[is_finite], y[is_finite], 0.9 * width, color=color)
        return bars[0] if bars else axes.plot([], [], color=color)[0]
    options: dict[str, Any]
    if series.style == "line":
        options = {"linestyle": line_style, "linewidth": 1 if series.color < 0 else 1.5}
        options["marker"] = "o" if np.isfinite(y).sum() == 1 else ""
    else:
        options = {"linestyle": "", "rasterized": len(x) > MAX_VECTOR_MARKERS}
        options["marker"] = MARKERS[max(series.color, 0) % len(MARKERS)]
        if series.style == "points":
            options |= {"markersize": 5, "markeredgecolor": "white", "markeredgewidth": 0.4}
        else:
            options |= {"markersize": 3, "markeredgewidth": 0, "alpha": 0.8}
    return axes.plot(x, y, color=color, **options)[0]


def _set_limits(chart: Chart, axes: Axes) -> None:
    if _is_valid_range(chart.x_range):
        axes.set_xlim(chart.x_range)
    is_log = axes.get_yscale() == "log"
    if chart.y_range and _is_valid_range(chart.y_range) and not (is_log and chart.y_range[0] <= 0):
        low, high = chart.y_range
        # The margin keeps a line at the limit visible. Shading spans exactly the range.
        margin = 0 if chart.shading or is_log else 0.03 * (high - low)
        axes.set_ylim(low - (margin if low else 0), high + margin)
    has_integer_x = all(np.array_equal(s.x, np.round(s.x)) for s in chart.series)
    if chart.x_label == "epoch" or (has_integer_x and abs(np.diff(axes.get_xlim())[0]) >= 3):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _is_valid_range(limits: tuple[float, float] | None) -> bool:
    return limits is not None and bool(np.isfinite(limits).all()) and limits[0] != limits[1]


def _draw_shading(shading: Shading, axes: Axes) -> None:
    palette = to_rgba_array([get_color(index) for index in range(len(PALETTE))])
    pixels = palette[np.asarray(shading.colors, int) % len(PALETTE)]  # (H, W, 4)
    strength = np.clip(np.nan_to_num(shading.strength), 0, 1)
    if strength.shape != pixels.shape[:2]:
        strength = resize_image(strength, *pixels.shape[:2])
    pixels[..., 3] = 0.08 + 0.37 * strength
    extent = *axes.get_xlim(), *axes.get_ylim()
    axes.imshow(pixels, extent=extent, origin="upper", aspect="auto", interpolation="bilinear")


def _draw_legend(chart: Chart, entries: list[tuple[Artist, str]], axes: Axes) -> None:
    if not entries:
        return
    is_crowded = any(series.style != "line" for series in chart.series)
    options: dict[str, Any] = {"loc": "best", "edgecolor": "none"}
    if chart.shading or is_crowded or len(entries) > MAX_INSET_LEGEND_ENTRIES:
        options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    labels = [shorten_text(escape_text(name), 48) for _, name in entries]
    handles = [handle for handle, _ in entries]
    column_count = 1 + (len(entries) - 1) // 18
    legend = axes.legend(handles, labels, fontsize=SMALL_FONT_SIZE, ncols=column_count, **options)
    for text in legend.get_texts():
        text.set(**LITERAL)
