"""What every layout needs: the listing of a folder, and the speech and transcript files in it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wfst_asr.base.errors import InputError
from wfst_asr.corpus.names import name_of, suffix_of, telling_folders
from wfst_asr.corpus.transcripts.tables import find_heading
from wfst_asr.corpus.utterance import Utterance

AUDIO_SUFFIXES = frozenset(
    ".wav .wave .flac .sph .nist .wv1 .opus .ogg .oga .mp3 .aif .aiff .aifc .au .snd .caf .w64 .rf64"  # noqa: SIM905
    " .m4a .m4b .aac .mp4 .mov .3gp .webm .weba .mka .mkv .wma .gsm .adc .raw .pcm".split()
)
SPEECH_SUFFIXES = AUDIO_SUFFIXES | {
    ".mfc",
    ".mfcc",
    ".plp",
    ".fbank",
    ".fbk",
    ".htk",
    ".fea",
    ".feat",
    ".npy",
}
"""The audio and feature files that are looked for in a folder. A list may name any file."""


class Listing(NamedTuple):
    """A folder's files and subfolders, sorted, without hidden ones."""

    path: Path
    files: list[Path]
    subfolders: list[Path]
    speech: list[Path]
    trail: tuple[str, ...] = ()
    """The folders on the way here from the one that the user gave."""

    @classmethod
    def of(cls, path: Path, trail: tuple[str, ...] = ()) -> Listing:
        entries = []
        if path.is_dir():
            with os.scandir(path) as scan:
                entries = sorted(
                    (e.name, e.is_dir()) for e in scan if not e.name.startswith((".", "__MACOSX"))
                )
        paths = [path / name for name, is_dir in entries if not is_dir]
        speech = [file for file in paths if suffix_of(file) in SPEECH_SUFFIXES]
        return cls(path, paths, [path / name for name, is_dir in entries if is_dir], speech, trail)


def whole_file(path: Path, speaker: str | None = None) -> Utterance:
    """The utterance that is all of a file."""
    return Utterance(name_of(path), path, speaker or name_of(path))


def read_plain_folder(folder: Listing) -> list[Utterance]:
    """Each speech file is an utterance, and the folders that lead to it name its speaker."""
    speaker = "/".join(telling_folders(folder.trail))
    return [whole_file(path, speaker) for path in folder.speech]


def by_stem(speech: Iterable[Path]) -> dict[str, Path]:
    """Where a published corpus has been converted in place, WAV is preferred, then other audio."""
    order = {".wav": 3, ".flac": 2, ".sph": 1, ".opus": 1, ".npy": -1}
    return {name_of(path): path for path in sorted(speech, key=lambda path: order.get(suffix_of(path), 0))}


def transcript_files(folder: Path) -> list[Path]:
    """What plainly holds the transcripts of many utterances in a folder. TED-LIUM has a subfolder `stm`."""
    return [
        path
        for path in sorted(folder.glob("[!.]*"))
        if (path.name == "stm" if path.is_dir() else _holds_transcripts(path))
    ]


def _holds_transcripts(path: Path) -> bool:
    if suffix_of(path) in (".csv", ".tsv"):
        with suppress(InputError):  # It may have nothing to do with the corpus.
            return (heading := find_heading(path)) is not None and "text" in heading.columns
    return suffix_of(path) in (".mlf", ".trn", ".stm") or path.name in ("text", "transcripts.txt")
