"""What Slurm and the jobs' folders say."""

from dataclasses import astuple
from functools import partial

from hypothesis import example, given
from hypothesis import strategies as st

from provision.core import records
from provision.core.jobs import JobState, JobStatus
from provision.jobs.ledger import parse_folders, parse_ledger, verdict_line
from provision.schedulers.slurm.availability import gpus_in_use
from provision.schedulers.slurm.sinfo import parse_sinfo
from provision.schedulers.slurm.squeue import (
    QueueEntry,
    parse_sacct,
    parse_squeue,
)
from tests.properties.damage import HUGE, SQUARED, damaged, is_count, output, value_or_refusal

WORD = st.text("abc019_.-", min_size=1, max_size=6).map("x{}".format)
TEXT = st.text(st.characters(exclude_characters="\n", exclude_categories=["Cs"]), max_size=8)
STATES = st.sampled_from([state.value for state in JobState if state.is_final])
SINFO = "a1|gpu*|mixed|gpu:a100:4(S:0-1),mps:400|up|1-00:00:00|8+|64000|intel,v100"
SQUEUE = "5_[2-8:3%2]|u|p|PENDING|0:00|5:00|gres/gpu:h100:4||17|Priority|/r/jobs/j/run.sh|j"
FILES = """j/scheduler-id:5
j/verdicts:j_2 FAILED 1
j_2/attempt-0/notes:began=10
j_2/attempt-0/notes:ended=20
j_2/attempt-0/exit:1"""
RECORD = dict.fromkeys(
    ["name", "node", "command", "script_folder", "subfolder", "env", "project", "error_log"], ""
)
RECORD |= {"gpus": 1, "created": 0, "options": {}}
RECORD |= {"kind": "user", "scheduler": "slurm", "array": "2-8:3", "request": {"sweep": []}, "log": "/%A_%3a"}


@given(st.dictionaries(WORD, st.dictionaries(st.none() | WORD, st.integers(1, 64), max_size=3), max_size=3))
def test_sinfo_gives_each_node_its_gpus(nodes):
    def gres(gpus):
        return ",".join(f"gpu:{f'{kind}:' if kind else ''}{count}(S:0,1)" for kind, count in gpus.items())

    text = "".join(
        f"{name}|p*|idle|{gres(gpus) or '(null)'}|up|1:00|8|9+|a|b\n" for name, gpus in nodes.items()
    )
    found = [
        node for partition in parse_sinfo(f"Welcome | to us\n{text}").values() for node in partition.nodes
    ]
    assert {node.name: node.gpus for node in found} == nodes
    assert all((node.cpus, node.memory_mib) == (8, 9) for node in found)


@given(damaged("a1   gpu:a100:2(IDX:0,3),mps:0"), st.integers(0, 16))
def test_no_line_changes_the_gpus_in_use_on_another_node(line, used):
    usage = gpus_in_use(f"{line}\nb1   gpu:(null):{used}(IDX:N/A)", [])
    assert usage["b1"] == ({None: used} if used else {})


@given(damaged(SINFO))
@example(SINFO.replace("8+", SQUARED))
@example(SINFO.replace(":4(", f":{HUGE}("))
@example(SINFO.replace("(", "(" * 500_000).replace(")", ""))
def test_any_sinfo_gives_counts(text):
    for node in (node for partition in parse_sinfo(text).values() for node in partition.nodes):
        assert all(map(is_count, [node.cpus, node.memory_mib, *node.gpus.values()]))


@given(st.lists(st.tuples(st.integers(1, 10**8), STATES, TEXT), max_size=4))
@example([(1, "FAILED", "a\N{LINE SEPARATOR}b")])
def test_a_job_keeps_its_name_whatever_is_in_it(jobs):
    entries = [QueueEntry(str(number), "u", "p", state, *"-" * 7, name) for number, state, name in jobs]
    assert parse_squeue("".join("|".join(astuple(each)) + "\n" for each in entries) + "answered") == entries


@given(damaged(SQUEUE))
@example(SQUEUE.replace("2-8", "0-99999"))
@example(SQUEUE.replace("h100:4", SQUARED))
def test_any_entry_of_the_queue_can_be_described(text):
    for entry in parse_squeue(f"{text}\nanswered"):
        assert (
            all(map(is_count, [entry.gpus_per_node, *entry.tasks]))
            and entry.job_number in entry.id
            and entry.state in str(entry.status)
        )


@given(st.dictionaries(st.integers(1, 10**8).map(str), st.tuples(STATES, st.integers(1, 255)), max_size=4))
def test_a_verdict_survives_sacct_and_the_folder(jobs):
    said = "".join(
        f"{job}|REQUEUED|0:0\n{job}|{state} by 7|{code}:0\n{job}.batch|FAILED|9:0\n"
        for job, (state, code) in jobs.items()
    )
    verdicts = parse_sacct(said)
    assert verdicts == {job: JobStatus(*verdict) for job, verdict in jobs.items()}
    files = "j/cancelled:\n" + "".join(f"j/verdicts:{verdict_line(*each)}" for each in verdicts.items())
    assert parse_folders(output(files=files))["j"].verdicts == verdicts


@given(damaged("1|CANCELLED by 7|0:9\n1.0|OUT_OF_MEMORY|0:125"))
@example(f"1|FAILED|{HUGE}:0")
@example("1|" + "A" * 500_000)
def test_any_sacct_gives_exit_codes_or_none(text):
    assert all(each.exit_code is None or is_count(each.exit_code) for each in parse_sacct(text).values())


@given(damaged(FILES), damaged(SQUEUE))
@example(FILES.replace("=10", f"={SQUARED}").replace("exit:1", f"exit:{HUGE}"), SQUEUE.replace("17", SQUARED))
@example("j/notes:a=b\nj/exit:1", "")
def test_no_damage_to_what_a_job_wrote_hides_it(files, queue):
    said = output(
        root="/r", files=f"{files}\nj/job.json:{records.encode(RECORD)}", squeue=f"{queue}\nanswered"
    )
    (job,) = parse_ledger(said, None)
    tasks = job.as_json()["tasks"]
    assert [task["job"] for task in tasks] == ["j_2", "j_5", "j_8"]
    numbers = [task[name] for task in tasks for name in ("exit_code", "elapsed_s", "expected_start")]
    assert all(each is None or is_count(each) for each in numbers)


@given(damaged("0", "137"), damaged('{"format": 1, "kind": "proof", "scheduler": "slurm"}'))
@example(SQUARED, "[" * 100_000)
def test_a_job_has_exited_only_with_an_exit_code(code, record):
    for job in (
        value_or_refusal(
            partial(parse_ledger, home=None), output(files=f"j/attempt-0/exit:{code}\nj/job.json:{record}")
        )
        or []
    ):
        assert job.has_exited == is_count(job.status.exit_code)
