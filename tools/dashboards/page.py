"""What every dashboard has: its variables, its links to the others, and rows of panels."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import DataSourceRef

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
TITLES = {
    "clusters": "All clusters",
    "job": "One job",
    "runs": "Runs compared",
    "nodes": "Node and GPU health",
}
NOT_COUNTERS = 'name!~"step|step_in_epoch|epoch"'
# Besides the data source and the cluster. Several jobs are never handed to the dashboard that shows one.
_CARRIED = {("job", "runs"): ["job"], ("job", "nodes"): ["node"]}
Panels = Sequence[Builder[models.Panel]]
Rows = dict[str, Panels]


def address(name: str, *query: str) -> str:
    return f"/d/provision-{name}?" + "&".join(["${datasource:queryparam}", *query])


def choice(name: str, label: str, selector: str) -> builders.QueryVariable:
    """Of one among the values that the label has in the dashboard's time range."""
    query = f"label_values({selector}, {label})"
    return (
        builders.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATASOURCE)
        .query(query)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def choices(name: str, label: str, selector: str) -> builders.QueryVariable:
    """Of any number, and at first of all. All also matches series that lack the label."""
    everything = models.VariableOption(text="All", value="$__all")
    return choice(name, label, selector).multi(True).include_all(True).all_value(".*").current(everything)


def page(
    name: str, description: str, span: str, variables: list[builders.QueryVariable], rows: Rows
) -> builders.Dashboard:
    source = builders.DatasourceVariable("datasource").label("Data source").type("prometheus")
    known = '{__name__=~"provision_agent_heartbeat_timestamp_seconds|provision_health_status"}'
    dashboard = (
        builders.Dashboard(f"provision: {TITLES[name]}")
        .uid(f"provision-{name}")
        .description(description)
        .tags(["provision"])
        .timezone("browser")
        .time(f"now-{span}", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .variables([source, choices("cluster", "cluster", known), *variables])
        .links([_link(name, other) for other in TITLES if other != name])
    )
    for title, panels in rows.items():
        dashboard.with_row(builders.Row(title))
        for panel in panels:
            dashboard.with_panel(panel)
    for number, each in enumerate(dashboard.build().panels or [], start=1):
        each.id_val = number
    return dashboard


def _link(origin: str, name: str) -> builders.DashboardLink:
    carried = [f"${{{each}:queryparam}}" for each in ("cluster", *_CARRIED.get((origin, name), []))]
    return (
        builders.DashboardLink(TITLES[name])
        .type(models.DashboardLinkType.LINK)
        .icon("dashboard")
        .url(address(name, *carried))
        .keep_time(name != "clusters")  # that one is about the present
    )
