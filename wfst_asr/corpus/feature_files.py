"""Writing the finished features of utterances as HTK files."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wfst_asr.base.errors import InputError, WfstAsrError
from wfst_asr.base.files import StrPath, file_name
from wfst_asr.base.guard import will_write_in
from wfst_asr.base.scratch import scratch_folder
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.front_end import FrontEnd
from wfst_asr.features.htk_config import FRONT_END_MODULES, Value, for_modules, typed_setting
from wfst_asr.features.htk_file import HtkFeatures, read_header, write_htk
from wfst_asr.features.parameter_kind import ParameterKind
from wfst_asr.features.settings import FILTER_KINDS

log = logging.getLogger(__name__)


def write_features(
    utterances: Sequence[Utterance],
    front_end: FrontEnd,
    folder: StrPath,
    *,
    extension: str = "htk",
    settings: Mapping[str, Value] | None = None,
    kind: ParameterKind | None = None,
) -> dict[str, str]:
    """Write `folder/name.htk` for each utterance, and return the cause of each failure by name.

    The `settings` of an HTK config choose compression, checksum and byte order as they do for HCopy;
    without them the files are plain and big-endian. An input is never overwritten. The files are of the front
    end's kind, or else of this `kind`. They keep the energy of an _N kind, which HTK drops on loading.
    """
    given = {"SAVEWITHCRC": False} if settings is None else for_modules(settings, *FRONT_END_MODULES)
    if str(given.get("TARGETFORMAT", "HTK")).upper() != "HTK":
        raise WfstAsrError(f"the HTK setting TARGETFORMAT = {given['TARGETFORMAT']} is not supported")
    compressed = typed_setting(given, "SAVECOMPRESSED", False)
    checksum = typed_setting(given, "SAVEWITHCRC", True)
    little_endian = typed_setting(given, "NATURALWRITEORDER", False)
    folder = Path(folder).resolve()
    names = {
        utterance.name: file_name(f"{utterance.name}.{extension.lstrip('.')}") for utterance in utterances
    }
    will_write_in(folder, names.values(), inputs={utterance.file for utterance in utterances})
    if not front_end.from_audio:
        front_end = _fitted_to_files(front_end, utterances)
    kind = kind or front_end.parameter_kind
    if kind.has("N"):
        front_end = front_end.replace(drop_energy=False)
        kind = front_end.parameter_kind
    with scratch_folder() as scratch:
        features = FeatureSet.extract(utterances, front_end, scratch)
        failed = dict(features.failed)
        for utterance in features.utterances:
            path = folder / names[utterance.name]
            finished = HtkFeatures(features.load(utterance), kind, front_end.frame_ticks)
            try:
                write_htk(
                    path, finished, compressed=compressed, checksum=checksum, little_endian=little_endian
                )
            except (InputError, OSError) as error:
                failed[utterance.name] = str(error)
                log.warning("%s: %s", utterance.name, error)
    return failed


def _fitted_to_files(front_end: FrontEnd, utterances: Sequence[Utterance]) -> FrontEnd:
    """The front end with the frame size and period of the first feature file of its kind."""
    for utterance in utterances:
        with suppress(WfstAsrError):
            header = read_header(utterance.path)
            if header is not None and header.kind.base == front_end.kind.upper():
                field = "filters" if front_end.kind in FILTER_KINDS else "coefficients"
                size = header.kind.coefficients(header.width)
                return front_end.replace(shift_ms=1000 * header.seconds, **{field: size})
    return front_end
