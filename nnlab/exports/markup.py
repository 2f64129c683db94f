"""Building a self-contained HTML page. Every `str` is escaped, unless it is `Markup`."""

import base64
import hashlib
import html
from importlib import resources

from nnlab.exports.figure_files import render_bytes
from nnlab.figures import Figure, Sheet
from nnlab.rendering.tables import is_numeric_cell
from nnlab.utils.formatting import escape_multiline_text


class Markup(str):
    """HTML that is inserted without escaping."""


def render_element(tag: str, *children: str, class_name: str = "") -> Markup:
    content = "".join(c if isinstance(c, Markup) else escape_html(c) for c in children)
    attributes = f' class="{class_name}"' if class_name else ""
    return Markup(f"<{tag}{attributes}>{content}</{tag}>")


def escape_html(text: str) -> str:
    """Escape markup, surrogates, and control characters other than newlines."""
    return html.escape(escape_multiline_text(text))


def render_definitions(values: dict[str, str], class_name: str) -> Markup:
    items = (
        render_element("div", render_element("dt", term), render_element("dd", value))
        for term, value in values.items()
    )
    return render_element("dl", *items, class_name=class_name)


def render_figure(figure: Figure, class_name: str = "") -> Markup:
    """Return a table for a `Sheet`, and otherwise an SVG image, in which no script can run."""
    if not isinstance(figure, Sheet):
        content = base64.b64encode(render_bytes(figure, "svg")).decode()
        source = f"data:image/svg+xml;base64,{content}"
        return Markup(f'<img alt="{escape_html(figure.title)}" src="{source}">')
    rows = [[str(cell) for cell in row] for row in figure.rows]
    column_classes = [
        "number" if index and all(is_numeric_cell(row[index]) for row in rows) else ""
        for index in range(len(figure.header))
    ]

    def render_row(tag: str, cells: list[str]) -> Markup:
        pairs = zip(cells, column_classes, strict=True)
        return render_element("tr", *(render_element(tag, c, class_name=n) for c, n in pairs))

    head = render_element("thead", render_row("th", figure.header))
    body = render_element("tbody", *(render_row("td", row) for row in rows))
    title = figure.title and render_element("h3", figure.title)
    caption = figure.caption and render_element("figcaption", figure.caption)
    table = render_element("table", head, body, class_name=class_name)
    return render_element("figure", title, table, caption)


def render_page(title: str, *children: str) -> str:
    """Return a document whose policy allows only its own style sheet and embedded images."""
    style = resources.files(__package__).joinpath("report.css").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; img-src data:; style-src 'sha256-{digest}'; "
        "base-uri 'none'; form-action 'none'"
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{render_element("title", title)}
<style>{style}</style>
</head>
{render_element("body", *children)}
</html>
"""
