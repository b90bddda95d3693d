"""Stored records, spools, and the frames that carry things."""

import json
import struct
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from provision.core import records
from provision.metrics import spool
from provision.metrics.results import last_recorded
from provision.metrics.series import SeriesEncoder
from provision.ssh.helpers.wire import RESET, Wire
from provision.ssh.script import Markers
from provision_agent.readings import Readings, rows
from provision_agent.spool import TrainingSpool
from tests.properties.damage import as_bytes, damaged, value_or_refusal

JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)
STEPS = st.lists(st.dictionaries(st.text(max_size=8), st.floats(), max_size=3), min_size=1, max_size=3)
START = '{"format":1,"time_ms":1000,"node":"a",'
LINES = [START + '"source":"log","values":{"loss":0.5}}', START + '"tables":[[[{"gpu":"0"}],{"up":[1]}]]}']


@given(st.dictionaries(st.text(max_size=4), JSON, max_size=3), st.integers(0, 200))
def test_a_record_is_whole_or_absent(record, cut):
    text = records.encode(record)
    assert records.decode(text) == record and records.decode(text[: cut % (len(text) - 1)]) == {}


@given(damaged('{"format": 1, "a": [2.5, {"b": null}]}'))
@example("[" * 100_000)
def test_any_text_is_a_record_or_absent_or_too_new(text):
    record = value_or_refusal(records.decode, text)
    assert not record or {**record, "format": 1}.keys() == json.loads(text).keys()


@given(STEPS, st.integers(0, 60))
@example([{"format": 1.0}], 0)
@example([{"format": 1.0}], 20)
def test_steps_survive_the_spool_and_a_torn_line_before_them(steps, torn):
    with tempfile.TemporaryDirectory() as folder:
        TrainingSpool(folder, "log").write((1.0, values, {}) for values in steps)
        data = next(Path(folder).iterdir()).read_bytes()
    found = spool.records_in(spool.whole_lines(data[:torn].partition(b"}")[0] + data + data[:20], False))
    assert repr([{name: float(each) for name, each in record["values"].items()} for record in found]) == repr(
        steps
    )


@given(
    st.dictionaries(st.tuples(st.sampled_from(["up", "watts", "bytes"]), st.sampled_from("012")), st.floats())
)
def test_each_reading_becomes_a_sample_of_its_own_series(values):
    readings, series = Readings(), SeriesEncoder({}, [])
    for (name, gpu), value in values.items():
        readings.add(name, value, (("gpu", gpu),))
    assert {(name, labels["gpu"]) for name, labels, _ in rows(readings.tables())} == values.keys()
    batch = series.batch([{"time_ms": 1, "node": "a", "tables": readings.tables()}], 0, 2)
    assert {
        (series.known[key]["__name__"], series.known[key]["gpu"]): each for key, each in batch.items()
    } == {
        (f"provision_{name}", gpu): [(1, struct.pack("<d", value))] for (name, gpu), value in values.items()
    }


@given(damaged(*LINES))
@example(START + f'"tables":{json.dumps([[[{}] * 50_000, {f"a{n}": [] for n in range(40_000)}]])}}}')
def test_no_line_costs_the_next_its_sample(line):
    series, last = SeriesEncoder({}, []), LINES[0].replace("1000", "7777")
    batch = series.batch(spool.records_in(as_bytes(f"{line}\n{last}\n")), 0, 10_000)
    assert any((7777, struct.pack("<d", 0.5)) in samples for samples in batch.values())
    assert last_recorded(as_bytes(f"{line}\n{last}").decode(errors="replace"))["loss"] == 0.5


@given(st.lists(st.binary(max_size=12) | st.sampled_from([b"\1\0\0\0\7\0\0\0\1a", b"\5" + bytes(8)])))
def test_any_stream_gives_frames_and_then_ends(pieces):
    source = filter(None, pieces)
    wire = Wire(lambda: next(source, b""), print)
    with pytest.raises(EOFError):
        while frame := wire.receive():
            assert frame.kind <= RESET and frame.data in b"".join(pieces)


@given(st.binary(), st.text(), st.text(), st.integers(0, 255))
def test_what_rc_files_print_stays_outside_a_scripts_output(chatter, text, stderr, status):
    frame = Markers()
    marker = frame.begin.split()[0].decode()
    inside = f"{marker} section a\n{text}\n{marker} status {status}\n{stderr}".encode()
    output = frame.unwrap(chatter + frame.begin + inside + frame.end + chatter)
    assert (output.status, output.sections[-1], output.stderr) == (status, ("a", text), stderr)
