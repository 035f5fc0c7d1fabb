"""Word lattices and their operations: `read(path).prune(80).rescore(lm).consensus()`."""

from wfst_asr.lattice.alignment import AlignedLattice, Oracle
from wfst_asr.lattice.archive import LatticeArchive
from wfst_asr.lattice.batch import Batch
from wfst_asr.lattice.combination import combine, combine_networks, union
from wfst_asr.lattice.confidence import normalized_cross_entropy
from wfst_asr.lattice.confusion import Alternative, ConfusionNetwork
from wfst_asr.lattice.formats import read, read_all, write
from wfst_asr.lattice.kaldi import KaldiOptions, read_symbols
from wfst_asr.lattice.lattice import Lattice
from wfst_asr.lattice.marks import Marks
from wfst_asr.lattice.slf_writer import words_on_nodes
from wfst_asr.lattice.topology import EmptyLatticeError

__all__ = [
    "AlignedLattice",
    "Alternative",
    "Batch",
    "ConfusionNetwork",
    "EmptyLatticeError",
    "KaldiOptions",
    "Lattice",
    "LatticeArchive",
    "Marks",
    "Oracle",
    "combine",
    "combine_networks",
    "normalized_cross_entropy",
    "read",
    "read_all",
    "read_symbols",
    "union",
    "words_on_nodes",
    "write",
]
