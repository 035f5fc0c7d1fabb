"""A beam search through a recording that gives only the words of the best path, and their frames."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wfst_asr.base.units import Beams
from wfst_asr.graph.lexicon import END, FIRST_WORD_END, PAUSE
from wfst_asr.search.beam.decoder import Decoder, Search


class Heard(NamedTuple):
    word: str
    start: int
    end: int


def best_words(decoder: Decoder, beams: Beams, blocks: Iterable[np.ndarray], first: int) -> list[Heard]:
    """Search consecutive blocks of scores, which begin at the frame `first`."""
    search = Search(decoder, beams)
    for block in blocks:
        search.feed(block)
    search.finish()
    links, table = search.best_path(), decoder.graph.labels.word_ends
    frames = (links.frames + first).tolist()
    return [
        Heard(table.words[table.word[label - FIRST_WORD_END]], frames[link], frames[link + 1])
        for link, label in enumerate(links.label.tolist())
        if label not in (END, FIRST_WORD_END + PAUSE)
    ]
