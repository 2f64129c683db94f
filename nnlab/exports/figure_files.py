"""Saving a figure as SVG, PNG or PDF. matplotlib is imported on first use."""

import io
import itertools
import warnings
from pathlib import Path

from nnlab.errors import InputError
from nnlab.figures import Figure
from nnlab.utils.files import open_output_file

FIGURE_SUFFIXES = ".svg", ".png", ".pdf"
PNG_DPI = 300
# Without a date, equal figures give equal files.
_METADATA = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


def render_bytes(figure: Figure, file_format: str) -> bytes:
    """Return the content of a file. `file_format` is "svg", "png" or "pdf"."""
    from nnlab.exports.drawing.layout import draw_figure
    from nnlab.exports.drawing.style import use_style

    buffer = io.BytesIO()
    with use_style(), warnings.catch_warnings():
        # An SVG holds text, which the viewer draws in its own fonts. Other formats draw a box.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        metadata = _METADATA.get(file_format)
        draw_figure(figure).savefig(buffer, format=file_format, dpi=PNG_DPI, metadata=metadata)
    return buffer.getvalue()


def render_svg(figure: Figure) -> str:
    """Return an `<svg>` element without an XML prolog, for embedding in HTML."""
    document = render_bytes(figure, "svg").decode()
    return document[document.index("<svg") :]


def export_figure(figure: Figure, path: Path) -> None:
    """Write `figure` in the format that the suffix of `path` selects."""
    if (suffix := path.suffix.lower()) not in FIGURE_SUFFIXES:
        raise InputError(f"Cannot export to {path.name}. The suffix must be .svg, .png or .pdf.")
    content = render_bytes(figure, suffix[1:])
    with open_output_file(path, binary=True) as file:
        file.write(content)


def export_to_new_file(figure: Figure, path: Path) -> Path:
    """Write `figure` to the first of loss.png, loss-2.png, ... that is unused, and return it."""
    content = render_bytes(figure, path.suffix[1:])
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    for candidate in itertools.chain([path], numbered):
        try:
            candidate.touch(exist_ok=False)  # reserves the name, also against other processes
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"Cannot write {candidate}: {error.strerror}.") from None
    try:
        with open_output_file(candidate, binary=True) as file:
            file.write(content)
    except InputError:
        candidate.unlink(missing_ok=True)
        raise
    return candidate
