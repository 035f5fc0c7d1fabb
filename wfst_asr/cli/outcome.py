"""Writing a batch's results, and reporting the utterances that failed."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wfst_asr.cli.common import Results

if TYPE_CHECKING:
    from wfst_asr.corpus.transcripts.transcript import Transcript
    from wfst_asr.corpus.utterance import Utterance
    from wfst_asr.lattice.lattice import Lattice
    from wfst_asr.recognizer.recognizer import Result

log = logging.getLogger(__name__)


def will_write_lattices(lattices: Path | None, utterances: Iterable[Utterance]) -> None:
    """Refuse, before any decoding, a folder in which an utterance's lattice would replace an input."""
    if lattices:
        from wfst_asr.base.files import file_name
        from wfst_asr.base.guard import will_write_in
        from wfst_asr.lattice.formats.table import format_named

        if not format_named(lattices):
            will_write_in(lattices, (f"{file_name(utterance.name)}.lat" for utterance in utterances))


def script_files(inputs: Iterable[Path]) -> list[Path]:
    """The lists among a command's inputs. Lattices record how those spell the names of files."""
    from wfst_asr.corpus.layouts.lists import LIST_SUFFIXES

    return [path for path in inputs if path.suffix.lower() in LIST_SUFFIXES and path.is_file()]


@dataclass(frozen=True)
class ResultFlags:
    """The flags that say where results go, and in what form."""

    out: Results = None
    by_recording: Annotated[
        bool,
        typer.Option(
            "--by-recording", help="Give results with the name, channel and times of each recording."
        ),
    ] = False
    digits: Annotated[
        bool, typer.Option("--digits", help="Write English numbers in digits, as subtitles do.")
    ] = False

    def write(
        self,
        results: Iterable[Result],
        utterances: Sequence[Utterance],
        *,
        lattices: Path | None = None,
        inputs: Iterable[Path] = (),
        level: Literal["word", "phone", "state"] | None = None,
        as_json: bool = False,
    ) -> None:
        """Write the transcripts and lattices as they come. Exit with 1 if any utterance had a problem."""
        from wfst_asr.corpus.results import check_results_path, write_results

        check_results_path(self.out, utterances)
        problems: list[Transcript] = []
        kept: list[Transcript] = []

        def noted() -> Iterator[Result]:
            for result in results:
                if result.transcript.problem:
                    problems.append(result.transcript)
                yield result

        def each_lattice() -> Iterator[Lattice]:
            for transcript, lattice in noted():
                kept.append(transcript)
                if lattice is not None:
                    yield lattice

        if lattices:
            from wfst_asr.lattice.formats.llf import named_as_listed
            from wfst_asr.lattice.formats.table import write

            write(map(named_as_listed(script_files(inputs)), each_lattice()), lattices)
        transcripts: Iterable[Transcript] = kept if lattices else (result.transcript for result in noted())
        if self.digits:
            from wfst_asr.language.written.digits import with_digits

            transcripts = map(with_digits, transcripts)
        if as_json:
            from wfst_asr.corpus.transcripts.json_results import to_json

            for transcript in transcripts:
                print(json.dumps(to_json(transcript)), flush=True)
        else:
            write_results(
                transcripts, self.out, level=level, utterances=utterances, by_recording=self.by_recording
            )
        if problems:
            log.error("utterances without a full result (%d):", len(problems))
            for transcript in problems:
                log.error("  %s: %s", transcript.name, transcript.problem)
            raise typer.Exit(1)
