"""Render a `Diagram`: a toolbar, columns of neurons or thumbnails, and one neuron's weights."""

import math
from typing import NamedTuple

import numpy as np

from nnlab.figures import NEGATIVE_COLOR, POSITIVE_COLOR, Control, Diagram, DiagramColumn, Picture
from nnlab.rendering.braille import draw_dots, rasterize_polyline
from nnlab.rendering.canvas import BOLD, REVERSE, Canvas, measure_width
from nnlab.rendering.images import draw_picture, resize_image
from nnlab.rendering.network_diagram import select_strongest_edges
from nnlab.rendering.style import PLAIN
from nnlab.utils.arrays import Array
from nnlab.utils.formatting import format_number

TOOLBAR_ROW, HEADING_ROW = -2, -1  # the rows of a `Focus` above the neurons
MIN_COLUMN_WIDTH = 8
MIN_THUMBNAIL_WIDTH, MAX_THUMBNAIL_WIDTH = 4, 28
_CURVE_X = np.linspace(0, 1, 9)
_CURVE_Y = _CURVE_X**2 * (3 - 2 * _CURVE_X)  # smoothstep


class Focus(NamedTuple):
    column: int  # or the index in the toolbar
    row: int = HEADING_ROW  # or the index of a neuron
    connection: int = 0  # the index in the neuron's weights


class ClickTarget(NamedTuple):
    """What a click on a cell does: move the focus, and then act as `key`."""

    focus: Focus | None
    key: str = ""


class _Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class DiagramRenderer:
    """Draws one frame, and records each cell's `ClickTarget`. Buttons require `editable`.

    `k` is the index of a column, `j` of a neuron in it, and `i` of a neuron in column k - 1.
    A slot is the box of a column, below its heading.
    """

    def __init__(
        self, diagram: Diagram, canvas: Canvas, focus: Focus | None = None, editable: bool = False
    ) -> None:
        self.diagram, self.canvas, self.style = diagram, canvas, canvas.style
        self.focus, self.editable = focus, editable
        self.focused_neuron = focus if focus and focus.row >= 0 else None
        self._targets: list[ClickTarget | None] = [None]
        self._target_indices = np.zeros((canvas.height, canvas.width), int)

    def get_target(self, x: int, y: int) -> ClickTarget | None:
        is_inside = 0 <= x < self.canvas.width and 0 <= y < self.canvas.height
        return self._targets[int(self._target_indices[y, x])] if is_inside else None

    def draw_diagram(self) -> None:
        canvas, columns, focus = self.canvas, self.diagram.columns, self.focus
        if canvas.width < 2 * MIN_COLUMN_WIDTH or canvas.height < 5:
            return
        heading_y = self.editable + (self.editable and canvas.height >= 20)
        heading_height = 1 + (canvas.height >= 16)
        focused_column = focus.column if focus and focus.row != TOOLBAR_ROW else 0
        has_neurons = bool(columns[0].labels)
        compute_slots = self._compute_column_slots if has_neurons else self._compute_block_slots
        slots = compute_slots(heading_y, heading_height, focused_column)
        if self.editable:
            self._draw_toolbar()
        for k, slot in slots.items():
            self._draw_heading(k, slot, slot.y - heading_height)
        if has_neurons:
            self._draw_neurons(slots)
        else:
            for k, slot in slots.items():
                self._draw_block(k, slot)
        if self.focused_neuron:
            self._draw_weights(self.focused_neuron)
        for k, step, x, text in (min(slots), -1, 0, "‹"), (max(slots), 1, canvas.width - 1, "›"):
            if 0 <= k + step < len(columns):
                self._write_button(
                    x, slots[k].y - heading_height, text, ClickTarget(Focus(k + step)), BOLD
                )

    def _compute_column_slots(self, top: int, heading_height: int, focused: int) -> dict[int, _Box]:
        """Return the slot of each visible column of neurons."""
        canvas, y = self.canvas, top + heading_height
        visible = _select_window(
            len(self.diagram.columns), canvas.width // MIN_COLUMN_WIDTH, focused
        )
        width = canvas.width // len(visible)
        left = (canvas.width - width * len(visible)) // 2
        return {
            k: _Box(left + i * width, y, width, canvas.height - 1 - y)
            for i, k in enumerate(visible)
        }

    def _compute_block_slots(self, top: int, heading_height: int, focused: int) -> dict[int, _Box]:
        """Wrap the blocks into the number of rows that gives the largest thumbnails."""
        canvas, columns = self.canvas, self.diagram.columns
        spacing = int(canvas.height >= 20)
        text_height = heading_height + 1 + spacing  # of a row; 1 is the line of the shape
        available_height = canvas.height - top + spacing
        max_row_count = max(available_height // (text_height + MIN_THUMBNAIL_WIDTH // 2), 1)
        max_column_count = canvas.width // MIN_COLUMN_WIDTH
        visible = _select_window(len(columns), max_row_count * max_column_count, focused)

        def compute_slot_size(row_count: int) -> tuple[int, int]:
            width = canvas.width // math.ceil(len(visible) / row_count)
            return width, available_height // row_count - text_height

        row_count = max(
            range(math.ceil(len(visible) / max_column_count), max_row_count + 1),
            key=lambda count: _compute_thumbnail_width(*compute_slot_size(count)),
        )
        width, height = compute_slot_size(row_count)
        column_count = math.ceil(len(visible) / row_count)
        channel_count = max(len(column.images) for column in columns)
        height = min(height, channel_count * (_compute_thumbnail_width(width, height) // 2 + 1) - 1)
        stride = height + text_height
        left = (canvas.width - width * column_count) // 2
        top += heading_height + (available_height - row_count * stride) // 2
        return {
            k: _Box(
                left + i % column_count * width, top + i // column_count * stride, width, height
            )
            for i, k in enumerate(visible)
        }

    def _add_target(self, box: _Box, target: ClickTarget) -> None:
        cells = slice(box.y, box.y + box.height), slice(box.x, box.x + box.width)
        self._target_indices[cells] = len(self._targets)
        self._targets.append(target)

    def _write_button(
        self, x: int, y: int, text: str, target: ClickTarget, emphasis: int = 0
    ) -> int:
        color = self.style.muted if target.key and not emphasis else PLAIN
        end = self.canvas.write_text(x, y, text, color, emphasis)
        self._add_target(_Box(x, y, end - x, 1), target)
        return end

    def _write_stepper(self, x: int, y: int, text: str, focus: Focus, signs: str) -> int:
        emphasis = BOLD | REVERSE if self.focus and self.focus[:2] == focus[:2] else BOLD
        x = self._write_button(x, y, f"{signs[0]} ", ClickTarget(focus, "less_than_sign"))
        x = self._write_button(x, y, text, ClickTarget(focus), emphasis)
        return self._write_button(x, y, f" {signs[1]}", ClickTarget(focus, "greater_than_sign"))

    def _write_centered(self, slot: _Box, y: int, text: str, color: int = PLAIN) -> None:
        line = self.canvas.get_region(slot.x, y, slot.width - 1, 1)
        line.write_text((slot.width - measure_width(text)) // 2, 0, text, color)

    def _draw_toolbar(self) -> None:
        """Draw the controls that fit, from the focused one if it would be cut off."""
        x, toolbar = 0, self.diagram.toolbar
        if self.diagram.has_layer_list:
            x = self._write_button(x, 0, "+ layer", ClickTarget(None, "i"), BOLD) + 2
            x = self._write_button(x, 0, "− layer", ClickTarget(None, "delete"), BOLD) + 2
        widths = [measure_width(label) + 6 for _, label in toolbar]
        focused = self.focus.column if self.focus and self.focus.row == TOOLBAR_ROW else 0
        start = focused if x + sum(widths[: focused + 1]) > self.canvas.width else 0
        for index, (_, label) in enumerate(toolbar[start:], start):
            if index > start and x + widths[index] > self.canvas.width:
                self._write_button(
                    min(x, self.canvas.width - 1), 0, "…", ClickTarget(Focus(index, TOOLBAR_ROW))
                )
                return
            x = self._write_stepper(x, 0, label, Focus(index, TOOLBAR_ROW), "◂▸") + 2
        if start:
            self._write_button(x, 0, "…", ClickTarget(Focus(0, TOOLBAR_ROW)))

    def _draw_heading(self, k: int, slot: _Box, y: int) -> None:
        column = self.diagram.columns[k]
        self._add_target(slot._replace(y=y, height=slot.y - y + slot.height), ClickTarget(Focus(k)))
        if self.editable and isinstance(column.control, Control):
            text = str(column.unit_count)
            self._write_stepper(slot.x + (slot.width - len(text) - 4) // 2, y, text, Focus(k), "−+")
        else:
            is_output = k == len(self.diagram.columns) - 1
            self._write_centered(slot, y, "output" if is_output else column.name)
            if self.focus and self.focus[:2] == (k, HEADING_ROW):
                line = self.canvas.get_region(slot.x, y, slot.width - 1, 1)
                line.emphasis[line.characters != ord(" ")] = REVERSE
        if slot.y > y + 1:
            text = column.activation or (column.name if self.editable and column.control else "")
            self._write_centered(slot, y + 1, text, self.style.muted)
            if column.activation:
                self._add_target(slot._replace(y=y + 1, height=1), ClickTarget(Focus(k), "A"))

    def _draw_block(self, k: int, slot: _Box) -> None:
        """Draw as many thumbnails as fit, one above the other, with the shape below them."""
        column = self.diagram.columns[k]
        image_height, image_width = column.images.shape[1:]
        width = _compute_thumbnail_width(slot.width, slot.height)
        arrow_y = slot.y + width // 4
        if max(image_height, image_width) <= 8 <= width and len(column.images) > 1:
            width = width // 8 * 8  # pixels of equal size, and room for more channels
        height = min(max(width // 2, 1), slot.height)
        if image_width == 1 and image_height <= 12:
            width, height = min(width, 4), min(math.ceil(image_height / 2), slot.height)
        count = min(len(column.images), (slot.height + 1) // (height + 1))
        x, y = slot.x + (slot.width - width) // 2, slot.y
        # Without shading, the density ramp of a magnitude is more legible than signs.
        signed = self.style.supports_shading and not self.style.ascii
        for channel in column.images[:count]:
            image = _normalize_contrast(resize_image(channel, height * (2 if signed else 1), width))
            picture = Picture(image if signed else abs(image), signed=signed)
            draw_picture(picture, self.canvas.get_region(x, y, width, height))
            y += height + 1
        self._write_centered(slot, y - 1, column.shape, self.style.muted)
        if k < len(self.diagram.columns) - 1:
            self.canvas.write_text(slot.x + slot.width - 1, arrow_y, "→", self.style.muted)

    def _draw_neurons(self, slots: dict[int, _Box]) -> None:
        columns = self.diagram.columns
        boxes = {k: self._compute_neuron_boxes(k, slot) for k, slot in slots.items()}
        for k in list(slots)[1:]:
            if columns[k].weights is not None:
                self._draw_edges(k, boxes[k - 1], boxes[k])
        for k, slot in slots.items():
            for j, box in boxes[k].items():
                self._draw_neuron(k, j, box)
            if (hidden_count := columns[k].unit_count - len(boxes[k])) and not self.focused_neuron:
                self._write_centered(
                    slot, slot.y + slot.height, f"{hidden_count} more", self.style.muted
                )

    def _get_dot_label(self, k: int, j: int) -> str:
        columns = self.diagram.columns
        label = columns[k].labels[j]
        is_named = k == len(columns) - 1 and columns[k].unit_count > 1
        return label if k == 0 else f"● {label}" if is_named else "●"

    def _compute_neuron_boxes(self, k: int, slot: _Box) -> dict[int, _Box]:
        """Return the boxes of the neurons that fit. Maps alternate between up to three lanes."""
        column = self.diagram.columns[k]
        count = len(column.labels)
        # No map is much larger than those of the widest layer.
        widest = max(self.diagram.columns, key=lambda other: other.unit_count)
        max_height = _select_map_size(widest, slot)[0] + 1
        height, lane_count = _select_map_size(column, slot, max_height)
        if height:
            width, capacity = 2 * height, _count_maps(slot.height, height, lane_count)
        else:
            label_width = max(measure_width(self._get_dot_label(k, j)) for j in range(count))
            width, height, capacity = min(label_width, slot.width - 3, 14), 1, slot.height
        focused = (
            self.focused_neuron.row
            if self.focused_neuron and self.focused_neuron.column == k
            else 0
        )
        if (
            self.focused_neuron
            and self.focused_neuron.column == k + 1
            and self.focused_neuron.connection < count
        ):
            focused = self.focused_neuron.connection
        units = _select_window(count, capacity, focused)
        is_outer = k in (0, len(self.diagram.columns) - 1)
        if is_outer and height > 1 and len(units) * (height + 1) <= slot.height:
            slot = slot._replace(height=slot.height - 1)  # for the last neuron's name
        stride = min((slot.height - height) / max(len(units) - 1, 1), height + 3)
        stride = int(stride) if lane_count == 1 else stride
        top = slot.y + (slot.height - height - int(stride * (len(units) - 1) + 1e-6)) // 2
        left = slot.x + (slot.width + 1 - lane_count * (width + 1)) // 2
        return {
            j: _Box(
                left + i % lane_count * (width + 1), top + int(i * stride + 1e-6), width, height
            )
            for i, j in enumerate(units)
        }

    def _draw_neuron(self, k: int, j: int, box: _Box) -> None:
        column, canvas = self.diagram.columns[k], self.canvas
        region = canvas.get_region(*box)
        if box.height == 1:
            region.write_text(0, 0, self._get_dot_label(k, j), emphasis=BOLD)
        else:
            draw_picture(Picture(column.images[j], signed=True), region)
            if self.style.ascii or not self.style.supports_shading:  # outline the zero values
                region.characters[region.characters == ord(" ")] = ord("·")
            is_named = k == 0 or (k == len(self.diagram.columns) - 1 and column.unit_count == 2)
            # The last line lists the weights while a neuron has the focus.
            if is_named and box.y + box.height < canvas.height - bool(self.focused_neuron):
                label_box = _Box(max(box.x - 1, 0), 0, box.width + 2, 1)
                self._write_centered(label_box, box.y + box.height, column.labels[j])
        if self.focused_neuron and self.focused_neuron[:2] == (k, j):
            for y in range(box.y, box.y + box.height):
                canvas.write_text(box.x - 1, y, "▐", emphasis=BOLD)
                canvas.write_text(box.x + box.width, y, "▌", emphasis=BOLD)
        self._add_target(box, ClickTarget(Focus(k, j)))

    def _draw_edges(self, k: int, inputs: dict[int, _Box], outputs: dict[int, _Box]) -> None:
        """Draw the strongest edges into column `k`, or all those of the focused neuron on top."""
        rows, columns, neuron = np.array([*outputs]), np.array([*inputs]), self.focused_neuron
        visible_weights = self.diagram.columns[k].weights[np.ix_(rows, columns)]
        weights = np.nan_to_num(visible_weights, posinf=0, neginf=0)
        opacity = 0.3 + 0.7 * abs(weights) / (abs(weights).max() or 1)
        mask = select_strongest_edges(weights)
        if neuron:
            is_incident = (rows[:, None] == neuron.row) & (neuron.column == k)
            is_incident = is_incident | (columns == neuron.row) & (neuron.column == k - 1)
            mask = is_incident | mask & self.style.supports_shading
            opacity = np.where(is_incident, 0.3 + 0.7 * opacity, 0.15)
        edges = [
            (opacity[a, b], weights[a, b], int(rows[a]), int(columns[b]))
            for a, b in np.argwhere(mask)
        ]
        for alpha, weight, j, i in sorted(edges, key=lambda e: (Focus(k, *e[2:]) == neuron, e[0])):
            self._draw_edge(inputs[i], outputs[j], Focus(k, j, i), weight, alpha)

    def _draw_edge(self, start: _Box, end: _Box, edge: Focus, weight: float, alpha: float) -> None:
        """A positive weight is blue. A negative one is orange, and dotted without shading."""
        canvas, style = self.canvas, self.style
        # In braille dots, of which a cell has 2 × 4.
        x0, x1 = 2 * (start.x + start.width), 2 * end.x - 1
        y0, y1 = (4 * box.y + 2 * box.height - 1 for box in (start, end))
        x_scale, y_scale = 2 * canvas.width - 1, 4 * canvas.height - 1
        x, y = rasterize_polyline(
            (x0 + (x1 - x0) * _CURVE_X) / x_scale, 1 - (y0 + (y1 - y0) * _CURVE_Y) / y_scale, canvas
        )
        cells = np.rint((1 - y) * y_scale).astype(int) // 4, np.rint(x * x_scale).astype(int) // 2
        self._target_indices[cells] = len(self._targets)
        self._targets.append(ClickTarget(edge))
        is_negative = bool(weight < 0)
        color_index = NEGATIVE_COLOR if is_negative else POSITIVE_COLOR
        if style.supports_shading:
            color = int(style.blend_palette(color_index, alpha))
        else:
            color = style.get_color(color_index)
        slope = "-" if abs(y1 - y0) < (x1 - x0) / 2 else "\\" if y1 > y0 else "/"
        marker = ("." if is_negative else slope) if style.ascii else ""
        if edge == self.focused_neuron:
            color, marker = PLAIN, "=" if style.ascii else ""
        stride = 3 if is_negative and not style.supports_shading and not style.ascii else 1
        draw_dots(canvas, x[::stride], y[::stride], color, marker)

    def _draw_weights(self, neuron: Focus) -> None:
        """List the focused neuron's weights on the last line, around the focused connection."""
        column, y = self.diagram.columns[neuron.column], self.canvas.height - 1
        if column.weights is None:
            return
        labels = self.diagram.columns[neuron.column - 1].labels
        names = [*(name if neuron.column == 1 else f"w{name}" for name in labels), "bias"]
        pairs = zip(names, column.weights[neuron.row].tolist(), strict=False)
        texts = [f"{name[:12]} {format_number(value, 2)}" for name, value in pairs]
        capacity = (self.canvas.width + 2) // (max(map(measure_width, texts)) + 2)
        x = 0
        for i in _select_window(len(texts), capacity, neuron.connection):
            is_focused = i == neuron.connection
            target = ClickTarget(neuron._replace(connection=i), "enter")
            x = self._write_button(x, y, texts[i], target, BOLD | REVERSE if is_focused else 0) + 2


def _select_window(total: int, capacity: int, focused: int) -> range:
    """Return up to `capacity` consecutive indices below `total`, including `focused`."""
    count = min(max(capacity, 1), total)
    start = min(max(focused - count + 1 + (count > 2), 0), total - count)
    return range(start, start + count)


def _compute_thumbnail_width(slot_width: int, slot_height: int) -> int:
    """Return the width of the largest square thumbnail that leaves 3 cells for the arrow."""
    return min(slot_width - 3, 2 * slot_height, MAX_THUMBNAIL_WIDTH) // 2 * 2


def _normalize_contrast(pixels: Array) -> Array:
    """Scale the 90th percentile of nonzero magnitudes to 1, since downscaling reduces them."""
    magnitudes = abs(pixels[pixels != 0])
    return (pixels / np.percentile(magnitudes, 90)).clip(-1, 1) if magnitudes.size else pixels


def _count_maps(available_height: int, map_height: int, lane_count: int) -> int:
    """Return how many maps fit, with an empty line between two of one lane."""
    return (available_height - map_height) * lane_count // (map_height + 1) + 1


def _select_map_size(column: DiagramColumn, slot: _Box, max_height: int = 6) -> tuple[int, int]:
    """Return the height of a map, which is 0 if neurons are dots, and the number of lanes."""
    if column.images is None or slot.height < 6:
        return 0, 1
    candidates = (6, 1), (5, 1), (4, 1), (3, 1), (4, 2), (3, 2), (2, 1), (2, 2), (2, 3)
    # At least a third of the slot is left for the edges.
    sizes = [
        (height, lane_count)
        for height, lane_count in candidates
        if height <= max_height and 3 * (lane_count * (2 * height + 1) - 1) <= 2 * slot.width
    ]
    fitting_sizes = (
        size for size in sizes if _count_maps(slot.height, *size) >= len(column.labels)
    )
    return next(fitting_sizes, sizes[-1])
