"""HTK's patterns and masks: `*` is any text, `?` any character, and in masks `%` a character to keep."""

import re


def compile_pattern(pattern: str, *, mask: bool = False) -> re.Pattern[str]:
    """An expression for `fullmatch`, with a group for each `%` of a mask. Each `*` takes the least."""
    special = {"?": ".", "%": "(.)"} if mask else {"?": "."}
    first, *rest = ("".join(special.get(c) or re.escape(c) for c in run) for run in pattern.split("*"))
    # Atomic groups never backtrack, so that a pattern of many stars can't take exponential time.
    middle = "".join(f"(?>.*?{run})" for run in rest[:-1])
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)
