"""Times the language-model and G2P jobs, and checks their results. Prints one JSON line a job.

    python benchmarks/lm.py LIBRISPEECH [--only train read ...] [--work DIR]

LIBRISPEECH holds `lm/text.txt.xz`, `lm/vocab.txt`, `lm/lexicon.txt` and `dev-clean-1h`. Each job
runs in a process of its own, after a tiny run that loads its kernels. Later jobs use the files
that `train` leaves in the work folder. The exit status is 1 if a result misses its target.
"""

import argparse
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wfst_asr import language
from wfst_asr.base import files

KENLM_PERPLEXITY = 264.8


@contextmanager
def timed(figures):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    figures["cpu_seconds"] = round(time.process_time() - cpu, 2)
    figures["seconds"] = round(time.perf_counter() - wall, 2)
    figures["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def development_text(corpus):
    paths = sorted((corpus / "dev-clean-1h").rglob("*.trans.txt"))
    return [line.split()[1:] for path in paths for _, line in files.read_lines(path)]


def measure(model, corpus, figures):
    figures["ngrams"] = sum(model.sizes)
    figures["perplexity"] = round(language.perplexity(model, development_text(corpus)).perplexity, 2)
    figures["worst_sum_error"] = float(np.abs(language.history_sums(model) - 1).max())
    return figures["worst_sum_error"] < 1e-4


def matches_kenlm(model, corpus, figures):
    return measure(model, corpus, figures) and abs(figures["perplexity"] / KENLM_PERPLEXITY - 1) < 0.01


def train(corpus, work, figures):
    """Estimate the 4-gram and write it as ARPA."""
    files.write_bytes(work / "text.txt", files.read_bytes(corpus / "lm/text.txt.xz"))
    with timed(figures):
        model = language.train_lm(work / "text.txt", order=4, vocabulary=corpus / "lm/vocab.txt")
        language.write_lm(model, work / "4gram.arpa")
    model.save(work / "4gram.bin")
    return (
        matches_kenlm(model, corpus, figures) and figures["cpu_seconds"] <= 20 and figures["peak_mb"] <= 2000
    )


def read(corpus, work, figures):
    """Read the 4-gram's ARPA file."""
    with timed(figures):
        model = language.read_lm(work / "4gram.arpa")
    return matches_kenlm(model, corpus, figures) and figures["cpu_seconds"] <= 8


def query(corpus, work, figures):
    """Open the binary 4-gram and score a million words of development text, shuffled in runs of four."""
    words = [word for sentence in development_text(corpus) for word in sentence]
    starts = np.random.default_rng(0).integers(len(words) - 4, size=(250_000, 1))
    with timed(figures):
        model = language.read_lm(work / "4gram.bin")
        scores = model.text_scores(model.word_ids(words)[starts + np.arange(4)].ravel())
    return np.isfinite(scores).all()


def prune(corpus, work, figures):
    """Prune the 4-gram to the size of the trigram that has count cut-offs."""
    model = language.read_lm(work / "4gram.bin")
    with timed(figures):
        model = language.prune_lm(model, size=1_186_771)
    return measure(model, corpus, figures)


def mix(corpus, work, figures):
    """Mix the trigram with one of half the development text, with weights tuned on the other half."""
    text = development_text(corpus)
    models = [language.read_lm(corpus / "lm/trigram.arpa.gz"), language.train_lm(text[: len(text) // 2])]
    with timed(figures):
        model = language.mix_lms(models, language.tune_weights(models, text[len(text) // 2 :]))
    normalised = measure(model, corpus, figures)
    del figures["perplexity"]  # The model has seen that text.
    return normalised


def g2p(corpus, work, figures):
    """Train on 90% of the lexicon's words, and pronounce the others."""
    lexicon = language.read_dictionary(corpus / "lm/lexicon.txt")
    words = sorted(lexicon)
    random.Random(0).shuffle(words)
    held_out, training = words[: len(words) // 10], lexicon.subset(words[len(words) // 10 :])
    with timed(figures):
        model = language.G2p.train(training)
    model.save(work / "g2p.bin")
    guessed = model.pronounce(held_out)
    right = sum(guessed[word][0].phones in [entry.phones for entry in lexicon[word]] for word in guessed)
    figures.update(right=right, words=len(held_out), bytes=(work / "g2p.bin").stat().st_size)
    return right >= 0.68 * len(held_out)


def pronounce(corpus, work, figures):
    """Pronounce every word of the text with the model from `g2p`."""
    words = sorted({word for _, line in files.read_lines(work / "text.txt") for word in line.split()})
    with timed(figures):
        lexicon = language.G2p.load(work / "g2p.bin").pronounce(words)
    figures.update(words=len(words), pronounced=len(lexicon))
    return len(lexicon) > 0.999 * len(words)


JOBS = {job.__name__: job for job in (train, read, query, prune, mix, g2p, pronounce)}


def run(name, corpus, work):
    language.write_lm(language.train_lm(["a b"]), work / "tiny.arpa")
    language.perplexity(language.read_lm(work / "tiny.arpa"), ["a b"])
    language.G2p.train(language.letter_lexicon(["ab"])).pronounce(["ba"])
    figures = {"job": f"lm {name}"}
    figures["ok"] = bool(JOBS[name](corpus, work, figures))
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--work", type=Path, help="keeps the models (1.3 GB); default: a temporary folder")
    options = parser.parse_args()
    all_ok = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                figures = pool.submit(run, name, options.corpus, options.work or Path(scratch)).result()
            print(json.dumps(figures), flush=True)
            all_ok &= figures["ok"]
    sys.exit(not all_ok)


if __name__ == "__main__":
    main()
