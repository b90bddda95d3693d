"""python -m tests.lab up|down"""

import os
import shutil
import subprocess
import sys

from tests.lab import leases, lifecycle
from tests.lab.lab import Lab
from tests.lab.topology import NUMBER


def remove_what_tests_left():
    """A lab that a test run is using stays."""
    for number in (int(lock.stem) for lock in leases.LABS.glob("[0-9]*.lock")):
        if leases.try_lease(number):
            environment = os.environ | {"LAB_NUMBER": str(number)}
            subprocess.run([sys.executable, "-m", "tests.lab", "down"], env=environment, check=True)
            shutil.rmtree(leases.run_folder(number), ignore_errors=True)
    shutil.rmtree(leases.KEPT, ignore_errors=True)


if sys.argv[1:] == ["down"]:
    lifecycle.down()
    if NUMBER == 0:
        remove_what_tests_left()
elif sys.argv[1:] != ["up"]:
    sys.exit(__doc__)
elif reason := lifecycle.why_not():
    sys.exit(reason)
else:
    lifecycle.up()
    user = Lab().add_user()
    print(f"The lab is up. Try: provision --cluster login --ssh-config {user.ssh_config} --proof cpu")
