import os

from provision_agent.sampler import sample_until_stopped
from provision_agent.spool import FOLDER_VARIABLE

sample_until_stopped(os.environ[FOLDER_VARIABLE])
