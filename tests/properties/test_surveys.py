"""What one look at a site or at a bare node brings back."""

from dataclasses import astuple, replace
from functools import partial

from hypothesis import example, given
from hypothesis import strategies as st

from provision.cluster.facts.site import parse_site
from provision.health.checks.scheduler import MAINTENANCE_AHEAD_S, maintenance
from provision.jobs.setup import SetupJobs
from provision.schedulers.direct.nodes import GpuLoad, parse_bare_node
from provision.schedulers.slurm.sinfo import parse_maintenance, parse_restarts, sinfo_error
from tests.properties.damage import HUGE, SQUARED, damaged, is_count, output, value_or_refusal

SITE = {
    "root": "/scratch/me/provision",
    "facts": "user=me\nhome=/home/me\npython=3.9\ngit=\npip_index=\n"
    "agent=a1\nagent_files=20\nvolume=/scratch\nexposed=",
    "node": "node=login\nos=Linux\narch=x86_64\nsystem=glibc 2.28\ntime=17",
    "setup": "bash: module: command not found\nsetup failed",
    "sinfo": "slurm_load_partitions: Unable to contact slurm controller\nsinfo failed",
    "excluded": "gpu1:99999999999 ECC errors\ngpu2:5 expired",
    "key probe": "probe-1",
    "files": 'probe-1/job.json:{"format": 1, "kind": "probe", "scheduler": "slurm"}',
    "new": "./probe-1/job.json",
    "slurmd probe-1": "1700000000",
    "version main/v1": '{"format": 1}',
}
CARDS = st.builds(
    GpuLoad,
    *[st.integers(0, 10**6)] * 4,
    holder=st.sampled_from(["", "me", "a.b+"]),
    name=st.sampled_from(["Tesla T4", "A|B 80GB"]),
)
BARE = {
    "gpus": "0|4|40960|0||A100\n1|9000|40960|97|someone|A100",
    "turns": "1 1 1\n2 2 ",
    "name": "gpu5",
    "message": "Reserved 10 Jan - 7 May 2027 : gpu[5-9]",
    "today": "2027-02-01",
}
RESERVATION = "ReservationName=r StartTime={} EndTime={} Duration=1:00:00 Nodes={} Flags={}"
NOW = 1_800_000_000


@st.composite
def with_one_damaged(draw, sections):
    name = draw(st.sampled_from([name for name, text in sections.items() if text]))
    return sections | {name: draw(damaged(sections[name]))}


@given(with_one_damaged(SITE))
@example(SITE | {"key probe": "elsewhere/probe-1"})
@example(SITE | {"slurmd probe-1": SQUARED})
@example(SITE | {"facts": "user=me"})
@example(SITE | {"files": "probe-1/attempt-0/exit:"})
def test_any_site_is_described_or_refused(sections):
    if site := value_or_refusal(parse_site, output(**sections)):
        jobs = value_or_refusal(partial(SetupJobs, None), output(**sections))
        assert not jobs or all(job.id == jobs.holders[key] for key, job in jobs.by_key.items())
        assert sinfo_error(sections["sinfo"]) != ""
        moments = [
            *parse_restarts(output(**sections)).values(),
            *(each.until for each in site.excluded.values()),
        ]
        assert all(map(is_count, [site.agent[1], *moments]))
        assert site.layout.root.startswith("/") and not set(site.layout.root) & set("'\"$\n:%")


@given(damaged("gpu3:99999999999 Xid 79"))
def test_no_entry_readmits_another_node(entry):
    site = parse_site(output(**SITE | {"excluded": f"{entry}\n{SITE['excluded']}"}))
    assert site.excluded["gpu1"].reason == "ECC errors" and "gpu2" not in site.excluded


@given(st.lists(CARDS, max_size=8), st.lists(st.tuples(st.integers(1, 8), st.booleans()), max_size=4))
def test_spare_gpus_are_the_free_ones_less_those_awaited(cards, turns):
    look = output(
        gpus="\n".join("|".join(map(str, astuple(card)[:6])) for card in cards),
        turns="\n".join(f"{n} {wanted} {'0,1' * is_served}" for n, (wanted, is_served) in enumerate(turns)),
        today=BARE["today"],
    )
    node = parse_bare_node("gpu5", look, look)
    awaited = sum(wanted for wanted, is_served in turns if not is_served)
    read = [replace(card, memory_mib=None) for card in node.cards]
    assert (read, node.spare(None)) == (cards, sum(not card.holder for card in cards) - awaited)


@given(with_one_damaged(BARE))
@example(BARE | {"gpus": f"{HUGE}|1|1|1||A100", "turns": f"1 {HUGE}"})
@example(BARE | {"today": ""})
@example(BARE | {"name": f"gpu{HUGE}"})
def test_any_bare_node_has_counts(sections):
    node = parse_bare_node("gpu5", output(**sections), output(**sections))
    assert all(
        map(is_count, [node.awaited, *(each for card in node.cards for each in [*vars(card).values()][:4])])
    )


@given(st.integers(-(10**6), 2 * MAINTENANCE_AHEAD_S), st.integers(1, 10**6), st.booleans())
def test_maintenance_is_told_from_a_week_ahead_until_it_ends(ahead_s, length_s, is_maintenance):
    flags = "MAINT,SPEC_NODES" if is_maintenance else "SPEC_NODES"
    check = maintenance(
        parse_maintenance(RESERVATION.format(NOW + ahead_s, NOW + ahead_s + length_s, "gpu[1-9]", flags)), NOW
    )
    assert (check.status == "warn") == (is_maintenance and -length_s < ahead_s <= MAINTENANCE_AHEAD_S)


@given(damaged(RESERVATION.format(NOW + 60, NOW + 120, "gpu1", "MAINT")))
@example("a" * 500_000)
def test_no_reservation_hides_maintenance_that_another_announces(line):
    check = maintenance(
        parse_maintenance(f"{line}\n{RESERVATION.format(NOW + 600, NOW + 900, 'gpu2', 'MAINT')}"), NOW
    )
    assert check.status == "warn" and len(check.detail) < 200
