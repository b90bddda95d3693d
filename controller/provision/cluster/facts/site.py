"""One batched look at a site: its machine and disk, and what earlier runs left there."""

import re
import time

from provision.cluster.facts.disk import Disk, parse_disk
from provision.cluster.facts.node import NodeFacts, parse_node
from provision.core import records
from provision.core.errors import ProvisionError, UsageError, last_line
from provision.core.frozen import frozen
from provision.core.layout import Layout
from provision.core.records import Record
from provision.core.units import whole_number
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh.remote import Remote
from provision.ssh.script import Output, key_values, script

# What conda's prefixes, a scheduler's file patterns and PATH can all carry.
_USABLE_ROOT = re.compile(r"/[\w./+@=, -]*")
_FACTS = {"user", "home", "python", "git", "pip_index", "volume", "exposed", "agent", "agent_files"}


@frozen
class Exclusion:
    until: int
    reason: str


@frozen
class Site:
    layout: Layout
    user: str
    home: str
    login: NodeFacts
    setup_error: str | None
    python: str | None  # the X.Y of python3 after the set-up lines
    has_git: bool
    pip_index: str | None
    disk: Disk
    is_exposed: bool  # another user owns the root, or anyone may write in it
    agent: tuple[str, int]  # the deployed version, and how many files it has
    cloned: set[str]  # of the playbook's repositories, by folder
    bashrc: str  # our line in ~/.bashrc
    env_files: dict[str, str]  # by `NAME/FILE`
    versions: dict[str, dict[str, Record]]  # by environment and version; an unfinished one's is empty
    added: dict[
        str, list[str]
    ]  # by `ENVIRONMENT/VERSION`: the dist-info folders that are newer than its record
    excluded: dict[str, Exclusion]  # by node
    projects: dict[str, str]  # for a Registry to read


def with_setup(setup: str, body: str) -> str:
    """A script that runs as the user would find things after logging in."""
    return f"{script(__file__, 'setup.sh', SETUP=setup)}\n{body}"


def read_site(remote: Remote, root: str, repos: list[str], more: list[str]) -> Output:
    """The scripts in `more` run beside it, with $root set. The output of each waits in a pipe for its turn."""
    own = script(__file__, "added.sh", "site.sh", REPOS=repos)
    together = " | ".join(f"{{ (\n{each}\n:\n) </dev/null; cat; }}" for each in [*reversed(more), own])
    body = "\n".join([ATTEMPT_FUNCTIONS, script(__file__, "root.sh", ROOT=root), f": | {together}"])
    output = remote.run(with_setup(remote.setup, body), timeout=300)
    if "is not set on the cluster" in output.stderr:
        raise UsageError(f"root: {last_line(output.stderr)}", "give `root` as a full path")
    return output.check("read the site's facts")


def parse_site(output: Output) -> Site:
    facts, root = key_values(output.section("facts")), output.section("root")
    if not _USABLE_ROOT.fullmatch(root):
        hint = "set `root` to a path of letters, digits, spaces and . - _ + @"
        raise UsageError(f"conda and schedulers cannot work under the folder '{root}'", hint, "disk")
    if unsaid := sorted(_FACTS - facts.keys()):
        hint = "run this again; if it stays so, look for a `setup` line that redefines a shell command"
        raise ProvisionError(f"the site's facts came back without {', '.join(unsaid)}", hint)
    versions: dict[str, dict[str, Record]] = {}
    for path, text in output.each("version").items():
        name, _, version = path.partition("/")
        versions.setdefault(name, {})[version] = records.decode(text)
    sizes = (output.section(name) for name in ("df-blocks", "df-inodes", "quota"))
    return Site(
        layout=Layout(root),
        user=facts["user"],
        home=facts["home"],
        login=parse_node(output.section("node")),
        setup_error=_setup_error(output.section("setup")),
        python=facts["python"] or None,
        has_git=bool(facts["git"]),
        pip_index=facts["pip_index"] or None,
        disk=parse_disk(facts["volume"], "writable" in facts, *sizes),
        is_exposed=bool(facts["exposed"]),
        agent=(facts["agent"], whole_number(facts["agent_files"].strip()) or 0),
        cloned=set(output.section("cloned").splitlines()),
        bashrc=output.section("bashrc"),
        env_files=output.each("env-file"),
        versions=versions,
        added={version: text.splitlines() for version, text in output.each("added").items()},
        projects=output.each("project"),
        excluded={
            node: Exclusion(int(until), reason)
            for node, until, reason in re.findall(
                r"(?am)^(\w[\w.-]*):(\d{1,12}) ?(.*)$", output.section("excluded")
            )
            if int(until) > time.time()
        },
    )


def _setup_error(said: str) -> str | None:
    if not said.endswith("setup failed"):
        return None
    said = " ".join(said.removesuffix("setup failed").split())
    complaint = re.search(r"(?i)(?:error: |bash: )(.{1,160})", said)
    return complaint[1].partition(" Please ")[0] if complaint else said[-160:] or "a line failed"
