"""The lab's hosts and addresses."""

import os
from dataclasses import dataclass
from pathlib import Path

from tests.lab.leases import LABS

NUMBER = int(os.environ.get("LAB_NUMBER", "0"))
STATE = LABS / str(NUMBER)
CACHE = Path("/var/tmp/provision-lab-cache")  # outlives the lab: the installer takes a while to build
NETWORK = "10.88.0.0/16"
# The other addresses are the same in every lab, since they exist only behind its bastion.
LAPTOP, BASTION = f"10.88.{100 + NUMBER}.1", f"10.88.{100 + NUMBER}.2"
MIRROR_PORT = 8080

# What each port of an sshd demands or forbids.
KEY, TOTP, NO_FORWARDING, PASSWORD, KERBEROS, OLD_SERVER, CERTIFIED_HOST, PAM_PASSWORD = (
    22,
    *range(2201, 2208),
)


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    behind: str | None = None  # the host whose bridge it is plugged into
    bridge: str | None = None  # its own bridge's address
    slurm: bool = False
    gpu: str | None = None
    internet: bool = False

    @property
    def namespace(self):
        return f"pvlab{NUMBER}-{self.name}"

    @property
    def folder(self):
        return STATE / "hosts" / self.name


HOSTS = {
    host.name: host
    for host in (
        Host("bastion", BASTION, bridge="10.88.1.1"),
        Host("gate", "10.88.1.2", "bastion"),
        Host("login", "10.88.1.10", "bastion", bridge="10.88.2.1", slurm=True, internet=True),
        Host("bare", "10.88.1.20", "bastion", gpu="a100", internet=True),
        Host("gpu1", "10.88.2.11", "login", slurm=True, gpu="gtx1060"),
        Host("gpu2", "10.88.2.12", "login", slurm=True, gpu="a100"),
    )
}
