"""From the builders to the JSON that is committed."""

import json
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from tools.dashboards import clusters, job, nodes, runs

FOLDER = Path(__file__).parents[2] / "grafana" / "dashboards"


def files() -> dict[str, str]:
    built = {"clusters": clusters.build(), "job": job.build(), "runs": runs.build(), "nodes": nodes.build()}
    encoded = {name: as_json(dashboard) for name, dashboard in built.items()}
    return {
        f"{name}.json": json.dumps(each, indent=2, sort_keys=True) + "\n" for name, each in encoded.items()
    }


def as_json(dashboard: object) -> Any:
    """Without the defaults of the SDK's that do harm, or that Grafana's own schema does not have."""
    plain = json.loads(JSONEncoder().encode(dashboard))
    for link in plain["links"]:
        del link["placement"]  # which would put it inside a menu; with none it shows above the panels
    for variable in plain["templating"]["list"]:
        for key in ("auto", "auto_count", "auto_min"):  # an interval variable's
            del variable[key]
    for table in (panel for panel in plain["panels"] if panel["type"] == "table"):
        table["options"].pop("footer", None)
        table["fieldConfig"]["defaults"]["custom"].setdefault("cellOptions", {"type": "auto"})
    return plain
