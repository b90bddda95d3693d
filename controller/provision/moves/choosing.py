"""Which of several clusters a new job goes to, and what is kept so that it can move later."""

import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, field, replace
from functools import partial

from provision.cluster.client import Client
from provision.cluster.cluster import read_cluster
from provision.config.settings import Settings
from provision.core import cluster_state
from provision.core.errors import LoginError, ProvisionError, TemporaryError, UsageError
from provision.core.formatting import some
from provision.core.frozen import frozen
from provision.core.threads import in_background
from provision.core.ui import UI, ForwardingUI, Question
from provision.environments.description import describe_env
from provision.environments.readiness import ensure_env
from provision.environments.requirements.spec import read_env_spec
from provision.environments.runtimes.registry import runtime_of
from provision.jobs.job import JobInfo
from provision.moves import journal
from provision.moves.estimates import Offer, clock_ahead_s, make_offer
from provision.moves.journal import Candidate, MovableJob
from provision.schedulers import syntax
from provision.ssh import daemon_client
from provision.ssh.connector import Connector
from provision.ssh.route import Route
from provision.submit.pending import pending_submit
from provision.submit.program import find_program
from provision.submit.request import Request


class _WithoutPrompts(ForwardingUI):
    def ask(self, kind: Question, text: str) -> str | None:
        return None

    def can_ask(self) -> bool:
        return False

    def step(self, title: str) -> AbstractContextManager[None]:
        return nullcontext()


@frozen
class Choice:
    settings: Settings
    request: Request
    candidates: list[Candidate] = field(default_factory=list)  # none if the job has to stay
    data: frozenset[str] = frozenset()


def choose(client: Client, listed: list[Settings], request: Request, dry_run: bool) -> Choice:
    if len({each.name for each in listed}) < len(listed):
        raise UsageError("two of those clusters have the same name", "rename one's playbook, or leave it out")
    independent = replace(request, after=[], after_any=[])
    for settings in listed if not dry_run else ():
        for form in (request, independent):
            with pending_submit(settings, form) as pending:
                was_tried = bool(pending.earlier)
            if was_tried:  # it may have got through, so no other cluster may have it
                is_tied = form != independent or form.start_from
                return (
                    Choice(settings, form)
                    if is_tied
                    else _soonest(client, listed, form, False, settings.name)
                )
    if beside := _cluster_of_dependencies(client, listed, request):
        return Choice(beside, request)
    return _soonest(client, listed, independent, dry_run)


def _cluster_of_dependencies(client: Client, listed: list[Settings], request: Request) -> Settings | None:
    """A job that has ended ties nothing, unless its outputs are wanted."""
    ties: dict[str, str] = {}
    for word in dict.fromkeys([*request.after, *request.after_any, *filter(None, [request.start_from])]):
        tracker, job = client.find_job(word)
        if word in request.after and job.is_over and not job.succeeded:
            raise UsageError(f"{job.id} has already ended as {job.state}", "use --after-any, or leave it out")
        if word == request.start_from or not job.is_over:
            ties[tracker.name] = job.id
    if len(ties) > 1:
        where = " and ".join(f"{job} is on {name}" for name, job in ties.items())
        raise UsageError(
            f"a job can depend on one cluster's jobs only: {where}", "`provision wait` for one first"
        )
    for name, job_id in ties.items():
        if not (settings := next((each for each in listed if each.name == name), None)):
            raise UsageError(f"{job_id} is on {name}, which is not in the list", f"give --cluster {name}")
        client.ui.tell("note", f"It goes to {name} and stays there, since it depends on {job_id}.")
        return settings
    return None


def _soonest(
    client: Client, listed: list[Settings], request: Request, dry_run: bool, tried: str | None = None
) -> Choice:
    candidates = {each.name: Candidate.of(each) for each in listed}
    offers: dict[str, Offer] = {}
    errors: dict[str, ProvisionError] = {}
    with client.ui.step(f"Asking {some([*candidates])}"):
        asked = {
            each.name: in_background(partial(_ask, client, each, candidates[each.name], request, dry_run))
            for each in listed
        }
        for name, answer in asked.items():
            try:
                offers[name] = answer.result()
            except ProvisionError as error:
                errors[name] = error
    if tried in errors:
        errors[tried].hint = f"an earlier try may have reached {tried}: run this again when it can be used"
        raise errors[tried]
    errors |= {name: error for name, error in _falling_short(offers).items() if name != tried}
    if not (offers := {name: offer for name, offer in offers.items() if name not in errors}):
        raise _nowhere(errors)
    for name, failure in errors.items():
        hint = f"; `provision login {name}` lets it be used" * isinstance(failure, LoginError)
        client.ui.tell("warning", f"{name} is passed over: {failure.cause}{hint}")
    best = tried or min(offers, key=lambda name: offers[name].rank)
    said = "; ".join(f"{name} {offer}" for name, offer in offers.items())
    client.ui.tell("note", f"Choosing {best}: {said}.")
    settings, plan = next(each for each in listed if each.name == best), offers[best].plan
    ties = sorted(syntax.TIED_TO_QUEUE & plan.allocation.options.keys())
    if why := "its script is there" if plan.program.folder else ties and f"it has the option {ties[0]}":
        client.ui.tell("note", f"It stays on {best}, since {why}.")
        return Choice(settings, request)
    return Choice(settings, request, [*candidates.values()], offers[best].data)


def _ask(client: Client, settings: Settings, candidate: Candidate, request: Request, dry_run: bool) -> Offer:
    """It fills in the candidate as far as it gets."""
    ui = _WithoutPrompts(client.ui)
    connector = Connector(settings, ui, dry_run, client.logins)
    try:
        remote = connector.to_login_node()
        cluster = read_cluster(connector.settings, connector, remote, ui)
        candidate.ahead_s, program = clock_ahead_s(cluster), find_program(request, cluster)
        offer = make_offer(cluster, request, program, cluster.projects.name, candidate.ahead_s)
    finally:
        candidate.routes = {node or "": asdict(route) for node, route in connector.routes.items()}
    there = offer.plan.cluster
    if not (dry_run or program.folder):
        candidate.project = there.claim_project()
        if offer.plan.needs_env:
            env_spec = read_env_spec(settings.playbook.env, client.workdir)
            with suppress(UsageError):  # then a move builds it from the job's own packages
                if runtime_of(there).is_current(env_spec):
                    env = ensure_env(there, bool(offer.plan.allocation.gpus), env_spec, dry_run=True)
                    candidate.env = describe_env(there, env) | {"partition": there.scheduler.partition}
    return offer


def _falling_short(offers: dict[str, Offer]) -> dict[str, ProvisionError]:
    """Those that would run the job with less than another gives it."""
    found: dict[str, ProvisionError] = {}
    if any(offer.plan.allocation.gpus for offer in offers.values()):
        no_gpu = UsageError("it has no GPU", "--gpus 0 runs the job without one")
        found = {name: no_gpu for name, offer in offers.items() if not offer.plan.allocation.gpus}
    able = {name: offer.data for name, offer in offers.items() if name not in found}
    for name, data in able.items():
        if more := next((other for other in able.values() if data < other), None):
            found[name] = lacks_data(more - data)
    return found


def lacks_data(names: frozenset[str]) -> UsageError:
    return UsageError(f"the project's folder there lacks {some(sorted(names))}", "bring it with `push`")


def _nowhere(errors: dict[str, ProvisionError]) -> ProvisionError:
    """Of the kind that is easiest to get past."""
    order: tuple[type[ProvisionError], ...] = (TemporaryError, LoginError, ProvisionError)
    name, first = next(pair for kind in order for pair in errors.items() if isinstance(pair[1], kind))
    causes = "; ".join(f"{each}: {error.cause}" for each, error in errors.items())
    hint = f"run `provision login {name}`" if isinstance(first, LoginError) else first.hint
    return type(first)(f"no cluster can take the job. {causes}", hint)


def keep_movable(choice: Choice, ui: UI, job: JobInfo) -> None:
    """Hands the job to the daemon, with its secrets, which only the daemon's memory keeps."""
    name = choice.settings.name
    if job.moved_to or journal.load(job.id):  # by an earlier try
        return
    for each in choice.candidates:
        route = Route.from_json(each.routes[""]).key if "" in each.routes else None
        cluster_state.introduce(each.keys["reference"], each.name, each.keys["ssh_config"], route)
    daemon, secrets = daemon_client.on_demand(ui), choice.request.secret_values(choice.settings)
    if secrets and not (daemon and daemon.keep_secrets(job.id, secrets)):
        ui.tell("note", f"{job.id} stays on {name}, since no daemon can keep its secrets.")
        return
    MovableJob(
        job.id, name, choice.candidates, time.time(), sorted(choice.data), choice.request.monitor
    ).save()
    if not daemon:
        ui.tell("note", f"No daemon is running, so {job.id} stays on {name} until `provision daemon start`.")
