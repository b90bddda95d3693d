"""One run of an activity: clean, to record its points, or held at one of them while a mishap begins."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.acceptance.faults.points import LINK, LOGIN, place_of
from tests.acceptance.faults.rig import document_in
from tests.lab.machines import wait_until

OUTAGE_S = (1, 3)


class Trial:
    def __init__(self, rig, chance, mishap=None, point=None):
        self.rig, self.chance, self.mishap, self.point = rig, chance, mishap, point
        self.place = point and place_of(point)
        self.points = []  # those that it passed
        self.hit_live_work = self.ended_command = False
        self._is_over, self._is_calm = threading.Event(), threading.Lock()

    def run(self, kind, name):
        rig = self.rig
        with ExitStack() as undo:
            undo.push(lambda failure, *_: failure and rig.cancel_all())
            activity = kind(rig, name, self.chance, undo)
            with ExitStack() as setting:
                if self.mishap:
                    setting.enter_context(self.mishap.setting(rig))
                document = self._play(activity)
            activity.check(document, self.mishap if self.hit_live_work else None)
            wait_until(
                lambda: not [*rig.root.glob("*/*.part-*"), *rig.root.glob("*/*/.part-*")], "no parts", 30
            )
        rig.run("login", "site")  # or the next conversation would begin with a login that was not recorded
        return self

    def _play(self, activity):
        rig, is_on_link = self.rig, self.place == LINK
        rig.cluster_points.watch(None if is_on_link else self.point)
        command = rig.laptop.start_json(*activity.arguments)
        rig.link.watch(lambda: activity.is_under_way(command), self.point if is_on_link else None)
        with ThreadPoolExecutor(1) as pool:
            striking = pool.submit(self._strike, activity, command)
            try:
                result = rig.outcome(command)
                document, self.points = document_in(result), [*rig.link.messages]
                if not document or document.get("exit_code") not in (0, None):
                    with self._is_calm:
                        assert self.hit_live_work and self.mishap.may_end_command, result.stderr
                    print(f"it ended with status {result.status}:\n{result.stderr}")
                    self.ended_command, document = True, rig.run(*activity.arguments)
                activity.follow(document)
            finally:
                self._is_over.set()
        striking.result()
        self.points += rig.cluster_points.steps
        return document

    def _strike(self, activity, command):
        holder = self.rig.link if self.place == LINK else self.rig.cluster_points
        try:
            while not holder.is_holding:
                if self._is_over.wait(0.01):
                    return
            # On the cluster, the work itself is waiting at the point. On the link, it could be the daemon's.
            if self.place == LINK and not activity.is_under_way(command):
                return
            with self._is_calm:
                with self.mishap.strike(self.rig, command, self.chance) as self.hit_live_work:
                    holder.let_go()
                    if self.mishap.is_outage:
                        self._last(command)
                activity.after_mishap()
        finally:
            holder.let_go()

    def _last(self, command):
        """An outage need not outlast a command that it has ended."""
        deadline = time.monotonic() + self.chance.uniform(*OUTAGE_S)
        while time.monotonic() < deadline and not (self.place in (LINK, LOGIN) and command.poll()):
            time.sleep(0.05)
