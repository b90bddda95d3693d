"""A shared file system that shows new files late: each host's kernel remembers that a name was missing, as under NFS.

It is stricter than NFS, which forgets once the host has listed or changed the folder.
"""

from contextlib import ExitStack, contextmanager

from filelock import FileLock

from tests.lab.machines import on, run
from tests.lab.topology import CACHE, STATE

_PACKAGES = ["bindfs", "libfuse2"]  # unpacked: installed, they would give every host a setuid fusermount


def _unpack():
    folder = CACHE / "bindfs"
    with FileLock(f"{folder}.lock"):
        if not (folder / "whole").exists():
            folder.mkdir(exist_ok=True)
            run("apt-get", "update", check=False)
            run("apt-get", "download", *_PACKAGES, cwd=folder)
            for package in folder.glob("*.deb"):
                run("dpkg", "--extract", package, folder)
            (folder / "whole").touch()
    if not (shared := STATE / "shared/software/bindfs").exists():
        run("cp", "-a", folder, shared)


@contextmanager
def shown_late(folder, seconds, *hosts):
    """The hosts need /dev/fuse."""
    _unpack()
    mount = (
        "cd /srv/lab/software/bindfs; LD_LIBRARY_PATH=$(dirname $(find $PWD -name libfuse.so.2)) "
        f"usr/bin/bindfs -o negative_timeout={seconds},attr_timeout=0 {folder} {folder}"
    )
    with ExitStack() as undo:
        for host in hosts:
            on(host, mount)
            undo.callback(on, host, f"umount --lazy {folder}")
        yield
