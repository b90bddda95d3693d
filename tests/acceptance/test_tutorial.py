"""The tutorial, as it is written."""

import re
import shlex
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/tutorial.md"


@pytest.mark.long
def test_its_files_and_commands_lead_to_the_best_model(veteran, program):
    veteran.environment["PATH"] += f":{program.parent}"
    veteran.user.write_ssh_config("Host mycluster\n  HostName login\n  ProxyJump bastion\n")
    veteran.work_in("first")
    said = {}
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", PAGE.read_text(encoding="utf-8")):
        if language != "sh":
            veteran.write(text.split()[1], text)
        for line in text.splitlines() if language == "sh" else ():
            done = veteran.run(*shlex.split(line)[1:])
            said[line] = done.stdout
            print(f"$ {line}\n{done.stderr}{done.stdout}")
    assert "step 100 loss" in said["provision submit --gpus 1 --follow -- python train.py"]
    best = said["provision runs --sort loss"].splitlines()[1].split()
    assert best[0].startswith("tune-") and best[1] == "0.03"
    assert len([*veteran.cwd.glob("tune-*/**/model.pt")]) == 3
