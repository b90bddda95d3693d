"""What PBS and Grid Engine print at sites of several kinds."""

from provision.config.settings import load_settings
from provision.core.layout import Layout
from provision.core.ui import UI
from provision.schedulers.base import SchedulerContext
from provision.schedulers.registry import detect_scheduler
from provision.ssh.remote import LocalRemote
from provision.ssh.script import Output


def block(head, indent=4, **attributes):
    lines = (f"{' ' * indent}{name.replace('__', '.')} = {value}\n" for name, value in attributes.items())
    return f"{head}\n{''.join(lines)}\n"


def pbs_queue(name, kind="Execution", **attributes):
    counts = "Transit:0 Queued:3 Held:1 Waiting:0 Running:2 Exiting:0 Begun:0 "
    return block(
        f"Queue: {name}", queue_type=kind, state_count=counts, **attributes, enabled=True, started=True
    )


def pbs_node(name, state="free", used=0, sharing="default_shared", **has):
    available = {f"resources_available__{key}": value for key, value in ({"host": name} | has).items()}
    return block(name, 5, Mom=name, state=state, **available, resources_assigned__ngpus=used, sharing=sharing)


def pbs_facts(queues, nodes, version="2022.1.3.20230614134139"):
    server = block("Server: head", server_state="Active", default_queue="normal", pbs_version=version)
    return {"pbs-server": server, "pbs-user": "kim\nlab staff", "pbs-queues": queues, "pbs-nodes": nodes}


_GPU_HALF = {"ncpus": 24, "mem": "196608000kb", "ngpus": 2, "Qlist": "gpu"}
# Jobs are routed, nodes are split by socket, and one queue is for another group.
PBS_ROUTED = pbs_facts(
    pbs_queue("normal", resources_max__walltime="48:00:00", default_chunk__Qlist="cpu")
    + pbs_queue("gpu", "Route", route_destinations="gpu-exec")
    + pbs_queue(
        "gpu-exec", from_route_only=True, resources_max__walltime="24:00:00", default_chunk__Qlist="gpu"
    )
    + pbs_queue("theirs", acl_group_enable=True, acl_groups="physics", default_chunk__Qlist="gpu")
    + pbs_queue("R4711"),
    pbs_node("c1", ncpus=48, mem="192gb", Qlist="cpu")
    + pbs_node("v1[0]", host="v1", used=2, gpu_model="v100", **_GPU_HALF)
    + pbs_node("v1[1]", host="v1", used=1, gpu_model="v100", **_GPU_HALF)
    + pbs_node("a1", gpu_model="a100", **_GPU_HALF | {"ngpus": 4})
    + pbs_node("a2", "state-unknown,down", gpu_model="a100", **_GPU_HALF | {"ngpus": 4}),
)
# Every job gets whole nodes, and its script names no GPU.
PBS_WHOLE_NODES = pbs_facts(
    pbs_queue("normal", resources_max__walltime="01:00:00"),
    "".join(pbs_node(f"x{n}", sharing="force_exclhost", ncpus=64, mem="512gb", ngpus=4) for n in range(2)),
)


def gridengine_facts(gpu="gpu", consumable="JOB", memory="mem"):
    def instance(name, state, limit, **values):
        resources = "".join(
            f'<resource name="{key}" type="hc">{text}</resource>\n' for key, text in values.items()
        )
        return (
            f"<Queue-List>\n<name>{name}</name>\n<slots_used>0</slots_used>\n<slots_total>32</slots_total>\n"
            f'<state>{state}</state>\n<resource name="mem_total" type="hl">187.5G</resource>\n'
            f'{resources}<resource name="h_rt" type="qf">{limit}</resource>\n</Queue-List>\n'
        )

    instances = [
        instance("normal@c1", "", "48:00:00"),
        instance("gpu@v1", "", "24:00:00", **{gpu: 1, "gpu_model": "v100"}),
        instance("gpu@a1", "", "24:00:00", **{gpu: "4.000000", "gpu_model": "a100"}),
        instance("gpu@a2", "au", "24:00:00", **{gpu: 4, "gpu_model": "a100"}),
    ]
    return {
        "gridengine-complexes": "#name shortcut type relop requestable consumable default urgency\n#------\n"
        f"{gpu} g INT <= YES {consumable} 0 0\ngpu_mem gmem INT <= YES YES 0 0\n"
        f"gpu_model gm RESTRING == YES NO NONE 0\n{memory} m MEMORY <= YES YES 1G 0\nhostname h HOST == YES NO NONE 0",
        "gridengine-instances": f"<job_info>\n<queue_info>\n{''.join(instances)}</queue_info>\n</job_info>",
        "gridengine-hosts": "".join(
            f"hostname {name}\ncomplex_values {gpu}=4\n" for name in ("v1", "a1", "a2")
        ),
        "gridengine-queues": "qname normal\npe_list mpi smp\nqname gpu\npe_list gpu-a100 mpi sharedmem\n",
        "gridengine-environments": "pe_name mpi\nallocation_rule $fill_up\n"
        + "".join(
            f"pe_name {name}\nallocation_rule $pe_slots\n" for name in ("smp", "sharedmem", "gpu-a100")
        ),
        "gridengine-projects": "Gold",
    }


SLURM = {
    "sinfo": "c1|normal*|idle|(null)|up|2-00:00:00|48|192000|(null)\n"
    "v1|gpu|mixed|gpu:v100:4|up|1-00:00:00|48|384000|(null)\n"
    "a1|gpu|idle|gpu:a100:4|up|1-00:00:00|24|192000|(null)\n"
    "a2|gpu|down*|gpu:a100:4|up|1-00:00:00|24|192000|(null)"
}


def as_output(sections):
    return Output(0, (("", ""), *sections.items()), "")


def scheduler_at(facts, excluded=(), **playbook):
    settings = load_settings("login.example.edu", playbook)
    avoided = dict.fromkeys(excluded, "it failed")
    context = SchedulerContext(
        settings, None, LocalRemote(), UI(), Layout("/root"), "kim", "/home/kim", avoided
    )
    return detect_scheduler(context, as_output(facts))
