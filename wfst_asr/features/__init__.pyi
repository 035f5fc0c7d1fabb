from .audio import duration as duration, open_audio as open_audio, read_audio as read_audio
from .conversion import conform as conform
from .front_end import FrontEnd as FrontEnd
from .htk_config import (
    config_text as config_text,
    for_modules as for_modules,
    front_end_from_config as front_end_from_config,
    read_config as read_config,
)
from .htk_file import HtkFeatures as HtkFeatures, read_htk as read_htk, write_htk as write_htk
from .kaldi_matrices import read_matrices as read_matrices
from .moments import Moments as Moments
from .parameter_kind import ParameterKind as ParameterKind
from .speech import speech_spans as speech_spans
from .streaming import FeatureStream as FeatureStream
