"""Answers with no end, and spools that are not what they seem."""

import base64
import gzip
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pytest

from provision.core.errors import ProvisionError
from provision.metrics import fetching
from provision.metrics.cache import MetricStream, SpoolCache
from provision.ssh.channel import ProcessChannel
from provision.ssh.helpers.lanes import CHUNK, Lane
from provision.ssh.helpers.wire import DATA, MESSAGE, Frame, Wire
from provision.ssh.remote import LocalRemote
from provision.ssh.script import Output
from provision.transfer import sides
from tests.trust.conftest import files_in, plant_job


def test_a_shell_that_chatters_is_given_up_on():
    class Chatty(LocalRemote):
        def stream(self):
            return ProcessChannel("head -c 20000000 /dev/zero | tr '\\0' x; exec sh -s")

    with pytest.raises(ProvisionError, match="did not run our command"):
        Chatty().run("true")


def test_only_the_end_of_a_complaint_is_kept():
    channel = ProcessChannel("head -c 5000000 /dev/zero >&2; echo why >&2")
    assert channel.receive() == b""
    assert channel.complaint().endswith("why\n") and len(channel.complaint()) <= CHUNK
    channel.close()


def test_a_listing_has_a_limit_in_bytes(monkeypatch):
    monkeypatch.setattr(sides, "MAX_ANSWER_BYTES", 1000)
    frames = iter([Frame(MESSAGE, 0, b'["%s"]' % (b"x" * 100))] * 20)
    with pytest.raises(ProvisionError, match="sent a listing of over"):
        [*sides.RemoteFiles("site", SimpleNamespace(receive=frames.__next__)).answers()]


def test_a_stream_holds_no_more_than_its_window():
    lane, written = Lane(Wire(bytes, lambda _: None), 1), []
    for data in (b"a", b"x" * (CHUNK + 1), b"b", b""):
        lane.deliver(Frame(DATA, 1, data))
    lane.receive_into(written.append)
    assert written == [b"a"]


def test_a_spool_line_with_no_end_is_read_in_pieces():
    (path := Path("system-1.jsonl")).write_bytes(
        b"x" * (40 << 20) + b'\n{"format":1,"time_ms":1,"node":"a"}\n'
    )
    tracemalloc.start()
    found = [*MetricStream(Path()).records(path)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 1 and peak < 10 << 20


def test_a_spool_is_copied_under_its_own_names_and_within_the_budget(monkeypatch, tmp_path):
    monkeypatch.setattr(fetching, "PASS_BYTES", 1000)
    packed = base64.b64encode(gzip.compress(b"x\n" * 5000)).decode()
    units = ["a@0", "../../../../b@0", "@..", "@provision.health"]
    paths = [
        "a@0/../../../../../x.jsonl",
        "a@0/unit.json",
        *(f"{unit}/{n}.jsonl" for unit in units for n in "12"),
    ]
    sections = [("clock", "1"), ("found", " ".join(units)), *((f"spool {path}", packed) for path in paths)]
    copy = SpoolCache("../site", "/../root")
    fetching.fetch(copy, SimpleNamespace(run=lambda *_, **__: Output(0, tuple(sections), "")))
    assert copy.names() == {"a@0"} and (copy.stream("a@0").folder / "1.jsonl").stat().st_size == 1000
    assert [Path(name).name for name in files_in(tmp_path) if name.endswith(".jsonl")] == ["1.jsonl"]


@pytest.mark.parametrize("damage", [{"request": None}, {"array": "x"}, {"created": "now"}, {"name": 5}])
def test_a_damaged_record_hides_no_other_job(cli, root, damage):
    plant_job(root, "sound-abc123"), plant_job(root, "damaged-abc123", **damage)
    assert [job["job"] for job in cli("jobs", "--json").json["jobs"]] == ["sound-abc123"]
