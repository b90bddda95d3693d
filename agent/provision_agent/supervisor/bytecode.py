"""On a full disk Python can leave bytecode cut short, and then fails on it for good. This package's is made again.

A file is cut at the end of a block, so this module and the two that call it must each compile to less than 4 KiB.
"""

import os
import sys
from contextlib import suppress
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import cache_from_source
from types import CodeType
from typing import Optional


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> Optional[CodeType]:
        if self.is_package(fullname):
            guard(self.path)
        try:
            return super().get_code(fullname)
        except EOFError:
            with suppress(OSError):
                os.remove(cache_from_source(self.path))
            return self.source_to_code(self.get_data(self.path), self.path)


def guard(module_path: str) -> None:
    """Only that module's folder, so that a user's program imports all else as it always does."""
    folder = os.path.dirname(module_path)
    sys.path_importer_cache[folder] = FileFinder(folder, (_Loader, [".py"]))
