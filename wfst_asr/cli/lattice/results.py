"""The `lattice` commands that give words and figures."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.cli.common import Jobs, Json, Results, new_app, print_figures
from wfst_asr.cli.lattice.options import (
    Dictionary,
    LatticeFlags,
    Lattices,
    PosteriorScale,
)
from wfst_asr.lattice.defaults import RIVALS

if TYPE_CHECKING:
    from wfst_asr.corpus.transcripts.transcript import Transcript
    from wfst_asr.lattice import Batch, Lattice

References = Annotated[Path, typer.Option("--reference", "--ref", help="A label file or a corpus.")]
Level = Annotated[Literal["word", "phone"], typer.Option(help="What errors are counted in.")]
Pronunciations = Annotated[
    Path | None, typer.Option("--dict", help="A dictionary, for output symbols and for unmarked phones.")
]
Networks = Annotated[
    Path | None,
    typer.Option(
        "-o",
        "--out",
        help="A .mlf, .ctm, .trn, .txt, .json or .TextGrid file for the words; "
        "or a folder, .lat, .llf or .lats file for the networks.  [default: print the words]",
    ),
]

app = new_app()


@app.command()
def info(lattices: Lattices, as_json: Json = False, jobs: Jobs = None) -> None:
    """Print sizes and statistics: of one lattice, or a table of several with their totals."""
    from wfst_asr.lattice.paths import total_info

    with LatticeFlags(jobs=jobs).batch(lattices) as batch:
        rows = list(batch.map(lambda lattice: lattice.info(), same_names=True))
        if len(rows) == 1 == len(batch.sources):
            print_figures(rows[0], as_json)
        elif as_json:
            print_figures(total_info(rows) | {"lattices": rows}, as_json)
        elif rows:
            _print_table([*rows, total_info(rows) | {"name": "total"}])


@app.command()
def best(
    lattices: Lattices,
    out: Results = None,
    dictionary: Dictionary = None,
    *,
    flags: LatticeFlags,
) -> None:
    """Find the best paths. CTM and JSON files also get word confidences."""
    from wfst_asr.corpus.names import suffix_of
    from wfst_asr.lattice import Lattice

    job = Lattice.confidences if out and suffix_of(out) in (".ctm", ".json") else Lattice.best
    with flags.batch(lattices, dictionary) as batch:
        _write(batch, lambda lattice: [job(lattice)], out)


@app.command()
def nbest(
    lattices: Lattices,
    n: Annotated[int, typer.Option("-n", "--n", min=1, help="Word sequences for each lattice.")] = 10,
    out: Results = None,
    dictionary: Dictionary = None,
    *,
    flags: LatticeFlags,
) -> None:
    """List the best distinct word sequences."""
    with flags.batch(lattices, dictionary) as batch:
        _write(batch, lambda lattice: lattice.nbest(n), out)


@app.command()
def mbr(
    lattices: Lattices,
    out: Results = None,
    posterior_scale: PosteriorScale = None,
    exact: Annotated[
        int, typer.Option(min=0, help="How many best paths compete with the consensus, by exact alignment.")
    ] = RIVALS,
    dictionary: Dictionary = None,
    *,
    flags: LatticeFlags,
) -> None:
    """Find the words with the least expected word error, with confidences."""
    with flags.batch(lattices, dictionary) as batch:
        _write(batch, lambda lattice: [lattice.mbr(scale=posterior_scale, exact=exact)], out)


@app.command()
def consensus(
    lattices: Lattices,
    out: Networks = None,
    posterior_scale: PosteriorScale = None,
    dictionary: Dictionary = None,
    *,
    flags: LatticeFlags,
) -> None:
    """Build confusion networks, and give them or their likeliest words with confidences."""
    with flags.batch(lattices, dictionary) as batch:
        _write_networks(batch, lambda lattice: lattice.consensus(scale=posterior_scale), out)


@app.command()
def combine(
    systems: Annotated[
        list[Path], typer.Argument(metavar="SYSTEM...", help="For each system, a folder, archive or lattice.")
    ],
    out: Networks = None,
    weight: Annotated[
        list[float] | None, typer.Option(min=0, help="Once for each system.  [default: equal]")
    ] = None,
    method: Annotated[
        Literal["mbr", "cnc"],
        typer.Option(help="MBR on the lattices' union, or confusion network combination."),
    ] = "mbr",
    posterior_scale: PosteriorScale = None,
    dictionary: Dictionary = None,
    *,
    flags: LatticeFlags,
) -> None:
    """Combine several systems' lattices of the same utterances."""
    from wfst_asr.lattice.batch import combined

    batches = [flags.find([system], dictionary) for system in systems]
    with flags.running(combined(batches, weight or None, method=method, scale=posterior_scale)) as batch:
        _write_networks(batch, lambda network: network, out)


@app.command()
def oracle(
    lattices: Lattices,
    reference: References,
    out: Annotated[Path | None, typer.Option("-o", "--out", help="A result file for the paths.")] = None,
    level: Level = "word",
    dictionary: Pronunciations = None,
    as_json: Json = False,
    jobs: Jobs = None,
) -> None:
    """Print the error rate of the paths that lie closest to the references."""
    from wfst_asr.corpus.results import check_results_path, write_results

    check_results_path(out)
    options = against(reference, level, dictionary)
    with LatticeFlags(jobs=jobs).batch(lattices, dictionary) as batch:
        results = list(batch.map(lambda lattice: lattice.oracle(**options(lattice))))
        if out:
            write_results([result.transcript for result in results], out)
        errors, length = sum(result.errors for result in results), sum(result.length for result in results)
        rate = 100 * errors / length if length else None
        figures = {f"{level[0]}er": rate, "errors": errors, f"{level}s": length, "utterances": len(results)}
        print_figures(figures, as_json)


def against(reference: Path, level: str, dictionary: Path | None) -> Callable[[Lattice], dict[str, Any]]:
    """For each lattice, the arguments of `align` and `oracle`."""
    from wfst_asr.corpus.results import read_transcripts
    from wfst_asr.language.lexicon.dictionary import read_dictionary

    references = {transcript.name: transcript for transcript in reversed(read_transcripts(reference))}
    lexicon = read_dictionary(dictionary) if dictionary else None

    def arguments(lattice: Lattice) -> dict[str, Any]:
        if lattice.name not in references:
            raise WfstAsrError(f"{reference} has no transcript of it")
        return {"reference": references[lattice.name], "level": level, "lexicon": lexicon}

    return arguments


def _write(batch: Batch, job: Callable[[Any], list[Transcript]], out: Path | None) -> None:
    from wfst_asr.corpus.results import check_results_path, write_results

    check_results_path(out)
    write_results(chain.from_iterable(batch.map(job)), out)


def _write_networks(batch: Batch, job: Callable[[Any], Any], out: Path | None) -> None:
    from wfst_asr.corpus.names import suffix_of

    if out and (out.is_dir() or suffix_of(out) in ("", ".lat", ".slf", ".llf", ".lats")):
        batch.write(lambda item: job(item).to_lattice(), out)
    else:
        _write(batch, lambda item: [job(item).best()], out)


def _print_table(rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> str:
        return "" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)

    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines = [keys, *([cell(row.get(key)) for key in keys] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True), sep="  ")
