"""H, C, L and G, and their compilation."""

from wfst_asr.base.exports import lazy_exports

_MODULES = {
    "compiler": ["Compiler"],
    "graph": ["Graph", "StateGraph"],
    "transducers": ["Transducers", "graph_to_pynini"],
}

__all__, __getattr__ = lazy_exports(__name__, _MODULES)
