"""Transcripts' graphs are compiled once for a tying, and keeping them changes no result."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.experiment.small import DEMO
from wfst_asr.acoustic import Model
from wfst_asr.base.parallel import workers
from wfst_asr.corpus import read_corpus
from wfst_asr.graph import Compiler
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.statistics import graphs, speech as passes
from wfst_asr.statistics.loading import load_speech

MODEL = Model.load(Path(__file__).parents[1] / "stored/v1/model")


@pytest.fixture
def speech(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "_FEWEST_FRAMES", 500)
    with workers(1):
        return load_speech(read_corpus(DEMO / "dev")[:8], MODEL, DEMO / "lexicon.txt", None, tmp_path)


def durations(speech):
    return {name: one.durations.tolist() for name, one in speech.align(MODEL).items()}


@pytest.mark.parametrize("jobs", [1, 2])
def test_later_passes_compile_nothing(speech, monkeypatch, jobs):
    with workers(jobs):
        first = durations(speech)
        monkeypatch.setattr(Compiler, "state_graph", None)
        assert len(first) == 8 and durations(replace(speech, transforms={})) == first
        assert np.isfinite(speech.subset(list(first)[:3]).baum_welch(MODEL).log_likelihood)


def test_graphs_past_the_limit_are_compiled_again(speech, monkeypatch):
    monkeypatch.setattr(graphs, "_MOST_ARCS", 1)
    with workers(1):
        assert durations(speech) == durations(speech)
    assert len(speech.graphs(MODEL).export(map(speech.words, speech.utterances))) == 1


def test_another_lexicon_or_more_words_get_new_graphs(speech):
    with workers(1):
        assert len(durations(speech.subset(speech.utterances[:1]))) == 1
        first = durations(speech)
        backwards = Lexicon(
            each._replace(phones=each.phones[::-1]) for each in speech.lexicon.pronunciations()
        )
        assert len(first) == 8 and durations(replace(speech, lexicon=backwards)) != first
