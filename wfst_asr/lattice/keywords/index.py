"""The keyword index: a factor transducer of many lattices, in the log semiring.

It accepts every word sequence that is part of a lattice's path, and gives the occurrences that spell it. Its
states are, in this order, the start, one for each occurrence, and the lattices' nodes; all but the start are
final. An arc from the start reads a word and enters an occurrence of it, weighted by the occurrence's
posterior. Every other arc reads a next word, weighted by its probability given the path so far. So composing
a term with the index touches only the places where its first word occurs, and the sum over the paths from one
of them is the posterior of the whole term there.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pynini
import pywrapfst

from wfst_asr.base import files, storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import require, require_indices
from wfst_asr.base.stored import StoredFile
from wfst_asr.fst.arrays import ArrayFst
from wfst_asr.lattice.batch import Batch
from wfst_asr.lattice.defaults import HIT_THRESHOLD
from wfst_asr.lattice.keywords.hits import Hit, term_words
from wfst_asr.lattice.keywords.occurrences import Occurrences, cluster, occurrences_of, search_form
from wfst_asr.lattice.keywords.sounds import Pronouncer, SoundSearch
from wfst_asr.lattice.lattice import Lattice

MAX_TERM_WORDS = 100


@dataclass(frozen=True, eq=False, repr=False)
class KeywordIndex(StoredFile):
    """The words and phrases of many lattices, with their times and posteriors. Make one with `build`."""

    file_format = ("keyword index", 1)

    names: tuple[str, ...]
    """Of the utterances."""
    words: tuple[str, ...]
    """The word of each input label; that of epsilon is empty."""
    fst: ArrayFst
    """Its arcs are sorted by word. Output labels number the occurrences from 1, as their states do."""
    utterance: np.ndarray
    """For each output label, an index into `names`. Like `start` and `end`, it has an unused row 0."""
    start: np.ndarray
    end: np.ndarray

    def __post_init__(self) -> None:
        columns, fst = (self.utterance, self.start, self.end), self.fst
        shapes = {(column.dtype, column.shape) for column in columns}
        require(shapes == {(np.dtype(np.int64), (len(self.start),))}, "its occurrences have the wrong shape")
        require_indices(self.utterance[1:], len(self.names), "utterances")
        require_indices(fst.ilabel, len(self.words), "words", lowest=1)
        require_indices(fst.olabel, len(self.start), "occurrences", lowest=1)
        require((np.abs(fst.weight) < 1e3).all(), "its weights are out of range")
        require(len(self.start) <= fst.state_count, "an occurrence has no state")
        require(fst.start == 0 and (fst.sources() < fst.target).all(), "its states are out of order")

    @classmethod
    def build(
        cls, lattices: Iterable[Lattice] | Batch[Lattice], *, scale: float | None = None
    ) -> KeywordIndex:
        """Index lattices, or a `Batch` of them in parallel. `scale` is that of `Lattice.posteriors`."""
        job = partial(occurrences_of, scale=scale)
        parts = list(lattices.map(job) if isinstance(lattices, Batch) else map(job, lattices))
        if not parts:
            raise WfstAsrError("there is no lattice to index")
        words = {search_form(word): word for part in parts for word in part.words}
        labels = {form: label for label, form in enumerate(words, 1)}
        word = [
            np.array([labels[search_form(each)] for each in part.words], int)[part.word] for part in parts
        ]
        utterance = np.repeat(np.arange(len(parts)), [len(part.word) for part in parts])
        return cls(
            tuple(part.name for part in parts),
            ("", *words.values()),
            _factor_transducer(parts, np.concatenate([[0], *word])),
            np.append(0, utterance),
            np.concatenate([[0], *(part.start for part in parts)]),
            np.concatenate([[0], *(part.end for part in parts)]),
        )

    @classmethod
    def is_file(cls, path: files.StrPath) -> bool:
        """Whether `load` is the way to open this path."""
        return Path(path).is_file() and storage.kind_of(path) == cls.file_format[0]

    def search(
        self, term: str, *, threshold: float = HIT_THRESHOLD, pronounce: Pronouncer | None = None
    ) -> list[Hit]:
        """Where a word or phrase has a posterior of at least `threshold`, likeliest first.

        Letter case and punctuation don't count. A term with a word that no lattice has is searched for by its
        sound, if you give `pronounce`: a function from words to their `Lexicon`, such as `G2p.pronounce`.
        """
        if not 0 <= threshold <= 1:
            raise WfstAsrError(f"the threshold is a probability, so it can't be {threshold}")
        pieces = search_form(term)
        if not 1 <= len(pieces) <= MAX_TERM_WORDS:
            raise WfstAsrError(f"a term has from 1 to {MAX_TERM_WORDS} words, not {len(pieces)}")
        if (query := self._query(pieces)) is not None:
            first, end, posterior = self._matches(query, len(pieces))
            by_sound = False
        elif pronounce is not None:
            first, last, posterior = self._sounds(pronounce).matches(term_words(term), threshold)
            # Matches that overlap are rival accounts of one place, so the likeliest stands for them.
            heads = np.unique(cluster(self.utterance[first], self.start[first], self.end[last], posterior))
            first, end, posterior, by_sound = first[heads], self.end[last[heads]], posterior[heads], True
        else:
            return []
        return list(self._hits(term, first, end, np.minimum(posterior, 1), threshold, by_sound))

    def __repr__(self) -> str:
        return f"<KeywordIndex: {len(self.names)} utterances, {len(self.start) - 1} occurrences of words>"

    @cached_property
    def _labels(self) -> dict[tuple[str, ...], int]:
        return {search_form(word): label for label, word in enumerate(self.words)}

    @cached_property
    def _transducer(self) -> pynini.Fst:
        return self.fst.to_pynini("log").arcsort("ilabel")

    @cached_property
    def _sound_searches(self) -> dict[Pronouncer, SoundSearch]:
        return {}

    def _sounds(self, pronounce: Pronouncer) -> SoundSearch:
        """Pronouncing all the index's words takes a while, so it is done once for a run of searches."""
        if (search := self._sound_searches.get(pronounce)) is None:
            self._sound_searches.clear()
            search = self._sound_searches[pronounce] = SoundSearch(self.fst, self.words, pronounce)
        return search

    def _query(self, pieces: tuple[str, ...]) -> ArrayFst | None:
        """The acceptor of the ways to write the pieces in the index's words; None if there is no way."""
        arcs, reached = [], {0}
        for first, last in combinations(range(len(pieces) + 1), 2):
            if first in reached and (label := self._labels.get(pieces[first:last])):
                arcs.append((first, last, label))
                reached.add(last)
        final = [*[np.inf] * len(pieces), 0]
        return ArrayFst.from_arcs(0, final, *np.array(arcs).T) if len(pieces) in reached else None

    def _matches(self, query: ArrayFst, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The occurrences with which a query's matches start, their mean end times, and their posteriors."""
        found = ArrayFst.from_pynini(pywrapfst.compose(query.to_pynini("log"), self._transducer))
        source, probability = found.sources(), np.exp(-found.weight.astype(np.float64))
        last = np.isfinite(found.final)[found.target]
        # For each arc, the probability of the paths that start with it, and that times their mean end.
        mass, ends = probability * last, probability * last * self.end[found.olabel]
        for _ in range(length - 1):
            mass, ends = (
                np.where(last, each, probability * np.bincount(source, each, found.state_count)[found.target])
                for each in (mass, ends)
            )
        first = (source == found.start) & (mass > 0)
        first, mass, end = (
            found.olabel[first],
            mass[first],
            np.rint(ends[first] / mass[first]).astype(np.int64),
        )
        if np.diff(query.offsets)[0] == 1:
            return first, end, mass
        # The term can start with several words, so matches of different first words may be at one place.
        heads, head = np.unique(
            cluster(self.utterance[first], self.start[first], end, mass), return_inverse=True
        )
        return first[heads], end[heads], np.bincount(head, mass)

    def _hits(
        self,
        term: str,
        first: np.ndarray,
        end: np.ndarray,
        posterior: np.ndarray,
        threshold: float,
        by_sound: bool,
    ) -> Iterator[Hit]:
        order = np.argsort(-posterior, kind="stable")[: np.count_nonzero(posterior >= threshold)]
        columns = self.utterance[first], self.start[first], end, posterior
        for utterance, start, stop, chance in zip(
            *(column[order].tolist() for column in columns), strict=True
        ):
            yield Hit(term, self.names[utterance], start if stop else None, stop or None, chance, by_sound)


def _factor_transducer(parts: Sequence[Occurrences], word: np.ndarray) -> ArrayFst:
    """The index's transducer, given the label of each occurrence's word."""
    occurrences = np.arange(1, len(word))
    posterior = np.concatenate([[0], *(part.posterior for part in parts)])
    arcs = [(np.zeros_like(occurrences), occurrences, occurrences, posterior[1:])]
    first_occurrence, first_node = 1, len(word)
    for part in parts:
        spoken, target = part.occurrence >= 0, first_node + part.target
        occurrence = np.where(spoken, first_occurrence + part.occurrence, 0)
        arcs.append((first_node + part.source, target, occurrence, part.link_probability))
        # An occurrence goes on by epsilon to the end of each of its links, by the link's share of it.
        own = occurrence[spoken]
        arcs.append((own, target[spoken], np.zeros_like(own), part.link_posterior[spoken] / posterior[own]))
        first_occurrence, first_node = first_occurrence + len(part.word), first_node + part.node_count
    source, target, occurrence, probability = map(np.concatenate, zip(*arcs, strict=True))
    # States become final only afterwards, since removing epsilons would add up their final weights.
    never = np.full(first_node, np.inf)
    fst = ArrayFst.from_arcs(0, never, source, target, word[occurrence], occurrence, -np.log(probability))
    fst = ArrayFst.from_pynini(fst.to_pynini("log").rmepsilon(connect=False).arcsort("ilabel"))
    return fst._replace(final=np.append(np.inf, np.zeros(first_node - 1)).astype(np.float32))
