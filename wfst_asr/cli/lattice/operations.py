"""The `lattice` commands that give lattices. Those that give words and figures are added at the end."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wfst_asr.cli.common import new_app
from wfst_asr.cli.flags import given, refuse
from wfst_asr.cli.lattice import keywords, mark as lattice_mark, results as lattice_results
from wfst_asr.cli.lattice.options import Beam, Dictionary, LatticeFlags, Lattices, Out, PosteriorScale, Suffix
from wfst_asr.lattice.defaults import NEURAL_WEIGHT, SENTENCES

if TYPE_CHECKING:
    from wfst_asr.lattice import Lattice

app = new_app("Work on word lattices. Scales that are not given come from each lattice's header.")
app.add_typer(lattice_results.app)
app.add_typer(lattice_mark.app)
app.add_typer(keywords.app)


@app.command()
def prune(
    lattices: Lattices,
    out: Out,
    beam: Beam = None,
    density: Annotated[float | None, typer.Option(min=0, help="The most links a second.")] = None,
    max_links: Annotated[int | None, typer.Option(min=0, help="The most links in a lattice.")] = None,
    suffix: Suffix = ".lat",
    *,
    flags: LatticeFlags,
) -> None:
    """Drop the links that lie on no good path."""
    if beam is None and density is None and max_links is None:
        raise typer.BadParameter("give --beam, --density or --max-links")
    with flags.batch(lattices) as batch:
        batch.write(
            lambda lattice: lattice.prune(beam, density=density, max_links=max_links), out, suffix=suffix
        )


@app.command()
def determinize(
    lattices: Lattices,
    out: Out,
    beam: Beam = None,
    max_states: Annotated[
        int | None, typer.Option(min=1, help="Bounds memory; the beam is tightened to fit.  [default: 50000]")
    ] = None,
    word_network: Annotated[
        bool, typer.Option("--word-network", help="Keep only words and LM scores, as HDecode -w needs them.")
    ] = False,
    dictionary: Dictionary = None,
    suffix: Suffix = ".lat",
    *,
    flags: LatticeFlags,
) -> None:
    """Keep only the best path for each word sequence."""
    from wfst_asr.lattice import Lattice

    job = Lattice.word_network if word_network else Lattice.determinize
    with flags.batch(lattices, dictionary) as batch:
        batch.write(lambda lattice: job(lattice, beam, max_states=max_states), out, suffix=suffix)


@app.command()
def rescore(
    lattices: Lattices,
    out: Out,
    lm: Annotated[Path | None, typer.Option(help="An n-gram of any order, ARPA or binary.")] = None,
    grammar: Annotated[Path | None, typer.Option(help="A grammar; paths outside it are dropped.")] = None,
    neural_lm: Annotated[
        str | None, typer.Option(help="A causal LM's Hugging Face name or folder; needs the `neural` extra.")
    ] = None,
    sentences: Annotated[
        int | None,
        typer.Option(
            min=1, help=f"How many of each lattice's sentences a neural LM scores.  [default: {SENTENCES}]"
        ),
    ] = None,
    beam: Beam = None,
    weight: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="The new scores' share; the old LM scores keep the rest.  "
            f"[default: 1, or {NEURAL_WEIGHT} for a neural LM]",
        ),
    ] = None,
    dictionary: Dictionary = None,
    suffix: Suffix = ".lat",
    *,
    flags: LatticeFlags,
) -> None:
    """Replace LM scores with those of another n-gram or a grammar, or mix in those of a neural LM."""
    from wfst_asr.language import read_grammar, read_lm
    from wfst_asr.language.causal import CausalLm

    if len(given(lm=lm, grammar=grammar, neural_lm=neural_lm)) != 1:
        raise typer.BadParameter("give one of --lm, --grammar and --neural-lm")
    if neural_lm is None:
        refuse("without --neural-lm", sentences=sentences)
    share = weight if weight is not None else NEURAL_WEIGHT if neural_lm else 1.0
    with flags.batch(lattices, dictionary) as batch:
        model: Any
        if neural_lm is not None:
            model, batch.processes = CausalLm(neural_lm).loaded(), False
        elif grammar:
            compiled = read_grammar(grammar)
            compiled.require_filled()
            model = compiled.acceptor
        elif lm:
            model = read_lm(lm)
        batch.write(
            lambda each: each.rescore(model, beam=beam, weight=share, sentences=sentences), out, suffix=suffix
        )


@app.command()
def convert(
    lattices: Lattices,
    out: Out,
    word_map: Annotated[
        Path | None, typer.Option("--map", help="Lines of `old new` words; a word alone is removed.")
    ] = None,
    node_words: Annotated[
        bool,
        typer.Option(
            "--node-words", help="Add nodes so that words can stand on them. SLF output has that anyway."
        ),
    ] = False,
    listing: Annotated[
        Path | None,
        typer.Option("--list", help="HMMIRest's -S list, whose paths name the entries of an LLF."),
    ] = None,
    words: Annotated[Path | None, typer.Option(help="Kaldi's words.txt, for its numbered words.")] = None,
    frame_shift: Annotated[float, typer.Option(help="Seconds to a frame of Kaldi's alignments.")] = 0.01,
    dictionary: Dictionary = None,
    suffix: Suffix = ".lat",
    *,
    flags: LatticeFlags,
) -> None:
    """Change the format, the words or the scales."""
    from wfst_asr.lattice import KaldiOptions, read_symbols, words_on_nodes
    from wfst_asr.lattice.formats.llf import named_as_listed
    from wfst_asr.lattice.vocabulary import read_word_map

    kaldi = KaldiOptions(read_symbols(words) if words else None, frame_shift)
    mapping = read_word_map(word_map) if word_map else None
    named = named_as_listed([listing] if listing else [])

    def job(lattice: Lattice) -> Lattice:
        lattice = named(lattice.map_words(mapping) if mapping else lattice)
        return words_on_nodes(lattice) if node_words else lattice

    with flags.running(flags.find(lattices, dictionary, kaldi)) as batch:
        batch.write(job, out, suffix=suffix, kaldi=kaldi)


@app.command()
def posteriors(
    lattices: Lattices,
    out: Out,
    posterior_scale: PosteriorScale = None,
    suffix: Suffix = ".lat",
    *,
    flags: LatticeFlags,
) -> None:
    """Add each link's posterior probability, as the field p=."""
    with flags.batch(lattices) as batch:
        batch.write(lambda lattice: lattice.with_posteriors(scale=posterior_scale), out, suffix=suffix)


@app.command()
def align(
    lattices: Lattices,
    out: Out,
    reference: lattice_results.References,
    level: lattice_results.Level = "word",
    dictionary: lattice_results.Pronunciations = None,
    beam: Beam = None,
    suffix: Suffix = ".lat",
    *,
    flags: LatticeFlags,
) -> None:
    """Add the field errors=, which sums along each path to its edit distance from the reference."""
    against = lattice_results.against(reference, level, dictionary)
    with flags.batch(lattices, dictionary) as batch:
        batch.write(lambda lattice: lattice.align(**against(lattice), beam=beam).lattice, out, suffix=suffix)


@app.command()
def from_transcripts(
    transcripts: Annotated[Path, typer.Argument(help="A label file (.mlf, .trn, .ctm, .txt) or a corpus.")],
    out: Out,
    lm: Annotated[Path | None, typer.Option(help="An n-gram that gives the words their LM scores.")] = None,
    suffix: Suffix = ".lat",
    *,
    flags: LatticeFlags,
) -> None:
    """Make a lattice of one path from each transcript."""
    from wfst_asr.language.ngram.arpa import read_lm
    from wfst_asr.lattice import Batch

    model = read_lm(lm) if lm else None
    with flags.running(Batch.of_transcripts(transcripts).then(flags.rescale)) as batch:
        batch.write(lambda lattice: lattice.rescore(model) if model else lattice, out, suffix=suffix)


@app.command()
def draw(
    lattices: Lattices,
    out: Annotated[Path, typer.Option("-o", "--out", help="A folder, or an .svg file for one lattice.")],
    max_links: Annotated[int, typer.Option(min=1, max=5000, help="Show only the best links.")] = 150,
    *,
    flags: LatticeFlags,
) -> None:
    """Draw lattices on a time axis, as SVG pictures."""
    with flags.batch(lattices) as batch:
        if out.suffix.lower() in (".png", ".pdf", ".jpg", ".dot"):
            raise typer.BadParameter("pictures are SVG; give an .svg file or a folder")
        if out.suffix.lower() != ".svg":
            batch.save(lambda lattice, path: lattice.draw(path, max_links=max_links), out, ".svg")
        elif len(batch.sources) == 1:
            list(batch.map(lambda lattice: lattice.draw(out, max_links=max_links)))
        else:
            raise typer.BadParameter("an .svg file holds one lattice; give a folder")
