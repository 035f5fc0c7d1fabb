"""The `grammar` commands."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfst_asr.cli.common import Json, new_app, print_figures
from wfst_asr.cli.flags import with_flags

if TYPE_CHECKING:
    from wfst_asr.language.grammar.grammar import Grammar

app = new_app("Compile, test and draw grammars.")

GrammarFile = Annotated[
    Path,
    typer.Argument(
        metavar="GRAMMAR", help="JSGF, HParse notation, an SLF network, a list of phrases or an OpenFst file."
    ),
]
Rule = Annotated[str | None, typer.Option(help="The rule to use.  [default: all public rules]")]
Slots = Annotated[
    list[str] | None,
    typer.Option("--slot", metavar="NAME=FILE", help="Fill $NAME from a grammar or word list. Repeatable."),
]
Symbols = Annotated[Path | None, typer.Option(help="The symbol table of an OpenFst file that has none.")]


def slot_files(slots: list[str] | None) -> dict[str, Path]:
    """The names and files of `--slot` options."""
    found = {}
    for slot in slots or ():
        name, _, path = slot.partition("=")
        if not (name and path) or name in found:
            raise typer.BadParameter(f"give each slot once, as NAME=FILE, not {slot!r}", param_hint="--slot")
        found[name] = Path(path)
    return found


@dataclass(frozen=True)
class _GrammarFlags:
    """The flags that say how to read a grammar."""

    rule: Rule = None
    slot: Slots = None
    symbols: Symbols = None

    def read(self, path: Path, *, filled: bool = True) -> "Grammar":
        from wfst_asr.language.grammar.files import read_grammar

        grammar = read_grammar(path, rule=self.rule, symbols=self.symbols, slots=slot_files(self.slot))
        if filled:
            grammar.require_filled()
        return grammar


@app.command("compile")
@with_flags
def compile_grammar(
    grammar: GrammarFile,
    flags: _GrammarFlags,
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

    compiled = flags.read(grammar)
    write_grammar(compiled, out)
    fst = compiled.acceptor.fst
    print_figures({"words": len(compiled.words), "states": fst.state_count, "arcs": fst.arc_count}, as_json)


@app.command()
@with_flags
def accepts(
    grammar: GrammarFile,
    flags: _GrammarFlags,
    words: Annotated[list[str], typer.Argument(metavar="WORDS", help="The sentence.")],
    as_json: Json = False,
) -> None:
    """Exit with 0 if the grammar accepts the words, and 1 if not."""
    compiled, sentence = flags.read(grammar), " ".join(words).split()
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
@with_flags
def sample(
    grammar: GrammarFile,
    flags: _GrammarFlags,
    count: Annotated[int, typer.Option("-n", "--count", min=0, help="The number of sentences.")] = 10,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the choice repeatable.")] = None,
) -> None:
    """Print random sentences of the grammar."""
    for sentence in flags.read(grammar).sample(count, seed=seed):
        print(*sentence)


@app.command()
@with_flags
def draw(
    grammar: GrammarFile,
    flags: _GrammarFlags,
    out: Annotated[
        Path | None,
        typer.Option(
            "-o", "--out", help="A .dot file, or with Graphviz .svg, .pdf or .png.  [default: print]"
        ),
    ] = None,
) -> None:
    """Draw the compiled grammar, with its tags and slots."""
    from wfst_asr.fst.drawing import write_drawing

    dot = flags.read(grammar, filled=False).to_dot()
    if out is None:
        print(dot, end="")
    else:
        write_drawing(dot, out)
