from .batch import Batch as Batch
from .formats.archive import LatticeArchive as LatticeArchive
from .formats.files import read as read, read_all as read_all
from .formats.format import KaldiOptions as KaldiOptions
from .formats.htk_form import words_on_nodes as words_on_nodes
from .formats.kaldi import read_symbols as read_symbols
from .formats.table import write as write
from .keywords.hits import Hit as Hit
from .keywords.index import KeywordIndex as KeywordIndex
from .lattice import ConfusionNetwork as ConfusionNetwork, Lattice as Lattice
from .marks import Marks as Marks
from .risk.alignment import AlignedLattice as AlignedLattice, Oracle as Oracle
from .risk.combination import combine as combine, combine_networks as combine_networks, union as union
from .risk.confidence import normalized_cross_entropy as normalized_cross_entropy
from .risk.confusion import Alternative as Alternative
from .topology import EmptyLatticeError as EmptyLatticeError
