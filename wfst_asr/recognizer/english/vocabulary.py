"""Pronunciations for words as a user spells them: from a lexicon in any letter case, or else by G2P."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice, product
from math import prod

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.normalize import speller
from wfst_asr.language.acceptor import SENTENCE_END, SENTENCE_START
from wfst_asr.language.lexicon.lexicon import Lexicon, Pronunciation, is_markup
from wfst_asr.lattice.vocabulary import is_silent
from wfst_asr.recognizer.english.bundle import Bundle

log = logging.getLogger(__name__)

Entries = Mapping[str, tuple[Pronunciation, ...]]

_MAX_COMBINATIONS = 8
_SHOWN = 10


def pronounce(
    words: Iterable[str], lexicon: Entries, guess: Callable[[list[str]], Lexicon], *, pause: str | None = None
) -> Lexicon:
    """A lexicon of these words, spelled as given, without those that can't be pronounced.

    A word is looked up as `speller` does it, so `e-mail` may be spoken as `E` and `MAIL`. `guess`, such as
    `G2p.pronounce`, is asked for the parts that the lexicon lacks, if there are any. A sentence mark of a
    grammar, such as `SENT-START`, is spoken as `pause`.
    """
    wanted = list(dict.fromkeys(words))
    entries = [entry for word in wanted if word in lexicon for entry in lexicon[word]]
    lacking = [word for word in wanted if word not in lexicon and word not in (SENTENCE_START, SENTENCE_END)]
    entries += [Pronunciation(word, (pause,), output="") for word in lacking if pause and is_silent(word)]
    spelled = dict(
        _spellings([word for word in lacking if not (is_markup(word) or is_silent(word))], lexicon)
    )
    unknown = list(dict.fromkeys(part for parts in spelled.values() for part in parts if part not in lexicon))
    guessed = guess(unknown) if unknown else Lexicon()
    if guessed:
        shown = [f"{word} ({' '.join(guessed[word][0].phones)})" for word in islice(guessed, _SHOWN)]
        more = f" and {len(guessed) - _SHOWN} more" * (len(guessed) > _SHOWN)
        log.info("guessed the pronunciation of %s%s", ", ".join(shown), more)
    for word, parts in spelled.items():
        choices = [lexicon.get(part) or guessed.get(part, ()) for part in parts]
        for choice in islice(product(*choices), _MAX_COMBINATIONS if parts else 0):
            phones = tuple(phone for entry in choice for phone in entry.phones)
            probability = prod(entry.probability for entry in choice)
            entries.append(choice[-1]._replace(word=word, phones=phones, probability=probability))
    return Lexicon(entries)


def _spellings(words: list[str], lexicon: Entries) -> Iterator[tuple[str, tuple[str, ...]]]:
    spell = None
    for word in words:
        if word.upper() in lexicon:  # The usual case needs no pass over the whole lexicon.
            yield word, (word.upper(),)
        else:
            spell = spell or speller(lexicon)
            yield word, spell(word)


def completed(words: Iterable[str], lexicon: Lexicon, g2p: StrPath, model: HmmSet) -> Lexicon:
    """`pronounce` with a stored G2P model."""
    from wfst_asr.language.g2p.model import G2p

    return pronounce(words, lexicon, G2p.load(g2p).pronounce, pause=model.context.silence.phone)


def bundle_lexicon(
    words: Iterable[str], bundle: Bundle, dictionary: Lexicon | None = None, model: HmmSet | None = None
) -> Lexicon:
    """`pronounce` with `dictionary`, then the bundle's lexicon, then its G2P model."""
    wanted, pause = list(dict.fromkeys(words)), (model or bundle.model).context.silence.phone
    own = pronounce(wanted, dictionary, lambda _: Lexicon()) if dictionary else Lexicon()
    rest = [word for word in wanted if word not in own]
    return own | pronounce(rest, bundle.lexicon, lambda unknown: bundle.g2p.pronounce(unknown), pause=pause)
