"""The suite's one CUDA install. One worker makes it, and each test that builds on it gets a copy of the home."""

import json
import os
import shutil
import traceback
from dataclasses import asdict

from filelock import FileLock

from tests.acceptance.laptop import Laptop, Result
from tests.lab import mirror
from tests.lab.machines import run

UID = 1999  # the same in every lab, since an environment holds its own path
# What is installed is replaced and never written to, so copies can share it by hard links.
_INSTALLED = ("conda-base", "package-cache", "envs/*/versions/*/env")


def add_playbook(laptop):
    miniconda = mirror.serve_installer("miniconda", "Miniconda3-latest-Linux-x86_64.sh")
    # PyTorch's index is out of the lab's reach, as it is for many clusters, whatever the laptop can see.
    laptop.playbook("lab", host="login", slurm={"partition": "gtx1060"}, mirrors={"miniconda": miniconda})


class FirstInstall:
    def __init__(self, lab, folder, laptop_folder):
        self._root, record = folder / "home/.provision", folder / "record.json"
        with FileLock(folder.with_suffix(".lock")):
            if not record.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                try:
                    found = _install(lab, folder / "home", laptop_folder)
                except Exception:  # so that the other workers do not each spend minutes to fail too
                    found = {"failure": traceback.format_exc()}
                record.write_text(json.dumps(found))
        found = json.loads(record.read_text())
        assert "failure" not in found, f"{record} says:\n{found['failure']}"
        self.result, self.losses, self.files_at_home = (
            Result(**found["result"]),
            found["losses"],
            found["files"],
        )

    def copy_root(self, root):
        shared = [path for pattern in _INSTALLED for path in self._root.glob(pattern)]
        names = [f"./{path.relative_to(self._root)}" for path in shared]
        root.mkdir()
        pack = 'tar -C "$0" --format=posix --anchored -c "${@:2}" . | tar -C "$1" -x'
        run("bash", "-o", "pipefail", "-c", pack, self._root, root, *(f"--exclude={name}" for name in names))
        for name in names:
            self._link(name, root)

    def copy_package_cache(self, root):
        root.mkdir(mode=0o700)
        os.chown(root, UID, UID)
        self._link("./package-cache", root)

    def _link(self, name, root):
        run("cp", "--archive", "--link", self._root / name, root / name)
        if name == "./package-cache":  # conda writes to these in place
            for own in ("package-cache/conda/cache", "package-cache/conda/urls.txt"):
                run("cp", "--archive", "--remove-destination", "-T", self._root / own, root / own)


def _install(lab, home, laptop_folder):
    laptop = Laptop(laptop_folder, lab.add_user(uid=UID))
    try:
        add_playbook(laptop)
        result = laptop.run("--cluster", "lab", "--proof", "cpu", "--json")
        losses = laptop.query('provision_training_metric{name="loss"}[1h]')
        run("cp", "--archive", "--link", laptop.user.home, home)
        return {"result": asdict(result), "losses": losses, "files": laptop.user.files_at_home()}
    finally:
        laptop.close()
        lab.remove_user(laptop.user)
