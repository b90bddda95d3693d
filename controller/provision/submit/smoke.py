"""`submit --smoke`: a short trial where the wait is short, so that a typo does not cost the long one."""

from dataclasses import replace

from provision.cluster.cluster import Cluster
from provision.core.errors import ProvisionError, TemporaryError
from provision.core.jobs import JobState
from provision.environments.requirements.spec import EnvSpec
from provision.jobs import following
from provision.jobs.diagnosis.explain import explain_job
from provision.jobs.following import cancel
from provision.submit.request import Request
from provision.submit.submit import submit

QUEUE_WAIT_S = 600


def smoke_test(cluster: Cluster, request: Request, env_spec: EnvSpec, seconds: int) -> None:
    """Raises unless the program ended well, was still running when the time was up, or got as far as the GPU."""
    trial = replace(request, smoke_s=seconds, after=[], after_any=[], mail=None, monitor=False)
    trial, tracker = replace(trial, requeue=0, warn_signal=None, warn_before_s=None), cluster.tracker
    job = following.wait(tracker, submit(cluster, trial, env_spec), QUEUE_WAIT_S + seconds)
    if not job.is_over:
        cancel(tracker, job)
        raise TemporaryError(
            f"the smoke test did not get through the queue in {QUEUE_WAIT_S // 60} minutes; nothing was submitted",
            "name a quicker partition in the playbook's smoke_partition, or leave out --smoke",
        )
    found = explain_job(tracker, job)
    if job.state == JobState.COMPLETED and found.cause in ("none", "loss_not_finite"):
        cluster.ui.tell("note", "The smoke test passed.")
    elif found.cause == "no_gpu" and not job.record["gpus"]:
        cluster.ui.tell("note", "The smoke test got as far as asking for a GPU.")
    else:
        raise ProvisionError(
            f"the smoke test failed, so the job was not submitted. {found.summary}",
            f"see `provision logs {found.job}`"
            + (f"; it says: {found.evidence[:200]}" if found.evidence else ""),
        )
