"""Fills the folder that a job runs in: its code, an earlier job's outputs, and the project's data.

Nothing in it may lead to a file that the job could overwrite for another.
"""

import collections
import glob
import hashlib
import os
import re
import shutil
import stat
import time
from contextlib import suppress
from typing import Any, Deque, Dict, Iterator, List, Optional, Set, Tuple

from .attempt import Attempt
from .files import read_json, read_text, say, write_json

MIB = 1 << 20
MAX_ENTRIES = 2000  # of data; a folder that would take the job past this is one link
SMALL_FILE, SMALL_FILES_IN_ALL, OUTPUTS_IN_ALL = 10 * MIB, 64 * MIB, 2048 * MIB
_LIKE_OUTPUT = re.compile(
    r"(?i)checkpoint|ckpt|^out(puts?)?([-_]|$)|^results?$|^runs$|(^|[\W_])logs?$|^wandb$|^mlruns$|^saved?|^exp(eriment)?s$"
)
_REWRITTEN = re.compile(r"(?i)(^|[\W_])(last|latest|best)([\W_]|$)|^(checkpoint|ckpt)\.")
_LITTER = ("__pycache__", ".git", ".ipynb_checkpoints")
# By name: the size and time of a file as it was put there, and the code's fingerprint. None for a link of ours.
Given = Dict[str, Optional[List[Any]]]


def looks_like_output(name: str) -> bool:
    return bool(_LIKE_OUTPUT.search(name))


def prepare(job_folder: str, work: str, attempt: Attempt) -> None:
    """It is filled once, though the tasks of a script's own array share it, and start together."""
    plan = {**read_json(f"{job_folder}/work.json"), **read_json(f"{job_folder}/code.json")}
    while not os.path.exists(work + ".ready"):
        try:
            os.symlink(attempt.path, work + ".lock")
        except FileExistsError:
            with suppress(FileNotFoundError):
                if not Attempt.at(os.readlink(work + ".lock")).is_running:
                    os.remove(work + ".lock")
            time.sleep(0.5)
        else:
            WorkFolder(work, plan).fill(os.path.realpath(f"{job_folder}/code"))
            open(work + ".ready", "w").close()
    lock_linked_data(work, os.path.join(plan["locks"], os.path.basename(attempt.folder)))


class WorkFolder:
    def __init__(self, path: str, plan: Dict[str, Any]) -> None:
        self.path, self._plan = path, plan
        self._given: Given = {}
        self._linked: List[str] = []
        self._entries_left = MAX_ENTRIES
        self._small_left, self._outputs_left = SMALL_FILES_IN_ALL, OUTPUTS_IN_ALL

    def fill(self, code: str) -> None:
        plan = self._plan
        listing = os.path.join(os.path.dirname(code), "manifest.json")
        manifest = read_json(listing).get("files")
        if manifest is None:
            raise OSError("its code is gone")
        os.makedirs(self.path, exist_ok=True)
        outputs = self._take_outputs(plan["from"], manifest) if plan["from"] else set()
        links, sent_at = {}, os.stat(listing).st_mtime
        for name, content in manifest.items():
            source = os.path.join(code, name)
            if name in outputs:
                self._given[name] = [-1, 0, content]
            elif not self._holds_log(name):
                self._place(source, name, content, keeps_time=False)
                if os.lstat(source).st_mtime > sent_at and _content(source) != content[1:]:
                    raise OSError(f"{name} has been edited in {code} since it was sent; submit the job again")
            elif os.path.islink(source):
                links[name] = os.path.join(os.path.dirname(self._own(name)), os.readlink(source))
        for name, target in {**links, **plan["datasets"]}.items():
            self._link(target, name)
        self._share_data()
        for name in [plan["subfolder"], *plan["empty_folders"]]:
            if not os.path.lexists(self._own(name)):
                self._make_room(name)
                os.makedirs(self._own(name))
        write_json(self.path + ".given", {"format": 1, "files": self._given, "linked": self._linked})

    def _own(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.path, name))

    def _holds_log(self, name: str) -> bool:
        """The job has its logs open already, and would write on in a file that had been replaced or removed."""
        own = self._own(name)
        if not (os.path.isfile(own) or _is_real_folder(own)):
            return False
        attempts = glob.glob(glob.escape(os.path.dirname(self.path)) + "*/attempt-*[0-9]")
        notes = [Attempt.at(each).notes for each in attempts]
        logs = {os.path.realpath(each[key]) for each in notes for key in ("log", "error_log") if key in each}
        return any((log + "/").startswith(os.path.realpath(own) + "/") for log in logs)

    def _take_outputs(self, earlier: str, manifest: Dict[str, str]) -> Set[str]:
        """What the earlier job wrote wins over a file that the user has not changed since."""
        if not os.path.exists(earlier + ".ready"):
            raise OSError("the job that this one starts from never ran")
        given, taken, pulled = _given_to(earlier), set(), set(self._plan["pulled"])
        for name, found in _walk(earlier):
            source = os.path.join(earlier, name)
            if stat.S_ISDIR(found.st_mode):
                os.makedirs(self._own(name), exist_ok=True)
            elif self._holds_log(name) or not _was_written(source, found, given.get(name, [-1, 0, ""])):
                continue
            elif name in manifest and name not in pulled and not _is_as_given(name, given, manifest):
                if _content(source) != manifest[name][1:]:
                    say(f"you have changed {name}, so it replaces the earlier job's")
            else:
                self._copy_output(source, name, earlier)
                taken.add(name)
        return taken

    def _copy_output(self, source: str, name: str, earlier: str) -> None:
        self._make_room(name)
        target = os.readlink(source) if os.path.islink(source) else ""
        for top in (earlier, os.path.realpath(earlier)):
            if (target + "/").startswith(top + "/"):  # or this job would write through it
                return os.symlink(self.path + target[len(top) :], self._own(name))
        shutil.copy2(source, self._own(name), follow_symlinks=False)
        return None

    def _share_data(self) -> None:
        """Folders are real, so that new files are the job's own. A file is a copy, or a link to a read-only one."""
        project, plan = self._plan["project"], self._plan
        record = read_json(plan["record"])
        code = set(record.get("code") or (row[0] for row in record.get("sent", []) if row[0].endswith(".py")))
        waiting: Deque[str] = collections.deque(read_text(plan["shared"]).split("\n")[:-1])
        while waiting:
            name = waiting.popleft()
            source, own = os.path.join(project, name), self._own(name)
            is_output = any((name + "/").startswith(each + "/") for each in plan["outputs"])
            if is_output or name in code or os.path.basename(name) in _LITTER or self._is_blocked(name):
                continue
            if os.path.islink(own) and not os.path.exists(own) and os.path.exists(source):
                os.remove(own)  # a link to a place on the laptop, whose contents have been pushed
                self._given.pop(name, None)
            if os.path.isdir(source) and not os.path.islink(source):
                waiting.extend(self._share_folder(source, name))
            elif os.path.lexists(source) and not os.path.lexists(own):
                self._share_file(source, name)

    def _is_blocked(self, name: str) -> bool:
        return any(os.path.lexists(path) and not _is_real_folder(path) for path in self._above(name))

    def _share_folder(self, source: str, name: str) -> List[str]:
        """Returns what is left to share of it."""
        own = self._own(name)
        if os.path.lexists(own) and not _is_real_folder(own):
            return []
        children = sorted(each for each in os.listdir(source) if not each.endswith(".provision-part"))
        if "__init__.py" in children and name + ".py" in self._given:
            say(f"the project's folder has a package {name}, which is left out: it would hide {name}.py")
            return []
        must_be_real = os.path.exists(own) or any(map(looks_like_output, name.split("/")))
        if len(children) > self._entries_left and not must_be_real:
            self._link(source, name, locks=True)
            return []
        self._entries_left -= len(children)
        if not children:
            os.makedirs(own, exist_ok=True)
        return [name + "/" + child for child in children]

    def _share_file(self, source: str, name: str) -> None:
        found = os.lstat(source)
        if stat.S_ISLNK(found.st_mode):  # the user's own choice of a place
            target = os.readlink(source)
            leads_to = os.path.normpath(os.path.join(os.path.dirname(name), target))
            stays_inside = "/" in name and leads_to.startswith(name.partition("/")[0] + "/")
            self._link(target if stays_inside else source, name)
        elif stat.S_ISREG(found.st_mode) and self._can_copy(name, found.st_size):
            self._place(source, name, "", keeps_time=True)
        else:
            self._link(source, name, locks=True)

    def _can_copy(self, name: str, size: int) -> bool:
        """Names only say where a copy is worth its room: a link is as safe, but cannot be rewritten."""
        if _REWRITTEN.search(os.path.basename(name)):
            return True
        if any(map(looks_like_output, name.split("/"))) and size <= self._outputs_left:
            self._outputs_left -= size
            return True
        if size < SMALL_FILE and size <= self._small_left:
            self._small_left -= size
            return True
        return False

    def _place(self, source: str, name: str, content: str, keeps_time: bool) -> None:
        self._make_room(name)
        own = self._own(name)
        (shutil.copy2 if keeps_time else shutil.copy)(source, own, follow_symlinks=False)
        found = os.lstat(own)
        if not stat.S_ISLNK(found.st_mode):
            os.chmod(own, found.st_mode | stat.S_IWUSR)
            # Back by a second, so that a rewrite shows even where the clock is coarse.
            earlier_ns = found.st_mtime_ns - (0 if keeps_time else 10**9)
            os.utime(own, ns=(earlier_ns, earlier_ns))
            found = os.lstat(own)
        self._given[name] = [found.st_size, found.st_mtime_ns, content]

    def _link(self, target: str, name: str, locks: bool = False) -> None:
        if self._holds_log(name):
            if os.path.isdir(target):
                say(f"{name} holds this job's log, so what is added to it stays here, and not in {target}")
                for child in os.listdir(target):
                    self._link(os.path.join(target, child), f"{name}/{child}", locks)
            return
        self._make_room(name)
        os.symlink(target, self._own(name))
        self._given[name] = None
        self._linked += [target] if locks else []

    def _above(self, name: str) -> Iterator[str]:
        parts = name.split("/")
        return (self._own("/".join(parts[:count])) for count in range(1, len(parts)))

    def _make_room(self, name: str) -> None:
        """Only copies are ever in the way."""
        for path in self._above(name):
            if not _is_real_folder(path):
                if os.path.lexists(path):
                    os.remove(path)
                os.mkdir(path)
        own = self._own(name)
        if os.path.lexists(own):
            shutil.rmtree(own) if _is_real_folder(own) else os.remove(own)


def lock_linked_data(work: str, lock: str) -> None:
    """For each attempt. `push` and sessions undo it when no job that is named beside `lock` runs."""
    linked = read_json(work + ".given").get("linked", [])
    if not linked:
        return
    os.makedirs(os.path.dirname(lock), mode=0o700, exist_ok=True)
    with open(lock, "wb") as file:
        file.write(b"".join(os.fsencode(path) + b"\0" for path in linked))
    for top in linked:
        if os.path.exists(top) and os.stat(top).st_mode & stat.S_IWUSR:  # the top is locked last
            for folder, folders, files in os.walk(top):
                for name in folders + files:
                    _lock(os.path.join(folder, name))
            _lock(top)


def _lock(path: str) -> None:
    found = os.lstat(path)
    if found.st_uid == os.getuid() and not stat.S_ISLNK(found.st_mode):
        os.chmod(path, found.st_mode & ~stat.S_IWUSR)


def _given_to(work: str) -> Given:
    """A folder from before there was such a record has only a list of names, and the time when it was ready."""
    given: Given = read_json(work + ".given").get("files", {})
    if not os.path.exists(work + ".given"):
        job = re.sub(r"(-[0-9a-f]{6})_\d+$", r"\1", os.path.dirname(work))
        manifest = read_json(os.path.join(os.path.realpath(os.path.join(job, "code")), "../manifest.json"))
        ready_ns, listed = os.stat(work + ".ready").st_mtime_ns, set(read_text(work + ".code").split("\0"))
        for name, found in _walk(work):
            if "./" + name in listed:
                is_changed = stat.S_ISREG(found.st_mode) and found.st_mtime_ns > ready_ns
                size = -1 if is_changed else found.st_size
                given[name] = [size, found.st_mtime_ns, manifest.get("files", {}).get(name, "?")]
    return given


def _was_written(path: str, found: os.stat_result, given: Optional[List[Any]]) -> bool:
    if given is None:
        return not stat.S_ISLNK(found.st_mode)
    size, mtime_ns, content = given
    is_touched = (found.st_size, found.st_mtime_ns) != (size, mtime_ns)
    return is_touched and not (content[1:] and content[1:] == _content(path))


def _is_as_given(name: str, given: Given, manifest: Dict[str, str]) -> bool:
    """Where the earlier job's snapshot has been cleaned away, its outputs win over all but Python."""
    content = (given.get(name) or [0, 0, ""])[2]
    return bool(content[1:] == manifest[name][1:] or (content == "?" and not name.endswith(".py")))


def _walk(top: str, prefix: str = "") -> Iterator[Tuple[str, os.stat_result]]:
    """Files, links and empty folders."""
    names = [name for name in sorted(os.listdir(os.path.join(top, prefix))) if name != "__pycache__"]
    for name in names:
        found = os.lstat(os.path.join(top, prefix + name))
        if stat.S_ISDIR(found.st_mode) and os.listdir(os.path.join(top, prefix + name)):
            yield from _walk(top, prefix + name + "/")
        elif stat.S_IFMT(found.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
            yield prefix + name, found


def _content(path: str) -> str:
    digest = hashlib.sha256()
    if os.path.islink(path):
        digest.update(os.fsencode(os.readlink(path)))
    else:
        with open(path, "rb") as file:
            for block in iter(lambda: file.read(MIB), b""):
                digest.update(block)
    return digest.hexdigest()[:20]


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
