"""The errors that a user can cause and mend. The command line prints them without a traceback."""

from os import PathLike

StrPath = str | PathLike[str]

OUT_OF_MEMORY = (
    "out of memory. To need less, prune the LM (`wfst-asr lm prune`), use fewer words or a smaller grammar, "
    "prune lattices first (`wfst-asr lattice prune`), or give fewer --jobs"
)


class WfstAsrError(Exception):
    """A job can't be done as asked; the message gives the cause and, where it can, the remedy."""


class InputError(WfstAsrError):
    """A file is damaged, ambiguous or past a limit. Reads as `path:line: cause`."""

    def __init__(self, cause: str, path: StrPath | None = None, line: int | None = None) -> None:
        super().__init__(cause, path, line)
        self.cause = cause
        self.path = path
        self.line = line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause
