"""A recipe with every kind of lattice pass, on a part of the synthetic demo speech."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from tests.experiment.small import DEMO, write_recordings
from wfst_asr.base.parallel import workers
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.experiment.evaluation import load_system
from wfst_asr.experiment.recipe import read_recipe
from wfst_asr.experiment.runner import run_recipe
from wfst_asr.features.audio import read_audio
from wfst_asr.recognizer import Recognizer, align

RECIPE = f"""
[corpus]
train = "train"
dev = "dev"
[lexicon]
file = "{DEMO}/lexicon.txt"
[lm]
order = 1
text = "{DEMO}/lm.txt"
[features]
[mono]
type = "monophones"
iterations = 6
[tri]
type = "triphones"
states = 200
gaussians = 500
iterations = 5
[si]
type = "decode"
tune = false
[big]
type = "lm"
order = 3
text = "{DEMO}/lm.txt"
[rescored]
type = "rescore"
[consensus]
[other]
type = "acoustic-rescore"
lattices = "rescored"
use = {{ system = "mono" }}
tune = false
[cnc]
type = "combine"
systems = ["rescored", "other"]
method = "cnc"
tune = false
[both]
type = "combine"
systems = ["rescored", "other"]
weights = [2, 1]
tune = false
"""


class Demo(NamedTuple):
    out: Path
    results: dict
    folders: dict
    recognizer: Recognizer
    dev: list


def train(folder):
    write_recordings(folder / "train", "train", 10, 14)
    write_recordings(folder / "dev", "dev", 3, 12)
    (folder / "recipe.toml").write_text(RECIPE)
    with workers(1):
        results = run_recipe(read_recipe(folder / "recipe.toml"), corpus=folder, out=folder / "exp")
    folders = {stage["name"]: folder / "exp" / stage["folder"] for stage in results["stages"]}
    systems = {system["name"]: system for system in results["systems"]}
    recognizer = load_system(folders["si"]).recognizers["si"]
    return Demo(folder / "exp", systems, folders, recognizer, read_corpus(folder / "dev"))


def concatenated(utterances, path):
    """One recording of them all, and the seconds at which each starts and the last ends."""
    parts = [read_audio(each.path, each.start, each.end)[0] for each in utterances]
    parts = [part[: len(part) // 160 * 160] for part in parts]
    soundfile.write(path, np.concatenate(parts), 16000, "PCM_16")
    words = tuple(word for each in utterances for word in each.words)
    return Utterance(path.stem, path, path.stem, words), np.cumsum([0, *map(len, parts)]) / 16000


def spoken(transcript):
    return [(s.label, s.start / 1e7, s.end / 1e7) for s in transcript.segments if not s.silent]


def aligned(demo, utterance, **options):
    (transcript,) = align([utterance], demo.recognizer.model, demo.recognizer.lexicon, **options)
    return transcript
