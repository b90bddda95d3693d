"""Putting on the watch list what a release that had no such list was watching, or should have been."""

import logging
import time
from dataclasses import asdict

from provision.config.settings import load_settings
from provision.core import cluster_state, daemon_files, records
from provision.core.errors import ProvisionError
from provision.core.records import Record
from provision.daemon.watches import settings_of
from provision.health.journal import Journal
from provision.metrics import watchlist
from provision.metrics.cache import SpoolCache
from provision.metrics.servers import prometheus
from provision.ssh.route import ends_here, route_to

log = logging.getLogger(__name__)


def import_saved_watches() -> None:
    """Its daemon kept them with its logins, until `daemon stop`."""
    saved = records.load(daemon_files.logins_file())
    for watch in (each for each in saved.get("watches", {}).values() if "playbook" in each):
        logins, ssh_config = saved["logins"], cluster_state.remembered_ssh_config(watch["reference"])
        routes = {node: logins[key]["route"] for node, key in watch["route_keys"].items() if key in logins}
        new = watchlist.new_record(settings_of(watch | {"ssh_config": ssh_config}), time.time())
        _add(new, routes=routes, is_kept=True, starts_prometheus=prometheus.data_folder().exists())


def import_submitted_jobs() -> None:
    """All that its `daemon stop` left is each cluster's list of jobs, which does not say who wanted watching."""
    for cluster in cluster_state.known_clusters():
        jobs = cluster_state.jobs_before_watchlist(cluster)
        if jobs is not None and "name" in cluster and not watchlist.read(cluster["name"]):
            try:
                _import_cluster(cluster, jobs)
            except ProvisionError as error:
                log.warning("%s cannot be watched again: %s", cluster["name"], error.cause)


def _import_cluster(cluster: Record, jobs: list[str]) -> None:
    journal = Journal(cluster["name"])
    caches = [each for each in SpoolCache.every() if each.cluster == cluster["name"]]
    unread = {stream.job for cache in caches for stream in cache.open_streams()}
    finished = {*journal.read()["jobs_told"]} - unread - {task.rpartition("_")[0] for task in unread}
    pending = [job for job in jobs if job not in finished]
    had_standing_agent = "" in unread and journal.path.exists()
    if not (pending or had_standing_agent):
        return
    settings = load_settings(cluster["reference"], workdir=daemon_files.folder())
    routes: Record = {}
    if cluster["route"]:
        route = route_to(settings.playbook, settings.ssh_config)
        # Flags such as --user were not kept, and a login under the wrong name could get this address banned.
        routes[""] = asdict(route) if route.key == cluster["route"] else None
    elif not settings.is_local:  # this machine is the login node, or the playbook has changed
        routes = {} if ends_here(route_to(settings.playbook, settings.ssh_config)) else {"": None}
    new = watchlist.new_record(settings, cluster.get("submitted_at", time.time()))
    unconfirmed = [] if had_standing_agent else pending
    _add(
        new, routes=routes, active_at=cluster["used_at"], starts_prometheus=True, unconfirmed_jobs=unconfirmed
    )


def _add(new: Record, **news: object) -> None:
    with watchlist.changing(new["name"]) as record:
        if not record:
            record |= new | news | {"has_work": True}
