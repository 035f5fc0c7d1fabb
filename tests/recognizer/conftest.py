import pytest


@pytest.fixture(scope="session")
def systems(tmp_path_factory):
    """Where imported models and compiled recognizers are kept for all the tests."""
    return tmp_path_factory.mktemp("systems")
