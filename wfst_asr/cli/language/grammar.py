"""The `grammar` commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfst_asr.cli.common import Json, new_app, print_figures
from wfst_asr.cli.groups import GrammarFlags

if TYPE_CHECKING:
    from wfst_asr.language.grammar.grammar import Grammar

app = new_app("Compile, test and draw grammars.")

GrammarFile = Annotated[
    Path,
    typer.Argument(
        metavar="GRAMMAR", help="JSGF, HParse notation, an SLF network, a list of phrases or an OpenFst file."
    ),
]


@app.command("compile")
def compile_grammar(
    grammar: GrammarFile,
    flags: GrammarFlags,
    out: Annotated[
        Path,
        typer.Option(
            "-o", "--out", help="OpenFst (.fst), AT&T text (.att), or with tags and slots (.grammar)."
        ),
    ],
    as_json: Json = False,
) -> None:
    """Compile a grammar into a word acceptor."""
    from wfst_asr.language.grammar.files import write_grammar

    compiled = _read(grammar, flags)
    write_grammar(compiled, out)
    fst = compiled.acceptor.fst
    print_figures({"words": len(compiled.words), "states": fst.state_count, "arcs": fst.arc_count}, as_json)


@app.command()
def accepts(
    grammar: GrammarFile,
    flags: GrammarFlags,
    words: Annotated[list[str], typer.Argument(metavar="WORDS", help="The sentence.")],
    as_json: Json = False,
) -> None:
    """Exit with 0 if the grammar accepts the words, and 1 if not."""
    compiled, sentence = _read(grammar, flags), " ".join(words).split()
    parse = compiled.parse(sentence)
    if parse is None:
        cause = compiled.why_not(sentence)
        print(json.dumps({"accepted": False, "cause": cause}) if as_json else f"not accepted: {cause}")
        raise typer.Exit(1)
    figures = {"log_probability": sum(parse.scores), "tags": list(parse.tags), "slots": parse.slots}
    if as_json:
        print_figures({"accepted": True, **figures}, as_json)
    else:
        print("accepted")
        print_figures({name: value for name, value in figures.items() if value}, as_json)


@app.command()
def sample(
    grammar: GrammarFile,
    flags: GrammarFlags,
    count: Annotated[int, typer.Option("-n", "--count", min=0, help="The number of sentences.")] = 10,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the choice repeatable.")] = None,
) -> None:
    """Print random sentences of the grammar."""
    for sentence in _read(grammar, flags).sample(count, seed=seed):
        print(*sentence)


@app.command()
def draw(
    grammar: GrammarFile,
    flags: GrammarFlags,
    out: Annotated[
        Path | None,
        typer.Option(
            "-o", "--out", help="A .dot file, or with Graphviz .svg, .pdf or .png.  [default: print]"
        ),
    ] = None,
) -> None:
    """Draw the compiled grammar, with its tags and slots."""
    from wfst_asr.fst.drawing import write_drawing

    dot = _read(grammar, flags, filled=False).to_dot()
    if out is None:
        print(dot, end="")
    else:
        write_drawing(dot, out)


def _read(path: Path, flags: GrammarFlags, *, filled: bool = True) -> Grammar:
    from wfst_asr.language.grammar.files import read_grammar

    grammar = read_grammar(path, **flags.options())
    if filled:
        grammar.require_filled()
    return grammar
