"""From an n-gram model to G."""

import logging
from collections.abc import Iterable

import numpy as np

from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.acceptor import BACK_OFF, RESERVED, SENTENCE_END, SENTENCE_START, UNKNOWN, WordAcceptor
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.language.ngram.trie import ROOT

log = logging.getLogger(__name__)


def ngram_acceptor(model: NgramModel, vocabulary: Iterable[str] | None) -> WordAcceptor:
    """See `NgramModel.to_acceptor`."""
    tables, parent = model.tables, model.parents()
    wanted = set(model.words) - {UNKNOWN} if vocabulary is None else set(vocabulary)
    for name in RESERVED:
        if name in wanted and name in model:
            log.warning("the LM's word %s is left out: G reserves that name", name)
    wanted -= {SENTENCE_START, SENTENCE_END, *RESERVED}
    kept = np.array([word in wanted for word in model.words])
    label = np.cumsum(kept, dtype=np.int32) + np.int32(len(RESERVED) - 1)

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
    fst = ArrayFst.from_arcs(
        state[model.start_state],
        final,
        source=state[np.concatenate([backing, source])],
        target=state[np.concatenate([shorter, target])],
        ilabel=np.concatenate([np.full(len(backing), BACK_OFF, np.int32), label[word]]),
        weight=-np.concatenate([tables.back_off[backing] + owed[shorter], scores + owed[target]]),
    )
    return WordAcceptor(fst, (*RESERVED, *(word for word in model.words if word in wanted)))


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
