"""`wfst-asr transcribe`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfst_asr.cli.common import DetectSpeech, Jobs, Speakers, new_app, workers
from wfst_asr.cli.groups import LanguageFlags, ModelPath, RejectFlags
from wfst_asr.cli.language.lm import VerbalizerFile, verbalizer_of
from wfst_asr.cli.outcome import ResultFlags, will_write_lattices
from wfst_asr.cli.recognize import Lattices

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
    output: ResultFlags,
    model: ModelPath = None,
    *,
    language: LanguageFlags,
    dictionaries: Annotated[
        list[Path] | None,
        typer.Option("--dict", help="Pronunciations to use first, in CMUdict's phones without stress."),
    ] = None,
    verbalizer: VerbalizerFile = None,
    rejection: RejectFlags,
    adapt: Annotated[
        bool,
        typer.Option(
            help="With a Gaussian --model, adapt to each speaker who says enough, and decode again."
        ),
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

    live = Path("-") in audio
    if live and (len(audio) > 1 or speakers):
        raise typer.BadParameter("- goes with no other audio, and not with --speakers")
    if rate is not None and not live:
        raise typer.BadParameter("it is only for audio from a pipe (-)", param_hint="--rate")
    if as_json and output.out:
        raise typer.BadParameter("it prints the results; for a file, use -o NAME.json", param_hint="--json")
    with workers(jobs):
        utterances = [] if live else read_inputs(audio, speakers=speakers)
        will_write_lattices(lattices, utterances)
        transcriber = Transcriber(
            language.read(),
            model=load_model(model) if model else None,
            dictionary=read_dictionary(*dictionaries) if dictionaries else None,
            cache=cache,
            verbalizer=verbalizer_of(verbalizer),
            reject=rejection.reject if rejection.reject_threshold is None else rejection.reject_threshold,
        )
        if live:
            stream = partial(
                transcriber.stream, name="stdin", lattice=bool(lattices), detect_speech=detect_speech
            )
            results = _listen(stream, rate, as_one=bool(output.out or lattices))
        else:
            results = transcriber.transcribe(
                utterances, adapt=adapt, lattices=bool(lattices), detect_speech=detect_speech
            )
        output.write(results, utterances, lattices=lattices, as_json=as_json)


def _listen(start: Callable[[float], Stream], rate: int | None, *, as_one: bool) -> Iterator[Result]:
    """Each utterance's result as it ends, or else one for them all at the end of the audio or at Ctrl-C."""
    from wfst_asr.features.audio.files import open_pipe

    with open_pipe(sys.stdin.fileno(), rate) as (blocks, own_rate):
        stream = start(own_rate)
        with suppress(KeyboardInterrupt):
            for block in blocks:
                ended = stream.feed(block)
                yield from () if as_one else ended
    last, whole = stream.flush(last=True), stream.finish()
    yield from [whole] if as_one or not whole.transcript.segments else last
