"""The cursor over tokens that the JSGF and HParse parsers share.

Both are recursive-descent parsers, which cost nothing to set up and keep pace with long lists.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from wfst_asr.base.errors import InputError
from wfst_asr.base.files import StrPath

MAX_NESTING = 100
"""The deepest that brackets may nest."""

END = "end"


class TokenCursor:
    """The current token's `kind`, `text` and `line`.

    The kind is the name of the pattern's group that matched, or the text itself for the group
    `sign`. The group `skip` is passed over, and the pattern has to match at every place.
    """

    def __init__(self, pattern: re.Pattern[str], source: str, path: StrPath | None) -> None:
        self.path, self.kind, self.text, self.line = path, END, "", 1
        self._matches, self._depth = pattern.finditer(source), 0
        self.take()

    def take(self) -> str:
        """Move on, and return the text of the token that was current."""
        taken, line = self.text, self.line + self.text.count("\n")
        for match in self._matches:
            if match.lastgroup == "skip":
                line += match[0].count("\n")
                continue
            self.text, self.line = match[0], line
            self.kind = self.text if match.lastgroup == "sign" else str(match.lastgroup)
            if self.kind == "unclosed":
                raise self.error(f"{self.text!r} is not closed")
            return taken
        self.kind, self.text = END, ""
        return taken

    def skip(self, kind: str) -> bool:
        """Move on if the token is of this kind, and say whether it was."""
        found = self.kind == kind
        if found:
            self.take()
        return found

    def expect(self, kind: str, wanted: str | None = None) -> str:
        """Take a token that has to be of this kind."""
        if self.kind != kind:
            raise self.unexpected(wanted or repr(kind))
        return self.take()

    @contextmanager
    def brackets(self, closing: str) -> Iterator[None]:
        """Take an opening bracket before the block, and its closing one after."""
        wanted = f"{closing!r} to close the {self.text!r} of line {self.line}"
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.error(f"brackets are nested more than {MAX_NESTING} deep")
        self.take()
        yield
        self.expect(closing, wanted)
        self._depth -= 1

    def unexpected(self, wanted: str) -> InputError:
        found = "the file ends" if self.kind == END else f"found {self.text[:40]!r}"
        return self.error(f"expected {wanted}, but {found}")

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.line)
