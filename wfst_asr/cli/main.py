"""The entry point: gathers the commands, and turns errors into messages."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Annotated

import typer

from wfst_asr.base.errors import OUT_OF_MEMORY, WfstAsrError
from wfst_asr.cli import adapt, align, corpus, experiment, features, model, recognize, train, transcribe
from wfst_asr.cli.common import new_app
from wfst_asr.cli.language import g2p, grammar, lm
from wfst_asr.cli.lattice import operations as lattice

app = new_app("Speech recognition with weighted finite-state transducers.")
for module in (transcribe, experiment, recognize, align, corpus, features, adapt, train):
    app.add_typer(module.app)
for name, module in {"lm": lm, "g2p": g2p, "grammar": grammar, "model": model, "lattice": lattice}.items():
    app.add_typer(module.app, name=name)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"wfst-asr {version('wfst-asr')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


def _skip_last_collections() -> None:
    """Collections at exit only take time. But without them, PyTorch's Triton prints a page about leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit: 0 if all went well, 1 if some input failed, 2 for bad usage."""
    # Work is spread by `parallel_map`; BLAS threads would only spin beside it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Otherwise collections take a fifth of the time of loading numba.
    atexit.register(_skip_last_collections)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For words that the terminal's encoding lacks.
    log = logging.getLogger("wfst_asr")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="wfst-asr")
    except WfstAsrError as error:
        log.error("error: %s", error)
    except OSError as error:
        log.error("error: %s%s", f"{error.filename}: " if error.filename else "", error.strerror or error)
    except MemoryError:
        log.error("error: %s", OUT_OF_MEMORY)
    sys.exit(1)
