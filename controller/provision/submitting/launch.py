"""Putting a planned job on the cluster. Doing it twice with one id starts it once."""

import re
import time

from provision import records
from provision.errors import NotYet, last_line
from provision.job_folder.spec import folder_script
from provision.remote.script import script
from provision.schedulers import direct
from provision.schedulers.sbatch_options import as_words
from provision.schedulers.slurm import Slurm, sbatch_script
from provision.submitting import secret_values
from provision.submitting.directives import Directives
from provision.submitting.job_script import code_files, program_files, work_files
from provision.submitting.plan import Plan
from provision.submitting.supervision import supervisor_files
from provision.wording import some

SUBMIT_TIMEOUT_S = 600  # three tries at a Slurm that times out, after waiting for an earlier one


class Refused(Exception):
    """With the scheduler's words. Nothing of the job is left."""


def send_code(plan: Plan) -> tuple[str | None, int]:
    """Returns the folder that holds it there, and how many files had to be sent."""
    cluster = plan.placement.cluster
    if not plan.snapshot:
        return None, 0
    with cluster.dialogue.step("Sending the code"):
        return plan.snapshot.send(cluster.remote, cluster.layout, cluster.dialogue)


def launch(plan: Plan, directives: Directives, code: str | None, agent_folder: str) -> str | None:
    """Returns Slurm's number for it."""
    cluster, project = plan.placement.cluster, plan.snapshot.project_name if plan.snapshot else None
    record = plan.as_record() | {"log": directives.log, "error_log": directives.error_log}
    # job.json comes last: it says that the folder is whole.
    files = program_files(plan, directives.options) | supervisor_files(plan, directives, agent_folder)
    files |= work_files(plan) | code_files(plan)
    files["job.json"] = records.encode(record)
    prepare = folder_script(
        cluster.layout.root,
        plan.id,
        files,
        script(
            __file__,
            "submit.sh",
            FOLDERS=[plan.start_in, *directives.folders],
            SNAPSHOT=code,
            START_IN=plan.start_in,
            PROJECT_FOLDER=project and cluster.layout.project(project),
            SHARED_LIST=project and cluster.layout.project_note(project, "shared"),
        ),
    )
    if plan.placement.under_slurm:
        start = sbatch_script(as_words(directives.options))
    else:
        start = f"{direct.LAUNCH}\n{script(__file__, 'started.sh')}"
    body = f"{secret_values.TAKE_SECRETS}\n{prepare}\n{start}"
    output = cluster.remote.run(body, SUBMIT_TIMEOUT_S, secret_values.as_input(plan.secrets) or None)
    output.check(f"write the job in {plan.folder}")
    if refusal := output.section("refused"):
        raise Refused(refusal)
    if not output.section("accepted"):
        raise NotYet(
            f"Slurm did not confirm the job: {last_line(output.section('unconfirmed'))}", "", "scheduler"
        )
    own = {
        *cluster.settings.project.outputs,
        *plan.datasets,
        *(plan.snapshot.files.names if plan.snapshot else ()),
    }
    if shared := [name for name in output.section("shared").splitlines() if name not in own]:
        cluster.dialogue.tell(
            "note", f"Data from the project's folder: {some(shared)}. What the job writes there is its own."
        )
    return output.section("accepted") if plan.placement.under_slurm else None


def estimate(plan: Plan, directives: Directives) -> str | None:
    """When and where Slurm expects to start the job. Raises what submitting it would."""
    slurm = plan.placement.cluster.scheduler
    if not isinstance(slurm, Slurm):
        return None
    said = re.search(r"to start at (\S+) .*?(on nodes .*)", slurm.check_accepts(directives.request))
    if not said:
        return None
    is_timestamp = re.fullmatch(r"[0-9]{1,11}", said[1])
    moment = time.strftime("%Y-%m-%d %H:%M", time.localtime(int(said[1]))) if is_timestamp else said[1]
    return f"{moment} {said[2]}"
