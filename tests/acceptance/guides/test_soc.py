"""NUS's School of Computing: through Sunfire to nodes with no scheduler, some reserved, on driver 460."""

import pytest

from tests.acceptance.guides.student import address
from tests.lab.machines import file_on

pytestmark = pytest.mark.slow
MESSAGE = "Reserved till 30 Apr 2099 : xgpb0 (FYP)\nReserved 10 Jan 2020 - 7 May 2099 : xgpc5-9 (a course)\n"


@pytest.fixture
def site(student, gpus):
    """Both names lead to the lab's one bare node."""
    student.user.write_ssh_config(f"Host xgpc*\n  HostName {address('bare')}")
    gpus.set_card("bare", "v100", driver="460.91.03", utilization=0, used_mib=0)
    gpus.set_processes("bare", {0: 1})  # someone else's
    (motd := file_on("bare", "/etc/motd")).write_text(MESSAGE)
    yield
    motd.write_text("")


def test_from_nothing_to_training_on_a_free_gpu(student, site):
    student.enrol("soc", host="xgpc0", nodes=["xgpc5", "xgpc0"])

    free = student.types("provision gpus --cluster soc")
    ready = student.types("provision --cluster soc --proof cpu")
    job = student.types("provision submit --follow train.py")

    assert [(node["node"], node["free"], bool(node["reserved"])) for node in free["nodes"]] == [
        ("xgpc5", 0, True),
        ("xgpc0", 1, False),
    ]
    assert ready["gpus"][0]["driver"] == "460.91.03" and ready["build"]["variant"].startswith("cu11")
    assert (
        ready["proof"]["passed"]
        and "Finished Training" in student.output_of(job)
        and student.has_trained(job)
    )
    series = student.laptop.json("metrics", "export", job["job"], "--resources")["series"]
    assert [name for name in series if name.startswith("provision_gpu_memory_used_bytes")] == [
        'provision_gpu_memory_used_bytes{node="bare",gpu="1",uuid="GPU-bare-1"}'
    ]
