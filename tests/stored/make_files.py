"""Make a small file of each stored kind from the synthetic demo speech.

When a format gets a new version, run `python -m tests.stored.make_files FOLDER`, and put the files of that
format, and of any new kind, in `tests/stored/vN`. Never remake an old one: it stands for the files that users
have. `v1-passes` holds a system of version 1 with every kind of pass.
"""

import shutil
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

from tests.experiment.small import DEMO, write_recordings
from wfst_asr.acoustic import CtcModel, GivenScores
from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.base import storage
from wfst_asr.cli.main import main
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.experiment.job import FORMAT_VERSION
from wfst_asr.features.audio import read_audio
from wfst_asr.recognizer import AcousticRescore, Adapt, Consensus, Decode, Recognizer, Rescore, Step
from wfst_asr.recognizer.passes.given_lattices import AddMarks
from wfst_asr.recognizer.passes.groups import GroupDecode
from wfst_asr.recognizer.passes.incremental import IncrementalDecode
from wfst_asr.recognizer.system import System

RECIPE = f"""
[corpus]
train = "train"
dev = "dev"
[lexicon]
file = "{DEMO}/lexicon.txt"
[features]
front_end = {{ deltas = 1 }}
[mono]
type = "monophones"
iterations = 6
"""

EXPERIMENT = """corpus_folder = "corpus"

[corpus]
train = "."
dev = "."
allow_overlap = true
[lexicon]
missing = "whole-word"
[grammar]
jsgf = "#JSGF V1.0; grammar few; public <all> = (ray | held | the | cat | tonight)+;"
[lm]
order = 2
smoothing = "witten-bell"
[features]
front_end = { coefficients = 4, deltas = 0, shift_ms = 20 }
[mono]
type = "monophones"
states = 3
iterations = 4
[sat]
iterations = 1
[first]
type = "decode"
lattice_beam = 20
[adapt]
lattices = false
[second]
type = "decode"
adapted = true
lattice_beam = 20
[mpe]
type = "discriminative"
iterations = 1
select = false
lattice_beam = 10
[consensus]
"""


def run(*arguments):
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        if stop.code:
            raise


def make(out, work):
    write_recordings(work / "train", "train", 8, 12)
    write_recordings(work / "dev", "dev", 1, 6)
    (work / "recipe.toml").write_text(RECIPE)
    run("run", work / "recipe.toml", "--corpus", work, "--out", work / "exp", "--jobs", 1)
    out.mkdir(parents=True)
    shutil.copy(work / "exp/model", out / "model")
    dev, text, lexicon = read_corpus(work / "dev"), work / "text.txt", DEMO / "lexicon.txt"
    text.write_text("".join(" ".join(utterance.words) + "\n" for utterance in dev))
    system = ["--model", out / "model", "--dict", lexicon]
    run("lm", "train", text, "--order", 2, "--smoothing", "witten-bell", "-o", out / "lm.bin")
    run("grammar", "compile", text, "-o", out / "sentences.grammar")
    run("g2p", "train", lexicon, "--order", 3, "-o", out / "g2p")
    run("compile", *system, "--lm", out / "lm.bin", "-o", out / "recognizer")
    run("adapt", work / "dev", *system, "--blocks", "diagonal", "-o", out / "transforms")
    run("decode", out / "recognizer", work / "dev", "--lattices", out / "lattices.lats")
    with chdir(work):  # So that the stored path is a relative one.
        one = replace(dev[3], path=dev[3].path.relative_to(work))
        FeatureSet.extract([one], Model.load(out / "model").front_end, out / "features")


def make_passes(out):
    """From the files of `make`: a system with every kind of pass, and the other kinds of model."""
    recognizer = Recognizer.load(out / "recognizer")
    model, lexicon, lm = recognizer.model, recognizer.lexicon, recognizer.language
    passes = [
        IncrementalDecode(recognizer),
        Adapt(model, lexicon),
        GroupDecode(recognizer, (model,)),
        Decode(recognizer),
        Rescore(lm, recognizer.scales, 100.0),
        AcousticRescore(model, lexicon, recognizer.scales, recognizer.beams, 80.0),
        AddMarks(model, lexicon),
        Consensus(0.5),
    ]
    steps = (Step(str(n), work, (str(n - 1),) * bool(n)) for n, work in enumerate(passes))
    System(tuple(steps)).save(out / "system")
    GivenScores.like(model).save(out / "given-scores")
    (ctc := CtcModel.of_units(["<blk>", "|", "c", "a", "t"], 0.02)).save(out / "ctc-model")
    Recognizer.compile(ctc, None, lm).save(out / "ctc-recognizer")


def make_experiment(out):
    """A finished experiment with its recipe and corpus: two utterances, which it is also scored on."""
    (speaker := out / "corpus/dev01").mkdir(parents=True)
    for utterance in read_corpus(DEMO / "dev")[2:4]:
        samples, rate = read_audio(utterance.path, utterance.start, utterance.end)
        path = speaker / f"{utterance.name}.ogg"
        soundfile.write(path, samples, int(rate), "OPUS", compression_level=0.97)
        path.with_suffix(".txt").write_text(" ".join(utterance.words) + "\n")
    (out / "recipe.toml").write_text(EXPERIMENT)
    run("run", out / "recipe.toml", "--out", folder := out / "finished", "--jobs", 1)
    shutil.rmtree(folder / "cache")
    for name in (".lock", "report.html"):
        (folder / name).unlink(missing_ok=True)
    for path in [*folder.glob("stages/corpus-*/corpus"), *folder.glob("stages/features-*/index.safetensors")]:
        tree = storage.load(path, kind := storage.kind_of(path), FORMAT_VERSION, dict)
        for entry in (entry for part in ("train", "dev", "utterances") for entry in tree.get(part, [])):
            entry["path"] = f"/moved/{Path(entry['path']).name}"  # Not where this machine has them.
        storage.save(path, kind, FORMAT_VERSION, tree)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        make(Path(sys.argv[1]).absolute(), Path(folder))
    make_passes(Path(sys.argv[1]).absolute())
    make_experiment(Path(sys.argv[1]).absolute() / "experiment")
