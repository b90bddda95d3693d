"""`provision dashboard`: Grafana, or where that cannot be had, the report's page."""

from provision.config.settings import Settings
from provision.core.errors import ProvisionError
from provision.core.frozen import frozen
from provision.core.sources import Sources
from provision.core.ui import UI
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics.cache import SpoolCache
from provision.metrics.destinations import own_prometheus
from provision.metrics.exporting import recorded
from provision.metrics.reports.page import write_live_page
from provision.metrics.reports.report import Report, runs_of
from provision.metrics.run_names import note_parameters
from provision.metrics.sending import send
from provision.metrics.servers import grafana, prometheus
from provision.metrics.watching import watch_with_daemon
from provision.ssh import daemon_client


@frozen
class DashboardLinks:
    url: str
    grafana_url: str | None
    prometheus_url: str | None
    why_not_grafana: str | None = None


def reports_of(tracker: Tracker, job: JobInfo) -> list[Report]:
    with tracker.ui.step(f"Reading the metrics of {job.id}"):
        streams = recorded(tracker, runs := runs_of(job))
        return [Report.of(tracker.name, run, streams[run.id]) for run in runs]


def show_job(tracker: Tracker, job: JobInfo, whole_cluster: bool = False) -> DashboardLinks:
    ui, first = tracker.ui, next((run for run in runs_of(job) if run.began), job)
    is_watched = watch_with_daemon(tracker.connector, ui)
    try:
        url = start_grafana(tracker.connector.settings, ui)
    except ProvisionError as error:
        ui.tell("warning", f"there is no Grafana, so this is the report instead: {error.cause}; {error.hint}")
        page = write_live_page(reports_of(tracker, job), job.id, refreshes=is_watched and not job.is_over)
        return DashboardLinks(page.as_uri(), None, prometheus.url(), error.cause)
    with ui.step(f"Sending the metrics of {job.id}"):
        note_parameters(tracker.name, [job])
        recorded(tracker, runs_of(job))
        send(SpoolCache(tracker.name, job.layout.root), own_prometheus(str(prometheus.url())), budget_s=20)
    start = first.record["created"] if first.restarts else first.began
    end = first.ended if first.is_over else None
    link = grafana.link(url) if whole_cluster else grafana.link(url, tracker.name, first.id, start, end)
    return DashboardLinks(link, url, prometheus.url())


def show_clusters(settings: Settings | None, ui: UI) -> DashboardLinks:
    """For when there is no job to make a report of."""
    try:
        url = start_grafana(settings, ui)
    except ProvisionError as error:
        cause = f"there is no Grafana, and no job to report on instead: {error.cause}"
        raise ProvisionError(cause, error.hint) from error
    return DashboardLinks(grafana.link(url), url, prometheus.url())


def start_grafana(settings: Settings | None, ui: UI) -> str:
    sources = settings.sources if settings else Sources()
    daemon_client.start_with_prometheus(ui, wants_prometheus=True, release_folder=sources.prometheus)
    if not (url := prometheus.url()):
        raise ProvisionError("it needs Prometheus, which could not be had", "see the warning above")
    with ui.step("Starting Grafana"):
        return grafana.ensure(url, sources.grafana, ui)
