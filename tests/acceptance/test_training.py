"""Jobs with real torch, in the environment that provision made."""

import json

import pytest

from tests.acceptance.jobs import ODD_ARGUMENTS, Submitter

DISTRIBUTED = """
import json, os, socket, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(50):
    x = torch.randn(16, 4)
    loss = (model(x)[:, 0] - x.sum(1)).square().mean()
    optimizer.zero_grad(); loss.backward(); optimizer.step()
found = [None] * dist.get_world_size()
dist.all_gather_object(found, [socket.gethostname(), model.module.weight.sum().item(), sys.argv[1:]])
if dist.get_rank() == 0:
    print(json.dumps(found))
dist.barrier()
os._exit(0)  # gloo's threads can abort an interpreter that is shutting down
"""


@pytest.mark.parametrize(
    ("flags", "nodes"),
    [
        ("--cluster login --partition mixed --nodes 2 --launcher torchrun", ["gpu1", "gpu2"]),
        ("--cluster login --partition mixed --nodes 2", ["gpu1", "gpu2"]),
        ("--cluster bare --gpus 2 --launcher torchrun", ["bare", "bare"]),
    ],
)
def test_training_on_several_gpus(veteran, gpus, flags, nodes):
    gpus.set_card("bare", utilization=0)
    veteran.write("train.py", DISTRIBUTED)
    command = ["--no-monitor", "--follow", "--env", "gtx1060", "--", "python", "train.py", *ODD_ARGUMENTS]
    printed = veteran.run("submit", *flags.split(), *command).stdout
    ranks = json.loads(next(line for line in printed.splitlines() if line.startswith("[[")))
    assert [rank[0] for rank in ranks] == nodes and ranks[1][2] == ODD_ARGUMENTS
    assert ranks[0][1] == ranks[1][1] == pytest.approx(4, abs=0.05)


def test_submit_alone_sets_up_the_project_and_follows_its_requirements(veteran):
    veteran.write(
        "provision.yaml",
        "cluster: login\nenv: {name: first, packages: six==1.16.0}\njob: {cpus: 2, time: 10m}",
    )
    veteran.write(
        "src/train.py",
        "import six, torch, provision_agent; provision_agent.log(six=float(six.__version__[:4]))",
    )
    jobs, command = Submitter(veteran, "login"), ["submit", "--no-monitor", "--", "python", "src/train.py"]

    def version_used():
        document = veteran.json(*command)
        assert document["time_s"] == 600
        return jobs.finish(document["job"])["results"]["six"]

    assert version_used() == 1.16
    assert "Setting up" not in veteran.run(*command).stderr
    veteran.write("provision.yaml", (veteran.folder / "provision.yaml").read_text().replace("1.16", "1.17"))
    assert version_used() == 1.17
    veteran.run("env", "rollback")
    assert version_used() == 1.16
