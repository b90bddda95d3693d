"""What comes with a pulled job's files: where they came from."""

from pathlib import Path

from provision.core import records
from provision.core.safe_text import slug
from provision.jobs.job import PATCH_FILE, JobInfo
from provision.jobs.parameters import without_secrets
from provision.transfer.sides import Transfer
from provision_agent.training.redaction import is_secret


def write_provenance(transfer: Transfer, job: JobInfo, folder: str) -> None:
    """Named for the job, so that they replace neither its files nor another job's."""
    about = _about(job)
    if not (about["commit"] or about["env"]):
        return
    tasks = {task.id: _about(task) for task in job.tasks}
    document = {"job": job.id, "cluster": job.record["cluster"], **about, "tasks": tasks}
    Path(folder).mkdir(parents=True, exist_ok=True)
    records.save(Path(folder, f"{slug(job.id)}.provenance.json"), document)
    if about["dirty"] and (
        patch := transfer.there.each("read", [f"{job.layout.job(job.parent_id)}/{PATCH_FILE}"])[0]
    ):
        records.replace_file(Path(folder, f"{slug(job.id)}.patch"), patch)


def _about(job: JobInfo) -> records.Record:
    point = job.point and {name: value for name, value in job.point.items() if not is_secret(name, value)}
    return job.provenance | {"command": without_secrets(job.record["command"]), "parameters": point}
