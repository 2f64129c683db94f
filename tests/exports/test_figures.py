"""Figures as matplotlib objects and as files."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image

import nnlab
from nnlab.exports.drawing.layout import draw_figure
from nnlab.exports.figure_files import export_to_new_file, render_bytes, render_svg
from nnlab.exports.stored_views import RunViews
from nnlab.figures import Chart, Gallery, Heat, Picture, Series, Sheet, Stack, Wiring, Words
from nnlab.storage.run_store import find_run
from tests.support.components import COMPONENTS
from tests.support.files import write_file
from tests.tui.driver import run_app_test

TEXT = r"_$\x{$ <b>&"
LABELS = {"title": TEXT, "caption": TEXT}


def list_svg_texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize(
    ("figure", "expected_count"),
    [
        (Chart([Series([0, 1], [1, 2], TEXT)], TEXT, log=True, y_label=TEXT, **LABELS), 5),
        (Gallery([Picture(np.eye(3), (TEXT,))], **LABELS), 3),
        (Heat(np.eye(1), [TEXT], [TEXT], x_label=TEXT, y_label=TEXT, **LABELS), 6),
        (Sheet([TEXT, ""], [[TEXT, 0.5]], **LABELS), 4),
        (Wiring([[TEXT], ["y"]], [np.eye(1)], [TEXT, "output"], **LABELS), 4),
        (Stack([Words(TEXT, title=TEXT), Words("\x1b")], horizontal=True, **LABELS), 4),
    ],
)
def test_user_text_is_drawn_literally(figure, expected_count):
    assert list_svg_texts(render_svg(figure)).count(TEXT) == expected_count


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "figure",
    [
        Chart([], log=True),
        Chart([Series([0, 1], [np.nan, np.inf], "a", style=s) for s in ("line", "bars", "dots")]),
        Chart([Series([0, 1], [0, -1])], log=True, x_range=(0, 0), y_range=(0, np.nan)),
        Gallery([]),
        Heat(np.array([[np.nan, np.inf]]), ["a"], ["b", "c"]),
        Heat(np.empty((0, 0)), [], []),
        Sheet([], []),
        Stack([Stack([]), Words("漢字")]),
    ],
)
def test_empty_and_non_finite_figures_render_without_warnings(figure):
    assert render_bytes(figure, "png").startswith(b"\x89PNG")


def test_positive_cells_are_blue_and_negative_cells_orange():
    image = draw_figure(Heat(np.array([[2.0, -2.0]]), ["a"], ["b", "c"])).axes[0].images[0]
    assert list(map(to_hex, image.to_rgba(image.get_array())[0])) == ["#3b8fd6", "#e08a1e"]


@pytest.mark.parametrize("arguments", ["mlp --data xor", "conv", "autoencoder", "--data sunspots"])
def test_every_view_draws_and_every_chart_has_axis_labels(cli, arguments):
    cli(f"run {arguments} --epochs 1 --out a")
    views = RunViews(find_run("a"), COMPONENTS)
    for name in views.list_names():
        for axes in draw_figure(views.build_figure(name, errors_as_text=True)).axes:
            if axes.axison and axes.lines:
                assert axes.get_xlabel() and axes.get_ylabel(), name


def test_plot_shows_the_history():
    run = nnlab.train("mlp", "iris", epochs=3)
    (axes,) = run.plot().axes
    expected = [record["validation_loss"] for record in run.history]
    assert axes.lines[1].get_ydata().tolist() == expected
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("epoch", "loss")
    with pytest.raises(nnlab.InputError, match="confusion"):
        run.plot("confusio")


def test_notebook_display_escapes_text():
    html = nnlab.train("mlp", "iris", "<i>a", epochs=1)._repr_html_()
    assert "&lt;i&gt;a" in html and "<i>" not in html
    assert "<svg" in html and "<table>" in html


def test_notebook_display_escapes_control_characters():
    html = nnlab.train("mlp", "iris", "a\x1b", epochs=1)._repr_html_()
    assert "\x1b" not in html and "<b>a" in html


def test_commands_write_each_format(cli):
    cli("run --data iris --epochs 2 --out a")
    cli("export a loss.PNG")
    assert Image.open("loss.PNG").width > 1500
    cli("export a confusion.svg --view confusion")
    assert "Confusion matrix" in list_svg_texts(Path("confusion.svg").read_text("utf-8"))
    assert cli.run_json("compare a a --out comparison.pdf")["differences"] == {}
    assert Path("comparison.pdf").read_bytes().startswith(b"%PDF")
    assert "confusion" in cli.assert_usage_error("export a x.svg --view confusio")
    assert ".svg" in cli.assert_usage_error("export a x.csv --view loss")
    assert ".svg" in cli.assert_usage_error("compare a a --out x.jpg")
    assert not list(Path().glob("x.*"))


@pytest.mark.usefixtures("processes")
def test_sweep_exports_its_scores(cli):
    cli("sweep --data iris --epochs 1 --vary lr=0.01,0.02 --jobs 1 --out s")
    cli("export s sweep.svg")
    assert {"lr", "mean", "trial"} <= set(list_svg_texts(Path("sweep.svg").read_text("utf-8")))
    assert ".svg" in cli.assert_usage_error("export s sweep.onnx")


def test_matplotlib_is_imported_on_use_and_pyplot_never(processes):
    code = """if True:
        import sys, nnlab
        run = nnlab.train("mlp", "xor", epochs=1)
        assert "matplotlib" not in sys.modules
        run.export("loss.png")
        assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules
    """
    assert processes.run("-c", code, program=[sys.executable]).exit_code == 0


def test_new_file_does_not_follow_a_dangling_link():
    Path("a.svg").symlink_to("target.svg")
    assert export_to_new_file(Words("text"), Path("a.svg")) == Path("a-2.svg")
    assert not Path("target.svg").exists()


@pytest.mark.usefixtures("processes")
def test_x_exports_the_focused_pane_to_a_new_file():
    existing = write_file("loss.png", "content")

    async def run_scenario(lab):
        await lab.press_keys("2", "x")
        await lab.wait_until("Saved loss-2.png")

    run_app_test(run_scenario, options={"data": "xor"})
    assert existing.read_text() == "content"
    assert Image.open("loss-2.png").format == "PNG"
