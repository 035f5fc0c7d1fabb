"""What the `lattice` commands share. Importing this must stay cheap."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wfst_asr.cli.common import Jobs, workers
from wfst_asr.cli.groups import ScaleFlags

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
PosteriorScale = Annotated[
    float | None,
    typer.Option(min=0, help="Turns total scores into log probabilities.  [default: 1 / LM scale]"),
]
Dictionary = Annotated[
    Path | None, typer.Option("--dict", help="A dictionary, for output symbols such as `NOISE []`.")
]


@dataclass(frozen=True)
class LatticeFlags(ScaleFlags):
    """The flags that most commands share: scales in place of each lattice's own, and the cores to use."""

    acoustic_scale: Annotated[float | None, typer.Option(min=0, help="The weight of acoustic scores.")] = None
    jobs: Jobs = None

    def rescale(self, lattice: Lattice) -> Lattice:
        return lattice.rescale(
            lm=self.lm_scale,
            word_penalty=self.word_penalty,
            pronunciation=self.pron_scale,
            acoustic=self.acoustic_scale,
        )

    def find(
        self, paths: list[Path], dictionary: Path | None = None, kaldi: KaldiOptions | None = None
    ) -> Batch[Lattice]:
        """Lattices that take on the scales, and a dictionary's output symbols, as they are loaded."""
        from wfst_asr.lattice import Batch

        batch = Batch.of(paths, kaldi=kaldi).then(self.rescale)
        if dictionary is None:
            return batch
        from wfst_asr.language.lexicon.dictionary import read_dictionary

        lexicon = read_dictionary(dictionary)
        return batch.then(lambda lattice: lattice.with_outputs(lexicon))

    @contextmanager
    def running(self, batch: Batch[Any]) -> Iterator[Batch[Any]]:
        """Work on a batch, and exit with status 1 if any of its lattices failed."""
        with workers(self.jobs):
            yield batch
        if batch.failed:
            raise typer.Exit(1)

    def batch(
        self, paths: list[Path], dictionary: Path | None = None
    ) -> AbstractContextManager[Batch[Lattice]]:
        return self.running(self.find(paths, dictionary))
