"""Beam search, Viterbi and forward-backward over a graph."""

from wfst_asr.base.exports import lazy_exports

_MODULES = {
    "alignment": ["Alignment"],
    "decoder": ["NO_PRUNING", "Beams", "Decoder", "Search"],
    "hmm": ["Hmm"],
    "lattice_marking": ["Marker", "mark"],
    "occupancies": ["Occupancies"],
    "trellis": ["NoPathError", "Trellis"],
}

__all__, __getattr__ = lazy_exports(__name__, _MODULES)
