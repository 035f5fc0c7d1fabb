"""Recognition with a bundled system, such as the English one that comes with the package."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

from wfst_asr.acoustic.gaussian.model import Model, require_gaussians
from wfst_asr.acoustic.kinds import model_to_tree
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.base import storage
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.audio import Audio
from wfst_asr.corpus.utterance import Utterance, by_speaker
from wfst_asr.features.audio import duration
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.grammar.slots import fill_slots
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.language.written.verbalizer import Verbalizer
from wfst_asr.recognizer.batches import recognize_in_batches
from wfst_asr.recognizer.english.bundle import Bundle
from wfst_asr.recognizer.english.cache import cached
from wfst_asr.recognizer.english.vocabulary import bundle_lexicon
from wfst_asr.recognizer.language import Language, words_of
from wfst_asr.recognizer.passes.decoding import Decode
from wfst_asr.recognizer.passes.interface import Pass
from wfst_asr.recognizer.recognizer import FORMAT_VERSION, Recognizer, Result
from wfst_asr.recognizer.streaming import Stream
from wfst_asr.recognizer.system import Step, System
from wfst_asr.search.beam.decoder import Beams

ADAPTATION_SECONDS = 6.0
"""A speaker with less speech gets no second pass."""

_LM_BEAMS, _GRAMMAR_BEAMS = Beams(230.0, max_active=5000, lattice=120.0), Beams(250.0)
_SHARPNESS = 0.6
"""Flattens the posteriors of Gaussians, which are too sure of themselves. A network's need none of that."""
_UNWEIGHTED_PENALTY = -70.0
"""Takes the place of an LM's cost for each word, without which a loop inserts short words."""
_LENIENCE = 1.2
"""Gaussians fit right words worse too, when voices and microphones are unlike those that trained them."""
_LARGEST_UNCACHED = 5000
"""A smaller grammar or LM compiles about as quickly as it loads."""


class Transcriber:
    """Turns audio into words with a bundle's models, and with its LM or any other `language`.

    `model` takes the place of the bundle's models. A CTC network needs nothing else of the bundle: without
    a `language`, it spells all words itself.
    `dictionary` has pronunciations that go before the bundle's. Large graphs are kept in the folder `cache`,
    by default `cache_folder()`. `reject` is a threshold as for `Recognizer`, or True for the model's own.
    `verbalizer` reads numbers and abbreviations in place of the English one; its graphs are not kept.
    """

    def __init__(
        self,
        language: Language | None = None,
        *,
        model: AcousticModel | None = None,
        bundle: Bundle | None = None,
        dictionary: Lexicon | None = None,
        cache: StrPath | None = None,
        reject: float | bool | None = None,
        verbalizer: Verbalizer | None = None,
    ) -> None:
        self.bundle, self._is_bundled = bundle or Bundle.english(), model is None
        self.model = model or self.bundle.model
        self._language, self._dictionary, self._cache = language, dictionary, cache
        self._verbalizer = verbalizer
        if verbalizer and (language is None or self._spells):
            raise WfstAsrError(
                "a verbalizer needs a grammar or an LM, and a model that doesn't spell its words"
            )
        if reject is True:
            reject = self.model.defaults.reject * (_LENIENCE if self._is_bundled and self._adapts else 1)
        self._reject = None if reject is False else reject

    @cached_property
    def recognizer(self) -> Recognizer:
        """That of the first pass, which a `Stream` can use."""
        bundle, language = self.bundle, self._language
        if self._verbalizer or (self._spells if language is None else _size(language) <= _LARGEST_UNCACHED):
            recognizer = self._compile()
        else:
            from importlib.metadata import version

            own = [None if part is None else part.to_tree() for part in (language, self._dictionary)]
            own += [] if self._is_bundled else [model_to_tree(self.model)]
            key = storage.fingerprint([version("wfst-asr"), FORMAT_VERSION, bundle.fingerprint, own])
            recognizer = cached(key, self._compile, self._cache)
        if not self._is_bundled:
            return replace(recognizer, reject=self._reject)
        beams = _GRAMMAR_BEAMS if language and _size(language) <= _LARGEST_UNCACHED else _LM_BEAMS
        unweighted = isinstance(language, Grammar) and not language.acceptor.fst.weight.any()
        scales = bundle.scales.changed(word_penalty=_UNWEIGHTED_PENALTY if unweighted else None)
        return replace(recognizer, scales=scales, beams=beams, reject=self._reject)

    def system(self, *, adapt: bool = True) -> System:
        """The passes: decoding, adaptation and decoding again, and for an n-gram, rescoring and consensus."""
        steps = list((self._adapting() if adapt and self._adapts else System.of(self.recognizer)).steps)
        for work in self._lattice_passes():
            steps.append(Step(work.kind, work, (steps[-1].name,)))
        return System(tuple(steps))

    def stream(self, rate: float, **options: Any) -> Stream:
        """A `Stream` with all the passes but adaptation. `options` are those of `Stream`."""
        return Stream(self.recognizer, rate, passes=self._lattice_passes(), **options)

    def with_slots(self, slots: Mapping[str, Grammar | Iterable[str]]) -> Transcriber:
        """A copy whose grammar or LM has these slots filled, each with a grammar or with phrases."""
        language = self._language or self.bundle.lm
        grammars = {
            name: each if isinstance(each, Grammar) else Grammar.from_phrases(each)
            for name, each in slots.items()
        }
        filled = copy(self)
        vars(filled).pop("recognizer", None)
        filled._language = fill_slots(
            language if isinstance(language, Grammar) else language.to_acceptor(), grammars
        )
        return filled

    def transcribe(
        self,
        utterances: Iterable[Utterance],
        *,
        adapt: bool = True,
        lattices: bool = False,
        detect_speech: bool = True,
    ) -> Iterator[Result]:
        """A result for each utterance, in the order given. Speakers with enough speech are adapted to."""
        given, plain = list(utterances), self.system(adapt=False)
        adapting = self.system() if adapt and self._adapts else plain

        def run(audio: Audio) -> dict[str, Result]:
            shares: dict[bool, set[str]] = defaultdict(set)
            for speaker, own in by_speaker(audio.utterances).items():
                shares[adapting is not plain and sum(map(_seconds, own)) >= ADAPTATION_SECONDS].add(speaker)
            results: dict[str, Result] = {}
            for enough, speakers in shares.items():
                some = audio.subset(each for each in audio.utterances if each.speaker in speakers)
                results |= (adapting if enough else plain).results(some, lattices=lattices)
            return results

        cutter = plain.cutter(detect_speech=detect_speech)._replace(keep_trimmed=False)
        ready = dict[str, Result]()
        results = recognize_in_batches(given, cutter, run, rejecting=self._reject is not None)
        with closing(results):
            for utterance in given:
                while utterance.name not in ready:
                    result = next(results)
                    ready[result.transcript.name] = result
                yield ready.pop(utterance.name)

    @property
    def _adapts(self) -> bool:
        """Only Gaussians can be adapted."""
        return isinstance(self.model, Model)

    @property
    def _spells(self) -> bool:
        return self.model.units is not None

    def _lattice_passes(self) -> list[Pass]:
        if isinstance(self._language, Grammar):
            return []
        from wfst_asr.recognizer.passes.lattice_passes import Consensus, Rescore

        larger = self.bundle.rescoring_lm if self._language is None and self._is_bundled else None
        rescoring = [] if larger is None else [Rescore(larger, self.bundle.scales, _LM_BEAMS.beam)]
        return [*rescoring, Consensus(_SHARPNESS if self._adapts else 1.0)]

    def _adapting(self) -> System:
        from wfst_asr.recognizer.passes.adaptive import Adapt

        first, model = replace(self.recognizer, reject=None), require_gaussians(self.model, "adaptation")
        adaptive = self.bundle.adaptive_model if self._is_bundled else None
        second = self.recognizer.with_model(adaptive or model)
        adaptation = Adapt(adaptive or model, first.lexicon, unadapted=adaptive and model)
        return System(
            (
                Step("first", Decode(first)),
                Step("adapt", adaptation, ("first",)),
                Step("second", Decode(second), ("adapt",)),
            )
        )

    def _compile(self) -> Recognizer:
        if self._spells:
            return Recognizer.compile(self.model, self._dictionary, self._language)
        language = self.bundle.lm if self._language is None else self._language
        lexicon = bundle_lexicon(
            words_of(language), self.bundle, self._dictionary, self.model.hmms, self._verbalizer
        )
        return Recognizer.compile(self.model, lexicon, language)


def _seconds(utterance: Utterance) -> float:
    with suppress(WfstAsrError, OSError):  # Decoding will say what is wrong with it.
        return duration(utterance.path, *utterance.times())
    return 0.0


def _size(language: Language) -> int:
    return language.acceptor.fst.arc_count if isinstance(language, Grammar) else sum(language.sizes)
