"""JupyterLab on a Unix socket, with a token, and a kernel that is the project's Python."""

import json
import os
import secrets
import shutil
import sysconfig
import threading
import time

from announcing import ROOT, announce, private_folder

# The project's packages come first; ipykernel and what it needs are found after them.
KERNEL = (
    "import runpy, sys; sys.path.append({!r}); "
    "runpy.run_module('ipykernel_launcher', run_name='__main__', alter_sys=True)"
).format(sysconfig.get_paths()["purelib"])

private, token, kept = private_folder(), secrets.token_hex(24), ROOT / "services" / "jupyter"
address, kernel = private / "socket", private / "kernels" / "python3" / "kernel.json"
kernel.parent.mkdir(parents=True)
command = [shutil.which("python3"), "-c", KERNEL, "-f", "{connection_file}"]
kernel.write_text(json.dumps({"argv": command, "display_name": "Python (provision)", "language": "python"}))
os.environ.update(JUPYTER_TOKEN=token, JUPYTER_PATH=str(private), JUPYTER_RUNTIME_DIR=str(private))
os.environ.update(JUPYTER_CONFIG_DIR=str(kept / "config"), JUPYTER_DATA_DIR=str(kept / "data"))
os.environ.setdefault("IPYTHONDIR", str(kept / "ipython"))


def announce_when_listening() -> None:
    while not address.exists():
        time.sleep(0.1)
    announce(str(address), f"/lab?token={token}")


threading.Thread(target=announce_when_listening, daemon=True).start()

from jupyterlab.labapp import main  # noqa: E402 - it reads the variables as it loads

main(
    [
        "--no-browser",
        "--allow-root",
        f"--ServerApp.sock={address}",
        # Over TCP, anyone on the node could read a kernel's output.
        "--KernelManager.transport=ipc",
        f"--KernelManager.ip={private / 'kernel'}",
        "--NotebookNotary.db_file=:memory:",  # SQLite cannot lock on many shared file systems
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
)
