from .discriminative import train_discriminatively as train_discriminatively
from .ebw import discriminative_update as discriminative_update
from .lattices import make_lattices as make_lattices, weak_lm as weak_lm
from .maximum_likelihood import update as update
from .mixtures import split_mixtures as split_mixtures
from .options import Schedule as Schedule, Shapes as Shapes, Smoothing as Smoothing
from .pronunciations import estimate_pronunciations as estimate_pronunciations
from .schedule import Trained as Trained, reestimate as reestimate, train as train
from .trees import tie_states as tie_states
from .tying import share as share, split_streams as split_streams, tie_mixtures as tie_mixtures
