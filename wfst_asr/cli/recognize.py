"""The `recognize` commands."""

from wfst_asr.cli.common import new_app

app = new_app()
