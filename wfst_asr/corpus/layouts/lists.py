"""Corpora that list their files: HTK's script files and Kaldi's data folders."""

import math
import os
import re
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.text.htk_strings import raw_fields
from wfst_asr.corpus.speakers import read_speaker_table
from wfst_asr.corpus.transcripts.files import first_words, suffix_of
from wfst_asr.corpus.transcripts.line_formats import read_table, read_text
from wfst_asr.corpus.utterance import Utterance

SPEECH_SUFFIXES = frozenset(
    ".wav .wave .flac .sph .nist .wv1 .opus .ogg .oga .mp3 .aif .aiff .aifc .au .snd .caf .w64 .rf64"  # noqa: SIM905
    " .m4a .m4b .aac .mp4 .mov .3gp .webm .weba .mka .mkv .wma .gsm .adc"
    " .raw .pcm .mfc .mfcc .plp .fbank .fbk .htk .fea .feat".split()
)
"""The audio and HTK feature files that are looked for in a folder. A list may name any file."""

_RANGE = re.compile(r"\[\s*(\d{1,12})\s*,\s*(\d{1,12})\s*\]$")

# Unlike Path's, this is false for a name that is too long or has a null in it.
_exists = os.path.exists


def _locate(written: str, listing: Path) -> Path:
    """A listed file: from the working folder as in HTK and Kaldi, else from the list's folder or above."""
    folder = listing.absolute().parent
    for text in dict.fromkeys([written, written.replace("\\", "/")]):
        for base in (Path(), folder, *folder.parents[:2]):
            if _exists(base / text):
                return (base / text).absolute()
    return folder / written.replace("\\", "/")


def _check_file_name(written: str, path: Path, number: int) -> None:
    if written.endswith("|") or written.startswith("|"):
        cause = "this entry is a command, and commands are never run; convert the audio and list the files"
        raise InputError(cause, path, number)
    if re.search(r"\.ark:\d+$", written):
        raise InputError("Kaldi's archives are not read; list the audio files", path, number)
    if not written or "\0" in written:
        raise InputError("expected a file's name", path, number)


def _unquoted(text: str) -> str:
    """Backslashes are left alone, for they part the folders of a Windows path."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def read_list(path: Path) -> list[Utterance]:
    """Lines of `file`, `name=file` or `name=file[first,last]`; also HCopy's `file target` and `name file`."""
    utterances = []
    for number, line in files.read_lines(path):
        if line.startswith("#") and not _exists(_locate(line, path)):
            continue
        _check_file_name(line, path, number)
        name, written = "", _unquoted(line) if len(raw_fields(line)) == 1 else line
        first = last = None
        if frames := _RANGE.search(written):
            first, last, written = int(frames[1]), int(frames[2]), written[: frames.start()]
            if last < first:
                raise InputError(f"the range ends at {last}, before it starts at {first}", path, number)
        file = _locate(written, path)
        if not _exists(file):
            name, written = _split_entry(written, path)
            _check_file_name(written, path, number)
            file = _locate(written, path)
        name = name or files.plain_name(file).stem
        utterances.append(Utterance(name, file, name, first_frame=first, last_frame=last))
    return utterances


def _split_entry(entry: str, listing: Path) -> tuple[str, str]:
    """The name, if any, and the file of an entry that is not simply a file."""
    if "=" in entry:
        logical, _, written = entry.partition("=")
        name = re.split(r"[/\\]", _unquoted(logical.strip()))[-1]
        return re.sub(r"\.[A-Za-z][A-Za-z0-9]*$", "", name), _unquoted(written.strip())
    fields = [_unquoted(field) for field in raw_fields(entry)]
    if len(fields) == 2:
        if suffix_of(fields[0]) in SPEECH_SUFFIXES:
            return "", fields[0]
        if _exists(_locate(fields[1], listing)) or "/" in fields[1]:
            return fields[0], fields[1]
    return "", entry


def read_kaldi_folder(folder: Path) -> list[Utterance]:
    """`wav.scp`, with `segments`, `text` and `utt2spk` or `spk2utt` where they exist.

    As in Kaldi, a recording's channel 0 is used unless its segment names another.
    """
    listing = folder / "wav.scp"
    recordings = {}
    for name, (number, written) in read_table(listing).items():
        _check_file_name(written, listing, number)
        recordings[name] = _locate(_unquoted(written), listing)
    words = first_words(read_text(folder / "text")) if (folder / "text").is_file() else {}
    speakers = {}
    if (folder / "utt2spk").is_file():
        speakers = read_speaker_table(folder / "utt2spk")
    elif (folder / "spk2utt").is_file():
        table = read_table(folder / "spk2utt")
        speakers = {name: speaker for speaker, (_, names) in table.items() for name in names.split()}
    if not (folder / "segments").is_file():
        return [
            Utterance(name, file, speakers.get(name, name), words.get(name), channel=0)
            for name, file in recordings.items()
        ]
    utterances = []
    for name, (number, rest) in read_table(folder / "segments").items():
        recording, start, end, channel = _parse_segment(rest, folder / "segments", number)
        if recording not in recordings:
            raise InputError(f"the recording {recording} is not in wav.scp", folder / "segments", number)
        speaker = speakers.get(name, name)
        utterances.append(
            Utterance(name, recordings[recording], speaker, words.get(name), start, end, channel)
        )
    return utterances


def _parse_segment(text: str, path: Path, number: int) -> tuple[str, float, float | None, int]:
    try:
        recording, first, second, *rest = text.split()
        start, end = float(first), float(second)
        channel = int(" ".join(rest)) if rest else 0
    except ValueError:
        raise InputError("expected `utterance recording start end [channel]`", path, number) from None
    if not (0 <= start < math.inf and (start <= end < math.inf or end == -1)) or channel < 0:
        raise InputError(f"{text} is not a stretch of a recording", path, number)
    return recording, start, None if end == -1 else end, channel
