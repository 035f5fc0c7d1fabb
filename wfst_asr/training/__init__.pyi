from .discriminative import train_discriminatively as train_discriminatively
from .ebw import Smoothing as Smoothing, discriminative_update as discriminative_update
from .flat_start import Shapes as Shapes
from .lattices import make_lattices as make_lattices, weak_lm as weak_lm
from .maximum_likelihood import update as update
from .mixtures import split_mixtures as split_mixtures
from .pronunciations import estimate_pronunciations as estimate_pronunciations
from .schedule import Schedule as Schedule, Trained as Trained, train as train
from .trees import tie_states as tie_states
from .tying import share as share, split_streams as split_streams, tie_mixtures as tie_mixtures
