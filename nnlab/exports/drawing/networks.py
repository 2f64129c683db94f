"""Drawing a `Wiring` or a `Diagram`. Blue edges are positive weights, and orange ones negative."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.typing import LineStyleType

from nnlab.exports.drawing.images import draw_picture
from nnlab.exports.drawing.style import GRAY, LITERAL, SMALL_FONT_SIZE, escape_text, get_color
from nnlab.figures import NEGATIVE_COLOR, POSITIVE_COLOR, Diagram, DiagramColumn, Picture, Wiring
from nnlab.rendering.tables import shorten_text
from nnlab.utils.arrays import Array

# Coordinates are in inches, with y = 0 at the middle of the columns and y increasing downward.
COLUMN_STRIDE, ROW_STRIDE, NODE_RADIUS = 1.35, 0.45, 0.18
HEADING_HEIGHT, FOOTER_HEIGHT = 0.55, 0.55
MAX_THUMBNAILS = 6
MAX_EDGES = 2_000  # between two columns; the weakest are omitted
_SIGN_STYLES: tuple[tuple[int, int, LineStyleType, str], ...] = (
    (1, POSITIVE_COLOR, "-", "positive"),
    (-1, NEGATIVE_COLOR, ":", "negative"),
)


def _count_nodes(column: DiagramColumn) -> int:
    image_count = 0 if column.images is None else min(len(column.images), MAX_THUMBNAILS)
    return len(column.labels) or image_count or 1


def measure_network(network: Wiring | Diagram) -> tuple[float, float]:
    if isinstance(network, Wiring):
        counts = list(map(len, network.units))
    else:
        counts = list(map(_count_nodes, network.columns))
    height = ROW_STRIDE * max(counts, default=1) + HEADING_HEIGHT + FOOTER_HEIGHT
    return COLUMN_STRIDE * max(len(counts), 2), height


def draw_wiring(wiring: Wiring, axes: Axes) -> None:
    for index, (labels, heading) in enumerate(zip(wiring.units, wiring.headings, strict=True)):
        _draw_heading(wiring, index, heading, axes)
        for label, y in zip(labels, _compute_row_positions(len(labels)), strict=True):
            _draw_node(label, index * COLUMN_STRIDE, y, axes)
    for index, weights in enumerate(wiring.weights, 1):
        _draw_edges(np.asarray(weights, float), index, axes)
    _finish_axes(wiring, axes)


def draw_diagram(diagram: Diagram, axes: Axes) -> None:
    for index, column in enumerate(diagram.columns):
        x, rows = index * COLUMN_STRIDE, _compute_row_positions(_count_nodes(column))
        heading = "\n".join(filter(None, (column.name, column.shape, column.activation)))
        _draw_heading(diagram, index, heading, axes)
        for row, y in enumerate(rows):
            label = column.labels[row] if column.labels else column.shape
            if column.images is None or row >= len(column.images):
                _draw_node(label, x, y, axes)
                continue
            extent = x - NODE_RADIUS, x + NODE_RADIUS, y + NODE_RADIUS, y - NODE_RADIUS
            draw_picture(Picture(column.images[row], signed=True), axes, extent)
            if index == 0 and column.labels:
                _draw_label(shorten_text(label, 8), x - NODE_RADIUS - 0.04, y, axes).set(ha="right")
        if column.labels and column.unit_count > len(rows):
            _draw_label(f"+{column.unit_count - len(rows):,} more", x, rows[-1] + 0.3, axes)
        if index and column.weights is not None:
            _draw_edges(np.asarray(column.weights, float)[:, :-1], index, axes)
        elif index:
            arrow = {"arrowstyle": "->", "color": GRAY}
            axes.annotate("", (x - 0.45, 0), (x - COLUMN_STRIDE + 0.45, 0), arrowprops=arrow)
    _finish_axes(diagram, axes)


def _compute_row_positions(count: int) -> Array:
    return (np.arange(count) - (count - 1) / 2) * ROW_STRIDE


def _draw_label(text: str, x: float, y: float, axes: Axes) -> Text:
    options = {"ha": "center", "va": "center", "fontsize": SMALL_FONT_SIZE, **LITERAL}
    return axes.text(x, y, escape_text(text), **options)


def _draw_node(label: str, x: float, y: float, axes: Axes) -> None:
    box = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": GRAY, "linewidth": 0.7}
    _draw_label(shorten_text(label, 18), x, y, axes).set_bbox(box)


def _compute_top(network: Wiring | Diagram) -> float:
    return -(measure_network(network)[1] - FOOTER_HEIGHT + HEADING_HEIGHT) / 2


def _draw_heading(network: Wiring | Diagram, index: int, heading: str, axes: Axes) -> None:
    text = "\n".join(shorten_text(line, 20) for line in heading.split("\n"))
    label = _draw_label(text, index * COLUMN_STRIDE, _compute_top(network), axes)
    label.set(va="top", fontweight="bold")


def _draw_edges(weights: Array, index: int, axes: Axes) -> None:
    """Connect column `index - 1` to `index`. `weights` has shape (outputs, inputs)."""
    weights = np.nan_to_num(weights, posinf=0, neginf=0)
    magnitudes = abs(weights) / (abs(weights).max(initial=0) or 1)
    threshold = np.sort(magnitudes, axis=None)[-MAX_EDGES:].min(initial=1)
    output_rows, input_rows = map(_compute_row_positions, weights.shape)
    left, right = (index - 1) * COLUMN_STRIDE + NODE_RADIUS, index * COLUMN_STRIDE - NODE_RADIUS
    for sign, color, style, _ in _SIGN_STYLES:
        mask = (np.sign(weights) == sign) & (magnitudes >= threshold)
        segments = [[(left, input_rows[i]), (right, output_rows[j])] for j, i in np.argwhere(mask)]
        if segments:
            edges = LineCollection(segments, color=get_color(color), linestyle=style, zorder=-1)
            edges.set(linewidth=0.2 + 1.8 * magnitudes[mask], alpha=0.2 + 0.7 * magnitudes[mask])
            axes.add_collection(edges)


def _finish_axes(network: Wiring | Diagram, axes: Axes) -> None:
    (width, height), top = measure_network(network), _compute_top(network)
    left = -COLUMN_STRIDE / 2
    axes.set(xlim=(left, left + width), ylim=(top + height, top), aspect="equal")
    axes.set_axis_off()
    if axes.collections:
        handles = [
            Line2D([], [], color=get_color(color), linestyle=style, label=f"{name} weight")
            for _, color, style, name in _SIGN_STYLES
        ]
        legend_options = {"ncols": 2, "frameon": False, "borderaxespad": 0}
        axes.legend(handles=handles, loc="lower center", fontsize=SMALL_FONT_SIZE, **legend_options)
