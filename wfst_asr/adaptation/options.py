"""The options for estimating a speaker's transform."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.options import Options, option

if TYPE_CHECKING:  # It imports numpy, which a command's help must not wait for.
    from wfst_asr.acoustic.gaussian.classes import BaseClasses, RegressionTree

SpeakerKind = Literal["cmllr", "mllrmean", "mllrvar", "mllrcov"]


@dataclass(frozen=True)
class TransformOptions(Options):
    """What to estimate, and how far to trust a little data. Counts are frames, after weighting."""

    kind: SpeakerKind = option("cmllr", "What the transform changes.")
    blocks: Literal["full", "diagonal"] | tuple[int, ...] = option(
        "full",
        "The matrix's shape, or the sizes of its diagonal blocks, running through the streams in order.",
    )
    bias: bool = option(True, "Estimate an offset too.")
    classes: BaseClasses | RegressionTree | None = option(
        None, "The groups of Gaussians that may have a matrix each. By default there is one global matrix."
    )
    silence_weight: float = option(0.0, "How much a frame of silence counts.", ge=0)
    prior_count: float = option(
        100.0, "Frames' worth of pull toward no change; 0 is maximum likelihood.", ge=0
    )
    class_prior_count: float = option(
        500.0, "Frames' worth of pull on a node of the tree toward the one above.", ge=0
    )
    class_count: float = option(
        700.0, "A class with fewer frames uses the matrix of the node above it.", ge=0
    )
    full_count: float = option(150.0, "A speaker with fewer frames gets a diagonal matrix.", ge=0)
    least_count: float = option(20.0, "A speaker with fewer frames gets no transform.", ge=0)
    iterations: int = option(
        1, "Passes over the speech, each with posteriors from the last one's transform.", ge=1
    )
    cascade: bool = option(
        False, "Keep a present transform of the same kind as the parent, and don't replace it."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.blocks, str):
            if self.blocks not in ("full", "diagonal"):
                raise WfstAsrError(f"blocks must be full, diagonal or a list of sizes, not {self.blocks}")
        elif min(self.blocks, default=0) < 1:
            raise WfstAsrError("each block needs a size of at least 1")
