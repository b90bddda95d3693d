"""How a new version of an environment differs from the one in use. Pure."""

from dataclasses import asdict

from provision.core.formatting import some
from provision.environments.target import EnvTarget
from provision.environments.versions import EnvVersion


def differences(current: EnvVersion, target: EnvTarget) -> list[str]:
    old, new, build = current.contents, target.contents, target.choice.build
    found = []
    if (current.build.label, current.build.source) != (build.label, build.source):
        source = f" from {build.source}" * (current.build.source != build.source)
        found.append(f"torch {current.build.label} becomes {build.label}{source}")
    if current.python != target.choice.python:
        found.append(f"Python {current.python} becomes {target.choice.python}")
    for verb, here, there in (("adds", new, old), ("drops", old, new)):
        if lines := [line.partition(" --hash")[0] for line in here.lines if line not in there.lines]:
            found.append(f"it {verb} {some(lines)}")
    settings = (
        "torchaudio",
        "manager",
        "site_packages",
        "post_install",
        "post_install_sources",
        "cuda_toolkit",
    )
    if changed := [name for name in settings if asdict(old)[name] != asdict(new)[name]]:
        found.append(f"{some(changed)} changed")
    return found or ["its requirements have been rearranged"]
