"""Having the system start the daemon at each login: systemd, launchd or Task Scheduler."""

import os
import plistlib
import subprocess
import sys
from pathlib import Path
from xml.sax.saxutils import escape

from provision.core import daemon_files, home, records
from provision.core.errors import ProvisionError, last_line
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.platform import system


@frozen
class Service:
    path: Path
    definition: str
    enable: list[list[str]]
    disable: list[list[str]]


def service_for(platform: str) -> Service:
    own_home = home.override()
    name = "provision" + (f"-{fingerprint(str(own_home))}" if own_home else "")
    arguments = ["-m", "provision.daemon", *([str(own_home)] if own_home else [])]
    make = {"win32": _scheduled_task, "darwin": _launch_agent}.get(platform, _systemd_unit)
    return make(name, arguments)


def _systemd_unit(name: str, arguments: list[str]) -> Service:
    def quoted(word: str) -> str:
        for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$"), ("\n", "\\n")):
            word = word.replace(special, escaped)
        return f'"{word}"'

    unit = (
        "[Unit]\nDescription=provision: cluster logins and Prometheus\n\n"
        f"[Service]\nExecStart={' '.join(map(quoted, [sys.executable, *arguments]))}\nRestart=on-failure\n\n"
        "[Install]\nWantedBy=default.target\n"
    )
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user")
    control = ["systemctl", "--user"]
    enable = [[*control, "daemon-reload"], [*control, "enable", "--now", name]]
    return Service(folder / f"{name}.service", unit, enable, [[*control, "disable", name]])


def _launch_agent(name: str, arguments: list[str]) -> Service:
    agent = {
        "Label": name,
        "ProgramArguments": [sys.executable, *arguments],
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
    }
    path = Path.home() / "Library" / "LaunchAgents" / f"{name}.plist"
    enable, disable = (["launchctl", verb, "-w", str(path)] for verb in ("load", "unload"))
    return Service(path, plistlib.dumps(agent).decode(), [enable], [disable])


def _scheduled_task(name: str, arguments: list[str]) -> Service:
    # From XML, because `schtasks /SC ONLOGON` means any user's logon, and so needs an administrator.
    user = escape("\\".join(filter(None, map(os.environ.get, ("USERDOMAIN", "USERNAME")))))
    task = f"""<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers><LogonTrigger><UserId>{user}</UserId></LogonTrigger></Triggers>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
  </Settings>
  <Actions><Exec>
    <Command>{escape(str(Path(sys.executable).with_name("pythonw.exe")))}</Command>
    <Arguments>{escape(subprocess.list2cmdline(arguments))}</Arguments>
  </Exec></Actions>
</Task>
""".encode("ascii", "xmlcharrefreplace").decode()
    path = daemon_files.folder() / "task.xml"
    create = ["schtasks", "/Create", "/F", "/TN", name, "/XML", str(path)]
    run, delete = ["schtasks", "/Run", "/TN", name], ["schtasks", "/Delete", "/F", "/TN", name]
    return Service(path, task, [create, run], [delete])


def install() -> Path:
    service = service_for(sys.platform)
    records.replace_file(service.path, service.definition)
    for command in service.enable:
        if problem := _run(command):
            raise ProvisionError(
                f"wrote {service.path}, but `{' '.join(command)}` failed: {problem}",
                "run that in a desktop session; meanwhile the daemon starts on demand",
            )
    return service.path


def uninstall() -> Path:
    service = service_for(sys.platform)
    for command in service.disable:
        _run(command)  # it fails where nothing was enabled, which is the state wanted
    service.path.unlink(missing_ok=True)
    return service.path


def _run(command: list[str]) -> str | None:
    try:
        done = system.capture(command, timeout_s=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return last_line(done.stderr) if done.returncode else None
