"""Secrets stay home."""

import json
import sys

import pytest

from tests.ownership.conftest import contents
from tests.trust.conftest import put

SECRET = "hunter2-0f3a"
CREDENTIALS = [
    ".env",
    ".env.local",
    "conf/prod.env",
    ".netrc",
    "keys/id_rsa",
    ".aws/credentials",
    "kaggle.json",
    ".env~",
    ".hf_token",
    "conf/secrets.yaml",
    "wandb_key.txt",
]
PRINT = f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))'"


def leaks(folder):
    return [path for path in folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def send_every_way(project):
    return [project("push", "."), project.shell("true"), project("submit", "--follow", "--", "true")]


@pytest.mark.parametrize("in_git", [True, False])
def test_credentials_are_left_out_and_named(world, project, in_git):
    harmless = {"train.py": "v1", ".env.example": "KEY=", "keys/id_rsa.pub": "", "ca.pem": "CERTIFICATE"}
    for name, text in harmless.items():
        put(project / name, text)
    if in_git:
        project.commit()
    for name in (*CREDENTIALS, "server.key", ".venv/pyvenv.cfg"):
        put(project / name, f"PRIVATE KEY {SECRET}")
    put(project / "lab-4f2a.json", f"PRIVATE KEY {SECRET}".ljust(2300))
    pushed, ran, submitted = send_every_way(project)
    assert (
        not leaks(world.root)
        and contents(project.there) == harmless
        and not (project.there / ".git").exists()
    )
    assert all(".aws, .env, .env.local" in each.stderr for each in (pushed, ran, submitted))
    assert "`--env-file .env`" in submitted.stderr


def test_a_credential_that_is_tracked_or_named_is_sent(project):
    project.write(_env="tracked").commit().write(_netrc="named")("push", ".netrc")
    assert project.job("cat .env .netrc")["text"] == "trackednamed"


def test_a_file_that_was_once_an_env_file_stays_home(world, project):
    project.write(mine_txt=f"KEY={SECRET}").job("true", "--env-file", "mine.txt")
    assert all("mine.txt" in each.stderr for each in send_every_way(project)) and not leaks(world.root)


def test_whatever_git_ignores_stays_home(world, project):
    project.commit()
    tree = world.checkout("branch")
    project.git("worktree", "add", "-q", tree.folder)
    put(project / ".git/info/exclude", "excluded\n")
    put(project.laptop / "home/.config/git/ignore", "*.private\n")
    put(tree / "lib/.gitignore", "inner\n")
    tree.git("init", "-q", "lib")
    put(tree / "lib/.git/info/exclude", "own\n")
    (tree / ".gitignore").write_text("utf16\n", encoding="utf-16")
    for name in ("excluded", "a/token.private", "lib/inner", "lib/own", "utf16"):
        put(tree / name, SECRET)
    tree.shell("true"), tree.job("test -e train.py -a -e lib/.gitignore")
    assert not leaks(world.root)


@pytest.mark.parametrize("by", ["flag", "key"])
def test_a_dotenv_file_is_passed_as_secrets_are(world, project, by):
    lines = [
        "# keys",
        f"export TOKEN={SECRET}",
        "",
        "ROOT='/a b' # $x",
        'folder="two\\nlines"',
        "NONE=",
        "URL=${ROOT}/c",
    ]
    put(project / "conf/keys.txt", "\ufeff" + "\r\n".join(lines))
    project.write(provision_yaml="env_file: conf/keys.txt" if by == "key" else "{}")
    flags = ["--env-file", "conf/keys.txt"] * (by == "flag")
    expected = {"TOKEN": SECRET, "ROOT": "/a b", "folder": "two\nlines", "NONE": "", "URL": "/a b/c"}
    for command in (["run"], ["submit", "--follow"]):
        seen = json.loads(project(*command, *flags, "--", "sh", "-c", PRINT).stdout)
        assert seen.items() >= expected.items() and "PROVISION_SECRETS" not in seen
    assert [path.name for path in leaks(world.root) + leaks(project.laptop / "provision")] == ["output.log"]


@pytest.mark.parametrize("line", [SECRET, f"A='{SECRET}", f"A B={SECRET}", f"A=\u201c{SECRET}\u201d"])
def test_a_line_that_cannot_be_read_is_named_but_not_shown(project, line):
    said = project.write(_env=f"OK=1\n\n{line}\n")("submit", "--env-file", ".env", "--", "true", expect=2)
    assert ".env:3 " in said.error() and SECRET not in said.stderr
