"""What becomes of a submit that was cut off, when the same command is run again."""

from provision.cluster import Cluster
from provision.jobs.tracker import Tracker
from provision.jobs.user_job import UserJob
from provision.records import Record
from provision.remote.script import quote


def settle_earlier_try(cluster: Cluster, earlier: Record, contents: str) -> tuple[bool, UserJob | None]:
    """Whether this submit takes up that try's id, and its job if that got through. `contents` is what this one runs."""
    job_id, tell = earlier["job"], cluster.dialogue.tell
    job = next((each for each in Tracker.of(cluster).read(job_id) if each.id == job_id), None)
    is_same = earlier.get("contents") == contents
    if not job or not (job.slurm_id or job.is_cancelled or any(each.notes for each in (job, *job.tasks))):
        if not is_same:  # it may yet come through, and must then not run
            folder = quote(cluster.layout.job(job_id))
            cluster.remote.run(f"make_private {folder} && date +%s >{folder}/cancelled").check(
                f"cancel {job_id}"
            )
        return is_same, None
    if job.is_cancelled or (job.is_over and job.state != "COMPLETED"):
        state = job.state if job.is_over else "CANCELLED"
        tell("note", f"An earlier try, {job_id}, ended as {state}, so this is a new job.")
    elif not is_same:
        ending = "" if job.is_over else f" `provision cancel {job_id}` ends that one."
        tell(
            "note", f"An earlier try, {job_id}, is {job.state} with other code, so this is a new job.{ending}"
        )
    else:
        return True, job
    return False, None
