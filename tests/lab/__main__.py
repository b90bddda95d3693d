"""python -m tests.lab up|down"""

import sys

from tests.lab import lifecycle
from tests.lab.lab import Lab

if sys.argv[1:] == ["down"]:
    lifecycle.down()
elif sys.argv[1:] != ["up"]:
    sys.exit(__doc__)
elif reason := lifecycle.why_not():
    sys.exit(reason)
else:
    lifecycle.up()
    user = Lab().add_user()
    print(f"The lab is up. Try: provision --cluster login --ssh-config {user.ssh_config} --proof cpu")
