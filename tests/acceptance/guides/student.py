"""Someone with a shipped playbook, a project, and no ssh configuration beyond a key."""

from tests.lab.topology import BASTION, HOSTS

# The simulated driver runs no kernel, so in the lab this trains on the CPU of the node that holds its GPU.
TRAIN = """
import os, subprocess, torch, torchvision

device = "cuda" if torch.cuda.is_available() else "cpu"
card = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "-i",
                                os.environ["CUDA_VISIBLE_DEVICES"].split(",")[0]]).decode().strip()
print("torch for CUDA", torch.version.cuda, "beside a", card)

torch.manual_seed(0)
torch.set_num_threads(1)
model, images = torch.nn.Linear(64, 2).to(device), torch.randn(512, 64).to(device)
optimizer, losses = torch.optim.SGD(model.parameters(), 0.1), []
for step in range(1, 121):
    loss = torch.nn.functional.cross_entropy(model(images), (images[:, 0] > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        losses.append(loss.item())
        print("[1, %5d] loss: %.3f" % (step, losses[-1]))
print("Finished Training")
"""


def address(host):
    return HOSTS[host].address


class Student:
    def __init__(self, laptop):
        self.laptop, self.user, self.commands = laptop, laptop.user, 0
        laptop.work_in("coursework")
        laptop.write("train.py", TRAIN)

    def enrol(self, site, **addresses):
        """Every host that the playbook names is replaced, and nothing else is."""
        assert "host" in addresses and addresses.keys() <= {"host", "nodes"}
        self.laptop.playbook(site, extends=site, user=self.user.name, via=BASTION, **addresses)

    def types(self, line, **options):
        self.commands += 1
        return self.laptop.json(*line.split()[1:], **options)

    def output_of(self, job):
        return self.laptop.run("logs", job["job"]).stdout

    def has_trained(self, job):
        losses = self.laptop.json("metrics", "export", job["job"])["series"]["loss"]
        return len(losses) == 6 and losses == sorted(losses, reverse=True) and losses[-1] < losses[0]
