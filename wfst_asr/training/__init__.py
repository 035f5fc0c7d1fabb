"""Model updates: maximum likelihood, tying and extended Baum-Welch."""

from wfst_asr.base.exports import lazy_exports

_MODULES = {
    "discriminative": ["train_discriminatively"],
    "ebw": ["Smoothing", "discriminative_update"],
    "flat_start": ["Shapes"],
    "lattices": ["make_lattices", "weak_lm"],
    "maximum_likelihood": ["update"],
    "mixtures": ["split_mixtures"],
    "pronunciations": ["estimate_pronunciations"],
    "schedule": ["Schedule", "Trained", "train"],
    "trees": ["tie_states"],
    "tying": ["share", "split_streams", "tie_mixtures"],
}

__all__, __getattr__ = lazy_exports(__name__, _MODULES)
