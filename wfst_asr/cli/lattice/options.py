"""What the `lattice` commands share. Importing this must stay cheap."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfst_asr.cli.common import workers

if TYPE_CHECKING:
    from wfst_asr.lattice import Batch, KaldiOptions, Lattice

Lattices = Annotated[
    list[Path],
    typer.Argument(
        metavar="LATTICE...", help="SLF files, archives (LLF, Kaldi, .lats), folders or .scp lists."
    ),
]
Out = Annotated[
    Path, typer.Option("-o", "--out", help="A folder, or a .lat, .llf, .lats (binary) or .ark (Kaldi) file.")
]
Suffix = Annotated[str, typer.Option(help="The ending of the files in an output folder, such as .lat.gz.")]
Beam = Annotated[
    float | None,
    typer.Option(
        min=0, help="Keep paths within this of the best total score; lower is faster and loses more."
    ),
]
AcousticScale = Annotated[float | None, typer.Option(min=0, help="The weight of acoustic scores.")]
PosteriorScale = Annotated[
    float | None,
    typer.Option(min=0, help="Turns total scores into log probabilities.  [default: 1 / LM scale]"),
]
Dictionary = Annotated[
    Path | None, typer.Option("--dict", help="A dictionary, for output symbols such as `NOISE []`.")
]


@contextmanager
def batch_of(
    paths: list[Path],
    jobs: int | None,
    dictionary: Path | None = None,
    kaldi: "KaldiOptions | None" = None,
    **scales: float | None,
) -> Iterator["Batch"]:
    """The lattices of a command, which exits with status 1 if any of them failed."""
    with running(found(paths, dictionary, kaldi, **scales), jobs) as batch:
        yield batch


@contextmanager
def running(batch: "Batch", jobs: int | None) -> Iterator["Batch"]:
    """Work on a batch with `jobs` cores, and exit with status 1 if any lattice failed."""
    with workers(jobs):
        yield batch
    if batch.failed:
        raise typer.Exit(1)


def found(
    paths: list[Path], dictionary: Path | None, kaldi: "KaldiOptions | None" = None, **scales: float | None
) -> "Batch":
    """Lattices that take on a dictionary's output symbols, and the given scales, as they are loaded."""
    from wfst_asr.lattice import Batch
    from wfst_asr.lattice.formats.files import Source

    lexicon = None
    if dictionary:
        from wfst_asr.language.lexicon.dictionary import read_dictionary

        lexicon = read_dictionary(dictionary)

    def load(source: Source) -> "Lattice":
        lattice = source.load().rescale(**scales)
        return lattice.with_outputs(lexicon) if lexicon else lattice

    sources = Batch.of(paths, kaldi=kaldi).sources
    return Batch(source._replace(load=partial(load, source)) for source in sources)
