"""The commands that check a corpus and score results."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from wfst_asr.base.errors import InputError
from wfst_asr.cli.common import Json, Speakers, new_app, print_figures

app = new_app()
log = logging.getLogger(__name__)

Subset = Annotated[str | None, typer.Option(help="A part of the corpus, such as train, test or a subfolder.")]
Transcripts = Annotated[
    Path | None, typer.Option(help="An MLF, trn or text file, or a folder, with the corpus's transcripts.")
]


@app.command()
def validate(
    corpus: Annotated[Path, typer.Argument(help="A corpus's folder, or a list of files.")],
    dictionary: Annotated[
        list[Path] | None, typer.Option("--dict", help="A dictionary; may be repeated.")
    ] = None,
    subset: Subset = None,
    transcripts: Transcripts = None,
    speakers: Speakers = None,
    as_json: Json = False,
) -> None:
    """Report unknown words, missing or empty audio, and transcripts that are missing or too long."""
    from wfst_asr.corpus import validation
    from wfst_asr.corpus.inputs import read_corpus
    from wfst_asr.language.lexicon.dictionary import fewest_phones, read_dictionary

    utterances = read_corpus(corpus, subset=subset, transcripts=transcripts, speakers=speakers)
    report = validation.validate(
        utterances, fewest_phones(read_dictionary(*dictionary)) if dictionary else None
    )
    figures = dict(vars(report))
    for name in ("problems", "unknown_words"):
        figures[name] = [row._asdict() for row in figures[name]] if as_json else len(figures[name])
    if not as_json:
        for problem in report.problems:
            print(": ".join(problem))
        for word, count, utterance, near in report.unknown_words:
            print(
                f"unknown word {word}: {count} x, first in {utterance}"
                + f"; near {', '.join(near)}" * bool(near)
            )
        if not dictionary:
            figures["unknown_words"] = "not checked; give --dict"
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

    from wfst_asr.corpus.results import read_references, read_words
    from wfst_asr.corpus.scoring import error_rates as scoring, report as score_report

    references, speaker_of = read_references(reference, subset=subset, speakers=speakers)
    hypotheses = read_words(hypothesis)
    if not references:
        raise InputError("there are no transcripts here", reference)
    if (hypotheses or present) and not references.keys() & hypotheses.keys():
        examples = f"{next(iter(hypotheses), 'none')} here, {next(iter(references))} there"
        raise InputError(f"no utterance has the name of one in {reference} ({examples})", hypothesis)
    against_references = partial(
        scoring.score,
        {name: words for name, words in references.items() if name in hypotheses or not present},
        equivalent=[group.replace("=", " ").replace(",", " ").split() for group in equivalent or ()],
        ignore=ignore or (),
        costs=costs,
        speakers=speaker_of,
        case_sensitive=case_sensitive,
        normalize=normalize,
    )
    result = against_references(hypotheses)
    if result.missing:
        advice = "they count as deleted (see --subset and --present)"
        log.warning(
            "%d utterances, such as %s, have no hypothesis; %s",
            len(result.missing),
            result.missing[0],
            advice,
        )
    if result.unscored:
        log.warning("%d hypotheses, such as %s, have no reference", len(result.unscored), result.unscored[0])
    figures = score_report.score_figures(
        result,
        by_speaker=by_speaker or speakers is not None,
        alignments=alignments,
        confusions=confusions,
        interval=interval,
        baseline=against_references(read_words(baseline)) if baseline else None,
    )
    if as_json:
        print_figures(figures, as_json)
    else:
        print(score_report.format_figures(figures))
