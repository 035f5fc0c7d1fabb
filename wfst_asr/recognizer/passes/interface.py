"""What a recognition pass is: it reads audio and earlier passes' outputs, and gives its own."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from wfst_asr.acoustic.gaussian.transform import Transform
from wfst_asr.base import storage
from wfst_asr.base.files import StrPath
from wfst_asr.base.parallel import cpu_seconds
from wfst_asr.base.storage import Tree
from wfst_asr.base.units import Scales
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.transcripts.transcript import Transcript
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.recognizer.recognizer import Result


class Audio:
    """Utterances, with the features of each front end computed once and kept in a folder."""

    def __init__(self, utterances: Iterable[Utterance], folder: StrPath) -> None:
        self.utterances = self._all = tuple(utterances)
        self._folder, self._sets, self._lock = Path(folder), dict[Path, FeatureSet](), threading.Lock()
        self.cpu_seconds = 0.0
        """The time spent on features, which timings of passes leave out."""

    def features(self, front_end: FrontEnd) -> FeatureSet:
        """Load them with `features.load(utterance, front_end)`: the set may have been made for another."""
        with self._lock:
            known = next(
                (each for each in self._sets.values() if front_end.same_statics(each.front_end)), None
            )
            if known is None:
                began = cpu_seconds()
                folder = self._folder / storage.fingerprint(front_end.to_tree())
                known = (
                    FeatureSet.open(folder)
                    if FeatureSet.exists(folder)
                    else FeatureSet.extract(self._all, front_end, folder, log_failures=False)
                )
                self._sets[folder] = known
                self.cpu_seconds += cpu_seconds() - began
        return known.subset(self.utterances)

    @property
    def failed(self) -> dict[str, str]:
        """By name, why some utterances lack the features that have been asked for."""
        return {name: cause for each in self._sets.values() for name, cause in each.failed.items()}

    def subset(self, utterances: Iterable[Utterance]) -> "Audio":
        """Some of the utterances, with the features that they have as part of the whole."""
        view = object.__new__(Audio)
        vars(view).update(vars(self), utterances=tuple(utterances))
        return view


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
    ) -> "Output":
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


class Pass(ABC):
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

    @abstractmethod
    def to_tree(self) -> Tree: ...

    @classmethod
    @abstractmethod
    def from_tree(cls, tree: Tree) -> Self: ...
