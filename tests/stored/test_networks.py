"""Stored networks and bundles. The network is the one that tests/experiment/test_network_stage.py trains."""

from pathlib import Path

import numpy as np
import pytest

from tests.experiment.small import write_recordings
from wfst_asr.acoustic import load_model
from wfst_asr.corpus import read_corpus, score
from wfst_asr.recognizer import Bundle, Transcriber

HERE = Path(__file__).parent


def test_a_network_gives_the_scores_that_it_gave():
    features = np.sin(np.arange(40 * 16)).reshape(40, 16)
    assert load_model(HERE / "v2/network").scores(features).matrix().mean() == pytest.approx(
        -69.5688, rel=1e-4
    )


@pytest.mark.parametrize("path", ["v1-bundle", "v2/bundle"])
def test_a_bundle_transcribes(path, tmp_path):
    write_recordings(tmp_path, "dev", 1, 4)
    bundle, utterances = Bundle(HERE / path), read_corpus(tmp_path)
    results = Transcriber(bundle=bundle, cache=tmp_path / "cache").transcribe(utterances, adapt=False)
    heard = {result.transcript.name: result.transcript.words for result in results}
    assert score({each.name: each.words for each in utterances}, heard).wer < 20
    assert bundle.gaussian_model.gaussian_count > 0 and bundle.g2p.pronounce(["cat"])
