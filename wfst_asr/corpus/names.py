"""The names that utterances take from their files."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from wfst_asr.base import files
from wfst_asr.base.files import StrPath
from wfst_asr.corpus.normalize import nfc

_is_plain_folder = re.compile(r"(?i)wavs?|flac|audio|clips|recordings|data|mfcc?|feat|features").fullmatch


def name_of(path: StrPath) -> str:
    """A file's stem in NFC, compression aside."""
    return nfc(files.plain_name(path).stem)


def suffix_of(path: StrPath) -> str:
    """A file's extension in lower case, compression aside."""
    return files.plain_name(path).suffix.lower()


def name_prefix(name: str) -> str:
    """An utterance's name up to its first `-` or `_`, which is often its speaker."""
    return re.split("[-_]", name)[0] or name


def telling_folders(names: Sequence[str]) -> list[str]:
    """The names of folders, without those such as `wav` that only say what kind of files they hold."""
    return [nfc(name) for name in names if not _is_plain_folder(name)]


def folder_prefixes(names: Sequence[str], folders: Sequence[PurePath]) -> list[str]:
    """What to put before each name: nothing, or if any name repeats, the folders that tell them apart.

    So `ann/01.wav` and `bob/01.wav` become `ann-01` and `bob-01`.
    """
    if len(set(names)) == len(names):
        return [""] * len(names)
    levels = zip(*(folder.parts for folder in set(folders)), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    prefixes = {
        each: "".join(f"{part}-" for part in telling_folders(each.parts[shared:])) for each in set(folders)
    }
    return [prefixes[folder] for folder in folders]
