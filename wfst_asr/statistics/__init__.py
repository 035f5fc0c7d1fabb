"""Occupancies and the accumulator."""

from wfst_asr.base.exports import lazy_exports

_MODULES = {
    "accumulator": ["Statistics", "StreamStatistics", "accumulate"],
    "criteria": ["Criterion"],
    "discriminative": ["DiscriminativeStatistics", "discriminative_statistics"],
    "lattice_store": ["LatticeStore"],
    "posteriors": ["component_posteriors"],
    "speech": ["Batch", "Speech"],
}

__all__, __getattr__ = lazy_exports(__name__, _MODULES)
