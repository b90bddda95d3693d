"""Where only locked and built packages change, a new version starts as a copy of the one in use."""

from dataclasses import replace

from provision.cluster.cluster import Cluster
from provision.environments.requirements.build_system import name_of
from provision.environments.target import EnvTarget
from provision.environments.versions import EnvVersion, current_version, installed_by_hand
from provision.ssh.script import Value


def base_for(cluster: Cluster, target: EnvTarget) -> EnvVersion | None:
    base, contents = current_version(cluster, cluster.env_name), target.contents
    if not base or target.repairs or not contents.lock or contents.manager != "conda":
        return None
    if contents.post_install or contents.pip or not base.record["examined"].get("digest"):
        return None
    if installed_by_hand(cluster, cluster.env_name, base):
        return None
    but_for_those = replace(contents, locked=base.contents.locked, local=base.contents.local)
    may_have_replaced_condas = _dropped(base, target) - {*base.record["examined"]["wheels"]}
    return base if base.is_made_of(target.choice, but_for_those) and not may_have_replaced_condas else None


def copy_values(cluster: Cluster, base: EnvVersion | None, target: EnvTarget) -> dict[str, Value]:
    """For environment.sh."""
    if not base:
        return {"BASE": None}
    return {
        "BASE": cluster.layout.prefix(cluster.env_name, base.id),
        "BASE_DIGEST": base.record["examined"]["digest"],
        "LOADS_AS_BASE": _loads_as(base, target),
        "DROPPED": sorted({*_dropped(base, target), *base.record["compiled"]}),
    }


def _dropped(base: EnvVersion, target: EnvTarget) -> set[str]:
    return {*map(name_of, base.contents.locked)} - {*map(name_of, target.contents.locked)}


def _loads_as(base: EnvVersion, target: EnvTarget) -> bool:
    """Whether only releases of what torch did not import differ. Importing it takes longer than all the rest."""
    old, new, found = base.contents, target.contents, base.record["examined"]
    loaded = {name_of(stem.partition("-")[0]) for stem in found.get("loaded", [])}
    is_same = (old.local, {*map(name_of, old.locked)}) == (new.local, {*map(name_of, new.locked)})
    is_locked_torch = (new.locked_torch or "").partition("+")[0] == base.build.torch
    return (
        is_same
        and is_locked_torch
        and bool(loaded)
        and loaded.isdisjoint(map(name_of, {*old.locked} ^ {*new.locked}))
    )
