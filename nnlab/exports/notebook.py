"""The HTML that a notebook displays for a run."""

from collections.abc import Iterable

from nnlab.exports.figure_files import render_svg
from nnlab.exports.markup import escape_html, render_element
from nnlab.storage.run_directory import RunDirectory
from nnlab.views.curves import Curves
from nnlab.views.summaries import build_scores_table, format_run_header, format_run_status


def render_run_html(run: RunDirectory) -> str:
    """Return the run's description, loss curves, metrics and findings."""
    summary, curves = run.read_summary(), Curves.from_run(run)
    header = format_run_header(summary, run.read_manifest().problem)
    name = render_element("p", render_element("b", run.path.name))
    parts = [name, _render_paragraph(header)]
    if curves.lines:
        parts.append(render_svg(curves.build_chart()))
    if summary.metrics:
        table = build_scores_table(summary)
        rows = [_render_row("th", table.header), *(_render_row("td", row) for row in table.rows)]
        parts.append(render_element("table", *rows))
    parts += [_render_paragraph(f"{item.code}: {item.message}") for item in summary.findings]
    parts.append(_render_paragraph(format_run_status(summary)))
    # The classes stop MathJax from typesetting text between two "$".
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _render_paragraph(text: str) -> str:
    return f'<p style="white-space: pre-wrap">{escape_html(text)}</p>'


def _render_row(tag: str, cells: Iterable[object]) -> str:
    return render_element("tr", *(render_element(tag, str(cell)) for cell in cells))
