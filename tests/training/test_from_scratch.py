"""Training on feature files drawn from a known model, in which `a` sounds different after `b`."""

import itertools
import struct

import numpy as np
import pytest

from tests.graph.cases import DIMENSION, FRONT_END
from wfst_asr.acoustic.context import Silence
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.recognizer.recognizer import Recognizer
from wfst_asr.statistics import Speech
from wfst_asr.training import Schedule, Shapes, estimate_pronunciations, tie_states, train
from wfst_asr.training.flat_start import flat_start
from wfst_asr.training.lda import lda

SPELLINGS = [("AB", "ab"), ("CA", "ca"), ("BAC", "bac"), ("CB", "cb"), ("CB", "cab")]
LEXICON = Lexicon(Pronunciation(word, tuple(phones)) for word, phones in SPELLINGS)
LOOP = Grammar.from_jsgf("#JSGF V1.0; grammar g; public <all> = (AB | CA | BAC | CB)+;")
SOUNDS = dict(zip(["a", "b", "c", "ba"], 4 * np.eye(4, DIMENSION), strict=True)) | {"-": np.zeros(DIMENSION)}
SOUNDS["ba"] = SOUNDS["a"] + SOUNDS["ba"]


def write_utterance(folder, name, words, frames):
    header = struct.pack(">iihh", len(frames), 100_000, 4 * DIMENSION, 9)
    (folder / f"{name}.htk").write_bytes(header + frames.astype(">f4").tobytes())
    return Utterance(name, folder / f"{name}.htk", name[-1], tuple(words))


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """CB always has its first pronunciation, and a pause follows AB alone."""
    rng, folder, utterances = np.random.default_rng(0), tmp_path_factory.mktemp("speech"), []
    for number in range(80):
        words = rng.choice(list(LEXICON), rng.integers(2, 5)).tolist()
        phones = (
            "-" + "".join("".join(LEXICON[w][0].phones) + "-" * (w == "AB") for w in words).rstrip("-") + "-"
        )
        sounds = [SOUNDS.get(left + phone, SOUNDS[phone]) for left, phone in itertools.pairwise("-" + phones)]
        # The last dimension rises through each phone, so that two in a row can be told apart.
        frames = np.concatenate(
            [s + np.outer(np.linspace(-2, 2, 9), np.eye(DIMENSION)[-1]) * s.any() for s in sounds]
        )
        utterances.append(
            write_utterance(folder, f"u{number}", words, frames + rng.normal(0, 0.5, frames.shape))
        )
    return Speech(FeatureSet.extract(utterances, FRONT_END, folder / "features"), LEXICON)


@pytest.fixture(scope="module")
def monophones(speech):
    model = flat_start(speech.features, (*LEXICON.phones, "unheard"))
    return train(speech, model, Schedule(8, method="baum-welch"))


def wrong_sentences(speech, model):
    results = Recognizer.compile(model, LEXICON, LOOP).with_settings(lm_scale=3).decode(speech.features)
    return sum(
        result.transcript.words != each.words for result, each in zip(results, speech.utterances, strict=True)
    )


def test_baum_welch_never_loses_likelihood_and_finds_the_phones(speech, monophones):
    assert (np.diff(monophones.curve) > -1e-4).all()
    model = monophones.model
    for phone in "bc":
        middle = model.streams[0].means[model.hmm_states[model.hmm_named(phone), 1]]
        assert middle == pytest.approx(SOUNDS[phone], abs=0.7)
    assert wrong_sentences(speech, model) <= 2


@pytest.mark.parametrize("method", ["viterbi", "baum-welch"])
def test_skips_a_short_pause_and_mixtures_train_too(speech, method):
    silence, shapes = Silence("sil", "sp"), Shapes(skips=True, silence_loops=True, states_of={"b": 4})
    model = flat_start(speech.features, LEXICON.phones, silence=silence, shapes=shapes)
    model = train(speech, model, Schedule(4, method="baum-welch")).model
    trained = train(speech, model, Schedule(5, gaussians=24, method=method, realign=2))
    assert trained.model.gaussian_count == 24 and trained.curve[-1] > trained.curve[0]
    assert trained.model.tying == model.tying and wrong_sentences(speech, trained.model) <= 4


@pytest.mark.parametrize("kind", ["cross-word", "word-internal"])
def test_trees_split_on_the_context_that_matters(speech, monophones, kind):
    model, alignments = monophones.model, speech.align(monophones.model)
    options = {"kind": kind, "min_count": 20, "word_position": False}
    tied = tie_states(speech, model, alignments, states=model.state_count + 3, **options)
    assert tied.state_count == model.state_count + 3 and (tied.context.table >= 0).all()
    after_b, after_c = (tied.hmm_states[tied.hmm_named(name), 1] for name in ("b-a+c", "c-a"))
    assert tied.streams[0].means[after_b, 3] > 3 > 2 > tied.streams[0].means[after_c, 3]
    trained = train(speech, tied, Schedule(2), alignments=alignments)
    assert trained.curve[-1] > monophones.curve[-1] and wrong_sentences(speech, trained.model) <= 2


def test_lda_whitens_the_states_and_orders_its_dimensions(speech, monophones):
    alignments = speech.align(monophones.model)
    model = lda(speech, monophones.model, alignments, FRONT_END.replace(splice=1), 4)
    frames = np.concatenate(
        [model.project(speech.features.load(name, model.front_end)) for name in alignments]
    )
    states = np.concatenate([alignment.occupancies(model).states for alignment in alignments.values()])
    spoken = ~model.silence_states()[states]
    means = model.streams[0].means[states[spoken]]
    assert np.cov((frames[spoken] - means).T, bias=True) == pytest.approx(np.eye(4), abs=0.01)
    assert (np.diff(means.var(axis=0)) < 0).all()


def test_pronunciation_and_pause_probabilities_follow_the_data(speech, monophones):
    lexicon = estimate_pronunciations(LEXICON, speech.align(monophones.model))
    assert [entry.probability for entry in lexicon["CB"]] == pytest.approx([1, 0], abs=0.1)
    assert lexicon["AB"][0].pause_probability > 0.9 > 0.6 > lexicon["CA"][0].pause_probability


def test_unknown_words_go_to_the_garbage_model_and_short_audio_is_named(speech, monophones, caplog):
    transcripts = {"u0": ("AB", "UNHEARD"), "u1": ("BAC",) * 50}
    odd = Speech(speech.features.subset(transcripts), LEXICON, transcripts=transcripts)
    (alignment,) = odd.align(monophones.model).values()
    assert [
        p.label for w in alignment.segments(monophones.model) if w.label == "UNHEARD" for p in w.parts
    ] == ["spn"]
    assert "u1: the transcript needs at least" in caplog.text
    with pytest.raises(WfstAsrError, match="no utterance"):
        odd.subset(["u1"]).baum_welch(monophones.model)


@pytest.mark.filterwarnings("error")
def test_digital_silence_trains_and_decodes_without_nan(tmp_path):
    utterances = [write_utterance(tmp_path, f"u{n}", ["AB"], np.zeros((40, DIMENSION))) for n in range(10)]
    speech = Speech(FeatureSet.extract(utterances, FRONT_END, tmp_path / "features"), LEXICON)
    model = train(speech, flat_start(speech.features, LEXICON.phones), Schedule(3, 30, "baum-welch")).model
    alignments = speech.align(model)
    model = lda(speech, model, alignments, FRONT_END.replace(splice=1), 3)
    trained = train(speech, tie_states(speech, model, alignments, states=30, min_count=5), Schedule(3, 40))
    results = Recognizer.compile(trained.model, LEXICON, LOOP).decode(speech.features)
    assert np.isfinite([*trained.curve, *(result.transcript.score for result in results)]).all()
