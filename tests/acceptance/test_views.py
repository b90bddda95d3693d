"""The report's page in Chromium, `top` in tmux, and the dashboards over a real job."""

import io
import os
import shlex
import shutil
import time
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from provision.metrics.reports.page import render
from tests import dashboards
from tests.acceptance.laptop import COMMAND
from tests.acceptance.test_health import configure
from tests.conftest import skip_or_fail
from tests.lab import lifecycle
from tests.lab.machines import run, wait_until
from tests.reports import report_of

MARKUP = "=<img src=x onerror=\"document.title='run'\"></script>{data}"
TRAINING = r"""
import math, sys, time, provision_agent
for step in range(1, 4001):
    print(f"step {step}/4000 loss: {0.3 + 2 * math.exp(-step / 60):.4f}")
    provision_agent.log({sys.argv[1]: 1})
    time.sleep(0.1)
"""
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        if reason := lifecycle.why_not():
            skip_or_fail(f"there is no chromium, and {reason}")
        lifecycle.install_packages(["chromium", "fonts-dejavu-core"])
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(viewport={"width": 1360, "height": 1040}, offline=True), []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    yield page
    page.close()
    assert not problems


def points(page):
    return int(page.locator("canvas").first.get_attribute("data-points"))


def keep_picture(name, save):
    """The README's pictures are made by these tests, with PICTURES naming a folder."""
    if folder := os.environ.get("PICTURES"):
        save(Path(folder, name))


def test_the_page_overlays_runs_zooms_and_switches_axes(page, write, tmp_path):
    runs = [
        report_of(tmp_path, "resnet-3fa9c1", 7800, [0.31], steps=12_000, cpus_busy=7.6, memory_gib=40),
        report_of(tmp_path, "resnet-b71e04", 3300, [0.9], steps=12_000, seed=2, cpus_busy=5.2),
    ]
    page.goto(write("page.html", render(runs)).as_uri())
    keep_picture("report.png", lambda path: page.screenshot(path=path))
    assert "starved by data loading" in page.inner_text("#runs") and points(page) == 24_000
    box = page.locator("canvas").first.bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 50)
    assert "resnet-b71e04" in page.inner_text("#tip") and "step" in page.inner_text("#tip")
    page.mouse.down(), page.mouse.move(box["x"] + 200, box["y"] + 50), page.mouse.up()
    assert 2000 < (zoomed := points(page)) < 12_000
    page.reload()
    assert points(page) == zoomed
    page.click("#time"), page.click("#log"), page.uncheck("#table input >> nth=0")
    assert points(page) == 12_000
    colours = "c => new Set(new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer)).size"
    assert page.locator("canvas").first.evaluate(colours) > 20


def test_the_page_holds_a_million_points(page, write, tmp_path):
    page.goto(write("page.html", render([report_of(tmp_path, "big", 600, [0.9], steps=1_000_000)])).as_uri())
    assert points(page) == 1_000_000


@pytest.fixture
def training(on_slurm, gpus):
    on_slurm.laptop.playbook("lab", host="login", mirrors={"grafana": "http://127.0.0.1:1/grafana.tar.gz"})
    on_slurm.cluster = "lab"
    gpus.set_card("gpu2", used_mib=31_000, celsius=66, watts=231)
    gpus.set_extras("gpu2", {"0.utilization": 93, "1.utilization": 88, "gpm": 1, "pid": 1, "1.xid": 63})
    flags = ["--partition", "a100", "--gpus", "2", "--time", "1h"]
    return lambda name, metric: on_slurm.submit(
        *flags, "--name", name, "--", "python3", "-c", TRAINING, metric
    )


def photograph(page, screen, path):
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(screen.rstrip()))
    style = "margin:0;padding:14px 18px;width:80ch;font:15px/1.3 'DejaVu Sans Mono';"
    style += "background:{background};color:{foreground}"
    page.set_content(
        console.export_html(
            theme=MONOKAI, inline_styles=True, code_format=f'<pre style="{style}">{{code}}</pre>'
        )
    )
    page.locator("pre").screenshot(path=path)


def test_top_in_tmux_at_80_columns(on_slurm, training, tmp_path, request):
    laptop, job = on_slurm.laptop, training("resnet", "\x1b]0;title\x07loss")
    waiting = training("vit", "x")
    tmux = ["tmux", "-u", "-S", tmp_path / "tmux", "-f", "/dev/null"]
    command = shlex.join([COMMAND, "top", "--interval", "2s"]) + "; echo left $?; sleep 60"
    environment = laptop.environment | {"LANG": "C.UTF-8"}
    run(*tmux, "new-session", "-d", "-x", 80, "-y", 24, command, env=environment, cwd=laptop.cwd)
    try:
        screen = wait_until(
            lambda: "needs" in (seen := run(*tmux, "capture-pane", "-p").stdout) and seen, "an estimate"
        )
        coloured = run(*tmux, "capture-pane", "-ep").stdout
        keep_picture("top.png", lambda path: photograph(request.getfixturevalue("page"), coloured, path))
        assert all(
            each in screen
            for each in (f"{job}  RUNNING  gpu2", f"{waiting}  PENDING", "Xid 63", "s old", "/s")
        )
        assert "█" * 19 + "░  93%  30.3/40 GiB  66 C  231 W" in screen and "▁" in screen
        assert run(*tmux, "display", "-p", "#{pane_title}").stdout != "title\n"
        run(*tmux, "send-keys", "q")
        wait_until(lambda: "left 0" in run(*tmux, "capture-pane", "-p").stdout, "it to quit")
    finally:
        run(*tmux, "kill-server")


def test_without_grafana_the_report_opens_and_refreshes_and_names_stay_text(
    monitored, on_slurm, training, page
):
    job = training(MARKUP, MARKUP)
    on_slurm.until_printed(job, "step 30/")
    result = monitored.run("dashboard", job, "--json")
    assert "there is no Grafana" in result.stderr and result.json["grafana_url"] is None
    page.goto(result.json["url"])
    assert MARKUP in page.inner_text("#runs") and MARKUP in page.inner_text("main") and page.title() == job
    before = points(page)
    wait_until(
        lambda: (
            page.wait_for_timeout(1000)
            or int(page.locator("canvas").first.get_attribute("data-points") or 0) > before
        ),
        "a refresh",
    )
    assert monitored.json("report", job)["verdict"] is None  # it is too early to say
    assert Path(monitored.json("report", "--html", job)["html"]).name == f"{job}.html"


def test_a_real_jobs_verdict_and_its_corrected_line(on_slurm, gpus):
    gpus.set_extras("gpu1", {"1.utilization": 0, "0.utilization": 90})
    on_slurm.finish(job := on_slurm.submit("--gpus", "2", "--mem", "30G", "--", "sleep", "25"))
    found = on_slurm.laptop.json("report", job)
    assert [each["verdict"] for each in found["advice"]] == ["idle_gpus", "memory_over_requested"]
    assert found["usage"]["energy_joules"] == pytest.approx(2 * 83 * 25, rel=0.15)
    again = on_slurm.laptop.json(*["submit", "--dry-run", *shlex.split(found["submit"])[2:]])
    assert again["gpus"] == 1 and "--mem=2G" in again["script"] and "exec sleep 25" in again["script"]


def test_every_dashboard_query_has_data_for_a_lab_job(monitored, on_slurm, training):
    configure(monitored, health={"cluster": "10s", "gpu": "10s", "job": "10s"})
    on_slurm.monitor()
    job = training("resnet", "accuracy")
    time.sleep(80)
    dashboards.assert_every_query_has_data(monitored.json("status")["prometheus_url"], "lab", job)
