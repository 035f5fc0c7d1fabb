"""The recipes and data that come with the package, and the user's cache."""

import os
import sys
from pathlib import Path


def resource(folder: str) -> Path:
    """`recipes` or `data`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def cache_folder() -> Path:
    """`wfst-asr` in XDG_CACHE_HOME, or else in the system's usual place."""
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    usual = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")  # noqa: PTH111
    return (given if given.is_absolute() else Path(usual)) / "wfst-asr"
