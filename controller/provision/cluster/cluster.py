"""An open cluster: the login, the facts read through it, and the means to run jobs there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from provision.cluster.facts.site import Site, parse_site, read_site
from provision.config.schema import Repository
from provision.config.settings import Settings
from provision.core.errors import TemporaryError, UsageError, suggest
from provision.core.fingerprint import fingerprint
from provision.core.jobs import NodePool
from provision.core.layout import Layout
from provision.core.safe_text import slug
from provision.core.sources import Sources
from provision.core.threads import alongside, in_background
from provision.core.ui import UI
from provision.core.units import expand_nodes
from provision.jobs.setup import SetupJobs, setup_query
from provision.jobs.tracker import Tracker
from provision.projects.registry import Registry, registry_query
from provision.schedulers.base import Scheduler, SchedulerContext
from provision.schedulers.registry import detect_scheduler, facts_script, schedulers, without_queue
from provision.ssh import early_shell
from provision.ssh.connector import Connector, OwnLogins, site_hints
from provision.ssh.remote import Remote


@dataclass
class Cluster:
    settings: Settings
    connector: Connector
    remote: Remote
    site: Site
    ui: UI
    scheduler: Scheduler
    setup_jobs: SetupJobs
    scheduler_error: TemporaryError | None = None  # then `scheduler` starts jobs on the login node
    node: str | None = None  # the bare node that it is seen from, if not from its host
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # a job's, which may open a registry

    @property
    def tracker(self) -> Tracker:
        return Tracker(self.connector, self.remote, self.ui)

    @property
    def layout(self) -> Layout:
        return self.site.layout

    @property
    def sources(self) -> Sources:
        sources = self.settings.sources
        return replace(sources, pypi=sources.pypi or self.site.pip_index)

    @property
    def setup(self) -> str:
        return self.settings.setup_lines

    @property
    def installer(self) -> Scheduler:
        """Where installs run: on the login node, unless the site forbids that."""
        return (
            self.scheduler
            if self.settings.playbook.env.install_on == "job"
            else self.without_queue().scheduler
        )

    @property
    def projects(self) -> Registry:
        return Registry(self.settings, self.site.projects)

    def claim_project(self) -> str:
        """Returns its name here."""
        name = self.projects.claim(self.remote, self.layout, self.ui)
        if self.settings.project_name and not self.node:  # for the daemon, which has no project
            self.connector.settings = replace(self.connector.settings, project_name=name)
        return name

    @property
    def env_name(self) -> str:
        env = self.settings.playbook.env
        if env.container:  # apart from the project's own, which stays as it is
            return f"{slug(env.container.partition('@')[0].rpartition('/')[2])[:40]}-{fingerprint(env.container)[:6]}"
        return env.name or self.default_env_name

    @property
    def default_env_name(self) -> str:
        """Without a project, each partition has its own environment: their GPUs may need different builds."""
        if self.settings.project_name:
            return self.projects.name if self.settings.place else self.settings.project_name
        return slug(self.scheduler.partition or "default")

    def on_node(self, node: str) -> "Cluster":
        """The cluster as one of its bare nodes sees it, which need not share a home with the host."""
        if node not in (nodes := expand_nodes(self.settings.playbook.nodes)):
            hint = suggest(node, nodes) if nodes else "here --node is for a playbook that lists `nodes`"
            raise UsageError(f"there is no node '{node}' in {self.settings.name}", hint)
        settings = self.settings.changed(nodes=[], scheduler="ssh")
        return replace(
            read_cluster(settings, self.connector, self.connector.to_node(node), self.ui), node=node
        )

    def in_partition(self, partition: str) -> "Cluster":
        return replace(self, scheduler=self.scheduler.in_partition(partition))

    def in_pools(self, pools: Sequence[NodePool]) -> "Cluster":
        return replace(self, scheduler=self.scheduler.in_pools(pools))

    def without_queue(self) -> "Cluster":
        """For what runs on the login node itself."""
        settings = self.settings.changed(scheduler="ssh", nodes=[])
        return replace(
            self,
            settings=settings,
            scheduler=without_queue(replace(self.scheduler.context, settings=settings)),
        )

    def with_env(self, name: str, container: str | None = None) -> "Cluster":
        env = self.settings.playbook.env.changed(name=name, container=container)
        return replace(self, settings=self.settings.changed(env=env))


def repo_folder(repo: Repository, root: str) -> str:
    return repo.path or f"{root}/repos/{slug(repo.url.rstrip('/').rpartition('/')[2].removesuffix('.git'))}"


@contextmanager
def open_cluster(
    settings: Settings,
    ui: UI,
    read_only: bool = False,
    node: str | None = None,
    logins: OwnLogins | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> Iterator[Cluster]:
    """With `read_only`, nothing is kept on the laptop either, and no daemon is started.

    `meanwhile` is this thread's work while the site's facts are read. If the login is a new one, it comes first, so
    that a typo which it finds costs nobody a second factor.
    """
    if not early_shell.start(settings.reference) and meanwhile:
        meanwhile()
        meanwhile = None
    in_background(schedulers)  # no sooner: two threads that import one package can deadlock
    with site_hints(settings), Connector(settings, ui, read_only, logins) as connector:
        with ui.step(f"Connecting to {settings.name}"):
            remote = connector.to_login_node(starts_shell=True)
        cluster = read_cluster(connector.settings, connector, remote, ui, meanwhile=meanwhile)
        yield cluster.on_node(node) if node else cluster


def read_cluster(
    settings: Settings,
    connector: Connector,
    remote: Remote,
    ui: UI,
    needs_scheduler: bool = True,
    meanwhile: Callable[[], object] | None = None,
) -> Cluster:
    remote.setup = settings.setup_lines
    with ui.step("Reading the site's facts"):
        repos = [repo_folder(repo, settings.root) for repo in settings.playbook.env.repos]
        queries = [facts_script(settings), setup_query(), registry_query(settings, '"$root"')]
        site = parse_site(
            facts := alongside(partial(read_site, remote, settings.root, repos, queries), meanwhile)
        )
        ui.tell("passed", f"shell {remote.name}")
        if site.is_exposed:
            danger = f"others can write in {site.layout.root}, and so change what your jobs run"
            ui.tell("warning", f"{danger}: set `root` to a folder of your own")
        excluded = {node: each.reason for node, each in site.excluded.items()}
        context = SchedulerContext(
            settings, connector, remote, ui, site.layout, site.user, site.home, excluded
        )
        setup_jobs = SetupJobs(Tracker(connector, remote, ui, site.layout.root), facts)
        try:
            return Cluster(
                settings, connector, remote, site, ui, detect_scheduler(context, facts), setup_jobs
            )
        except TemporaryError as error:
            if needs_scheduler:
                raise
            return Cluster(settings, connector, remote, site, ui, without_queue(context), setup_jobs, error)
