"""What another user of this machine gets from our ports and command lines. No lab is needed."""

# ruff: noqa: F811 - fixtures that are imported

import json
import os
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

import psutil
import pytest

from provision.core.platform import browser as own_browser
from provision.core.platform import socket_owner
from provision.metrics.servers import prometheus
from tests.acceptance.local import (  # noqa: F401
    NOBODY,
    as_user,
    command_lines,
    curl,
    far_end,
    here,
    processes_of,
    urls_of,
)
from tests.acceptance.test_views import browser  # noqa: F401
from tests.conftest import skip_or_fail
from tests.lab.machines import wait_until

QUERY = "/api/v1/query?query=vector(42)"
PYTHON = "/usr/bin/python3"  # one that any user may run


def test_prometheus_answers_its_owner_alone(here):
    laptop = here.laptop
    url = laptop.json("daemon", "start")["prometheus_url"]
    assert f" {url}\n" in laptop.run("status").stdout
    assert '"42"' in curl(url + QUERY)[1] and curl(url, "--location")[0] == 200
    assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + QUERY).status == 200

    ports = urls_of(processes_of(laptop.home, "prometheus"))
    assert len(ports) == 2 and url in ports and all(each.startswith("http://127.0.0.1:") for each in ports)
    for port in ports:
        for path in (QUERY, "/", "/metrics", "/federate", "/api/v1/status/flags", "/debug/pprof/cmdline"):
            assert curl(port + path, uid=NOBODY)[0] == 401
        assert curl(f"{port}/api/v1/write", "--data", "x", uid=NOBODY)[0] == 401
        assert curl(port + QUERY, "--user", "provision:", uid=NOBODY)[0] == 401


def test_its_passwords_are_in_private_files_only_and_one_lets_another_account_in(here):
    laptop, folder = here.laptop, here.laptop.home / "state/prometheus"
    started = laptop.run("daemon", "start", "--json")
    url, password = started.json["prometheus_url"], (folder / "password").read_text().strip()
    header = json.loads((folder / "process.json").read_text())["backend"]["authorization"]
    logs = "".join(path.read_text() for path in laptop.home.rglob("*.log"))
    for secret in (password, header.removeprefix("Basic ")):
        assert len(secret) >= 32 and secret not in command_lines() + logs + started.stdout + started.stderr
    assert {(folder / name).stat().st_mode & 0o077 for name in ("password", "process.json", "web.yml")} == {0}

    laptop.run("daemon", "stop")
    assert laptop.json("daemon", "start")["prometheus_url"] == url
    assert curl(url + QUERY, "--user", f"provision:{password}", uid=NOBODY)[0] == 200
    assert curl(url + QUERY, "--header", f"Authorization: {header}", uid=NOBODY)[0] == 401


def test_a_proxy_that_dies_comes_back_and_ends_with_its_server(here):
    laptop = here.laptop
    url = laptop.json("daemon", "start")["prometheus_url"]
    processes_of(laptop.home, "prometheus")[1].kill()
    wait_until(lambda: curl(url + QUERY)[0] == 200, "the proxy to come back")
    wait_until(lambda: laptop.json("status")["prometheus_url"] == url, "its record")
    psutil.Process(laptop.json("status")["daemon"]["pid"]).kill()
    processes_of(laptop.home, "prometheus")[0].kill()
    wait_until(lambda: not processes_of(laptop.home, "prometheus"), "the proxy to end")


def test_other_peoples_pages_do_not_borrow_the_owners_access(url):
    assert curl(url + QUERY, "--header", f"Origin: {url}")[0] == 200
    assert curl(url + QUERY, "--header", "Host: localhost:9999")[0] == 200  # as through `ssh -L`
    for header in ("Host: rebound.example", "Origin: http://127.0.0.1:1", "Origin: null"):
        assert curl(url + QUERY, "--header", header)[0] == 401


def test_the_proxy_carries_many_requests_and_large_ones_and_outlives_bad_ones(url):
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as connection:
        connection.sendall(b"\xff not HTTP")
    assert curl(url + QUERY, "--header", "Host: [")[0] != 200
    assert curl(url + QUERY, url + QUERY)[1].count('"42"') == 2
    body = prometheus.data_folder() / "body"
    body.write_text(f"padding={'x' * (2 << 20)}&query=vector(7)")
    assert '"7"' in curl(f"{url}/api/v1/query", "--data", f"@{body}")[1]


def test_prometheus_draws_a_graph_in_a_browser(url, browser):
    page, refused = browser.new_page(), []
    page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    page.goto(url)
    # As the page of Prometheus 3 asks. With a password in the address, Chromium throws here.
    assert page.evaluate(f"fetch('{QUERY}').then(answer => answer.json())")["status"] == "success"
    with page.expect_response(lambda response: "query_range" in response.url):
        page.goto(f"{url}/graph?g0.expr=vector(42)&g0.tab=0")
    page.wait_for_selector(".graph svg path, canvas", state="attached")
    page.close()
    assert not refused


@contextmanager
def tunnel_to(here, port, *flags):
    process = here.laptop.start("tunnel", port, "--cluster", here.name, *flags)
    try:
        yield process.stdout.readline().split()[-1]
    finally:
        process.terminate()
        process.communicate(timeout=30)


@pytest.mark.parametrize("flags", [[], ["--no-daemon"]], ids=["daemon", "no-daemon"])
def test_a_tunnel_carries_its_owner_alone(here, far_end, flags):
    port, asked = far_end
    with tunnel_to(here, port, *flags) as url:
        assert curl(url + "theirs", uid=NOBODY) == (0, "")
        assert curl(url + "ours") == (200, "private") and asked == ["/ours"]


@contextmanager
def connection_from(uid, host="127.0.0.1", then="input()"):
    if os.geteuid():
        skip_or_fail("acting as a second user needs root")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; s = socket.create_connection(('{host}', {listener.getsockname()[1]})); {then}"
        listener.settimeout(60)
        with subprocess.Popen([PYTHON, "-c", code], user=uid, cwd="/", stdin=subprocess.PIPE) as client:
            with listener.accept()[0] as connection:
                yield connection, client
            client.kill()


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_whose_a_connection_is_with_proc_and_without(host):
    if ":" in host and not os.path.exists("/proc/net/tcp6"):  # noqa: PTH110
        pytest.skip("this kernel has no IPv6")
    for uid in (0, NOBODY):
        with connection_from(uid, host) as (connection, _):
            assert socket_owner.is_own(connection) == (uid == 0)
            ends = connection.getpeername(), connection.getsockname()
            assert socket_owner.is_in_own_process(*ends) == (uid == 0)


def test_an_unprivileged_owner_is_told_from_another():
    for uid, is_own in ((NOBODY, True), (NOBODY - 1, False), (0, True)):
        with connection_from(uid) as (connection, _):
            check = (
                "import os, socket; from provision.core.platform import socket_owner; import encodings.ascii; "
                f"os.setuid({NOBODY}); print(socket_owner.is_own(socket.socket(fileno=0)))"
            )
            said = subprocess.run(
                [sys.executable, "-c", check], stdin=connection, capture_output=True, text=True
            )
            assert said.stdout == f"{is_own}\n", said.stderr


def test_a_client_that_has_already_left_is_not_taken_for_root():
    with connection_from(NOBODY, then="s.sendall(b'x'); s.close()") as (connection, client):
        client.wait(60)
        assert connection.recv(9) == b"x" and not socket_owner.is_own(connection)


def test_the_browser_is_given_no_token_and_still_arrives(browser, far_end, write, tmp_path, monkeypatch):
    (port, asked), token = far_end, os.urandom(16).hex()
    write("browser", f'#!/bin/sh\necho "$@" >{tmp_path}/given\n').chmod(0o755)
    monkeypatch.setenv("BROWSER", str(tmp_path / "browser"))
    monkeypatch.setattr(own_browser.webbrowser, "_tryorder", None)  # it reads BROWSER once
    assert own_browser.open_in_browser(f"http://127.0.0.1:{port}/lab?token={token}")
    given = (tmp_path / "given").read_text().strip()
    assert token not in given + command_lines()
    assert curl(given, "--include", uid=NOBODY) == (0, "")
    page = browser.new_page()
    page.goto(given)
    assert page.inner_text("body") == "private" and asked[0] == f"/lab?token={token}"
    page.close()
    assert curl(given)[0] == 0


def test_tensorboard_on_this_machine_opens_no_port_but_its_tunnel(here):
    laptop = here.laptop
    opened = laptop.json("open", "tensorboard", "--cluster", here.name)
    try:
        assert "TensorBoard" in curl(opened["url"])[1] and curl(opened["url"], uid=NOBODY) == (0, "")
        assert not urls_of(service_processes(here))
        connect = f"import socket; socket.socket(socket.AF_UNIX).connect({opened['to']!r})"
        assert "PermissionError" in as_user(NOBODY, PYTHON, "-c", connect).stderr
    finally:
        laptop.run("open", "stop", "all")


def test_visdom_on_this_machine_gives_nothing_without_its_secret(here, write, tmp_path):
    laptop = here.laptop
    write("browser", f'#!/bin/sh\necho "$@" >{tmp_path}/given\n').chmod(0o755)
    laptop.environment["BROWSER"] = str(tmp_path / "browser")
    url = laptop.run("open", "visdom", "--cluster", here.name).stdout.splitlines()[0].split()[-1]
    try:
        secret, given = url.split("/")[3], (tmp_path / "given").read_text().strip()
        assert "main.js" in curl(given, "--location")[1] and curl(url, uid=NOBODY) == (0, "")
        (port,) = (each.replace("0.0.0.0", "127.0.0.1") for each in urls_of(service_processes(here)))
        for path in ("/", "/env/main", "/socket", "/static/js/main.js", "/favicon.ico", "/robots.txt"):
            status, answer = curl(port + path, "--include", uid=NOBODY)
            assert status == 404 and secret not in answer
        log = laptop.run("logs", laptop.json("open", "list")["services"][0]["job"]).stdout
        assert len(secret) == 32 and secret not in given + command_lines() + log
    finally:
        laptop.run("open", "stop", "all")


def service_processes(here):
    tools = f"{here.root}/tools/"
    found = [
        each for each in psutil.process_iter(["cmdline"]) if tools in " ".join(each.info["cmdline"] or [])
    ]
    assert found
    return [*{*found, *(child for each in found for child in each.children(recursive=True))}]
