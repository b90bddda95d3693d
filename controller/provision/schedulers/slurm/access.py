"""The partitions that are closed to an account or a QoS, which `sbatch --test-only` need not report. Pure."""

import re

from provision.ssh.script import Output


def closed_partitions(output: Output, qos: str | None) -> dict[str, str]:
    """With why. Only what is certain: later releases admit an account by its parents, and a site may pick the QoS."""
    accounts = output.section("accounts").lower().split()
    own_qos = {qos.lower()} if qos else {*re.findall(r"[^,\s]+", output.section("qos").lower())}
    closed = {}
    for line in output.section("partitions").splitlines():
        fields = dict(re.findall(r"\b(\w+)=(\S*)", line))
        allowed, denied = _listed(fields, "AllowAccounts"), _listed(fields, "DenyAccounts")
        if accounts and (allowed.isdisjoint(accounts) if allowed else accounts[0] in denied):
            closed[fields.get("PartitionName", "")] = f"it is closed to the account {accounts[0]}"
        allowed, denied = _listed(fields, "AllowQos"), _listed(fields, "DenyQos")
        if own_qos and (allowed.isdisjoint(own_qos) if allowed else own_qos <= denied):
            closed[fields.get("PartitionName", "")] = f"it is closed to the QoS {', '.join(sorted(own_qos))}"
    return closed


def _listed(fields: dict[str, str], name: str) -> set[str]:
    return {*fields.get(name, "").lower().split(",")} - {"", "all", "(null)"}
