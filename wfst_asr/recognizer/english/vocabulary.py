"""`pronounce` with a stored G2P model, or with the lexicon and G2P model of a bundle."""

from collections import ChainMap
from collections.abc import Iterable
from typing import Any

from wfst_asr.acoustic.hmm_set import HmmSet
from wfst_asr.base.files import StrPath
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.language.written.verbalizer import Verbalizer
from wfst_asr.recognizer.english.bundle import Bundle
from wfst_asr.recognizer.vocabulary import pronounce


def completed(
    words: Iterable[str],
    lexicon: Lexicon,
    g2p: StrPath | None,
    model: HmmSet,
    verbalizer: Verbalizer | None = None,
) -> Lexicon:
    """`pronounce` with a stored G2P model, if one is given."""
    from wfst_asr.language.g2p.model import G2p

    guess = G2p.load(g2p).pronounce if g2p else None
    return pronounce(words, lexicon, guess, pause=model.context.silence.phone, verbalizer=verbalizer)


def bundle_lexicon(
    words: Iterable[str],
    bundle: Bundle,
    dictionary: Lexicon | None = None,
    model: HmmSet | None = None,
    verbalizer: Verbalizer | None = None,
) -> Lexicon:
    """`pronounce` with `dictionary`, then the bundle's lexicon, then its G2P model."""
    wanted, pause = list(dict.fromkeys(words)), (model or bundle.model.hmms).context.silence.phone
    own = pronounce(wanted, dictionary, verbalizer=False) if dictionary else Lexicon()
    rest = [word for word in wanted if word not in own]
    layers: list[Any] = [dictionary, bundle.lexicon]
    lexicon = ChainMap(*layers) if dictionary else bundle.lexicon
    return own | pronounce(
        rest, lexicon, lambda unknown: bundle.g2p.pronounce(unknown), pause=pause, verbalizer=verbalizer
    )
