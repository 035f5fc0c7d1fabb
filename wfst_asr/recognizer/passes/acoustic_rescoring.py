"""Acoustic rescoring: decoding with a lattice as the grammar, and with any model."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from wfst_asr.acoustic.gaussian.scoring import speaker_scores
from wfst_asr.acoustic.kinds import AnyModel
from wfst_asr.acoustic.model import AcousticModel, Defaults
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.units import Scales
from wfst_asr.graph.compiler import Compiler
from wfst_asr.graph.graph import Graph
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.topology import EmptyLatticeError
from wfst_asr.recognizer.hypotheses import to_lattice
from wfst_asr.recognizer.open_vocabulary import written_lexicon
from wfst_asr.recognizer.passes.interface import Audio, Output
from wfst_asr.recognizer.passes.lattice_passes import RescoringPass, refine
from wfst_asr.recognizer.recognizer import Result
from wfst_asr.search.beam.decoder import Beams, Decoder, Search
from wfst_asr.search.beam.lookahead import StateLoop
from wfst_asr.search.word_states import WordStates

log = logging.getLogger(__name__)


def lattice_beams(defaults: Defaults) -> Beams:
    """The beams within a lattice. Its graph is small, so a wide beam costs less than looking ahead."""
    return replace(defaults.beams, beam=20 * defaults.unit, blank=np.inf, look_ahead=0.0)


class LatticeDecoder:
    """Decodes within lattices, for one tying and lexicon. `words` are those to expect; by default all."""

    def __init__(
        self,
        model: AcousticModel,
        lexicon: Lexicon,
        *,
        scales: Scales | None = None,
        beams: Beams | None = None,
        words: Iterable[str] | None = None,
    ) -> None:
        self.hmms, self.scales = model.hmms, scales or model.defaults.scales
        self.beams = beams or lattice_beams(model.defaults)
        if model.units is not None:
            words = list(lexicon if words is None else words)
            lexicon = written_lexicon(words, model, lexicon)
        phones, wanted = set(self.hmms.context.phones), lexicon if words is None else lexicon.subset(words)
        self.lexicon = Lexicon(entry for entry in wanted.pronunciations() if phones.issuperset(entry.phones))
        self._compiler, self._loop = Compiler(self.hmms, self.lexicon), StateLoop.of(self.hmms)
        self._states = WordStates(self.hmms, self.lexicon)

    def decode(self, within: Lattice, scores: Scores) -> Lattice:
        """The word sequences of `within`, with their LM scores, and new times and acoustic scores.

        It may have cycles, or no times. Where it has times, only the states of the words nearby are scored.
        """
        within = self._pronounceable(within)
        acceptor = within.to_acceptor()
        graph = self._compiler.graph(acceptor, optimize=False)
        search = self._search(graph, self._states.blocks(within, graph, scores))
        if not search.complete:  # The lattice's times may be wrong, or its paths far from the speech.
            beams = replace(self.beams, beam=4 * self.beams.beam)
            search = self._search(graph, self._states.blocks(None, graph, scores), beams)
        lattice = to_lattice(search, None, self.hmms.frame_ticks, within.name)
        if lattice is None or not search.complete:
            raise WfstAsrError("no path of the lattice fits the speech")
        lattice = lattice.rescore(acceptor)  # The graph's weights add up right, but not word by word.
        forks = (np.diff(acceptor.fst.ilabel) == 0) & (np.diff(acceptor.fst.sources()) == 0)
        return lattice.determinize() if forks.any() else lattice

    def _search(self, graph: Graph, blocks: Iterable[np.ndarray], beams: Beams | None = None) -> Search:
        search = Search(Decoder(graph, self.hmms, self.scales, self._loop), beams or self.beams, lattice=True)
        for block in blocks:
            search.feed(block)
        search.finish()
        return search

    def _pronounceable(self, lattice: Lattice) -> Lattice:
        known = np.array(
            [w in self.lexicon or not t for w, t in zip(lattice.words, lattice.text, strict=True)]
        )
        if known.all():
            return lattice
        lacking = ", ".join([lattice.words[word] for word in np.flatnonzero(~known)[:5]])
        try:
            kept = lattice.select(known[lattice.word])
        except EmptyLatticeError:
            raise WfstAsrError(f"each path has a word that can't be pronounced, such as {lacking}") from None
        log.warning("%s: paths were dropped for words that can't be pronounced: %s", lattice.name, lacking)
        return kept


@dataclass(frozen=True)
class AcousticRescore(RescoringPass):
    """Decodes within its first input's lattices, with the speaker transforms of its second if it has one."""

    kind = "acoustic-rescore"
    stored_names = {"lattice_scales": "scales"}

    model: AnyModel
    lexicon: Lexicon
    lattice_scales: Scales | None = None
    beams: Beams | None = None
    prune: float | None = None
    """A beam to prune the lattices with first."""

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        source, transforms = inputs[0], inputs[1].transforms if inputs[1:] else {}
        names = [utterance.name for utterance in audio.utterances if utterance.name in source.lattices]
        within = {name: source.lattices[name] for name in names}
        words = sorted({word for lattice in within.values() for word in lattice.words})
        decoder = LatticeDecoder(self.model, self.lexicon, scales=self.scales, beams=self.beams, words=words)
        scores = speaker_scores(self.model.features(audio), self.model, transforms)

        def work(name: str) -> Result:
            lattice = within[name] if self.prune is None else within[name].prune(self.prune)
            lattice = decoder.decode(lattice, scores(name))
            return Result(lattice.best(), lattice)

        source = replace(source, transforms=transforms)
        return refine(audio, [source], work, lattices=lattices, progress="rescoring")

    @property
    def scales(self) -> Scales:
        return self.lattice_scales or self.model.defaults.scales

    def with_beams(self, **beams: Any) -> Self:
        return replace(self, beams=replace(self.beams or lattice_beams(self.model.defaults), **beams))
