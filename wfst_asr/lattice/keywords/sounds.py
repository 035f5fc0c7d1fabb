"""Searching an index by pronunciation, for terms with a word that no lattice has.

A recognizer writes a word that it lacks as others that sound like it: KASHMIR becomes CASH MERE. So the
term's phones are matched by edit distance against those of the word sequences in the index. This does the job
of proxy keywords (Chen et al., 2013) without listing the proxies first.

The kernel is a Viterbi search through the composition of the term, an edit transducer, the lexicon and the
index. Each state of the index has a row of cells. Cell j holds the least cost of a path into the state whose
phones match the term's first j, and the occurrence with which that path began. A cost is the number of edits,
plus a share of the path's negated log posterior.
"""

from collections.abc import Callable, Sequence
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.jit import grown, inline, kernel
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.lattice.risk.alignment import PAUSES

Pronouncer = Callable[[list[str]], Lexicon]
"""Gives the pronunciations of those of some words that it can pronounce."""

MAX_PHONES = 200

_VARIANTS = 4
"""The most pronunciations of a term that are tried."""
_POSTERIOR_SHARE = 0.15
"""The edits that one nat of log posterior is worth."""
_COST_PER_PHONE, _FIRST_COST = 0.3, 1.3
"""A match of the first j phones is given up if it costs more than `_FIRST_COST + _COST_PER_PHONE * j`."""
_LOG_ODDS, _PER_PHONE, _PER_COST = -4.9, 1.1, 2.4
"""A match's log odds of being right start from a constant, rise with each phone and fall with its cost. The
figures come from a logistic regression on the LibriSpeech development set's words that no lattice has."""

_EDIT, _ORIGIN, _FAR = 1 << 48, (1 << 32) - 1, 1 << 61
"""A cell is one integer, so that `min` needs no branch. Its high bits hold the cost, in which `_EDIT` is one
edit, and its low bits the occurrence at which the path began."""


class _WordPhones(NamedTuple):
    """The phones of the index's words. A word that can't be pronounced has no variant."""

    variants: np.ndarray
    """Word w has the variants `variants[w]:variants[w + 1]`."""
    offsets: np.ndarray
    """Variant v has `phones[offsets[v]:offsets[v + 1]]`."""
    phones: np.ndarray


class SoundSearch:
    """An index's transducer, with the pronunciations of its words."""

    def __init__(self, fst: ArrayFst, words: Sequence[str], pronounce: Pronouncer) -> None:
        self._fst, self._pronounce = fst, pronounce
        lexicon = pronounce(list(words[1:]))
        self._numbers = {phone: number for number, phone in enumerate(lexicon.phones)}
        variants = [[self._numbered(entry.phones) for entry in lexicon.get(word, ())] for word in words]
        rows = list(chain.from_iterable(variants))
        self._spellings = _WordPhones(
            np.cumsum([0, *map(len, variants)]),
            np.cumsum([0, *map(len, rows)]),
            np.fromiter(chain.from_iterable(rows), np.int32),
        )

    def matches(self, words: list[str], threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first and last occurrence of each match of some words, and the chance that it is right."""
        lexicon = self._pronounce(words)
        if lacking := [word for word in words if word not in lexicon]:
            raise WfstAsrError(f"no lattice has all of its words, and {lacking[0]} has no pronunciation")
        found = []
        for entries in islice(product(*(lexicon[word] for word in words)), _VARIANTS):
            phones = self._numbered([phone for entry in entries for phone in entry.phones])
            if not 1 <= len(phones) <= MAX_PHONES:
                raise WfstAsrError(
                    f"a search by sound takes from 1 to {MAX_PHONES} phones, not {len(phones)}"
                )
            log_odds = _LOG_ODDS + _PER_PHONE * len(phones)
            most = (log_odds - logit(threshold)) / _PER_COST
            limits = np.minimum(_FIRST_COST + _COST_PER_PHONE * np.arange(len(phones) + 1), max(most, -1))
            term, limits = np.array(phones, np.int32), (limits * _EDIT).astype(np.int64)
            last, cells = _search(self._fst, self._spellings, term, limits, _POSTERIOR_SHARE)
            found.append((cells & _ORIGIN, last, expit(log_odds - _PER_COST * cells / _EDIT)))
        first, last, chances = map(np.concatenate, zip(*found, strict=True))
        return first, last, chances

    def _numbered(self, phones: Sequence[str]) -> list[int]:
        return [self._numbers.get(phone, -1) for phone in phones if phone not in PAUSES]


@kernel
def _search(
    fst: ArrayFst, spellings: _WordPhones, term: np.ndarray, limits: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The occurrences that end a match of the term, and the last cell of the best match at each."""
    cells, row_of, rows = np.empty((1024, len(limits)), np.int64), np.full(len(fst.final), -1, np.int32), 1
    for j in range(len(limits)):
        cells[0, j] = j * _EDIT
    row_of[0] = 0
    after, scratch = np.empty(len(limits), np.int64), np.empty(len(limits), np.int64)
    matches = np.full(len(fst.final), _FAR)
    for state in range(len(fst.final)):
        if row_of[state] < 0:
            continue
        if rows + fst.offsets[state + 1] - fst.offsets[state] > len(cells):
            cells = grown(cells, rows + fst.offsets[state + 1] - fst.offsets[state])
        word, room = -1, 0
        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            if fst.ilabel[arc] != word:  # Arcs are sorted by word, so each word is matched once.
                word = fst.ilabel[arc]
                room = _cross_word(spellings, word, term, limits, cells[row_of[state]], scratch, after)
            extra = int(share * fst.weight[arc] * _EDIT) & ~_ORIGIN
            target = fst.target[arc]
            occurrence = fst.olabel[arc]
            if extra > room:
                continue
            extra += occurrence if state == 0 else 0
            if row_of[target] < 0:
                row_of[target], rows = rows, rows + 1
                _clear(cells[row_of[target]])
            _merge(cells[row_of[target]], after, extra)
            matches[occurrence] = min(matches[occurrence], after[-1] + extra)
    last = np.flatnonzero(matches <= limits[-1])
    return last, matches[last]


@inline
def _cross_word(
    spellings: _WordPhones,
    word: int,
    term: np.ndarray,
    limits: np.ndarray,
    before: np.ndarray,
    row: np.ndarray,
    after: np.ndarray,
) -> int:
    """Fill `after` with the best row over a word's variants. Gives the most that any cell may still rise."""
    _clear(after)
    room = -1
    for variant in range(spellings.variants[word], spellings.variants[word + 1]):
        for j in range(len(row)):
            row[j] = before[j]
        for at in range(spellings.offsets[variant], spellings.offsets[variant + 1]):
            left = _cross_phone(spellings.phones[at], term, limits, row)
            if left < 0:
                break
            if at == spellings.offsets[variant + 1] - 1:
                _merge(after, row, 0)
                room = max(room, left)
    return room


@inline
def _cross_phone(phone: int, term: np.ndarray, limits: np.ndarray, row: np.ndarray) -> int:
    """One step of Levenshtein's recursion, in place. Gives the most that any cell may still rise."""
    diagonal, room = row[0], -1
    cell = row[0] = diagonal + _EDIT
    for j in range(len(term)):
        above = row[j + 1]
        cell = row[j + 1] = min(min(diagonal + _EDIT * (term[j] != phone), above + _EDIT), cell + _EDIT)
        diagonal, room = above, max(room, limits[j + 1] - cell)
    return room


@inline
def _merge(row: np.ndarray, other: np.ndarray, extra: int) -> None:
    for j in range(len(row)):
        row[j] = min(row[j], other[j] + extra)


@inline
def _clear(row: np.ndarray) -> None:
    for j in range(len(row)):
        row[j] = _FAR
