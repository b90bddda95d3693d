"""Run by its path, from a job's run.sh."""

import importlib
import os
import sys

sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
importlib.import_module("supervisor.main").main(*sys.argv[1:])
