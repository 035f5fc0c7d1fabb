"""The shape of lattice that HTK's tools need, and the way back from it.

Our lattices have words on links, a `!NULL` link for each pause, and no `<s>`. HTK keeps words on nodes.
HLRescore starts its LM at `<s>`, and neither its merging nor HDecode can pass a `!NULL` link, so a pause
must lie inside the word before it. `for_htk` makes those changes, and notes them in fields that HTK passes
over. `restored` undoes them on reading, so that each path has its old words, times and total score again.
"""

from typing import Any

import numpy as np

from wfst_asr.base.ragged import gather_runs
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.lattice import paths
from wfst_asr.lattice.formats.kaldi import ALIGNMENT_FIELD
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.structure import LINK_ARRAYS, AnyLattice, BaseLattice
from wfst_asr.lattice.vocabulary import NULL, SENTENCE_BOUNDARIES

END_WORDS = frozenset({"</S>", "!EXIT", "!SENT_END", "SENT-END"})
START_WORDS = SENTENCE_BOUNDARIES - END_WORDS

PAUSE_FIELDS = PAUSE_SECONDS, PAUSE_SCORE = "pause", "pausescore"
"""The link fields with the length and the acoustic score of the pause at the end of a word."""
ADDED = "added"
"""The header field that lists the words of the links that `for_htk` added."""

MAX_GROWTH = 16
"""Links are copied only while the lattice has at most so many times its old number."""
_MAX_PAUSES_IN_A_ROW = 4
_SCORES = ("acoustic", "lm", "pronunciation")


def for_htk(lattice: AnyLattice) -> AnyLattice:
    """The same paths in HTK's shape. A lattice that HTK made, which has an `lmname`, keeps its words.

    A link with further fields, such as its posterior, can't be copied or joined to another. Such lattices
    keep each link once, and get `!NULL` links as in `words_on_nodes`.
    """
    if ALIGNMENT_FIELD in lattice.link_fields:  # These would overflow HTK's buffers.
        fields = {name: column for name, column in lattice.link_fields.items() if name != ALIGNMENT_FIELD}
        lattice = lattice.replace(link_fields=fields)
    may_copy = not (lattice.link_fields or lattice.cyclic)
    limit = MAX_GROWTH * (lattice.link_count + 2)
    added: list[str] = []
    if not (lattice.cyclic or "lmname" in lattice.header):
        lattice, added = _as_sentence(lattice)
        lattice = _pauses_inside_words(lattice, limit) if may_copy else lattice
    if may_copy and not has_words_on_nodes(lattice):
        lattice = _node_for_each_word(lattice, limit)
    if not has_words_on_nodes(lattice):
        lattice, added = words_on_nodes(lattice), [*added, NULL]
    return lattice.replace(header={**lattice.header, ADDED: " ".join(added)}) if added else lattice


def link_order(lattice: BaseLattice) -> np.ndarray | None:
    """The order in which to write the links of a result of `for_htk`, or None for their own.

    Where two nodes with one word lead to the same node, HLRescore's merging drops one of the two links, and
    of links with equal scores it keeps the last in the file. A determinized lattice is full of such ties,
    so among the links into a node, those on the best paths go last. HMMIRest needs all the links into a node
    to come before those out of it.
    """
    if lattice.cyclic or "lmname" in lattice.header or lattice.link_fields.keys() - PAUSE_FIELDS:
        return None
    return np.lexsort((-paths.shortfalls(lattice), lattice.target))


def restored(lattice: AnyLattice) -> AnyLattice:
    """A lattice that was read from SLF, without what `for_htk` did to it. Copied nodes stay apart."""
    added = lattice.header.get(ADDED, "").split()
    # Only our own files have these fields as numbers; any other field is text.
    has_pauses = PAUSE_SECONDS in lattice.link_fields and lattice.link_fields[PAUSE_SECONDS].dtype != object
    if lattice.cyclic or not (added or has_pauses):
        return lattice
    lattice = lattice.replace(header={key: value for key, value in lattice.header.items() if key != ADDED})
    words = [NULL if word in added else word for word in lattice.words]
    lattice = _pauses_as_links(lattice, words) if has_pauses else lattice.replace(words=words)
    return _without_empty_links(lattice) if added else lattice


def has_words_on_nodes(lattice: BaseLattice) -> bool:
    """Whether all the links into each node have one word and variant, and the start has none."""
    word, variant = np.zeros((2, lattice.node_count), np.int32)
    word[lattice.target], variant[lattice.target] = lattice.word, lattice.variant
    agree = (word[lattice.target] == lattice.word) & (variant[lattice.target] == lattice.variant)
    return bool(agree.all() and word[0] == 0)


def words_on_nodes(lattice: AnyLattice) -> AnyLattice:
    """The same paths, with one word for all links into each node, which HTK's own tools need.

    Where different words end at a node, each gets a node of its own, and a `!NULL` link from there.
    """
    examples, ending_of = _word_endings(lattice.target, _spellings(lattice))
    nodes = lattice.target[examples]
    shared = (np.bincount(nodes)[nodes] > 1) | (nodes == 0)
    moved = shared & (_spellings(lattice)[examples] != 0)
    number = np.where(moved, lattice.node_count + np.cumsum(moved) - 1, nodes)
    return _with_more_links(
        lattice,
        np.append(np.arange(lattice.node_count), nodes[moved]),
        np.append(lattice.source, number[moved]),
        np.append(number[ending_of], nodes[moved]),
    )


def _spellings(lattice: BaseLattice) -> np.ndarray:
    """(links,) a number for each pair of word and variant."""
    return lattice.word.astype(np.int64) << 32 | lattice.variant.astype(np.uint32)


def _word_endings(target: np.ndarray, spellings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A link for each distinct pair of target and spelling, in order of target; and each link's pair."""
    keys = target.astype(np.int64) << 32 | np.unique(spellings, return_inverse=True)[1]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _with_more_links(
    lattice: AnyLattice, nodes: np.ndarray, source: np.ndarray, target: np.ndarray, **changes: Any
) -> AnyLattice:
    """A lattice over copies of these `nodes`. The old links come first, and the rest are empty `!NULL`s."""
    count = len(source) - lattice.link_count

    def longer(column: np.ndarray, blank: float = 0) -> np.ndarray:
        filler = "" if column.dtype == object else blank if column.dtype.kind == "f" else 0
        return np.append(column, np.full(count, filler, column.dtype))

    marks, fields = lattice.marks, changes.pop("link_fields", lattice.link_fields)
    parts = {part: longer(getattr(lattice, part)) for part in LINK_ARRAYS[2:]} | {
        "times": lattice.times[nodes],
        "marks": marks and marks._replace(offsets=np.pad(marks.offsets, (0, count), "edge")),
        "node_fields": {name: column[nodes] for name, column in lattice.node_fields.items()},
        "link_fields": {name: longer(column, np.nan) for name, column in fields.items()},
        "start": 0,
        "end": lattice.node_count - 1,
    }
    return lattice.replace(source=source, target=target, **parts | changes)


def _as_sentence(lattice: AnyLattice) -> tuple[AnyLattice, list[str]]:
    """The lattice with a word for the sentence's start and one for its end, and those that it lacked."""
    present = {word.upper() for word in lattice.words}
    before, after = int(START_WORDS.isdisjoint(present)), int(END_WORDS.isdisjoint(present))
    added = ["<s>"] * before + ["</s>"] * after
    words, last = [*lattice.words, *added], lattice.node_count - 1
    word = np.append(lattice.word, np.arange(len(lattice.words), len(words)))
    # HTK finds a word's output symbol, which is empty for these, only through its variant.
    is_end = np.array([text.upper() in SENTENCE_BOUNDARIES for text in words])[word]
    variant = np.maximum(np.pad(lattice.variant, (0, len(added))), is_end)
    nodes = np.pad(np.arange(lattice.node_count), (before, after), "edge")
    source = np.append(lattice.source + before, [0] * before + [last + before] * after)
    target = np.append(lattice.target + before, [1] * before + [last + before + 1] * after)
    changes = {"words": words, "word": word, "variant": variant, "end": len(nodes) - 1}
    return _with_more_links(lattice, nodes, source, target, **changes), added


def _pauses_inside_words(lattice: AnyLattice, limit: int) -> AnyLattice:
    """Each word link that a `!NULL` link follows gets a copy that takes in that link too."""
    for _ in range(_MAX_PAUSES_IN_A_ROW):
        null, last = lattice.word == 0, lattice.node_count - 1
        follows_words = np.bincount(lattice.target[null], minlength=lattice.node_count) == 0
        taken = null & follows_words[lattice.source] & (lattice.source > 0) & (lattice.target < last)
        pauses = np.flatnonzero(taken)
        pause_offsets = lattice.source[pauses].searchsorted(np.arange(lattice.node_count + 1))
        copies = np.diff(pause_offsets)[lattice.target]
        if not len(pauses) or lattice.link_count + copies.sum() > limit:
            break
        first = np.append(np.flatnonzero(~taken), np.repeat(np.arange(lattice.link_count), copies))
        second = np.append(
            np.full(np.count_nonzero(~taken), -1), pauses[gather_runs(pause_offsets, lattice.target)[1]]
        )
        lattice = _joined(lattice, first, second)
    return lattice


def _joined(lattice: AnyLattice, first: np.ndarray, second: np.ndarray) -> AnyLattice:
    """A lattice whose link i is the link `first[i]` and then the pause `second[i]`, which is -1 for none."""

    def of_pause(column: np.ndarray) -> np.ndarray:
        return np.append(column, 0)[second]

    changes: dict[str, Any] = {
        part: getattr(lattice, part)[first] + of_pause(getattr(lattice, part)) for part in _SCORES
    }
    seconds = (lattice.times[lattice.target] - lattice.times[lattice.source]) / TICKS_PER_SECOND
    changes["link_fields"] = {}
    for name, column in ((PAUSE_SECONDS, seconds), (PAUSE_SCORE, lattice.acoustic)):
        earlier = np.nan_to_num(lattice.link_fields[name][first]) if lattice.link_fields else 0
        total = earlier + of_pause(column)
        changes["link_fields"][name] = np.where(total != 0, total, np.nan)  # NaN is not written.
    if marks := lattice.marks:
        with_empty_row = marks._replace(offsets=np.pad(marks.offsets, (0, 1), "edge"))
        both = with_empty_row.take(np.column_stack([first, second % (lattice.link_count + 1)]).ravel())
        changes["marks"] = both._replace(offsets=both.offsets[::2])
    target = np.where(second < 0, lattice.target[first], lattice.target[second])
    return lattice.expand(np.arange(lattice.node_count), first, lattice.source[first], target, **changes)


def _node_for_each_word(lattice: AnyLattice, limit: int) -> AnyLattice:
    """A copy of each node, with its links out, for each word that ends there. The last node stays one."""
    spellings = _spellings(lattice) * (lattice.target < lattice.node_count - 1)
    examples, ending_of = _word_endings(lattice.target, spellings)
    nodes = np.append(0, lattice.target[examples])
    counts = np.diff(lattice.offsets)[nodes]
    if counts.sum() > limit:
        return lattice
    links = gather_runs(lattice.offsets, nodes)[1]
    return lattice.expand(nodes, links, np.repeat(np.arange(len(nodes)), counts), 1 + ending_of[links])


def _pauses_as_links(lattice: AnyLattice, words: list[str]) -> AnyLattice:
    """The reverse of `_pauses_inside_words`. Words that are followed by the same pause share its link.

    The lattice gets these `words`. A link whose word is then `!NULL` is a pause already.
    """
    seconds, score = lattice.link_fields[PAUSE_SECONDS], lattice.link_fields[PAUSE_SCORE]
    is_word = np.array([word != NULL for word in words])[lattice.word]
    spans = np.maximum(lattice.times[lattice.target] - lattice.times[lattice.source], 0)
    ticks = np.rint(np.clip(seconds * TICKS_PER_SECOND, 0, spans)).astype(np.int64)
    paused = np.flatnonzero((ticks > 0) & is_word)
    keys = np.rec.fromarrays([lattice.target[paused], ticks[paused], score[paused]])
    _, places, pause_of = np.unique(keys, return_index=True, return_inverse=True)
    examples = paused[places]
    ends, middles = lattice.target[examples], lattice.node_count + np.arange(len(examples))
    target, acoustic = np.append(lattice.target, ends), np.append(lattice.acoustic, score[examples])
    target[paused] = middles[pause_of]
    acoustic[paused] -= score[paused]
    word_ticks = np.where(target[: lattice.link_count] != lattice.target, spans - ticks, np.inf)
    return _with_more_links(
        lattice,
        np.append(np.arange(lattice.node_count), ends),
        np.append(lattice.source, middles),
        target,
        times=np.append(lattice.times, lattice.times[ends] - ticks[examples]),
        words=words,
        acoustic=acoustic,
        link_fields={
            name: column for name, column in lattice.link_fields.items() if name not in PAUSE_FIELDS
        },
        marks=lattice.marks and _parted_marks(lattice.marks, word_ticks, examples),
    )


def _parted_marks(marks: Marks, word_ticks: np.ndarray, examples: np.ndarray) -> Marks:
    """Each link's marks as far as its word goes, and then a row for the remaining marks of each example."""
    links, elapsed = marks.links(), np.append(0, np.cumsum(marks.duration))
    in_word = elapsed[1:] - elapsed[marks.offsets[links]] <= word_ticks[links]
    cuts = marks.offsets[:-1] + np.bincount(links[in_word], minlength=len(word_ticks))
    halves = marks._replace(offsets=np.append(np.column_stack([marks.offsets[:-1], cuts]), len(links)))
    return halves.take(np.append(2 * np.arange(len(word_ticks)), 2 * examples + 1))


def _without_empty_links(lattice: AnyLattice) -> AnyLattice:
    """Merge the two nodes of each `!NULL` link that holds nothing, where that makes no new path."""
    source, target, times = lattice.source, lattice.target, lattice.times
    empty = (lattice.word == 0) & (times[source] == times[target])
    for part in _SCORES:
        empty &= getattr(lattice, part) == 0
    for column in lattice.link_fields.values():
        empty &= (column == "") | (column == "0")
    if lattice.marks:
        empty &= np.diff(lattice.marks.offsets) == 0
    merged = np.arange(lattice.node_count)
    only_way_out = empty & (np.bincount(source)[source] == 1) & (source > 0)
    merged[source[only_way_out]] = target[only_way_out]
    merged[target[empty & (source == 0) & (np.bincount(target)[target] == 1)]] = 0
    while (merged != merged[merged]).any():
        merged = merged[merged]
    links = np.flatnonzero(merged[source] != merged[target])
    if merged[-1] == 0 or len(links) == lattice.link_count:
        return lattice
    return lattice.expand(np.arange(lattice.node_count), links, merged[source[links]], merged[target[links]])
