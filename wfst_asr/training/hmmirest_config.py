"""The settings of an HMMIRest config file."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wfst_asr.base.errors import WfstAsrError
from wfst_asr.features.htk_config import Value, for_modules, typed_setting
from wfst_asr.statistics.criteria import Criterion, Kind
from wfst_asr.training.discriminative import usual_smoothing
from wfst_asr.training.ebw import Smoothing

log = logging.getLogger(__name__)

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
    "MINOCCTRANS": "min_state_count",
    "MINOCCWEIGHTS": "min_state_count",
}
# Settings that would change the result, with the value that changes nothing.
_UNSUPPORTED: dict[str, Value] = {
    **dict.fromkeys(("PROBSCALE", "LANGPROBSCALE", "HCRIT", "C", "CW", "CT"), 1.0),
    **dict.fromkeys(("PHNINSPEN", "VARFLOORPERCENTILE", "VARSMOOTH", "MIXWEIGHTFLOOR"), 0.0),
    **dict.fromkeys(("CALCASERROR", "PHONEMEEUSECONTEXT", "NOSILENCE", "QUINPHONE", "MLE"), False),
}


def hmmirest_settings(settings: Mapping[str, Value], kind: Kind | None = None) -> tuple[Criterion, Smoothing]:
    """What `read_config`'s settings ask for. A `kind` takes the place of MPE, MWE and PHONEMEE.

    What they leave out has our default, not HTK's, which is seldom usable (a scale of 1, no smoothing).
    """
    given = for_modules(settings, *_MODULES)
    for name, neutral in _UNSUPPORTED.items():
        if typed_setting(given, name, neutral) != neutral:
            log.warning("%s = %s in the config is not supported, and has no effect", name, given[name])

    def flag(name: str, usual: bool = False) -> bool:
        return typed_setting(given, name, usual)

    def numbers(fields: dict[str, str]) -> dict[str, Any]:
        return {
            field: float(typed_setting(given, name, 0.0)) for name, field in fields.items() if name in given
        }

    if kind is None:
        words = flag("MWE") or not flag("PHONEMEE", True)
        kind = "mmi" if not (flag("MPE") or flag("MWE") or flag("MEE")) else "mwe" if words else "mpe"
    exact = flag("EXACTCORRECTNESS") and kind != "mmi"
    criterion = Criterion(kind, "exact" if exact else "approximate", **numbers(_CRITERION))
    changes = numbers(_SMOOTHING)
    if "STATICPRIOR" in given:
        changes["prior_share"] = float(flag("STATICPRIOR"))
    elif "PRIORTAU" in given:  # It would have no effect beside our default share.
        changes.setdefault("prior_share", 0.0)
    if flag("MMIPRIOR"):
        if kind not in ("mpe", "mwe"):
            raise WfstAsrError("MMIPRIOR is for MPE and MWE")
        changes["centre"] = "mmi"
    smoothing = replace(usual_smoothing(criterion), **changes)
    if kind == "mmi" and "tau" in changes:  # There HMMIRest counts the smoothing toward MINOCC.
        smoothing = replace(smoothing, min_count=max(smoothing.min_count - smoothing.tau, 0))
    return criterion, smoothing


def wants_prior(settings: Mapping[str, Value]) -> bool:
    """Whether the settings speak of a prior model."""
    given = for_modules(settings, *_MODULES)
    return any(given.get(name) for name in ("PRIORTAU", "PRIORTAUW", "PRIORTAUT", "PRIORK", "STATICPRIOR"))
