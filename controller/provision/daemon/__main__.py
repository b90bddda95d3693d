"""python -m provision.daemon [PROVISION_HOME]: an argument, because Task Scheduler cannot set a variable."""

import os
import sys

from provision.daemon.server import main

if sys.argv[1:]:
    os.environ["PROVISION_HOME"] = sys.argv[1]
main()
