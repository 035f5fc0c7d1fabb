"""Kaldi's data folders, with audio in `wav.scp` or features in `feats.scp`, and its archives of features."""

import math
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.text.htk_strings import raw_fields
from wfst_asr.corpus.layouts import lists
from wfst_asr.corpus.layouts.folders import AUDIO_SUFFIXES, SPEECH_SUFFIXES, Listing
from wfst_asr.corpus.names import suffix_of
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.speakers import read_speaker_table
from wfst_asr.corpus.transcripts.files import first_words
from wfst_asr.corpus.transcripts.line_formats import read_table, read_text
from wfst_asr.corpus.transcripts.transcript import Turn
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.kaldi_matrices import read_places

_LISTS = ("wav.scp", "feats.scp")


def read_folder(folder: Listing) -> list[Utterance] | None:
    """The audio if the folder lists any, and otherwise the features."""
    for listing in (folder.path / name for name in _LISTS):
        if listing in folder.files:
            return lists.read_file(listing) if _is_htk_list(listing) else _read_data_folder(listing)
    return None


def read_file(path: Path) -> list[Utterance] | None:
    if path.suffix == ".ark":
        places = {nfc(name): Path(f"{path}:{place.offset}") for name, place in read_places(path).items()}
        return [Utterance(name, place, name) for name, place in places.items()]
    return _read_data_folder(path) if path.name in _LISTS and not _is_htk_list(path) else None


def _is_htk_list(path: Path) -> bool:
    """HTK's lists have these names too. Their lines are a file alone, or HCopy's source and target."""
    line = next((line for _, line in files.read_lines(path) if not line.startswith("#")), "")
    first, *rest = map(lists.unquoted, raw_fields(line) or [""])
    if not rest:
        return not path.with_name("utt2spk").exists()
    is_pair = suffix_of(first) in SPEECH_SUFFIXES and suffix_of(rest[-1]) in SPEECH_SUFFIXES - AUDIO_SUFFIXES
    return is_pair or lists.is_file(line, path)


def _read_data_folder(listing: Path) -> list[Utterance]:
    """As in Kaldi, a recording's channel 0 is used unless its segment names another."""
    folder = listing.parent
    paths = {
        name: lists.listed_file(text, listing, number) for name, (number, text) in read_table(listing).items()
    }
    words = first_words(read_text(folder / "text")) if (folder / "text").is_file() else {}
    speakers, sides = _read_speakers(folder), _read_sides(folder / "reco2file_and_channel")
    segments = _optional_table(folder / "segments")
    has_features = listing.name == "feats.scp"
    utterances = []
    for name in paths if has_features else segments or paths:
        recording, start, end, channel = name, None, None, 0
        if name in segments:
            recording, start, end, channel = _parse_segment(*segments[name], folder / "segments")
        turn = Turn(*sides.get(recording, (recording, str(channel + 1))), None, start or 0.0, end, listing)
        speaker, said = speakers.get(name, name), words.get(name)
        if has_features:  # They are stored for each utterance, already cut.
            utterances.append(Utterance(name, paths[name], speaker, said, turn=turn))
        elif recording in paths:
            utterances.append(
                Utterance(name, paths[recording], speaker, said, start, end, channel, turn=turn)
            )
        else:
            cause = f"the recording {recording} is not in wav.scp"
            raise InputError(cause, folder / "segments", segments[name][0])
    return utterances


def _optional_table(path: Path) -> dict[str, tuple[int, str]]:
    return read_table(path) if path.is_file() else {}


def _read_speakers(folder: Path) -> dict[str, str]:
    if (folder / "utt2spk").is_file():
        return read_speaker_table(folder / "utt2spk")
    table = _optional_table(folder / "spk2utt")
    return {nfc(name): speaker for speaker, (_, names) in table.items() for name in names.split()}


def _read_sides(path: Path) -> dict[str, tuple[str, str]]:
    """What an STM calls each recording, and its channel."""
    sides = {}
    for recording, (number, text) in _optional_table(path).items():
        if len(fields := nfc(text).split()) != 2:
            raise InputError("expected `recording file channel`", path, number)
        sides[recording] = fields[0], fields[1]
    return sides


def _parse_segment(number: int, text: str, path: Path) -> tuple[str, float, float | None, int]:
    try:
        recording, first, second, *rest = text.split()
        start, end = float(first), float(second)
        channel = int(" ".join(rest)) if rest else 0
    except ValueError:
        raise InputError("expected `utterance recording start end [channel]`", path, number) from None
    if not (0 <= start < 1e9 and (start <= end < math.inf or end == -1)) or channel < 0:
        raise InputError(f"{text} is not a stretch of a recording", path, number)
    return nfc(recording), start, None if end == -1 else end, channel
