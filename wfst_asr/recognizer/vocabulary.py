"""Pronunciations for words as users write them: in any letter case, in digits, or unknown to the lexicon."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from heapq import nlargest
from itertools import islice
from operator import attrgetter

from wfst_asr.corpus.normalize import speller
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation, is_markup
from wfst_asr.language.written.verbalizer import Reading, Verbalizer, readings_in
from wfst_asr.lattice.vocabulary import is_silent

log = logging.getLogger(__name__)

Entries = Mapping[str, tuple[Pronunciation, ...]]

_MAX_VARIANTS, _MAX_VARIANTS_OF_EACH = 8, 4
"""The most pronunciations of a word in parts: if it has one reading, and for each of several readings."""
_SHOWN = 10


def pronounce(
    words: Iterable[str],
    lexicon: Entries,
    guess: Callable[[list[str]], Lexicon] | None = None,
    *,
    pause: str | None = None,
    verbalizer: Verbalizer | bool | None = None,
    log_guesses: bool = True,
) -> Lexicon:
    """A lexicon of these words, spelled as given, without those that can't be pronounced.

    A word is looked up as `speller` does it, so `e-mail` may be spoken as `E` and `MAIL`. A token such as
    `101` or `Dr.` gets pronunciations for each of its readings, so that the audio picks one; `verbalizer` is
    as for `train_lm`. `guess`, such as `G2p.pronounce`, is asked for the parts that the lexicon lacks, if
    there are any. A grammar's sentence boundary, such as `SENT-START`, is spoken as `pause`.
    """
    wanted = list(dict.fromkeys(words))
    entries = [entry for word in wanted if word in lexicon for entry in lexicon[word]]
    lacking = [word for word in wanted if word not in lexicon and word not in (SENTENCE_START, SENTENCE_END)]
    entries += [Pronunciation(word, (pause,), output="") for word in lacking if pause and is_silent(word)]
    spell = _quick_speller(lexicon)
    read = readings_in(lexicon, spell, verbalizer)
    spoken = {}
    for word in lacking:
        if not (is_markup(word) or is_silent(word)):
            plain, readings = Reading(spell(word), 1.0), read(word)
            is_known = bool(plain.words) and all(part in lexicon for part in plain.words)
            spoken[word] = [plain, *readings] if is_known or not readings else readings
    parts = (part for readings in spoken.values() for reading in readings for part in reading.words)
    unknown = [part for part in dict.fromkeys(parts) if part not in lexicon]
    guessed = guess(unknown) if guess and unknown else Lexicon()
    if guessed and log_guesses:
        _log_guesses(guessed)
    for word, readings in spoken.items():
        limit = _MAX_VARIANTS if len(readings) == 1 else _MAX_VARIANTS_OF_EACH
        for reading in readings:
            choices = [lexicon.get(part) or guessed.get(part, ()) for part in reading.words]
            entries += _joined(word, choices, reading.probability, limit)
    return Lexicon(entries)


def _quick_speller(lexicon: Entries) -> Callable[[str], tuple[str, ...]]:
    """`speller`, without its pass over the whole lexicon where the word is there in upper case."""
    full = cache(lambda: speller(lexicon))
    is_turkish = cache(lambda: "İ" in "".join(lexicon))  # There, I is not the capital of i.

    def spell(word: str) -> tuple[str, ...]:
        is_plain = word.isascii() and word.upper() in lexicon and not ("i" in word and is_turkish())
        return (word.upper(),) if is_plain else full()(word)

    return spell


def _log_guesses(guessed: Lexicon) -> None:
    shown = [f"{word} ({' '.join(guessed[word][0].phones)})" for word in islice(guessed, _SHOWN)]
    more = f" and {len(guessed) - _SHOWN} more" * (len(guessed) > _SHOWN)
    log.info("guessed the pronunciation of %s%s", ", ".join(shown), more)


def _joined(
    word: str, choices: Sequence[Sequence[Pronunciation]], probability: float, limit: int
) -> list[Pronunciation]:
    """The likeliest ways to say a word as several parts in turn, given the pronunciations of each part."""
    found = [Pronunciation(word, (), probability)] if choices else []
    for variants in choices:
        longer = [
            Pronunciation(
                word,
                (*so_far.phones, *entry.phones),
                so_far.probability * entry.probability,
                entry.output if len(choices) == 1 else None,
                entry.pause_probability,
            )
            for so_far in found
            for entry in variants
        ]
        found = longer if len(longer) <= limit else nlargest(limit, longer, attrgetter("probability"))
    return found
