"""One site as Slurm, Grid Engine and PBS describe it, and then what is particular to the last two."""

import os
import re
import subprocess

import pytest

from provision.core.errors import TemporaryError, UsageError
from provision.core.jobs import JobSpec, Resources
from provision.jobs.setup import small
from provision.schedulers.gridengine.qstat import parse_qacct
from provision.schedulers.pbs.qstat import parse_history
from provision.schedulers.script_paths import other_folder
from provision_agent.supervisor.schedulers import gpu_claims
from tests.queue_sites import (
    PBS_ROUTED,
    PBS_WHOLE_NODES,
    SLURM,
    as_output,
    block,
    gridengine_facts,
    pbs_facts,
    scheduler_at,
)

SITES = {"slurm": SLURM, "gridengine": gridengine_facts(), "pbs": PBS_ROUTED}
SCRIPTS = {
    "slurm": "#SBATCH -J tune\n#SBATCH -p gpu --gres=gpu:2 -c 4 --mem=8G -t 1:30:00 --array=1-9:2%3",
    "gridengine": "#$ -N tune -q gpu\n#$ -l g=2,mem=2G -pe sharedmem 4\n#$ -l h_rt=5400 # 90 min\n#$ -t 1-9:2 -tc 3",
    "pbs": "#PBS -N tune -qgpu\n#PBS -l select=1:ngpus=2:ncpus=4:mem=8gb,walltime=90:00\n#PBS -J 1-9:2%3",
}


@pytest.fixture(params=SITES)
def scheduler(request):
    return scheduler_at(SITES[request.param])


def asked_for(scheduler, script=None, **size):
    batch = script and scheduler.read_script(f"#!/bin/bash\n{script}\npython train.py\n".encode(), "job.sh")
    return scheduler.allocate(Resources(**size), Resources(), batch)


def header(scheduler, script=None, array=None, **size):
    allocation = asked_for(scheduler, script, **size)
    spec = JobSpec(
        "j", "tune", "/root/jobs/j", "/w", allocation, bool(script), array=array or allocation.array
    )
    return " ".join(line.partition(" ")[2] for line in scheduler.directives(spec).header)


@pytest.mark.parametrize("name", SITES)
def test_it_is_found_with_its_gpus_and_what_is_out_of_service(name):
    scheduler = scheduler_at(SITES[name])
    assert (scheduler.name, scheduler.partition, [*scheduler.all_partitions]) == (
        name,
        "gpu",
        ["normal", "gpu"],
    )
    assert scheduler.all_partitions["gpu"].gpus == {"v100": 4, "a100": 8}
    assert {pool.gpu_type: pool.nodes for pool in scheduler.pools()} == {"v100": ("v1",), "a100": ("a1",)}
    assert [node for node, problem in scheduler.node_problems().items() if problem] == ["a2"]


def test_a_command_gets_the_same_defaults(scheduler):
    given = asked_for(scheduler).resources
    assert (given.gpus, given.cpus, given.memory_mib, given.time_s) == (1, 4, 16384, 4 * 3600)
    assert (given.partition, asked_for(scheduler, gpus=0).resources.partition) == ("gpu", "normal")


def test_a_script_gets_what_it_asks_for_and_a_flag_outranks_it(scheduler):
    allocation = asked_for(scheduler, SCRIPTS[scheduler.name])
    given = allocation.resources
    assert (given.gpus, given.cpus, given.memory_mib, given.time_s) == (2, 4, 8192, 5400)
    assert allocation.array == "1-9:2%3"
    changed = asked_for(scheduler, SCRIPTS[scheduler.name], gpus=1, time_s=600).resources
    assert (changed.gpus, changed.cpus, changed.memory_mib, changed.time_s) == (1, 4, 8192, 600)


def test_a_script_as_windows_and_web_pages_leave_it_reads_the_same(scheduler):
    clean = f"#!/bin/bash\n{SCRIPTS[scheduler.name]}\npython train.py\n"
    pasted = "\ufeff" + re.sub(r"(?m)^(#\S+) -(?=\w )", "\\1\xa0\u2013", clean).replace("\n", "\r\n")
    first, second = (scheduler.read_script(text.encode(), "job.sh") for text in (clean, pasted))
    assert (second.options, second.body, second.job_name) == (first.options, first.body, "tune")


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ({"gpus": 5}, "has 5 GPUs: the most is 4"),
        ({"gpus": 1, "gpu_type": "h100"}, "no GPU of the type 'h100'"),
        ({"time_s": 25 * 3600, "partition": "gpu"}, "over gpu's limit of 1-00:00:00"),
        ({"partition": "gpus"}, "'gpus' that you can use"),
    ],
)
def test_what_would_wait_for_good_is_refused(scheduler, size, cause):
    with pytest.raises(UsageError, match=cause):
        asked_for(scheduler, **size)


def test_a_probe_lands_on_its_own_kind_of_gpu(scheduler):
    for pool in scheduler.pools():
        options = scheduler.allocate_setup(small(2), pool, Resources()).options
        assert re.findall("[av]100", str(options)) == [pool.gpu_type]


@pytest.mark.parametrize(
    ("facts", "playbook", "size", "words"),
    [
        (gridengine_facts(), {}, {}, "-pe sharedmem 4 -l gpu=1 -l mem=4G -l h_rt=4:00:00 -N"),
        (gridengine_facts("cuda", "YES", "h_vmem"), {}, {"gpus": 2}, "-l cuda=2 -l h_vmem=32G -l h_rt"),
        (gridengine_facts(), {}, {"account": "Gold", "gpu_type": "V100"}, "-P Gold -l gpu_model=v100"),
        (gridengine_facts(), {}, {"array": "0-3%2"}, "-t 1-4:1 -tc 2"),
        (gridengine_facts(), {"excluded": ["a1"]}, {}, "-l 'hostname=v1|a2'"),
        (
            gridengine_facts(),
            {},
            {"extra": ["--qsub", "-soft -l a=1 -hard -ac allow=L"]},
            "-soft -l a=1 -hard -ac allow=L",
        ),
        (
            gridengine_facts(),
            {"gridengine": {"options": "-g lab", "omit": "cpus memory"}},
            {},
            "-g lab -l gpu=1 -l h_rt",
        ),
        (
            PBS_ROUTED,
            {},
            {"gpu_type": "a100"},
            "-l select=1:ncpus=4:mem=16gb:ngpus=1:gpu_model=a100 -l walltime=4:00:00 -q gpu",
        ),
        (PBS_ROUTED, {}, {"array": "0-3%2"}, "-J 0-3:1 -r y -W max_run_subjobs=2"),
        (PBS_ROUTED, {}, {"array": "1,2,7"}, "-J 1-3:1"),
        (PBS_ROUTED, {}, {"array": "7"}, "-v PROVISION_INDEX=7"),
        (
            PBS_ROUTED,
            {"pbs": {"project": "ab12", "options": "-l ncpus=12,wd"}},
            {},
            "-P ab12 -l ncpus=12 -l wd -l mem=16gb -l ngpus=1 ",
        ),
    ],
)
def test_a_size_in_the_sites_own_words(facts, playbook, size, words):
    assert words in header(scheduler_at(facts, **playbook), **size)


@pytest.mark.parametrize(("name", "words"), [("gridengine", "-l gpu_model=a100"), ("pbs", ":gpu_model=a100")])
def test_a_job_that_needs_large_gpus_can_land_on_no_other(name, words):
    scheduler = scheduler_at(SITES[name])
    large = [pool for pool in scheduler.all_pools() if pool.gpu_type == "a100"]
    allocation = scheduler.allocate_among(large, Resources(gpu_memory_mib=40960), Resources(), None)
    assert words in " ".join(scheduler.dialect.as_words(allocation.options)) and allocation.pools == large
    anywhere = scheduler.allocate_among(scheduler.all_pools(), Resources(), Resources(), None)
    assert "100" not in str(anywhere.options) and anywhere.gpus == 1
    with pytest.raises(UsageError, match="for that many and that long"):
        scheduler.allocate_among(large, Resources(time_s=30 * 3600), Resources(), None)


def test_a_script_that_gets_whole_nodes_has_their_gpus_and_no_option_more():
    scheduler, script = scheduler_at(PBS_WHOLE_NODES), "#PBS -l select=2:system=big -l filesystems=home:eagle"
    allocation = asked_for(scheduler, script)
    assert (allocation.gpus, allocation.nodes, allocation.env_partition) == (4, 2, "normal")
    assert header(scheduler, script) == "-l select=2:system=big -l filesystems=home:eagle -N tune -j oe"


@pytest.mark.parametrize(
    ("facts", "script", "logs"),
    [
        (gridengine_facts(), "#$ -o $HOME/$JOB_NAME.$JOB_ID -e err/", ("/home/kim/tune.7", "/w/err/tune.e7")),
        (gridengine_facts(), "#$ -wd /data -o 100%.log -e lost -j y", ("/data/100%.log",) * 2),
        (PBS_ROUTED, "#PBS -o head:/tmp/out", ("/tmp/out",) * 2),
    ],
)
def test_a_scripts_logs_go_where_it_says(facts, script, logs):
    scheduler = scheduler_at(facts)
    found = scheduler.directives(JobSpec("j", "tune", "/root/jobs/j", "/w", asked_for(scheduler, script)))
    assert (
        *(scheduler.log_path(each, "tune", "7", None, False) for each in (found.log, found.error_log)),
    ) == logs


@pytest.mark.parametrize(
    ("facts", "script", "size", "cause"),
    [
        (PBS_ROUTED, None, {"nodes": 2}, "--nodes does not work under PBS"),
        (PBS_ROUTED, None, {"qos": "high"}, "--qos is Slurm's"),
        (PBS_ROUTED, None, {"extra": ["--constraint=x"]}, "--constraint is Slurm's"),
        (PBS_ROUTED, "#PBS -I", {}, "-I cannot be passed on"),
        (PBS_ROUTED, "#PBS -l walltime=2h", {}, "walltime=2h is not a time"),
        (PBS_ROUTED, "#$ -l gpu=1", {}, r"#\$ lines, and this cluster has PBS"),
        (gridengine_facts(), "#$ -sync yes", {}, "-sync cannot be passed on"),
        (gridengine_facts(), "#$ -pe smp", {}, "job.sh:2: -pe needs a value"),
        (gridengine_facts(consumable="YES"), None, {"gpus": 1, "cpus": 4}, "counts GPUs for each CPU"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(facts, script, size, cause):
    with pytest.raises(UsageError, match=cause):
        asked_for(scheduler_at(facts), script, **size)


def test_one_that_is_down_or_is_torque_never_leads_to_the_login_node():
    with pytest.raises(TemporaryError, match=r"PBS does not answer: .*cannot connect"):
        scheduler_at({"pbs-server": "qstat: cannot connect to server head (errno=15010)\nqstat failed"})
    with pytest.raises(TemporaryError, match="Grid Engine does not answer"):
        scheduler_at({"gridengine-complexes": "unable to send message to qmaster\nqconf failed"})
    with pytest.raises(UsageError, match="Torque"):
        scheduler_at(pbs_facts("", "", version="6.1.2"))


@pytest.mark.parametrize("name", ["gridengine", "pbs"])
def test_free_gpus_are_those_of_nodes_in_service(name):
    rows = scheduler_at(SITES[name]).capacity()
    assert {row["type"]: (row["free"], row["total"]) for row in rows} == {"v100": (1, 4), "a100": (4, 8)}


def test_pbs_finds_a_task_that_has_submitted_itself_again():
    path = "/root/jobs/sweep-1/queued.sh"
    jobs = [
        block("Job Id: 7[].head", job_state="B", script=path),
        block("Job Id: 7[0].head", job_state="X"),
        block("Job Id: 7[1].head", job_state="E"),
        block("Job Id: 7[2].head", job_state="R"),
        block(
            "Job Id: 12.head", job_state="Q", comment="Not Running: Insufficient ngpus", index=1, script=path
        ),
        block("Job Id: 13.head", job_state="R"),
    ]
    read = scheduler_at(PBS_ROUTED).read_queue
    queue = read(as_output({"pbs-queue": "".join(jobs) + "answered"}))
    assert {name: (job.id, str(job.status)) for name, job in queue.items()} == {
        "sweep-1_1": ("12", "PENDING (Q): Not Running: Insufficient ngpus"),
        "sweep-1_2": ("7", "RUNNING"),
    }
    assert read(as_output({"pbs-queue": jobs[0]})) is None


def test_how_a_job_ended_that_could_not_say_so_itself():
    ends = {"1": -29, "2": 265, "3[4]": -27, "5": 0}
    history = "".join(
        block(f"Job Id: {name}.h", job_state="F", Exit_status=code) for name, code in ends.items()
    )
    found = parse_history(history + block("Job Id: 6.h", job_state="F"))
    assert {name: (each.state, each.exit_code) for name, each in found.items()} == {
        "1": ("TIMEOUT", None),
        "2": ("FAILED", 137),
        "3_4": ("OUT_OF_MEMORY", None),
        "5": ("COMPLETED", 0),
        "6": ("CANCELLED", None),
    }
    record = "=" * 62 + "\njobnumber    {}\ntaskid       {}\nfailed       {}\nexit_status  {}\n"
    rows = [(1, "undefined", "37  : qmaster enforced h_rt", "137   (Killed)"), (2, 3, "1   : before job", 0)]
    found = parse_qacct("".join(record.format(*row) for row in rows))
    assert {name: each.state for name, each in found.items()} == {"1": "TIMEOUT", "2_3": "FAILED"}


def test_the_folder_that_a_job_was_submitted_from_is_its_own():
    assert [other_folder(f"cd ${name}", None) for name in ("SGE_O_WORKDIR", "PBS_O_WORKDIR")] == [None, None]
    assert other_folder("cd $PBS_O_HOME/code", None) == "$PBS_O_HOME/code"


@pytest.mark.parametrize(("first", "runs"), [("/bin/sh", "/bin/bash"), ("/usr/bin/env python",) * 2])
def test_grid_engines_shell_option_outranks_plain_sh(first, runs):
    text = f"#!{first}\n#$ -S /bin/bash\necho {{1..3}}\n"
    assert scheduler_at(gridengine_facts()).read_script(text.encode(), "job.sh").shebang == f"#!{runs}"


@pytest.mark.parametrize(
    ("script", "size"), [("#$ -l h=a1,gpu=1", {}), ("#$ -q 'lar*' -l gpu=1", {}), (None, {"node": "a1"})]
)
def test_a_job_that_names_its_host_is_sent_to_no_queue_without_it(script, size):
    facts = gridengine_facts()
    facts["gridengine-instances"] = facts["gridengine-instances"].replace("gpu@a1", "large@a1")
    scheduler = scheduler_at(facts)
    assert scheduler.partition == "gpu"
    allocation = asked_for(scheduler, script, **size)
    assert allocation.env_partition == "large" and allocation.options["-q"] != "gpu"


def test_a_reservation_is_used_only_by_name():
    scheduler = scheduler_at(PBS_ROUTED)
    assert "-q R4711" in header(scheduler, "#PBS -q R4711 -l select=1:ngpus=1")
    assert "-q R4711" in header(scheduler, partition="R4711") and "R4711" not in scheduler.all_partitions


@pytest.mark.parametrize(
    ("facts", "script", "hosts", "here"),
    [
        (PBS_ROUTED, "#PBS -l select=2:ngpus=1", "a1\na1\n", 2),
        (PBS_ROUTED, "#PBS -l select=2:ngpus=2:mpiprocs=2", "a1\na1\nv1\nv1\n", 2),
        (gridengine_facts(consumable="YES"), "#$ -pe mpi 6 -l gpu=1", "a1 2 gpu@a1 -\nv1 4 gpu@v1 -\n", 2),
    ],
)
def test_a_job_that_may_span_nodes_takes_as_many_gpus_as_this_one_was_given(facts, script, hosts, here):
    scheduler = scheduler_at(facts)
    found = scheduler.directives(JobSpec("j", "tune", "/root/jobs/j", "/w", asked_for(scheduler, script)))
    assert gpu_claims.share_of(found.supervisor["spread_gpus"], hosts) == here


def test_totals_that_a_site_splits_over_nodes_are_passed_on():
    scheduler, script = scheduler_at(PBS_ROUTED), "#PBS -q gpu -l ngpus=8,ncpus=96,mem=760gb"
    allocation = asked_for(scheduler, script)
    assert (allocation.nodes, allocation.gpus) == (2, 4)
    assert "-l ngpus=8 -l ncpus=96 -l mem=760gb" in header(scheduler, script)
    with pytest.raises(UsageError, match="the most is 4"):
        asked_for(scheduler, "#PBS -q gpu -l ngpus=8,ncpus=4")


def test_a_gpu_that_a_job_has_taken_and_not_touched_is_left_to_it():
    cards = [gpu_claims.NodeGpu(str(number), f"GPU-{os.getpid()}-{number}", "") for number in range(2)]
    assert gpu_claims._claim(cards, 1) == cards[1:]
    assert gpu_claims.unclaimed(cards) == cards[:1]
    gpu_claims._claims.pop().close()


def test_tasks_that_submit_themselves_again_together_are_all_waited_for(tmp_path):
    scheduler, folder = scheduler_at(PBS_ROUTED), "/root/jobs/j"
    again = scheduler.directives(JobSpec("j", "tune", folder, str(tmp_path), asked_for(scheduler))).files
    copy = f"    Submit_arguments = -N tune {folder}/queued.sh"
    commands = {
        "qselect": "ls live",
        "qstat": 'for word; do case $word in [0-9]*) echo "Job Id: $word"; cat "live/$word" ;; esac; done',
        "qsub": "cp live/7* live/9.head; echo 9.head",
        # Another task submits itself, and tells the waiting job, just before this one's list replaces that.
        "qalter": 'cp live/7* live/10.head; echo "$2" >altered',
    }
    (tmp_path / "live").mkdir()
    (tmp_path / "live/7[].head").write_text(f"{copy}\n")
    (tmp_path / "live/8.head").write_text("    depend = afterany:7[].head@head\n")
    for name, text in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PBS_ARRAY_ID": "7[].head",
        "HOME": str(tmp_path),
    }
    subprocess.run(["sh", "-c", again["again.sh"], "sh", "1", "2"], env=variables, check=True, timeout=20)
    assert (tmp_path / "altered").read_text() == "depend=afterany:7[].head:9.head:10.head\n"


def test_no_gpu_is_taken_where_the_driver_does_not_say_which_are_free(write, tmp_path, monkeypatch):
    write("bin/nvidia-smi", "#!/bin/sh\nexit 9\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpu_claims, "DRIVER_WAIT_S", 0)
    assert gpu_claims.take_gpus(str(tmp_path), 1, None) is None
