"""The WER and CPU time of `transcribe`, with no options, on clean, hard, narrow-band and noisy speech.

The noise is synthetic and white, at 10 dB below each utterance's mean power. Speakers are known.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr

from wfst_asr.corpus import read_corpus, read_words, score
from wfst_asr.features import read_audio

CORPORA = Path(os.environ.get("WFST_ASR_TEST_DATA", Path(__file__).parents[2] / "shared")) / "corpora"


def as_it_is(samples: np.ndarray, rate: float, random: np.random.Generator) -> tuple[np.ndarray, float]:
    return samples, rate


def at_8_khz(samples: np.ndarray, rate: float, random: np.random.Generator) -> tuple[np.ndarray, float]:
    return soxr.resample(samples, rate, 8000), 8000


def with_noise(samples: np.ndarray, rate: float, random: np.random.Generator) -> tuple[np.ndarray, float]:
    return samples + random.normal(0, samples.std() / 10**0.5, len(samples)), rate


CONDITIONS = {
    "clean": ("librispeech", "dev-clean-1h", as_it_is),
    "8-khz": ("librispeech", "dev-clean-1h", at_8_khz),
    "noise": ("librispeech", "dev-clean-1h", with_noise),
    "other": ("librispeech", "test-other-1h", as_it_is),
    "an4": ("an4", "test", as_it_is),
}


def write_condition(name: str, every: int, folder: Path) -> dict[str, tuple[str, ...]]:
    """Write `SPEAKER/NAME.wav` files, unless they are there, and give their words."""
    corpus, subset, change = CONDITIONS[name]
    utterances = read_corpus(CORPORA / corpus, subset=subset)
    speakers = sorted({each.speaker for each in utterances})[:: 1 if corpus == "an4" else every]
    chosen = [each for each in utterances if each.speaker in speakers]
    for number, utterance in enumerate(chosen):
        if not (path := folder / utterance.speaker / f"{utterance.name}.wav").exists():
            samples, rate = change(*read_audio(utterance.path), np.random.default_rng(number))
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, samples.clip(-1, 1), int(rate), "PCM_16")
    return {each.name: each.words for each in chosen}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the audio and the results")
    parser.add_argument("conditions", nargs="*", help=f"some of {', '.join(CONDITIONS)}; by default all")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth speaker of LibriSpeech")
    parser.add_argument("--checkout", type=Path, help="measure the code in this folder instead")
    options = parser.parse_args()

    print("| Speech | WER | Errors | Words | CPU-s |\n|---|---|---|---|---|")
    for name in options.conditions or CONDITIONS:
        folder = options.work.absolute() / f"{name}-{options.every}"
        spoken, out = write_condition(name, options.every, folder), folder.with_suffix(".txt")
        before = sum(os.times()[2:4])
        command = [sys.executable, "-m", "wfst_asr", "transcribe", folder, "-o", out, "--jobs", "1"]
        subprocess.run(command, check=False, cwd=options.checkout)
        seconds = sum(os.times()[2:4]) - before
        result = score(spoken, read_words(out), equivalent=[["O", "OH"]] if name == "an4" else []).figures()
        print("| {} | {wer:.2f} | {errors} | {words} | {:.0f} |".format(name, seconds, **result), flush=True)
        out.unlink()


if __name__ == "__main__":
    main()
