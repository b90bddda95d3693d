"""What a program can give the API, and a command line cannot."""

import pytest

import provision


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda cluster: cluster.provision(torch=2.10), "torch cannot be 2.1 give it as a string"),
        (
            lambda cluster: cluster.provision(torch="2.7", container="a.sif"),
            "--torch cannot change a container",
        ),
        (lambda cluster: cluster.submit("python train.py"), "a list of words"),
        (lambda cluster: cluster.submit(["echo", None]), "word 2 of the command is None"),
        (lambda cluster: cluster.submit(["echo"], env={"A": "1"}), "variables go in env.vars"),
    ],
)
def test_it_is_refused_before_any_work(write, call, said):
    with pytest.raises(provision.UsageError) as raised:
        call(provision.connect("local", write("train.py", "").parent))
    assert said in f"{raised.value.cause} {raised.value.hint}"
