"""Pruning by relative entropy (Stolcke, "Entropy-based pruning of backoff language models", 1998)."""

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.language.acceptor import SENTENCE_START
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.language.ngram.normalization import continuations, fit_back_offs, normalized
from wfst_asr.language.ngram.trie import NgramTables


def prune_lm(model: NgramModel, *, threshold: float | None = None, size: int | None = None) -> NgramModel:
    """Drop the n-grams that matter least, and renormalise. Unigrams and histories in use stay.

    Args:
        threshold: Drop an n-gram if that alone would raise perplexity by less than this fraction.
        size: Keep at most this many n-grams, unigrams included.
    """
    if threshold is None and size is None:
        raise WfstAsrError("give a threshold or a size to prune to")
    if threshold is not None and not threshold >= 0:
        raise WfstAsrError("the threshold must be at least 0")
    if size is not None and size < len(model.words):
        raise WfstAsrError(f"the size must be at least {len(model.words)}, the number of unigrams")
    model = normalized(model)
    parent = model.parents()
    loss = relative_entropies(model)
    for level in model.levels[:2:-1]:  # A history must stay as long as any of its continuations does.
        np.maximum.at(loss, parent[level], loss[level].copy())
    kept = loss >= np.log1p(threshold or 0)
    if size is not None and np.count_nonzero(kept) > size + 1:
        least = np.partition(loss, -(size + 1))[-(size + 1)]
        kept = loss > least
        kept[np.flatnonzero(loss == least)[: size + 1 - np.count_nonzero(kept)]] = True  # Shorter ones first.
    return _with_only(model, kept, parent)


def likeliest_bigrams(model: NgramModel, count: int) -> NgramModel:
    """A small stand-in for a model: all its words, and the `count` bigrams that matter most.

    No bigram is left less likely than backing off would make it. A graph's best path for a sentence
    then has exactly the stand-in's score, although it may take back-off arcs anywhere.
    """
    if model.order > 2:
        histories, nodes = model.levels[1].stop, model.levels[2].stop
        ends = nodes, nodes, histories + 1, histories, histories
        model = NgramModel(
            model.words, NgramTables(*(part[:end] for part, end in zip(model.tables, ends, strict=True)))
        )
    small = prune_lm(model, size=len(model.words) + count)
    if small.order == 2:
        tables, bigrams = small.tables, small.levels[2]
        backed_off = tables.back_off[small.parents()[bigrams]] + tables.score[1 + tables.word[bigrams]]
        tables.score[bigrams] = np.maximum(tables.score[bigrams], backed_off)
    return small


def relative_entropies(model: NgramModel) -> np.ndarray:
    """For each node, the relative entropy between the model with and without it; infinite for unigrams.

        P(h) [ P(w | h) log(P(w | h) / (b'(h) P(w | h'))) + left(h) log(b(h) / b'(h)) ]

    where b and b' are h's back-off weights before and after, and left(h) is the probability of the
    words that h already backs off for.
    """
    tables = model.tables
    loss = np.full(len(tables.word), np.inf, np.float32)
    chance = np.exp(tables.score[model.levels[1]], dtype=float)
    chance[model.ids[SENTENCE_START]] = chance[model.end_id]
    for histories, ngrams, history, lower in continuations(model):
        own = np.exp(tables.score[ngrams], dtype=float)
        left = np.maximum(1 - np.bincount(history, own, len(chance)), 0)[history]
        uncovered = np.maximum(1 - np.bincount(history, lower, len(chance)), 0)[history]
        with np.errstate(divide="ignore", invalid="ignore"):
            after = np.log((left + own) / (uncovered + lower))
            change = own * (np.log(own / lower) - after) + left * (
                tables.back_off[histories][history] - after
            )
        loss[ngrams] = np.clip(np.nan_to_num(chance[history] * change), 0, 1)
        chance = chance[history] * own
    return loss


def _with_only(model: NgramModel, kept: np.ndarray, parent: np.ndarray) -> NgramModel:
    top = next(level for level in model.levels[::-1] if kept[level].any())
    children = np.bincount(parent[kept][1:], minlength=top.start)[kept[: top.start]]
    word, score = model.tables.word[kept], model.tables.score[kept]
    pruned = NgramModel.from_nodes(model.words, word, score, children, np.zeros(len(children), np.float32))
    fit_back_offs(pruned)
    return pruned
