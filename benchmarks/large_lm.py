"""The unpruned 4-gram in the first pass, beside the trigram's pass and the rescoring of its lattices.

    python benchmarks/large_lm.py EXPERIMENT --every 6

EXPERIMENT is the folder of a `librispeech` run that has reached its `si-big-lm` stage. Every row has the `si`
pass's model, scales and beams, and starts from the development set's features, on one core.
"""

import argparse
import resource
import time
from pathlib import Path

from wfst_asr.base.parallel import workers
from wfst_asr.corpus import FeatureSet, score
from wfst_asr.experiment.evaluation import load_pass
from wfst_asr.experiment.job import TrainedSystem
from wfst_asr.language import read_lm
from wfst_asr.recognizer import Recognizer


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


def report(name, features, words, seconds):
    result = score({each.name: each.words for each in features.utterances}, words)
    print(f"| {name} | {result.errors} in {result.words} | {seconds:.1f} |", flush=True)


def decode(name, recognizer, features, lattices):
    """Report a pass's errors and time, after one utterance has loaded the kernels."""
    list(recognizer.decode(features.subset(features.utterances[:1]), lattices=lattices))
    results, seconds = timed(lambda: list(recognizer.decode(features, lattices=lattices)))
    words = {each.transcript.name: each.transcript.words for each in results}
    report(name + ", with lattices" * lattices, features, words, seconds)
    return results


def main(experiment, every):
    def stage(name):
        return max(experiment.glob(f"stages/{name}-{'?' * 16}"), key=lambda folder: folder.stat().st_mtime)

    features = FeatureSet.open(next(experiment.glob("cache/corpus-*-dev/*")))
    features = features.subset(features.utterances[::every])
    trigram, lm = load_pass(stage("si"))[0].recognizer, read_lm(stage("big-lm") / "lm")
    lexicon, settings = TrainedSystem.load(stage("lda")).lexicon, (trigram.scales, trigram.beams)
    large, seconds = timed(
        lambda: Recognizer.compile(trigram.model, lexicon, lm, scales=settings[0], beams=settings[1])
    )
    print(f"Compiling took {seconds:.1f} CPU-s.\n\n| Pass | Errors | CPU-s |\n|---|---|---|", flush=True)
    decode("Trigram", trigram, features, False)
    results = decode("Trigram", trigram, features, True)
    best, seconds = timed(lambda: [each.lattice.rescore(lm, beam=150).best() for each in results])
    report("Its lattices, rescored", features, {each.name: each.words for each in best}, seconds)
    decode("4-gram over the trigram's graph", trigram.with_lm(lm), features, False)
    decode("4-gram over its own bigrams", large, features, False)
    decode("4-gram over its own bigrams", large, features, True)
    print(f"\nAll of this took at most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", type=Path)
    parser.add_argument("--every", type=int, default=1, help="Decode only every so many utterances.")
    with workers(1):
        main(**vars(parser.parse_args()))
