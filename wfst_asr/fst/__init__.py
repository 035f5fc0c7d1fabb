"""Transducers as arrays, and the bridge to and from pynini."""

from wfst_asr.fst.arrays import ArrayFst, symbol_table

__all__ = ["ArrayFst", "symbol_table"]
