"""A small part of the synthetic demo speech, and recipes that take a few seconds on it."""

import subprocess
import sys

import soundfile

from wfst_asr.base.resources import resource
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.experiment.folder import read_results
from wfst_asr.features.audio import read_audio

DEMO = resource("data") / "demo"

RECIPE = """
[corpus]
train = "train"
dev = "dev"
[lexicon]
file = "lexicon.txt"
[lm]
order = 2
[features]
[mono]
type = "monophones"
iterations = 4
flat_iterations = 3
[tri]
type = "triphones"
states = 150
gaussians = 200
iterations = 3
[si]
type = "decode"
tune = false
beam = 120
lattice_beam = 40
[mmi]
type = "discriminative"
criterion = "mmi"
iterations = 1
select = false
hours = 0.03
beam = 100
lattice_beam = 40
[second]
type = "acoustic-rescore"
[final]
type = "consensus"
tune = false
"""


def write_recordings(folder, part, speakers, each, name=lambda utterance: utterance.name, text=" ".join):
    """`SPEAKER/NAME.wav` with `NAME.txt` beside it."""
    utterances = [u for u in read_corpus(DEMO / part) if int(u.speaker[-2:]) <= speakers]
    for utterance in (u for u in utterances if int(u.name[-2:]) <= each):
        samples, rate = read_audio(utterance.path, utterance.start, utterance.end)
        path = folder / utterance.speaker / f"{name(utterance)}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, int(rate), "PCM_16")
        path.with_suffix(".txt").write_text(text(utterance.words), encoding="utf-8")


def write_corpus(folder):
    """Three minutes to train on, and twelve utterances to decode."""
    write_recordings(folder / "train", "train", 6, 12)
    write_recordings(folder / "dev", "dev", 3, 4)
    (folder / "lexicon.txt").write_bytes((DEMO / "lexicon.txt").read_bytes())
    (folder / "recipe.toml").write_text(RECIPE)
    return folder


def outcome(out):
    """All that a run made but its times: the errors, and the bytes of models, words and lattices."""
    results = read_results(out)
    made = {name: (out / name).read_bytes() for name in ("model", "lexicon.txt", "recognizer")}
    for stage in results["stages"]:
        for path in sorted((out / stage["folder"]).rglob("*")):
            if path.is_file() and path.name != "stage.json" and stage["type"] not in ("corpus", "features"):
                made[str(path.relative_to(out))] = path.read_bytes()
    return [(system["name"], system["errors"], system["words"]) for system in results["systems"]], made


def differences(first, second):
    (systems, made), (other_systems, other) = outcome(first), outcome(second)
    different = [name for name in made.keys() | other.keys() if made.get(name) != other.get(name)]
    return sorted(different) + ["errors"] * (systems != other_systems)


def start(*arguments, **options):
    """`wfst-asr` in a process and group of its own."""
    command = [sys.executable, "-m", "wfst_asr", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes, **options)
