"""Drawing a `Gallery` or a `Heat`."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.patches import Rectangle

from nnlab.exports.drawing.style import (
    CHARACTER_WIDTH,
    LINE_HEIGHT,
    LITERAL,
    SIGNED_COLORMAP,
    SMALL_FONT_SIZE,
    escape_text,
    get_color,
)
from nnlab.figures import NEGATIVE_COLOR, Gallery, Heat, Picture
from nnlab.rendering.tables import format_cell, shorten_text

MAX_PICTURES = 64
MAX_ANNOTATED_SHAPE = 32, 16  # a larger heatmap has colors but no numbers
MAX_TICK_LABELS = 32
MAX_LABEL_LENGTH = 24
_GALLERY_WIDTH, _MAX_IMAGE_SIZE, _SPACING = 6.2, 1.1, 0.1  # inches


class _GalleryLayout(NamedTuple):
    """A grid of tiles, each an image above its text. Sizes are in inches."""

    pictures: list[Picture]
    column_count: int
    tile_width: float
    tile_height: float
    image_height: float

    @property
    def size(self) -> tuple[float, float]:
        row_count = math.ceil(len(self.pictures) / self.column_count)
        return self.column_count * self.tile_width, row_count * self.tile_height


def _compute_gallery_layout(gallery: Gallery) -> _GalleryLayout:
    pictures = gallery.pictures[: 1 if gallery.stretch else MAX_PICTURES]
    height, width = np.shape(pictures[0].pixels)[:2]
    text_length = max((len(line) for p in pictures for line in p.lines), default=0)
    text_width = 0.8 * CHARACTER_WIDTH * min(text_length, 2 * MAX_LABEL_LENGTH)
    preferred_count = math.ceil(math.sqrt(2 * len(pictures) * height / max(width, 1)))
    fitting_count = int(_GALLERY_WIDTH / (text_width + _SPACING))
    column_count = max(min(preferred_count, fitting_count, len(pictures), 8), 1)
    tile_width, image_height = _GALLERY_WIDTH / column_count, 3.2
    if not gallery.stretch:
        image_width = _MAX_IMAGE_SIZE * max(width / max(height, 1), 1)
        tile_width = min(tile_width, max(image_width, text_width) + _SPACING)
        image_height = min((tile_width - _SPACING) * height / max(width, 1), _MAX_IMAGE_SIZE)
    text_height = 0.8 * LINE_HEIGHT * max(len(picture.lines) for picture in pictures)
    tile_height = image_height + text_height + _SPACING
    return _GalleryLayout(pictures, column_count, tile_width, tile_height, image_height)


def measure_gallery(gallery: Gallery) -> tuple[float, float]:
    if not gallery.pictures:
        return _GALLERY_WIDTH, LINE_HEIGHT
    return _compute_gallery_layout(gallery).size


def draw_gallery(gallery: Gallery, axes: Axes) -> None:
    """Draw every image in one `Axes`, whose unit is an inch: an `Axes` each is far slower."""
    axes.set_axis_off()
    if not gallery.pictures:
        return
    layout = _compute_gallery_layout(gallery)
    for index, picture in enumerate(layout.pictures):
        row, column = divmod(index, layout.column_count)
        height, width = np.shape(picture.pixels)[:2]
        image_width = layout.image_height * width / max(height, 1)
        if gallery.stretch:
            image_width = layout.tile_width - _SPACING
        x, top = (column + 0.5) * layout.tile_width, row * layout.tile_height
        bottom = top + layout.image_height
        draw_picture(picture, axes, (x - image_width / 2, x + image_width / 2, bottom, top))
        text = "\n".join(shorten_text(escape_text(s), 2 * MAX_LABEL_LENGTH) for s in picture.lines)
        label = axes.text(x, bottom + 0.03, text, ha="center", va="top", **LITERAL)
        label.set_fontsize(SMALL_FONT_SIZE)
        if picture.highlighted:
            label.set(color=get_color(NEGATIVE_COLOR), fontweight="bold")
    axes.set(xlim=(0, layout.size[0]), ylim=(layout.size[1], 0), aspect="equal")


def draw_picture(picture: Picture, axes: Axes, extent: tuple[float, float, float, float]) -> None:
    """Draw a framed image in `extent`: (left, right, bottom, top)."""
    low, colormap = (-1, SIGNED_COLORMAP) if picture.signed else (0, "gray")
    pixels = np.clip(np.nan_to_num(np.asarray(picture.pixels, float)), low, 1)
    axes.imshow(
        pixels, colormap, vmin=low, vmax=1, extent=extent, origin="upper", interpolation="none"
    )
    left, right, bottom, top = extent
    frame = Rectangle((left, top), right - left, bottom - top, fill=False, clip_on=False, zorder=3)
    axes.add_patch(frame).set(edgecolor="0.6", linewidth=0.5)


def measure_heatmap(heatmap: Heat) -> tuple[float, float]:
    row_count, column_count = np.shape(heatmap.values)
    label_length = min(max(map(len, heatmap.rows), default=0), MAX_LABEL_LENGTH)
    width = 1.4 + CHARACTER_WIDTH * label_length + min(max(0.48 * column_count, 2), 7.7)
    return width, 0.8 + min(max(0.28 * row_count, 1), 6.5) + 0.6 * _has_long_column_labels(heatmap)


def _has_long_column_labels(heatmap: Heat) -> bool:
    max_length = max(map(len, heatmap.columns), default=0)
    return max_length > (6 if len(heatmap.columns) <= MAX_ANNOTATED_SHAPE[1] else 2)


def draw_heatmap(heatmap: Heat, axes: Axes) -> None:
    values = np.asarray(heatmap.values)
    if not values.size:
        axes.set_axis_off()
        return
    finite = values[np.isfinite(values)].astype(float)
    scale = heatmap.scale or np.abs(finite - heatmap.floor).max(initial=0) or 1
    low, high = heatmap.floor - scale, heatmap.floor + scale
    colormap: Colormap = SIGNED_COLORMAP
    if finite.min(initial=heatmap.floor) >= heatmap.floor:
        low, colormap = heatmap.floor, ListedColormap(SIGNED_COLORMAP(np.linspace(0.5, 1, 128)))
    image = axes.imshow(
        values, colormap, vmin=low, vmax=high, aspect="auto", origin="upper", interpolation="none"
    )
    axes.figure.colorbar(image, ax=axes, fraction=0.05, pad=0.02).outline.set_linewidth(0.5)
    axes.spines[:].set(visible=True, linewidth=0.5)
    for axis, names in (axes.xaxis, heatmap.columns), (axes.yaxis, heatmap.rows):
        indices = range(0, len(names), math.ceil(len(names) / MAX_TICK_LABELS))
        labels = [shorten_text(escape_text(names[i]), MAX_LABEL_LENGTH) for i in indices]
        axis.set_ticks(indices, labels, fontsize=SMALL_FONT_SIZE, **LITERAL)
    if _has_long_column_labels(heatmap):
        for label in axes.get_xticklabels():
            label.set(rotation=45, ha="right", rotation_mode="anchor")
    axis_labels = heatmap.y_label or heatmap.corner, heatmap.x_label
    for dimension, labeled_axis in enumerate((axes.yaxis, axes.xaxis)):
        start, size = heatmap.origin[dimension], values.shape[dimension]
        total = (heatmap.shape or values.shape)[dimension]
        window = f" ({start + 1:,} to {start + size:,} of {total:,})" if size < total else ""
        labeled_axis.set_label_text(escape_text(axis_labels[dimension] + window).strip(), **LITERAL)
    if np.all(np.less_equal(values.shape, MAX_ANNOTATED_SHAPE)):
        for (row, column), value in np.ndenumerate(values):
            text = axes.text(column, row, format_cell(value.item()), ha="center", va="center")
            text.set(fontsize=SMALL_FONT_SIZE, in_layout=False)
