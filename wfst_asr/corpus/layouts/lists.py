"""HTK's script files, which list a speech file on each line."""

import os
import re
from pathlib import Path

from wfst_asr.base import files
from wfst_asr.base.errors import InputError
from wfst_asr.base.text.file_kinds import check_kind
from wfst_asr.base.text.htk_strings import raw_fields
from wfst_asr.corpus.layouts.folders import SPEECH_SUFFIXES, Listing
from wfst_asr.corpus.names import name_of, suffix_of
from wfst_asr.corpus.normalize import nfc
from wfst_asr.corpus.utterance import Utterance
from wfst_asr.features.kaldi_matrices import is_in_archive

LIST_SUFFIXES = (".scp", ".list", ".lst", ".flist")

_RANGE = re.compile(r"\[\s*(\d{1,12})\s*,\s*(\d{1,12})\s*\]$")

# Unlike Path's, this is false for a name that is too long or has a null in it.
_exists = os.path.exists


def listed_file(written: str, listing: Path, number: int) -> Path:
    """The file, or Kaldi's `archive:offset`, that a line of a list names."""
    if written.endswith("|") or written.startswith("|"):
        cause = "this entry is a command, and commands are never run; convert the audio and list the files"
        raise InputError(cause, listing, number)
    if not written or "\0" in written:
        raise InputError("expected a file's name", listing, number)
    if not is_in_archive(written):
        return files.locate(unquoted(written), listing)
    archive = re.sub(r":\d+(\[.*\])?$", "", written)
    return Path(f"{files.locate(archive, listing)}{written[len(archive) :]}")


def is_file(written: str, listing: Path) -> bool:
    return _exists(files.locate(written, listing))


def unquoted(text: str) -> str:
    """Backslashes are left alone, for they part the folders of a Windows path."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def read_file(path: Path) -> list[Utterance] | None:
    """Lines of `file`, `name=file` or `name=file[first,last]`; also HCopy's `file target` and `name file`."""
    if suffix_of(path) not in (*LIST_SUFFIXES, ".txt"):
        return None
    utterances = []
    for number, line in files.read_lines(path):
        if line.startswith("#") and not is_file(line, path):
            continue
        name, written = "", unquoted(line) if len(raw_fields(line)) == 1 else line
        first = last = None
        if frames := _RANGE.search(written):
            first, last, written = int(frames[1]), int(frames[2]), written[: frames.start()]
            if last < first:
                raise InputError(f"the range ends at {last}, before it starts at {first}", path, number)
        if not _exists(file := listed_file(written, path, number)):
            name, written = _split_entry(written, path)
            file = listed_file(written, path, number)
        name = nfc(name) or name_of(file)
        utterances.append(Utterance(name, file, name, first_frame=first, last_frame=last))
    names_audio = not utterances or any(
        suffix_of(u.path) in SPEECH_SUFFIXES or _exists(u.file) for u in utterances
    )
    if not names_audio and check_kind(path, "a list of audio files", "files") is None:
        raise InputError("this is no list of audio files: none of its lines names one", path)
    return utterances


def _split_entry(entry: str, listing: Path) -> tuple[str, str]:
    """The name, if any, and the file of an entry that is not simply a file."""
    if "=" in entry:
        logical, _, written = entry.partition("=")
        name = re.split(r"[/\\]", unquoted(logical.strip()))[-1]
        return re.sub(r"\.[A-Za-z][A-Za-z0-9]*$", "", name), unquoted(written.strip())
    fields = [unquoted(field) for field in raw_fields(entry)]
    if len(fields) == 2:
        if suffix_of(fields[0]) in SPEECH_SUFFIXES:
            return "", fields[0]
        if is_file(fields[1], listing) or "/" in fields[1] or is_in_archive(fields[1]):
            return fields[0], fields[1]
    return "", entry


def read_folder(folder: Listing) -> list[Utterance] | None:
    """The folder that the user gave is an HTK corpus if it has one list and an MLF."""
    lists = [path for path in folder.files if suffix_of(path) == ".scp"]
    has_mlf = any(suffix_of(path) == ".mlf" for path in folder.files)
    return read_file(lists[0]) if not folder.trail and len(lists) == 1 and has_mlf else None
