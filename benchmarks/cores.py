"""The gain from a second core on LibriSpeech, in elapsed time.

    python benchmarks/cores.py EXPERIMENT

EXPERIMENT is the folder of a `librispeech` run that has reached its `lda` stage. Training takes one of
the training set's three copies, and decoding half of the development set.
"""

import json
import sys
import tempfile
from pathlib import Path

from commands import print_cores, wall_times
from versus_kaldi import DEV, LMS

from wfst_asr.corpus import FeatureSet, read_corpus
from wfst_asr.experiment.job import TrainedSystem
from wfst_asr.language import read_lm
from wfst_asr.recognizer import Recognizer
from wfst_asr.statistics import Speech

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    experiment = Path(sys.argv[1])
    stages = json.loads((experiment / "results.json").read_text())["stages"]
    folders = {stage["name"]: experiment / stage["folder"] for stage in stages}
    system, features = TrainedSystem.load(folders["lda"]), FeatureSet.open(folders["features"])
    training = Speech(features.subset(features.utterances[1::3]), system.lexicon)
    recognizer = Recognizer.compile(system.model, system.lexicon, read_lm(LMS / "trigram.arpa.gz"))
    with tempfile.TemporaryDirectory() as scratch:
        test = Speech(FeatureSet.extract(read_corpus(DEV)[::2], system.model.front_end, scratch))
        print_cores(wall_times(training, system.model, recognizer, test))
