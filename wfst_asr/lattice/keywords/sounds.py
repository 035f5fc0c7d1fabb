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
            limits = np.minimum(_FIRST_COST + _COST_PER_PHONE * np.arange(len(phones) + 1), most).astype(
                np.float32
            )
            first, last, costs = _search(
                self._fst, self._spellings, np.array(phones, np.int32), limits, _POSTERIOR_SHARE
            )
            found.append((first, last, expit(log_odds - _PER_COST * costs)))
        first, last, chances = map(np.concatenate, zip(*found, strict=True))
        return first, last, chances

    def _numbered(self, phones: Sequence[str]) -> list[int]:
        return [self._numbers.get(phone, -1) for phone in phones if phone not in PAUSES]


_CELL = np.dtype([("cost", np.float32), ("origin", np.int32)])


@kernel
def _search(
    fst: ArrayFst, spellings: _WordPhones, term: np.ndarray, limits: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each occurrence that ends a match of the term: the one that begins it, itself, and the cost."""
    cells, row_of, rows = np.empty((1024, len(limits)), _CELL), np.full(len(fst.final), -1, np.int32), 1
    for j in range(len(limits)):
        cells[0, j].cost, cells[0, j].origin = j, 0
    row_of[0] = 0
    after, scratch = np.empty(len(limits), _CELL), np.empty(len(limits), _CELL)
    origins, costs = np.zeros(len(fst.final), np.int32), np.full(len(fst.final), np.inf, np.float32)
    for state in range(len(fst.final)):
        if row_of[state] < 0:
            continue
        cells = grown(cells, rows + fst.offsets[state + 1] - fst.offsets[state])
        word, room = -1, np.float32(0)
        for arc in range(fst.offsets[state], fst.offsets[state + 1]):
            if fst.ilabel[arc] != word:  # Arcs are sorted by word, so each word is matched once.
                word = fst.ilabel[arc]
                room = _cross_word(spellings, word, term, limits, cells[row_of[state]], scratch, after)
            extra, target, occurrence = share * fst.weight[arc], fst.target[arc], fst.olabel[arc]
            if extra > room:
                continue
            if row_of[target] < 0:
                row_of[target], rows = rows, rows + 1
                _clear(cells[row_of[target]])
            _merge(cells[row_of[target]], after, extra, occurrence)
            if after[-1].cost + extra < min(costs[occurrence], limits[-1]):
                origins[occurrence], costs[occurrence] = (
                    after[-1].origin or occurrence,
                    after[-1].cost + extra,
                )
    last = np.flatnonzero(origins)
    return origins[last], last, costs[last]


@inline
def _cross_word(
    spellings: _WordPhones,
    word: int,
    term: np.ndarray,
    limits: np.ndarray,
    before: np.ndarray,
    row: np.ndarray,
    after: np.ndarray,
) -> np.float32:
    """Fill `after` with the best row over a word's variants. Gives the most that any cell may still rise."""
    _clear(after)
    for variant in range(spellings.variants[word], spellings.variants[word + 1]):
        for j in range(len(row)):
            row[j] = before[j]
        for phone in spellings.phones[spellings.offsets[variant] : spellings.offsets[variant + 1]]:
            if not _cross_phone(phone, term, limits, row):
                break
        else:
            _merge(after, row, 0, 0)
    room = np.float32(-1)
    for j in range(1, len(after)):  # A path that has matched nothing yet may as well begin later.
        room = max(room, limits[j] - after[j].cost)
    return room


@inline
def _cross_phone(phone: int, term: np.ndarray, limits: np.ndarray, row: np.ndarray) -> bool:
    """One step of Levenshtein's recursion, in place. Gives whether any cell is still within its limit."""
    diagonal, diagonal_origin = row[0].cost, row[0].origin
    row[0].cost += 1
    alive = row[0].cost <= limits[0]
    for j in range(1, len(row)):
        cost, origin = diagonal + np.float32(term[j - 1] != phone), diagonal_origin
        diagonal, diagonal_origin = row[j].cost, row[j].origin
        if diagonal + 1 < cost:
            cost, origin = diagonal + np.float32(1), diagonal_origin
        if row[j - 1].cost + 1 < cost:
            cost, origin = row[j - 1].cost + np.float32(1), row[j - 1].origin
        row[j].cost, row[j].origin = cost, origin
        alive |= cost <= limits[j]
    return alive


@inline
def _merge(row: np.ndarray, other: np.ndarray, extra: float, occurrence: int) -> None:
    """Take the cells of `other` that are better even at an extra cost. New paths begin at `occurrence`."""
    for j in range(len(row)):
        if other[j].cost + extra < row[j].cost:
            row[j].cost, row[j].origin = other[j].cost + extra, other[j].origin or occurrence


@inline
def _clear(row: np.ndarray) -> None:
    for j in range(len(row)):
        row[j].cost, row[j].origin = np.inf, 0
