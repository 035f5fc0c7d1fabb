import logging
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from wfst_asr.cli.main import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For the tests that import ONNX Runtime themselves.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
logging.getLogger("wfst_asr.base.kernels.cache").disabled = True  # Any test may be the first to compile.


@pytest.fixture(scope="session")
def shared():
    """The folder of corpora and of other toolkits' files."""
    folder = Path(os.environ.get("WFST_ASR_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        pytest.skip("no reference data; set WFST_ASR_TEST_DATA")
    return folder


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `wfst-asr` with these arguments, in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
