"""Pane borders, and how their contents use the available space."""

import numpy as np
import pytest

from nnlab.experiments.experiment import Experiment
from nnlab.figures import Heat, Sheet
from nnlab.rendering.render import render_figure
from nnlab.rendering.style import TerminalStyle
from nnlab.tui.dialogs.run_list import _fit_runs_table
from nnlab.tui.presenters.lesson_pages import wrap_paragraph
from nnlab.views.view import ViewRequest
from nnlab.views.weights import build_filters
from tests.support.components import COMPONENTS
from tests.tui.driver import find_text_offset, run_app_test


@pytest.mark.usefixtures("processes")
def test_clicks_select_following_layer_and_named_view():
    async def run_scenario(lab):
        await lab.wait_for_figures()
        await lab.press_keys("4")
        await lab.wait_until("Weights: dense3.weight")
        pane = lab.screen.pane_grid.active_pane
        await lab.pilot.click(offset=find_text_offset(lab, "Weights: dense2.weight"))
        await lab.wait_until(lambda: "dense2" in pane.presenter.get_title())
        await lab.pilot.click(offset=find_text_offset(lab, "histograms"))
        await lab.wait_until("Histograms: dense1")

    run_app_test(run_scenario, options={"data": "xor", "hidden": "3,3"})


@pytest.mark.usefixtures("processes")
def test_page_bar_lists_unavailable_page():
    async def run_scenario(lab):
        await lab.wait_until("7 Try")
        assert "6 Trace" in lab.text and "trace" not in lab.state.get_pages()

    run_app_test(run_scenario, options={"data": "digits"})


@pytest.mark.parametrize("formula", ["w ← w − η∇C", "w x + b > 0", "∇C = (3, 4)", "28 × 28"])
def test_formula_stays_on_one_line(formula):
    text = f"Each step then uses the rule {formula} for every row."
    for width in range(len(formula), 50):
        lines = wrap_paragraph(text, width)
        assert any(formula in line for line in lines) and " ".join(lines) == text


def test_long_heading_uses_width_that_short_headings_leave():
    heatmap = Heat(np.ones((1, 4)), ["1"], ["island=Torgersen", "a", "b", "bias"])
    assert "island=Torgersen" in str(render_figure(heatmap, 40, 2, TerminalStyle()))
    assert "isla…rsen" in str(render_figure(heatmap, 32, 2, TerminalStyle()))


def test_narrow_runs_table_keeps_score():
    header = ["run", "status", "architecture", "data", "epochs", "test"]
    row = ["run-" * 15, "finished", "autoencoder", "digits", "75", "accuracy 98.9%"]
    table = _fit_runs_table(Sheet(header, [row]), 68)
    line = str(render_figure(table, 200, 2, TerminalStyle())).split("\n")[1]
    assert line.endswith("accuracy 98.9%") and len(line) <= 68


def test_filters_show_1d_kernels_with_one_row_for_each_channel():
    experiment = Experiment.from_options({"architecture": "conv", "data": "recall"}, COMPONENTS)
    kernel = experiment.model.network.state_dict()["conv1.weight"][0]  # (C, K)
    picture = build_filters(experiment, ViewRequest()).pictures[0]
    np.testing.assert_allclose(picture.pixels, kernel / abs(kernel).max(), rtol=1e-5)
