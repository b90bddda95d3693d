"""Shells, notebooks and tunnels."""

import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests
import websocket

from tests.acceptance.test_daemon import cut_connections
from tests.lab import internet, topology
from tests.lab.machines import on, run, wait_until

PLAIN = ["--no-env", "--no-monitor"]


def get(url, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=60, **options)


def answers(url):
    with suppress(requests.ConnectionError):
        return get(url).ok
    return False


def typed(terminal, line, expected):
    terminal.sendline(line)
    terminal.expect(expected)


@pytest.mark.parametrize("where", ["on_slurm", "on_bare"])
def test_a_shell_is_a_real_terminal_on_a_gpu(request, where):
    site = request.getfixturevalue(where)
    site.laptop.work_in("project")
    site.laptop.write("train.py", "")
    terminal = site.laptop.at_terminal("shell", "--cluster", site.cluster, *PLAIN)
    terminal.expect(r"\$ $")
    typed(
        terminal,
        "echo $(uname -n) gpu=$CUDA_VISIBLE_DEVICES $(ls) $(stty size)",
        r"(gpu1|bare) gpu=0 train.py 50 200",
    )
    terminal.setwinsize(30, 100)
    typed(terminal, "sleep 0.5; sh -c 'stty size; exec sleep 100'", "30 100")
    terminal.sendintr()
    typed(terminal, "echo status=$?; exit 3", "status=130")
    terminal.read()
    assert terminal.wait() == 3
    assert [(job["state"], job["exit_code"]) for job in site.laptop.json("jobs")["jobs"]] == [
        ("COMPLETED", 0)
    ]


def test_tmux_outlives_the_terminal_and_ssh_reaches_the_node(on_slurm, tmp_path):
    laptop = on_slurm.laptop
    terminal = laptop.at_terminal("shell", "--cluster", "login", "--tmux", *PLAIN)
    terminal.expect(r"0:\w+")
    typed(terminal, "kept=$((6 * 7)); echo set$kept", "set42")
    terminal.send("\x02d")
    terminal.expect(r"provision shell --job (\S+)`")
    job = terminal.match[1]
    config = tmp_path / "config"
    config.write_text(
        laptop.run("shell", "--job", job, "--ssh-entry").stdout + on_slurm.user.ssh_config.read_text()
    )
    assert run("ssh", "-F", config, "-o", "BatchMode=yes", job, "uname -n").stdout == "gpu1\n"
    again = laptop.at_terminal("shell", "--job", job)
    again.expect(r"0:\w+")
    typed(again, "echo again$kept; sleep 1; exit", "again42")
    assert on_slurm.finish(job)["state"] == "COMPLETED"


def test_run_on_an_allocation_passes_bytes_and_status(anywhere):
    command = "uname -n; echo gpus=$CUDA_VISIBLE_DEVICES; printf 'a\\r\\nb\\0\\033'; exit 5"
    result = anywhere.laptop.json(
        "run", "--cluster", anywhere.cluster, *PLAIN, "--gpus", "2", "sh", "-c", command, expect=5
    )
    assert result["stdout"] == f"{result['node']}\ngpus=0,1\na\r\nb\0\x1b" and not result["is_kept"]


def test_a_tunnel_needs_no_forwarding_and_comes_back_after_a_cut(on_slurm):
    laptop, user = on_slurm.laptop, on_slurm.user
    user.write_ssh_config(f"Host login\n  Port {topology.NO_FORWARDING}")
    job = on_slurm.shell("head -c 3M /dev/urandom >~/blob; cd; exec python3 -m http.server -b 127.0.0.1 8123")
    on_slurm.until_printed(job, "Serving")
    opened = laptop.json("tunnel", "8123", "--job", job)
    with ThreadPoolExecutor(12) as pool:  # more than sshd has sessions
        assert set(pool.map(lambda _: get(opened["url"] + "blob").content, range(12))) == {
            (user.home / "blob").read_bytes()
        }
    cut_connections(user)
    wait_until(lambda: answers(opened["url"]), "the tunnel to come back")
    assert [each["port"] for each in laptop.json("tunnel", "--list")["tunnels"]] == [opened["port"]]
    laptop.run("tunnel", "--stop", opened["port"])
    assert not answers(opened["url"])


def execute(url, code):
    base, token = re.fullmatch(r"http(.*)/lab\?token=(\w+)", url).groups()
    with requests.Session() as session:
        session.trust_env = False
        kernel = session.post(f"http{base}/api/kernels?token={token}", timeout=60).json()["id"]
    channel = websocket.create_connection(
        f"ws{base}/api/kernels/{kernel}/channels?token={token}", 90, http_no_proxy=["*"]
    )
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "s", "version": "5.3"}
    request = {
        "header": header,
        "parent_header": {},
        "metadata": {},
        "content": {"code": code, "silent": False},
    }
    channel.send(json.dumps(request | {"channel": "shell"}))
    while (message := json.loads(channel.recv()))["msg_type"] not in ("stream", "error"):
        pass
    return message["content"].get("text") or message["content"]


def listening_ports(node, user):
    uid = user.home.stat().st_uid
    return on(node, f"awk '$4 == \"0A\" && $8 == {uid} {{ print $2 }}' /proc/net/tcp").stdout.split()


def test_jupyter_runs_a_cell_in_the_environment_on_a_gpu_node(veteran):
    veteran.playbook("lab", host="login", slurm={"partition": "gtx1060"})
    opened = veteran.json("open", "jupyter", "--cluster", "lab", "--no-monitor")
    try:
        cell = "import os, torch; print(os.uname()[1], os.environ['CUDA_VISIBLE_DEVICES'], torch.ones(3).sum().item())"
        assert execute(opened["url"], cell) == "gpu1 0 3.0\n"
        assert "JupyterLab" in get(opened["url"]).text
        assert get(opened["url"].partition("/lab")[0] + "/api/kernels").status_code == 403
        assert opened["url"].partition("token=")[2] not in veteran.run("logs", opened["job"]).stdout
        assert veteran.json("open", "jupyter", "--cluster", "lab")["url"] == opened["url"]
        assert [each["url"] for each in veteran.json("open", "list")["services"]] == [opened["url"]]
    finally:
        assert veteran.json("open", "stop", "jupyter")["stopped"] == [opened["job"]]
    assert not answers(opened["url"])


@pytest.mark.parametrize("services_on", ["login", "job"])
def test_tensorboard_outlives_the_job_and_opens_no_port(on_slurm, services_on):
    laptop, user = on_slurm.laptop, on_slurm.user
    on_slurm.cluster = laptop.playbook("site", host="login", services_on=services_on)
    opened = laptop.json("open", "tensorboard", "--cluster", "site")
    assert opened["node"] == {"login": "login", "job": "gpu1"}[services_on]
    write = "from tensorboard.summary import Writer; w = Writer('runs/a'); w.add_scalar('loss', 0.25, 3); w.close()"
    job = on_slurm.shell(f'~/.provision/tools/tensorboard-*/bin/python -c "{write}"')
    on_slurm.finish(job)
    scalars = f"{opened['url']}data/plugin/scalars/scalars?run={job}/runs/a&tag=loss"
    assert wait_until(lambda: get(scalars), "the run to show").json()[0][1:] == [3, 0.25]
    assert services_on == "job" or not listening_ports("login", user)
    assert laptop.json("wait")["job"] == job  # `last` is the user's own
    laptop.run("open", "stop", "all")


def test_a_job_plots_to_visdom_on_a_cluster_with_no_internet(on_slurm):
    laptop = on_slurm.laptop
    internet.disconnect("login")
    try:
        url = laptop.json("open", "visdom", "--cluster", "login")["url"]
    finally:
        internet.connect("login")
    plot = (
        "import os, visdom; e = os.environ; "
        "v = visdom.Visdom(e['VISDOM_SERVER'], port=e['VISDOM_PORT'], base_url=e['VISDOM_BASE_URL']); "
        "v.line([3, 1.5], win='w')"
    )
    on_slurm.finish(on_slurm.shell(f'~/.provision/tools/visdom-*/bin/python -c "{plot}"'))
    with requests.Session() as session:
        session.trust_env = False
        shown = session.post(f"{url}win_data", json={"win": "w", "eid": "main"}, timeout=30).json()
    assert shown["content"]["data"][0]["y"] == [3, 1.5] and "main.js" in get(url).text
    assert "plotly" in get(f"{url}static/js/plotly-plotly.min.js", allow_redirects=False).headers["Location"]
    assert get(url.rsplit("/", 2)[0]).status_code == 404
    laptop.run("open", "stop", "visdom")
    assert "every user of the cluster" in laptop.run("open", "visdom", "--no-token").stderr
    laptop.run("open", "stop", "visdom")
