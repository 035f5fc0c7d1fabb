"""Probabilities of pronunciations, and of a pause after each word, from alignments."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from wfst_asr.graph.lexicon import PAUSE
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation
from wfst_asr.search.alignment import Alignment


def estimate_pronunciations(
    lexicon: Lexicon, alignments: Mapping[str, Alignment], *, prior: float = 5.0
) -> Lexicon:
    """The lexicon with probabilities counted from alignments that were made with it.

    A word's commonest variant gets 1, so that words with many variants aren't penalised. Counts start
    at one. Each variant's chance of a pause is smoothed with `prior` observations of the overall rate.
    """
    uses, pauses = Counter[tuple[str, int]](), Counter[tuple[str, int]]()
    for alignment in alignments.values():
        table, marks = alignment.table, alignment.word_ends
        paused = np.append(marks[1:] == PAUSE, False)[marks != PAUSE]
        spoken = marks[marks != PAUSE]
        keys = list(
            zip(
                (table.words[word] for word in table.word[spoken]),
                table.variant[spoken].tolist(),
                strict=True,
            )
        )
        uses.update(keys)
        pauses.update(key for key, pause in zip(keys, paused, strict=True) if pause)
    rate = (pauses.total() + 1) / (uses.total() + 2)

    def counted(word: str, variant: int, entry: Pronunciation) -> Pronunciation:
        most = max(uses[word, other + 1] for other in range(len(lexicon[word])))
        probability = (uses[word, variant] + 1) / (most + 1) if most else entry.probability
        chance = (pauses[word, variant] + prior * rate) / (uses[word, variant] + prior)
        return entry._replace(probability=probability, pause_probability=chance)

    return Lexicon(
        counted(word, *pair) for word, entries in lexicon.items() for pair in enumerate(entries, 1)
    )
