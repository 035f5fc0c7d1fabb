"""The options of n-gram and G2P training, which functions, commands and stages share."""

from dataclasses import dataclass
from typing import Literal

from wfst_asr.base.options import Options, option

MAX_ORDER = 32

SmoothingMethod = Literal["kneser-ney", "witten-bell", "katz"]


@dataclass(frozen=True)
class LmOptions(Options):
    order: int = option(3, "The length of the longest n-grams.", ge=1, le=MAX_ORDER)
    smoothing: SmoothingMethod = option("kneser-ney", "How unseen n-grams get their share.")


@dataclass(frozen=True)
class G2pOptions(Options):
    order: int = option(8, "The length of the longest n-grams.", ge=1, le=MAX_ORDER)
    size: int | None = option(None, "Prune to this many n-grams, of about 2 bytes each.", ge=1)
