"""Stand-ins for PBS's commands run a job on this machine. test_every_scheduler.py can use a real PBS."""

import pytest

from tests.acceptance.jobs import Submitter
from tests.acceptance.laptop import Laptop
from tests.acceptance.test_every_scheduler import SAVES
from tests.queue_sites import PBS_ROUTED

COMMANDS = {
    "pbsnodes": "cat pbs-nodes",
    "qselect": "ls live",
    "qalter": 'echo "$*" >>altered',
    "qdel": 'rm "live/$1"',
    "qstat": """
        case $1 in -Bf) exec cat pbs-server ;; -Qf) exec cat pbs-queues ;; esac
        for word; do case $word in [0-9]*) cat "live/$word" ;; esac; done
    """,
    "qsub": """
        echo "$*" >>submitted
        id=$(wc -l <submitted).head
        case " $* " in *" -h "* | *depend=*) state=H ;; *) state=R ;; esac
        depend=$(printf '%s\\n' "$@" | sed -n 's/^depend=\\(.*\\)/    depend = \\1@head/p')
        printf 'Job Id: %s\\n    job_state = %s\\n%s\\n    Submit_arguments = %s\\n\\n' \\
            $id $state "$depend" "$*" >live/$id
        variables=$(printf '%s\\n' "$@" | sed -n '/^-v$/{n;s/,/ /g;p}')
        [ $state = H ] || setsid -f sh -c '"$@"; rm "live/$0"' $id \\
            env $variables PBS_JOBID=$id PBS_JOBCOOKIE=1 bash "${@: -1}" </dev/null >/dev/null 2>&1
        echo "Your project has 12 units left"; echo $id
    """,
}


@pytest.fixture
def site(tmp_path):
    laptop, server = Laptop(tmp_path / "laptop"), tmp_path / "pbs"
    (server / "live").mkdir(parents=True)
    for name, text in PBS_ROUTED.items():
        (server / name).write_text(text)
    for name, text in COMMANDS.items():
        (server / name).write_text(f"#!/bin/bash\ncd {server}\n{text}\n")
        (server / name).chmod(0o755)
    laptop.environment["PATH"] = f"{server}:{laptop.environment['PATH']}"
    (laptop.folder / "home/.profile").write_text(f"PATH={server}:$PATH\n")
    laptop.work_in("project")
    submitter = Submitter(laptop, laptop.playbook("here", transport="local", scheduler="pbs"))
    submitter.server = server
    yield submitter
    laptop.close()


def test_a_job_submits_itself_again_and_what_waits_for_it_is_told(site):
    laptop = site.laptop
    assert [(row["type"], row["free"]) for row in laptop.json("gpus", "--cluster", "here")["partitions"]] == [
        ("v100", 1),
        ("a100", 4),
    ]
    go = site.server / "go"
    laptop.write("train.py", f"import os, time\nwhile not os.path.exists('{go}'): time.sleep(0.1)\n{SAVES}")
    flags = ["--gpus", "0", "--time", "1h", "--requeue", "1", "--warn-before", "3574s"]
    job = site.submit(*flags, "--qsub", "-o /dev/null/log", "--", "python3", "train.py")
    follower = site.shell("true", "--after", job)
    go.touch()
    done = site.finish(job)
    assert (done["restarts"], done["slurm_id"]) == (1, "3") and "resumed step 7" in site.log(job)
    assert "/dev/null/log cannot be written" in site.log(job)
    assert (site.server / "altered").read_text() == "-W depend=afterany:1.head:3.head 2.head\n"
    assert site.show(follower)["reason"] == "it is waiting for a job that it depends on"
    assert laptop.run("cancel", follower) and site.show(follower)["state"] == "CANCELLED"
    assert not [*(site.server / "live").iterdir()]
