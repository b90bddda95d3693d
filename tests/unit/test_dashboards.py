import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from jsonschema import Draft7Validator
from jsonschema.exceptions import best_match

from provision.core.home import shipped_folder
from provision.metrics.servers import grafana
from provision_agent.catalogue import METRICS
from tests.conftest import skip_or_fail
from tests.dashboards import dashboards, panels

each_dashboard = pytest.mark.parametrize("dashboard", dashboards().values(), ids=dashboards())
with_the_sdk = pytest.mark.skipif(sys.version_info < (3, 11), reason="Grafana's SDK needs Python 3.11")
pytestmark = pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # which older Grafanas cannot read


@with_the_sdk
def test_the_committed_json_is_what_the_builder_gives():
    from tools.dashboards.building import FOLDER, files

    committed = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert committed == files(), "run: python -m tools.dashboards"
    assert len(committed) == 4


@with_the_sdk
@each_dashboard
def test_the_sdks_models_lose_nothing_of_it(dashboard):
    from grafana_foundation_sdk.cog.plugins import register_default_plugins
    from grafana_foundation_sdk.models.dashboard import Dashboard

    from tools.dashboards.building import as_json

    register_default_plugins()
    assert as_json(Dashboard.from_json(dashboard)) == dashboard


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    """Grafana publishes them on npm, as TypeScript's types."""
    if not shutil.which("npm"):
        _install_npm()
    folder = tmp_path_factory.mktemp("grafana") / "schemas"
    shutil.copytree(Path(__file__).parents[1] / "grafana_schemas", folder)
    install = [
        shutil.which("npm"),
        "install",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--prefer-offline",
    ]
    subprocess.run(install, cwd=folder, check=True, timeout=600)
    return json.loads(subprocess.check_output(["node", "generate.js"], cwd=folder, timeout=600))


def _install_npm():
    if not shutil.which("apt-get") or os.geteuid():
        skip_or_fail("Grafana's schemas need npm, which the tests install only as root on Debian")
    from tests.lab.lifecycle import install_packages

    install_packages(["npm"])


def schema_errors(schemas, dashboard):
    parts = [("dashboard_json", dashboard)]
    for panel in panels(dashboard):
        parts += [(f"{panel['type']}_options", panel.get("options", {}))]
        parts += [("prometheus_query", target) for target in panel["targets"]]
        if custom := panel.get("fieldConfig", {}).get("defaults", {}).get("custom"):
            parts += [(f"{panel['type']}_custom", custom)]
    parts += [("unit", each) for each in re.findall(r'"unit"(?:, "value")?: "(\w+)"', json.dumps(dashboard))]
    errors = ((name, best_match(Draft7Validator(schemas[name]).iter_errors(part))) for name, part in parts)
    return {f"{name} {error.json_path}: {error.message[-200:]}" for name, error in errors if error}


@pytest.mark.xdist_group("schemas")
@each_dashboard
def test_it_fits_grafanas_published_schemas(schemas, dashboard):
    assert not schema_errors(schemas, dashboard)


@pytest.mark.xdist_group("schemas")
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"keepTime"', '"keepsTime"'),
        ('"gridPos"', '"gridPosition"'),
        ('"legendFormat"', '"legend"'),
        ('"displayMode": "list"', '"displayMode": "lists"'),
        ('"lineWidth"', '"width"'),
        ('"percentunit"', '"ratio"'),
    ],
)
def test_the_schemas_find_a_mistake_in_any_part(schemas, right, wrong):
    assert schema_errors(schemas, json.loads(json.dumps(dashboards()["job"]).replace(right, wrong)))


@each_dashboard
def test_links_are_not_put_away_in_a_menu(dashboard):
    assert dashboard["links"] and "inControlsMenu" not in json.dumps(dashboard)


@each_dashboard
def test_panels_are_described_importable_and_do_not_overlap(dashboard):
    for panel in panels(dashboard):
        assert panel["description"].endswith(".")
        assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}
        assert panel["type"] == "table" or panel["fieldConfig"]["defaults"]["unit"]
    cells = [
        cell
        for box in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in itertools.product(
            range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"])
        )
    ]
    assert len(cells) == len(set(cells)) and max(cells)[0] == 23
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])


@each_dashboard
def test_links_reach_the_other_three_and_set_only_variables_that_exist(dashboard):
    variables = {
        each["uid"]: {v["name"] for v in each["templating"]["list"]} for each in dashboards().values()
    }
    assert {urlsplit(each["url"]).path[3:] for each in dashboard["links"]} == set(variables) - {
        dashboard["uid"]
    }
    for uid, query in re.findall(r'"/d/([\w-]+)\?([^"]*)"', json.dumps(dashboard)):
        carried = set(re.findall(r"\$\{(\w+):queryparam\}", query))
        assert carried <= variables[dashboard["uid"]]
        assert carried | set(re.findall(r"var-(\w+)=", query)) <= variables[uid]


def test_dashboards_and_alerts_name_only_metrics_that_exist():
    text = json.dumps(dashboards()) + (shipped_folder("grafana") / "alerts.yaml").read_text()
    named = set(re.findall(r"provision_(\w+)\b(?!/)", text))
    assert len(named) > 40 and named <= set(METRICS)


@pytest.mark.parametrize(
    ("arguments", "name", "query"),
    [
        (("a&b", "j 1", 100.5, 900.2), "job", {"from": "100500", "to": "900200"}),
        (("a&b", "j 1", 100, 101), "job", {"from": "100000", "to": "160000"}),
        (("a&b", "j 1", 100, None), "job", {"from": "100000", "to": "now", "refresh": "10s"}),
        ((None, None, None, None), "clusters", {"refresh": "10s"}),
    ],
)
def test_a_link_opens_the_jobs_span(arguments, name, query):
    address = urlsplit(grafana.link("http://127.0.0.1:1", *arguments))
    variables = {"var-cluster": "a&b", "var-job": "j 1"} if name == "job" else {}
    assert address.path == f"/d/{dashboards()[name]['uid']}"
    assert {key: value for key, (value,) in parse_qs(address.query).items()} == variables | query


def test_asking_whether_grafana_runs_loads_no_http_library():
    code = "import sys; from provision.metrics.servers import grafana; print(grafana.url(), 'requests' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "None False\n"
