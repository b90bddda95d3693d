import pytest

from provision.cli import main
from tests.acceptance.laptop import Result


@pytest.fixture
def cli(capsys):
    """The command, in this process."""

    def run(*arguments, expect=0):
        with pytest.raises(SystemExit) as exit:
            main([*map(str, arguments)])
        result = Result(exit.value.code, *capsys.readouterr())
        assert result.status in (expect if isinstance(expect, tuple) else [expect]), result
        return result

    return run
