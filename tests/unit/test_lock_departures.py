"""Whatever is installed at another release than the lock's is named."""

from types import SimpleNamespace

from provision.environments.install.locked_files import LockedFiles
from provision.environments.requirements.lock import LockedPackage
from provision.environments.versions import EnvCheck


def test_what_came_with_condas_torch_is_named(monkeypatch):
    pins = {"torch": "2.7.1", "torchvision": "0.22.1+cpu", "numpy": "1.26.4", "six": "1.16.0"}
    monkeypatch.setattr(LockedFiles, "_with_torch", [LockedPackage(*pin, []) for pin in pins.items()])
    target = SimpleNamespace(choice=SimpleNamespace(build=SimpleNamespace(label="2.7.1+cpu")))
    conda = ["pytorch=2.7.1=cpu_0", "torchvision=0.22.0=cpu_0", "numpy=2.2.0=py_0", "six=1.17.0=py_0"]
    found = EnvCheck({"wheels": {"six": "six==1.16.0"}, "conda": conda})
    [warning] = LockedFiles(None, target).departures(found)
    assert warning.endswith(": numpy 2.2.0, not 1.26.4; torchvision 0.22.0, not 0.22.1")
