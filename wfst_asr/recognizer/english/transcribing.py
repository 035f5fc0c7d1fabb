"""Recognition with a bundled system, such as the English one that comes with the package."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.audio import duration
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.recognizer.english.bundle import Bundle
from wfst_asr.recognizer.english.cache import cached
from wfst_asr.recognizer.english.vocabulary import bundle_lexicon
from wfst_asr.recognizer.language import Language, words_of
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.recognizer import FORMAT_VERSION, Recognizer, Result
from wfst_asr.recognizer.system import Step, System
from wfst_asr.search.beam.decoder import Beams

ADAPTATION_SECONDS = 6.0
"""A speaker with less audio gets no second pass."""

_LM_BEAMS, _GRAMMAR_BEAMS = Beams(190.0, lattice=120.0), Beams(250.0)
_SHARPNESS = 0.6
_UNWEIGHTED_PENALTY = -70.0
"""Takes the place of an LM's cost for each word, without which a loop inserts short words."""
_LARGEST_UNCACHED = 5000
"""A smaller grammar or LM compiles about as quickly as it loads."""


class Transcriber:
    """Turns audio into words with a bundle's models, and with its LM or any other `language`.

    `dictionary` has pronunciations that go before the bundle's. Large graphs are kept in the folder `cache`,
    by default `cache_folder()`. `reject` is as for `Recognizer`.
    """

    def __init__(
        self,
        language: Language | None = None,
        *,
        bundle: Bundle | None = None,
        dictionary: Lexicon | None = None,
        cache: StrPath | None = None,
        reject: float | None = None,
    ) -> None:
        self.bundle = bundle or Bundle.english()
        self._language, self._dictionary, self._cache, self._reject = language, dictionary, cache, reject

    @cached_property
    def recognizer(self) -> Recognizer:
        """That of the first pass, which a `Stream` can use."""
        bundle, language = self.bundle, self._language
        if language is not None and _size(language) <= _LARGEST_UNCACHED:
            recognizer = self._compile()
        else:
            from importlib.metadata import version

            own = [None if part is None else part.to_tree() for part in (language, self._dictionary)]
            key = storage.fingerprint([version("wfst-asr"), FORMAT_VERSION, bundle.fingerprint, own])
            recognizer = cached(key, self._compile, self._cache)
        beams = _GRAMMAR_BEAMS if language and _size(language) <= _LARGEST_UNCACHED else _LM_BEAMS
        unweighted = isinstance(language, Grammar) and not language.acceptor.fst.weight.any()
        scales = bundle.scales.changed(word_penalty=_UNWEIGHTED_PENALTY if unweighted else None)
        return replace(recognizer, scales=scales, beams=beams, reject=self._reject)

    def system(self, *, adapt: bool = True) -> System:
        """The passes: decoding, adaptation and decoding again, and for an n-gram, rescoring and consensus."""
        steps = list((self._adapting() if adapt else System.of(self.recognizer)).steps)
        if not isinstance(self._language, Grammar):
            from wfst_asr.recognizer.passes.lattice_passes import Consensus, Rescore

            if self._language is None and self.bundle.rescoring_lm is not None:
                work = Rescore(self.bundle.rescoring_lm, self.bundle.scales, _LM_BEAMS.beam)
                steps.append(Step("rescore", work, (steps[-1].name,)))
            steps.append(Step("consensus", Consensus(_SHARPNESS), (steps[-1].name,)))
        return System(tuple(steps))

    def transcribe(
        self, utterances: Iterable[Utterance], *, adapt: bool = True, lattices: bool = False
    ) -> Iterator[Result]:
        """A result for each utterance, in the order given. Speakers with enough audio are adapted to."""
        given, seconds = list(utterances), Counter[str]()
        for utterance in given if adapt else ():
            with suppress(WfstAsrError, OSError):  # Decoding will say what is wrong with it.
                seconds[utterance.speaker] += duration(utterance.path, *utterance.times())  # type: ignore[assignment]
        adapts = [seconds[utterance.speaker] >= ADAPTATION_SECONDS for utterance in given]
        sources = {
            kind: self.system(adapt=kind).decode(
                [utterance for utterance, own in zip(given, adapts, strict=True) if own == kind],
                lattices=lattices,
            )
            for kind in set(adapts)
        }
        ready: dict[str, Result] = {}
        for utterance, kind in zip(given, adapts, strict=True):
            while utterance.name not in ready:
                result = next(sources[kind])
                ready[result.transcript.name] = result
            yield ready.pop(utterance.name)

    def _adapting(self) -> System:
        from wfst_asr.recognizer.passes.adaptive import Adapt

        first, adaptive = replace(self.recognizer, reject=None), self.bundle.adaptive_model
        second = self.recognizer.with_model(adaptive or first.model)
        adaptation = Adapt(
            adaptive or self.bundle.model, first.lexicon, unadapted=adaptive and self.bundle.model
        )
        return System(
            (
                Step("first", Decode(first)),
                Step("adapt", adaptation, ("first",)),
                Step("second", Decode(second), ("adapt",)),
            )
        )

    def _compile(self) -> Recognizer:
        language = self.bundle.lm if self._language is None else self._language
        lexicon = bundle_lexicon(words_of(language), self.bundle, self._dictionary)
        return Recognizer.compile(self.bundle.model, lexicon, language)


def _size(language: Language) -> int:
    return language.acceptor.fst.arc_count if isinstance(language, Grammar) else sum(language.sizes)
