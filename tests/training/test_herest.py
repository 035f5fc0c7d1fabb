"""One Baum-Welch pass over model-level labels, beside HERest's."""

import json
import re
from functools import reduce
from operator import add

import numpy as np
import pytest

from tests.acoustic.htk_reference import load
from wfst_asr.acoustic.gaussian.scoring import Scorer
from wfst_asr.acoustic.htk.importing import import_model
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.inputs import read_corpus
from wfst_asr.graph import Compiler
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.search import Trellis
from wfst_asr.statistics import accumulate
from wfst_asr.training import update


def one_pass(shared, name, labels, folder):
    """The model, its statistics, and each utterance's log likelihood per frame."""
    model = load(shared, name, "MMF.bin")
    features = FeatureSet.extract(
        read_corpus(shared / "htk/features/train50_mfcc_0"), model.front_end, folder
    )
    compiler, scorer, parts, averages = Compiler(model, Lexicon()), Scorer(model), [], {}
    text = (shared / f"htk/labels/train50.{labels}.mlf").read_text()
    for utterance, names in re.findall(r'"\*/(.*?)\.lab"\n(.*?)\n\.\n', text, re.DOTALL):
        scores = scorer.scores(features.load(utterance))
        occupancies, total = Trellis(
            compiler.label_graph(names.split()), model, scores, beam=np.inf
        ).forward_backward()
        parts.append(accumulate(model, scores, occupancies))
        averages[utterance] = total / scores.frame_count
    return model, reduce(add, parts), averages


@pytest.mark.parametrize(("name", "labels"), [("mono", "mono"), ("ml", "tri")])
def test_likelihoods(shared, tmp_path, name, labels):
    log = (shared / f"htk/results/herest/{name}.log").read_text()
    expected = {n: float(value) for n, value in re.findall(r"Data: (\S+)\.mfc.*\n.* = (\S+)", log)}
    assert len(expected) == 50
    assert one_pass(shared, name, labels, tmp_path)[2] == pytest.approx(expected, rel=1e-5)


def test_updated_monophones(shared, tmp_path):
    model, statistics, _ = one_pass(shared, "mono", "mono", tmp_path)
    ours = update(model, statistics, min_count=0, transition_floor=0)
    mmf = next((shared / "htk/results/herest/mono").glob("MMF*"))
    theirs = import_model(mmf, tied_list=shared / "htk/models/monolist")
    assert ours.hmm_names == theirs.hmm_names
    for mine, other in zip(
        ours.hmm_states[ours.hmm_states >= 0], theirs.hmm_states[theirs.hmm_states >= 0], strict=True
    ):
        (mean, variance), (expected_mean, expected_variance) = (
            (stream.means[stream.mean_of[g]], stream.variances[stream.variance_of[g]])
            for stream, state in ((ours.streams[0], mine), (theirs.streams[0], other))
            for g in [stream.gaussians[stream.offsets[state]]]
        )
        assert variance == pytest.approx(expected_variance, rel=1e-3)
        assert (np.abs(mean - expected_mean) < 1e-3 * np.maximum(np.abs(mean), np.sqrt(variance))).all()
    for name, mine, other in zip(ours.hmm_names, ours.hmm_transitions, theirs.hmm_transitions, strict=True):
        # The state of `sp` gets a ten-thousandth of a frame, from paths so unlikely that HERest drops some.
        rows = slice(1 if name == "sp" else None)
        assert ours.transitions[mine][rows] == pytest.approx(
            theirs.transitions[other][rows], rel=1e-3, abs=1e-5
        )


@pytest.mark.parametrize("labels", ["tri", "mono"])
def test_train_from_labels_has_herests_likelihood(cli, shared, tmp_path, labels):
    """Plain phones get the contexts that HLEd gave the triphone labels."""
    (model := load(shared, "ml", "MMF.bin")).save(tmp_path / "model")
    outcome = cli(
        *(
            "train",
            shared / "htk/features/train50_mfcc_0",
            "--model",
            tmp_path / "model",
            "--criterion",
            "ml",
        ),
        *("--labels", "--transcripts", shared / f"htk/labels/train50.{labels}.mlf"),
        *("-o", tmp_path / "new", "--json", "--jobs", 1),
    )
    log = (shared / "htk/results/herest/ml.log").read_text()
    utterances = re.findall(r"Data: (\S+)\.mfc.*\n.* = (\S+)", log)
    features = FeatureSet.extract(
        read_corpus(shared / "htk/features/train50_mfcc_0"), model.front_end, tmp_path / "f"
    )
    frames = [features.frame_count(name) for name, _ in utterances]
    expected = np.average([float(value) for _, value in utterances], weights=frames)
    assert json.loads(outcome.out)["criterion"] == pytest.approx([expected], rel=1e-5)
