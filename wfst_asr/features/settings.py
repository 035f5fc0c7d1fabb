"""The settings of a front end, their ranges, and the sizes that follow from them."""

from dataclasses import asdict, dataclass, fields
from operator import attrgetter
from typing import Any, Self

import numpy as np

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.storage import Tree
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.features.audio import RawFormat
from wfst_asr.features.parameter_kind import ParameterKind

CEPSTRAL_KINDS = ("mfcc", "plp")
FILTER_KINDS = ("fbank", "melspec")
FILE_KINDS = ("user", "lpc", "lprefc", "lpcepstra", "lpdelcep")
"""Kinds that are read from feature files, but not computed."""

_NORMS = ("none", "utterance", "speaker")
_CHOICES = {
    "kind": CEPSTRAL_KINDS + FILTER_KINDS + FILE_KINDS,
    "mean_norm": _NORMS,
    "variance_norm": _NORMS,
    "raw_byte_order": ("none", "little", "big"),
}
_RANGES = {
    "sample_rate": (1000, 768_000),
    "highest_rate": (1000, 768_000),
    "channel": (0, 1023),
    "shift_ms": (0.1, 1000),
    "window_ms": (1, 1000),
    "preemphasis": (0, 1),
    "filters": (2, 1000),
    "low_hz": (0, 384_000),
    "high_hz": (1, 384_000),
    "warp": (0.5, 2),
    "warp_low_hz": (1, 384_000),
    "warp_high_hz": (1, 384_000),
    "coefficients": (1, 100_000),
    "lifter": (0, 1000),
    "cepstral_scale": (1e-3, 1e3),
    "lpc_order": (2, 1000),
    "compression": (0.01, 1),
    "energy_scale": (0, 1000),
    "energy_floor_db": (0, 1000),
    "deltas": (0, 3),
    "delta_window": (1, 100),
    "acceleration_window": (1, 100),
    "third_window": (1, 100),
    "splice": (0, 100),
}
_FINISHING = (
    *("mean_norm", "variance_norm", "deltas", "delta_window", "acceleration_window", "third_window"),
    *("simple_differences", "drop_energy", "splice"),
)


class FrontEndError(WfstAsrError, ValueError):
    """A setting has a value that it can't take."""


@dataclass(frozen=True)
class FrontEndSettings:
    """The settings of feature extraction.

    A static vector is laid out as in HTK: the coefficients, then C0, then log energy.
    docs/front-end.md describes each setting, and gives its name in an HTK config.
    """

    kind: str = "mfcc"
    from_audio: bool = True
    """False if the analysis settings are unknown, so that only feature files can be read."""
    sample_rate: float | None = 16000
    """Audio at other rates is resampled. None analyses each file at its own rate."""
    highest_rate: float | None = None
    """Without a `sample_rate`, audio above this rate is resampled to it."""
    channel: int | None = None
    """The channel, from 0, of utterances that name none. None averages the channels."""
    raw_byte_order: str = "none"
    """If "little" or "big", read .raw and .pcm files as 16-bit mono samples at `sample_rate`."""
    shift_ms: float = 10.0
    window_ms: float = 25.0
    remove_dc: bool = True
    preemphasis: float = 0.97
    hamming: bool = True
    double_fft: bool = False
    power: bool = True
    """Whether filters sum the power spectrum rather than the magnitudes."""
    filters: int = 26
    low_hz: float = 20.0
    high_hz: float | None = None
    warp: float = 1.0
    warp_low_hz: float | None = None
    warp_high_hz: float | None = None
    coefficients: int = 12
    """Values in a static vector besides C0 and energy. Filter bank kinds have `filters` instead."""
    lifter: int = 22
    cepstral_scale: float = 1.0
    lpc_order: int = 12
    compression: float = 0.33
    c0: bool = True
    """Only MFCC and PLP have a C0."""
    energy: bool = False
    raw_energy: bool = True
    normalise_energy: bool = True
    energy_scale: float = 0.1
    energy_floor_db: float = 50.0
    mean_norm: str = "speaker"
    variance_norm: str = "none"
    deltas: int = 2
    delta_window: int = 2
    acceleration_window: int = 2
    third_window: int = 2
    simple_differences: bool = False
    drop_energy: bool = False
    """Leave out the last static value (energy, or else C0), but keep its differentials."""
    splice: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _checked(field.name, getattr(self, field.name), field.type))
        object.__setattr__(self, "c0", self.c0 and self.kind in CEPSTRAL_KINDS)
        object.__setattr__(self, "from_audio", self.from_audio and self.kind not in FILE_KINDS)
        if self.drop_energy and not (self.deltas and (self.energy or self.c0)):
            raise FrontEndError("drop_energy needs deltas, and energy or c0")
        if not self.from_audio:
            return
        if self.raw_byte_order != "none" and self.sample_rate is None:
            raise FrontEndError("audio without a header needs a sample_rate")
        top = self.high_hz or (self.sample_rate or np.inf) / 2
        if self.low_hz >= top or top > (self.sample_rate or np.inf) / 2:
            raise FrontEndError("low_hz must be below high_hz, and high_hz at most half the sample rate")
        if (self.warp_low_hz or 0) > (self.warp_high_hz or np.inf):
            raise FrontEndError("warp_low_hz must not be above warp_high_hz")
        if self.shift_ms > self.window_ms:
            raise FrontEndError("shift_ms must not be above window_ms")
        if self.kind in CEPSTRAL_KINDS and self.coefficients > self.filters:
            raise FrontEndError("there must be at least as many filters as coefficients")
        if self.kind == "plp" and self.lpc_order > self.filters + 1:
            raise FrontEndError("lpc_order must be at most filters + 1")

    @property
    def static_dimension(self) -> int:
        """The size of a static vector."""
        return (self.filters if self.kind in FILTER_KINDS else self.coefficients) + self.c0 + self.energy

    @property
    def dimension(self) -> int:
        """The size of a finished vector."""
        return (self.static_dimension * (1 + self.deltas) - self.drop_energy) * (2 * self.splice + 1)

    @property
    def frame_ticks(self) -> int:
        """The frame shift in ticks of 100 ns."""
        return round(self.shift_ms * TICKS_PER_SECOND / 1000)

    @property
    def raw_format(self) -> RawFormat | None:
        """How audio without a header is read, if it is."""
        known = self.raw_byte_order != "none"
        return RawFormat(self.sample_rate, self.raw_byte_order) if known and self.sample_rate else None

    @property
    def windows(self) -> tuple[int, ...]:
        """The frames on each side that each order of differentials looks at."""
        return (self.delta_window, self.acceleration_window, self.third_window)[: self.deltas]

    @property
    def parameter_kind(self) -> ParameterKind:
        """HTK's name for the finished features; spliced ones are USER."""
        if self.splice:
            return ParameterKind("USER")
        flags = {"E": self.energy, "0": self.c0, "N": self.drop_energy, "Z": self.mean_norm != "none"}
        letters = [letter for letter, on in flags.items() if on]
        return ParameterKind(self.kind.upper(), frozenset([*letters, *"DAT"[: self.deltas]]))

    def same_statics(self, other: Self) -> bool:
        """Whether the two differ at most in normalisation, differentials and splicing."""
        return _analysis_settings(self) == _analysis_settings(other)

    def require_audio(self) -> None:
        """Raise an error that gives the remedy unless features can be computed from audio."""
        if self.kind in FILE_KINDS:
            raise WfstAsrError(f"{self.kind.upper()} features can't be made from audio; give feature files")
        if not self.from_audio:
            raise WfstAsrError(
                f"the settings that make these {self.parameter_kind} features from audio are unknown; "
                "pass the HCopy config (--config), or give feature files"
            )

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        return self.from_tree(self.to_tree() | changes)

    def to_tree(self) -> Tree:
        """The settings as JSON values."""
        return asdict(self)

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """The front end with these settings; those left out keep their defaults."""
        names = [field.name for field in fields(cls)]
        if unknown := [name for name in tree if name not in names]:
            raise FrontEndError(f"a front end has no setting {unknown[0]!r}; it has {', '.join(names)}")
        return cls(**tree)


def _checked(name: str, value: Any, declared: Any) -> Any:
    """The value as its declared type, so that equal front ends are stored alike."""
    value = value.item() if isinstance(value, np.generic) else value
    if declared is str:
        if not (isinstance(value, str) and value.lower() in _CHOICES[name]):
            raise FrontEndError(f"{name} must be one of {', '.join(_CHOICES[name])}, not {value!r}")
        return value.lower()
    if declared is bool:
        if not isinstance(value, bool):
            raise FrontEndError(f"{name} must be true or false, not {value!r}")
        return value
    if value is None and isinstance(None, declared):
        return None
    low, high = _RANGES[name]
    whole = declared in (int, int | None)
    sort, noun = (int, "whole number") if whole else (int | float, "number")
    if isinstance(value, bool) or not isinstance(value, sort) or not low <= value <= high:
        raise FrontEndError(f"{name} must be a {noun} from {low:g} to {high:g}, not {value!r}")
    return int(value) if whole else float(value)


_analysis_settings = attrgetter(
    *(field.name for field in fields(FrontEndSettings) if field.name not in _FINISHING)
)
