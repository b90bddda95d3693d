"""Hosts: network, mount and PID namespaces over a private view of this machine's own programs."""

import json
import subprocess
import time
from pathlib import Path

import psutil

from provision.core.platform import system
from tests.lab.topology import BASTION, HOSTS, LAPTOP, NETWORK, STATE

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
HERE = Path(__file__).parent


def run(*command, check=True, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **{"timeout": 900, **options})
    if check and done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done


def wait_until(condition, what, seconds=60):
    started = time.monotonic()
    while True:
        asked = time.monotonic()
        if result := condition():
            return result
        if asked > started + seconds:
            raise TimeoutError(f"gave up waiting for {what}")
        # A costly question is asked ever more rarely, or the waiting takes the cores from what is waited for.
        cost = time.monotonic() - asked
        time.sleep(min(4, max(0.1, cost, min(10 * cost, (asked - started) / 3))))


def init_of(name):
    record = STATE / "inits" / name
    return system.stamped_process(json.loads(record.read_text())) if record.exists() else None


def file_on(name, path):
    return Path(f"/proc/{init_of(name).pid}/root{path}")


def on(name, script, **options):
    """Run a shell script as root on a host."""
    enter = ["nsenter", f"--target={init_of(name).pid}", "--all", "--root", "--wd"]
    return run(*enter, "env", "-i", f"PATH={PATH}", "sh", "-ec", script, **options)


def start_on(name, command, log):
    on(name, f"setsid -f {command} </dev/null >>/var/log/lab/{log}.log 2>&1")


def start_init(name, command):
    """Everything started under this process ends with it, so nothing is ever killed by name."""
    (STATE / "inits").mkdir(exist_ok=True)
    with (STATE / "inits" / f"{name}.log").open("w") as log:
        launcher = subprocess.Popen(
            [*map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            cwd="/",
        )
    (init,) = wait_until(psutil.Process(launcher.pid).children, f"{name} to start")
    (STATE / "inits" / name).write_text(json.dumps(system.process_stamp(init.pid)))


def boot(host):
    for part in ("root", "log", "gpu"):
        (host.folder / part).mkdir(parents=True)
    private = ["unshare", "--mount", "--propagation=slave", "--pid", "--uts", "--ipc", "--fork"]
    boot_script = ["env", "-i", f"PATH={PATH}", "sh", HERE / "boot.sh", STATE, host.name]
    start_init(host.name, ["nsenter", f"--net=/run/netns/{host.namespace}", *private, *boot_script])
    wait_until((host.folder / "log/booted").exists, f"{host.name} to boot; see {STATE}/inits")


def share_scratch():
    """So that a volume mounted in it later shows on every host."""
    run("mount", "--bind", "--make-shared", STATE / "scratch", STATE / "scratch")


def connect():
    # First, and left in place afterwards: no packet for a lab address may ever take the default route.
    run("ip", "route", "replace", "unreachable", NETWORK)
    for host in HOSTS.values():
        inside = ["ip", "-n", host.namespace]
        outside = ["ip", "-n", HOSTS[host.behind].namespace] if host.behind else ["ip"]
        run("ip", "netns", "add", host.namespace)
        run(
            *outside,
            "link",
            "add",
            host.namespace,
            "type",
            "veth",
            "peer",
            "name",
            "eth0",
            "netns",
            host.namespace,
        )
        run(*outside, "link", "set", host.namespace, "up", *(["master", "br0"] if host.behind else []))
        run(*inside, "address", "add", f"{host.address}/{24 if host.behind else 30}", "dev", "eth0")
        if host.bridge:
            run(*inside, "link", "add", "br0", "type", "bridge")
            run(*inside, "address", "add", f"{host.bridge}/24", "dev", "br0")
        for link in ("lo", "eth0", *(["br0"] if host.bridge else [])):
            run(*inside, "link", "set", link, "up")
    run("ip", "address", "add", f"{LAPTOP}/30", "dev", HOSTS["bastion"].namespace)


def hosts_file(extra=()):
    known = [f"{host.address} {host.name}" for host in HOSTS.values() if host.address != BASTION]
    return "\n".join(["127.0.0.1 localhost", f"{HOSTS['bastion'].bridge} bastion", *known, *extra, ""])


def destroy():
    for name in [*HOSTS, "outside"]:
        if init := init_of(name):
            init.kill()
            wait_until(lambda name=name: not init_of(name), f"{name} to end")
    while not run("umount", "--recursive", "--lazy", STATE / "scratch", check=False).returncode:
        pass
    run("ip", "link", "delete", HOSTS["bastion"].namespace, check=False)
    for host in HOSTS.values():
        run("ip", "netns", "delete", host.namespace, check=False)
