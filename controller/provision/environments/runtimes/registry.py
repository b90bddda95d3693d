"""Which runtime a cluster's settings ask for."""

from provision.cluster.cluster import Cluster
from provision.environments.runtimes.base import Runtime
from provision.environments.runtimes.existing import ExistingRuntime
from provision.environments.runtimes.managed import ManagedRuntime


def runtime_of(cluster: Cluster) -> Runtime:
    env = cluster.settings.playbook.env
    if env.container:
        from provision.environments.runtimes.container import ContainerRuntime

        return ContainerRuntime(cluster)
    return (ExistingRuntime if env.existing else ManagedRuntime)(cluster)
