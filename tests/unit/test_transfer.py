"""push and pull against this machine as the cluster: the same helper, with no SSH."""

import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provision.config.settings import load_settings
from provision.core.ui import UI
from provision.jobs.diagnosis.diagnose import diagnose
from provision.ssh.helpers.tree import Entry, part_of
from provision.ssh.helpers.wire import DATA, Wire
from provision.ssh.remote import LocalRemote
from provision.transfer.history import History
from provision.transfer.options import TransferOptions
from provision.transfer.sides import open_transfer
from provision.transfer.sync import HAZARD, NEWER, OUTSIDE, Sync, TransferStats

ODD_NAMES = ["a b", "it's", '"q"', "two\nlines", "-rf", "$(id)", "é*", os.fsdecode(b"\xff"), "n" * 255]


@pytest.fixture(scope="module")
def transfer():
    with open_transfer(LocalRemote(), "/nowhere", UI()) as opened:
        yield opened


@pytest.fixture(params=["push", "pull"])
def copy(request, transfer, tmp_path):
    def run(**choices):
        stats, is_pull = TransferStats(), request.param == "pull"
        Sync(
            transfer,
            History(load_settings("local")),
            is_pull,
            str(tmp_path / "a"),
            str(tmp_path / "b"),
            TransferOptions(**choices),
        ).run(stats)
        return stats

    return run


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()
    }


def test_odd_names_links_and_modes_arrive_once(copy, write):
    for name in ODD_NAMES:
        write(f"a/{name}/{name}", repr(name))
    write("a/run", "#!/bin/sh").chmod(0o4755)
    write("a/key", "k").chmod(0o600)
    Path("a/empty").mkdir()
    Path("a/a b/latest").symlink_to("../run")
    assert not copy().failed
    assert contents("b") == contents("a") and Path("b/empty").is_dir() and Path("b/a b/latest").is_symlink()
    assert [Path("b", name).stat().st_mode & 0o7700 for name in ("run", "key")] == [0o700, 0o600]
    assert Path("b/key").stat().st_mode & 0o77 == 0
    again = copy()
    assert (again.copied, again.unchanged) == ([], len(ODD_NAMES) + 3)


def test_nothing_is_deleted_or_made_older_unless_asked(copy, write):
    os.utime(write("a/x", "old"), (time.time() - 60,) * 2)
    write("b/x", "newer")
    write("b/extra/mine", "1")
    write("b/keep.log", "1")
    assert [*copy().skipped.values()] == [NEWER]
    assert len(copy(delete=True, overwrite=True, dry_run=True).deleted) == 2
    assert contents("b") == {"x": "newer", "extra/mine": "1", "keep.log": "1"}
    copy(delete=True, overwrite=True, exclude=("*.log",))
    assert contents("b") == {"x": "old", "keep.log": "1"}


def test_filters_and_checksums(copy, write):
    for name in ("m/best.pt", "m/notes.txt", "tmp/x.pt"):
        write(f"a/{name}", "1")
    copy(include=("*.pt",), exclude=("tmp/",))
    assert contents("b") == {"m/best.pt": "1"}
    moment = Path("b/m/best.pt").stat().st_mtime_ns
    os.utime(write("b/m/best.pt", "2"), ns=(moment, moment))
    assert not copy(include=("best.pt",)).copied and copy(include=("best.pt",), checksum=True).copied
    assert contents("b") == {"m/best.pt": "1"}


@pytest.mark.parametrize(
    ("begun", "moved"), [(b"x" * (1 << 20), 2 << 20), (b"y" * (1 << 20), 3 << 20)], ids="ab"
)
def test_a_part_is_taken_up_only_if_it_matches(copy, write, transfer, tmp_path, begun, moved):
    write("a/big", b"x" * (3 << 20))
    write(os.fsdecode(part_of(str(tmp_path / "b/big"))), begun)
    before = transfer.moved_bytes
    copy()
    assert contents("b") == contents("a") and transfer.moved_bytes - before == moved


def test_slips_that_would_lose_files_are_refused(cli, write, monkeypatch):
    monkeypatch.setenv("PROVISION_NO_DAEMON", "1")
    for name in ("a/1", "b/2", "b.txt"):
        write(name, "mine")
    local = ["--cluster", "local"]
    assert "is a file here" in cli("pull", *local, "a.txt", "b.txt", expect=2).error()
    assert "each other's files" in cli("push", *local, "a/", "b/", "both", "--delete", expect=2).error()


def test_a_hostile_listing_writes_nothing_outside(transfer, write, tmp_path, monkeypatch):
    for name in ("a/ok", "a/.git/config", "a/mine/x", "escape", "outside/kept"):
        write(name, "1")
    Path("deep/b").mkdir(parents=True)
    Path("deep/b/mine").symlink_to("../../outside")
    links = {"up": "..", "root": "/etc", "self": ".", "trick": "self/.."}
    listing = [Entry(name, "link", 0, 0, target) for name, target in links.items()]
    listing += [Entry(name, "folder", 0, 0, "") for name in ("..", ".git", "mine", "self")]
    files = ("ok", "../escape", str(tmp_path / "escape"), ".git/config", "mine/x", "up/x")
    listing += [Entry(name, "file", 1, time.time_ns(), "") for name in files]
    monkeypatch.setattr(transfer.there, "walk", lambda *_: listing)
    stats = TransferStats()
    Sync(
        transfer,
        History(load_settings("local")),
        True,
        str(tmp_path / "a"),
        str(tmp_path / "deep/b"),
        TransferOptions(),
    ).run(stats)
    assert sorted(os.listdir("deep/b")) == ["mine", "ok", "self"] and os.listdir("deep") == ["b"]  # noqa: PTH208
    assert contents("outside") == {"kept": "1"} and {*stats.skipped.values()} == {OUTSIDE, HAZARD}


@given(st.lists(st.binary(max_size=40), max_size=8), st.integers(1, 30))
def test_frames_survive_any_split(messages, piece):
    sent = bytearray()
    for message in messages:
        Wire(bytes, sent.extend).send(DATA, 7, message)
    pieces = iter([bytes(sent[start : start + piece]) for start in range(0, len(sent), piece)])
    wire = Wire(lambda: next(pieces, b""), print)
    assert [wire.receive().data for _ in messages] == messages
    with pytest.raises(EOFError):
        wire.receive()


@pytest.mark.parametrize(
    ("log", "cure"),
    [
        (
            '  m = AutoModel.from_pretrained("org/m-1")\nOSError: We couldn\'t connect to',
            "snapshot_download('org/m-1')",
        ),
        ("ConnectionError: Couldn't reach 'imdb' on the Hub (OfflineModeIsEnabled)", "load_dataset('imdb')"),
        (
            "  d = CIFAR10(root='./data', download=True)\nURLError: <urlopen error x>",
            "CIFAR10('./data', download=True)",
        ),
        (
            "from_pretrained(args.model)\nhuggingface_hub.errors.LocalEntryNotFoundError",
            "snapshot_download('a/b')",
        ),
        ("from_pretrained('$(evil)')\nNetwork is unreachable", "provision run -- python t.py --model a/b"),
    ],
)
def test_a_failed_download_comes_with_its_cure(log, cure):
    found = diagnose(log, "FAILED", command="python t.py --model a/b")
    assert found.cause == "no_internet" and cure in found.advice and "provision run -- " in found.advice
