"""Which of a node's GPUs a job uses, where the scheduler only counts them."""

import os
import re
import shlex
import shutil
import socket
import sys
import time
from typing import Container, Dict, List, NamedTuple, Optional

from ..files import read_text, say
from ..processes import is_alive, output_of

VISIBLE = "CUDA_VISIBLE_DEVICES"
WAIT_S, LOOK_EVERY_S, SURVEY_TIMEOUT_S = 300, 2, 120
_CLAIM = "provision-gpu-"
DRIVER_WAIT_S = 10
_claims: List[socket.socket] = []


class NodeGpu(NamedTuple):
    number: str
    uuid: str
    holder: str  # empty if it is free


def survey(job_folder: str) -> List[NodeGpu]:
    """By the script that a bare node is asked with."""
    listed = output_of("nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader") or ""
    uuids = dict(re.findall(r"(?m)^(\d+), (\S+)", listed))
    said = output_of("sh", f"{job_folder}/gpus.sh", "list_gpus", timeout_s=SURVEY_TIMEOUT_S) or ""
    rows = (line.split("|") for line in said.splitlines())
    return [NodeGpu(row[0], uuids[row[0]], row[4]) for row in rows if row[0] in uuids]


def take_gpus(
    job_folder: str, count: int, resource: Optional[str], faulty: Container[str] = ()
) -> Optional[Dict[str, str]]:
    """The variables that give a job its GPUs. None if too few have come free, or there is no telling which have."""
    if _is_set_by_site():
        return {}
    deadline, has_said = time.monotonic() + WAIT_S, False
    while True:
        cards = survey(job_folder)
        if not (cards or shutil.which("nvidia-smi")):
            return {}
        if not cards and time.monotonic() > deadline - WAIT_S + DRIVER_WAIT_S:
            say("nvidia-smi lists no GPU on this node")
            return None
        free = sorted((each for each in cards if not each.holder), key=lambda each: each.number not in faulty)
        taken = _assigned(cards, resource) or _claim(free, count)
        if taken:
            return visible(taken)
        if time.monotonic() > deadline:
            return None
        if cards and not has_said:
            say(
                f"waiting for {count} of this node's GPUs: the scheduler counts them as free, and they are in use"
            )
            has_said = True
        time.sleep(LOOK_EVERY_S)


def has_sound_gpus(job_folder: str, count: int, faulty: Container[str]) -> bool:
    """Whether the job chose its own, and could choose that many others or keep those that are sound."""
    cards, own = survey(job_folder) if _claims else [], os.environ.get(VISIBLE, "").split(",")
    free = unclaimed([each for each in cards if not each.holder])
    return sum(each.number not in faulty and (each in free or each.number in own) for each in cards) >= count


def share_of(gpus: int, hosts: str) -> int:
    """The first node's, by lines of "HOST [SLOTS ...]"."""
    rows = [(row[0], int(row[1]) if row[1:] else 1) for row in map(str.split, hosts.splitlines()) if row]
    here = sum(slots for host, slots in rows if host == rows[0][0])
    return gpus * here // (sum(slots for _, slots in rows) or 1)


def unclaimed(cards: List[NodeGpu]) -> List[NodeGpu]:
    """Without those that a job has taken, though it may not have touched them yet."""
    sockets = set(read_text("/proc/net/unix").split())
    return [each for each in cards if f"@{_CLAIM}{each.uuid}" not in sockets]


def visible(cards: List[NodeGpu]) -> Dict[str, str]:
    """In the order that nvidia-smi counts in."""
    numbers = sorted((each.number for each in cards), key=int)
    return {VISIBLE: ",".join(numbers), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _is_set_by_site() -> bool:
    """One that the user's own profile sets is no assignment."""
    if not os.environ.get(VISIBLE):
        return False
    home = "HOME=" + os.environ.get("HOME", "/")
    said = output_of("env", "-i", home, "bash", "-lc", f'echo; echo "=${VISIBLE}"') or ""
    return said.splitlines()[-1:] != ["=" + os.environ[VISIBLE]]


def _assigned(cards: List[NodeGpu], resource: Optional[str]) -> List[NodeGpu]:
    """By the ids of Grid Engine's resource maps, or of a site's prolog."""
    names = [f"SGE_HGR_{resource}", "SGE_HGR_gpu", "SGE_GPU"]
    ids = re.findall(r"[^\s,]+", next(filter(None, map(os.environ.get, names)), ""))
    if len(ids) == len(cards):  # the others may be hidden, and these numbered anew
        return cards
    wanted = {re.sub(r"^(gpu|/dev/nvidia)(?=\d+$)", "", each) for each in ids}
    found = [each for each in cards if wanted & {each.number, each.uuid}]
    return found if len(found) == len(ids) else []


def _claim(free: List[NodeGpu], count: int) -> List[NodeGpu]:
    """All or none, and the last first: a program that was told nothing takes the first.

    A claim is the name of a socket that never listens. All users' jobs see it, and it ends with its process.
    """
    taken, claims = [], []
    for card in reversed(free):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0{_CLAIM}{card.uuid}")
        except OSError:
            claim.close()
            continue
        taken.append(card)
        claims.append(claim)
        if len(taken) == count:
            _claims.extend(claims)
            return taken
    for claim in claims:
        claim.close()
    return []


def _hold_for_setup_job(job_folder: str, supervisor: str) -> None:
    variables = take_gpus(job_folder, 1, None)
    if variables is None:
        sys.exit("provision: none of this node's GPUs could be taken")
    print("; ".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()), flush=True)
    while is_alive(int(supervisor)):
        time.sleep(0.5)


if __name__ == "__main__":
    _hold_for_setup_job(*sys.argv[1:])
