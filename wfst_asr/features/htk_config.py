"""HTK configuration files, and the front end that they describe."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath, read_lines
from wfst_asr.base.text.htk_keys import complaint_about
from wfst_asr.base.text.htk_strings import unquote
from wfst_asr.base.units import TICKS_PER_SECOND
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.parameter_kind import ParameterKind
from wfst_asr.features.settings import CEPSTRAL_KINDS, FILE_KINDS, FILTER_KINDS, FrontEndError

Value = bool | int | float | str

MAX_FILES = 100
"""The most files that one config may include, directly or not."""

FRONT_END_MODULES = ("HSHELL", "HWAVE", "HPARM", "HCOPY")

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_SETTING = re.compile(rf"(?:(\w+)\s*:\s*)?(\w+)\s*=\s*({_QUOTED}|[^\s\"'#][^\s#]*)\s*(?:#.*)?")
_INCLUDE = re.compile(rf"#include\s+({_QUOTED}|<[^>]*>|\S+)\s*(?:#.*)?")
_NUMBER = re.compile(r"[+-]?(?:\d{1,30}(\.\d*)?|(\.\d+))([eE][+-]?\d{1,2})?")
_TRUTHS = {"T": True, "TRUE": True, "F": False, "FALSE": False}

# Each setting's field of FrontEnd, and HTK's default.
_ANALYSIS: dict[str, tuple[str, Value]] = {
    "WINDOWSIZE": ("window_ms", 256000.0),
    "ZMEANSOURCE": ("remove_dc", False),
    "PREEMCOEF": ("preemphasis", 0.97),
    "USEHAMMING": ("hamming", True),
    "DOUBLEFFT": ("double_fft", False),
    "USEPOWER": ("power", False),
    "NUMCHANS": ("filters", 20),
    "LOFREQ": ("low_hz", -1.0),
    "HIFREQ": ("high_hz", -1.0),
    "WARPFREQ": ("warp", 1.0),
    "WARPLCUTOFF": ("warp_low_hz", 0.0),
    "WARPUCUTOFF": ("warp_high_hz", 0.0),
    "NUMCEPS": ("coefficients", 12),
    "CEPLIFTER": ("lifter", 22),
    "CEPSCALE": ("cepstral_scale", 1.0),
    "LPCORDER": ("lpc_order", 12),
    "COMPRESSFACT": ("compression", 0.33),
    "RAWENERGY": ("raw_energy", True),
    "ENORMALISE": ("normalise_energy", True),
    "ESCALE": ("energy_scale", 0.1),
    "SILFLOOR": ("energy_floor_db", 50.0),
}
_DYNAMICS: dict[str, tuple[str, Value]] = {
    "TARGETRATE": ("shift_ms", 100000.0),
    "DELTAWINDOW": ("delta_window", 2),
    "ACCWINDOW": ("acceleration_window", 2),
    "THIRDWINDOW": ("third_window", 2),
    "SIMPLEDIFFS": ("simple_differences", False),
}
_SETTINGS = _ANALYSIS | _DYNAMICS
_TICKS_PER_MS = TICKS_PER_SECOND / 1000

_BY_SPEAKER = "normalise by speaker with a front end's mean_norm and variance_norm"
# Settings that change the features unless they are false, zero or empty; and what to do instead.
_UNSUPPORTED = {
    "ADDDITHER": "remove it, since digital silence is handled without dither",
    "USESILDET": "give segments instead",
    "V1COMPAT": "make feature files with HCopy",
    "HIGHDIFF": "differentials go up to the third",
    "VQTABLE": "discrete models are not supported",
    "MATTRANFN": "put the transform in the model set as its <INPUTXFORM>",
    "SIDEXFORMMASK": "make feature files with HCopy",
    "HEADERSIZE": "convert the audio to WAV",
    "HWAVEFILTER": "commands are never run; convert the audio first",
    "HPARMFILTER": "commands are never run; convert the feature files first",
    **dict.fromkeys(("CMEANDIR", "CMEANMASK", "VARSCALEDIR", "VARSCALEMASK", "VARSCALEFN"), _BY_SPEAKER),
}
_CHOICES = {
    "SOURCEFORMAT": ("HTK", "WAV", "WAVE", "NIST", "TIMIT", "AIFF", "SUNAU8", "NOHEAD"),
    "STEREOMODE": ("LEFT", "RIGHT"),
}


def read_config(*paths: StrPath) -> dict[str, Value]:
    """The settings of HTK config files; later ones override earlier ones.

    Keys are in capitals: `NAME`, or `MODULE:NAME` for a setting with a prefix. `for_modules` picks
    out those that a tool would see. Unquoted values become booleans and numbers where they can.
    A key that none of HTK's tools reads is an error.
    """
    settings: dict[str, Value] = {}
    for path in paths:
        _read(Path(path), settings, [])
    return settings


def for_modules(settings: Mapping[str, Value], *modules: str) -> dict[str, Value]:
    """The settings without a prefix or with one of these, by their bare names. The last one given wins."""
    wanted = {"", *(module.upper() for module in modules)}
    split = ((key.upper().rpartition(":"), value) for key, value in settings.items())
    return {name: value for (module, _, name), value in split if module in wanted}


def typed_setting(given: Mapping[str, Value], name: str, usual: Value) -> Any:
    """A boolean or numeric setting, checked to be of the sort of its `usual` value, which is the default."""
    value = given.get(name, usual)
    value = _value(value) if isinstance(value, str) and value else value
    if isinstance(value, str) or isinstance(value, bool) != isinstance(usual, bool):
        raise WfstAsrError(
            f"{name} must be {'T or F' if isinstance(usual, bool) else 'a number'}, not {value}"
        )
    return int(value) if type(usual) is int and float(value).is_integer() else value


def front_end_from_config(
    settings: Mapping[str, Value], kind: str | ParameterKind | None = None, *, dimension: int | None = None
) -> FrontEnd:
    """The front end that HTK would use with these settings, and its defaults for the rest.

    A model's parameter `kind` takes the place of TARGETKIND, as it does when HTK loads features.
    Without TARGETRATE, which HCopy needs, the front end reads feature files only. The model's
    `dimension` then gives their size; otherwise it is checked.
    """
    given = for_modules(settings, *FRONT_END_MODULES)
    _refuse_unsupported(given)
    target = _target_kind(given, kind)
    options: dict[str, Any] = {
        field: typed_setting(given, name, usual) for name, (field, usual) in _SETTINGS.items()
    }
    from_waveform = str(given.get("SOURCEKIND", "ANON")).upper() in ("WAVEFORM", "ANON")
    options.update(
        _source_options(given if from_waveform else {}),
        kind=target.base,
        from_audio="TARGETRATE" in given and (from_waveform or not given.keys().isdisjoint(_ANALYSIS)),
        shift_ms=options["shift_ms"] / _TICKS_PER_MS,
        window_ms=options["window_ms"] / _TICKS_PER_MS,
        low_hz=max(options["low_hz"], 0),
        high_hz=options["high_hz"] if options["high_hz"] > 0 else None,
        warp_low_hz=options["warp_low_hz"] or None,
        warp_high_hz=options["warp_high_hz"] or None,
        c0=target.has("0"),
        energy=target.has("E"),
        drop_energy=target.has("N"),
        deltas=target.deltas,
        mean_norm="utterance" if target.has("Z") else "none",
    )
    if options["warp"] != 1 and not (options["warp_low_hz"] and options["warp_high_hz"]):
        raise WfstAsrError("WARPFREQ needs WARPLCUTOFF and WARPUCUTOFF")
    base = target.base.lower()
    if base in ("lpc", "lprefc"):
        options["coefficients"] = options["lpc_order"]
    if dimension is not None and (base in FILE_KINDS or not options["from_audio"]):
        options["filters" if base in FILTER_KINDS else "coefficients"] = target.coefficients(dimension)
    try:
        front_end = FrontEnd(**options)
    except FrontEndError as error:
        raise WfstAsrError(f"in the HTK config for {target}: {_with_htk_names(str(error))}") from None
    if dimension not in (None, front_end.dimension):
        raise WfstAsrError(
            f"the config gives {target} frames of {front_end.dimension} values, but the model takes "
            f"{dimension}; check NUMCEPS and NUMCHANS"
        )
    return front_end


def htk_obstacles(front_end: FrontEnd) -> list[str]:
    """The settings of a front end that no HTK config can express."""
    cut_offs = front_end.warp_low_hz, front_end.warp_high_hz
    obstacles = {
        f"splicing (splice = {front_end.splice})": front_end.splice > 0,
        "variance normalisation (variance_norm)": front_end.variance_norm != "none",
        "channel beyond the second": (front_end.channel or 0) > 1,
        "warp without warp_low_hz and warp_high_hz": front_end.warp != 1 and None in cut_offs,
        "low_hz without a high_hz or a sample rate": front_end.from_audio and _band(front_end) is None,
    }
    return [name for name, present in obstacles.items() if present]


def htk_kind(front_end: FrontEnd) -> ParameterKind:
    """The kind that an exported model takes. It is USER if HTK can't make the features itself."""
    return ParameterKind("USER") if htk_obstacles(front_end) else front_end.parameter_kind


def config_text(front_end: FrontEnd, *, for_audio: bool = True) -> str:
    """An HTK config for a front end. Raises an error that names whatever HTK can't express.

    HTK takes the format of its input from the config, so a config serves either audio or feature files.
    Mean normalisation by speaker is written as _Z, with a comment: HTK needs files of means for it.
    """
    if found := htk_obstacles(front_end):
        raise WfstAsrError(f"an HTK config can't express the front end's {' or '.join(found)}")
    lines = [f"TARGETKIND = {front_end.parameter_kind}"]
    if front_end.mean_norm == "speaker":
        note = "means were removed by speaker; HTK does so by file unless given CMEANDIR and CMEANMASK"
        lines.append(f"# Note: {note}.")
    values = front_end.to_tree()
    values.update({name: values[name] * _TICKS_PER_MS for name in ("shift_ms", "window_ms")})
    values["low_hz"], values["high_hz"] = _band(front_end) or (None, None)
    for_audio = for_audio and front_end.from_audio
    if for_audio:
        lines += _source_lines(front_end)
    for name, (field, usual) in (_SETTINGS if for_audio else _DYNAMICS).items():
        value = usual if values[field] is None else values[field]
        if for_audio or value != usual:
            lines.append(f"{name} = {'FT'[value] if isinstance(value, bool) else format(value, '.12g')}")
    return "\n".join(lines) + "\n"


def _band(front_end: FrontEnd) -> tuple[float | None, float | None] | None:
    """LOFREQ and HIFREQ, with None for HTK's default. HTK refuses a LOFREQ that has no HIFREQ above it."""
    if front_end.high_hz or not front_end.low_hz:
        return front_end.low_hz or None, front_end.high_hz
    rate = front_end.sample_rate or front_end.highest_rate
    if not rate:
        return None
    # HTK also refuses a HIFREQ above half the rate, which it works out from a rounded period.
    return front_end.low_hz, rate / 2 - (0.01 if TICKS_PER_SECOND % rate else 0)


def _source_lines(front_end: FrontEnd) -> list[str]:
    """The settings that say how audio is read."""
    lines = ["SOURCEFORMAT = WAV"]
    if front_end.raw_byte_order != "none":
        order = "VAX" if front_end.raw_byte_order == "little" else "NONVAX"
        lines = ["SOURCEFORMAT = NOHEAD", f"BYTEORDER = {order}"]
    if front_end.channel is not None:
        lines.append(f"STEREOMODE = {_CHOICES['STEREOMODE'][front_end.channel]}")
    if front_end.sample_rate:
        lines.append(f"SOURCERATE = {TICKS_PER_SECOND / front_end.sample_rate:.12g}")
    return lines


def _read(path: Path, settings: dict[str, Value], included: list[Path]) -> None:
    for number, line in read_lines(path):
        if match := _INCLUDE.fullmatch(line):
            name = match[1][1:-1] if match[1][0] == "<" else unquote(match[1], path, number)
            # HTK looks in the working folder; a system that has been moved keeps its files together.
            found = next(filter(os.path.isfile, (path.parent / name, Path(name))), None)
            if found is None:
                raise InputError(f"the included file {name} is missing", path, number)
            included.append(found)
            if len(included) > MAX_FILES:
                raise InputError(f"more than {MAX_FILES} includes; does a file include itself?", path, number)
            _read(found, settings, included)
        elif match := _SETTING.fullmatch(line):
            module, name = (match[1] or "").upper(), match[2].upper()
            if complaint := complaint_about(module, name):
                raise InputError(complaint, path, number)
            key = f"{module}:{name}" if module else name
            settings.pop(key, None)
            settings[key] = _value(match[3])
        elif not line.startswith("#"):
            cause = f"expected NAME = VALUE, with quotes if the value has spaces, but found {line[:60]!r}"
            raise InputError(cause, path, number)


def _value(token: str) -> Value:
    if token[0] in "\"'":
        return unquote(token)
    if match := _NUMBER.fullmatch(token):
        return float(token) if any(match.groups()) else int(token)
    return _TRUTHS.get(token.upper(), token)


def _rate(period: float) -> float:
    """The rate in Hz. A period such as 226.7574 is a whole rate, rounded."""
    rate = TICKS_PER_SECOND / period
    return round(rate) if abs(rate - round(rate)) < 1e-6 * rate else rate


def _refuse_unsupported(given: Mapping[str, Value]) -> None:
    for name, remedy in _UNSUPPORTED.items():
        if given.get(name):
            raise WfstAsrError(f"the HTK setting {name} is not supported: {remedy}")
    for name, choices in _CHOICES.items():
        if name in given and str(given[name]).upper() not in choices:
            raise WfstAsrError(
                f"the HTK setting {name} = {given[name]} is not supported, only {', '.join(choices)}"
            )


def _source_options(given: Mapping[str, Value]) -> dict[str, Any]:
    """The fields that say how audio is read."""
    source, order, side = (
        str(given.get(name, "")).upper() for name in ("SOURCEFORMAT", "BYTEORDER", "STEREOMODE")
    )
    period = typed_setting(given, "SOURCERATE", 0.0)
    return {
        "sample_rate": _rate(period) if period else None,
        "channel": {"LEFT": 0, "RIGHT": 1}.get(side),
        "raw_byte_order": "none" if source != "NOHEAD" else "little" if order in ("", "VAX") else "big",
    }


def _target_kind(given: Mapping[str, Value], kind: str | ParameterKind | None) -> ParameterKind:
    configured = ParameterKind.parse(str(given.get("TARGETKIND", "ANON")))
    target = configured if kind is None else ParameterKind.parse(str(kind))
    if target.base == "ANON":
        raise WfstAsrError("the HTK config has no TARGETKIND, such as MFCC_0_D_A")
    lacking = (target.qualifiers - configured.qualifiers) & set("E0")
    if configured.base != "ANON" and (configured.base != target.base or lacking):
        raise WfstAsrError(f"the config's TARGETKIND is {configured}, but the model takes {target}")
    in_order = all(target.has(letter) for letter in "DAT"[: target.deltas])
    if (
        target.base.lower() not in CEPSTRAL_KINDS + FILTER_KINDS + FILE_KINDS
        or target.has("V")
        or not in_order
    ):
        raise WfstAsrError(f"TARGETKIND = {target} is not supported")
    if target.has("0") and target.base.lower() in FILTER_KINDS:
        raise WfstAsrError(f"TARGETKIND = {target} is not supported: only cepstra have a C0")
    return target


def _with_htk_names(message: str) -> str:
    names = {field: name for name, (field, _) in _SETTINGS.items()}
    names.update(sample_rate="SOURCERATE", drop_energy="_N")
    return re.sub(
        r"\w+", lambda word: f"{word[0]} ({names[word[0]]})" if word[0] in names else word[0], message
    )
