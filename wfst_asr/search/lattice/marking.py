"""Model marks for a word lattice: each link's HMMs, aligned within the times of its nodes.

This is the phone marking that HDecode.mod does before discriminative training. With cross-word contexts,
a link's first and last HMMs depend on the links before and after it, so the work has four steps:

1. Each link gets its readings: the pronunciations and pauses with which it may be spoken.
2. Each node is split into junctions, one for each pair of phones that meet there, and each link is copied
   for the junctions at its ends.
3. The copies are aligned. Those with the same HMMs and times share one alignment.
4. Junctions that turn out to make no difference are joined again.
"""

from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.context import FINAL
from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.kernels.hashing import mix
from wfst_asr.base.kernels.jit import hot
from wfst_asr.base.ragged import gather_runs
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.lattice import paths
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.topology import EmptyLatticeError
from wfst_asr.lattice.vocabulary import SENTENCE_BOUNDARIES
from wfst_asr.search.lattice.scores import HmmTable
from wfst_asr.search.lattice.spelling import OPEN, Speller, Spellings, WordReading
from wfst_asr.search.lattice.viterbi import align_sequences

MAX_COPIES = 10_000_000
"""The most links that a lattice may have when it is split by context."""
SLACK = 3
"""A lattice that ends within so many frames of its speech is made to end with it: front ends differ."""


def mark(
    lattice: Lattice, model: HmmSet, lexicon: Lexicon, scores: Scores, *, trailing_pauses: bool | None = None
) -> Lattice:
    """The lattice with model marks, and with the acoustic scores of those alignments.

    Each path keeps its words, times and other scores, and stays one path, unless a word is too short
    for its HMMs. Nodes are split where cross-word contexts call for different HMMs. A link of unknown
    variant takes the one on the best path through it, and likewise a pause at its end if
    `trailing_pauses` allows one, as in HTK's lattices. By default it does unless pauses have links of
    their own. For many lattices, keep a `Marker`.
    """
    return Marker(model, lexicon).mark(lattice, scores, trailing_pauses=trailing_pauses)


class _Copies(NamedTuple):
    """Links in context, in the order of their originals."""

    link: np.ndarray
    reading: np.ndarray
    """-1 for a silent link that takes no frame."""
    left: np.ndarray
    right: np.ndarray


class Marker:
    """Marks lattices for one model and lexicon. Threads can share one.

    The scores may be those of an adapted model.
    """

    def __init__(self, model: HmmSet, lexicon: Lexicon) -> None:
        self.model, self.table, self.speller = model, HmmTable.of(model), Speller(model.context, lexicon)

    def mark(self, lattice: Lattice, scores: Scores, *, trailing_pauses: bool | None = None) -> Lattice:
        """See `mark`."""
        frames = self._frames(lattice, scores.frame_count)
        first, last = frames[lattice.source], frames[lattice.target]
        link, reading, readings = self._readings(lattice, last > first, trailing_pauses)
        spellings = self.speller.spellings(readings)
        copies, nodes, source, target = _split(lattice, link, reading, spellings, self.speller.none)
        row, marks = self._align(copies, spellings, first[copies.link], last[copies.link], scores)
        acoustic = np.bincount(marks.links(), marks.score, len(marks.offsets) - 1)[row]
        variant = np.array([reading.variant for reading in readings])[copies.reading]
        variant = np.where(copies.reading < 0, lattice.variant[copies.link], variant)

        def part(kept: np.ndarray, **changes: object) -> Lattice:
            changes = {"acoustic": acoustic[kept], "variant": variant[kept], **changes}
            return lattice.expand(nodes, copies.link[kept], source[kept], target[kept], **changes)

        def on_paths(kept: np.ndarray) -> Lattice:
            try:
                return part(kept, marks=None, link_fields={"copy": kept})
            except EmptyLatticeError:
                raise WfstAsrError("no path's HMMs fit between the times of its nodes") from None

        split = on_paths(np.flatnonzero(acoustic > -np.inf))
        if (np.diff(link) == 0).any():
            split = on_paths(_best_readings(split, copies))
        kept, identity = np.sort(split.link_fields["copy"]), copies.link * len(marks.offsets) + row
        kept = _join_junctions(kept, source, target, identity, len(nodes))
        kept = _join_junctions(kept[::-1], target, source, identity, len(nodes))[::-1]
        marks = marks.take(row[kept])
        used, numbers = np.unique(marks.model, return_inverse=True)
        marks = marks._replace(names=tuple(marks.names[hmm] for hmm in used.tolist()), model=numbers)
        return part(kept, marks=marks, times=frames[nodes] * self.model.frame_ticks)

    def _frames(self, lattice: Lattice, frame_count: int) -> np.ndarray:
        """Each node's frame."""
        paths.require_acyclic(lattice)
        frames = np.rint(lattice.times / self.model.frame_ticks).astype(np.int64)
        lengths = frames[lattice.target] - frames[lattice.source]
        if frames[0] < 0 or lengths.min() < 0 or lengths.max() == 0:
            raise WfstAsrError("the lattice has no times, or they run backwards; decode within it first")
        if frames[-1] > frame_count + SLACK:
            raise WfstAsrError(f"the lattice has {frames[-1]} frames, but the speech only {frame_count}")
        if frames[-1] >= frame_count - SLACK:
            frames[frames >= min(frames[-1], frame_count)] = frame_count
        # HDecode gives </s> one frame, and the last pause to the last word.
        token = (lattice.label == 0) & (lengths <= 1) & (frames[lattice.target] == frames[-1])
        if self.speller.pause >= 0:
            hmm = self.model.context.table[0, -1, self.speller.pause, -1]
            if self.table.shortest[self.table.matrix[hmm]] > 1:
                frames[1:][np.bincount(lattice.source[~token], minlength=len(frames))[1:] == 0] = frames[-1]
        return frames

    def _readings(
        self, lattice: Lattice, lasts: np.ndarray, trailing_pauses: bool | None
    ) -> tuple[np.ndarray, np.ndarray, list[WordReading]]:
        """Pairs of a link and one of its readings, and the distinct readings."""
        if trailing_pauses is None:
            silent = np.unique(lattice.word[lasts & (lattice.label == 0)])
            trailing_pauses = all(lattice.words[word].upper() in SENTENCE_BOUNDARIES for word in silent)
        keys = lattice.word.astype(np.int64) << 32 | lattice.variant.astype(np.uint32)
        keys, key_of = np.unique(np.where(lasts | (lattice.label != 0), keys, -1), return_inverse=True)
        numbers: dict[WordReading, int] = {}
        rows = []
        for word, variant in (divmod(key, 1 << 32) for key in keys.tolist()):
            if word < 0:
                rows.append([-1])
                continue
            readings = self.speller.readings(
                lattice.words[word], variant, silent=not lattice.text[word], trailing_pauses=trailing_pauses
            )
            rows.append([numbers.setdefault(reading, len(numbers)) for reading in readings])
        if not numbers:
            raise WfstAsrError("the lattice has only pauses, and the model has no HMM for those")
        offsets, places = gather_runs(np.cumsum([0, *map(len, rows)]), key_of)
        link = np.repeat(np.arange(lattice.link_count), np.diff(offsets))
        return link, np.array([number for row in rows for number in row])[places], list(numbers)

    def _align(
        self, copies: _Copies, spellings: Spellings, first: np.ndarray, last: np.ndarray, scores: Scores
    ) -> tuple[np.ndarray, Marks]:
        """Marks for each distinct (HMMs, first frame, last frame), and each copy's row of them."""
        table = self.model.context.full_table
        cuts = (spellings.short_pause[copies.reading] > 0) & (copies.right == self.speller.pause)

        def hmms(phones: np.ndarray, copy: np.ndarray) -> np.ndarray:
            position, left, phone, right = spellings.contexts[phones].T
            ends = (phones == spellings.tail[copies.reading[copy]]) & cuts[copy]
            position = position | FINAL * ends
            left = np.where(left == OPEN, copies.left[copy], left)
            return table[position, left, phone, np.where(right == OPEN, copies.right[copy], right)]

        spoken = np.flatnonzero(copies.reading >= 0)
        reading, cut = copies.reading[spoken], cuts[spoken]
        edges = hmms(spellings.offsets[reading], spoken), hmms(spellings.tail[reading], spoken)
        chosen, row_of = distinct_rows(first[spoken], last[spoken], reading, cut, *edges)
        offsets, phones = gather_runs(spellings.offsets, reading[chosen])
        owner = np.repeat(np.arange(len(chosen)), np.diff(offsets))
        kept = np.arange(len(phones)) < (offsets[1:] - cut[chosen])[owner]
        offsets[1:] -= np.cumsum(cut[chosen])
        chosen = spoken[chosen]
        models = hmms(phones[kept], chosen[owner[kept]])
        durations, parts = align_sequences(
            self.table, scores, offsets, np.maximum(models, 0), first[chosen], last[chosen]
        )
        row = np.full(len(copies.link), len(chosen))  # One more row, without marks.
        row[spoken] = row_of
        ticks, parts = durations * self.model.frame_ticks, np.where(models < 0, -np.inf, parts)
        return row, Marks(self.model.hmm_names, np.append(offsets, offsets[-1]), models, ticks, parts)


def distinct_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For columns of integers from -1 up: one place of each distinct row, in order, and each row's rank."""
    keys, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        size = int(column.max(initial=0)) + 2
        if span * size >= 1 << 63:
            keys, span = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, span = keys * size + column + 1, span * size
    distinct, ranks = np.unique(keys, return_inverse=True)
    places = np.empty(len(distinct), np.int64)
    places[ranks] = np.arange(len(ranks))
    return places, ranks


def _split(
    lattice: Lattice, link: np.ndarray, reading: np.ndarray, spellings: Spellings, none: int
) -> tuple[_Copies, np.ndarray, np.ndarray, np.ndarray]:
    """The copies, each junction's node, and the junctions that each copy leaves and enters."""
    source, target, end = lattice.source[link], lattice.target[link], lattice.node_count - 1
    opening, closing = (np.append(edge, OPEN)[reading] for edge in (spellings.opening, spellings.closing))
    sides = np.zeros((2, lattice.node_count, none + 1), bool)
    sides[0, 0, none] = sides[1, end, none] = True
    _spread(source, target, closing, sides[0])
    _spread(target[::-1].copy(), source[::-1].copy(), opening[::-1].copy(), sides[1])
    lefts, rights = sides.sum(axis=2)
    counts = lefts[source] * rights[target]
    if counts.sum() > MAX_COPIES:
        raise WfstAsrError(f"the lattice has over {MAX_COPIES:,} links in their contexts; prune it first")
    original = np.repeat(np.arange(len(link)), counts)
    source, target = source[original], target[original]
    left, right = np.divmod(np.arange(len(original)) - (np.cumsum(counts) - counts)[original], rights[target])
    left = np.flatnonzero(sides[0])[(np.cumsum(lefts) - lefts)[source] + left] % (none + 1)
    right = np.flatnonzero(sides[1])[(np.cumsum(rights) - rights)[target] + right] % (none + 1)
    passes = reading[original] < 0
    nodes = np.concatenate([source, target])
    inner = (nodes != 0) & (nodes != end)
    before = np.concatenate([left, np.where(passes, left, closing[original])])
    after = np.concatenate([np.where(passes, right, opening[original]), right])
    places, junctions = distinct_rows(nodes, before * inner, after * inner)
    copies = _Copies(link[original], reading[original], left, right)
    return copies, nodes[places], junctions[: len(source)], junctions[len(source) :]


@hot
def _spread(near: np.ndarray, far: np.ndarray, phones: np.ndarray, seen: np.ndarray) -> None:
    """Note at each link's far node the phone on that side. A link without any passes its near node's on."""
    for link in range(len(near)):
        if phones[link] != OPEN:
            seen[far[link], phones[link]] = True
        else:
            for phone in range(seen.shape[1]):
                seen[far[link], phone] |= seen[near[link], phone]


def _best_readings(split: Lattice, copies: _Copies) -> np.ndarray:
    """The copies whose reading is the one on the best path through their link."""
    order = np.argsort(paths.shortfalls(split), kind="stable")
    ranked = split.link_fields["copy"][order]
    links, best = np.unique(copies.link[ranked], return_index=True)
    chosen = np.empty(links[-1] + 1, np.int64)
    chosen[links] = copies.reading[ranked[best]]
    return ranked[copies.reading[ranked] == chosen[copies.link[ranked]]]


def _join_junctions(
    kept: np.ndarray, near: np.ndarray, far: np.ndarray, identity: np.ndarray, count: int
) -> np.ndarray:
    """Join the junctions that the same marked paths reach: `near` is changed, and fewer links are kept."""
    digests = np.zeros(count, np.int64)
    _digest_paths(near[kept], far[kept], identity[kept], digests)
    reached = np.flatnonzero(digests)
    _, firsts, groups = np.unique(digests[reached], return_index=True, return_inverse=True)
    joined = np.arange(count)
    joined[reached] = reached[firsts][groups]
    near[:] = joined[near]
    return kept[joined[far[kept]] == far[kept]]


@hot
def _digest_paths(near: np.ndarray, far: np.ndarray, identity: np.ndarray, digests: np.ndarray) -> None:
    """A 64-bit hash of the set of paths into each node, from links in topological order."""
    for link in range(len(near)):
        digests[far[link]] += mix(mix(digests[near[link]], 1), identity[link] + 1)
