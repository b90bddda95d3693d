"""Telling by names alone what someone wrote in an editor from what a trial run in its terminal did. Pure."""

import posixpath
import re
from collections.abc import Collection

from provision.core.frozen import frozen
from provision.transfer.ownership import is_source
from provision_agent.supervisor.work_folder import looks_like_output


def _endings(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?i).*\.({'|'.join(words.split())})")


_SETTINGS = _endings("ya?ml toml cfg ini gin md so")  # the source files that programs write too
_OTHER_CODE = _endings("r jl lua rs go js ts pxd pxi hh cxx proto cmake def jinja2? j2 jsonnet rst")
_TEXT = _endings("txt json tex bib")
_PLAIN_NAMES = ("Makefile", "Dockerfile", ".gitignore")
_OF_A_RUN = _endings(r"pth? ckpt safetensors bin h5 keras msgpack log tfevents\..*")
_DATA = _endings("csv tsv jsonl np[yz] pkl pickle parquet arrow db png jpe?g gif svg pdf mp4 wav onnx out")
_RESULT = re.compile(
    r"(?i)(^|[\W_])(results?|metrics|scores|stats|preds|predictions|history|summary|trainer_state)([\W_]|$)"
)
_SAVED_SETTINGS = re.compile(
    r"(?i)(.*[\W_])?(args|config|cfg|h?params|opts?|options|settings|hydra|overrides|multirun|meta)\.\w+"
)
_FOR_SETTINGS = re.compile(r"(?i)(^|/)(conf|configs?|cfgs?)(/|$)")
_EXPERIMENTS = ("exps", "experiments")  # as often their scripts as their outputs


def is_result(name: str) -> bool:
    """Then this machine's copy may be the only one of a real run's, and is not replaced unasked."""
    folder, last = posixpath.split(name)
    if _OF_A_RUN.fullmatch(last) or _DATA.fullmatch(last):
        return True
    if not _TEXT.fullmatch(last) or _FOR_SETTINGS.search(folder):
        return False
    places = [*folder.split("/"), last.rpartition(".")[0]]
    return any(map(_is_for_output, places)) or bool(_RESULT.search(last))


def _is_for_output(name: str) -> bool:
    return looks_like_output(name) and name.lower() not in _EXPERIMENTS


def _is_program(name: str) -> bool:
    return bool(_OTHER_CODE.fullmatch(name)) or (is_source(name) and not _SETTINGS.fullmatch(name))


@frozen
class Listing:
    """One folder on the cluster."""

    name: str
    children: Collection[str]
    holds_code: bool  # that this machine has too
    code_names: Collection[str]  # the last names of all the project's code
    is_in_run: bool = False

    def is_runs(self) -> bool:
        """Whether a run writes in this new folder."""
        if self.holds_code or _FOR_SETTINGS.search(self.name):
            return False
        is_marked = self._is_named_like_output() or any(map(_OF_A_RUN.fullmatch, self.children))
        return self.is_in_run or (is_marked and "__init__.py" not in self.children)

    def wanted(self) -> set[str] | None:
        """Those of its children that were written by hand, if they are files. None if it is all output."""
        is_runs = self.is_runs()
        # Trainers keep a copy of their code beside the weights.
        programs = {
            each for each in self.children if _is_program(each) and not (is_runs and each in self.code_names)
        }
        if is_runs:
            return programs or (None if self._is_named_like_output() else set())
        is_by_hand = bool(self.holds_code or programs or _FOR_SETTINGS.search(self.name))

        def fits(child: str) -> bool:
            if is_source(child):
                return not child.endswith(".so") and (is_by_hand or not _SAVED_SETTINGS.fullmatch(child))
            is_text = bool(_TEXT.fullmatch(child)) or child in _PLAIN_NAMES
            return is_by_hand and is_text and not is_result(posixpath.join(self.name, child))

        return programs | {*filter(fits, self.children)}

    def _is_named_like_output(self) -> bool:
        return _is_for_output(posixpath.basename(self.name))
