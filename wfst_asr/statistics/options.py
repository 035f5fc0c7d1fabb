"""The options of the passes that gather statistics."""

from dataclasses import dataclass
from typing import Literal, get_args

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.options import Options, option

DEFAULT_BEAM = 250.0
"""The beam of alignment in training."""

Kind = Literal["mmi", "bmmi", "mpe", "mwe"]
ErrorKind = Literal["approximate", "exact", "frame"]


@dataclass(frozen=True)
class Criterion(Options):
    """The objective function that discriminative training raises."""

    kind: Kind = option("mpe", "The objective function; bmmi is boosted MMI.")
    error: ErrorKind | None = option(
        None,
        "How a path's accuracy is counted: by edit distance (exact, the default in MPE and MWE), by overlap "
        "in time (approximate), or as frames with the right phone.",
    )
    scale: float | None = option(
        None,
        "The factor on the lattices' total scores, by default 1 / LM scale. Lower makes more paths compete.",
        gt=0,
        le=1000,
    )
    boost: float | None = option(
        None,
        "How much each error raises a path's scaled score: by default 0.5 in bmmi, else 0.",
        ge=0,
        le=1000,
    )
    insertion: float = option(-1.0, "The approximate accuracy of an inserted phone or word.", ge=-1000, le=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.error is None:
            object.__setattr__(self, "error", "exact" if self.kind in ("mpe", "mwe") else "approximate")
        if self.error not in get_args(ErrorKind) or (self.kind, self.error) in (
            ("mmi", "exact"),
            ("mmi", "frame"),
            ("mwe", "frame"),
        ):
            raise WfstAsrError(f"{self.kind} can't use {self.error} errors")
        if self.kind == "mmi" and self.boost:
            raise WfstAsrError("plain MMI has no boost; use bmmi")
        if self.insertion != -1 and self.error != "approximate":
            raise WfstAsrError("only approximate errors can give an insertion another accuracy than -1")

    @property
    def margin(self) -> float:
        """The boost in effect."""
        return 0.5 * (self.kind == "bmmi") if self.boost is None else self.boost

    @property
    def level(self) -> Literal["word", "phone"]:
        """The units whose errors are counted."""
        return "word" if self.kind == "mwe" else "phone"
