"""What a user asks of Slurm: options, batch scripts, arrays, sweeps and node ranges."""

import math
import shlex

from hypothesis import example, given
from hypothesis import strategies as st

from provision.core.jobs import MAX_TASKS, array_tasks
from provision.core.units import MAX_NODES, expand_nodes
from provision.jobs import sweep
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.batch_script import read_batch_script
from tests.properties.damage import HUGE, SQUARED, as_bytes, damaged, is_count, value_or_refusal

VALUE = st.text("ab1 #='\"$-/%", min_size=1, max_size=8)
OPTIONS = st.dictionaries(st.sampled_from(["comment", "job-name", "output", "new-option"]), VALUE)
SWITCHES = st.dictionaries(st.sampled_from(["exclusive", "requeue"]), st.none())
SPANS = st.lists(st.tuples(st.integers(0, 120), st.integers(0, 3)), min_size=1, max_size=2)
SCRIPT = """#!/bin/sh
#SBATCH -N 2 --ntasks=4 --gpus-per-task=1
#SBATCH --mem=32 -t 1:30 -a 0-4:2%2 -J 'a b' # why
module load conda; source activate a
trap x USR1
"""


@given(OPTIONS, SWITCHES)
@example({"comment": "a --b = c"}, {})
def test_options_survive_a_command_line_and_a_script(valued, switches):
    words = sbatch.as_words(options := valued | switches)
    assert sbatch.parse_options(words, "here") == options
    directives = "".join(f"#SBATCH {shlex.quote(word)}  # why\n" for word in words)
    script = read_batch_script(f"#!/bin/bash\n{directives}true\n".encode(), "job.sh")
    assert (script.options, script.body, script.warnings) == (options, "true\n", [])


@given(
    st.integers(1, 64),
    st.sampled_from([None, "a100", "2g.20gb"]),
    st.sampled_from([{}, {"gres": "tmp:9,gpu"}]),
)
def test_the_gpus_that_were_set_are_the_ones_asked_for(count, gpu_type, options):
    assert sbatch.gpu_request(sbatch.with_gpus(options | {"gpus": "3"}, count, gpu_type)) == (count, gpu_type)


@given(damaged(SCRIPT))
@example(SCRIPT.replace("=32", f"={SQUARED}").replace("task=1", f"task={SQUARED}"))
@example(SCRIPT.replace("-N 2", f"-N {HUGE}").replace("1:30", f"{HUGE}:30"))
@example(SCRIPT + "\n" * 300_000 + "ml trap " * 50_000)
def test_any_script_is_refused_or_has_a_size(text):
    if script := value_or_refusal(read_batch_script, as_bytes(text), "job.sh"):
        options = script.options
        count, _ = value_or_refusal(sbatch.gpu_request, options) or (0, None)
        limit = value_or_refusal(sbatch.time_limit_s, options) or 0
        assert all(map(is_count, [count, limit, sbatch.node_count(options)]))
        assert script.activates_environment or not script.expects_conda
        assert not script.traps("USR2")


@given(SPANS, st.integers(1, 3), st.sampled_from(["", "%4"]))
def test_an_array_has_each_of_its_tasks_once(spans, step, throttle):
    typed = ",".join(f"{first}-{first + more}:{step}" for first, more in spans) + throttle
    expected = {task for first, more in spans for task in range(first, first + more + 1, step)}
    assert sorted(array_tasks(typed)) == sorted(expected)


@given(damaged("0-3,8-12:2%4"))
@example(f"0-9:{HUGE}")
def test_any_array_is_refused_or_within_the_limit(text):
    tasks = value_or_refusal(array_tasks, text)
    assert tasks is None or 0 < len(tasks) <= MAX_TASKS


@given(SPANS, SPANS, st.integers(1, 3))
def test_ranges_multiply_in_order(racks, slots, width):
    def typed(spans):
        return ",".join(f"{first:0{width}}-{first + more:0{width}}" for first, more in spans)

    def listed(spans):
        return [f"{number:0{width}}" for first, more in spans for number in range(first, first + more + 1)]

    expected = [f"r{rack}n{slot}.x" for rack in listed(racks) for slot in listed(slots)]
    assert expand_nodes([f"r[{typed(racks)}]n[{typed(slots)}].x"]) == expected


@given(damaged("r[1-2]gpu[01-03,7].x"))
@example("gpu[5-1]")
@example(f"gpu[1-{HUGE}]")
def test_any_pattern_is_refused_or_names_some_nodes(text):
    names = value_or_refusal(expand_nodes, [text])
    assert names is None or (0 < len(names) <= MAX_NODES and not {"[", "]"} & {*"".join(names)})


@given(
    st.dictionaries(
        st.sampled_from(["lr", "model.depth", "batch-size"]),
        st.lists(
            st.sampled_from(["1e-3", "[64,64]", "a,b", "f(1,{2,3})", "x=y", ":)"]), min_size=1, unique=True
        ),
        min_size=1,
    )
)
@example({"lr": [":)", "[64,64]"]})
def test_a_sweep_has_every_combination_once(axes):
    points = sweep.grid(
        [f"{name}=" + ",".join(values).replace("a,b", r"a\,b") for name, values in axes.items()]
    )
    assert len(points) == len({*map(str, points)}) == math.prod(map(len, axes.values()))
    assert {name: [*dict.fromkeys(point[name] for point in points)] for name in axes} == axes


@given(st.lists(damaged(r"lr=1e-3,[1,2],a\,b", "--seed=1"), min_size=1, max_size=2))
def test_any_sweep_is_refused_or_puts_each_value_in_the_command(axes):
    for point in (value_or_refusal(sweep.grid, axes) or [])[:3]:
        command = " ".join(sweep.words_at(point, ["{lr}"]))
        assert all(value and value in command for value in point.values())
        assert all(sweep.variable(name).isidentifier() for name in point)
