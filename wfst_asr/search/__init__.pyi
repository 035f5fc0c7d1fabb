from .alignment import Alignment as Alignment
from .beam.decoder import (
    NO_PRUNING as NO_PRUNING,
    Beams as Beams,
    Decoder as Decoder,
    Scales as Scales,
    Search as Search,
)
from .hmm import Hmm as Hmm
from .lattice.marking import Marker as Marker, mark as mark
from .occupancies import Occupancies as Occupancies
from .trellis.trellis import NoPathError as NoPathError, Trellis as Trellis
