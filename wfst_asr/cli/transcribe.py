"""`wfst-asr transcribe`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfst_asr.cli.common import DetectSpeech, Jobs, Results, Speakers, new_app, workers
from wfst_asr.cli.grammar import Rule, Slots, Symbols, slot_files
from wfst_asr.cli.lm import VerbalizerFile, verbalizer_of
from wfst_asr.cli.model_choice import ModelPath
from wfst_asr.cli.outcome import ByRecording, Digits, will_write_lattices, write_outcome
from wfst_asr.cli.recognize import GrammarFile, Lattices, Lm, Reject, RejectThreshold

if TYPE_CHECKING:
    from wfst_asr.recognizer.recognizer import Result
    from wfst_asr.recognizer.streaming import Stream

app = new_app()


@app.command()
def transcribe(
    audio: Annotated[
        list[Path],
        typer.Argument(help="Audio files, folders, lists or corpora; or - for live audio from a pipe."),
    ],
    out: Results = None,
    model: ModelPath = None,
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
    verbalizer: VerbalizerFile = None,
    reject: Reject = False,
    reject_threshold: RejectThreshold = None,
    adapt: Annotated[
        bool, typer.Option(help="Adapt to each speaker who says enough, and decode again.")
    ] = True,
    detect_speech: DetectSpeech = True,
    rate: Annotated[
        int | None,
        typer.Option(help="For -: the rate in Hz of 16-bit mono samples that come without a WAV header."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each result as a line of JSON, with times, tags and slots.")
    ] = False,
    lattices: Lattices = None,
    speakers: Speakers = None,
    cache: Annotated[
        Path | None, typer.Option(help="The folder for compiled graphs.  [default: ~/.cache/wfst-asr]")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Recognize speech with the English model that comes with the package, or with a pretrained network."""
    from wfst_asr.acoustic.kinds import load_model
    from wfst_asr.corpus.inputs import read_inputs
    from wfst_asr.language.lexicon.dictionary import read_dictionary
    from wfst_asr.recognizer.english.transcribing import Transcriber
    from wfst_asr.recognizer.language import read_language

    live = Path("-") in audio
    if live and (len(audio) > 1 or speakers):
        raise typer.BadParameter("- goes with no other audio, and not with --speakers")
    if rate is not None and not live:
        raise typer.BadParameter("it is only for audio from a pipe (-)", param_hint="--rate")
    if as_json and out:
        raise typer.BadParameter("it prints the results; for a file, use -o NAME.json", param_hint="--json")
    with workers(jobs):
        utterances, language = [] if live else read_inputs(audio, speakers=speakers), None
        if grammar or lm or rule or slots or symbols:
            language = read_language(
                lm=lm, grammar=grammar, rule=rule, slots=slot_files(slots), symbols=symbols
            )
        will_write_lattices(lattices, utterances)
        transcriber = Transcriber(
            language,
            model=load_model(model) if model else None,
            dictionary=read_dictionary(*dictionaries) if dictionaries else None,
            cache=cache,
            verbalizer=verbalizer_of(verbalizer),
            reject=reject if reject_threshold is None else reject_threshold,
        )
        if live:
            stream = partial(
                transcriber.stream, name="stdin", lattice=bool(lattices), detect_speech=detect_speech
            )
            results = _listen(stream, rate, as_one=bool(out or lattices))
        else:
            results = transcriber.transcribe(
                utterances, adapt=adapt, lattices=bool(lattices), detect_speech=detect_speech
            )
        write_outcome(
            results,
            out,
            utterances=utterances,
            by_recording=by_recording,
            digits=digits,
            as_json=as_json,
            lattices=lattices,
        )


def _listen(start: Callable[[float], "Stream"], rate: int | None, *, as_one: bool) -> Iterator["Result"]:
    """Each utterance's result as it ends, or else one for them all at the end of the audio or at Ctrl-C."""
    from wfst_asr.features.audio.files import open_pipe

    with open_pipe(sys.stdin.fileno(), rate) as (blocks, own_rate):
        stream = start(own_rate)
        with suppress(KeyboardInterrupt):
            for block in blocks:
                ended = stream.feed(block)
                yield from () if as_one else ended
    last, whole = stream.flush(), stream.finish()
    yield from [whole] if as_one or not whole.transcript.segments else last
