"""The settings of an HMMIRest config file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.htk_config import Value, for_modules, typed_setting
from wfst_asr.statistics.options import Criterion, Kind
from wfst_asr.training.options import Smoothing

_MODULES = ("HMMIREST", "HFBLAT", "HARC", "HEXACTMPE")
_CRITERION = {"LATPROBSCALE": "scale", "INSCORRECTNESS": "insertion"}
# Where two names have one field, the later wins, as in HMMIRest.
_SMOOTHING = {
    "E": "e",
    "DFACTOROCC": "e",
    "ISMOOTHTAU": "tau",
    "ICRITOCC": "tau",
    "ISMOOTHTAUW": "tau_weights",
    "ISMOOTHTAUT": "tau_transitions",
    "MMITAUI": "mmi_tau",
    "PRIORTAU": "prior_tau",
    "PRIORTAUW": "prior_tau_weights",
    "PRIORTAUT": "prior_tau_transitions",
    "PRIORK": "prior_share",
    "MINOCC": "min_count",
    "MINOCCTRANS": "min_transition_count",
    "MINOCCWEIGHTS": "min_state_count",
    "MIXWEIGHTFLOOR": "weight_floor",
}
_LATTICE_SCALES = {"LMSCALE": "lm_scale", "WDPEN": "word_penalty"}
_HTK_MINMIX = 1e-5
"""The unit of MIXWEIGHTFLOOR."""
# The settings that we lack and that would change the result, each with the value that changes nothing.
_UNSUPPORTED: dict[str, Value] = {
    **dict.fromkeys(("PROBSCALE", "LANGPROBSCALE", "HCRIT", "C", "CW", "CT"), 1.0),
    **dict.fromkeys(("PHNINSPEN", "VARFLOORPERCENTILE", "VARSMOOTH"), 0.0),
    **dict.fromkeys(("CALCASERROR", "MEECONTEXT", "USECONTEXT", "PHONEMEEUSECONTEXT"), False),
    **dict.fromkeys(("NOSILENCE", "QUINPHONE", "MLE"), False),
}
_LATTICE_MASKS = ("LATFILEMASK", "LATMASKNUM", "LATMASKDEN")


def hmmirest_settings(settings: Mapping[str, Value], kind: Kind | None = None) -> tuple[Criterion, Smoothing]:
    """What `read_config`'s settings ask for. A `kind` takes the place of MPE, MWE and PHONEMEE.

    What they leave out has our default, not HTK's, which is seldom usable (a scale of 1, no smoothing).
    """
    given = for_modules(settings, *_MODULES)
    _refuse_unsupported(given)

    def flag(name: str, usual: bool = False) -> bool:
        return typed_setting(given, name, usual)

    if kind is None:
        words = flag("MWE") or not flag("PHONEMEE", True)
        kind = "mmi" if not (flag("MPE") or flag("MWE") or flag("MEE")) else "mwe" if words else "mpe"
    exact = flag("EXACTCORRECTNESS") and kind != "mmi"
    counting, changes = _numbers(given, _CRITERION), _numbers(given, _SMOOTHING)
    if "insertion" in counting:  # HMMIRest takes either sign as negative.
        counting["insertion"] = -abs(counting["insertion"])
    if exact and abs(typed_setting(given, "SUBCORRECTNESS", 1.0)) != 1:
        raise WfstAsrError("SUBCORRECTNESS is not supported: every exact error counts as 1")
    criterion = Criterion(kind, "exact" if exact else "approximate", **counting)
    if "weight_floor" in changes:
        changes["weight_floor"] *= _HTK_MINMIX
    if "min_state_count" in changes:
        changes.setdefault("min_transition_count", Smoothing.min_state_count)
    if "STATICPRIOR" in given:
        changes["prior_share"] = float(flag("STATICPRIOR"))
    elif "PRIORTAU" in given:  # It would have no effect beside our default share.
        changes.setdefault("prior_share", 0.0)
    if flag("MMIPRIOR"):
        if kind not in ("mpe", "mwe"):
            raise WfstAsrError("MMIPRIOR is for MPE and MWE")
        changes["centre"] = "mmi"
    smoothing = replace(Smoothing.usual(kind), **changes)
    if kind == "mmi" and "tau" in changes:  # There HMMIRest counts the smoothing toward MINOCC.
        smoothing = replace(smoothing, min_count=max(smoothing.min_count - smoothing.tau, 0))
    return criterion, smoothing


def lattice_scales(settings: Mapping[str, Value]) -> dict[str, float]:
    """The `lm_scale` and `word_penalty` that the settings put in place of the lattices' own."""
    return _numbers(for_modules(settings, "HARC"), _LATTICE_SCALES)


def wants_prior(settings: Mapping[str, Value]) -> bool:
    """Whether the settings speak of a prior model."""
    given = for_modules(settings, *_MODULES)
    return any(given.get(name) for name in ("PRIORTAU", "PRIORTAUW", "PRIORTAUT", "PRIORK", "STATICPRIOR"))


def _numbers(given: Mapping[str, Value], fields: Mapping[str, str]) -> dict[str, Any]:
    return {field: float(typed_setting(given, name, 0.0)) for name, field in fields.items() if name in given}


def _refuse_unsupported(given: Mapping[str, Value]) -> None:
    names = [name for name, neutral in _UNSUPPORTED.items() if typed_setting(given, name, neutral) != neutral]
    if names := names + [name for name in _LATTICE_MASKS if name in given]:
        listed = ", ".join(f"{name} = {given[name]}" for name in names)
        raise WfstAsrError(
            f"the config has {listed}, which would change HMMIRest's result and is not supported; "
            "remove that to train without it"
        )
