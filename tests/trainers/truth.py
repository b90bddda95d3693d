"""What a trainer handed to its loggers, noted beside it for the test to compare with."""

import json
import os
from pathlib import Path


def note(step, values):
    with Path(os.environ["TRUTH"]).open("a") as file:
        print(json.dumps([step, {name: float(value) for name, value in values.items()}]), file=file)
