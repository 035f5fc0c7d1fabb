"""Training an n-gram model on text, and measuring it."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.text.token_table import LINE_END
from wfst_asr.corpus.normalize import Case
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START, UNKNOWN
from wfst_asr.language.lexicon.word_lists import read_vocabulary
from wfst_asr.language.ngram.counts import count_ngrams
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.language.ngram.smoothing import smooth
from wfst_asr.language.ngram.text import Text, TextSource, read_sentences
from wfst_asr.language.options import LmOptions, SmoothingMethod
from wfst_asr.language.written.verbalizer import Verbalizer

log = logging.getLogger(__name__)

_SPECIAL_WORDS = (UNKNOWN, SENTENCE_START, SENTENCE_END)
_UNKNOWN, _START, _END = range(len(_SPECIAL_WORDS))


def train_lm(
    text: TextSource,
    *,
    order: int = LmOptions.order,
    smoothing: SmoothingMethod = LmOptions.smoothing,
    cutoffs: Sequence[int] = (),
    vocabulary: StrPath | Iterable[str] | None = None,
    vocabulary_size: int | None = None,
    model_unknown: bool = False,
    case: Case | None = None,
    verbalizer: Verbalizer | bool | None = None,
) -> NgramModel:
    """Estimate an n-gram model from files or sentences.

    Args:
        cutoffs: For unigrams, bigrams and so on: n-grams seen this often or less are left out. The
            last number serves for all higher orders.
        vocabulary: The model's words, or a file that has one at the start of each line. Words that
            the text lacks get a small probability. Default: the text's words.
        vocabulary_size: Keep only this many words, the most frequent.
        model_unknown: Count other words as `<unk>`. By default their n-grams are left out, and
            `<unk>` is as likely as a word that the text lacks.
        case: The letter case to normalise to. Default: as in the vocabulary, or else as in the text.
        verbalizer: What spells out tokens such as `1839` and `Dr.` that the vocabulary lacks. True is the
            English one, and False keeps them as they are. Default: English if the vocabulary or the text is.
    """
    LmOptions(order, smoothing)  # This checks them.
    if len(cutoffs) > order or min(cutoffs, default=0) < 0:
        raise WfstAsrError(f"give at most {order} cut-offs, one for each order, and none below 0")
    if vocabulary_size is not None and vocabulary_size < 1:
        raise WfstAsrError("the vocabulary size must be at least 1")
    listed = None if vocabulary is None else read_vocabulary(vocabulary)
    if listed and (spaced := [word for word in listed if " " in word]):
        log.warning("%d words with spaces, such as %r, are left out of the LM", len(spaced), spaced[0])
        listed = [word for word in listed if " " not in word]
    sentences = read_sentences(text, case=case, known=dict.fromkeys(listed or ()), verbalizer=verbalizer)
    words = _choose_words(sentences, listed, vocabulary_size, cutoffs[0] if cutoffs else 0)
    return estimate(
        sentences, words, order=order, smoothing=smoothing, cutoffs=cutoffs, model_unknown=model_unknown
    )


def estimate(
    text: Text,
    vocabulary: Sequence[str],
    *,
    order: int,
    smoothing: SmoothingMethod = LmOptions.smoothing,
    cutoffs: Sequence[int] = (),
    model_unknown: bool = False,
) -> NgramModel:
    """`train_lm` for text that is already indices. The model has the special words, then `vocabulary`."""
    words = [*_SPECIAL_WORDS, *vocabulary]
    ids = {word: index for index, word in enumerate(words)}
    indices = [
        ids.get(word, _UNKNOWN) if model_unknown else ids.setdefault(word, len(ids)) for word in text.words
    ]
    starts = np.append(0, np.flatnonzero(text.ids == LINE_END)[:-1] + 1)
    bounded = np.insert(np.array([*indices, _END], np.int32)[text.ids], starts, _START)
    orders = count_ngrams(bounded, len(ids), _END, order)
    del bounded
    limits = [*cutoffs, *[cutoffs[-1] if cutoffs else 0] * order]
    return smooth(orders, words, _START, limits, smoothing)


def _choose_words(text: Text, listed: list[str] | None, size: int | None, cutoff: int) -> list[str]:
    frequencies = np.bincount(text.ids + 1, minlength=len(text.words) + 1)[1:].tolist()
    count = dict(zip(text.words, frequencies, strict=True))
    words = [word for word in (text.words if listed is None else listed) if word not in _SPECIAL_WORDS]
    if cutoff:
        words = [word for word in words if count.get(word, 0) > cutoff]
    words = sorted(words, key=lambda word: (-count.get(word, 0), word))[:size]
    covered, total = sum(count.get(word, 0) for word in words), sum(frequencies)
    if not covered:
        raise WfstAsrError("no word of the text is in the vocabulary; check the letter case and the cut-offs")
    if covered < total:
        log.info(
            "%.2f%% of the text's %d words are outside the vocabulary", 100 - 100 * covered / total, total
        )
    return sorted(words)


class Perplexity(NamedTuple):
    """How well a model predicts a text. Sentence ends count, and unknown words are left out."""

    perplexity: float
    log_probability: float
    """The natural log."""
    sentences: int
    words: int
    unknown_words: int


def perplexity(
    model: NgramModel,
    text: TextSource,
    *,
    case: Case | None = None,
    verbalizer: Verbalizer | bool | None = None,
) -> Perplexity:
    """Measure a model on files or sentences, normalised by default to the model's letter case."""
    sentences = read_sentences(text, case=case, known=model.ids, verbalizer=verbalizer)
    scores = known_word_scores(model, sentences)
    known = np.isfinite(scores)
    ends = int(np.count_nonzero(sentences.ids == LINE_END))
    if np.count_nonzero(known) == ends:
        raise WfstAsrError("the language model knows no word of the text")
    mean, total = scores[known].mean(), float(scores[known].sum())
    return Perplexity(float(np.exp(min(-mean, 700))), total, ends, len(scores) - ends, int((~known).sum()))


def known_word_scores(model: NgramModel, text: Text) -> np.ndarray:
    """The score of each word and sentence end; minus infinity for unknown words."""
    ids = model.word_ids([*text.words, SENTENCE_END])[text.ids]
    return np.where(ids == model.ids.get(UNKNOWN, -1), -np.inf, model.text_scores(ids))
