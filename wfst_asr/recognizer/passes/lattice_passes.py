"""The passes that read lattices and no audio: LM rescoring, consensus decoding and combination."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import require
from wfst_asr.base.units import Scales
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.language.causal import CausalLm
from wfst_asr.language.grammar.grammar import Grammar
from wfst_asr.lattice.batch import map_in_chunks
from wfst_asr.lattice.defaults import NEURAL_WEIGHT, SENTENCES
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.paths import posterior_scale
from wfst_asr.lattice.risk.combination import combine_networks, normalized_weights, union
from wfst_asr.recognizer.language import StoredLanguage
from wfst_asr.recognizer.passes.interface import Audio, Output, Pass
from wfst_asr.recognizer.recognizer import Result

NO_LATTICE = "there is no lattice of it"


def refine(
    audio: Audio,
    inputs: Sequence[Output],
    work: Callable[[str], Result],
    *,
    lattices: bool,
    progress: str,
    processes: bool = True,
) -> Output:
    """`work` of each utterance's name, in parallel, with the first input's transforms passed on.

    An utterance without a lattice, or on which the work fails, keeps the words that it had.
    """

    def attempt(name: str) -> Result:
        sources = [each for each in inputs if name in each.lattices]
        known = (sources or inputs)[0].transcripts.get(name)
        before = known or Transcript(name)
        if not sources:
            silence = known is not None and not known.words
            return Result(before if silence or before.problem else replace(before, problem=NO_LATTICE))
        try:
            transcript, lattice = work(name)
        except WfstAsrError as error:
            return Result(replace(before, problem=str(error)))
        transcript = replace(transcript, name=name, problem=transcript.problem or before.problem)
        return Result(transcript, lattice if lattices else None)

    names = [utterance.name for utterance in audio.utterances]
    results = dict(
        zip(names, map_in_chunks(attempt, names, progress=progress, processes=processes), strict=True)
    )
    return Output(
        {name: result.transcript for name, result in results.items()},
        {name: result.lattice for name, result in results.items() if result.lattice is not None},
        inputs[0].transforms,
    )


class RescoringPass(Pass):
    """A pass that ranks the paths of lattices by its field `lattice_scales`."""

    lattice_scales: Any

    @property
    def scales(self) -> Scales:
        return self.lattice_scales

    def with_scales(self, scales: Scales) -> Self:
        return replace(self, lattice_scales=scales)  # type: ignore[type-var]


@dataclass(frozen=True)
class Rescore(RescoringPass):
    """Gives its input's lattices the scores of another LM, and takes their best paths."""

    kind = "rescore"
    language: StoredLanguage
    lattice_scales: Scales
    beam: float | None = None
    """How far behind the best the result's paths may be."""
    weight: float = 1.0
    """The new LM's share of the LM score."""

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        lm = self.language.acceptor if isinstance(self.language, Grammar) else self.language

        def work(name: str) -> Result:
            lattice = inputs[0].lattices[name].rescale(**asdict(self.scales))
            lattice = lattice.rescore(lm, beam=self.beam, weight=self.weight)
            return Result(lattice.best(), lattice)

        return refine(audio, inputs, work, lattices=lattices, progress="rescoring")


@dataclass(frozen=True)
class NeuralRescore(RescoringPass):
    """Interpolates the LM scores of its input's lattices with a neural LM's, and takes their best paths."""

    kind = "neural-rescore"
    lm: CausalLm
    lattice_scales: Scales
    weight: float = NEURAL_WEIGHT
    """The neural LM's share of the LM score."""
    sentences: int = SENTENCES
    """How many sentences of each lattice it scores. They are picked under the lattice's own scales."""

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        lm = self.lm.loaded()

        def work(name: str) -> Result:
            lattice = inputs[0].lattices[name].rescore(lm, weight=self.weight, sentences=self.sentences)
            lattice = lattice.rescale(**asdict(self.scales))
            return Result(lattice.best(), lattice)

        return refine(audio, inputs, work, lattices=lattices, progress="rescoring", processes=False)


@dataclass(frozen=True)
class Consensus(Pass):
    """The words with the least expected error, with confidences, from the lattices of one input or several.

    A path's posterior is in proportion to exp(sharpness x (total / LM scale + word_bonus x words)).
    One input's lattices are passed on; several give their weighted union.
    """

    kind = "consensus"
    sharpness: float = 1.0
    word_bonus: float = 0.0
    weights: tuple[float, ...] | None = None
    """Of the inputs; equal by default."""
    method: Literal["mbr", "cnc"] = "mbr"
    """How several inputs are combined: by MBR on their union, or by aligning their confusion networks."""
    exact: int = 0
    """How many of the best paths compete with the consensus by exact alignment, as in `Lattice.mbr`."""

    def __post_init__(self) -> None:
        require(self.method in ("mbr", "cnc"), "the method must be mbr or cnc")
        require(
            self.exact == 0 or (self.exact > 0 and self.method == "mbr"),
            "exact alignment needs the method mbr",
        )
        require(self.sharpness > 0 and abs(self.word_bonus) < 1e3, "the posteriors' scales are out of range")

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        shares = normalized_weights(self.weights, len(inputs))
        weighted = [(each.lattices, share) for each, share in zip(inputs, shares.tolist(), strict=True)]
        return refine(
            audio, inputs, lambda name: self._decide(name, weighted), lattices=lattices, progress="consensus"
        )

    def _decide(self, name: str, systems: Sequence[tuple[Mapping[str, Lattice], float]]) -> Result:
        given = [lattices[name] for lattices, _ in systems if name in lattices]
        shares = [share for lattices, share in systems if name in lattices]
        scaled = [self._in_log_probabilities(lattice) for lattice in given]
        if len(given) == 1:
            return Result(scaled[0].mbr(scale=1, exact=self.exact), given[0])
        joined = union(scaled, shares, scale=1)
        if self.method == "mbr":
            return Result(joined.mbr(exact=self.exact), joined)
        return Result(combine_networks([each.consensus(scale=1) for each in scaled], shares).best(), joined)

    def _in_log_probabilities(self, lattice: Lattice) -> Lattice:
        factor = self.sharpness * posterior_scale(lattice)
        scales = {name: factor * value for name, value in asdict(lattice.scales).items()}
        scales["word_penalty"] += self.sharpness * self.word_bonus
        return lattice.rescale(**scales)
