"""The `g2p` commands."""

from pathlib import Path
from typing import Annotated

import typer

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.cli.common import Jobs, new_app, workers
from wfst_asr.cli.flags import Flags, Given
from wfst_asr.language.options import G2pOptions

app = new_app("Learn pronunciations from a lexicon, and give them to new words.")


@app.command()
def train(
    dictionaries: Annotated[list[Path], typer.Argument(help="Pronouncing dictionaries.")],
    out: Annotated[
        Path, typer.Option("-o", "--out", help="The G2P model, or its transducer for OpenFst (.fst).")
    ],
    options: Annotated[Given, Flags(G2pOptions, "order", "size")],
) -> None:
    """Train a grapheme-to-phoneme model."""
    from wfst_asr.base import files
    from wfst_asr.language.g2p.model import G2p
    from wfst_asr.language.lexicon.dictionary import read_dictionary

    g2p = G2p.train(read_dictionary(*dictionaries), **options)
    if out.suffix.lower() == ".fst":
        files.write_bytes(out, g2p.to_pynini().write_to_string())
    else:
        g2p.save(out)


@app.command()
def apply(
    words: Annotated[Path, typer.Argument(help="A word list, with one word to a line.")],
    model: Annotated[Path | None, typer.Option(help="A model from `g2p train`.")] = None,
    letters: Annotated[
        bool, typer.Option("--letters", help="Use each word's letters as its phones.")
    ] = False,
    dictionary: Annotated[
        Path | None, typer.Option("--dict", help="Take the words that it has from here.")
    ] = None,
    variants: Annotated[
        int, typer.Option(min=1, help="The most pronunciations that a model gives a word.")
    ] = 1,
    out: Annotated[Path | None, typer.Option("-o", "--out", help="A dictionary.  [default: print]")] = None,
    jobs: Jobs = None,
) -> None:
    """Write a dictionary for a list of words. Exits with 1 if a word gets no pronunciation."""
    from wfst_asr.language.g2p.model import G2p, letter_lexicon
    from wfst_asr.language.lexicon.dictionary import format_entry, read_dictionary, write_dictionary
    from wfst_asr.language.lexicon.lexicon import Lexicon, is_markup
    from wfst_asr.language.lexicon.word_lists import read_vocabulary
    from wfst_asr.recognizer.vocabulary import pronounce

    if letters == bool(model) or (letters and variants > 1):
        raise typer.BadParameter("give either --model, with any --variants, or --letters")
    wanted = read_vocabulary(words)
    lexicon = pronounce(wanted, read_dictionary(dictionary)) if dictionary else Lexicon()
    new = [word for word in wanted if word not in lexicon and not is_markup(word)]
    with workers(jobs):
        lexicon |= G2p.load(model).pronounce(new, variants=variants) if model else letter_lexicon(new)
    if out:
        write_dictionary(lexicon, out)
    else:
        for entry in lexicon.subset(wanted).pronunciations():
            print(format_entry(entry))
    if missing := [word for word in new if word not in lexicon]:
        raise WfstAsrError(f"no pronunciation could be made for: {' '.join(missing)}")
