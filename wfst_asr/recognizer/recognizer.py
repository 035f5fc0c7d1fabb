"""A compiled recognizer: a model, its graph, its language and its settings."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pynini

from wfst_asr.acoustic.gaussian.scoring import speaker_scores
from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.acoustic.kinds import AnyModel
from wfst_asr.acoustic.model import AcousticModel
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.parallel import parallel_map
from wfst_asr.base.stored import StoredFile
from wfst_asr.base.units import Scales
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.graph.compiler import Compiler
from wfst_asr.graph.graph import Graph
from wfst_asr.graph.transducers import Transducers, graph_to_pynini, write_fst
from wfst_asr.language.acceptor import UNKNOWN, WordAcceptor
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.recognizer.graph_cache import cached_graph
from wfst_asr.recognizer.hypotheses import back_off_gain, exact_path, to_lattice, to_transcript
from wfst_asr.recognizer.language import (
    Language,
    StoredLanguage,
    backs_off_often,
    graph_lm_for,
    usable,
    words_of,
)
from wfst_asr.recognizer.open_vocabulary import UnknownWords, any_words, opened, written_lexicon
from wfst_asr.recognizer.rejection import misfit, rejected
from wfst_asr.search.beam.decoder import Beams, Decoder, Search
from wfst_asr.search.beam.lm_difference import LmDifference
from wfst_asr.search.free_loop import FreeLoop

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
"""Of recognizers, systems and passes. Version 1 held Gaussian models only, and named no kind of model."""
_RETRY_FACTOR = 3


class Result(NamedTuple):
    transcript: Transcript
    lattice: Lattice | None = None


@dataclass(frozen=True, eq=False)
class Recognizer(StoredFile):
    """Change its scales or beams with `dataclasses.replace`, and its model with `with_model`."""

    file_format = "recognizer", FORMAT_VERSION

    model: AnyModel
    graph: Graph
    language: StoredLanguage
    """Gives each word its exact score, which the graph's back-off arcs and pushed weights don't."""
    lexicon: Lexicon
    scales: Scales
    beams: Beams
    reject: float | None = None
    """Reject an utterance whose `rejection.misfit` is above this."""
    graph_lm: NgramModel | None = None
    """The LM that the graph was compiled from, if that is not `language`, which the search then applies."""

    def __post_init__(self) -> None:
        if self.graph_lm is not None and not isinstance(self.language, NgramModel):
            raise WfstAsrError("only an n-gram LM without slots can be applied on the fly")
        self.graph.labels.check(self.model.hmms)
        if self.reject is not None and not self.reject > 0:
            raise WfstAsrError("the rejection threshold must be above 0")
        if not (
            self.scales.lm >= 0
            and self.scales.acoustic == 1
            and np.isfinite(list(asdict(self.scales).values())).all()
        ):
            raise WfstAsrError(
                "scales must be finite, with an LM scale of 0 or more and an acoustic scale of 1"
            )

    @classmethod
    def compile(
        cls,
        model: AcousticModel,
        lexicon: Lexicon | None = None,
        language: NgramModel | Grammar | None = None,
        *,
        scales: Scales | None = None,
        beams: Beams | None = None,
        cache: StrPath | None = None,
        open_vocabulary: bool = True,
        on_the_fly: bool | None = None,
    ) -> Recognizer:
        """Compile HCLG. With `cache`, a folder, a graph is compiled only once for its tying and language.

        Words are looked up as `pronounce` does it. An n-gram's words and a slot's entries that can't be
        pronounced are logged and left out; a grammar's other words are an error.
        The scales and beams are by default the model's.

        With `on_the_fly`, only an n-gram's likeliest bigrams are compiled, and the search applies the whole
        of it. That is the default for one of over 2 million n-grams.

        A model with `units`, such as a CTC network, needs no lexicon. With `open_vocabulary` it also spells
        the words that an n-gram lacks, and it needs no language at all.
        """
        lexicon = lexicon or Lexicon()
        if model.units is None and (language is None or not lexicon):
            raise WfstAsrError("this model needs a dictionary, and an LM or a grammar")
        model = model.for_vocabulary(0 if language is None else len(words_of(language)))
        language = any_words() if language is None else language
        if model.units is not None:
            lexicon = written_lexicon(words_of(language), model, lexicon)
            if isinstance(language, NgramModel):
                language = opened(language) if open_vocabulary else language
                lexicon = lexicon.subset(word for word in lexicon if open_vocabulary or word != UNKNOWN)
        lexicon = usable(language, lexicon, model.hmms)
        graph_lm = graph_lm_for(language, on_the_fly)
        compiled = graph_lm or language

        def make() -> Graph:
            return Compiler(model.hmms, lexicon).graph(_acceptor(compiled, lexicon))

        graph = (
            make()
            if cache is None
            else cached_graph(cache, [model.hmms.tying, lexicon.to_tree(), compiled.to_tree()], make)
        )
        scales, beams = scales or model.defaults.scales, beams or model.defaults.beams
        return cls(model, graph, language, lexicon, scales, beams, graph_lm=graph_lm)

    def with_model(self, model: AcousticModel) -> Recognizer:
        """The same graph with another model of the same tying, such as a re-estimated one."""
        if model.hmms.tying != self.model.hmms.tying:
            raise WfstAsrError("the model's tying differs from the graph's; compile a recognizer for it")
        return replace(self, model=model)

    def with_lm(self, lm: NgramModel) -> Recognizer:
        """The same graph with another n-gram, which the search applies on the fly.

        Only the words that are in both the graph and `lm` can be recognized. To add words, compile again.
        """
        compiled = self.graph_lm or self.language
        if not isinstance(compiled, NgramModel):
            raise WfstAsrError("only a recognizer that was compiled from an n-gram LM can take another")
        if not any(word in lm for word in self.lexicon if word != UNKNOWN):
            raise WfstAsrError("the LM has none of the recognizer's words; check its letter case")
        if new := [word for word in lm.words if word not in compiled and word != UNKNOWN]:
            log.warning(
                "the graph lacks %d of the LM's words, such as %s; compile to add them", len(new), new[0]
            )
        is_open = self.model.units is not None and UNKNOWN in self.lexicon
        return replace(self, language=opened(lm) if is_open else lm, graph_lm=compiled)

    def with_settings(
        self,
        *,
        lm_scale: float | None = None,
        word_penalty: float | None = None,
        pron_scale: float | None = None,
        **beams: float | None,
    ) -> Recognizer:
        """The recognizer with other scales, and other fields of `Beams`. None leaves a setting as it is."""
        scales = self.scales.changed(lm=lm_scale, word_penalty=word_penalty, pronunciation=pron_scale)
        given: dict[str, Any] = {name: value for name, value in beams.items() if value is not None}
        return replace(self, scales=scales, beams=replace(self.beams, **given))

    def decode(
        self,
        features: FeatureSet,
        *,
        transforms: Mapping[str, Transform] | None = None,
        lattices: bool = False,
    ) -> Iterator[Result]:
        """Recognize each utterance in parallel, with its speaker's transform if there is one.

        One whose speaker has only digital silence gets no words and no lattice.
        """
        scores = speaker_scores(features, self.model, transforms or {})
        _ = self.decoder  # Made once, before the workers start.

        def work(utterance: Utterance) -> Result:
            name = utterance.name
            if not features.moments(name, self.model.front_end).frames:
                # Normalised by itself, silence would look like average speech.
                return Result(Transcript(name, rejected=self.reject is not None))
            try:
                return self.decode_scores(scores(name), name=name, lattice=lattices)
            except WfstAsrError as error:
                return Result(Transcript(name, problem=str(error)))

        return parallel_map(work, features.utterances, progress="decoding", processes=lattices)

    def decode_features(self, features: np.ndarray, *, name: str = "", lattice: bool = False) -> Result:
        """Recognize the front end's (frames, dimension) output."""
        return self.decode_scores(self.model.scores(features), name=name, lattice=lattice)

    def decode_scores(self, scores: Scores, *, name: str = "", lattice: bool = False) -> Result:
        """Recognize from log likelihoods; `Scores.given` wraps those of any other acoustic model."""
        beams, keep = self.beams, lattice or self._backs_off_often
        if self.reject is not None:  # The path is held against the free loop's scores, which are exact.
            beams = replace(beams, exact_scores=True)
        search = self.decoder.search(scores, beams, lattice=keep)
        if not search.complete and beams.beam < np.inf:
            # A grammar's last words may fit so badly that the beam drops every path to its end.
            beams = replace(beams, beam=_RETRY_FACTOR * beams.beam, blank=np.inf)
            search = self.decoder.search(scores, beams, lattice=keep)
        if not keep and (gain := back_off_gain(search, self.language)):
            # Where this is rare, a second search is cheaper than keeping every lattice.
            beams = replace(beams, lattice=min(gain, beams.lattice))
            search = self.decoder.search(scores, beams, lattice=True)
        gains = None if self.reject is None else self.free_loop().gains(scores)
        return self.result(search, name=name, lattice=lattice, gains=gains, scores=scores)

    def result(
        self,
        search: Search,
        *,
        name: str = "",
        lattice: bool = False,
        gains: np.ndarray | None = None,
        scores: Scores | None = None,
    ) -> Result:
        """The words of a finished search and, if it kept one, its determinized lattice.

        Rejection needs the `gains` of a `FreeLoop` on the same frames. Unknown words are spelled from
        the `scores`.
        """
        language, ticks, path = self.language, self.model.hmms.frame_ticks, None
        if (
            isinstance(language, NgramModel)
            and search.keeps_lattice
            and (gain := back_off_gain(search, language))
        ):
            if not lattice:
                search.narrow_lattice(gain)  # The exactly best path is within it.
            path = exact_path(search, language)
        transcript = to_transcript(search, language, ticks, name, path)
        if unknown := self._unknown_words(scores):
            transcript = unknown.in_transcript(transcript)
        if not search.complete:
            transcript = replace(
                transcript, problem="no path reached the end of the graph; this is the best partial one"
            )
        if gains is not None and self.reject is not None:
            fits = misfit(transcript, gains, ticks) <= self.reject
            transcript = transcript if fits and search.complete else rejected(transcript)
        return Result(
            transcript, to_lattice(search, language, ticks, name, unknown=unknown) if lattice else None
        )

    @cached_property
    def decoder(self) -> Decoder:
        difference = None
        if self.graph_lm is not None and isinstance(self.language, NgramModel):
            difference = LmDifference.of(self.graph.labels.word_ends, self.graph_lm, self.language)
        return Decoder(self.graph, self.model.hmms, self.scales, difference=difference)

    @cached_property
    def _backs_off_often(self) -> bool:
        return backs_off_often(self.graph_lm or self.language)

    def partial(self, search: Search, *, name: str = "", scores: Scores | None = None) -> Transcript:
        """The words so far of a search that may go on. Unknown words are spelled from the `scores`."""
        transcript = to_transcript(search, self.language, self.model.hmms.frame_ticks, name)
        unknown = self._unknown_words(scores)
        return unknown.in_transcript(transcript) if unknown else transcript

    def _unknown_words(self, scores: Scores | None) -> UnknownWords | None:
        if scores is None or self.model.units is None or UNKNOWN not in self.lexicon:
            return None
        return UnknownWords(self.model, scores, self._is_upper_case)

    @cached_property
    def _is_upper_case(self) -> bool | None:
        return UnknownWords.case_of(self.lexicon)

    def free_loop(self) -> FreeLoop:
        """A new search of the loop of all phones, which rejection holds the words against."""
        return FreeLoop(self.decoder.loop, self.model.defaults.unit)

    def transducers(self) -> Transducers:
        """G, L, C, H and their compositions, as pynini FSTs. G is `graph_lm`, if there is one."""
        return Transducers(
            self.model.hmms, self.lexicon, _acceptor(self.graph_lm or self.language, self.lexicon)
        )

    def to_pynini(self) -> pynini.Fst:
        """The graph that is searched, from tied states to words, with the scales and transitions in it."""
        return graph_to_pynini(self.graph, self.model.hmms, self.scales)

    def write_fsts(self, folder: StrPath) -> None:
        """Write `transducers` as G.fst, L.fst and so on, and `to_pynini` as search.fst."""
        self.transducers().write(folder)
        write_fst(self.to_pynini(), Path(folder) / "search.fst")


def _acceptor(language: Language, lexicon: Lexicon) -> WordAcceptor:
    return (
        language.acceptor.restricted_to(lexicon)
        if isinstance(language, Grammar)
        else language.to_acceptor(lexicon)
    )
