"""The Free Spoken Digit Dataset, whose files are named `DIGIT_SPEAKER_TAKE.wav`."""

import re

from wfst_asr.corpus.layouts.folders import Listing, transcript_files
from wfst_asr.corpus.names import name_of
from wfst_asr.corpus.transcripts.files import label_files
from wfst_asr.corpus.utterance import Utterance

DIGITS = ("ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE")

_NAME = re.compile(r"([0-9])_([^\W\d_]+)_([0-9]{1,9})")
_SPEAKERS = {"george", "jackson", "lucas", "nicolas", "theo", "yweweler"}
_TEST_TAKES = 5


def read_folder(folder: Listing) -> list[Utterance] | None:
    """Other corpora number their prompts or sessions in the same way.

    So the names give the words only if nothing else does, and either all ten digits are there or the
    speakers are the published ones.
    """
    utterances = []
    for path in folder.speech:
        if not (match := _NAME.fullmatch(name_of(path))):
            return None
        utterances.append(Utterance(match[0], path, match[2], (DIGITS[int(match[1])],)))
    if len({u.words for u in utterances}) < len(DIGITS) and not {u.speaker for u in utterances} <= _SPEAKERS:
        return None
    if not utterances or label_files(folder.files).keys() & {utterance.name for utterance in utterances}:
        return None
    above = folder.path.parents[: len(folder.trail)]
    return None if any(map(transcript_files, (folder.path, *above))) else utterances


def subsets(folder: Listing) -> dict[str, list[Utterance]]:
    """The test set is each speaker's first five takes of each digit."""
    sets: dict[str, list[Utterance]] = {"train": [], "test": []}
    for utterance in read_folder(folder) or ():
        sets["test" if int(utterance.name.split("_")[2]) < _TEST_TAKES else "train"].append(utterance)
    return sets if any(sets.values()) else {}
