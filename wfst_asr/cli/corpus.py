"""The commands that check a corpus and score results."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wfst_asr.cli.common import Json, Speakers, new_app, print_figures
from wfst_asr.cli.groups import CorpusPart, Subset

app = new_app()


@app.command()
def validate(
    corpus: Annotated[Path, typer.Argument(help="A corpus's folder, or a list of files.")],
    dictionary: Annotated[
        list[Path] | None, typer.Option("--dict", help="A dictionary; may be repeated.")
    ] = None,
    *,
    part: CorpusPart,
    as_json: Json = False,
) -> None:
    """Report unknown words, missing or empty audio, and transcripts that are missing or too long."""
    from wfst_asr.corpus import validation
    from wfst_asr.language.lexicon.dictionary import fewest_phones, read_dictionary

    phone_counts = fewest_phones(read_dictionary(*dictionary)) if dictionary else None
    report = validation.validate(part.read(corpus), phone_counts)
    figures = report.figures()
    if not as_json:
        print(*report.faults(), sep="\n", end="" if report.ok else "\n")
        unknown = len(report.unknown_words) if dictionary else "not checked; give --dict"
        figures |= {"problems": len(report.problems), "unknown_words": unknown}
    print_figures(figures, as_json)
    raise typer.Exit(0 if report.ok else 1)


@app.command()
def score(
    reference: Annotated[Path, typer.Argument(help="A corpus, or transcripts in any format of results.")],
    hypothesis: Annotated[Path, typer.Argument(help="A file of results, or a folder of label files.")],
    subset: Subset = None,
    speakers: Speakers = None,
    equivalent: Annotated[
        list[str] | None,
        typer.Option("--equivalent", "-e", help="Words that count as one, as O=OH; may be repeated."),
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="A word to leave out; may be repeated.")] = None,
    costs: Annotated[Literal["sclite", "htk"], typer.Option(help="Whose alignment to follow.")] = "sclite",
    case_sensitive: Annotated[bool, typer.Option("--case-sensitive", help="Letter case counts.")] = False,
    normalize: Annotated[bool, typer.Option(help="Take punctuation from both sides first.")] = True,
    characters: Annotated[
        bool | None,
        typer.Option(
            "--characters/--words", help="What to count.  [default: characters in scripts without spaces]"
        ),
    ] = None,
    level: Annotated[
        Literal["word", "phone"], typer.Option(help="The level of label files to score.")
    ] = "word",
    strip_contexts: Annotated[
        bool,
        typer.Option("--strip-contexts", "-s", help="Score the triphone a-b+c as b, as HResults -s does."),
    ] = False,
    names: Annotated[
        bool | None, typer.Option(help="Whether lines of text start with a name.  [default: as they look]")
    ] = None,
    present: Annotated[
        bool, typer.Option("--present", help="Score only utterances with a hypothesis.")
    ] = False,
    by_speaker: Annotated[bool, typer.Option("--by-speaker", help="Give each speaker's figures.")] = False,
    alignments: Annotated[
        bool, typer.Option("--alignments", help="Give each utterance's alignment.")
    ] = False,
    confusions: Annotated[int, typer.Option(min=0, help="List this many of the commonest errors.")] = 0,
    interval: Annotated[bool, typer.Option("--interval", help="Give a 95% bootstrap interval.")] = False,
    baseline: Annotated[Path | None, typer.Option(help="Other results, for a paired bootstrap test.")] = None,
    as_json: Json = False,
) -> None:
    """Give the word error rate. An utterance without a hypothesis counts as deleted."""
    from functools import partial

    from wfst_asr.corpus.scoring import report as score_report
    from wfst_asr.corpus.scoring.files import score_files

    scored = partial(
        score_files,
        reference,
        subset=subset,
        speakers=speakers,
        names=names,
        level=level,
        present=present,
        equivalent=[group.replace("=", " ").replace(",", " ").split() for group in equivalent or ()],
        ignore=ignore or (),
        costs=costs,
        case_sensitive=case_sensitive,
        normalize=normalize,
        characters=characters,
        strip_contexts=strip_contexts,
    )
    figures = score_report.score_figures(
        scored(hypothesis),
        by_speaker=by_speaker or speakers is not None,
        alignments=alignments,
        confusions=confusions,
        interval=interval,
        baseline=scored(baseline) if baseline else None,
    )
    if as_json:
        print_figures(figures, as_json)
    else:
        print(score_report.format_figures(figures))
