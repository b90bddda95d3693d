"""The agent's loop: every collector in turn, each failing by itself and under a deadline."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Sequence

from provision_agent.collectors.gpu import Activity, GpuCollector
from provision_agent.collectors.host import JobCollector, NodeCollector
from provision_agent.collectors.visible_gpus import listed_gpus
from provision_agent.faults import faults_of
from provision_agent.processes import ProcessTree
from provision_agent.readings import Readings, rows
from provision_agent.spool import SystemSpool
from provision_agent.supervisor.schedulers import node_name
from provision_agent.training.collector import TrainingCollector
from provision_agent.training.files import FileReader, JobFiles
from provision_agent.training.huggingface import HuggingFaceReader
from provision_agent.training.lightning import LightningReader
from provision_agent.training.logged import LoggedReader
from provision_agent.training.mlflow import MlflowReader
from provision_agent.training.parameters import SavedParameters
from provision_agent.training.printed.reader import PrintedReader
from provision_agent.training.reader import Reader, Tail
from provision_agent.training.tensorboard import TensorBoardReader
from provision_agent.training.unread import Bookmark
from provision_agent.training.wandb import WandbReader

if TYPE_CHECKING:
    from provision_agent.collectors import Collector

FIRST_INTERVAL_S = 1.0  # a short job still gets a picture
TRAINING_EVERY_S = 2.5
COLLECTOR_TIMEOUT_S = 10.0
BUSY_S, REST_S = 0.25, 0.75  # in turns, while there is more to read than one look takes in
CATCH_UP_S = 2.0  # at the end


class NodeAgent:
    """The settings are those of the controller's metrics/agent.py."""

    def __init__(self, folder: str, settings: dict[str, Any]) -> None:
        self.settings = settings
        self._gpu = GpuCollector() if settings["gpus"] != 0 else None
        self.collectors: dict[str, Collector] = {"gpu": self._gpu} if self._gpu else {}
        self.collectors["node"] = NodeCollector()
        self._spool = SystemSpool(folder, node_name())
        self._successes: dict[str, bool] = {}
        self.on_reading: Callable[[list[Any]], None] = lambda tables: None
        signal.signal(signal.SIGALRM, _time_out)

    def run(self, stop: int) -> None:
        """Until that descriptor can be read, as it can however the job ends. Then it takes a last reading."""
        longest, due = self.settings["interval_s"], 0.0
        interval = min(FIRST_INTERVAL_S, longest)
        while True:
            pause = self.between_readings(is_last=False)
            if time.monotonic() >= due:
                due, interval = time.monotonic() + interval, min(interval * 1.2, longest)
                self.read(is_last=False)
            wait = due - time.monotonic()
            if select.select([stop], [], [], max(0, wait if wait < 1.5 * pause else pause))[0]:
                break
        self.between_readings(is_last=True)
        self.read(is_last=True)

    def between_readings(self, is_last: bool) -> float:
        """Returns how long it can wait to be called again."""
        return float("inf")

    def read(self, is_last: bool) -> None:
        readings, now = Readings(), time.time()
        for name, collector in self.collectors.items():
            self.attempt(name, partial(collector.collect, readings, is_last))
        for name, has_worked in self._successes.items():
            readings.add("agent_collector_success", int(has_worked), (("collector", name),))
        readings.add("agent_heartbeat_timestamp_seconds", round(now))
        tables = readings.tables()
        self.on_reading(tables)
        self.attempt("spool", partial(self._spool.write, tables, now))

    def attempt(self, name: str, work: Callable[[], object]) -> None:
        try:
            try:
                signal.setitimer(signal.ITIMER_REAL, COLLECTOR_TIMEOUT_S)
                work()
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
        except Exception as error:
            if self._successes.get(name, True):
                with suppress(OSError):
                    print(f"{name}: {error!r}", file=sys.stderr, flush=True)
            self._successes[name] = False
        else:
            self._successes[name] = True


class JobAgent(NodeAgent):
    def __init__(
        self,
        folder: str,
        settings: dict[str, Any],
        head: int,
        logs: Sequence[Reader | Tail],
        work: str | None,
    ) -> None:
        """`head` is the supervisor's process. Only one node's agent is given the logs and the job's folder."""
        super().__init__(folder, settings)
        self._attempt_folder, self._began = Path(folder).parent, self._spool.began
        # What the scheduler gave this node, which need not be an even share of what was asked for.
        given = listed_gpus(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
        self._gpus = min(settings["gpus"], len(given))
        tree = ProcessTree(head)
        readers: list[Reader] = [LoggedReader(folder)]
        patterns = settings.get("patterns", [])
        printed = [PrintedReader(each, patterns) if isinstance(each, Tail) else each for each in logs]
        self._lightning: LightningReader | None = None
        self._record_parameters: Callable[[bool], None] = lambda is_last: None
        if work:  # in their order of precedence
            files = self._job_files(work, tree)
            self._lightning, wandb = LightningReader(files), WandbReader(files, tree.members)
            readers += [self._lightning, MlflowReader(files), wandb, TensorBoardReader(files)]
            saved = SavedParameters(folder, files)
            self._record_parameters = lambda is_last: saved.record(wandb.configs(), is_last)
            readers += [*printed, HuggingFaceReader(files)]
            self.training = TrainingCollector(folder, readers, partial(_find_files, tree, wandb))
        else:
            self.training = TrainingCollector(folder, readers)
        self.collectors.update(rules=self, job=JobCollector(tree), training=self.training)
        self._logs = [each for each in readers if isinstance(each, PrintedReader)]
        self._files = [each for each in readers if isinstance(each, FileReader)]
        self._bookmark = Bookmark(self._attempt_folder, patterns)
        if self._logs:
            with suppress(OSError):  # an earlier agent has used that room
                marks = [log.bookmark() for log in self._logs]
                self._bookmark.begin(marks, map(self.training.state_of, self._files))
        self._keep_bookmark(is_last=False)
        self._awaits_preflight = bool(settings.get("preflight"))

    def between_readings(self, is_last: bool) -> float:
        readers, deadline = self.training.readers, time.monotonic() + (CATCH_UP_S if is_last else BUSY_S)
        with suppress(OSError):
            told = self._lightning and self._lightning.heed_trainer(self._attempt_folder)
            if told:
                self.training.note_done(*told)
        while readers:
            for reader in readers:
                self.attempt(reader.source, partial(self.training.take, reader, is_last))
            behind = [each for each in self.training.readers if each.is_behind]
            # Files go first at the end, since what they supersede is marked as it is spooled.
            files = [each for each in behind if is_last and each not in self._logs]
            readers = (files or behind) if time.monotonic() < deadline else []
        self._keep_bookmark(is_last)
        self.attempt("parameters", partial(self._record_parameters, is_last))
        return REST_S if behind else TRAINING_EVERY_S

    def _keep_bookmark(self, is_last: bool) -> None:
        if not self._logs or not self.training.has_spooled_all:
            return
        late = [each for each in self._files if each.is_behind or not is_last]
        with suppress(OSError):
            self._bookmark.hand_over(map(self.training.state_of, late), is_last)
            if (
                is_last
                and self._successes["printed"]
                and not any(each.is_behind for each in [*self._logs, *late])
            ):
                self._bookmark.remove()
            else:
                marks = [log.bookmark() for log in self._logs]
                self._bookmark.move(marks, self.training.superseded("printed"), is_last)

    def collect(self, into: Readings, is_last: bool) -> None:
        settings = self.settings
        labels = ("job_name", settings.get("name", "")), ("project", settings.get("project", ""))
        into.add("job_info", 1, labels)
        into.add("job_start_timestamp_seconds", round(self._began))
        into.add("job_gpus", self._gpus)
        if settings.get("time_limit_s"):
            into.add("job_time_limit_seconds", settings["time_limit_s"])
        staging = self._attempt_folder / f"staging-{node_name()}"
        if self._gpu and settings.get("stages") and staging.exists():
            self._gpu.activity = Activity()  # the program has not begun, so its GPUs are not idle yet
        self._apply_rules(self._gpu.tables if self._gpu else [])

    def _job_files(self, work: str, tree: ProcessTree) -> JobFiles:
        prepared = self._began
        with suppress(
            OSError
        ):  # the supervisor writes it after the job's code, and before its program starts
            prepared = (self._attempt_folder / "variables").stat().st_mtime
        since = min(max(prepared, self._began - 5), self._began)
        others = [os.path.normpath(Path(work, each)) for each in self.settings.get("tensorboard", [])]
        own, shared = ([], [work, *others]) if self.settings.get("shares_folder") else ([work], others)
        return JobFiles(own, since, shared, tree.ever, prepared)

    def _apply_rules(self, gpu_tables: list[Any]) -> None:
        """The agent only says what it finds. The supervisor acts on it."""
        now, settings = time.time(), self.settings
        if self._awaits_preflight and (gpu_tables or not self._successes["gpu"]):
            self._awaits_preflight = False
            found = faults_of([*rows(gpu_tables), ("job_gpus", {}, self._gpus)])
            bad = [each for each in found if each.status == "critical" and each.check != "gpu_temperature"]
            gpus = ",".join(sorted({fault.gpu for fault in bad if fault.gpu})) or "-"
            self._tell(f"preflight-{node_name()}", f"bad {gpus} {bad[0].detail}" if bad else "sound")
        idle_s = min(self._gpu.activity.idle_s if self._gpu else 0, now - (self.training.heard_at or 0))
        if settings.get("stop_if_idle_s") and idle_s >= settings["stop_if_idle_s"]:
            self._tell("stop", f"its GPUs have been idle, and it has reported no step, for {idle_s:.0f} s")
        if settings.get("stop_if_diverged") and self.training.has_diverged(now):
            self._tell("stop", "its loss is no longer a number")

    def _tell(self, name: str, text: str) -> None:
        temporary = self._attempt_folder / f".{name}-{os.getpid()}"
        temporary.write_text(text + "\n", encoding="utf-8")
        temporary.replace(self._attempt_folder / name)


def _find_files(tree: ProcessTree, wandb: WandbReader) -> None:
    tree.refresh()
    wandb.follow_services()
    wandb.files.search_early()


def _time_out(*_: object) -> None:
    raise TimeoutError(f"it took over {COLLECTOR_TIMEOUT_S:.0f} s")
