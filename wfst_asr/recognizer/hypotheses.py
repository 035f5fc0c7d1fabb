"""From a search's links to transcripts and lattices, with exact LM scores."""

import logging
from typing import Any

import numpy as np

from wfst_asr.corpus.transcripts.transcript import Segment, Transcript
from wfst_asr.graph.lexicon import END, FIRST_WORD_END, PAUSE
from wfst_asr.language.acceptor import SENTENCE_END
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.paths import best_links, shortfalls
from wfst_asr.lattice.vocabulary import NULL
from wfst_asr.recognizer.language import Language
from wfst_asr.recognizer.open_vocabulary import UnknownWords
from wfst_asr.search.beam.decoder import Search
from wfst_asr.search.beam.trace import Links

log = logging.getLogger(__name__)

MAX_DENSITY = 12_000
"""Links a second. Good models give far fewer; with more, determinizing can take minutes."""

_LEAST_SECONDS = 4
"""A shorter utterance may have as many links as one of this length."""

_ROUNDING = 0.01
"""How far sums of a graph's weights may stray from the LM's scores."""


def back_off_gain(search: Search, language: Language | None) -> float:
    """What the best path of a finished search gained by backing off where the LM doesn't.

    No path scores worse in the graph than under the exact LM, so the exactly best one lies within
    this much of the graph's best. If it is 0, they are the same.
    """
    if not (search.complete and isinstance(language, NgramModel)):
        return 0.0
    links, table = search.best_path(), search.decoder.graph.labels.word_ends
    word_ends = _word_ends(links)
    exact = language.word_scores(table.words[word] for word in table.word[word_ends[word_ends != PAUSE]])
    gain = float(-links.lm.sum() - exact.sum())
    return search.decoder.scales.lm * (gain + _ROUNDING) if gain > _ROUNDING else 0.0


def exact_path(search: Search, language: NgramModel) -> Links:
    """The path of a finished search's lattice that is best under the exact LM."""
    links = search.links()
    numbered = _raw_lattice(search, links, 1, link_fields={"link": np.arange(len(links.label))})
    lattice = numbered.rescore(language)
    path = lattice.link_fields["link"][best_links(lattice)]
    nodes = np.arange(len(path) + 1)
    frames = links.frames[np.append(0, links.target[path])]
    return Links(frames, nodes[:-1], nodes[1:], links.label[path], links.cost[path], links.lm[path])


def to_transcript(
    search: Search, language: Language | None, frame_ticks: int, name: str, path: Links | None = None
) -> Transcript:
    """A path's words: by default, the best so far. Without `language`, LM scores are the graph's own."""
    links = search.best_path() if path is None else path
    scales, table = search.decoder.scales, search.decoder.graph.labels.word_ends
    word_ends, acoustic = _word_ends(links), _acoustic(search, links)
    scored = (word_ends != PAUSE) | (links.label == END)
    words = [table.words[word] for word in table.word[word_ends[word_ends != PAUSE]]]
    parse = language.parse(words) if isinstance(language, Grammar) else None
    lm = np.zeros(len(word_ends))
    if parse is not None:
        lm[scored] = parse.scores[: scored.sum()]
    elif language is None or isinstance(language, Grammar):
        lm[scored] = -np.diff(np.cumsum(links.lm)[scored], prepend=0)
    else:
        lm[scored] = language.word_scores(words)[: scored.sum()]
    times = (links.frames.astype(np.int64) * frame_ticks).tolist()
    found = table.segments(word_ends, times, acoustic, lm, scales)
    if len(links.label) and links.label[-1] == END:
        score = float(lm[-1])
        found[-1] = Segment(SENTENCE_END, times[-2], times[-1], scales.lm * score, 0.0, score, silent=True)
    segments = tuple(found)
    return (
        Transcript(name, segments, tags=parse.tags, slots=parse.slots)
        if parse
        else Transcript(name, segments)
    )


def to_lattice(
    search: Search,
    language: Language | None,
    frame_ticks: int,
    name: str,
    *,
    density: float | None = None,
    unknown: UnknownWords | None = None,
) -> Lattice | None:
    """Every word sequence within the lattice beam, once, with its best alignment; None if no word ended.

    `density` tightens the beam until there are at most so many links a second to determinize.
    Without it the bound is `MAX_DENSITY`, and a warning says when that takes effect.
    """
    links = search.links()
    if not len(links.label):
        return None
    raw = _raw_lattice(search, links, frame_ticks, name=name)
    beam = search.lattice_beam
    most = None if density else int(MAX_DENSITY * max(_LEAST_SECONDS, raw.seconds))
    crowded = most is None or raw.link_count > most
    if crowded and (pruned := raw.prune(density=density or None, max_links=most)) is not raw:
        raw, beam = pruned, min(beam, float(shortfalls(pruned).max()))
    if not density and beam < search.beams.lattice:
        log.warning("%s: too many links a second; the lattice beam is cut to %.0f", name, beam)
    if unknown:
        raw = unknown.in_lattice(raw, beam)
    lattice = raw.determinize(beam if beam < np.inf else None)
    if not isinstance(language, NgramModel):
        return lattice
    return unknown.rescored(lattice, language) if unknown else lattice.rescore(language)


def _raw_lattice(search: Search, links: Links, frame_ticks: int, **parts: Any) -> Lattice:
    word_ends, table = _word_ends(links), search.decoder.graph.labels.word_ends
    used, word = np.unique(
        np.append(0, np.where(links.label == END, len(table.words), table.word[word_ends])),
        return_inverse=True,
    )
    words = [
        NULL,
        *(table.words[index] if index < len(table.words) else SENTENCE_END for index in used[1:].tolist()),
    ]
    return Lattice(
        words=words,
        times=links.frames.astype(np.int64) * frame_ticks,
        source=links.source,
        target=links.target,
        word=word[1:],
        acoustic=_acoustic(search, links),
        lm=-links.lm,
        pronunciation=table.score[word_ends],
        variant=table.variant[word_ends],
        scales=search.decoder.scales,
        outputs={word: table.outputs[word] for word in words if word in table.outputs},
        **parts,
    )


def _word_ends(links: Links) -> np.ndarray:
    """END has no word end of its own; that of the pause costs nothing and names no word."""
    return np.where(links.label == END, PAUSE, links.label - FIRST_WORD_END)


def _acoustic(search: Search, links: Links) -> np.ndarray:
    scales, labels = search.decoder.scales, search.decoder.graph.labels
    acoustic = scales.lm * links.lm - links.cost - labels.word_end_scores(links.label, scales)
    return np.where(links.label == END, 0.0, acoustic)
