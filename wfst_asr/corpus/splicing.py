"""Connected strings of words, spliced from recordings of single words."""

import io
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfst_asr.base import files
from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.utterance import Utterance, by_speaker


class Spliced(NamedTuple):
    """The strings, and for each one's name the names of its recordings, in order."""

    utterances: list[Utterance]
    sources: dict[str, tuple[str, ...]]


def splice_strings(
    recordings: Iterable[Utterance],
    folder: StrPath,
    *,
    repeats: int = 1,
    shortest: int = 1,
    longest: int = 7,
    seed: int = 0,
    prefix: str = "",
) -> Spliced:
    """Join each speaker's recordings end to end into strings, using every one exactly `repeats` times.

    Each round shuffles a speaker's recordings and cuts them into strings whose lengths are drawn
    evenly from `shortest` to `longest`; a round's last string takes what is left. Nothing is put
    between the recordings. The strings are written as `folder/SPEAKER/PREFIXSPEAKER-NUMBER.wav`
    with a .txt beside each, so the folder is itself a corpus. A speaker's strings depend only on
    the seed and that speaker's recordings.
    """
    from wfst_asr.features.audio import read_audio

    if repeats < 1 or not 1 <= shortest <= longest:
        raise WfstAsrError("splicing needs repeats >= 1 and 1 <= shortest <= longest")
    spliced = Spliced([], {})
    for speaker, group in sorted(by_speaker(recordings).items()):
        audio = {u.name: read_audio(u.path, *u.times(), u.channel) for u in group}
        rate = audio[group[0].name][1]
        for recording in group:
            if recording.words is None or audio[recording.name][1] != rate:
                raise InputError(f"splicing needs a transcript, and audio at {rate:g} Hz", recording.path)
        strings = _strings(group, repeats, shortest, longest, random.Random(f"{seed} {speaker}"))
        for number, string in enumerate(strings):
            name = f"{prefix}{speaker}-{number:05d}"
            path = Path(folder).absolute() / files.file_name(speaker) / f"{files.file_name(name)}.wav"
            words = tuple(word for recording in string for word in recording.words or ())
            _write_audio(path, np.concatenate([audio[recording.name][0] for recording in string]), rate)
            files.write_text(path.with_suffix(".txt"), " ".join(words) + "\n")
            spliced.utterances.append(Utterance(name, path, speaker, words))
            spliced.sources[name] = tuple(recording.name for recording in string)
    return spliced


def _strings(
    recordings: list[Utterance], repeats: int, shortest: int, longest: int, generator: random.Random
) -> Iterator[list[Utterance]]:
    order = sorted(recordings, key=lambda recording: recording.name)
    for _ in range(repeats):
        generator.shuffle(order)
        start = 0
        while start < len(order):
            length = generator.randint(shortest, longest)
            yield order[start : start + length]
            start += length


def _write_audio(path: Path, samples: np.ndarray, rate: float) -> None:
    import soundfile

    from wfst_asr.features.audio.samples import to_int16

    stream = io.BytesIO()
    soundfile.write(stream, to_int16(samples), round(rate), format="WAV")
    files.write_bytes(path, stream.getvalue())
