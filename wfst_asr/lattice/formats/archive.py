"""Our binary archive, as users see it."""

from wfst_asr.lattice.formats.lats import PackedLattices
from wfst_asr.lattice.lattice import Lattice


class LatticeArchive(PackedLattices[Lattice]):
    """A mapping from names to lattices, in the order of writing.

    The file's arrays are held in memory, and a lattice is built and checked each time it is asked
    for. So give a large corpus several archives.
    """

    lattice_type = Lattice
