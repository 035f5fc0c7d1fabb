"""Writing a batch's results, and reporting the utterances that failed."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import typer

if TYPE_CHECKING:
    from wfst_asr.corpus.transcripts.transcript import Transcript
    from wfst_asr.lattice.lattice import Lattice
    from wfst_asr.recognizer.recognizer import Result

log = logging.getLogger(__name__)


def write_outcome(
    results: Iterable["Result"],
    out: Path | None,
    *,
    lattices: Path | None = None,
    level: Literal["word", "phone", "state"] = "word",
) -> None:
    """Write the transcripts and lattices as they come. Exit with 1 if any utterance had a problem."""
    from wfst_asr.corpus.results import check_results_path, write_results

    check_results_path(out)
    problems: list[Transcript] = []
    kept: list[Transcript] = []

    def noted() -> Iterator["Result"]:
        for result in results:
            if result.transcript.problem:
                problems.append(result.transcript)
            yield result

    def each_lattice() -> Iterator["Lattice"]:
        for transcript, lattice in noted():
            kept.append(transcript)
            if lattice is not None:
                yield lattice

    if lattices:
        from wfst_asr.lattice.formats.files import write

        write(each_lattice(), lattices)
    write_results(kept if lattices else (result.transcript for result in noted()), out, level=level)
    if problems:
        log.error("utterances without a full result (%d):", len(problems))
        for transcript in problems:
            log.error("  %s: %s", transcript.name, transcript.problem)
        raise typer.Exit(1)
