"""`wfst-asr compile` and `decode`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from wfst_asr.base.guard import will_write_in
from wfst_asr.cli.common import (
    DetectSpeech,
    Jobs,
    Speakers,
    new_app,
    workers,
)
from wfst_asr.cli.flags import given, refuse
from wfst_asr.cli.groups import LanguageFlags, ModelChoice, RejectFlags, ScaleFlags
from wfst_asr.cli.language.lm import VerbalizerFile, verbalizer_of
from wfst_asr.cli.outcome import ResultFlags, will_write_lattices

app = new_app()

Transforms = Annotated[list[Path] | None, typer.Option(help="A folder of speaker transforms, ours or HTK's.")]
Beam = Annotated[
    float | None, typer.Option(help="How far behind the best a path may be; wider is slower and more exact.")
]
WordEndBeam = Annotated[float | None, typer.Option(help="The beam at the ends of words.")]
BackOffBeam = Annotated[float | None, typer.Option(help="The beam on the LM's back-off arcs.")]
MaxActive = Annotated[
    int | None,
    typer.Option(min=1, help="The most HMMs to keep at a frame. The more are active, the narrower the beam."),
]
LatticeBeam = Annotated[float | None, typer.Option(help="How far behind the best a lattice's paths may be.")]
LookAhead = Annotated[
    float | None, typer.Option(min=0, help="The weight of acoustic look-ahead in pruning; 0 for none.")
]
Lattices = Annotated[
    Path | None,
    typer.Option(writable=True, help="A folder for SLF lattices, or an archive (.lats, .llf, .ark)."),
]
G2pModel = Annotated[
    Path | None, typer.Option("--g2p", help="A G2P model for the words that the dictionaries lack.")
]


@app.command("compile")
def compile_recognizer(
    choice: ModelChoice,
    out: Annotated[Path, typer.Option("-o", "--out", dir_okay=False, help="The recognizer to write.")],
    dictionaries: Annotated[
        list[Path] | None,
        typer.Option("--dict", help="A pronouncing dictionary; repeat for more. A CTC network needs none."),
    ] = None,
    *,
    source: LanguageFlags,
    closed_vocabulary: Annotated[
        bool, typer.Option("--closed-vocabulary", help="Let a CTC network spell no word that the LM lacks.")
    ] = False,
    add_dict: Annotated[
        list[Path] | None, typer.Option(help="A dictionary whose words are also added to the LM.")
    ] = None,
    add_words: Annotated[list[Path] | None, typer.Option(help="A list of words to add to the LM.")] = None,
    g2p: G2pModel = None,
    verbalizer: VerbalizerFile = None,
    on_the_fly: Annotated[
        bool | None,
        typer.Option(
            "--on-the-fly/--no-on-the-fly",
            help="Compile only the LM's likeliest bigrams, and apply all of it during the search.  "
            "[default: above 2 million n-grams]",
        ),
    ] = None,
    rejection: RejectFlags,
    scales: ScaleFlags,
    beam: Beam = None,
    max_active: MaxActive = None,
    fsts: Annotated[
        Path | None,
        typer.Option(
            writable=True,
            file_okay=False,
            help="A folder for G, L, C, H and their compositions as OpenFst files.",
        ),
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Compile a model, a dictionary and an LM or grammar into a recognizer."""
    from wfst_asr.graph.transducers import NAMES
    from wfst_asr.language.lexicon.coverage import check_coverage
    from wfst_asr.language.lexicon.dictionary import read_dictionary
    from wfst_asr.language.lexicon.word_lists import read_vocabulary
    from wfst_asr.recognizer.english.vocabulary import completed
    from wfst_asr.recognizer.language import words_of
    from wfst_asr.recognizer.open_vocabulary import written_lexicon
    from wfst_asr.recognizer.recognizer import Recognizer

    if fsts:
        will_write_in(fsts, (f"{name}.fst" for name in (*NAMES, "search")))
    with workers(jobs):
        if (acoustic := choice.open()) is None:
            raise typer.BadParameter("give --model or --units")
        added = read_dictionary(*add_dict or ())
        new = [*added, *(word for path in add_words or () for word in read_vocabulary(path))]
        lexicon = read_dictionary(*dictionaries or (), *add_dict or ())
        language = source.read(new, required=acoustic.units is None)
        if acoustic.units is None or not source.lm:
            refuse("without a CTC network and an LM", closed_vocabulary=closed_vocabulary or None)
        if acoustic.units is not None:
            refuse("with a CTC network, which spells its words", g2p=g2p, verbalizer=verbalizer)
            lexicon = written_lexicon(new, acoustic, lexicon)
        elif language and (g2p or verbalizer or new):
            lexicon = completed(words_of(language), lexicon, g2p, acoustic.hmms, verbalizer_of(verbalizer))
        check_coverage(new, lexicon, acoustic.hmms.context.phones).require_complete()
        recognizer = Recognizer.compile(
            acoustic, lexicon, language, open_vocabulary=not closed_vocabulary, on_the_fly=on_the_fly
        )
        recognizer = replace(recognizer, reject=rejection.threshold(acoustic.defaults.reject))
        settings = given(pron_scale=scales.lm_scale) | given(**vars(scales))
        recognizer = recognizer.with_settings(**settings, beam=beam, max_active=max_active)
        recognizer.save(out)
        if fsts:
            recognizer.write_fsts(fsts)


@app.command()
def decode(
    recognizer: Annotated[Path, typer.Argument(help="From `compile`, or from a recipe.")],
    inputs: Annotated[
        list[Path], typer.Argument(help="Audio or HTK feature files, folders, lists or corpora.")
    ],
    *,
    output: ResultFlags,
    lattices: Lattices = None,
    marks: Annotated[bool, typer.Option("--marks", help="Put model alignments on the lattices.")] = False,
    within: Annotated[
        list[Path] | None,
        typer.Option(help="Search only these lattices (a folder, archive or list), with their LM scores."),
    ] = None,
    rejection: RejectFlags,
    beam: Beam = None,
    word_end_beam: WordEndBeam = None,
    back_off_beam: BackOffBeam = None,
    max_active: MaxActive = None,
    lattice_beam: LatticeBeam = None,
    look_ahead: LookAhead = None,
    exact_scores: Annotated[
        bool, typer.Option("--exact-scores", help="Score a large Gaussian model in float32, which is slower.")
    ] = False,
    scales: ScaleFlags,
    speakers: Speakers = None,
    transforms: Transforms = None,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Decode, adapt to each speaker, and decode again.")
    ] = False,
    incremental: Annotated[
        bool, typer.Option("--incremental", help="Adapt from each of a speaker's utterances to the next.")
    ] = False,
    detect_speech: DetectSpeech = True,
    jobs: Jobs = None,
) -> None:
    """Recognize speech. Settings that aren't given are the recognizer's own."""
    from wfst_asr.acoustic.gaussian.model import require_gaussians
    from wfst_asr.acoustic.transform_folders import read_transforms
    from wfst_asr.corpus.inputs import read_inputs
    from wfst_asr.recognizer.system import System

    if marks and not lattices:
        raise typer.BadParameter("it needs --lattices", param_hint="--marks")
    with workers(jobs):
        system = System.load(recognizer)
        by_speaker, usual = None, system.first_model.defaults.reject
        if transforms:
            by_speaker = read_transforms(transforms, require_gaussians(system.first_model, "--transforms"))
        if adapt or incremental:
            from wfst_asr.recognizer.passes.adaptive import with_adaptation

            system = with_adaptation(system, second_pass=adapt, incremental=incremental)
        if within or marks:
            from wfst_asr.recognizer.passes import given_lattices

            system = given_lattices.within(system, within) if within else system
            system = given_lattices.marked(system) if marks else system
        if (threshold := rejection.threshold(usual)) is not None:
            system = system.rejecting(threshold)
        system = system.with_settings(
            beam=beam,
            word_end=word_end_beam,
            back_off=back_off_beam,
            max_active=max_active,
            lattice=lattice_beam,
            look_ahead=look_ahead,
            exact_scores=exact_scores or None,
            **vars(scales),
        )
        utterances = read_inputs(inputs, speakers=speakers)
        will_write_lattices(lattices, utterances)
        results = system.decode(
            utterances, transforms=by_speaker, lattices=bool(lattices), detect_speech=detect_speech
        )
        output.write(results, utterances, lattices=lattices, inputs=inputs)
