"""`wfst-asr transcribe`."""

from pathlib import Path
from typing import Annotated

import typer

from wfst_asr.cli.common import Jobs, Results, Speakers, new_app, workers
from wfst_asr.cli.grammar import Rule, Slots, Symbols, slot_files
from wfst_asr.cli.outcome import ByRecording, Digits, will_write_lattices, write_outcome
from wfst_asr.cli.recognize import GrammarFile, Lattices, Lm, Reject, RejectThreshold, threshold_of

app = new_app()


@app.command()
def transcribe(
    audio: Annotated[list[Path], typer.Argument(help="Audio files, folders, lists or corpora.")],
    out: Results = None,
    by_recording: ByRecording = False,
    digits: Digits = False,
    grammar: GrammarFile = None,
    lm: Lm = None,
    rule: Rule = None,
    slots: Slots = None,
    symbols: Symbols = None,
    dictionaries: Annotated[
        list[Path] | None,
        typer.Option("--dict", help="Pronunciations to use first, in CMUdict's phones without stress."),
    ] = None,
    reject: Reject = False,
    reject_threshold: RejectThreshold = None,
    adapt: Annotated[
        bool, typer.Option(help="Adapt to each speaker who says enough, and decode again.")
    ] = True,
    lattices: Lattices = None,
    speakers: Speakers = None,
    cache: Annotated[
        Path | None, typer.Option(help="The folder for compiled graphs.  [default: ~/.cache/wfst-asr]")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Recognize English speech with the model that comes with the package."""
    from wfst_asr.corpus.inputs import read_inputs
    from wfst_asr.language.lexicon.dictionary import read_dictionary
    from wfst_asr.recognizer.english.transcribing import Transcriber
    from wfst_asr.recognizer.language import read_language
    from wfst_asr.recognizer.rejection import LENIENT_THRESHOLD

    with workers(jobs):
        utterances, language = read_inputs(audio, speakers=speakers), None
        if grammar or lm or rule or slots or symbols:
            language = read_language(
                lm=lm, grammar=grammar, rule=rule, slots=slot_files(slots), symbols=symbols
            )
        will_write_lattices(lattices, utterances)
        transcriber = Transcriber(
            language,
            dictionary=read_dictionary(*dictionaries) if dictionaries else None,
            cache=cache,
            reject=threshold_of(reject, reject_threshold, LENIENT_THRESHOLD),
        )
        results = transcriber.transcribe(utterances, adapt=adapt, lattices=bool(lattices))
        write_outcome(
            results, out, utterances=utterances, by_recording=by_recording, digits=digits, lattices=lattices
        )
