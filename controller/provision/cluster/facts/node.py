"""What `describe_node` says of a machine."""

import re

from provision.cluster.facts.smi import SmiReading, parse_smi
from provision.core.errors import ProvisionError
from provision.core.frozen import frozen
from provision.core.hardware import Machine, normal_arch
from provision.core.units import whole_number
from provision.core.versions import numbers
from provision.ssh.script import key_values


@frozen
class NodeFacts:
    name: str
    machine: Machine
    time: int
    smi: SmiReading | None  # None where there is no nvidia-smi


def parse_node(text: str) -> NodeFacts:
    head, _, smi = text.strip().partition("\n\n")
    facts = key_values(head)
    time = whole_number(facts.get("time", ""))
    if time is None or not facts.keys() >= {"node", "os", "arch", "system"}:
        raise ProvisionError("a node's description of itself is cut short", "check that its disk has room")
    system = re.search(r"\b\d{1,9}\.\d{1,9}", facts["system"])
    machine = Machine(
        os="macos" if facts["os"] == "Darwin" else facts["os"].lower(),
        arch=normal_arch(facts["arch"]),
        system=numbers(system[0]) if system else None,
    )
    return NodeFacts(facts["node"], machine, time, parse_smi(smi) if smi else None)
