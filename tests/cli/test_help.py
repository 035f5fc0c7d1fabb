import inspect

import typer

from wfst_asr.cli.main import app


def test_help_describes_every_argument_and_option(cli):
    """Some pairs of typer and click drop the help of arguments."""
    command = typer.main.get_command(app).commands["decode"]
    status, out, _ = cli("decode", "--help")
    shown = "".join(out.split())
    for parameter in inspect.signature(command.callback).parameters.values():
        assert "".join(parameter.annotation.__metadata__[0].help.split()) in shown, parameter.name
    assert status == 0
