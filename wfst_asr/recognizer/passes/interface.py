"""What a recognition pass is: it reads audio and earlier passes' outputs, and gives its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.base.stored import Stored
from wfst_asr.base.units import Scales
from wfst_asr.corpus.audio import Audio
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.recognizer.recognizer import Result


@dataclass(frozen=True)
class Output:
    """What a pass leaves for the next. Utterances that failed have a transcript with a `problem`."""

    transcripts: Mapping[str, Transcript]
    lattices: Mapping[str, Lattice] = field(default_factory=dict)
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    """By speaker."""

    @classmethod
    def of(
        cls,
        results: Iterable[Result],
        features: FeatureSet,
        transforms: Mapping[str, Transform] | None = None,
    ) -> Output:
        """The results, and an empty transcript for each utterance that has no features."""
        transcripts = {name: Transcript(name, problem=cause) for name, cause in features.failed.items()}
        lattices = {}
        for transcript, lattice in results:
            transcripts[transcript.name] = transcript
            if lattice is not None:
                lattices[transcript.name] = lattice
        return cls(transcripts, lattices, transforms or {})

    def words(self) -> dict[str, tuple[str, ...]]:
        return {name: transcript.words for name, transcript in self.transcripts.items()}


class Pass(Stored, ABC):
    """One step of a `System`. Subclasses are frozen dataclasses, listed in `system.PASS_TYPES`."""

    kind: ClassVar[str]

    @abstractmethod
    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        """Process `audio.utterances`. Without `lattices`, the output may leave them out."""

    @property
    def reads_lattices(self) -> bool:
        """Whether its inputs must have lattices."""
        return True

    @property
    def scales(self) -> Scales | None:
        """The scales that it ranks hypotheses by, if it has its own."""
        return None

    def with_scales(self, scales: Scales) -> Self:
        """The same pass with other scales, if it has its own."""
        return self

    def with_beams(self, **beams: Any) -> Self:
        """The same pass with these fields of `Beams`, if it searches."""
        return self
