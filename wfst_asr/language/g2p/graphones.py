"""Aligning spellings with pronunciations by expectation maximisation, for a joint-sequence model.

Each letter takes zero or more phones, and the pair is called a graphone (Bisani and Ney, 2008). An entry's
alignments are the paths through a grid of (letters read, phones read). An edge reads one letter and up to
`widest` phones. The edges of all entries lie in one flat array, in the order entry, letter, first phone and
number of phones, and each holds the index of its graphone. The kernels walk that array with a running index.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfst_asr.base.kernels.jit import hot

Graphone = tuple[str, tuple[str, ...]]

MAX_LETTERS = 64
MAX_PHONES_PER_LETTER = 8

_ITERATIONS = 10
_TIE = 1e-9  # Equal alignments, as of a doubled letter, must not be chosen by rounding.


class _Entries(NamedTuple):
    """The sizes of each entry, as int64 arrays. An entry has letters × (phones + 1) × (widest + 1) edges."""

    letters: np.ndarray
    phones: np.ndarray
    widest: np.ndarray
    """The most phones that one of its letters may take."""


def can_align(spelling: str, phones: Sequence[str]) -> bool:
    return len(spelling) <= MAX_LETTERS and 0 < len(phones) <= MAX_PHONES_PER_LETTER * len(spelling)


def align(entries: Sequence[Graphone]) -> tuple[list[Graphone], np.ndarray]:
    """The graphones in use, sorted, and the index of one for each letter of each (spelling, phones).

    P(phones | letter) is estimated over all alignments by expectation maximisation, and each entry
    then takes its most likely alignment.
    """
    sizes = np.array([(len(spelling), len(phones)) for spelling, phones in entries]).T.copy()
    needed = -(-sizes[1] // sizes[0])
    shapes = _Entries(sizes[0], sizes[1], np.maximum(needed, max(2, int(np.quantile(needed, 0.9)))))
    alphabet, letters = np.unique(
        [ord(letter) for spelling, _ in entries for letter in spelling], return_inverse=True
    )
    chunks: dict[tuple[str, ...], int] = {}
    chunk_at = np.array(
        [
            chunks.setdefault(phones[start : start + size], len(chunks))
            if start + size <= len(phones)
            else -1
            for (_, phones), widest in zip(entries, shapes.widest.tolist(), strict=True)
            for start in range(len(phones) + 1)
            for size in range(widest + 1)
        ]
    )
    edges = np.empty((shapes.letters * (shapes.phones + 1) * (shapes.widest + 1)).sum(), np.int64)
    _name_edges(shapes, letters, chunk_at, len(chunks), edges)
    keys = np.union1d(edges, [-1])  # Graphone 0 stands for the edges that no alignment has.
    edges = keys.searchsorted(edges)
    letter_of, chunk_of = np.divmod(np.maximum(keys, 0), len(chunks))
    chunk_phones = list(chunks)

    probability = 0.2 ** np.abs(np.array([len(phones) for phones in chunk_phones])[chunk_of] - 1)
    forward, backward = np.empty((2, shapes.letters.max() + 1, shapes.phones.max() + 1))
    for _ in range(_ITERATIONS):
        counts = np.full(len(keys), 1e-4)
        _count_edges(shapes, edges, probability, forward, backward, counts)
        probability = counts / np.bincount(letter_of, counts)[letter_of]
    best = np.empty(len(letters), np.int64)
    _best_edges(shapes, edges, np.log(probability), forward, backward, best)

    used, best = np.unique(best, return_inverse=True)
    return [(chr(alphabet[letter_of[index]]), chunk_phones[chunk_of[index]]) for index in used], best


@hot
def _name_edges(
    shapes: _Entries, letters: np.ndarray, chunk_at: np.ndarray, chunk_count: int, edges: np.ndarray
) -> None:
    """Give each edge the key of its graphone, or -1 if it is on no complete alignment."""
    edge = first_letter = first_chunk = 0
    for entry in range(len(shapes.letters)):
        length, phones, widest = shapes.letters[entry], shapes.phones[entry], shapes.widest[entry]
        for at in range(length):
            for start in range(phones + 1):
                for size in range(widest + 1):
                    fits = start <= at * widest and 0 <= phones - start - size <= (length - at - 1) * widest
                    chunk = chunk_at[first_chunk + start * (widest + 1) + size]
                    edges[edge] = letters[first_letter + at] * chunk_count + chunk if fits else -1
                    edge += 1
        first_letter += length
        first_chunk += (phones + 1) * (widest + 1)


@hot
def _count_edges(
    shapes: _Entries,
    edges: np.ndarray,
    probability: np.ndarray,
    forward: np.ndarray,
    backward: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each graphone's expected count, by the forward-backward algorithm."""
    edge = 0
    for entry in range(len(shapes.letters)):
        length, phones, widest = shapes.letters[entry], shapes.phones[entry], shapes.widest[entry]
        for at in range(length + 1):
            for start in range(phones + 1):
                forward[at, start] = backward[at, start] = 0.0
        forward[0, 0] = 1.0
        for at in range(length):
            for start in range(phones + 1):
                for size in range(widest + 1):
                    if edges[edge]:
                        forward[at + 1, start + size] += forward[at, start] * probability[edges[edge]]
                    edge += 1
        backward[length, phones] = 1 / max(forward[length, phones], 1e-290)
        back = edge
        for at in range(length - 1, -1, -1):
            for start in range(phones, -1, -1):
                for size in range(widest, -1, -1):
                    back -= 1
                    if edges[back]:
                        rest = probability[edges[back]] * backward[at + 1, start + size]
                        backward[at, start] += rest
                        counts[edges[back]] += forward[at, start] * rest


@hot
def _best_edges(
    shapes: _Entries,
    edges: np.ndarray,
    score: np.ndarray,
    total: np.ndarray,
    taken: np.ndarray,
    best: np.ndarray,
) -> None:
    """Write the graphones of each entry's best alignment. `total` and `taken` are scratch."""
    edge = first_letter = 0
    for entry in range(len(shapes.letters)):
        length, phones, widest = shapes.letters[entry], shapes.phones[entry], shapes.widest[entry]
        first_edge = edge
        total[0, 0] = 0.0
        for at in range(length):
            for start in range(phones + 1):
                total[at + 1, start] = -np.inf
            for start in range(phones + 1):
                for size in range(widest + 1):
                    reached = total[at, start] + score[edges[edge]]
                    if edges[edge] and reached > total[at + 1, start + size] + _TIE:
                        total[at + 1, start + size], taken[at + 1, start + size] = reached, size
                    edge += 1
        start = phones
        for at in range(length - 1, -1, -1):
            size = int(taken[at + 1, start])
            start -= size
            best[first_letter + at] = edges[first_edge + (at * (phones + 1) + start) * (widest + 1) + size]
        first_letter += length
