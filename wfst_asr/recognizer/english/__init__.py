"""The English system that comes with the package."""
