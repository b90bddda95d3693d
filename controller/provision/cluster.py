"""An open cluster: the login, the facts read through it, and the means to run jobs there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from provision.config.node_lists import expand_nodes
from provision.config.schema import Repository
from provision.config.settings import Settings, slug
from provision.connector import Connector
from provision.daemon_client import LentRemote
from provision.dialogue import Dialogue
from provision.errors import BadInput, NotYet, ProvisionError, suggest
from provision.facts.site import Site, read_site
from provision.layout import Layout
from provision.projects.registry import Registry, registry_query
from provision.remote.base import Remote
from provision.remote.script import quote
from provision.schedulers.base import Scheduler
from provision.schedulers.board import JobBoard
from provision.schedulers.direct import Direct
from provision.schedulers.site_policy import SitePolicy
from provision.schedulers.slurm import Slurm
from provision.sources import Sources


@dataclass
class Cluster:
    settings: Settings
    connector: Connector
    remote: Remote
    site: Site
    dialogue: Dialogue
    node: str | None = None  # the bare node that it is seen from, if not from its host
    partition: str | None = None  # a job's, in place of the usual one
    jobs: JobBoard = field(init=False)
    scheduler: Scheduler = field(init=False)

    def __post_init__(self) -> None:
        self.jobs = JobBoard(self.remote, self.layout, self.site.tickets, self.dialogue)
        self.scheduler = self._find_scheduler()

    @property
    def layout(self) -> Layout:
        return self.site.layout

    @property
    def sources(self) -> Sources:
        sources = self.settings.sources
        return replace(sources, pypi=sources.pypi or self.site.pip_index)

    @property
    def setup(self) -> str:
        return setup_lines(self.settings)

    @property
    def installer(self) -> Scheduler:
        """Where installs run: on the login node, unless the site forbids that."""
        return self.scheduler if self.settings.playbook.env.install_on == "job" else Direct(self.remote)

    @property
    def projects(self) -> Registry:
        return Registry(self.settings, self.site.projects)

    def claim_project(self) -> str:
        """Returns its name here."""
        name = self.projects.claim(self.remote, self.layout, self.dialogue)
        if self.settings.project_name and not self.node:  # for the daemon, which stands in no project
            self.connector.settings = replace(self.connector.settings, project_name=name)
        return name

    @property
    def env_name(self) -> str:
        return self.settings.playbook.env.name or self.default_env_name

    @property
    def default_env_name(self) -> str:
        """Without a project, each partition has its own environment: their GPUs may need different builds."""
        if self.settings.project_name:
            return self.projects.name if self.settings.place else self.settings.project_name
        return slug(self.scheduler.partition) if isinstance(self.scheduler, Slurm) else "default"

    def node_remote(self, node: str) -> Remote:
        return self.connector.to_node(node)

    def on_node(self, node: str) -> "Cluster":
        """The cluster as one of its bare nodes sees it, which need not share a home with the host."""
        if node not in (nodes := expand_nodes(self.settings.playbook.nodes)):
            hint = suggest(node, nodes) if nodes else "here --node is for a playbook that lists `nodes`"
            raise BadInput(f"there is no node '{node}' in {self.settings.name}", hint)
        settings = self.settings.changed(nodes=[], scheduler="ssh")
        return replace(
            read_cluster(settings, self.connector, self.node_remote(node), self.dialogue), node=node
        )

    def in_partition(self, partition: str) -> "Cluster":
        return replace(self, partition=partition)

    def with_env(self, name: str) -> "Cluster":
        env = self.settings.playbook.env.model_copy(update={"name": name})
        return replace(self, settings=self.settings.changed(env=env))

    def _find_scheduler(self) -> Scheduler:
        playbook, site = self.settings.playbook, self.site
        if playbook.scheduler in (None, "slurm"):
            if site.partitions:
                policy = SitePolicy(
                    self.remote, playbook.slurm, self.dialogue, self.layout.slurm_rules, site.slurm_rules
                )
                return Slurm(self.remote, playbook.slurm, site.partitions, policy, self.partition)
            if site.slurm_error:
                hint = "run this again later; where Slurm is not to be used, set `scheduler: ssh`"
                raise NotYet(f"Slurm does not answer: {site.slurm_error}", hint, "scheduler")
            if playbook.scheduler or playbook.slurm.partition:
                hint = "check that `host` is the login node, or load Slurm's module in env.modules"
                raise BadInput(f"there is no Slurm on {site.login.name}", hint, "scheduler")
        return Direct(self.remote, self.node_remote if playbook.nodes else None)


def setup_lines(settings: Settings) -> str:
    env = settings.playbook.env
    return "\n".join([*(f"module load {quote(module)}" for module in env.modules), *env.setup])


def repo_folder(repo: Repository, root: str) -> str:
    return repo.path or f"{root}/repos/{slug(repo.url.rstrip('/').rpartition('/')[2].removesuffix('.git'))}"


@contextmanager
def open_cluster(
    settings: Settings, dialogue: Dialogue, read_only: bool = False, node: str | None = None
) -> Iterator[Cluster]:
    """With `read_only`, nothing is kept on the laptop either, and no daemon is started."""
    with site_hints(settings), Connector(settings, dialogue, read_only) as connector:
        with dialogue.step(f"Connecting to {settings.name}"):
            remote = connector.to_login_node()
        cluster = read_cluster(connector.settings, connector, remote, dialogue)
        yield cluster.on_node(node) if node else cluster


def read_cluster(
    settings: Settings, connector: Connector, remote: Remote, dialogue: Dialogue, needs_slurm: bool = True
) -> Cluster:
    remote.setup = setup_lines(settings)
    with dialogue.step("Reading the site's facts"):
        ask_slurm = settings.playbook.scheduler in (None, "slurm")
        repos = [repo_folder(repo, settings.root) for repo in settings.playbook.env.repos]
        site = read_site(
            remote, settings.root, remote.setup, ask_slurm, repos, registry_query(settings, '"$root"')
        )
        dialogue.tell("passed", f"shell {remote.name}")
        if site.is_exposed:
            danger = f"others can write in {site.layout.root}, and so change what your jobs run"
            dialogue.tell("warning", f"{danger}: set `root` to a folder of your own")
        if site.slurm_error and not needs_slurm:
            settings = settings.changed(scheduler="ssh")
        return Cluster(settings, connector, remote, site, dialogue)


def log_in(settings: Settings, dialogue: Dialogue) -> bool:
    """Returns whether the login outlives this command."""
    with site_hints(settings), Connector(settings, dialogue, read_only=False) as connector:
        return isinstance(connector.to_login_node(), LentRemote)


@contextmanager
def site_hints(settings: Settings) -> Iterator[None]:
    """Add what the playbook knows about a failure at this stage, such as whom the site says to ask."""
    try:
        yield
    except ProvisionError as error:
        if advice := next(
            (text for stage, text in settings.playbook.hints.items() if stage == error.stage), ""
        ):
            error.hint = f"{error.hint}. {settings.name}: {advice}"
        raise
