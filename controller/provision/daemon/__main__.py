"""python -m provision.daemon [--no-monitor] [PROVISION_HOME]: an argument, as Task Scheduler cannot set a variable."""

import os
import sys

from provision.core.daemon_files import NO_PROMETHEUS
from provision.daemon.server import main

if homes := [each for each in sys.argv[1:] if each != NO_PROMETHEUS]:
    os.environ["PROVISION_HOME"] = homes[0]
main(starts_prometheus=NO_PROMETHEUS not in sys.argv)
