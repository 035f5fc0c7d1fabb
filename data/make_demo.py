"""Synthesize the demo corpus: `python data/make_demo.py [FOLDER]`. Needs espeak-ng on the path.

Sentences come from templates filled with rhyming words. Each word favours a few followers, and so
does each pair of words, so that a longer n-gram has something to learn.
"""

import io
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from copy import deepcopy
from itertools import repeat
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

SEED = 1
RATE = 16000
OPUS_COMPRESSION = 0.967  # About 14 kbit/s.
LM_SENTENCES = 6000
SNR_DB = (10, 22)
NOISY_SNR_DB = {5: 7, 6: 6, 7: 5, 8: 4}
"""These speakers of the development and test sets are in more noise than any training speaker."""

WORDS = {
    "name": "ben ken len jen dan ann pam sam tim kim jim bill jill will phil kate nate may ray joe",
    "animal": "cat bat rat dog frog hog goat fox ox mouse moose goose bear hare mare seal eel hen wren "
    "duck buck bee flea sheep snake snail whale parrot rabbit spider tiger",
    "thing": "hat mat cap map pan fan can pin tin pen bag rag flag mug jug rug cup coat boat note rope "
    "soap cake rake book hook bell shell ball doll sock rock lock clock box ring string key pea "
    "pear chair nail pail sail toy coin dish fish letter ladder bottle kettle jacket packet ticket",
    "place": "hall wall mall hill mill shed bed park yard barn farm lake gate cave shore store door floor "
    "beach bridge ridge tower shower garden kitchen station garage",
    "quality": "red wet bad sad mad big thick thin old cold gold light white bright black flat fat green "
    "clean blue new tall small long strong brown round grey little yellow heavy usual",
    "did": "took shook bought brought caught sought sold told held hid sent lent bent made weighed found "
    "kept swept packed stacked picked kicked dropped stopped pushed washed watched moved measured",
    "do": "take make shake bring buy try tie sell hold fold hide send lend mend find keep sweep pack "
    "pick drop push wash watch move",
    "went": "sat ran swam slept stepped walked talked played stayed waited jumped",
    "where": "in on by near behind beside under over",
    "count": "two three four five six seven eight nine ten thirteen thirty fourteen forty fifteen fifty "
    "sixteen sixty",
    "when": "today tonight yesterday again later early",
    "whose": "the a my his her their our your that this",
}
TEMPLATES = (
    "{name} {did} the {quality} {thing} {where} the {place}",
    "the {quality} {animal} {went} {where} {whose} {place}",
    "please {do} {whose} {thing} and {do} the {thing}",
    "did {name} {do} the {quality} {thing} {when}",
    "{whose} {animal} {did} the {thing} at {count} {count}",
    "{name} and {name} {went} {where} the {quality} {place}",
    "can you {do} the {thing} for {name}",
    "the {animal} {where} the {place} {did} {whose} {thing}",
    "{name} {did} {whose} {animal} {when}",
    "there is a {quality} {thing} {where} {place} {count}",
    "we {went} with the {animal} until {count}",
    "{do} the {quality} {thing} from the {place} to the {place}",
)

# For each part: the sentences that a speaker reads, and espeak-ng's voice variant of each speaker.
PARTS = {
    "train": (
        19,
        "m1 m2 m3 m4 m7 f1 f2 f4 Andy Annie Denis Gene Lee Michael linda steph belinda edward klatt "
        "klatt3 paul robert aunty quincy",
    ),
    "dev": (12, "m5 f3 Andrea Hugo iven klatt2 victor steph2"),
    "test": (12, "m6 f5 anika Diogo john klatt4 m8 steph3"),
}

# espeak-ng's allophones and r-coloured vowels, as plainer phones.
PLAIN_PHONES = {
    **{"t#": "t", "t2": "t", "?": "t", "n-": "@ n", "@L": "@ l", "@2": "@", "a#": "@", "aa": "a"},
    **{"I2": "I", "I#": "I", "i": "i:", "3": "3:", "O2": "O:", "0": "A:", "r-": "r", "aI3": "aI 3:"},
    **{"A@": "A: r", "O@": "O: r", "o@": "O: r", "e@": "E r", "i@3": "I r", "U@": "U r", "aI@": "aI @"},
}


def sentences(generator: random.Random) -> Iterator[str]:
    """Endless sentences, no two alike."""
    seen = set()
    while True:
        words: list[str] = []
        for token in generator.choice(TEMPLATES).split():
            if token.startswith("{"):
                token = choose(WORDS[token.strip("{}")].split(), words, generator)
            words.append(token)
        sentence = re.sub(r"\ba (?=[aeiou])", "the ", " ".join(words))
        if sentence not in seen:
            seen.add(sentence)
            yield sentence


def choose(choices: list[str], history: list[str], generator: random.Random) -> str:
    """Any word now and then, but mostly one of the few that the last words favour."""
    if not history or generator.random() < 0.3:
        return generator.choice(choices)
    context = " ".join(history[-generator.choice((2, 2, 3)) :])
    return generator.choice(random.Random(f"{SEED} {context}").sample(choices, 3))


def espeak(text: str, *options: str) -> bytes:
    return subprocess.run(
        ["espeak-ng", *options], input=text.encode(), capture_output=True, check=True
    ).stdout


def lexicon() -> list[str]:
    """A line for each word, with espeak-ng's phonemes less the stress marks."""
    fixed = {token for template in TEMPLATES for token in template.split() if not token.startswith("{")}
    words = sorted(fixed.union(*(group.split() for group in WORDS.values())))
    spoken = espeak("".join(f"{word}\n" for word in words), "-v", "en-us", "-q", "-x", "--sep= ").decode()
    lines = ["a @", "to t @"]  # As said within a sentence.
    for word, phonemes in zip(words, spoken.strip().splitlines(), strict=True):
        phones = re.sub(r"[',;]|_\S*", "", phonemes).split()
        lines.append(" ".join([word, *(PLAIN_PHONES.get(phone, phone) for phone in phones)]))
    return sorted(line.replace("3: r", "3:") for line in lines)


def record(
    variant: str, texts: list[str], random_state: np.random.Generator, snr: float | None
) -> list[np.ndarray]:
    """One speaker's utterances, with that speaker's pace, pitch, vocal tract, room and noise."""
    uniform = random_state.uniform
    pace, pitch, tract, usual_snr = uniform(155, 200), uniform(30, 70), uniform(0.94, 1.06), uniform(*SNR_DB)
    snr = usual_snr if snr is None else snr
    decay = np.exp(-np.arange(RATE // 8) / (uniform(0.005, 0.025) * RATE))
    room = uniform(0.01, 0.04) * decay * random_state.standard_normal(len(decay))
    room[:2] = 1, uniform(-0.7, 0.7)
    microphone = signal.butter(2, [uniform(60, 250), uniform(4500, 7500)], "bandpass", fs=RATE, output="sos")
    noise_colour, gain = uniform(0.5, 0.97), uniform(0.02, 0.07)
    utterances = []
    for text in texts:
        prosody = "-s", f"{pace * uniform(0.9, 1.1):.0f}", "-p", f"{pitch + uniform(-8, 8):.0f}"
        wave = espeak(text, "-v", f"en-us+{variant}", "-a", "60", *prosody, "--stdout")
        speech, rate = soundfile.read(io.BytesIO(wave))
        speech = soxr.resample(np.trim_zeros(speech), rate * tract, RATE)
        speech = signal.sosfilt(microphone, signal.fftconvolve(speech, room))
        speech = np.pad(
            speech / speech.std(), (int(uniform(0.15, 0.3) * RATE), int(uniform(0.05, 0.2) * RATE))
        )
        speech = np.pad(speech, (0, -len(speech) % (RATE // 100)))
        noise = signal.lfilter([1], [1, -noise_colour], random_state.standard_normal(len(speech)))
        utterances.append(gain * (speech + noise / noise.std() * 10 ** (-(snr + uniform(-2, 2)) / 20)))
    return utterances


def write_part(folder: Path, source: Iterator[str], random_states: Iterator[np.random.Generator]) -> None:
    """A Kaldi data folder with one recording for each speaker, who takes the next of the `random_states`."""
    count, variants = PARTS[folder.name]
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    tables: dict[str, list[str]] = {"wav.scp": [], "segments": [], "text": [], "utt2spk": []}
    for number, variant in enumerate(variants.split(), 1):
        speaker, texts = f"{folder.name}{number:02}", [next(source) for _ in range(count)]
        snr = None if folder.name == "train" else NOISY_SNR_DB.get(number)
        utterances = record(variant, texts, next(random_states), snr)
        path, samples = f"audio/{speaker}.opus", np.concatenate(utterances).clip(-1, 1)
        soundfile.write(
            folder / path, samples, RATE, "OPUS", format="OGG", compression_level=OPUS_COMPRESSION
        )
        tables["wav.scp"].append(f"{speaker} {path}")
        times = np.cumsum([0, *map(len, utterances)]) / RATE
        for index, text in enumerate(texts):
            name = f"{speaker}-{index + 1:02}"
            tables["segments"].append(f"{name} {speaker} {times[index]:.2f} {times[index + 1]:.2f}")
            tables["text"].append(f"{name} {text}")
            tables["utt2spk"].append(f"{name} {speaker}")
    for name, lines in tables.items():
        write_lines(folder / name, lines)


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main(folder: Path) -> None:
    source, random_state = sentences(random.Random(SEED)), np.random.default_rng(SEED)
    copies = []

    def noting_copies() -> Iterator[np.random.Generator]:
        while True:
            copies.append(deepcopy(random_state))
            yield random_state

    write_part(folder / "train", source, repeat(random_state))
    write_part(folder / "dev", source, noting_copies())
    # Each test speaker gets the pace, pitch, room, microphone and noise of the development speaker of the
    # same number, so that the two sets are alike in difficulty.
    write_part(folder / "test", source, iter(copies))
    write_lines(folder / "lm.txt", [next(source) for _ in range(LM_SENTENCES)])
    write_lines(folder / "lexicon.txt", lexicon())


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "demo")
