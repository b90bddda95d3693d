"""`--gpu-memory`, and the advice on a job's size, against real Slurm and bare nodes."""

import re
import time
from contextlib import ExitStack

from tests.lab import slurm
from tests.lab.machines import on, wait_until

WHERE = "echo on $SLURMD_NODENAME"
OUT_OF_MEMORY = "echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.'; exit 1"


def queued(site, job):
    said = on("login", f"scontrol -o show job {site.show(job)['slurm_id']}").stdout
    return dict(re.findall(r"(\w+)=(\S*)", said))


def test_one_job_asks_for_every_open_partition_and_keeps_off_smaller_cards(on_slurm):
    laptop, barred = on_slurm.laptop, {"staff": "AllowGroups=root", "paid": "AllowAccounts=rich"}
    barred |= {"urgent": "AllowQos=high", "brief": "MaxTime=10", "off": "State=DOWN"}
    slurm.add_accounts(on_slurm.user, "vision")
    with ExitStack() as stack:
        for name, settings in barred.items():
            stack.enter_context(slurm.partition(name, f"Nodes=gpu2 {settings}"))
        planned = laptop.json(*on_slurm.arguments("--gpu-memory", "24G", "--dry-run", "--", "true"))
    usable = [each for each in planned["choices"] if not each["refusal"]]
    assert {(each["partition"], each["type"], each["memory_mib"]) for each in usable} == {
        ("a100", "a100", 40960),
        ("mixed", "a100", 40960),
    }
    assert planned["partition"] == "a100,mixed" and all(
        abs(each["start"] - time.time()) < 99 for each in usable
    )

    failed = on_slurm.shell(f'{WHERE}; [ "$SLURMD_NODENAME" = gpu2 ] || {{ {OUT_OF_MEMORY}; }}')
    advice = on_slurm.finish(failed, expect=1)["advice"]
    assert "the next size here is 40G (a100)" in advice
    again = laptop.json(*re.search(r"`provision (.*)`", advice)[1].split())
    assert again["partition"] == "a100,mixed" and on_slurm.output(again["job"]) == "on gpu2\n"
    assert laptop.json("rerun", again["job"])["partition"] == "a100,mixed"


def test_a_probe_reads_what_no_name_tells_and_a_pending_job_hears_what_would_start(on_slurm, gpus):
    laptop = on_slurm.laptop
    gpus.set_card("gpu2", memory_mib=23028)
    with slurm.shaped({"gpu1": None, "gpu2": None}):
        assert {row["memory_mib"] for row in laptop.json("gpus", "--cluster", "login")["partitions"]} == {
            None
        }
        holder = on_slurm.shell(f"{WHERE}; sleep 300", "--gpu-memory", "24G", "--cpus", "12")
        on_slurm.until_printed(holder, "on gpu2")
        shown = laptop.run("gpus", "--cluster", "login").stdout
        assert re.search(r"a100 +24G ", shown) and re.search(r"mixed +6G\+ ", shown)

        waiting = on_slurm.shell(WHERE, "--gpu-memory", "24G", "--cpus", "8")
        wait_until(lambda: "room for it" in on_slurm.show(waiting)["reason"], "the advice")
        job = queued(on_slurm, waiting)
        assert (job["JobState"], {*job["Partition"].split(",")}, job["ExcNodeList"]) == (
            "PENDING",
            {"a100", "mixed"},
            "gpu1",
        )
        on_slurm.wrap("sbatch", 'echo "$*" >>~/calls; exec $real "$@"')
        assert laptop.json("explain", waiting)["advice"] == "There is room for it now with --cpus 4."
        assert not (on_slurm.user.home / "calls").exists()


def test_the_environment_of_an_earlier_run_serves_and_gpus_it_cannot_use_are_left_out(veteran, gpus):
    gpus.set_card("gpu1", "k80")
    with slurm.shaped({"gpu1": "k80", "gpu2": "a100"}):
        flags = ["--cluster", "login", "--no-monitor", "--gpu-memory", "12G"]
        submitted = veteran.json("submit", *flags, "--", "sh", "-c", f"{WHERE}; command -v python")
        assert submitted["partition"] == "a100,mixed"
        assert any("k80 is left out" in each and "no kernels" in each for each in submitted["warnings"])
        veteran.json("wait", submitted["job"], "--timeout", "60s")
        assert re.match(r"on gpu2\n.*/env/bin/python", veteran.run("logs", submitted["job"]).stdout)
        assert veteran.json("rerun", submitted["job"])["partition"] == "a100,mixed"


def test_of_bare_nodes_one_with_enough_is_chosen(on_bare, gpus):
    laptop = on_bare.laptop
    for node in ("gpu1", "gpu2"):
        gpus.set_card(node, utilization=0, used_mib=4)
    on_bare.cluster = laptop.playbook("pair", host="login", scheduler="ssh", nodes=["gpu1", "gpu2"])
    laptop.write("provision.yaml", "job:\n  gpu_memory: 40G\n")
    assert on_bare.output(on_bare.shell("uname -n")) == "gpu2\n"
    refused = laptop.run(*on_bare.arguments("--gpu-memory", "48G", "--", "true"), expect=2).error()
    assert "no node has 1 GPU with 48G" in refused and "A100-SXM4-40GB (40G)" in refused
