"""Audio, the front end, and HTK's feature and config files."""

from wfst_asr.features.audio import duration, open_audio, read_audio
from wfst_asr.features.conversion import conform
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_config import config_text, for_modules, front_end_from_config, read_config
from wfst_asr.features.htk_file import HtkFeatures, read_htk, write_htk
from wfst_asr.features.moments import Moments
from wfst_asr.features.parameter_kind import ParameterKind
from wfst_asr.features.streaming import FeatureStream

__all__ = [
    "FeatureStream",
    "FrontEnd",
    "HtkFeatures",
    "Moments",
    "ParameterKind",
    "config_text",
    "conform",
    "duration",
    "for_modules",
    "front_end_from_config",
    "open_audio",
    "read_audio",
    "read_config",
    "read_htk",
    "write_htk",
]
