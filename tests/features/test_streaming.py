import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from tests.features.signals import babble
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features import FeatureStream, FrontEnd


@settings(max_examples=40)
@given(
    cuts=st.lists(st.integers(0, 9000), max_size=20),
    length=st.sampled_from([0, 300, 900, 9000]),
    rate=st.sampled_from([8000, 16000, 44100]),
    deltas=st.integers(0, 3),
    splice=st.integers(0, 3),
)
def test_pieces_give_the_frames_of_the_whole(cuts, length, rate, deltas, splice):
    front_end, samples = FrontEnd(deltas=deltas, splice=splice), babble()[:length]
    samples[3000:6000] = 0
    moments = front_end.moments(front_end.statics(babble(seed=1), 16000))
    stream = FeatureStream(front_end, rate, moments, warp=0.9)
    frames = np.concatenate([*map(stream.feed, np.split(samples, sorted(cuts))), stream.flush()])
    np.testing.assert_allclose(
        frames, front_end.finish(front_end.statics(samples, rate, 0.9), moments), atol=1e-2
    )


def test_without_moments_normalisation_settles_on_the_recordings():
    front_end, samples = FrontEnd(), babble(10)
    stream = FeatureStream(front_end, 16000)
    pieces = [*map(stream.feed, np.split(samples, 20)), stream.flush()]
    whole = front_end.finish(front_end.statics(samples, 16000))
    assert [len(piece) > 0 for piece in pieces[:6]] == [False] * 4 + [True] * 2
    assert sum(map(len, pieces)) == len(whole)
    np.testing.assert_allclose(pieces[-1], whole[-6:], atol=1e-2)
    with pytest.raises(WfstAsrError, match="ended"):
        stream.feed(samples)


def test_memory_does_not_grow():
    stream, piece = FeatureStream(FrontEnd(), 16000), babble()
    for _ in range(5):
        stream.feed(piece)
    tracemalloc.start()
    for _ in range(200):
        stream.feed(piece)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 200_000


def test_normalised_energy_is_refused():
    with pytest.raises(WfstAsrError, match="ENORMALISE"):
        FeatureStream(FrontEnd(energy=True), 16000)
