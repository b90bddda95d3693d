"""Runs the dashboards' queries against a real Prometheus, filling in the variables as Grafana would."""

import json
import math
import re
import time

import requests

from provision.core.home import shipped_folder

RANGE_S = 900


def dashboards():
    folder = shipped_folder("grafana") / "dashboards"
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def filled(expression, values, step_s=5):
    values = values | {
        "__range": f"{RANGE_S}s",
        "__interval": f"{step_s}s",
        "__rate_interval": f"{4 * step_s}s",
    }
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], expression)


def ask(url, path, **parameters):
    answer = requests.get(f"{url}/api/v1/{path}", parameters, timeout=30).json()
    assert answer["status"] == "success", (parameters, answer)
    return answer["data"]


def variable_values(url, dashboard, chosen, now):
    """Each variable must offer what is chosen. Those that are not chosen stay as the dashboard opens."""
    values = {}
    for variable in (each for each in dashboard["templating"]["list"] if each["type"] == "query"):
        name = variable["name"]
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        match = {"match[]": filled(selector, values)}
        offered = ask(url, f"label/{label}/values", start=now - RANGE_S, end=now, **match)
        opening = variable.get("current", {}).get("value")
        value = chosen.get(name) or (opening if opening in offered else next(iter(offered), None))
        assert value in offered, f"{dashboard['title']}: ${name} offers {offered}, and not {value}"
        if variable.get("includeAll"):
            is_all = name not in chosen and name not in {each.get("repeat") for each in panels(dashboard)}
            value = variable["allValue"] if is_all else re.escape(value).replace("\\", "\\\\")
        values[name] = value
    return values


def answer(url, target, values, now):
    """The numbers of each series, with its labels."""
    step_s = int(target.get("interval", "5s").removesuffix("s"))
    expression = filled(target["expr"], values, step_s)
    if target.get("instant"):
        found = ask(url, "query", query=expression, time=now)["result"]
        return [(each["metric"], [float(each["value"][1])]) for each in found]
    found = ask(url, "query_range", query=expression, start=now - RANGE_S, end=now, step=step_s)["result"]
    return [(each["metric"], [float(value) for _, value in each["values"]]) for each in found]


def answers(url, cluster, job):
    """By dashboard, panel and query. The job must have run within RANGE_S, and may have ended."""
    now, found = time.time(), {}
    heartbeat = f'provision_agent_heartbeat_timestamp_seconds{{cluster="{cluster}", job_id="{job}"}}'
    heard = ask(url, "query", query=f"max(last_over_time({heartbeat}[{RANGE_S}s]))")["result"]
    assert heard, f"Prometheus has nothing of {job} on {cluster}"
    for name, dashboard in dashboards().items():
        values = variable_values(url, dashboard, {"cluster": cluster, "job": job}, now)
        for panel in panels(dashboard):
            for target in panel["targets"]:
                series = answer(url, target, values, now)
                if not series and name == "clusters":  # it alone is about what runs now
                    series = answer(url, target, values, float(heard[0]["value"][1]))
                found[name, panel["title"], target["refId"]] = series
    return found


def assert_every_query_has_data(prometheus_url, cluster, job):
    """Returns what `answers` does."""
    found = answers(prometheus_url, cluster, job)
    empty = [
        key
        for key, series in found.items()
        if not any(math.isfinite(number) for _, numbers in series for number in numbers)
    ]
    assert not empty, f"these give no data: {empty}"
    return found
