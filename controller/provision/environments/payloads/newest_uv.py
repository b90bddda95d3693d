"""newest_uv.py FILE: prints the SHA-256 and the address of uv's newest wheel for this machine.

FILE is the index's page on uv, as fetched from $UV_PAGE. The site's Python may be 3.6, and have no pip.
"""

import html
import os
import platform
import re
import sys
from pathlib import Path
from urllib.parse import urljoin


def main(page: str, url: str) -> None:
    name = rf"uv-([\d.]+)-py3-none-manylinux_2_17_{platform.machine()}\.[\w.]*whl"
    wheels = [
        (tuple(map(int, found[2].split("."))), found[3], urljoin(url, html.unescape(found[1])))
        for link in re.findall(r"<a [^<]*", Path(page).read_text("utf-8", "replace"))
        for found in re.finditer(rf'href="([^"]*{name})#sha256=(\w+)"', link)
        if "data-yanked" not in link
    ]
    if not wheels:
        sys.exit("the index has no uv for this machine that comes with a checksum")
    print(*max(wheels)[1:])


if __name__ == "__main__":
    main(sys.argv[1], os.environ["UV_PAGE"])
