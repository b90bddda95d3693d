"""The table of runs on the report's page, and its tie to the charts, in Chromium. No lab is needed."""

import math
from array import array
from dataclasses import replace

import pytest

from provision.jobs.job import JobInfo
from provision.metrics.curves import Curve
from provision.metrics.reports import packing
from provision.metrics.reports.page import render
from tests.acceptance.test_views import MARKUP, browser, page, points  # noqa: F401
from tests.reports import task_report

STEPS = 200


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The later a task, the faster it learns."""
    folder = tmp_path_factory.mktemp("sweep")
    grid = [{"lr": lr, "seed": str(seed)} for lr in ("0.1", "1e-2", "3e-3") for seed in range(10)]
    return [task_report(folder, at, point, steps=STEPS, seed=at / 20 - 2) for at, point in enumerate(grid)]


@pytest.fixture
def shown(page, write):  # noqa: F811
    def show(reports, **options):
        page.goto(write("page.html", render(reports, **options)).as_uri())
        return page

    return show


def tasks(tab):
    return [int(text) for text in tab.locator("#table tbody th").all_inner_texts()]


def legend(tab):
    return tab.locator("#legend .entry").all_inner_texts()


def picture(tab):
    return tab.locator("canvas").first.evaluate("canvas => canvas.toDataURL()")


def with_loss(report, values):
    steps = array("d", range(len(values)))
    training = {"loss": Curve(steps, array("d", values), steps)}
    return replace(report, training=training, system={}, run=report.run.with_values({"loss": values}))


def test_the_best_runs_come_first_and_are_drawn_under_their_parameters(shown, sweep):
    tab = shown(sweep)
    assert tasks(tab) == [*range(29, -1, -1)] and tab.title() == "sweep-1a2b3c"
    assert legend(tab) == [f"lr=3e-3 seed={seed}" for seed in range(10)] and points(tab) == 10 * STEPS


def test_columns_sort_as_numbers_with_gaps_and_nan_last(shown, sweep):
    last = [[3, 10.0], [0.5, math.nan], [5, 9.0], [], [1, 2.0]]
    tab = shown(
        [
            with_loss(sweep[at * 6], each)
            if each
            else replace(sweep[18], training={}, run=sweep[18].run.with_values({}))
            for at, each in enumerate(last)
        ]
    )
    assert tasks(tab) == [24, 12, 0, 6, 18] and tab.inner_text("#table").count("(diverged)") == 1
    tab.click("th button:text-is('loss')")
    assert tasks(tab) == [0, 12, 24, 6, 18]
    tab.click("#best"), tab.click("th button:text-is('best loss')")
    assert tasks(tab) == [6, 24, 0, 12, 18]
    tab.click("th button:text-is('lr')")
    assert tasks(tab) == [24, 12, 18, 0, 6]


def test_runs_are_chosen_by_filter_or_singly_and_the_choice_outlives_more_tasks(shown, sweep):
    tab = shown(sweep[:25])
    tab.fill("#filter", "lr=0.01 seed<3"), tab.click("#all")
    assert tasks(tab) == [12, 11, 10] and points(tab) == 3 * STEPS
    colour = "row => row.style.getPropertyValue('--own')"
    before = tab.locator("#table tbody tr").last.evaluate(colour)
    tab.get_by_label("Draw sweep-1a2b3c_12").uncheck()
    assert tab.locator("#table tbody tr").last.evaluate(colour) == before
    address = tab.url
    shown(sweep[::-1]).goto(address), tab.reload()
    assert legend(tab) == ["lr=1e-2 seed=1", "lr=1e-2 seed=0"] and tasks(tab) == [12, 11, 10]
    tab.click("#none")
    assert points(tab) == 0 and "No run is drawn" in tab.inner_text("#legend")
    tab.fill("#filter", ""), tab.click("#all"), tab.select_option("#colour", label="lr")
    assert legend(tab) == ["lr=3e-3", "lr=1e-2", "lr=0.1"] and points(tab) == 30 * STEPS


def test_a_row_and_its_line_highlight_each_other(shown, sweep):
    tab = shown([with_loss(sweep[at], [at] * 50) for at in range(5)])
    plain = picture(tab)
    tab.hover("#table tbody tr >> nth=0")
    assert picture(tab) != plain
    tab.locator("canvas").first.hover(position={"x": 200, "y": 89})
    assert tab.inner_text("tr.highlighted th") == "2"
    assert tab.inner_text("#tip .highlighted").split() == ["seed=2", "2"]
    tab.hover("h1")
    assert picture(tab) == plain


@pytest.mark.parametrize("is_log", [False, True])
def test_smoothing_takes_out_noise_without_lagging(shown, sweep, is_log):
    tab = shown([with_loss(sweep[0], [200 - step + 10 * (-1) ** step for step in range(101)])])
    if is_log:
        tab.click("#log")
    tab.fill("#smoothing", "1")
    tab.locator("canvas").first.press("ArrowRight")
    *_, read, _, smoothed = tab.inner_text("#tip").split()
    assert "step 52" in tab.inner_text("#tip") and read == "158"
    assert float(smoothed) == pytest.approx(148, abs=1)


def test_it_works_by_keyboard_alone(shown, sweep):
    tab = shown(sweep)
    tab.locator("thead button").last.focus()
    for key in ("Tab", "ArrowDown", "Space", "End", "Space", "Tab", "Enter"):
        tab.keyboard.press(key)
    assert "lr=0.1 seed=0" in legend(tab) and "lr=3e-3 seed=8" not in legend(tab)
    assert "sweep-1a2b3c_0" in tab.inner_text("#runs")
    tab.keyboard.press("Tab"), tab.keyboard.press("Enter")  # out of the table in one
    assert "--mem 13G" in tab.inner_text("#advice")
    tab.locator("canvas").first.press("+")
    assert points(tab) == 10 * STEPS / 2
    tab.keyboard.press("Escape")
    assert points(tab) == 10 * STEPS


def test_a_narrow_dark_window_keeps_the_ranking_in_sight(shown, sweep):
    tab = shown(sweep)
    light = picture(tab)
    tab.emulate_media(color_scheme="dark")
    tab.wait_for_function("light => document.querySelector('canvas').toDataURL() !== light", arg=light)
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.click("button.name >> nth=0"), tab.locator("canvas").first.hover()
    boxes = [tab.locator(each).bounding_box() for each in ("th[aria-sort=descending]", "#tip", "#runs .card")]
    assert all(0 <= box["x"] <= 360 - box["width"] for box in boxes)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_chart_far_down_is_drawn_when_it_is_reached(shown, sweep, page):  # noqa: F811
    page.set_viewport_size({"width": 400, "height": 500})
    last = shown(sweep).locator("canvas").last
    assert last.get_attribute("data-points") is None
    last.scroll_into_view_if_needed()
    assert last.and_(page.locator("[data-points]")).get_attribute("data-points") == "210"


def test_averaged_curves_keep_their_spikes_and_their_nans(shown, sweep, monkeypatch):
    monkeypatch.setattr(packing, "MAX_POINTS", 1000)
    values = [*[1] * 3000, 50, *[1] * 2999, *[math.nan] * 4000]
    tab = shown([with_loss(report, values) for report in sweep[:5]])
    assert "averaged down to 200 points" in tab.inner_text("#thinned") and points(tab) == 5 * 120
    assert 50 < tab.evaluate("charts[0].high") < 55
    tab.locator("canvas").first.press("End")
    assert tab.inner_text("#tip").count("not a number") == 5


def test_parameters_stay_text_and_a_damaged_address_is_passed_over(shown, tmp_path):
    tab = shown([task_report(tmp_path, at, {"__proto__": f"{at}{MARKUP[:45]}"}, steps=9) for at in range(4)])
    tab.goto(tab.url.partition("#")[0] + '#{"sort":3,"chosen":7,"zoom":{"step":[2,1]},"filter":[]}')
    tab.reload(), tab.click("button.name >> nth=0")
    assert all(MARKUP[:45] in tab.inner_text(part) for part in ("#table", "#legend", "#runs"))
    assert not tab.locator("img").count() and points(tab) == 36


def test_a_card_says_what_the_run_was_made_from(shown, sweep, monkeypatch):
    as_json, provenance = (
        JobInfo.as_json,
        {"commit": "ab" * 20, "branch": MARKUP, "node": "gpu7", "gpu": None},
    )
    monkeypatch.setattr(JobInfo, "as_json", lambda job: as_json(job) | {"provenance": provenance})
    tab = shown(sweep[:1])
    assert tab.locator("#runs dd").all_inner_texts() == [f"abababababab on {MARKUP}", "gpu7"]
    assert tab.is_hidden("#comparison")


def test_a_live_page_does_not_reload_while_it_is_being_used(shown, sweep, page):  # noqa: F811
    page.clock.install(time=0), page.clock.pause_at(1000)
    shown(sweep, refreshes=True).clock.run_for(14_000)
    page.evaluate("window.isFirstLoad = true"), page.press("#filter", "1"), page.clock.run_for(4000)
    assert page.evaluate("window.isFirstLoad")
    with page.expect_event("load"):
        page.clock.run_for(2000)
    assert not page.evaluate("window.isFirstLoad") and page.input_value("#filter") == "1"
