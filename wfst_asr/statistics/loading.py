"""Making `Speech` from a corpus's utterances and the files that a command names."""

from collections.abc import Sequence

from wfst_asr.acoustic.gaussian.model import Model
from wfst_asr.acoustic.gaussian.transform import load_for_speakers
from wfst_asr.acoustic.transform_folders import read_transforms
from wfst_asr.base.errors import WfstAsrError
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.feature_set import FeatureSet
from wfst_asr.corpus.normalize import respell
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.language.lexicon.dictionary import read_dictionary
from wfst_asr.language.lexicon.lexicon import Lexicon
from wfst_asr.statistics.speech import Speech


def load_speech(
    utterances: Sequence[Utterance],
    model: Model,
    dictionary: StrPath | None,
    transforms: Sequence[StrPath] | None,
    folder: StrPath,
) -> Speech:
    """The utterances with the model's features, which go in `folder`, and words spelled as in the dictionary.

    Without a dictionary, the transcripts are labels that name phones or HMMs. An utterance whose audio
    or whose speaker's transform can't be read is left out, and is in `failed`.
    """
    lexicon = read_dictionary(dictionary) if dictionary else Lexicon()
    adapted = read_transforms(transforms, model) if transforms else {}
    adapted, causes = load_for_speakers(adapted, (utterance.speaker for utterance in utterances))
    failed = {each.name: causes[each.speaker] for each in utterances if each.speaker in causes}
    usable = [utterance for utterance in utterances if utterance.name not in failed]
    if failed and not usable:
        raise WfstAsrError(next(iter(failed.values())))
    features = FeatureSet.extract(respell(usable, lexicon) if dictionary else usable, model.front_end, folder)
    speech = Speech(features, lexicon, adapted, failed=dict(features.failed), labels=not dictionary)
    speech.skip(failed)
    features.failed.update(failed)
    return speech
