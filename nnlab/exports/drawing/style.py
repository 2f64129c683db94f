"""The colors, fonts and text handling of exported figures."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
from matplotlib.colors import LinearSegmentedColormap

from nnlab.figures import NEGATIVE_COLOR, POSITIVE_COLOR
from nnlab.rendering.style import MUTED, PALETTE
from nnlab.utils.formatting import escape_multiline_text

FONT_SIZE, SMALL_FONT_SIZE = 9, 7.5  # points
CHARACTER_WIDTH, LINE_HEIGHT = 0.076, 0.17  # inches, of monospace text at FONT_SIZE
MARKERS = "o^sDvP*Xph"  # by palette index, so that series differ in more than color
# Keywords for any text that may come from a user: "$" and "\" stay literal.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_SETTINGS: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE + 1,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays selectable and editable
    "svg.hashsalt": "nnlab",  # reproducible element ids
    "svg.image_inline": True,
    "pdf.fonttype": 42,  # TrueType, because publishers reject Type 3 fonts
}
_settings_lock = threading.RLock()  # matplotlib's settings are global


@contextlib.contextmanager
def use_style() -> Iterator[None]:
    with _settings_lock, mpl.rc_context(_SETTINGS):
        yield


def get_color(index: int) -> str:
    """Return the lab's palette color at `index`, or gray if `index` is negative."""
    return f"#{MUTED[False] if index < 0 else PALETTE[index % len(PALETTE)]:06x}"


GRAY = get_color(-1)
SIGNED_COLORMAP = LinearSegmentedColormap.from_list(
    "signed", [get_color(NEGATIVE_COLOR), "white", get_color(POSITIVE_COLOR)], N=255
)


def escape_text(text: str) -> str:
    """Escape the control characters other than newlines, which XML cannot hold."""
    return escape_multiline_text(str(text))
