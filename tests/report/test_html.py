"""The page, as a real browser shows it. Needs Chromium or Chrome, and its driver."""

import math
from dataclasses import replace
from pathlib import Path

import pytest

from nbpatch.report.html import html_report, page
from nbpatch.report.tuning_html import article
from nbpatch.validate.results import Validation
from nbpatch.validate.trial_results import (
    Attempt,
    Coverage,
    PairedComparison,
    Search,
    Tuning,
    Yardstick,
)
from tests.browser import start_browser
from tests.report.sample_validations import mended, run


@pytest.fixture(scope="module")
def browser():
    with start_browser() as chrome:
        yield chrome


@pytest.fixture
def show(browser, tmp_path):
    def open_page(*validations, width=1200, html=""):
        (tmp_path / "report.html").write_text(html or html_report(validations), encoding="utf-8")
        browser.set_window_size(width, 900)
        browser.get((tmp_path / "report.html").as_uri())
        # The page's policy blocks any request, and the browser logs each one that it blocks.
        assert browser.get_log("browser") == []
        return lambda selector: browser.find_elements("css selector", selector)

    return open_page


def texts(elements):
    return [element.text for element in elements]


def test_the_page_shows_the_verdict_the_findings_and_the_diff(show):
    find = show(mended())
    assert texts(find(".verdict")) == ["pass"]
    assert {"loss-stuck", "cell 3, line 1", "confirmed"} <= set(texts(find("td")))
    assert texts(find(".removed, .added")) == ["-lr = 3e-7", "+lr = 3e-4"]


def test_the_plots_draw_both_sides(show):
    find = show(mended())
    assert [caption.split()[0] for caption in texts(find("figcaption"))] == [
        "Training",
        "Learning",
        "Gradient",
        "Learning",
    ]
    [before], [after] = find("#file-1-loss-before-1 path"), find("#file-1-loss-after-1 path")
    assert min(before.rect["width"], after.rect["width"]) > 100
    assert before.rect["height"] < 5 < 50 < after.rect["height"]
    assert before.value_of_css_property("stroke") != after.value_of_css_property("stroke")


def test_a_notebooks_words_stay_text(show):
    words = '<b class="theirs">a & b<b> "quoted" $x$'
    find = show(mended(words), mended())
    assert find(".theirs") == []
    assert find("body")[0].text.count(words) == 7


def test_a_credential_beside_an_edit_is_masked():
    token = "hf_" + "aB3" * 12
    assert token not in html_report(
        [mended(), run([1.0], notes=(token,), patch=mended(token).patch)]
    )


def test_many_files_get_an_index_and_fit_a_narrow_window(show, browser):
    broken = Validation(Path("b" * 200), "error", "It is not JSON.")
    find = show(mended(), run([1.0, math.nan, math.inf]), broken, width=500)
    assert texts(find("nav .verdict")) == ["pass", "pass", "error"]
    find("nav a")[2].click()
    assert "It is not JSON." in find(":target")[0].text
    ids = browser.execute_script("return [...document.querySelectorAll('[id]')].map(e => e.id)")
    assert len(ids) == len(set(ids))
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_a_comparison_leads_the_page_in_the_measures_own_direction(show):
    pairs = ((-0.5, -0.9), (-0.6, -0.8))
    hits = Yardstick("hits", "accuracy", higher_is_better=True)
    comparison = PairedComparison(
        "better", hits, -0.55, -0.85, 0.1, pairs, Coverage(50, 800, "squeezed")
    )
    find = show(replace(mended(), comparison=comparison))
    assert texts(find("h2 + p")) == [
        "Better: accuracy 0.55 -> 0.85 "
        "(+0.3 +/- 0.1; 2 seeds; 50 steps of 800, schedule squeezed to fit)."
    ]


def test_a_search_is_plotted_and_ranked_and_its_words_stay_text(show):
    words = '<b class="theirs">$x$'
    scores = {"1e-2": 0.2, "1e-3": 0.5, "1e-5": 2.0, "1.0": math.inf, "3.0": None}
    trials = [
        Attempt({"lr": rate}, score, 9, "" if score else words) for rate, score in scores.items()
    ]
    search = Search(
        "kept",
        "",
        tuple(trials),
        Yardstick("metric", words),
        current={"lr": "1e-2"},
        good_range=(1e-3, 1e-2),
    )
    find = show(html=page("tune", words, [article(Tuning(Path("a.ipynb"), search), "a")]))
    assert (texts(find(".verdict")), find(".theirs")) == (["keep lr 1e-2"], [])
    assert texts(find("td:nth-child(3)")) == ["0.2", "0.5", "2", "diverged", "none"]
    assert find("#a-score-run-1 path")[0].rect["width"] > 100
