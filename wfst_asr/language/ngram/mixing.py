"""Interpolating n-gram models into one, and adding words to one."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.corpus.normalize import Case
from wfst_asr.language.ngram.estimation import known_word_scores
from wfst_asr.language.ngram.model import NEVER, NgramModel
from wfst_asr.language.ngram.normalization import fit_back_offs, normalized
from wfst_asr.language.ngram.rows import Rows, model_of, rows_of
from wfst_asr.language.ngram.text import TextSource, read_sentences

MAX_ADDED_PROBABILITY = 0.5
"""The most that added words take together, unless they are given probabilities."""


def mix_lms(models: Sequence[NgramModel], weights: Sequence[float] | None = None) -> NgramModel:
    """One model with the words and n-grams of all. Weights default to equal, and are scaled to sum to 1.

    Each n-gram gets P(w | h) = sum of weight[i] P_i(w | h), where a model gives 0 to a word that
    it lacks. Back-off weights then make every history sum to 1.
    """
    shares = np.ones(len(models)) if weights is None else np.array(weights, float)
    if not models or shares.shape != (len(models),):
        raise WfstAsrError(f"give one weight for each of the {len(models)} language models")
    if not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise WfstAsrError("weights must be at least 0, and one of them more")
    mixed = _union(models)
    tables, parent = mixed.tables, mixed.parents()
    probability = np.zeros(len(parent))
    for model, share in zip(map(normalized, models), shares / shares.sum(), strict=True):
        ids, known = model.word_ids(mixed.words), np.array([word in model for word in mixed.words])
        states = np.zeros(len(parent), np.int32)
        for level in mixed.levels[1:]:
            scores, states[level] = model.advance(states[parent[level]], ids[tables.word[level]])
            probability[level] += share * np.exp(scores) * known[tables.word[level]]
    tables.score[1:] = np.log(np.maximum(probability[1:], np.exp(NEVER)))
    fit_back_offs(mixed)
    return mixed


def tune_weights(models: Sequence[NgramModel], text: TextSource, *, case: Case | None = None) -> list[float]:
    """The weights for `mix_lms` that make a held-out text most likely, by expectation maximisation."""
    sentences = read_sentences(text, case=case, known=ChainMap(*(model.ids for model in models)))
    scores = np.column_stack([known_word_scores(normalized(model), sentences) for model in models])
    scores = scores[np.isfinite(scores).any(axis=1)]
    likelihood = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights = np.full(len(models), 1 / len(models))
    for _ in range(1000):
        before, weights = weights, weights * (1 / (likelihood @ weights) @ likelihood) / len(likelihood)
        if np.abs(weights - before).max() < 1e-6:
            break
    return weights.tolist()


def add_words(model: NgramModel, words: Iterable[str] | Mapping[str, float]) -> NgramModel:
    """The model with unigrams for those of the words that it lacks, renormalised.

    A mapping gives each word's unigram probability. Otherwise a new word is as likely as the
    average word. The other n-grams give up the same share, so every history allows the new words.
    """
    listed = words.split() if isinstance(words, str) else words
    new = [word for word in dict.fromkeys(listed) if word not in model]
    if not new:
        return model
    if isinstance(words, Mapping):
        added = np.array([words[word] for word in new], float)
    else:
        added = np.full(len(new), min(1 / (len(model.words) + len(new)), MAX_ADDED_PROBABILITY / len(new)))
    if not (added.min() > 0 and added.sum() < 1):
        raise WfstAsrError("the new words' probabilities must be above 0, and sum to less than 1")
    tables = normalized(model).tables
    at, nothing = model.levels[1].stop, np.zeros(len(new), np.int32)
    children = np.diff(tables.first)
    children[0] += len(new)
    if model.order > 1:
        children = np.insert(children, at, nothing)
    larger = NgramModel.from_nodes(
        [*model.words, *new],
        np.insert(tables.word, at, len(model.words) + np.arange(len(new))),
        np.insert(tables.score + np.float32(np.log1p(-added.sum())), at, np.log(added)),
        children,
        np.zeros(len(children), np.float32),
    )
    fit_back_offs(larger)
    return larger


def _union(models: Sequence[NgramModel]) -> NgramModel:
    """A model with every n-gram of these, whose scores are yet to be set."""
    ids: dict[str, int] = {}
    orders: list[list[Rows]] = [[] for _ in range(max(model.order for model in models))]
    for model in models:
        renumbered = np.array([ids.setdefault(word, len(ids)) for word in model.words], np.int32)
        for parts, rows in zip(orders, rows_of(model), strict=False):
            parts.append(rows._replace(words=renumbered[rows.words]))
    return model_of(list(ids), [Rows.joined(orders.pop(0)) for _ in range(len(orders))])
