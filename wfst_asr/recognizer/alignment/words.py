"""From the tokens of transcripts, as users write them, to words with pronunciations."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.normalize import UNSPACED, normalize, speller, split_characters
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.language.lexicon.lexicon import Lexicon, is_markup
from wfst_asr.language.written.verbalizer import Verbalizer, join_amounts
from wfst_asr.recognizer.english.bundle import Bundle
from wfst_asr.recognizer.english.vocabulary import bundle_lexicon, completed
from wfst_asr.recognizer.open_vocabulary import written_lexicon
from wfst_asr.recognizer.vocabulary import pronounce

_LONG_LABEL = re.compile(r"(?m)^(\[[^\[\]]{1,60}\])[.,;:!?]*$")


def transcript_lexicon(
    utterances: Iterable[Utterance],
    model: AcousticModel,
    dictionary: Lexicon | None = None,
    *,
    g2p: StrPath | None = None,
    bundle: Bundle | None = None,
    verbalizer: Verbalizer | None = None,
) -> Lexicon:
    """A lexicon for `align`: the dictionary, then a stored G2P model, then a bundle's lexicon and G2P model.

    What the last two add is listed under the tokens as they are written, so results keep those.
    """
    lexicon = dictionary or Lexicon()
    tokens = _distinct(_tokenized(utterances, lexicon))
    if g2p:
        lexicon = lexicon | completed(tokens, lexicon, g2p, model.hmms, verbalizer)
    return bundle_lexicon(tokens, bundle, lexicon, model.hmms, verbalizer) if bundle else lexicon


def spoken_words(
    utterances: Iterable[Utterance], model: AcousticModel, lexicon: Lexicon, verbalizer: Verbalizer | None
) -> tuple[list[Utterance], Lexicon]:
    """The utterances with the words to align, and the pronunciations of those that have any.

    A token becomes the lexicon's words for it. One that is read aloud in other words, such as `1839`, stays
    as it is and gets a pronunciation for each reading. So does every token for a model that spells.
    """
    given = _tokenized(utterances, lexicon)
    tokens = _distinct(given)
    if model.units is not None:
        return given, written_lexicon(tokens, model, lexicon, verbalizer).subset(tokens)
    spell = speller(lexicon)
    unknown = [token for token in tokens if not all(word in lexicon for word in spell(token))]
    read = pronounce(unknown, lexicon, pause=model.hmms.context.silence.phone, verbalizer=verbalizer)
    whole = {*read, *(token for token in tokens if is_markup(token) and " " in token)}
    given = _replaced(given, lambda token: (token,) if token in whole else spell(token))
    return given, lexicon.subset(_distinct(given)) | read


def _tokenized(utterances: Iterable[Utterance], lexicon: Lexicon) -> list[Utterance]:
    """With one token for each thing that gets a time. A token keeps the punctuation at its edges."""
    spell = speller(lexicon)

    def cut(word: str) -> Iterator[str]:
        """A script without spaces is cut into the lexicon's longest words, or else into characters."""
        for part in spell(word) if UNSPACED.search(word) else (word,):
            yield from (part,) if part in lexicon else split_characters([part])

    def parts(token: str) -> Sequence[str]:
        words = normalize(token)
        if len(words) == 1 and is_markup(words[0]) and token not in lexicon:
            return words  # A label loses its punctuation, or it would be pronounced.
        if (
            token in lexicon
            or is_markup(token)
            or (len(words) == len(token.split()) and not UNSPACED.search(token))
        ):
            return (token,)
        return [part for word in words for part in cut(word)]

    joined = (replace(u, words=u.words and _joined(u.words)) for u in utterances)
    return _replaced(joined, parts)


def _joined(tokens: Sequence[str]) -> tuple[str, ...]:
    """`$5 million` and `[door slams]` are one token each."""
    text = _LONG_LABEL.sub(lambda label: label[1].replace("\n", " "), "\n".join(tokens))
    return tuple(join_amounts(text.split("\n")))


def _replaced(utterances: Iterable[Utterance], words_of: Callable[[str], Sequence[str]]) -> list[Utterance]:
    words_of = cache(words_of)
    return [
        replace(each, words=each.words and tuple(word for token in each.words for word in words_of(token)))
        for each in utterances
    ]


def _distinct(utterances: Iterable[Utterance]) -> list[str]:
    return sorted({word for each in utterances for word in each.words or ()})
