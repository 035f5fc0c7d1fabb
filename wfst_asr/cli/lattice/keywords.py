"""The `lattice` commands for keyword search."""

import logging
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.cli.common import new_app
from wfst_asr.cli.flags import refuse
from wfst_asr.cli.lattice.options import Dictionary, LatticeFlags, Lattices, PosteriorScale
from wfst_asr.lattice.defaults import HIT_THRESHOLD

if TYPE_CHECKING:
    from wfst_asr.lattice.keywords.sounds import Pronouncer

log = logging.getLogger(__name__)

app = new_app()


@app.command()
def index(
    lattices: Lattices,
    out: Annotated[Path, typer.Option("-o", "--out", dir_okay=False, help="The index's file.")],
    posterior_scale: PosteriorScale = None,
    dictionary: Dictionary = None,
    *,
    flags: LatticeFlags,
) -> None:
    """Build an index of lattices, for many runs of `lattice search`."""
    from wfst_asr.lattice import KeywordIndex

    with flags.batch(lattices, dictionary) as batch:
        KeywordIndex.build(batch, scale=posterior_scale).save(out)


@app.command()
def search(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INDEX|LATTICE...", help="An index from `lattice index`, or lattices."),
    ],
    term: Annotated[
        list[str] | None, typer.Option("-t", "--term", help="A word or phrase; may be repeated.")
    ] = None,
    terms: Annotated[Path | None, typer.Option(help="A file with a word or phrase on each line.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "-o", "--out", dir_okay=False, help="A .json file, or any other for a table.  [default: print]"
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Give the hits as JSON.")] = False,
    threshold: Annotated[
        float,
        typer.Option(
            min=0, max=1, help="The least posterior of a hit; lower finds more, and more wrong ones."
        ),
    ] = HIT_THRESHOLD,
    dictionary: Annotated[
        Path | None,
        typer.Option("--dict", help="Pronunciations and output symbols.  [default: English pronunciations]"),
    ] = None,
    g2p: Annotated[
        Path | None, typer.Option(help="A G2P model, for words that the dictionary lacks.")
    ] = None,
    posterior_scale: PosteriorScale = None,
    *,
    flags: LatticeFlags,
) -> None:
    """Find words and phrases, with their times and posteriors.

    A term with a word that no lattice has is found by its pronunciation.
    """
    from wfst_asr.base import files
    from wfst_asr.lattice import Batch, KeywordIndex
    from wfst_asr.lattice.keywords.hits import format_hits, read_terms, term_words

    wanted = dict.fromkeys([*(term or ()), *(read_terms(terms) if terms else ())])
    if not wanted:
        raise typer.BadParameter("give --term or --terms")
    stored = len(inputs) == 1 and KeywordIndex.is_file(inputs[0])
    if stored:
        refuse(
            "on an index; give it to `lattice index`",
            posterior_scale=posterior_scale,
            **vars(flags) | {"jobs": None},
        )
    with flags.running(Batch([]) if stored else flags.find(inputs, dictionary)) as batch:
        found = KeywordIndex.load(inputs[0]) if stored else KeywordIndex.build(batch, scale=posterior_scale)
        words = [*found.words[1:], *(word for each in wanted for word in term_words(each))]
        pronounce, hits = _pronouncer(words, dictionary, g2p), []
        for each in wanted:
            try:
                hits += found.search(each, threshold=threshold, pronounce=pronounce)
            except InputError:
                raise
            except WfstAsrError as error:
                log.error("skipped the term %r: %s", each, error)
                batch.failed.append(each)
        text = format_hits(
            hits, as_json=as_json or bool(out and files.plain_name(out).suffix.lower() == ".json")
        )
        if out:
            files.write_text(out, text)
        else:
            print(text, end="")


def _pronouncer(words: list[str], dictionary: Path | None, g2p: Path | None) -> Pronouncer:
    """The words are pronounced all at once, and only if some term needs it."""
    from wfst_asr.language import G2p, Lexicon, read_dictionary
    from wfst_asr.recognizer.english.bundle import Bundle
    from wfst_asr.recognizer.english.vocabulary import bundle_lexicon
    from wfst_asr.recognizer.vocabulary import pronounce

    if dictionary or g2p:
        lexicon = read_dictionary(dictionary) if dictionary else Lexicon()
        known = cache(partial(pronounce, words, lexicon, G2p.load(g2p).pronounce if g2p else None))
    else:
        known = cache(lambda: bundle_lexicon(words, Bundle.english()))
    return lambda some: known().subset(some)
