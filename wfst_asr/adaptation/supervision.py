"""Where adaptation's evidence comes from: words, model-level labels or lattices."""

import logging
from collections.abc import Callable
from dataclasses import replace

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.lattice.formats import files as formats
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.paths import posterior_scale, prune
from wfst_asr.search.lattice.forward_backward import Hmms, LatticeTrellis
from wfst_asr.search.lattice.marking import Marker
from wfst_asr.search.occupancies import Occupancies
from wfst_asr.search.trellis.trellis import Trellis
from wfst_asr.statistics.options import DEFAULT_BEAM
from wfst_asr.statistics.speech import Speech

log = logging.getLogger(__name__)

_Search = Callable[[Utterance, Scores], Occupancies]


class Supervision:
    """Gives each utterance's occupancies under a model, summed over all paths through its words.

    `failed` has the cause for each utterance that gave none. It is logged once, and not tried again.
    """

    def __init__(self, *, beam: float = DEFAULT_BEAM) -> None:
        self.beam = beam
        self.failed: dict[str, str] = {}

    def __call__(self, speech: Speech, model: Model) -> dict[str, Occupancies]:
        search = self._search(speech, model)

        def one(utterance: Utterance, scores: Scores) -> Occupancies:
            if utterance.name in self.failed:
                raise WfstAsrError(self.failed[utterance.name])
            return search(utterance, scores)

        evidence: dict[str, Occupancies] = {}
        for results, failures in speech.map(
            model, lambda batch: batch.attempt_each(one), progress="aligning"
        ):
            evidence |= results
            for name in (name for name in failures if name not in self.failed):
                log.warning("%s is left out of adaptation: %s", name, failures[name])
            self.failed |= failures
        return evidence

    def _search(self, speech: Speech, model: Model) -> _Search:
        graphs = speech.graphs(model)

        def search(utterance: Utterance, scores: Scores) -> Occupancies:
            graph = graphs.of(speech.words(utterance))
            return Trellis(graph, model, scores, beam=self.beam).forward_backward()[0]

        return search


class LabelSupervision(Supervision):
    """Takes each utterance's words as the names of HMMs, as HERest does."""

    def _search(self, speech: Speech, model: Model) -> _Search:
        return super()._search(replace(speech, labels=True), model)


class LatticeSupervision(Supervision):
    """Weights every path of each utterance's lattice by its posterior under the model.

    `lattices` gives the lattice for an utterance's name, as a dictionary's `get` does.
    A path's probability goes with exp(scale x its total score), where `scale` is `sharpness` / LM scale.
    Paths less likely than the best by exp(`beam`) at a sharpness of 1 are dropped first. Lattices are
    marked with HMMs by the first model that sees them, so later ones must have its tying.
    """

    BEAM, SHARPNESS = 6.0, 1.0

    def __init__(
        self,
        lattices: Callable[[str], Lattice | None],
        *,
        beam: float = BEAM,
        sharpness: float = SHARPNESS,
    ) -> None:
        super().__init__(beam=beam)
        self.lattices, self.sharpness = lattices, sharpness
        self._marked: dict[str, Lattice] = {}

    @classmethod
    def from_files(cls, path: StrPath, *, lm_scale: float | None = None) -> LatticeSupervision:
        """Each utterance takes the lattice with its name from a folder, list or archive."""
        sources: dict[str, list[formats.Source[Lattice]]] = {}
        for source in formats.find([path]):
            sources.setdefault(source.name, []).append(source)
        if len(sources) == 1:
            source.load()  # A path that can't be opened gives its own error.

        def load(name: str) -> Lattice | None:
            if len(found := sources.get(name, [])) > 1:
                raise WfstAsrError(f"{len(found)} lattices have its name")
            return found[0].load().rescale(lm=lm_scale) if found else None

        return cls(load)

    def marked(self, lattice: Lattice, marker: Marker, scores: Scores) -> Lattice:
        return marker.mark(prune(lattice, self.beam / posterior_scale(lattice)), scores)

    def occupancies(self, marked: Lattice, hmms: Hmms, scores: Scores) -> Occupancies:
        trellis = LatticeTrellis(marked, hmms, scores)
        posteriors, _ = trellis.posteriors(trellis.link_scores(self.sharpness * posterior_scale(marked)))
        return trellis.occupancies(posteriors)[0]

    def _search(self, speech: Speech, model: Model) -> _Search:
        marker, hmms = Marker(model, speech.lexicon), Hmms(model)

        def search(utterance: Utterance, scores: Scores) -> Occupancies:
            if utterance.name not in self._marked:
                if (lattice := self.lattices(utterance.name)) is None:
                    raise WfstAsrError("it has no lattice")
                self._marked[utterance.name] = self.marked(lattice, marker, scores)
            return self.occupancies(self._marked[utterance.name], hmms, scores)

        return search
