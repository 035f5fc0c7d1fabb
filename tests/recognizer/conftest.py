import pytest

from tests.recognizer.demo_system import concatenated, train


@pytest.fixture(scope="session")
def systems(tmp_path_factory):
    """Where imported models and compiled recognizers are kept for all the tests."""
    return tmp_path_factory.mktemp("systems")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A small system trained on synthetic speech, and development utterances as WAV files."""
    return train(tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="session")
def long(demo, tmp_path_factory):
    """The development utterances in one recording."""
    return concatenated(demo.dev, tmp_path_factory.mktemp("long") / "talk.wav")
