"""Whether a Grafana that says it is healthy can show anything: it says so even without its Prometheus plugin."""

from contextlib import suppress

import requests

from provision.core.threads import poll

PATIENCE_S = 60.0  # plugins and dashboards load after the port opens
DATASOURCE_UID = "provision"
_ANSWER = 42
_QUERY = {
    "from": "now-1m",
    "to": "now",
    "queries": [
        {"refId": "A", "datasource": {"uid": DATASOURCE_UID}, "expr": f"vector({_ANSWER})", "instant": True}
    ],
}


def problem(url: str, dashboard_uid: str, patience_s: float) -> str | None:
    """It asks as the browser will, with no login."""
    with requests.Session() as session:
        session.trust_env = False  # a proxy has no business on loopback
        return poll(lambda: _problem(session, url, dashboard_uid), lambda found: not found, patience_s, 0.5)


def _problem(session: requests.Session, url: str, dashboard_uid: str) -> str | None:
    try:
        response = session.post(f"{url}/api/ds/query", json=_QUERY, timeout=30)
        if _value(response) != _ANSWER:
            return f"it cannot query Prometheus: {' '.join(response.text.split())[:200]}"
        response = session.get(f"{url}/api/dashboards/uid/{dashboard_uid}", timeout=30)
    except requests.RequestException as error:
        return f"it does not answer: {type(error).__name__}"
    return None if response.ok else f"it does not show the dashboards: HTTP {response.status_code}"


def _value(response: requests.Response) -> object:
    with suppress(ValueError, LookupError, TypeError):
        return response.json()["results"]["A"]["frames"][0]["data"]["values"][1][0]
    return None
