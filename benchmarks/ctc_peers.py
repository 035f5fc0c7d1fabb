"""pyctcdecode and flashlight on stored outputs, for `ctc.py`. It prints a line of JSON for each run."""

import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def run(name, decode, matrices):
    decode(next(iter(matrices.values())))
    began = time.process_time()
    words = {key: decode(matrix) for key, matrix in matrices.items()}
    print(json.dumps([name, words, time.process_time() - began]), flush=True)


def pyctcdecode(units, blank, arpa, vocabulary, matrices):
    from pyctcdecode import build_ctcdecoder

    labels = [
        "" if number == blank else unit if unit[0] == "<" else unit.upper()
        for number, unit in enumerate(units)
    ]
    decoder = build_ctcdecoder(labels, str(arpa), vocabulary)
    for alpha, beta, unknown in ((0.5, 1.5, -10.0), (0.3, 0.5, -3.0)):
        decoder.reset_params(alpha=alpha, beta=beta, unk_score_offset=unknown)
        run(
            f"pyctcdecode ({alpha}, {beta}, {unknown:g})",
            lambda matrix: decoder.decode(matrix).split(),
            matrices,
        )


def flashlight(units, blank, arpa, vocabulary, matrices):
    """Its lexicon decoder, whose vocabulary is closed."""
    from flashlight.lib.text import decoder as fl
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    numbers, words = {unit: number for number, unit in enumerate(units)}, [*vocabulary, "<unk>"]
    lm, trie = KenLM(str(arpa), Dictionary(words)), fl.Trie(len(units), numbers["|"])
    for number, word in enumerate(vocabulary):
        if set(word) <= numbers.keys():
            trie.insert(
                [numbers[letter] for letter in word + "|"], number, lm.score(lm.start(False), number)[1]
            )
    trie.smear(fl.SmearingMode.MAX)
    options = fl.LexiconDecoderOptions(50, len(units), 25, 1.5, 1, -np.inf, 0, False, fl.CriterionType.CTC)
    decoder = fl.LexiconDecoder(options, trie, lm, numbers["|"], blank, len(vocabulary), [], False)

    def decode(matrix):
        return [
            words[number]
            for number in decoder.decode(matrix.ctypes.data, *matrix.shape)[0].words
            if number >= 0
        ]

    run("flashlight", decode, matrices)


def main(work, lm):
    index = json.loads((work / "index.json").read_text())
    matrices = {name: np.load(work / f"{name}.npy") for name in index["references"]}
    text = (gzip.decompress(lm.read_bytes()) if lm.suffix == ".gz" else lm.read_bytes()).decode()
    unigrams = text.partition("\\1-grams:")[2].partition("\\")[0].strip().splitlines()
    vocabulary = [word for word in (line.split()[1] for line in unigrams) if word[0] != "<"]
    with tempfile.TemporaryDirectory() as folder:
        (arpa := Path(folder, "lm.arpa")).write_text(text)
        for peer in (pyctcdecode, flashlight) if "|" in index["units"] else (pyctcdecode,):
            peer(index["units"], index["blank"], arpa, vocabulary, matrices)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
