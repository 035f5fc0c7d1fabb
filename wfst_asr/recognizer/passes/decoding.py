"""The pass that searches the whole graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from wfst_asr.base.storage import Tree
from wfst_asr.base.units import Scales
from wfst_asr.recognizer.passes.interface import Audio, Output, Pass
from wfst_asr.recognizer.recognizer import Recognizer


@dataclass(frozen=True)
class Decode(Pass):
    """Beam search, with the speaker transforms of its input if it has one."""

    kind = "decode"
    recognizer: Recognizer

    def run(self, audio: Audio, inputs: Sequence[Output], *, lattices: bool = True) -> Output:
        features = self.recognizer.model.features(audio)
        transforms = inputs[0].transforms if inputs else {}
        return Output.of(
            self.recognizer.decode(features, transforms=transforms, lattices=lattices), features, transforms
        )

    @property
    def reads_lattices(self) -> bool:
        return False

    @property
    def scales(self) -> Scales:
        return self.recognizer.scales

    def with_scales(self, scales: Scales) -> Self:
        return replace(self, recognizer=replace(self.recognizer, scales=scales))

    def with_beams(self, **beams: Any) -> Self:
        return replace(self, recognizer=self.recognizer.with_settings(**beams))

    def to_tree(self) -> Tree:
        """A plain pass is stored as its recognizer, and one with more fields as any other pass is."""
        return self.recognizer.to_tree() if type(self) is Decode else super().to_tree()

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        return cls(Recognizer.from_tree(tree)) if cls is Decode else super().from_tree(tree)
