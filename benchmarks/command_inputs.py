"""The inputs that commands.py times its jobs on, made from the shared corpora and the demo's text."""

import lzma
import os
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

from wfst_asr.acoustic import export_model, import_model
from wfst_asr.base.files import write_text
from wfst_asr.base.resources import resource
from wfst_asr.base.units import Scales
from wfst_asr.corpus import read_corpus
from wfst_asr.features import read_audio
from wfst_asr.language import G2p, read_dictionary, read_lm, train_lm, write_dictionary, write_lm
from wfst_asr.recognizer import Bundle, Recognizer
from wfst_asr.training.mixtures import split_components

SHARED = Path(os.environ.get("WFST_ASR_TEST_DATA", Path(__file__).parents[2] / "shared"))
HTK, BOOKS = SHARED / "htk", SHARED / "corpora/librispeech/lm"

RECIPE = """
[corpus]
train = "speech"
dev = "dev"

[lexicon]
file = "an4.dict"

[features]

[mono]
type = "monophones"
gaussians = 200
iterations = 4
"""


def make(work, scale):
    """Fill `work/small` and `work/large` with files of the same names, and `work/cores` with more speech."""

    def count(usual, least):
        return max(round(usual * scale), least)

    configs = [HTK / "config/hcopy.mfcc_0_d_a_z.cfg", HTK / "config/hdecode.cfg"]
    model = import_model([HTK / "models/ml/MMF.bin"], tied_list=HTK / "models/tiedlist.gz", configs=configs)
    an4, english = read_dictionary(HTK / "dict/hdecode.dict"), read_dictionary(BOOKS / "lexicon.txt")
    recognizer = Recognizer.compile(model, an4, read_lm(HTK / "lm/weak.arpa"), scales=Scales(15.0, -30.0))
    speech, words = read_corpus(SHARED / "corpora/an4", subset="train"), list(english)
    g2p = G2p.train(english.subset(spread(words, count(3000, 500))))
    with lzma.open(BOOKS / "text.txt.xz", "rt") as stream:
        known = (line for line in stream if all(word in english for word in line.split()))
        lines = list(islice(known, 20 * count(3000, 30)))
    phrases = sorted(set((resource("data") / "demo/lm.txt").read_text().splitlines()))
    for name in ("small", "large", "cores"):
        model.save(work / name / "model")
        recognizer.save(work / name / "recognizer")
        write_dictionary(an4, work / name / "an4.dict")
    write_corpus(work / "cores/speech", spread(speech, count(len(speech), 10)), 1)
    for name, times in {"small": 1, "large": 10}.items():
        folder = work / name
        write_corpus(folder / "speech", speech[: count(20, 3)], times)
        samples = np.concatenate([read_audio(each.path)[0] for each in speech[: count(20, 3)]])
        soundfile.write(folder / "long.wav", np.tile(samples, times), 16000)
        write_corpus(folder / "dev", speech[-2:], 1)
        write_text(folder / "recipe.toml", RECIPE)
        write_texts(folder, lines, times * count(3000, 30))
        sentences = lines[: times * count(100, 3)]
        write_text(folder / "few.txt", "".join(sentences))
        write_lm(train_lm([folder / "few.txt"], order=3, smoothing="witten-bell"), folder / "few.arpa")
        write_dictionary(english.subset({*"".join(sentences).split()}), folder / "few.dict")
        write_dictionary(english.subset(spread(words, times * count(800, 20))), folder / "g2p.dict")
        write_text(folder / "words", "\n".join(spread(words[1:], times * count(100, 3))))
        g2p.save(folder / "g2p")
        rule = " | ".join(phrases[:1] + spread(phrases[1:], times * count(100, 3)))
        write_text(folder / "phrases.jsgf", f"#JSGF V1.0;\ngrammar phrases;\npublic <phrase> = {rule};\n")
        write_text(folder / "phrase", phrases[0])
        write_text(folder / "commands.jsgf", spoken_grammar(speech[: count(20, 3)]))
        write_lm(read_lm(HTK / "lm/trigram.arpa.gz"), folder / "an4.arpa")
        sized = with_gaussians(model, times * count(2048, 1))
        sized.save(folder / "sized.model")
        export_model(sized, folder / "htk")
        Bundle.english().gaussian_model.save(folder / "english.model")
        command(folder, "decode recognizer speech --lattices lattices -o best.mlf")
        command(folder, "run recipe.toml --corpus . --out experiment")


def command(folder, arguments):
    subprocess.run(
        [sys.executable, "-m", "wfst_asr", *arguments.split()], cwd=folder, check=True, stdout=sys.stderr
    )


def spread(items, count):
    """This many items at even steps."""
    return [items[index * len(items) // count] for index in range(min(count, len(items)))]


def write_corpus(folder, utterances, copies):
    """A Kaldi data folder with renamed copies of the utterances, each copy with speakers of its own."""
    rows = [(f"{copy}-", each) for copy in range(copies) for each in utterances]
    write_text(folder / "wav.scp", "".join(f"{tag}{u.name} {u.path.resolve()}\n" for tag, u in rows))
    write_text(folder / "text", "".join(f"{tag}{u.name} {' '.join(u.words)}\n" for tag, u in rows))
    write_text(folder / "utt2spk", "".join(f"{tag}{u.name} {tag}{u.speaker}\n" for tag, u in rows))


def write_texts(folder, lines, count):
    """Two texts with their trigrams, and a reference with a hypothesis that lacks every seventh word."""
    for name, part in {"first": lines[:count], "second": lines[count : 2 * count]}.items():
        write_text(folder / f"{name}.txt", "".join(part))
        write_lm(train_lm([folder / f"{name}.txt"], order=3), folder / f"{name}.arpa")
    rows = [line.split() for line in lines[: count // 5]]
    flawed = [[word for place, word in enumerate(row) if place % 7] for row in rows]
    for name, part in {"reference": rows, "hypothesis": flawed}.items():
        write_text(folder / f"{name}.trn", "".join(f"{' '.join(row)} (u{n})\n" for n, row in enumerate(part)))


def spoken_grammar(utterances):
    words = sorted({word for utterance in utterances for word in utterance.words})
    return f"#JSGF V1.0;\ngrammar spoken;\npublic <words> = ({' | '.join(words)})+;\n"


def with_gaussians(model, wanted):
    (stream,) = model.streams
    while (lacking := wanted - stream.gaussian_count) > 0:
        stream = split_components(stream, np.arange(min(lacking, stream.gaussian_count)))
    return replace(model, streams=(stream,))


if __name__ == "__main__":
    make(Path(sys.argv[1]), float(sys.argv[2]))
