"""From the log of a failed download to the command that fetches it beforehand. Pure.

A log is not trusted: only what fits a narrow pattern gets into the command.
"""

import re
import shlex

from provision.core.safe_text import command_to_paste

_NAME = r"[A-Za-z0-9][\w.-]{0,95}(?:/[A-Za-z0-9][\w.-]{0,95})?"
_HUB = "from huggingface_hub import snapshot_download; snapshot_download('{}')"
# Each sign of what was wanted, with the Python that fetches it.
_CURES = [
    (rf"Couldn't reach '({_NAME})' on the Hub", "import datasets; datasets.load_dataset('{}')"),
    (
        rf"load_dataset\(\s*['\"]({_NAME})['\"], *['\"]({_NAME})['\"]",
        "import datasets; datasets.load_dataset('{}', '{}')",
    ),
    (rf"load_dataset\(\s*['\"]({_NAME})['\"]", "import datasets; datasets.load_dataset('{}')"),
    (
        rf"(?:from_pretrained|SentenceTransformer|snapshot_download|hf_hub_download)\(\s*(?:repo_id=)?['\"]({_NAME})['\"]",
        _HUB,
    ),
    (rf"it looks like ({_NAME}) is not the path", _HUB),
    (rf"Can't load [\w ]+ (?:for|of) '({_NAME})'", _HUB),
    (rf"(?:url: |https?://[^/\s]+)/(?!datasets/)({_NAME})/resolve/", _HUB),
    (
        r"Downloading: \"(https?://[\w./:%+-]+)\" to \S*checkpoints",
        "import torch; torch.hub.load_state_dict_from_url('{}')",
    ),
    (
        r"\b(CIFAR100?|\w*MNIST|SVHN|STL10)\(\s*(?:root *= *)?['\"]([\w./-]+)['\"]",
        "import torchvision; torchvision.datasets.{}('{}', download=True)",
    ),
]


def cure_for(log: str, command: str | None) -> str:
    cures = (
        cure.format(*found.groups()) for sign, cure in _CURES if (found := re.search(sign, log, re.ASCII))
    )
    code = next(cures, None)
    named = re.search(
        rf"--(?:pretrained[_-])?model(?:[_-](?:name|id|name_or_path))?[= ]({_NAME})(?:\s|$)", command or ""
    )
    if not code and named and "huggingface" in log:
        code = _HUB.format(named[1])
    if code:
        return f'Fetch it where there is internet, then submit again: provision run -- python -c "{code}"'
    return (
        "Let it download where there is internet, stop it with Ctrl-C, and submit again: "
        f"provision run -- {_requoted(command or '') or 'python YOUR_SCRIPT.py'}"
    )


def _requoted(command: str) -> str:
    try:
        return command_to_paste(shlex.split(command))
    except ValueError:
        return ""
