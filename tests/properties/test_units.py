"""Durations, sizes, timetables and versions."""

from datetime import datetime, timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from provision.config.constraints import parse_python, parse_torch
from provision.config.schedule import trigger_for
from provision.core import units
from provision.core.formatting import clock, memory_text, span
from provision.core.hardware import checked_driver, identify
from tests.properties.damage import HUGE, damaged, is_count, value_or_refusal

DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")
SMALL = st.integers(0, 20)


@given(
    st.integers(0, 10**9), st.sampled_from(["{}d{}h{}m{}s", "{} days {} Hours {} min {} secs", "{}-{}:{}:{}"])
)
def test_a_duration_reads_the_same_in_every_notation(seconds, notation):
    typed = notation.format(seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60)
    assert units.seconds(typed) == units.seconds(clock(seconds)) == seconds
    assert 0 <= seconds - units.seconds(span(seconds)) < 3600


@given(st.integers(0, 10**8))
def test_a_size_survives_the_way_to_slurm(size):
    assert units.mebibytes(memory_text(units.mebibytes(f"{size} MiB"))) == size
    assert units.mebibytes(f"{size}.5g") == size * 1024 + 512


@pytest.mark.parametrize("read", [units.seconds, units.mebibytes])
@given(text=damaged("1h30m", "2.5 hours", "1-02:03:04", "90", "32G", "1.5 TiB"))
@example(text=HUGE)
@example(text=f"{HUGE}:00")
def test_any_amount_is_a_count_or_is_told_how_to_be_written(read, text):
    try:
        assert is_count(read(text))
    except ValueError as refusal:
        assert "such as" in str(refusal)


@given(st.integers(0, 6), st.integers(0, 7), st.integers(1, 3), st.booleans())
def test_weekdays_are_crons(first, last, step, is_named):
    first, last = sorted([first, last])
    weekdays = f"{DAYS[first]}-{DAYS[last]}" if is_named and last - first < 7 else f"{first}-{last}"
    trigger, fired = trigger_for(f"0 12 * * {weekdays}/{step}"), set()
    moment = datetime(2027, 1, 1).astimezone()
    for _ in range(7):
        moment = trigger.get_next_fire_time(None, moment + timedelta(minutes=1))
        fired.add(moment.isoweekday() % 7)
    assert fired == {day % 7 for day in range(first, last + 1, step)}


@given(damaged("*/5 1-3 1,15 jan-mar mon-fri/2", "0 3 * * 7", "10m", "off"))
def test_any_timing_that_is_accepted_comes(text):
    try:
        trigger = trigger_for(text)
    except ValueError:  # the schema adds the file and the line
        return
    assert trigger is None or trigger.get_next_fire_time(None, datetime.now().astimezone())


@given(
    SMALL, SMALL, SMALL, st.sampled_from(["", "torch==", "v", "PyTorch "]), st.sampled_from(["cpu", "cu118"])
)
def test_a_version_allows_itself_and_not_its_neighbour(major, minor, patch, prefix, variant):
    exact, found = parse_torch(f"{prefix}{major}.{minor}.{patch}+{variant}")
    assert (
        found == variant
        and f"{major}.{minor}.{patch}" in exact
        and f"{major}.{minor}.{patch + 1}" not in exact
    )
    series = parse_python(f"{major}.{minor}")
    assert f"{major}.{minor}.{patch}" in series and f"{major}.{minor + 1}.0" not in series


@pytest.mark.parametrize("read", [parse_python, lambda text: parse_torch(text)[0]])
@given(text=damaged("2.4.1+cu118", ">=2.4,<2.7", "~=3.10", "==3.*", "python3.12"))
@example(text=HUGE)
def test_any_versions_that_are_accepted_can_be_compared(read, text):
    versions = value_or_refusal(read, text)
    assert versions is None or set(versions.filter(["2.4.1", "3.12.0"])) <= {"2.4.1", "3.12.0"}


@given(
    damaged("NVIDIA A100-SXM4-80GB MIG 1g.10gb", "GeForce RTX 3090 ...", "Mine=8.6", "sm_120", "535.104.05")
)
def test_any_name_is_a_gpu_or_a_driver_or_is_refused(text):
    gpu, driver = value_or_refusal(identify, text, None), value_or_refusal(checked_driver, text)
    assert gpu is None or (len(gpu.capability) == 2 and max(gpu.capability) < 100)
    assert driver is None or all(part.isascii() and part.isdigit() for part in driver.split("."))
