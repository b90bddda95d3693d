"""requirements.txt, environment.yml and pyproject.toml."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from provision.config.schema import Env
from provision.environments.requirements.spec import read_env_spec
from tests.properties.damage import HUGE, SQUARED, as_bytes, damaged, value_or_refusal

SAMPLES = {
    "r.txt": """-r r.txt
-f https://a.example/b
torch>=2.1 ; python_version >= "3.9"
torch @ https://a.example/torch-2.4.1%2Bcu118-cp312.whl
six[a]==1.16 \\
  --hash=sha256:ab # why
-e git+https://a.example/b/c.git#egg=d
""",
    "e.yml": """channels: [a]
dependencies: [python=3.10, b::pytorch=2.1=py3_0, numpy>=1.2, pip: [torch==2.1.0, six]]
""",
    "export.yml": """provision: {format: 1, torch: 2.4.1+cpu, python: 3.12, source: pypi}
dependencies: [six=1.16=0]
""",
    "p.toml": """project = {requires-python = ">=3.10", dependencies = ["torch>=2.4", "a"]}
tool = {uv = {sources = {a = {git = "https://a.example/b/c", tag = "v2"}}}}
""",
    "poetry.toml": """[tool.poetry.dependencies]
python = "^3.11"
torch = [{version = "~2.3.1", platform = "linux"}]
a = {version = "1.0", extras = ["b"], markers = "os_name == 'posix'"}
""",
}
VERSIONS = st.lists(st.integers(0, 12), min_size=3, max_size=3).map(lambda parts: ".".join(map(str, parts)))
PINS = st.dictionaries(st.text("abc", min_size=1, max_size=4).map("pkg-{}".format), VERSIONS, max_size=4)


def wanted(name, text):
    Path(name).write_bytes(as_bytes(text))
    return read_env_spec(Env(requirements=name))


@given(PINS, VERSIONS)
def test_every_format_asks_for_the_same(pins, torch):
    lines = [f"{name}=={version}" for name, version in (pins | {"torch": torch}).items()]
    files = {
        "r.txt": "".join(line.replace("==", " \\\n  == ") + "  # why\n\n" for line in lines),
        "e.yml": f"dependencies:\n- pip: {json.dumps(lines)}",
        "p.toml": f"[project]\ndependencies = {json.dumps(lines)}",
        "poetry.toml": "[tool.poetry.dependencies]\n"
        + "".join(line.replace("==", ' = "') + '"\n' for line in lines),
    }
    for name, text in files.items():
        found = wanted(name, text)
        assert (found.contents.pip, found.constraints.torch) == (lines[:-1], f"=={torch}")


@given(VERSIONS, VERSIONS)
def test_a_caret_keeps_the_first_number_that_is_not_zero(floor, other):
    low, high = ([*map(int, version.split("."))] for version in (floor, other))
    kept = next((index for index, part in enumerate(low) if part), 2) + 1
    allowed = wanted("p.toml", f'[tool.poetry.dependencies]\ntorch = "^{floor}"').constraints.torch
    assert (other in allowed) == (high >= low and high[:kept] == low[:kept])


@pytest.mark.parametrize("name", SAMPLES)
@given(st.data())
def test_a_damaged_file_is_refused_or_gives_lines_that_an_installer_takes(name, data):
    if found := value_or_refusal(wanted, name, data.draw(damaged(SAMPLES[name]))):
        for line in found.contents.pip:
            assert Requirement(line.partition(" --hash")[0]).name != "torch"
        assert not any("\n" in line for line in [*found.contents.pip, *found.contents.conda])
        assert set(found.constraints.torch.filter(["2.4.1"])) <= {"2.4.1"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "torch ; os_name ~= 'posix'"),
        ("r.txt", "a ; " + "(" * 1900),
        ("r.txt", "torch @ https://a.example/torch-2..4-cp312.whl"),
        ("r.txt", f"torch=={HUGE}\ntorch"),
        ("r.txt", "-e " * 600 + "?"),
        ("e.yml", 'dependencies: [pip: ["a==1 --hash=b\\n--target=/"]]'),
        ("e.yml", SAMPLES["export.yml"].replace("format: 1", f"format: {SQUARED}")),
        ("e.yml", SAMPLES["export.yml"].replace("3.12", "[3]")),
        ("e.yml", SAMPLES["export.yml"].replace("pypi", "elsewhere")),
        ("p.toml", f"a = {HUGE}"),
        ("p.toml", "[project]\nrequires-python = 3.10"),
        ("p.toml", "tool = {uv = 1}\n[project]\ndependencies = []"),
        ("p.toml", "[tool.poetry.dependencies]\ntorch = []"),
        ("p.toml", "[tool.poetry]\ndependencies = 'torch'"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_values_that_python_itself_chokes_on_are_refused(name, text):
    assert value_or_refusal(wanted, name, text) is None


def test_channels_of_the_wrong_form_do_no_harm():
    assert wanted("e.yml", "channels: [{a: b}]\ndependencies: [six]").contents.conda == ["six"]
