"""A back-off n-gram language model."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import Tree, require, require_indices
from wfst_asr.base.stored import StoredFile
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, RESERVED, SENTENCE_END, SENTENCE_START, UNKNOWN, WordAcceptor
from wfst_asr.language.ngram.trie import ROOT, NgramTables, advance, advance_each, link_suffixes, score_text
from wfst_asr.language.options import MAX_ORDER

__all__ = ["NgramModel", "NgramTables", "advance"]

log = logging.getLogger(__name__)

MAX_NGRAMS = 2**31 - 2

LOG_10 = float(np.log(10))
NEVER = -99 * LOG_10
"""The score that stands for probability zero, as -99 does in ARPA files."""


@dataclass(frozen=True, eq=False, repr=False)
class NgramModel(StoredFile):
    """P(w | h) = p(h w) if the model has that n-gram, else back_off(h) P(w | h without its first word).

    Scores are natural logs. `words` always has `<s>` and `</s>`, and may have `<unk>`. An n-gram
    takes 8 bytes at the top order and 20 below it. Kernels query `advance(lm.tables, state, word)`,
    from `lm.start_state`, with `lm.word_ids(...)`, and last with `lm.end_id`.
    """

    file_format = ("language model", 1)

    words: tuple[str, ...]
    tables: NgramTables

    @classmethod
    def from_nodes(
        cls,
        words: Sequence[str],
        word: np.ndarray,
        score: np.ndarray,
        children: np.ndarray,
        back_off: np.ndarray,
        *,
        check: bool = False,
    ) -> NgramModel:
        """Build from each node's word and score, and each history's number of children and back-off.

        Nodes are in the order of `NgramTables`. A history with a NaN score gets its backed-off score.
        Arrays from a file need `check`.
        """
        if len(word) > MAX_NGRAMS:
            raise WfstAsrError(f"a language model holds at most {MAX_NGRAMS} n-grams")
        first = np.ones(len(children) + 1, np.int32)
        first[1:] += np.cumsum(children, dtype=np.int32)
        tables = NgramTables(
            np.ascontiguousarray(word, np.int32),
            np.ascontiguousarray(score, np.float32),
            first,
            np.ascontiguousarray(back_off, np.float32),
            np.zeros(len(children), np.int32),
        )
        model = cls(tuple(words), tables)
        if check:
            model._check()
        link_suffixes(tables)
        return model

    def __repr__(self) -> str:
        return f"NgramModel(order={self.order}, sizes={self.sizes})"

    def __contains__(self, word: object) -> bool:
        return word in self.ids

    @cached_property
    def ids(self) -> dict[str, int]:
        """Each word's index in `words`."""
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def levels(self) -> tuple[slice, ...]:
        """The nodes of each length, from the empty history's 0 to `order`."""
        first = self.tables.first
        levels = [slice(0, 1)]
        while levels[-1].start < levels[-1].stop < len(first) and len(levels) <= MAX_ORDER:
            levels.append(slice(levels[-1].stop, int(first[levels[-1].stop])))
        return tuple(levels)

    @property
    def order(self) -> int:
        return len(self.levels) - 1

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of unigrams, bigrams and so on."""
        return tuple(level.stop - level.start for level in self.levels[1:])

    @cached_property
    def start_state(self) -> int:
        """The state after `<s>`."""
        return int(self.advance([ROOT], [self.ids[SENTENCE_START]])[1][0])

    @property
    def end_id(self) -> int:
        """The index of `</s>`."""
        return self.ids[SENTENCE_END]

    def word_ids(self, words: Iterable[str]) -> np.ndarray:
        """int32 indices. A word that the model lacks gets that of `<unk>`, or -1 if it lacks that too."""
        ids, unknown = self.ids, self.ids.get(UNKNOWN, -1)
        return np.array([ids.get(word, unknown) for word in words], np.int32)

    def advance(self, states: ArrayLike, word_ids: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The score of each word in its state, and the states that follow."""
        after, ids = np.array(states, np.int32), np.ascontiguousarray(word_ids, np.int32)
        require(after.ndim == 1 and after.shape == ids.shape, "there must be one word for each state")
        require_indices(after, len(self.tables.suffix), "states")
        require_indices(ids, len(self.words), "words", lowest=-1)
        scores = np.empty(len(ids))
        advance_each(self.tables, after, ids, scores)
        return scores, after

    def word_scores(self, words: Iterable[str]) -> np.ndarray:
        """The log probability of each word of a sentence, and last that of its end.

        A word that the model lacks scores as `<unk>`, or minus infinity if it lacks that too.
        """
        sentence = words.split() if isinstance(words, str) else words
        return self.text_scores(self.word_ids([*sentence, SENTENCE_END]))

    def text_scores(self, word_ids: ArrayLike) -> np.ndarray:
        """The log probability of each word in a run of sentences, each of which ends in `end_id`."""
        ids = np.ascontiguousarray(word_ids, np.int32)
        require_indices(ids, len(self.words), "words", lowest=-1)
        scores = np.empty(len(ids))
        score_text(self.tables, self.start_state, self.end_id, ids, scores)
        return scores

    def parents(self) -> np.ndarray:
        """(nodes,) int32: each n-gram without its last word. The root is its own parent."""
        children = np.diff(self.tables.first)
        children[ROOT] += 1
        return np.repeat(np.arange(len(children), dtype=np.int32), children)

    def to_acceptor(self, vocabulary: Iterable[str] | None = None) -> WordAcceptor:
        """G: deterministic, sorted by label, and exact if a `BACK_OFF` arc is taken only on failure.

        Words outside `vocabulary` are left out, with all that only they reach. So is `<unk>`,
        unless `vocabulary` has it. Nothing is renormalised.
        """
        wanted = set(self.words) - {UNKNOWN} if vocabulary is None else set(vocabulary)
        for name in RESERVED:
            if name in wanted and name in self:
                log.warning("the LM's word %s is left out: G reserves that name", name)
        wanted -= {SENTENCE_START, SENTENCE_END, *RESERVED}
        fst = _back_off_fst(self, np.array([word in wanted for word in self.words]))
        return WordAcceptor(fst, (*RESERVED, *(word for word in self.words if word in wanted)))

    def to_tree(self) -> Tree:
        return {"words": self.words, **self.tables._asdict()}

    @classmethod
    def from_tree(cls, tree: Tree) -> NgramModel:
        model = cls(tuple(tree["words"]), NgramTables(*(tree[name] for name in NgramTables._fields)))
        model._check()
        return model

    def _check(self) -> None:
        word, score, first, back_off, suffix = self.tables
        kinds = [np.int32, np.float32, np.int32, np.float32, np.int32]
        require([array.dtype for array in self.tables] == kinds, "its arrays have the wrong types")
        shapes = [(len(word),), (len(word),), (len(suffix) + 1,), (len(suffix),), (len(suffix),)]
        require([array.shape for array in self.tables] == shapes, "its arrays differ in size")
        require(set(map(type, self.words)) == {str}, "its words are not text")
        require(len(self.ids) == len(self.words), "a word stands twice")
        require(SENTENCE_START in self and SENTENCE_END in self, "it has no sentence boundaries")
        require(first[0] == 1 and first[1] == 1 + len(self.words), "a word has no unigram")
        require(first[-1] == len(word) and (first[1:] >= first[:-1]).all(), "its n-grams are out of order")
        *lower, top = self.levels
        require((top.start, top.stop) == (len(suffix), len(word)), "its n-grams are out of order")
        require_indices(word, len(self.words), "words")
        require((word[1 : first[1]] == np.arange(len(self.words))).all(), "its unigrams are out of order")
        for level in lower:  # Backing off ends because each suffix is shorter.
            require_indices(suffix[level], max(level.start, 1), "suffixes")
        require(np.isfinite(score).all() and np.isfinite(back_off).all(), "a score is not a number")


def _back_off_fst(model: NgramModel, kept: np.ndarray) -> ArrayFst:
    """G over the words for which `kept` is true. Its states are the histories that those words continue."""
    tables, parent = model.tables, model.parents()
    label = np.cumsum(kept, dtype=np.int32) + np.int32(len(RESERVED) - 1)

    # An n-gram becomes an arc if all its words are kept, and a final weight if it ends in `</s>`.
    reached = kept[tables.word]
    opening = 1 + model.ids[SENTENCE_START]
    reached[[ROOT, opening]] = True
    for level in model.levels[2:]:
        reached[level] &= reached[parent[level]]
    ends = 1 + np.flatnonzero((tables.word == model.end_id)[1:] & reached[parent[1:]])
    reached[[ROOT, opening]] = False
    nodes = np.flatnonzero(reached)
    source, word = parent[nodes], tables.word[nodes]

    is_state = np.zeros(len(tables.suffix), bool)
    is_state[source] = is_state[parent[ends]] = is_state[[ROOT, model.start_state]] = True
    state, owed = _nearest_states(model, is_state)
    final = np.full(np.count_nonzero(is_state), np.inf, np.float32)
    final[state[parent[ends]]] = -tables.score[ends]

    scores, target = model.advance(source, word)
    backing = np.flatnonzero(is_state)[1:]
    shorter = tables.suffix[backing]
    return ArrayFst.from_arcs(
        state[model.start_state],
        final,
        source=state[np.concatenate([backing, source])],
        target=state[np.concatenate([shorter, target])],
        ilabel=np.concatenate([np.full(len(backing), BACK_OFF, np.int32), label[word]]),
        weight=-np.concatenate([tables.back_off[backing] + owed[shorter], scores + owed[target]]),
    )


def _nearest_states(model: NgramModel, is_state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each history's state in G, and the back-off weights on the way there.

    A history without continuations always backs off, so the arcs into it can pay for that at once.
    """
    state = np.cumsum(is_state, dtype=np.int32) - np.int32(1)
    owed = np.zeros(len(state), np.float32)
    for level in model.levels[1:-1]:
        passed = level.start + np.flatnonzero(~is_state[level])
        shorter = model.tables.suffix[passed]
        state[passed] = state[shorter]
        owed[passed] = model.tables.back_off[passed] + owed[shorter]
    return state, owed
