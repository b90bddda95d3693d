"""What a machine says of itself: nvidia-smi, df and quota, its login message, and `ssh -G`."""

from datetime import date, timedelta
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from provision.cluster.facts.disk import parse_disk
from provision.cluster.facts.node import parse_node
from provision.cluster.facts.smi import parse_smi
from provision.schedulers.direct.reservations import reservation_of
from provision.ssh.ssh_config import resolve
from tests.properties.damage import HUGE, damaged, is_count, value_or_refusal

NAMES = st.lists(
    st.sampled_from(["Tesla T4", "NVIDIA A100-SXM4-80GB", "NVIDIA RTX 6000 Ada ..."]), min_size=1
)
DRIVERS = st.builds(
    "{}.{:02}{}".format, st.integers(300, 699), st.integers(0, 199), st.sampled_from(["", ".07"])
)
LAYOUTS = [
    (
        "| NVIDIA-SMI 1.0  Driver Version: {driver} |",
        "|  {index}  {name}   Off | 00000000:17:00.0 Off |  0 |",
    ),
    ("name, driver_version", "{name}, {driver}"),
    ("Driver Version   : {driver}", "    Product Name   : {name}"),
    ("Driver Version: {driver}", "GPU {index}: {name} (UUID: GPU-1)"),
]
SMI = ["\n".join(layout).format(driver="550.90.07", index=0, name="Tesla T4") for layout in LAYOUTS]
NODE = "node=a\nos=Linux\narch=x86_64\nsystem=glibc 2.28\ntime=17\n\nTesla T4, 550.90.07, 0x1EB810DE, 7.5"
DF = "Filesystem 1024-blocks Used Available Capacity Mounted on\nnfs:/a b 900 100 {} 12% /home\n"
COUNTS = st.integers(0, 10**15)


@given(NAMES, DRIVERS, st.sampled_from(LAYOUTS), st.sampled_from(["", "> ", "\t"]))
def test_every_layout_of_nvidia_smi_gives_the_same_cards(names, driver, layout, margin):
    rows = [layout[1].format(index=index, name=name, driver=driver) for index, name in enumerate(names)]
    reading = parse_smi("".join(f"{margin}{line}\n" for line in [layout[0].format(driver=driver), *rows]))
    assert (reading.driver, [card.name for card in reading.cards]) == (driver, names)


@given(damaged(*SMI))
@example(f"Tesla T4, 550.{HUGE}")
@example("| 0 a" + " " * 500_000 + "b")
def test_any_output_gives_gpus_that_a_build_can_be_chosen_for_or_a_reason(text):
    for gpu in value_or_refusal(parse_smi(text).gpus, "here") or ():
        assert gpu.capability and all(is_count(int(part)) for part in (gpu.driver or "0").split("."))


@given(damaged(NODE))
@example(NODE[:20])
def test_a_torn_description_of_a_node_is_refused(text):
    node = value_or_refusal(parse_node, text)
    assert node is None or all(map(is_count, [node.time, *(node.machine.system or ())]))


@given(COUNTS, COUNTS, COUNTS, COUNTS, st.sampled_from(["", "-", "6days", "23:59"]), st.sampled_from(" \n"))
def test_room_is_the_least_that_anything_allows(free, used, soft, hard, grace, gap):
    quota = f"Disk quotas for user me:\n  nfs:/a b{gap}  {used}*  {soft}  {hard}  {grace}  1 0 0"
    least = min([free, *(max(0, limit - used) for limit in (soft, hard) if limit)])
    assert parse_disk("/home/me", True, DF.format(free), "", quota).free_bytes == least * 1024


@given(damaged(DF.format(800)), damaged("/home 5* 3 4 6days 9 10 0"))
@example(DF.format(HUGE), "")
@example("a" + " " * 500_000 + "b\n" + DF.format(1), "\n" * 500_000)
def test_any_df_and_quota_give_counts_or_nothing(df, quota):
    disk = parse_disk("/home/me", True, df, df, quota)
    assert all(each is None or is_count(each) for each in (disk.free_bytes, disk.free_files))


@given(
    st.dates(date(2020, 1, 1), date(2040, 1, 1)),
    st.tuples(st.integers(0, 300), st.integers(-30, 330)),
    st.lists(st.integers(0, 12), min_size=3, max_size=3),
    st.sampled_from(["gpu{}-{}", "gpu[{}-{}]", "gpu{}-gpu{} (a course)"]),
)
def test_a_reservation_holds_for_its_nodes_on_its_days(start, days, numbers, notation):
    (length, passed), (number, first, last) = days, numbers
    line = (
        f"Reserved {start:%d %b %Y} - {start + timedelta(length):%d %B %Y} : {notation.format(first, last)}"
    )
    found = reservation_of(f"gpu{number}", f"Welcome\n{line}\n", start + timedelta(passed))
    assert found == (line if first <= number <= last and 0 <= passed <= length else None)


@given(
    damaged("Reserved 10 Sep - 7 May 2027 : gpu[5-9] (a course)", "reserved from 1st Mar, 2027: gpu2, gpu5")
)
@example("Reserved 1 \N{LATIN SMALL LETTER LONG S}ep 2027: gpu5")
def test_any_message_reserves_only_a_node_that_it_names(message):
    found = reservation_of("gpu5", message, date(2027, 2, 1))
    assert found is None or "gpu" in found.lower()


@settings(max_examples=25)
@given(
    st.sampled_from(["a.invalid", "a-1", "2001:db8::1"]),
    st.sampled_from(["me", "me@example.edu", "a.b"]),
    st.integers(1, 65535),
    st.sampled_from(["", "ssh://"]),
)
def test_a_host_is_taken_apart_as_ssh_would(host, user, port, scheme):
    Path("config").touch()
    hop = resolve(f"{scheme}{user}@{f'[{host}]' if ':' in host else host}:{port}", None, Path("config"))
    assert (hop.hostname, hop.user, hop.port) == (host, user, port)


@settings(max_examples=40)
@given(damaged("ssh://me@[2001:db8::1]:22", "me@a.invalid:22"))
@example("a\0")
@example("\ud800")
def test_any_host_is_resolved_or_refused(host):
    Path("config").write_text(f"IdentityFile ~nobody-0/key\nIdentityFile /{'a' * 300}\n")
    hop = value_or_refusal(resolve, host, None, Path("config"))
    assert hop is None or (0 < hop.port < 65536 and hop.files("identityfile") == [])
