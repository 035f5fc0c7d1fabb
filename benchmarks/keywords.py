"""Keyword search in lattices beside searching their best paths: accuracy for 200 terms, and a query's time.

python benchmarks/keywords.py LATTICES CORPUS [--threshold P ...]

LATTICES are those of a LibriSpeech set under the shared trigram. The terms are drawn from its transcripts:
100 words of the trigram's vocabulary, 50 phrases of such words, and 50 words outside it. The transcripts have
no times, so a hit is right if its utterance has an occurrence of the term that no other hit has claimed.
Term-weighted value is NIST's: 1 - mean(P(miss) + 999.9 P(false alarm)), with a trial each second.
"""

import argparse
import os
import random
import time
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np

from wfst_asr.base.parallel import workers
from wfst_asr.corpus import read_words
from wfst_asr.language import read_dictionary
from wfst_asr.lattice import KeywordIndex, read_all
from wfst_asr.lattice.defaults import HIT_THRESHOLD
from wfst_asr.recognizer.english.bundle import Bundle
from wfst_asr.recognizer.vocabulary import pronounce

LMS = (
    Path(os.environ.get("WFST_ASR_TEST_DATA", Path(__file__).parents[2] / "shared"))
    / "corpora/librispeech/lm"
)
BETA, LEAST_LETTERS = 999.9, 5


def occurrences(references):
    """For each sequence of up to three words, how often each utterance has it."""
    counts = defaultdict(Counter)
    for name, words in references.items():
        for length in (1, 2, 3):
            for first in range(len(words) - length + 1):
                counts[" ".join(words[first : first + length])][name] += 1
    return counts


def draw_terms(truth, vocabulary):
    """Each term has a word of at least five letters."""
    kinds = {"words": [], "phrases": [], "unknown words": []}
    for term in sorted(truth):
        words = term.split()
        if max(map(len, words)) >= LEAST_LETTERS:
            if vocabulary.issuperset(words):
                kinds["words" if len(words) == 1 else "phrases"].append(term)
            elif len(words) == 1:
                kinds["unknown words"].append(term)
    rng = random.Random(0)
    return {kind: rng.sample(terms, 100 if kind == "words" else 50) for kind, terms in kinds.items()}


def accuracy(hits, truth, terms, threshold, seconds):
    rows = []
    for term in terms:
        found = Counter(hit.utterance for hit in hits[term] if hit.posterior >= threshold)
        rows.append(((found & truth[term]).total(), found.total(), truth[term].total()))
    right, given, due = np.array(rows).T
    value = np.mean(right / due - BETA * (given - right) / (seconds - due))
    precision = f"{right.sum() / max(given.sum(), 1):.3f} ({right.sum()}/{given.sum()})"
    return f"precision {precision}, recall {right.sum() / due.sum():.3f} of {due.sum()}, TWV {value:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("lattices")
    parser.add_argument("corpus")
    parser.add_argument("--threshold", type=float, nargs="+", default=[HIT_THRESHOLD])
    args = parser.parse_args()
    lattices, truth = list(read_all(args.lattices)), occurrences(read_words(args.corpus))
    seconds, vocabulary = sum(each.seconds for each in lattices), set((LMS / "vocab.txt").read_text().split())
    kinds = draw_terms(truth, vocabulary)
    terms = [term for group in kinds.values() for term in group]
    # Words outside the vocabulary get guessed pronunciations, as a user's would.
    lexicon = read_dictionary(LMS / "lexicon.txt").subset(vocabulary)
    by_sound = pronounce([*lexicon, *kinds["unknown words"]], lexicon, Bundle.english().g2p.pronounce).subset
    best = KeywordIndex.build(lattice.prune(0) for lattice in lattices)
    began = time.process_time()
    index = KeywordIndex.build(lattices)
    print(f"{index} of {seconds:.0f} s, built in {time.process_time() - began:.1f} CPU-s")
    systems = {
        "best path": (best, None),
        "best path, by sound too": (best, by_sound),
        "lattices": (index, by_sound),
    }
    for name, (searched, sounds) in systems.items():
        hits = {term: searched.search(term, threshold=0, pronounce=sounds) for term in terms}
        for threshold in args.threshold if sounds else [0.5]:
            print(f"{name}, threshold {threshold}")
            for kind, group in (kinds | {"all": terms}).items():
                print(f"  {kind:14}", accuracy(hits, truth, group, threshold, seconds))
    for kind, group in (kinds | {"commonest": ["THE", "AND", "OF THE", "IN THE"]}).items():
        queries = [partial(index.search, term, pronounce=by_sound) for term in group]
        times = [1000 * timeit(query, timer=time.process_time, number=3) / 3 for query in queries]
        print(f"a query for {kind}: median {np.median(times):.2f} ms, most {max(times):.2f} ms")


if __name__ == "__main__":
    with workers(1):
        main()
