"""Which files a transfer takes, and what it may do to those that are there already."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

from provision.core.errors import UsageError
from provision.core.frozen import frozen

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@frozen
class TransferOptions:
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    delete: bool = False
    overwrite: bool = False
    checksum: bool = False
    follow_links: bool = False
    dry_run: bool = False

    @cached_property
    def _specs(self) -> "tuple[GitIgnoreSpec, GitIgnoreSpec]":
        from pathspec import GitIgnoreSpec

        try:
            return GitIgnoreSpec.from_lines(self.include), GitIgnoreSpec.from_lines(self.exclude)
        except (ValueError, re.error) as error:
            raise UsageError(f"a filter cannot be read: {error}", "write it as in .gitignore") from error

    def takes(self, name: str, is_folder: bool = False) -> bool:
        included, excluded = self._specs
        # To the patterns, a line break would end the name.
        name = name.replace("\n", " ") + "/" * is_folder
        return (not self.include or included.match_file(name)) and not excluded.match_file(name)

    @property
    def prune(self) -> str | None:
        """A pattern for the folders that need not even be listed."""
        patterns = [each for each in self._specs[1].patterns if each.include is not None]
        if not patterns or not all(each.include for each in patterns):
            return None
        return "|".join(re.sub(r"\(\?P<\w+>", "(", each.regex.pattern) for each in patterns if each.regex)
