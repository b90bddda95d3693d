"""Random work on two projects from two laptops. Every text is unique, so it shows where each has got to."""

import itertools
import os
import random
import shutil
from pathlib import Path

import pytest

from tests.ownership.conftest import contents
from tests.trust.conftest import put

FIRST, _, LAST = os.environ.get("MODEL_SEEDS", "0-2").partition("-")
STEPS = 60
CODE = ["train.py", "util.py", "model.py", "model/__init__.py", "model/net.py", "conf/base.yaml"]
DATA = ["data/a.csv", "data/b.csv", "data/raw/c.bin", "checkpoints/last.pt", "table.csv"]
OWN = (".gitignore", "provision.yaml")


class Model:
    def __init__(self, world, seed):
        self.world, self.chance, self._numbers = world, random.Random(seed), itertools.count()
        self.checkouts, self.folders = [], {}
        for paper in ("paperA", "paperB"):
            first = world.checkout(f"{paper}/code").write(provision_yaml=f"# {paper}\n{{}}").commit()
            self.folders[paper] = first.there
            second = world.checkout(f"{paper}/code", laptop="two")
            second.git("clone", "-q", first.folder, ".")
            first.paper = second.paper = paper
            self.checkouts += [first, second]
        self.precious = set()  # texts that the user has not replaced or deleted anywhere
        self.pushed = set()  # those that deleting the laptop's copy must not take

    def text(self, checkout):
        self.precious.add(text := f"{checkout.paper} {next(self._numbers):04}")
        return text

    def give_up(self, path, is_replaced):
        if path.is_file() and (is_replaced or path.read_text() not in self.pushed):
            self.precious.discard(path.read_text())

    def files(self, folder):
        return [name for name in contents(folder) if name not in OWN]

    def code_of(self, checkout):
        listed = checkout.git("ls-files", "--cached", "--others", "--exclude-standard").split()
        return {name: (checkout / name).read_text() for name in listed if (checkout / name).is_file()}

    def edit(self, checkout, folder=None):
        path = (folder or checkout.folder) / self.chance.choice(CODE + DATA)
        self.give_up(path, is_replaced=True)
        put(path, self.text(checkout))
        if self.chance.random() < 0.3:  # the clocks differ
            os.utime(path, (1e9 + next(self._numbers) * 10,) * 2)

    def edit_there(self, checkout):
        self.edit(checkout, self.folders[checkout.paper])

    def delete(self, checkout):
        top = self.chance.choice(CODE + DATA).partition("/")[0]
        for name in self.files(checkout.folder):
            if name.partition("/")[0] == top:
                self.give_up(checkout / name, is_replaced=False)
                (checkout / name).unlink()
        shutil.rmtree(checkout / top, ignore_errors=True)

    def rename(self, checkout):
        present = self.files(checkout.folder)
        kind = self.chance.choice([CODE, DATA])
        source, target = self.chance.sample(kind, 2)
        if source in present:
            self.give_up(checkout / target, is_replaced=True)
            (checkout / target).parent.mkdir(parents=True, exist_ok=True)
            (checkout / source).replace(checkout / target)

    def ignore(self, checkout):
        put(checkout / ".gitignore", "\n".join(self.chance.sample(["data", "checkpoints/", "*.csv", "x"], 2)))

    def move_project(self, checkout):
        checkout.folder = checkout.folder.replace(checkout.folder.with_name(f"code{next(self._numbers)}"))

    def transfer(self, checkout, direction, source):
        word = self.chance.choice([".", *{name.partition("/")[0]: 0 for name in self.files(source)}])
        checkout(direction, f"./{word}", expect=(0, 1))
        return word

    def push(self, checkout):
        word = self.transfer(checkout, "push", checkout.folder)
        there = contents(self.folders[checkout.paper])
        self.pushed |= {
            text
            for name, text in contents(checkout.folder).items()
            if name in DATA and there.get(name) == text and word in (".", name.partition("/")[0])
        }

    def pull(self, checkout):
        self.transfer(checkout, "pull", self.folders[checkout.paper])

    def run(self, checkout):
        said, there = checkout.shell("true").stderr, contents(self.folders[checkout.paper])
        stale = [name for name, text in self.code_of(checkout).items() if there.get(name) != text]
        assert not stale or (
            "own version of" in said and (len(stale) > 5 or all(name in said for name in stale))
        )

    def submit(self, checkout):
        code, result = self.code_of(checkout), self.text(checkout)
        job = checkout.job(f"cp -RL . ../seen; mkdir -p checkpoints; printf '{result}' >checkpoints/last.pt")
        seen = contents(Path(job["folder"]).with_name("seen"))
        assert {name: text for name, text in seen.items() if name in code} == code
        data = contents(self.folders[checkout.paper])
        assert all(data.get(name) == text for name, text in seen.items() if name not in code)
        assert not [name for name in seen if name in CODE and name not in code]

    def step(self):
        weights = {"edit": 6, "edit_there": 2, "delete": 2, "rename": 2, "ignore": 1, "move_project": 0.3}
        weights |= {"push": 3, "pull": 3, "run": 3, "submit": 1.5}
        (action,) = self.chance.choices([*weights], [*weights.values()])
        # Most work is on one project, or its files would seldom meet.
        (checkout,) = self.chance.choices(self.checkouts, [5, 3, 1, 1])
        getattr(self, action)(checkout)
        return f"{action} in {checkout.folder}"

    def check(self, steps):
        # Neither a snapshot nor a job's copy of what it was given is a place to keep anything.
        kept = [each.folder for each in self.checkouts] + [self.world.root / "projects"]
        found = {text for folder in kept for text in contents(folder).values()}
        found |= {path.read_text() for path in self.world.root.glob("jobs/*/work/checkpoints/last.pt")}
        assert not self.precious - found, steps
        for checkout in self.checkouts:
            for folder in (checkout.folder, self.folders[checkout.paper]):
                assert all(contents(folder)[name].startswith(checkout.paper) for name in self.files(folder))


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_no_content_disappears_unasked_and_every_job_sees_exactly_its_code(world, seed):
    model, steps = Model(world, seed), []
    for _ in range(STEPS):
        steps.append(model.step())
        model.check(steps)
