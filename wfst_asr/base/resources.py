"""The recipes and data that come with the package."""

from pathlib import Path


def resource(folder: str) -> Path:
    """`recipes` or `data`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
