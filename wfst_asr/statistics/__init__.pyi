from .accumulator import (
    Statistics as Statistics,
    StreamStatistics as StreamStatistics,
    accumulate as accumulate,
)
from .batch import Batch as Batch, SpeechBatch as SpeechBatch
from .discriminative import (
    DiscriminativeStatistics as DiscriminativeStatistics,
    discriminative_statistics as discriminative_statistics,
)
from .lattice_store import LatticeStore as LatticeStore
from .options import Criterion as Criterion
from .posteriors import component_posteriors as component_posteriors
from .speech import Speech as Speech
