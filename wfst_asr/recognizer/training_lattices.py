"""Model-marked lattices that take a search to make: from a weak LM, or from files that may lack times."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.scoring import speaker_scores
from wfst_asr.acoustic.scores import Scores
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.base.units import Scales
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.language.ngram.model import NgramModel
from wfst_asr.lattice.formats import files as formats
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.recognizer.hypotheses import to_lattice
from wfst_asr.recognizer.passes.acoustic_rescoring import LatticeDecoder
from wfst_asr.recognizer.recognizer import Recognizer
from wfst_asr.search.beam.decoder import Beams
from wfst_asr.search.lattice.marking import Marker
from wfst_asr.statistics.lattice_store import LatticeMaker, LatticeStore
from wfst_asr.statistics.speech import Speech
from wfst_asr.training.lattices import make_lattices, weak_lm
from wfst_asr.training.options import LatticeSearch


def search_settings(search: LatticeSearch) -> dict[str, Any]:
    """The `scales`, `beams` and `density` that `recognize_lattices` takes."""
    return {
        "scales": Scales(search.lm_scale, search.word_penalty, search.lm_scale),
        "beams": Beams(beam=search.beam, max_active=search.max_active, lattice=search.lattice_beam),
        "density": search.density,
    }


_USUAL = search_settings(LatticeSearch())


def recognize_lattices(
    speech: Speech,
    model: Model,
    folder: StrPath,
    *,
    lm: NgramModel | None = None,
    scales: Scales = _USUAL["scales"],
    beams: Beams = _USUAL["beams"],
    density: float = _USUAL["density"],
) -> LatticeStore:
    """Training lattices from recognition with a weak LM, by default the transcripts' unigram.

    `density` bounds the links a second, so that a few unclear utterances don't take all the time.
    """
    lm = lm or weak_lm(speech)
    recognizer = Recognizer.compile(model, speech.lexicon, lm, scales=scales, beams=beams)

    def recognize(utterance: Utterance, scores: Scores) -> Lattice:
        for width in (beams.beam, 2 * beams.beam):
            search = recognizer.decoder.search(scores, replace(beams, beam=width), lattice=True)
            ticks = model.front_end.frame_ticks
            if search.complete and (
                lattice := to_lattice(search, lm, ticks, utterance.name, density=density)
            ):
                return lattice.prune(density=density)
        raise WfstAsrError("no path of the search reached the end; widen the beam")

    return make_lattices(speech, model, folder, recognize, lm=lm)


def read_lattices(
    speech: Speech,
    model: Model,
    folder: StrPath,
    denominators: StrPath,
    *,
    numerators: StrPath | None = None,
    lm: NgramModel | None = None,
    beam: float | None = None,
    **scales: float | None,
) -> LatticeStore:
    """Training lattices from files, folders or archives of lattices that are named after their utterances.

    Without `numerators`, those come from the transcripts, and `lm` defaults to the transcripts' unigram.
    An LM rescores all given lattices, so that both kinds agree. `scales` go to `Lattice.rescale`, with
    `lm_scale` for its `lm`, and `beam` prunes.
    """
    weak, timed = lm or (None if numerators else weak_lm(speech)), _timer(model, speech.lexicon)
    scales["lm"] = scales.pop("lm_scale", None)

    def maker(path: StrPath) -> LatticeMaker:
        sources = list(formats.find([path]))
        loaders: dict[str, list[Callable[[], Lattice]]] = {}
        for source in sources:
            loaders.setdefault(source.name, []).append(source.load)
        if not any(utterance.name in loaders for utterance in speech.utterances):
            if sources:
                sources[0].load()  # A path that can't be opened gives its own error.
            raise WfstAsrError(f"no lattice in {path} has the name of an utterance")

        def load(utterance: Utterance, scores: Scores) -> Lattice:
            if len(found := loaders.get(utterance.name, [])) != 1:
                raise WfstAsrError(f"{path} has {len(found) or 'no'} lattices with its name")
            lattice = timed(found[0]().rescale(**scales).with_outputs(speech.lexicon), scores)
            lattice = lattice.prune(beam) if beam else lattice
            return lattice.rescore(weak) if weak else lattice

        return load

    references = maker(numerators) if numerators else None
    return make_lattices(speech, model, folder, maker(denominators), numerators=references, lm=weak)


def speech_marker(speech: Speech, model: Model) -> Callable[[Lattice], Lattice]:
    """A function that marks a lattice on the utterance with its name, under the speaker's transform.

    A lattice with cycles, or without times that run forwards, is first decoded within.
    """
    marker, timed = Marker(model, speech.lexicon), _timer(model, speech.lexicon)
    scores_of = speaker_scores(speech.features, model, speech.transforms)

    def mark(lattice: Lattice) -> Lattice:
        scores = scores_of(lattice.name)
        return marker.mark(timed(lattice, scores), scores)

    return mark


def _timer(model: Model, lexicon: Lexicon) -> Callable[[Lattice, Scores], Lattice]:
    @lru_cache(maxsize=2)
    def decoder(scales: Scales) -> LatticeDecoder:
        return LatticeDecoder(model, lexicon, scales=scales)

    def timed(lattice: Lattice, scores: Scores) -> Lattice:
        lengths = lattice.times[lattice.target] - lattice.times[lattice.source]
        if (
            not lattice.cyclic
            and lengths.min() >= 0
            and np.all(lengths[lattice.label != 0])
            and lengths.any()
        ):
            return lattice
        return decoder(lattice.scales).decode(lattice, scores)

    return timed
