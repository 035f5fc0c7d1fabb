"""Speech recognition with weighted finite-state transducers.

The public API is in the subpackages: import what you need from `wfst_asr.recognizer`,
`wfst_asr.lattice`, `wfst_asr.language` and so on. docs/api.md lists it.
"""
