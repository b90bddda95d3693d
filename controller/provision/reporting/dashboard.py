"""`provision dashboard`: Grafana, or where that cannot be had, the report's page."""

from dataclasses import dataclass

from provision import daemon_client
from provision.config.settings import Settings
from provision.dialogue import Dialogue
from provision.errors import ProvisionError
from provision.jobs.tracker import Tracker
from provision.jobs.user_job import UserJob
from provision.monitoring import grafana, prometheus
from provision.monitoring.copies import Copy
from provision.monitoring.destinations import own_prometheus
from provision.monitoring.exporting import recorded
from provision.monitoring.sending import send
from provision.monitoring.watching import watch_with_daemon
from provision.reporting.page import write_live_page
from provision.reporting.report import MAX_RUNS, Report, runs_of
from provision.sources import Sources


@dataclass(frozen=True)
class Shown:
    url: str
    grafana_url: str | None
    prometheus_url: str | None
    why_not_grafana: str | None = None


def reports_of(tracker: Tracker, job: UserJob) -> list[Report]:
    if len(job.tasks) > MAX_RUNS:
        tracker.dialogue.tell(
            "warning", f"only the first {MAX_RUNS} tasks of {job.id} are shown; name others as {job.id}_N"
        )
    with tracker.dialogue.step(f"Reading the metrics of {job.id}"):
        units = recorded(tracker, runs := runs_of(job))
        return [Report.of(tracker.name, run, units[run.id]) for run in runs]


def show_job(tracker: Tracker, job: UserJob, whole_cluster: bool = False) -> Shown:
    dialogue, first = tracker.dialogue, runs_of(job)[0]
    is_watched = watch_with_daemon(tracker.connector, dialogue)
    try:
        url = start_grafana(tracker.connector.settings, dialogue)
    except ProvisionError as error:
        dialogue.tell(
            "warning", f"there is no Grafana, so this is the report instead: {error.cause}; {error.hint}"
        )
        page = write_live_page(reports_of(tracker, job), job.id, refreshes=is_watched and not job.is_over)
        return Shown(page.as_uri(), None, prometheus.url(), error.cause)
    with dialogue.step(f"Sending the metrics of {job.id}"):
        recorded(tracker, runs_of(job))
        send(Copy(tracker.name, job.layout.root), own_prometheus(str(prometheus.url())), budget_s=20)
    start = first.record["created"] if first.restarts else first.began
    end = first.ended if first.is_over else None
    link = (
        grafana.link(url, None, None, None, None)
        if whole_cluster
        else grafana.link(url, tracker.name, first.id, start, end)
    )
    return Shown(link, url, prometheus.url())


def show_clusters(settings: Settings | None, dialogue: Dialogue) -> Shown:
    """For when there is no job to make a report of."""
    try:
        url = start_grafana(settings, dialogue)
    except ProvisionError as error:
        raise ProvisionError(
            f"there is no Grafana, and no job to report on instead: {error.cause}", error.hint
        ) from error
    return Shown(grafana.link(url, None, None, None, None), url, prometheus.url())


def start_grafana(settings: Settings | None, dialogue: Dialogue) -> str:
    sources = settings.sources if settings else Sources()
    daemon_client.start_with_prometheus(dialogue, wants_prometheus=True, release_folder=sources.prometheus)
    if not (url := prometheus.url()):
        raise ProvisionError("it needs Prometheus, which could not be had", "see the warning above")
    with dialogue.step("Starting Grafana"):
        return grafana.ensure(url, sources.grafana, dialogue)
