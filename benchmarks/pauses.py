"""Words in the gaps, and the WER, when sentences are joined with synthetic noise, hum, music and silence.

python benchmarks/pauses.py CORPUS [--every N] [--work DIR]

The sentences are joined into one recording twice: end to end, and with a gap of 1 to 60 s after each.
`transcribe` gets both, with no options.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile

from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.corpus import Utterance, read_corpus, read_inputs, score
from wfst_asr.features import read_audio
from wfst_asr.recognizer import Transcriber

RATE = 16000


def noise(count: int, random: np.random.Generator) -> np.ndarray:
    """From white to brown, and steady or swelling like passing traffic."""
    size = 1 << count.bit_length()
    spectrum = np.fft.rfft(random.standard_normal(size))
    shaped = np.fft.irfft(spectrum / (np.fft.rfftfreq(size, 1 / RATE) + 50) ** random.random())[:count]
    return shaped * (1 + random.random() * np.sin(np.arange(count) / RATE * random.uniform(0.5, 6)))


def tone(pitch: float, count: int, strengths: np.ndarray, vibrato: float = 0) -> np.ndarray:
    time = np.arange(count) / RATE
    phase = 2 * np.pi * pitch * (time + vibrato * np.sin(35 * time) / 35)
    return sum(strength * np.sin(k * phase) for k, strength in enumerate(strengths, 1))


def hum(count: int, random: np.random.Generator) -> np.ndarray:
    second = tone(random.choice([50, 60]), RATE, random.random(20) / np.arange(1, 21))
    return np.resize(second, count) + 0.01 * random.standard_normal(count)


def music(count: int, random: np.random.Generator) -> np.ndarray:
    """A plucked or bowed tune, with or without a bass line and drums."""
    beat, strengths = int(RATE * random.uniform(0.15, 0.6)), random.random(8) / np.arange(1, 9)
    time, (bowed, bass, drums) = np.arange(beat) / RATE, random.random(3) < 0.5
    envelope = np.sin(np.pi * time * RATE / beat) ** 0.3 if bowed else np.exp(-5 * time)
    pitches = random.uniform(130, 330) * 2 ** (np.array([0, 2, 4, 5, 7, 9, 11, 12]) / 12)
    notes = np.array([tone(pitch, beat, strengths, 0.015 * bowed) * envelope for pitch in pitches])
    lows = np.array([tone(pitch / 3, beat, strengths[:3]) * envelope for pitch in pitches])
    tune, line = random.integers(0, 8, (2, count // beat + 1))
    hits = random.standard_normal((len(tune), beat)) * np.exp(-30 * time)
    return (notes[tune] + 0.7 * bass * lows[line] + 0.5 * drums * hits).ravel()[:count]


def silence(count: int, random: np.random.Generator) -> np.ndarray:
    return np.zeros(count)


def gap(number: int, level: float, random: np.random.Generator) -> np.ndarray:
    """Each kind in turn, from 1 to 60 s long, and from 30 dB below the speech's `level` to as loud."""
    sound = (noise, hum, music, silence)[number % 4](int(RATE * 60 ** random.random()), random)
    return sound * level * 10 ** random.uniform(-1.5, 0) / max(sound.std(), 1e-9)


def write_joined(sentences: list[Utterance], folder: Path) -> np.ndarray:
    """Write plain.wav and gaps.wav, and give the (gaps, 2) seconds at which the gaps start and end."""
    random, gaps = np.random.default_rng(0), []
    with (
        soundfile.SoundFile(folder / "plain.wav", "w", RATE, 1) as plain,
        soundfile.SoundFile(folder / "gaps.wav", "w", RATE, 1) as gapped,
    ):
        for number, sentence in enumerate(sentences):
            samples = read_audio(sentence.path)[0].clip(-1, 1)
            plain.write(samples)
            gapped.write(samples)
            start = gapped.frames
            gapped.write(gap(number, samples.std(), random).clip(-1, 1))
            gaps.append((start / RATE, gapped.frames / RATE))
    return np.array(gaps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="transcribed speech at 16 kHz, such as test-other-1h")
    parser.add_argument("--every", type=int, default=1, help="take only each Nth speaker")
    parser.add_argument("--work", type=Path, default=Path("exp/pauses"))
    arguments = parser.parse_args()
    corpus = read_corpus(arguments.corpus)
    speakers = sorted({each.speaker for each in corpus})[:: arguments.every]
    sentences = [each for each in corpus if each.speaker in speakers]
    arguments.work.mkdir(parents=True, exist_ok=True)
    gaps = write_joined(sentences, arguments.work)
    reference = tuple(word for sentence in sentences for word in sentence.words or ())
    print(f"{len(gaps)} gaps, {np.diff(gaps).sum():.0f} s in all\n")
    print("| Recording | WER % | Errors / words | Words in gaps |\n|---|---|---|---|")
    transcriber = Transcriber()
    for name in ("plain", "gaps"):
        [(transcript, _)] = transcriber.transcribe(read_inputs([arguments.work / f"{name}.wav"]))
        errors = score({name: reference}, {name: transcript.words}).errors
        middles = [(s.start + s.end) / 2 / TICKS_PER_SECOND for s in transcript.segments if not s.silent]
        inside = (np.searchsorted(gaps.ravel(), middles) % 2).sum() if name == "gaps" else ""
        print(f"| {name} | {100 * errors / len(reference):.2f} | {errors} / {len(reference)} | {inside} |")


if __name__ == "__main__":
    main()
