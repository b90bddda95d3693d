"""Where software comes from: the publishers' addresses, and the mirrors that replace them."""

from contextlib import suppress
from functools import cache

from provision.core import home, records
from provision.core.frozen import frozen

SOURCES = ("pypi", "pytorch", "conda-forge")  # of torch
MINICONDA_FOLDER = "https://repo.anaconda.com/miniconda"
MINIFORGE_VERSION = "26.3.2-3"
MINIFORGE_FOLDER = f"https://github.com/conda-forge/miniforge/releases/download/{MINIFORGE_VERSION}"
PYTORCH_INDEX = "https://download.pytorch.org/whl"
PROMETHEUS_VERSION = "3.14.0"  # earlier ones can lose samples at a restart, once some have come out of order
PROMETHEUS_FOLDER = f"https://github.com/prometheus/prometheus/releases/download/v{PROMETHEUS_VERSION}"
OLD_SETUPTOOLS = "setuptools<81"  # the last with pkg_resources, which old packages use without saying so


@cache
def default_pypi() -> str:
    """Kept on disk, since the client that knows it takes a quarter of a second to import."""
    path = home.cache_folder() / "pypi.json"
    if not (url := records.load(path).get("url")):
        from pypi_simple import PYPI_SIMPLE_ENDPOINT

        url = PYPI_SIMPLE_ENDPOINT.rstrip("/")
        if path.parent.exists():  # a first dry run leaves nothing behind
            with suppress(OSError):
                records.save(path, {"url": url})
    return str(url)


@frozen
class Sources:
    miniconda: str = MINICONDA_FOLDER
    miniforge: str = MINIFORGE_FOLDER
    pytorch: str = PYTORCH_INDEX
    conda_forge: str = "conda-forge"  # a channel's name or URL
    pypi: str | None = None  # None leaves it to the installer's own default
    prometheus: str = PROMETHEUS_FOLDER
    grafana: str | None = None  # an archive's URL; None asks the publisher

    @property
    def pypi_url(self) -> str:
        return (self.pypi or default_pypi()).rstrip("/")

    @property
    def conda_forge_url(self) -> str:
        from rattler import Channel

        return Channel(self.conda_forge).base_url.rstrip("/")
