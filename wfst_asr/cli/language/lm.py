"""The `lm` commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wfst_asr.cli.common import Json, new_app, print_figures
from wfst_asr.cli.flags import Flags, Given
from wfst_asr.language.options import LmOptions

app = new_app("Train, measure, prune, mix and convert n-gram language models.")

Case = Literal["upper", "lower", "keep"]

Lm = Annotated[Path, typer.Argument(help="An ARPA file, plain or compressed, or a binary LM.")]
Texts = Annotated[list[Path], typer.Argument(help="Files with a sentence on each line, plain or compressed.")]
Out = Annotated[
    Path,
    typer.Option(
        "-o", "--out", help="A binary LM (.bin), G for OpenFst (.fst), or else ARPA (.arpa, .arpa.gz)."
    ),
]
TextCase = Annotated[Case | None, typer.Option(help="The text's letter case.  [default: the vocabulary's]")]
VerbalizerFile = Annotated[
    Path | None,
    typer.Option(help="An OpenFst transducer from written tokens to spoken words.  [default: English]"),
]
SpellOut = Annotated[
    bool | None,
    typer.Option(
        "--spell-out/--no-spell-out",
        help="Turn numbers and abbreviations into English words.  [default: if the text is English]",
        show_default=False,
    ),
]


def verbalizer_of(path: Path | None, spell_out: bool | None = None) -> Any:
    """The `verbalizer` argument that `--verbalizer` and `--spell-out` ask for."""
    from wfst_asr.language.written.verbalizer import Verbalizer

    if path and spell_out is False:
        raise typer.BadParameter("give --verbalizer or --no-spell-out, not both")
    return Verbalizer.read(path) if path else spell_out


@app.command()
def train(
    text: Texts,
    out: Out,
    options: Annotated[Given, Flags(LmOptions, "order", "smoothing")],
    cutoffs: Annotated[
        str, typer.Option(help="Drop n-grams seen this often or less: a number for each order, as 0,1,2.")
    ] = "0",
    vocab: Annotated[Path | None, typer.Option(help="The LM's words: a word list or a lexicon.")] = None,
    vocab_size: Annotated[int | None, typer.Option(min=1, help="Keep only the most frequent words.")] = None,
    unk: Annotated[
        bool, typer.Option("--unk", help="Count other words as <unk>; don't drop their n-grams.")
    ] = False,
    case: TextCase = None,
    verbalizer: VerbalizerFile = None,
    spell_out: SpellOut = None,
) -> None:
    """Estimate an n-gram model from text."""
    from wfst_asr.language.ngram.arpa import write_lm
    from wfst_asr.language.ngram.estimation import train_lm

    model = train_lm(
        text,
        **options,
        cutoffs=_numbers(cutoffs, int, "--cutoffs"),
        vocabulary=vocab,
        vocabulary_size=vocab_size,
        model_unknown=unk,
        case=case,
        verbalizer=verbalizer_of(verbalizer, spell_out),
    )
    write_lm(model, out)


@app.command()
def perplexity(
    lm: Lm,
    text: Texts,
    case: TextCase = None,
    verbalizer: VerbalizerFile = None,
    spell_out: SpellOut = None,
    as_json: Json = False,
) -> None:
    """Measure a model on text. Sentence ends count; unknown words are left out."""
    from wfst_asr.language.ngram import estimation
    from wfst_asr.language.ngram.arpa import read_lm

    figures = estimation.perplexity(
        read_lm(lm), text, case=case, verbalizer=verbalizer_of(verbalizer, spell_out)
    )
    print_figures(figures._asdict(), as_json)


@app.command()
def prune(
    lm: Lm,
    out: Out,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, help="Drop n-grams worth less than this share of perplexity, as 1e-7."),
    ] = None,
    size: Annotated[int | None, typer.Option(min=1, help="Keep at most this many n-grams.")] = None,
) -> None:
    """Make a model smaller, by relative entropy."""
    from wfst_asr.language.ngram.arpa import read_lm, write_lm
    from wfst_asr.language.ngram.pruning import prune_lm

    write_lm(prune_lm(read_lm(lm), threshold=threshold, size=size), out)


@app.command()
def mix(
    lms: Annotated[list[Path], typer.Argument(help="ARPA files or binary LMs.")],
    out: Out,
    weights: Annotated[
        str | None, typer.Option(help="One for each LM, as 0.8,0.2.  [default: equal]")
    ] = None,
    tune: Annotated[
        Path | None, typer.Option(help="Choose the weights that suit this held-out text.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Interpolate models into one."""
    from wfst_asr.language.ngram.arpa import read_lm, write_lm
    from wfst_asr.language.ngram.mixing import mix_lms, tune_weights

    if weights and tune:
        raise typer.BadParameter("give --weights or --tune, not both")
    shares = _numbers(weights, float, "--weights") if weights else [1.0] * len(lms)
    models = [read_lm(path) for path in lms]
    shares = tune_weights(models, tune) if tune else shares
    write_lm(mix_lms(models, shares), out)
    print_figures({"weights": [round(share / sum(shares), 6) for share in shares]}, as_json)


@app.command()
def add(
    lm: Lm,
    words: Annotated[Path, typer.Argument(help="A word list or a lexicon.")],
    out: Out,
    probability: Annotated[
        float | None, typer.Option(help="Each new word's probability.  [default: the average word's]")
    ] = None,
) -> None:
    """Add words to a model, and renormalise it."""
    from wfst_asr.language.lexicon.word_lists import read_vocabulary
    from wfst_asr.language.ngram.arpa import read_lm, write_lm
    from wfst_asr.language.ngram.mixing import add_words

    new = read_vocabulary(words)
    write_lm(add_words(read_lm(lm), new if probability is None else dict.fromkeys(new, probability)), out)


@app.command("compile")
def compile_lm(lm: Lm, out: Out) -> None:
    """Write a model as G with its symbols, as a binary LM that opens at once, or as ARPA."""
    from wfst_asr.language.ngram.arpa import read_lm, write_lm

    write_lm(read_lm(lm), out)


def _numbers(text: str, kind: Callable[[str], Any], option: str) -> list[Any]:
    try:
        return [kind(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise typer.BadParameter("expected numbers with commas between them", param_hint=option) from None
