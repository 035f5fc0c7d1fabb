"""False rejects, false accepts and the delay of final results, for AN4's one-word commands.

python benchmarks/voice_commands.py AN4 [--subset test] [--every N] [--work DIR]

The grammar holds AN4's seven commands. Each gets 0 to 3 s of its own background on both sides, and goes to
the English model as a file and as a stream. All other utterances are the speech that should be rejected.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile

from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus import Transcript, Utterance, read_corpus
from wfst_asr.features import read_audio
from wfst_asr.language import Grammar
from wfst_asr.recognizer import Transcriber

COMMANDS = ("YES", "NO", "GO", "STOP", "START", "HELP", "REPEAT")
RATE, CHUNK = 16000, 320


def background(samples: np.ndarray, seconds: float) -> np.ndarray:
    """The recording's quietest 150 ms, forwards and backwards."""
    quiet = min((samples[at : at + 2400] for at in range(0, len(samples) - 2400, 160)), key=np.std)
    return np.resize(np.r_[quiet, quiet[::-1]], int(seconds * RATE))


def padded(utterances: list[Utterance], seconds: float, folder: Path) -> list[Utterance]:
    """Copies that are each their own speaker, so that nothing is known of the voice."""
    copies = []
    for each in utterances:
        samples, path = read_audio(each.path)[0], folder / f"{each.name}-{seconds:g}.wav"
        soundfile.write(
            path, np.r_[background(samples, seconds), samples, background(samples, seconds)], RATE
        )
        copies.append(Utterance(each.name, path, each.name, each.words))
    return copies


def streamed(transcriber: Transcriber, utterance: Utterance, delays: list[float]) -> Transcript:
    """Feed 20 ms at a time. A delay is the audio fed between the end of the last word and its result."""
    samples, stream = read_audio(utterance.path)[0], transcriber.stream(RATE)
    for end in range(CHUNK, len(samples), CHUNK):
        for transcript, _ in stream.feed(samples[end - CHUNK : end]):
            ends = [segment.end for segment in transcript.segments if not segment.silent]
            delays += [end / RATE - last / TICKS_PER_SECOND for last in ends[-1:]]
    return stream.finish().transcript


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--subset", default="test")
    parser.add_argument("--every", type=int, default=1, help="take only each Nth of the other utterances")
    parser.add_argument("--work", type=Path, default=Path("exp/voice-commands"))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    corpus = read_corpus(arguments.corpus, subset=arguments.subset)
    commands = [each for each in corpus if " ".join(each.words) in COMMANDS]
    others = [each for each in corpus if each not in commands][:: arguments.every]
    transcriber = Transcriber(Grammar.from_phrases(COMMANDS), reject=True)
    print("| Background, s | Input | Rejected | Wrong | Others accepted | Delay, s: median, most |")
    print("|---|---|---|---|---|---|")
    for seconds in (0, 0.5, 1, 3):
        inside, outside, delays = *(padded(each, seconds, arguments.work) for each in (commands, others)), []
        files = [[each.transcript for each in transcriber.transcribe(some)] for some in (inside, outside)]
        streams = [
            [streamed(transcriber, each, delays) for each in inside],
            [streamed(transcriber, each, []) for each in outside],
        ]
        timing = f"{np.median(delays):.2f}, {max(delays):.2f}" if seconds >= 1 else ""
        for kind, (heard, strays), delay in (("files", files, ""), ("streams", streams, timing)):
            rejected = sum(each.rejected for each in heard)
            wrong = sum(not a.rejected and a.words != b.words for a, b in zip(heard, inside, strict=True))
            accepted = sum(not each.rejected for each in strays)
            counts = f"{rejected} of {len(heard)} | {wrong} | {accepted} of {len(strays)}"
            print(f"| {seconds:g} | {kind} | {counts} | {delay} |", flush=True)


if __name__ == "__main__":
    main()
